"""Values that were only seen to lie past a limit."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Flags, Floats
from inference.distributions.base import Condition, Modified, Shape, ordered
from inference.distributions.incomplete import Tails
from inference.distributions.logs import tails_within
from inference.distributions.windows import at_each


@dataclass(frozen=True)
class Censored(Modified):
    """A value at or past a limit stands for all such values. A limit of None censors nothing."""

    low: Array = None
    high: Array = None

    def limits(self) -> tuple[Array, Array]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    def support(self) -> tuple[Array, Array]:
        (first, last), (low, high) = self.inner.support(), self.limits()
        return self.xp.where(low >= first, -np.inf, first), self.xp.where(high <= last, np.inf, last)

    def conditions(self) -> list[Condition]:
        return [*self.inner.conditions(), ordered(*self.limits())]

    def log_kernel(self, x: Array) -> Array:
        xp, inner = self.xp, self.inner
        value = inner.log_density(x)
        limits = [limit for limit in (self.low, self.high) if limit is not None]
        if self.high is not None:
            limits[-1] = inner.before(self.high)
        tails = at_each(inner, inner.log_tails, *limits)
        if self.low is not None:
            value = xp.where(x <= self.low, tails[0][0], value)
        if self.high is not None:
            value = xp.where(x >= self.high, tails[-1][1], value)
        return xp.where(self.allowed(), value, -np.inf)

    def before(self, x: Array) -> Array:
        # The limits hold probability of their own, which a point just short of them leaves out.
        xp, (low, high) = self.xp, self.limits()
        step = xp.where(xp.isfinite(x) & ((x == low) | (x == high)), 2.0**-50 * xp.abs(x) + 1e-300, 0.0)
        return self.inner.before(x) - step

    def log_tails(self, x: Array) -> Tails:
        low, high = self.limits()
        return tails_within(self.xp, self.inner.log_tails(x), x < low, x >= high)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(np.clip(self.inner.quantile(p), *self.limits()))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(np.clip(self.inner.sample(rng, shape), *self.limits()))


@dataclass(frozen=True)
class Flagged(Modified):
    """A flagged row's true value lies above, or below, the one recorded. The cdf is that of true values."""

    above: Array = None
    below: Array = None
    # The observed values, from which toys take their limits.
    recorded: Array = None

    def flags(self) -> tuple[Array, Array]:
        above, below = (np.False_ if flag is None else flag != 0 for flag in (self.above, self.below))
        return above, below

    def support(self) -> tuple[Array, Array]:
        (first, last), (above, below) = self.inner.support(), self.flags()
        return self.xp.where(above, -np.inf, first), self.xp.where(below, np.inf, last)

    def conditions(self) -> list[Condition]:
        above, below = self.flags()
        one_side = Condition(self.xp.where(above & below, -1.0, 1.0), "no row may be both above and below")
        return [*self.inner.conditions(), one_side]

    def log_kernel(self, x: Array) -> Array:
        xp, inner, (above, below) = self.xp, self.inner, self.flags()
        value = inner.log_density(x)
        if self.above is not None:
            value = xp.where(above, inner.log_sf(x), value)
        if self.below is not None:
            value = xp.where(below, inner.log_cdf(inner.before(x)), value)
        return xp.where(self.allowed(), value, -np.inf)

    def log_tails(self, x: Array) -> Tails:
        return self.inner.log_tails(x)

    def quantile(self, p: Array) -> Floats:
        return self.inner.quantile(p)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return self.sample_flagged(rng, shape)[0]

    def sample_flagged(self, rng: np.random.Generator, shape: Shape) -> tuple[Floats, dict[str, Floats]]:
        """Recorded values, and the new flags under the keywords that were given."""
        if self.recorded is None:
            raise ValueError("Toys of flagged data need the recorded values.")
        true = self.inner.sample(rng, shape)
        # With a leading axis of toys, the observations are the same in each.
        recorded, above, below = (
            np.broadcast_to(a, shape)[0].ravel() for a in (self.recorded, *self.flags())
        )
        high = draw_limits(rng, recorded, above, shape[0]).reshape(shape)
        low = -draw_limits(rng, -recorded, below, shape[0]).reshape(shape)
        flags = {"above": true > high, "below": true < low}
        given = {side: flag.astype(float) for side, flag in flags.items() if getattr(self, side) is not None}
        return np.clip(true, low, high), given


def draw_limits(rng: np.random.Generator, values: Floats, flagged: Flags, toys: int) -> Floats:
    """Upper limits by the conditional bootstrap (Davison and Hinkley 1997, algorithm 3.1).

    A flagged row keeps its own. Another draws one from the limits' Kaplan-Meier estimate, given that it is
    not below the row's value.
    """
    limits, counts = np.unique(values[flagged], return_counts=True)
    at_risk = len(values) - np.searchsorted(np.sort(values), limits, side="right") + counts
    survival = np.r_[1.0, np.cumprod(1 - counts / at_risk)]
    remaining = survival[np.searchsorted(limits, values)] * rng.random((toys, len(values)))
    drawn = np.r_[limits, np.inf][np.searchsorted(-survival[1:], -remaining)]
    return np.where(flagged, values, drawn)
