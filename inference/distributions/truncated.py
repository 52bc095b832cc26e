"""A distribution renormalised to a window."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, detached
from inference.distributions.base import Condition, Modified, Shape, ordered
from inference.distributions.incomplete import Tails
from inference.distributions.inversion import Tabled, search_log_quantile, search_quantile
from inference.distributions.logs import log_or_minus_inf, tails_within
from inference.distributions.mixture import Mixture
from inference.distributions.plain import Plain
from inference.distributions.positive import Exponential
from inference.distributions.windows import Window, at_each, between, by_midpoint

# Below this probability of the window, 1 - p has too few digits to invert an upper tail.
SMALLEST_INVERTED = 1e-6
# Below this probability of the window, rejecting draws takes longer than a search for each quantile.
SMALLEST_REJECTED = 3e-3
MOST_PROPOSED = 1_000_000


class Normalisation(NamedTuple):
    window: Window
    # The inner distribution's log tails at the limits.
    start: Tails
    stop: Tails
    # Where the window is too narrow for those, the log density is a straight line that rises this much.
    narrow: Array = None
    rise: Array = None


@dataclass(frozen=True)
class Truncated(Modified, Tabled):
    """The inner density over its probability from `low` to `high`, both included."""

    low: Array
    high: Array

    def support(self) -> tuple[Array, Array]:
        xp, (low, high) = self.xp, self.inner.support()
        low, high = xp.maximum(low, self.low), xp.minimum(high, self.high)
        return (xp.ceil(low), xp.floor(high)) if self.discrete else (low, high)

    @np.errstate(all="ignore")
    def normalisation(self) -> Normalisation:
        """The window's probability from the tails or, where they cancel, from the density at its middle."""
        xp, inner = self.xp, self.inner
        start, stop = at_each(inner, inner.log_tails, inner.before(self.low), self.high)
        window = between(xp, start, stop)
        # The density of a searched shape would double the compiled program.
        has_midpoint = isinstance(inner, Plain) and not self.discrete and not inner.is_searched
        if not has_midpoint or (xp is np and np.all(window.is_resolved)):
            return Normalisation(window, start, stop)
        midpoint, rise = by_midpoint(inner, *self.support())
        narrow = ~window.is_resolved & midpoint.is_resolved
        window = Window(*(xp.where(narrow, *both) for both in zip(midpoint, window, strict=True)))
        return Normalisation(window, start, stop, narrow, xp.where(narrow, rise, 0.0))

    def window(self) -> Window:
        return self.normalisation().window

    def log_share(self) -> Array:
        return self.window().log_share

    @np.errstate(all="ignore")
    def conditions(self) -> list[Condition]:
        resolved = self.xp.where(self.window().is_resolved, 1.0, -1.0)
        return [
            *self.inner.conditions(),
            ordered(self.low, self.high, closed=self.discrete),
            Condition(resolved, "the window must hold some probability"),
        ]

    @np.errstate(all="ignore")
    def log_kernel(self, x: Array) -> Array:
        xp, window = self.xp, self.window()
        inside = (x >= self.low) & (x <= self.high) & window.is_resolved
        share = xp.where(window.is_resolved, window.log_share, 0.0)
        return xp.where(inside, self.inner.log_kernel(x) - share, -np.inf)

    def log_base(self, x: Array) -> Array:
        return self.inner.log_base(x)

    def log_sides(self, x: Array) -> tuple[Array, Array, Array]:
        """ln of the inner probability in the window up to x, in it above x, and in all of it."""
        xp, here = self.xp, self.inner.log_tails(x)
        (share, _), start, stop, narrow, rise = self.normalisation()
        lower, upper = between(xp, start, here).log_share, between(xp, here, stop).log_share
        if narrow is None:
            return lower, upper, share
        low, high = self.support()
        below, above = xp.where(narrow, x - low, 1.0), xp.where(narrow, high - x, 1.0)
        below, above = (xp.clip(side / (below + above), 0.0, 1.0) for side in (below, above))
        return (
            xp.where(narrow, share + log_or_minus_inf(xp, below) - rise * above / 2, lower),
            xp.where(narrow, share + log_or_minus_inf(xp, above) + rise * below / 2, upper),
            share,
        )

    @np.errstate(all="ignore")
    def log_tails(self, x: Array) -> Tails:
        lower, upper, share = self.log_sides(x)
        before, after = x < self.low if self.discrete else x <= self.low, x >= self.high
        return tails_within(self.xp, (lower - share, upper - share), before, after)

    @np.errstate(all="ignore")
    def quantile(self, p: Array) -> Floats:
        (share, _), start, stop, narrow, rise = self.normalisation()
        low, high = self.support()
        if np.all(share > np.log(SMALLEST_INVERTED)):
            x = self.inner.quantile(np.minimum(np.exp(start[0]) + p * np.exp(share), 1))
        else:
            upper = start[1] < stop[0]
            from_below = np.logaddexp(start[0], np.log(p) + share)
            from_above = np.logaddexp(stop[1], np.log1p(-p) + share)
            log_tail = np.minimum(np.where(upper, from_above, from_below), 0)
            closed = self.inner.tail_quantile(log_tail, upper)
            x = search_log_quantile(self.inner, log_tail, upper) if closed is None else closed
        if narrow is not None:
            x = np.where(narrow, low + (high - low) * p * (1 + rise * (1 - p) / 2), x)
        return np.asarray(np.clip(x, low, high))

    def draw(self, rng: np.random.Generator, shape: Shape) -> Floats:
        if not self.inner.is_searched or not (share := np.exp(np.min(self.log_share()))) > SMALLEST_REJECTED:
            return super().draw(rng, shape)

        def is_inside(x: Floats) -> Array:
            return (x >= self.low) & (x <= self.high)

        values = self.inner.sample(rng, shape)
        missing = np.flatnonzero(~is_inside(values))
        while len(missing):
            if self.shape:
                values.put(missing, self.inner.sample(rng, shape).take(missing))
                missing = np.flatnonzero(~is_inside(values))
            else:
                fresh = self.inner.sample(rng, (min(int(1.1 * len(missing) / share) + 10, MOST_PROPOSED),))
                kept = fresh[is_inside(fresh)][: len(missing)]
                values.put(missing[: len(kept)], kept)
                missing = missing[len(kept) :]
        return values

    def typical(self) -> tuple[Array, Array]:
        (centre, width), (low, high) = self.inner.typical(), self.support()
        width = self.xp.minimum(width, (high - low) / 4)
        return self.xp.clip(centre, low + width / 2, high - width / 2), width


@dataclass(frozen=True)
class Normalised(Truncated):
    """With the logarithm of the window's probability given, whose formula is slow to compile."""

    share: Array

    def window(self) -> Window:
        return Window(self.share, -np.inf)


@dataclass(frozen=True)
class TruncatedMixture(Truncated):
    """Taken part by part: between two peaks, the tails of the whole differ by less than their rounding."""

    inner: Mixture

    def parts(self) -> tuple[Truncated, ...]:
        return tuple(
            (TruncatedMixture if isinstance(part, Mixture) else Truncated)(self.xp, part, self.low, self.high)  # type: ignore[arg-type]
            for part in self.inner.parts
        )

    def log_average(self, logs: Iterable[Array]) -> Array:
        return self.inner.log_sum(list(logs)) - self.inner.log_total()

    @np.errstate(all="ignore")
    def window(self) -> Window:
        shares, errors = zip(*(part.window() for part in self.parts()), strict=True)
        return Window(self.log_average(shares), detached(self.xp, self.log_average(errors)))

    def log_sides(self, x: Array) -> tuple[Array, Array, Array]:
        lower, upper, share = zip(*(part.log_sides(x) for part in self.parts()), strict=True)
        return self.log_average(lower), self.log_average(upper), self.log_average(share)

    def quantile(self, p: Array) -> Floats:
        return search_quantile(self, p)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Floats:
        # Its parts invert far more quickly than it does.
        parts, whole = self.parts(), self.log_share()
        weights = tuple(
            weight * np.exp(np.minimum(part.log_share() - whole, 700))
            for weight, part in zip(self.inner.weights, parts, strict=True)
        )
        return Mixture(np, weights, parts).sample(rng, shape)


@dataclass(frozen=True)
class TruncatedExponential(Truncated):
    """The usual background. An exponential is memoryless, which gives exact forms that are quicker."""

    inner: Exponential

    def fall(self, start: Array, stop: Array) -> Array:
        """The probability of stopping short of `stop`, given that `start` is reached."""
        xp, endless = self.xp, stop == np.inf
        return xp.where(endless, 1.0, -xp.expm1(-self.inner.rate * xp.where(endless, 0.0, stop - start)))

    @np.errstate(all="ignore")
    def window(self) -> Window:
        low = self.xp.maximum(self.low, 0.0)
        return Window(log_or_minus_inf(self.xp, self.fall(low, self.high)) - self.inner.rate * low, -np.inf)

    @np.errstate(all="ignore")
    def log_kernel(self, x: Array) -> Array:
        xp, (low, high) = self.xp, self.support()
        whole = self.fall(low, high)
        value = self.inner.log_kernel(x - low) - xp.log(xp.where(whole > 0, whole, 1.0))
        return xp.where((x <= high) & (whole > 0), value, -np.inf)

    def log_sides(self, x: Array) -> tuple[Array, Array, Array]:
        """As `Truncated.log_sides`, with each probability conditional on reaching the window."""
        xp, (low, high) = self.xp, self.support()
        x = xp.where(x > low, xp.where(x < high, x, low), low)
        lower, upper, whole = (
            log_or_minus_inf(xp, self.fall(*ends)) for ends in ((low, x), (x, high), (low, high))
        )
        return lower, upper - self.inner.rate * (x - low), whole

    def tail_shares(self, x: Array) -> Tails:
        xp, (low, high) = self.xp, self.support()
        before, after = x <= low, x >= high
        x, whole = xp.where(before | after, low, x), self.fall(low, high)
        upper = xp.exp(-self.inner.rate * (x - low)) * self.fall(x, high) / whole
        return xp.where(after, 1.0, self.fall(low, x) / whole), xp.where(after, 0.0, upper)

    def quantile(self, p: Array) -> Floats:
        low, high = self.support()
        with np.errstate(all="ignore"):
            return np.asarray(np.minimum(low - np.log1p(p * -self.fall(low, high)) / self.inner.rate, high))
