"""Diagnostics of importance weights, and Pareto-smoothed importance sampling (PSIS; Vehtari et al. 2024)."""

import numpy as np

from inference.arrays import Floats
from inference.numerics.sampling.state import log_sum, normalised

# Above this Pareto k, no practical number of draws gives a reliable estimate (Vehtari et al. 2024).
HIGHEST_K = 0.7
# Weights this efficient are so even that the shape of their tail does not matter.
EVEN = 0.3


def relative_ess(log_weights: Floats) -> float:
    """The effective sample size as a share of the points (Kish 1965)."""
    weights = normalised(log_weights)
    return float(1 / (weights @ weights) / len(weights))


def are_reliable(log_weights: Floats, least: float, highest_k: float = HIGHEST_K) -> bool:
    """Whether the weights are even, or have at least that efficiency and a tail that is light enough."""
    share = relative_ess(log_weights)
    return share > EVEN or (share > least and pareto_k(normalised(log_weights)) < highest_k)


def tail_length(count: int) -> int:
    return int(np.ceil(min(count / 5, 3 * np.sqrt(count))))


@np.errstate(all="ignore")
def fit_generalised_pareto(excess: Floats) -> tuple[Floats, Floats]:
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


def pareto_k(values: Floats) -> float:
    """The generalised Pareto shape k of the upper tail. Moments of order 1 / k and above do not exist."""
    tail = np.sort(values)[-tail_length(len(values)) - 1 :]
    return float(fit_generalised_pareto((tail[1:] - tail[0])[None])[0][0])


@np.errstate(all="ignore")
def psis(log_weights: Floats) -> tuple[Floats, Floats]:
    """(rows, draws) normalised log weights with their tails smoothed, and each row's Pareto k."""
    logs = log_weights - log_weights.max(axis=1, keepdims=True)
    count = tail_length(logs.shape[1])
    order = np.argsort(logs, axis=1)[:, -count - 1 :]
    tail = np.exp(np.take_along_axis(logs, order, axis=1))
    shape, scale = fit_generalised_pareto(tail[:, 1:] - tail[:, :1])
    survival = np.log1p(-(np.arange(count) + 0.5) / count)
    fitted = tail[:, :1] + (scale / shape)[:, None] * np.expm1(-shape[:, None] * survival)
    fitted = np.where(np.isfinite(fitted), np.minimum(fitted, 1), tail[:, 1:])
    np.put_along_axis(logs, order[:, 1:], np.log(fitted), axis=1)
    return logs - log_sum(logs)[:, None], shape
