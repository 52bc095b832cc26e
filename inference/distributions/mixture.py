"""Weighted sums of distributions."""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from inference.arrays import Array, Floats, detached
from inference.distributions.base import Condition, Distribution, Modified, Shape
from inference.distributions.counts import draw_poisson
from inference.distributions.incomplete import Tails
from inference.distributions.inversion import search_quantile
from inference.distributions.logs import log_or_minus_inf
from inference.errors import OutputFailed

# Caps the slope in a weight of 0 whose part would dwarf the others, so that its square is finite.
LARGEST_EXPONENT = 150.0
# In one toy: 400 MB.
MAX_EVENTS = 50_000_000
# A part with this share is drawn for every row, which is quicker than picking out its own rows.
DOMINANT = 0.7


@dataclass(frozen=True)
class Mixture(Distribution):
    weights: tuple[Array, ...]
    parts: tuple[Distribution, ...]

    @property
    def discrete(self) -> bool:
        return self.parts[0].discrete

    @property
    def may_lack_variance(self) -> bool:
        return any(part.may_lack_variance for part in self.parts)

    @property
    def event_ndim(self) -> int:
        return self.parts[0].event_ndim

    @property
    def own_axes(self) -> dict[str, int]:
        return {"weights": -self.event_ndim}

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(*map(np.shape, self.shares()), *(part.shape for part in self.parts))

    def total(self) -> Array:
        return sum(self.weights[1:], self.weights[0])

    def shares(self) -> list[Array]:
        """The normalised weights, shaped to broadcast against the data."""
        with np.errstate(all="ignore"):
            shares = [self.xp.asarray(weight / self.total()) for weight in self.weights]
        return [share[..., None] for share in shares] if self.event_ndim else shares

    def support(self) -> tuple[Array, Array]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        return reduce(self.xp.minimum, lows), reduce(self.xp.maximum, highs)

    def own_conditions(self) -> list[Condition]:
        return [
            *(Condition(weight, "weights must not be negative", closed=True) for weight in self.weights),
            Condition(self.total(), "a weight must be positive"),
        ]

    def conditions(self) -> list[Condition]:
        return [*self.own_conditions(), *(c for part in self.parts for c in part.conditions())]

    def allowed(self) -> Array:
        checks = [*(c.holds for c in self.own_conditions()), *(part.allowed() for part in self.parts)]
        return reduce(lambda a, b: a & b, checks)

    def log_sum(self, logs: list[Array]) -> Array:
        """ln of the sum of weight * e^log. The weights stay outside the logarithm, since they may be 0."""
        xp, terms = self.xp, list(zip(self.weights, logs, strict=True))
        top = detached(xp, reduce(xp.maximum, (xp.where(weight > 0, log, -np.inf) for weight, log in terms)))
        top = xp.where(xp.isfinite(top), top, 0.0)
        gaps = [(weight, log - top) for weight, log in terms]
        total = sum(w * xp.exp(xp.where(gap > LARGEST_EXPONENT, LARGEST_EXPONENT, gap)) for w, gap in gaps)
        return top + log_or_minus_inf(xp, total)

    def log_parts(self, x: Array) -> list[Array]:
        return [part.log_density(x) for part in self.parts]

    def log_intensity(self, x: Array) -> Array:
        """ln of the sum of weight * density, before the weights are normalised."""
        with np.errstate(all="ignore"):
            value = self.log_sum(self.log_parts(x))
            return self.xp.where(self.allowed(), value, -np.inf)

    def log_total(self) -> Array:
        return self.xp.log(self.xp.where(self.total() > 0, self.total(), 1.0))

    def log_kernel(self, x: Array) -> Array:
        return self.log_intensity(x) - self.log_total()

    def log_tails(self, x: Array) -> Tails:
        by_element = Mixture(self.xp, tuple(self.shares()), self.parts)
        lowers, uppers = zip(*(part.log_tails(x) for part in self.parts), strict=True)
        return by_element.log_sum(list(lowers)), by_element.log_sum(list(uppers))

    def quantile(self, p: Array) -> Floats:
        return search_quantile(self, p)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        u = rng.random(shape[: len(shape) - self.event_ndim] + (1,) * self.event_ndim)
        shares = self.shares()
        ends = [0.0, *accumulate(shares[:-1]), np.inf]
        dominant = next((i for i, share in enumerate(shares) if np.min(share) > DOMINANT), None)
        values = (
            np.empty(shape)
            if dominant is None
            else np.array(self.parts[dominant].sample(rng, shape), float, copy=None, order="C")
        )
        for i, (part, start, stop) in enumerate(zip(self.parts, ends, ends[1:], strict=False)):
            if i == dominant or not (chosen := (u >= start) & (u < stop)).any():
                continue
            if part.shape:
                np.copyto(values, part.sample(rng, shape), where=chosen)
            else:
                places = np.flatnonzero(chosen)
                values.reshape(-1)[places] = part.sample(rng, places.shape)
        return values

    def average(self, values: list[Any]) -> Array | None:
        if any(value is None for value in values):
            return None
        return sum(self.xp.where(w > 0, w * v, 0.0) for w, v in zip(self.shares(), values, strict=True))

    def spread(self, centres: list[Any], variances: list[Any]) -> Array | None:
        """The law of total variance."""
        middle = self.average(centres)
        if middle is None or any(variance is None for variance in variances):
            return None
        return self.average([v + (c - middle) ** 2 for c, v in zip(centres, variances, strict=True)])

    def mean(self) -> Array | None:
        return self.average([part.mean() for part in self.parts])

    def variance(self) -> Array | None:
        return self.spread([part.mean() for part in self.parts], [part.variance() for part in self.parts])

    def typical(self) -> tuple[Array, Array]:
        centres, widths = zip(*(part.typical() for part in self.parts), strict=True)
        return self.average(list(centres)), self.xp.sqrt(self.spread(list(centres), [w**2 for w in widths]))


@dataclass(frozen=True)
class GivenOthers(Mixture):
    """A mixture's part, whose weight goes with the density that it gives an event's other observables."""

    log_weight: Array

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.log_weight), self.parts[0].shape)


@dataclass(frozen=True)
class ZeroInflated(Mixture):
    """A certain 0, and then another distribution (Lambert 1992). A continuous one adds no density at 0."""

    @property
    def discrete(self) -> bool:
        return self.parts[1].discrete

    def own_conditions(self) -> list[Condition]:
        return [Condition(weight, "p must lie between 0 and 1", closed=True) for weight in self.weights]

    def log_parts(self, x: Array) -> list[Array]:
        zero, other = super().log_parts(x)
        if self.discrete:
            return [zero, other]
        # One that is censored at 0 has a probability there, as in the double hurdle (Cragg 1971).
        return [zero, self.xp.where((x == 0) & (self.parts[1].before(x) == 0), -np.inf, other)]

    def before(self, x: Array) -> Array:
        return super().before(x) if self.discrete else self.xp.where(x == 0, -1e-300, self.parts[1].before(x))


def has_spike(distribution: Distribution) -> bool:
    """Whether it is continuous but for the probability of a 0 that `zero_inflated` gives it."""
    if isinstance(distribution, ZeroInflated):
        return not distribution.discrete
    inner = (distribution.inner,) if isinstance(distribution, Modified) else ()
    return any(map(has_spike, distribution.parts if isinstance(distribution, Mixture) else inner))


@dataclass(frozen=True)
class Extended(Mixture):
    """A Poisson number of events (Barlow 1990), in rows padded with NaN. Its cdf is that of one event."""

    def one_event(self) -> Mixture:
        return Mixture(self.xp, self.weights, self.parts)

    def mean_count(self) -> Array:
        return self.total()

    def own_conditions(self) -> list[Condition]:
        return [Condition(weight, "yields must not be negative", closed=True) for weight in self.weights]

    def log_kernel(self, x: Array) -> Array:
        xp = self.xp
        padding = xp.isnan(x[..., 0] if self.event_ndim else x)
        return xp.where(padding, 0.0, self.log_intensity(x))

    def log_count_term(self) -> Array:
        return self.xp.where(self.allowed(), -self.total(), -np.inf)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        """The length of the axis of events in `shape` is ignored: it becomes that of the longest toy."""
        if np.max(self.total()) > MAX_EVENTS:
            raise OutputFailed(
                f"A toy would hold over {MAX_EVENTS:,} events. Fit a histogram of them instead."
            )
        axis = len(shape) - 1 - self.event_ndim
        counts = draw_poisson(rng, self.total(), (*shape[:axis], 1))
        longest = int(counts.max(initial=1))
        values = super().sample(rng, (*shape[:axis], longest, *shape[axis + 1 :]))
        values[np.arange(longest) >= counts] = np.nan
        return values
