"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), for (quantities, chains, draws)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from inference.arrays import Floats, special

# Numbers handled at once, which keeps the work in the processor's cache.
CHUNK = 60_000
# Good chains have lost their correlation within this many lags, which are quicker to sum than to transform.
FEW_LAGS = 16


class Diagnostics(NamedTuple):
    """NaN for a quantity that never changes."""

    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @property
    def least_ess(self) -> float:
        return float(np.fmin.reduce([*self.ess_bulk, *self.ess_tail], initial=np.inf))


@np.errstate(all="ignore")
def diagnose(draws: Floats) -> Diagnostics:
    count = max(1, CHUNK // draws[0].size)
    parts = [diagnose_some(halves(draws[i : i + count])) for i in range(0, len(draws), count)]
    return Diagnostics(*map(np.concatenate, zip(*parts, strict=True)))


def diagnose_some(draws: Floats) -> Diagnostics:
    scores, ordered = normal_scores(draws)
    low, median, high = (ordered[:, int(p * (ordered.shape[1] - 1)), None, None] for p in (0.05, 0.5, 0.95))
    folded = normal_scores(np.abs(draws - median))[0]
    bulk = effective_size(scores)
    tail = np.fmin(*(effective_size((draws <= quantile).astype(float)) for quantile in (low, high)))
    return Diagnostics(np.fmax(r_hat(scores), r_hat(folded)), bulk, np.where(np.isnan(tail), bulk, tail))


def halves(draws: Floats) -> Floats:
    """Each chain as two, so that R-hat sees a drift."""
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., draws.shape[-1] - half :]], axis=-2)


@lru_cache(maxsize=2)
def score_table(count: int) -> Floats:
    """The normal score of each rank and half rank (Blom 1958)."""
    return np.asarray(special(np).ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4)))


def normal_scores(draws: Floats) -> tuple[Floats, Floats]:
    """The scores, with ties given their mean rank, and the sorted draws."""
    flat = draws.reshape(len(draws), -1)
    scores, ordered, table = np.empty(flat.shape), np.empty(flat.shape), score_table(flat.shape[1])
    for row, values in enumerate(flat):
        order = np.argsort(values)
        ordered[row] = values[order]
        edges = np.flatnonzero(np.concatenate([[True], ordered[row, 1:] != ordered[row, :-1], [True]]))
        scores[row, order] = np.repeat(table[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(draws.shape), ordered


def r_hat(series: Floats) -> Floats:
    """For normal scores, whose squares can be summed without centring them."""
    length, means = series.shape[-1], series.mean(axis=-1)
    within = np.maximum(np.vecdot(series, series) - length * means**2, 0).mean(axis=-1) / (length - 1)
    between = means.var(axis=-1, ddof=1)
    ratio = np.sqrt((length - 1) / length + between / within)
    return np.where(within + between > 1e-12, ratio, np.nan)


def autocovariance(centred: Floats, lags: int) -> Floats:
    """(quantities, lags), averaged over the chains."""
    count, chains, length = centred.shape
    if lags <= FEW_LAGS:
        # End to end, with zeros between the chains.
        flat = np.concatenate([centred, np.zeros((count, chains, lags))], axis=-1).reshape(count, -1)
        windows = np.lib.stride_tricks.sliding_window_view(flat, flat.shape[1] - lags + 1, axis=1)
        return np.asarray(np.vecdot(windows[:, :1], windows) / (chains * length))
    # Padded to twice the length or more, up to a size that the FFT is quick at.
    size = min(base * 2 ** int(np.ceil(np.log2(2 * length / base))) for base in (2, 3, 5))
    spectrum = np.fft.rfft(centred, size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    return np.asarray(np.fft.irfft(power, size)[:, :lags] / length)


def autocorrelation(series: Floats, lags: int | None = None) -> Floats:
    """(quantities, lags), with differences between the chains counting as correlation."""
    chains, length = series.shape[-2:]
    means = series.mean(axis=-1, keepdims=True)
    covariance = autocovariance(series - means, min(lags or length, length))
    total = covariance[:, :1] + (means.var(axis=-2, ddof=1) if chains > 1 else 0)
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / np.where(total > 1e-20, total, np.nan)
    correlation[:, 0] = 1
    return np.asarray(correlation)


def effective_size(series: Floats, lags: int | None = FEW_LAGS) -> Floats:
    """The ESS of each of (quantities, chains, draws), by Geyer's (1992) initial monotone sequence."""
    total, correlation = series[0].size, autocorrelation(series, lags)
    even = correlation.shape[1] // 2 * 2
    pairs = np.minimum.accumulate(correlation[:, 0:even:2] + correlation[:, 1:even:2], axis=1)
    sizes: Floats = total / np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1, 1 / np.log10(total))
    if lags and lags < series.shape[-1] and (goes_on := pairs[:, -1] > 0).any():
        sizes[goes_on] = effective_size(series[goes_on], None)
    return sizes
