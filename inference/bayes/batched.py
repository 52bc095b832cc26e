"""The posteriors and evidences of a batch of data sets, as a fixed function of each data set."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.bayes.kernels import PosteriorTerms, log_posterior, with_gradient
from inference.bayes.locate import locate
from inference.bayes.quadrature import can_integrate, integrate
from inference.bayes.search import dispersed, drawable, first_scales, from_priors
from inference.bayes.seeds import highest_peaks
from inference.bayes.target import Target
from inference.errors import OutputFailed
from inference.model.formulas import DataSet
from inference.model.simulate import Batch, rows_of, size_of
from inference.model.traced import jax, jnp
from inference.numerics.integration.incremental import MOST_PARTS, QuasiRandomRule, integrate_each
from inference.numerics.integration.modes import Peaks, climb, guessed
from inference.numerics.sampling.state import log_sum

# Combinations of the integer parameters, each of which is an integral in every toy.
MOST_VALUES = 20_000
# Nodes of each component in one, two, and more dimensions: enough for 0.001 on a skewed, single mode.
USUAL_NODES = (32, 233, 512)
# Over all the toys in one pass, which keeps its arrays to a few megabytes.
NODES_AT_ONCE = 100_000
# Points that one row of a compiled call scores on one data set.
ROW = 32
# Two rules, one with four times the nodes, confirm each other if their log evidences are this close.
AGREEMENT = 0.03
# Two rules may agree by chance, and both miss a ridge, while one node holds over this share of the weight.
HEAVIEST = 0.01
# The most nodes in a rule, as a multiple of the usual number.
FINEST = 256
# For a toy that takes adaptive quadrature: the effort of the search for its modes, as in `posterior`; and the
# share of the usual points that it keeps.
SEARCH_EFFORT, POINT_SHARE = 4, 0.1


def value_at(parts: PosteriorTerms, data: DataSet, v: Array) -> Array:
    """The log posterior with all its constants at one point v, or -inf outside the range of floats."""
    value = log_posterior(jnp, parts, data, v, with_constants=True)
    inside = jnp.all((v >= parts.space.least) & (v <= parts.space.most))
    return jnp.where(inside & jnp.isfinite(value), value, -np.inf)


def by_toy(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function of one data set and one point, for (toys, points, elements)."""
    return jax.jit(jax.vmap(jax.vmap(function, (None, None, 0)), (None, 0, 0)))


each_value, each_gradient = by_toy(value_at), by_toy(with_gradient)


class ToyPosteriors(NamedTuple):
    """Some toys' positions in their batch, their (toys, points, coordinates) points and their log weights."""

    toys: Indices
    x: Floats
    log_weights: Floats

    @property
    def log_evidence(self) -> Floats:
        return log_sum(self.log_weights)


@dataclass(frozen=True)
class Integrator:
    """Incremental mixture importance sampling about each data set's own modes, summed over integers."""

    target: Target
    # Every combination of the whole numbers, and places to look for the peak of the others.
    whole: Floats
    starts: Floats
    # The centre and width of each continuous coordinate's prior; NaN where it cannot be drawn from.
    centre: Floats
    width: Floats
    # The number of nodes, as a multiple of the usual one.
    fineness: float

    @classmethod
    def of(cls, target: Target, rng: np.random.Generator, fineness: float = 1) -> "Integrator":
        target, size = target.for_any_data(), target.smooth
        with np.errstate(all="ignore"):
            drawn = from_priors(target, np.tile(target.model.example, (4000, 1)), rng)
            low, centre, high = np.where(
                drawable(target)[target.columns], np.quantile(drawn, [0.2, 0.5, 0.8], axis=0), np.nan
            )
            whole = combinations(target, drawn)
            starts = dispersed(target, rng, ROW * (1 if size == 1 or len(whole) > 8 else 4))
        starts = np.resize(starts[:, :size], (ROW * -(-len(starts) // ROW), size))
        return cls(target, whole, starts, centre[:size], (high - low)[:size] / 2, fineness)

    def refined(self, factor: float) -> "Integrator":
        return replace(self, fineness=factor * self.fineness)

    @cached_property
    def rule(self) -> QuasiRandomRule | None:
        size = self.target.smooth
        count = self.fineness * USUAL_NODES[min(size, 3) - 1] / np.clip(np.sqrt(len(self.whole)), 1, 4)
        # Each fineness must give another rule, though nodes come in whole rows.
        return (
            QuasiRandomRule.of(size, max(count, self.fineness * ROW) if size == 1 else count)
            if size
            else None
        )

    @cached_property
    def checkers(self) -> list["Integrator"]:
        """The finer rules that a doubtful data set goes through."""
        return [self.refined(factor) for factor in (4, 16) if factor * self.fineness <= FINEST]

    @cached_property
    def coarser(self) -> "Integrator":
        return self.refined(1 / 4)

    @property
    def points(self) -> int:
        """Roughly how many points each data set is scored at."""
        return len(self.whole) * (1 if self.rule is None else 4 * len(self.rule.nodes) + len(self.starts))

    def call(self, function: Callable[..., Any], batch: Batch, x: Floats, toys: Indices) -> Floats:
        """A `by_toy` function at x, (rows, points, coordinates), each row on its own one of `toys`."""
        width = max(1, 4 * self.target.widest // x.shape[1])
        places = np.minimum(np.arange(-(-len(x) // width) * width), len(x) - 1).reshape(-1, width)
        v, parts = self.target.filled(x), self.target.placed[0]
        found = [function(parts, self.target.as_read(rows_of(batch, toys[p])), v[p]) for p in places]
        return np.concatenate(found)[: len(x)]

    def values(self, batch: Batch, x: Floats, toys: Indices) -> Floats:
        """(members, points) log posteriors, in rows of one length so that there is one program."""
        members, count, size = x.shape
        row = min(ROW, count)
        rows = -(-count // row)
        padded = x if rows * row == count else x[:, np.minimum(np.arange(rows * row), count - 1)]
        found = self.call(each_value, batch, padded.reshape(members * rows, row, size), np.repeat(toys, rows))
        return found.reshape(members, -1)[:, :count]

    def unchecked(
        self, batch: Batch, toys: Indices, vary: bool = False
    ) -> Iterator[tuple[ToyPosteriors, Flags]]:
        """Those toys, some at a time, and whether each one's weights are even.

        With `vary`, the nodes shift from one lot to the next, so that their small errors do not add up.
        """
        step = max(1, NODES_AT_ONCE // self.points)
        for some in (toys[first : first + step] for first in range(0, len(toys), step)):
            part, rule = rows_of(batch, some), self.rule
            if vary and rule:
                rule = rule.shifted(np.random.default_rng([zlib.crc32(v.tobytes()) for v in part.values()]))
            x, log_weights, even = self.weighted(part, rule)
            log_weights = log_weights.reshape(len(some), -1)
            # A value of the integers that holds no mass needs no even weights.
            masses = log_sum(log_weights.reshape(len(some), len(self.whole), -1))
            matters = masses > log_sum(masses)[:, None] + np.log(AGREEMENT / len(self.whole))
            lot = ToyPosteriors(some, x.reshape(*log_weights.shape, self.target.size), log_weights)
            yield lot, (even.reshape(matters.shape) | ~matters).all(axis=1)

    def unchecked_log_evidence(self, batch: Batch, toys: Indices) -> Floats:
        return np.concatenate([lot.log_evidence for lot, _ in self.unchecked(batch, toys)])

    @np.errstate(invalid="ignore")
    def posteriors(self, batch: Batch, vary: bool = False) -> Iterator[ToyPosteriors]:
        """The toys whose integrals can be trusted, in any order; the others are left out.

        A toy is trusted if its weights are even, or once two rules agree, or else by adaptive quadrature.
        """
        toys, previous = np.arange(size_of(batch)), np.full(size_of(batch), np.nan)
        for integrator in (self, *self.checkers):
            doubtful = [toys[:0]]
            for lot, even in integrator.unchecked(batch, toys, vary):
                value = lot.log_evidence
                if integrator is self and self.fineness >= 4 and len(uneven := lot.toys[~even]):
                    previous[uneven] = self.coarser.unchecked_log_evidence(batch, uneven)
                spread_out = even | (lot.log_weights.max(axis=1) < value + np.log(HEAVIEST))
                agreed = spread_out & (np.abs(value - previous[lot.toys]) < AGREEMENT)
                trusted = agreed | even if integrator is self else agreed
                previous[lot.toys] = value
                doubtful.append(lot.toys[~trusted])
                if trusted.any():
                    yield lot if trusted.all() else ToyPosteriors(*(array[trusted] for array in lot))
            toys = np.concatenate(doubtful)
        for toy in toys.tolist() if can_integrate(self.target) else ():
            yield from self.by_quadrature(batch, toy)

    def by_quadrature(self, batch: Batch, toy: int) -> Iterator[ToyPosteriors]:
        """One toy's posterior by adaptive quadrature, or nothing if that is not sound."""
        own = self.target.given(rows_of(batch, toy)).widened()
        with suppress(OutputFailed, np.linalg.LinAlgError), np.errstate(all="ignore"):
            own, found = locate(own, np.random.default_rng(0), SEARCH_EFFORT)
            integral = integrate(own, found)
            if integral and integral.error < AGREEMENT and found.verdict.status == "ok":
                x, log_weights = integral.points(POINT_SHARE)
                log_weights += integral.log_integral + own.log_constant - log_sum(log_weights)
                yield ToyPosteriors(np.array([toy]), x[None], log_weights[None])

    def log_evidence(self, batch: Batch) -> Floats:
        """(toys,), NaN where it cannot be trusted."""
        values = np.full(size_of(batch), np.nan)
        for lot in self.posteriors(batch):
            values[lot.toys] = lot.log_evidence
        return values

    @np.errstate(all="ignore")
    def weighted(self, batch: Batch, rule: QuasiRandomRule | None) -> tuple[Floats, Floats, Flags]:
        """As `integrate_each`, whose members are each toy with each combination of the integers."""
        target, count = self.target, size_of(batch)
        if rule is None:
            x = np.broadcast_to(self.whole, (count, *self.whole.shape))
            return x, self.values(batch, x, np.arange(count)), np.ones(x.shape[:2], bool)
        toys = np.repeat(np.arange(count), len(self.whole))

        def densities(x: Floats, members: Indices) -> tuple[Floats, Floats]:
            both = self.call(each_gradient, batch, x, toys[members])
            return both[..., 0], both[..., 1 + target.columns]

        x = np.empty((len(toys), len(self.starts), target.size))
        x[..., : target.smooth], x[..., target.smooth :] = (
            self.starts,
            np.tile(self.whole, (count, 1))[:, None],
        )
        # A frequency's peak is too narrow for dispersed starts to find.
        if (seeds := highest_peaks(target, batch, x[0, 0])) is not None:
            x[:, -1, : target.smooth] = seeds[toys, : target.smooth]
        x = x[np.arange(len(x)), self.values(batch, x, toys).argmax(axis=1)]
        peaks = climb(densities, climb(densities, guessed(x, first_scales(target, x)), 1e-2), 1e-4, 20)
        # With an unknown scale, the tails are far heavier than the peak suggests.
        tails = (
            [replace(peaks, factor=2.5 * peaks.factor)] if target.smooth > 1 and len(self.whole) < 8 else []
        )
        parts = [peaks, *tails, *self.wider(peaks)]
        most = MOST_PARTS if len(self.whole) < 8 else len(parts) + 1
        return integrate_each(
            lambda x, members: self.values(batch, x, toys[members]), densities, parts, rule, most
        )

    def wider(self, peaks: Peaks) -> list[Peaks]:
        """An extra proposal component for each peak, to find other modes.

        It spans the prior in the two coordinates whose posterior sd is the largest share of the prior's width
        (the second only if that share is 2% or more), and is a little wider than the peak in the rest.
        """
        if np.isnan(self.width).all():
            return []
        own = np.linalg.norm(peaks.factor, axis=1)
        looseness = np.nan_to_num(own / self.width, nan=-1.0)
        second = np.sort(looseness, axis=1)[:, -min(2, own.shape[1]), None]
        spans = (looseness >= np.maximum(second, 0.02)) | (looseness == looseness.max(axis=1, keepdims=True))
        x = peaks.x.copy()
        x[:, : own.shape[1]] = np.where(spans, self.centre, x[:, : own.shape[1]])
        return [guessed(x, np.where(spans, self.width, 1.3 * own))]


def combinations(target: Target, drawn: Floats) -> Floats:
    """(combinations, integers): every value of the integer parameters, given draws from the priors."""
    columns = target.columns[target.smooth :]
    low, high = (end[columns] for end in target.space.limits)
    # Without limits, a whole number is followed as far again as its prior's draws go.
    seen, known = drawn[:, target.smooth :], drawable(target)[columns]
    reach = np.where(known & (high - low > 1000), np.ptp(seen, axis=0) + 2, np.inf)
    low, high = np.maximum(low, seen.min(axis=0) - reach), np.minimum(high, seen.max(axis=0) + reach)
    if np.prod(high - low + 1) > MOST_VALUES:
        raise OutputFailed(
            f"The whole-number parameters take over {MOST_VALUES:,} values, too many to sum in every toy. "
            "Narrow their limits."
        )
    counts = (high - low + 1).astype(int)
    return np.asarray(low + np.indices(counts).reshape(len(counts), int(counts.prod())).T)


def each_distinct(function: Callable[[Batch], Floats]) -> Callable[[Batch], Floats]:
    """Calls the function once for each distinct data set, where they are a few counts and so repeat."""

    def once_each(batch: Batch) -> Floats:
        rows = np.hstack([values.reshape(len(values), -1) for values in batch.values()])
        if rows.shape[1] > 4 or np.any(rows % 1):
            return function(batch)
        _, firsts, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return function(rows_of(batch, firsts))[inverse]

    return once_each
