"""Summaries and diagnostics of chains from running sums, in memory that does not grow with their length."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from inference.arrays import Floats, special
from inference.numerics.sampling.diagnostics import CHUNK, Diagnostics, effective_size, halves

# Draws are counted between the percentiles of the first ones. The bin stands for a draw's rank.
BINS = 100
QUANTILES = {"median": 0.5, "q05": 0.05, "q95": 0.95}
# The batches of all the chains, at most. With half as many, a variance of batch means is good to 9%.
MOST_BATCHES = 512
# Batch means that are each worth fewer independent draws than this are correlated with their neighbours.
LEAST_WORTH = 6
# The series that are summed: the value and its square, and then those that depend on the bin alone.
VALUE, SQUARE, SCORE, FOLDED, MEDIAN, LOW, HIGH = range(7)


def by_bin() -> Floats:
    """(series, bins): the normal score, that of the distance from the median, and quantile indicators."""
    shares = (np.arange(BINS) + 0.5) / BINS
    scores = special(np).ndtri([shares, np.abs(2 * shares - 1)])
    return np.vstack([scores, *(shares < p for p in QUANTILES.values())])


@dataclass
class RunningSummary:
    """Of many quantities at once, which lie along the first axis of all but `sums`."""

    edges: Floats
    counts: Floats
    # Values are summed in these units, lest their squares round or overflow.
    centre: Floats
    unit: Floats
    # (quantities, 2): the totals of the value and its square.
    totals: Floats
    # (series, quantities, chains, batches), in single precision since they give only errors.
    sums: np.ndarray
    # How many draws were infinite or NaN.
    undefined: Floats
    # Draws of each chain: in a batch, and in all.
    length: int = 1
    drawn: int = 0

    @classmethod
    def of(cls, draws: Floats) -> "RunningSummary":
        """Started from the first (quantities, chains, draws)."""
        count, chains, _ = draws.shape
        places = np.arange(1, BINS) * draws[0].size // BINS
        edges = np.array([np.sort(each, axis=None)[places] for each in draws])
        centre, unit = edges[:, BINS // 2].copy(), edges[:, -1] - edges[:, 0]
        # An atom gets a bin to itself.
        is_first = np.diff(edges, prepend=np.nan)[:, :-1] != 0
        atoms = np.nonzero(is_first & (np.diff(edges) == 0))
        edges[atoms] = np.nextafter(edges[atoms], -np.inf)
        sums = np.zeros((HIGH + 1, count, chains, 2 * max(MOST_BATCHES // chains // 2, 2)), np.float32)
        counts, totals, unit = np.zeros((count, BINS)), np.zeros((count, 2)), np.where(unit > 0, unit, 1.0)
        summary = cls(edges, counts, centre, unit, totals, sums, np.zeros(count))
        summary.add(draws)
        return summary

    def add(self, draws: Floats) -> None:
        count, batches = draws.shape[-1], self.sums.shape[-1]
        while self.drawn + count > self.length * batches:
            self.sums[..., : batches // 2] = self.sums[..., ::2] + self.sums[..., 1::2]
            self.sums[..., batches // 2 :], self.length = 0, 2 * self.length
        owners, firsts = np.unique((self.drawn + np.arange(count)) // self.length, return_index=True)
        table, step = by_bin().astype(np.float32), max(1, CHUNK // draws[0].size)
        for some in (slice(first, first + step) for first in range(0, len(draws), step)):
            bins = np.array([*map(np.searchsorted, self.edges[some], draws[some])])
            self.counts[some] += [np.bincount(each.ravel(), minlength=BINS) for each in bins]
            z = (draws[some] - self.centre[some, None, None]) / self.unit[some, None, None]
            self.undefined[some] += (~np.isfinite(z)).sum(axis=(1, 2))
            z[~np.isfinite(z)] = 0
            sums = [np.add.reduceat(each, firsts, axis=-1) for each in (z, z * z, *table.take(bins, axis=1))]
            self.totals[some] += np.sum(sums[:SCORE], axis=(2, 3)).T
            self.sums[:, some, :, owners[0] : owners[-1] + 1] += sums
        self.drawn += count

    @property
    def size(self) -> int:
        return int(self.drawn * self.sums.shape[2])

    def batch_means(self, series: int) -> Floats:
        return np.asarray(self.sums[series, ..., : self.drawn // self.length] / self.length, float)

    def variance(self, series: int) -> Floats:
        if series == VALUE:
            mean, square = self.totals.T / self.size
        else:
            mean, square = (self.counts @ by_bin()[series - SCORE] ** k / self.size for k in (1, 2))
        return np.where(square - mean**2 > 1e-12, square - mean**2, 0.0)

    def error(self, series: int) -> Floats:
        """The Monte Carlo error of that series' mean, by batch means."""
        means, judged = self.batch_means(series), VALUE if series == SQUARE else series
        spread = self.batch_means(judged).var(axis=(1, 2))
        worth = np.full(len(means), float(means[0].size))
        if (is_slow := LEAST_WORTH * spread > self.variance(judged) + 1e-12).any():
            worth[is_slow] = np.fmin(effective_size(means[is_slow]), worth[is_slow])
        share = means[0].size * self.length / self.size
        return np.asarray(np.sqrt(means.var(axis=(1, 2), ddof=1) / worth * share))

    def r_hat(self, series: int) -> Floats:
        split = halves(self.batch_means(series))
        between, length = split.mean(axis=-1).var(axis=-1, ddof=1), split.shape[-1] * self.length
        within = np.maximum(self.variance(series) - between * (1 - 1 / split.shape[1]), 0.0)
        return np.where(self.variance(series) > 0, np.sqrt((1 + between / within) * (1 - 1 / length)), np.nan)

    @np.errstate(all="ignore")
    def diagnostics(self) -> Diagnostics:
        bulk, low, high = (
            np.where(self.variance(each) > 0, self.variance(each) / self.error(each) ** 2, np.nan)
            for each in (SCORE, LOW, HIGH)
        )
        tail = np.fmin(low, high)
        r_hat = np.fmax(self.r_hat(SCORE), self.r_hat(FOLDED))
        return Diagnostics(r_hat, bulk, np.where(np.isnan(tail), bulk, tail))

    @np.errstate(all="ignore")
    def estimates(self) -> dict[str, tuple[Floats, Floats]]:
        """Each quantity's mean, sd and quantiles, with their Monte Carlo errors.

        A quantile's error is NaN if the first draws hardly reached it.
        """
        sd, shares = np.sqrt(self.variance(VALUE)), np.cumsum(self.counts, axis=1)[:, :-1] / self.size
        found = {
            "mean": (self.centre + self.unit * self.totals[:, 0] / self.size, self.unit * self.error(VALUE)),
            "sd": (self.unit * sd, self.unit * np.where(sd > 0, self.error(SQUARE) / (2 * sd), 0.0)),
        }
        for series, (name, p) in enumerate(QUANTILES.items(), MEDIAN):
            reach = min(p, 1 - p) / 4
            quantiles = partial(np.interp, [p - reach, p, p + reach], left=np.nan, right=np.nan)
            low, value, high = np.transpose([*map(quantiles, shares, self.edges)])
            found[name] = value, (high - low) / (2 * reach) * self.error(series)
        return found
