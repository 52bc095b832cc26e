"""The shape of a tail, and Pareto-smoothed importance weights (Vehtari et al. 2024)."""

import numpy as np

from inference.arrays import Floats
from inference.numerics.sampling.state import log_sum


def tail_length(count: int) -> int:
    return int(np.ceil(min(count / 5, 3 * np.sqrt(count))))


@np.errstate(all="ignore")
def fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Shape and scale of a generalised Pareto distribution for each sorted row (Zhang and Stephens 2009)."""
    count = excess.shape[1]
    grid = 30 + int(np.sqrt(count))
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    quartile = np.where(quartile > 0, quartile, excess.mean(axis=1, keepdims=True))
    rates = 1 / excess[:, -1:] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[..., None] * excess[:, None]).mean(axis=-1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = (rates * np.exp(profile - log_sum(profile)[:, None])).sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    # A tail of equal values is no tail.
    return np.where(np.isnan(shape), -np.inf, (count * shape + 5) / (count + 10)), -shape / rate


def tail_shape(values: Floats) -> float:
    """Moments of order 1 / shape and above do not exist."""
    tail = np.sort(values)[-tail_length(len(values)) - 1 :]
    return float(fit_pareto((tail[1:] - tail[0])[None])[0][0])


@np.errstate(all="ignore")
def smoothed(log_weights: Floats) -> tuple[Floats, Floats]:
    """For each row, normalised log weights with their tail smoothed, and the tail's shape."""
    logs = log_weights - log_weights.max(axis=1, keepdims=True)
    count = tail_length(logs.shape[1])
    order = np.argsort(logs, axis=1)[:, -count - 1 :]
    tail = np.exp(np.take_along_axis(logs, order, axis=1))
    shape, scale = fit_pareto(tail[:, 1:] - tail[:, :1])
    survival = np.log1p(-(np.arange(count) + 0.5) / count)
    fitted = tail[:, :1] + (scale / shape)[:, None] * np.expm1(-shape[:, None] * survival)
    fitted = np.where(np.isfinite(fitted), np.minimum(fitted, 1), tail[:, 1:])
    np.put_along_axis(logs, order[:, 1:], np.log(fitted), axis=1)
    return logs - log_sum(logs)[:, None], shape
