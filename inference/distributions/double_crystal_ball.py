"""A normal core with a power-law tail on each side."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats, Namespace
from inference.distributions.base import Condition, finite, ordered, positive
from inference.distributions.incomplete import Tails, normal_tails
from inference.distributions.inversion import Interpolated
from inference.distributions.logs import LOG_ROOT_2PI, both_tails, log_exprel, log_or_minus_inf, log_sum
from inference.distributions.plain import Plain
from inference.distributions.real import Normal
from inference.distributions.truncated import Truncated
from inference.distributions.windows import Window, between, log_rounding

# Under this width, in sigmas and over the slope, a stretch of the core is its width times its middle height.
NARROW = 1e-5


@dataclass(frozen=True)
class NormalCore:
    """exp(-z^2 / 2) from `start` to `stop`."""

    xp: Namespace
    start: Array
    stop: Array
    width: Array

    def log_area(self) -> Array:
        xp, width, middle = self.xp, self.width, (self.start + self.stop) / 2
        is_narrow = width * (1 + xp.abs(middle)) < NARROW
        start, stop = (normal_tails(xp, z) for z in (self.start, self.stop))
        wide = between(xp, start, stop).log_share + LOG_ROOT_2PI
        return xp.where(is_narrow, log_or_minus_inf(xp, width) - middle**2 / 2, wide)

    def quantile(self, p: Array) -> Floats:
        return Truncated(np, Normal(np, 0.0, 1.0), self.start, self.stop).quantile(p)


@dataclass(frozen=True)
class PowerTail:
    """exp(-alpha^2 / 2) (1 + alpha u / n)^-n, from u = `start` to `stop` sigmas past the join."""

    xp: Namespace
    alpha: Array
    n: Array
    start: Array
    stop: Array
    width: Array

    def length(self) -> Array:
        """How far the logarithm of the power's base rises; a stand-in if that is nothing or infinite."""
        xp, is_finite = self.xp, (self.width > 0) & (self.width < np.inf)
        return xp.log1p(xp.where(is_finite, self.width, 1.0) / (self.n / self.alpha + self.start))

    def log_area(self) -> Array:
        xp, power, reach, length = self.xp, self.n - 1, self.n / self.alpha, self.length()
        first = xp.log(reach) - self.alpha**2 / 2 - power * xp.log1p(self.start / reach)
        rest = xp.where(
            self.stop < np.inf,
            xp.log(length) + log_exprel(xp, -power * length),
            -xp.log(xp.where(power > 0, power, 1.0)),
        )
        return xp.where(self.width > 0, first + rest, -np.inf)

    def quantile(self, beyond: Array) -> Array:
        """The u that leaves that share of the area further out."""
        power, length = self.n - 1, np.where(self.stop < np.inf, self.length(), np.inf)
        fall = -power * length
        gentle = np.where(fall == 0, length * (1 - beyond), -np.log1p((1 - beyond) * np.expm1(fall)) / power)
        steep = -np.log(beyond + (1 - beyond) * np.exp(fall)) / power
        return self.start + (self.n / self.alpha + self.start) * np.expm1(np.where(fall > -1, gentle, steep))


@dataclass(frozen=True)
class DoubleCrystalBall(Interpolated, Plain):
    """Normalised from `low` to `high`, since a tail with n up to 1 has an area only within a window."""

    mu: Array
    sigma: Array
    alpha_low: Array
    n_low: Array
    alpha_high: Array
    n_high: Array
    low: Array
    high: Array

    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def conditions(self) -> list[Condition]:
        xp, area = self.xp, self.log_area(self.low, self.high)
        is_resolved = Window(area, log_rounding(xp, area)).is_resolved
        return [
            finite("mu", self.mu),
            *positive(sigma=self.sigma, alpha_low=self.alpha_low, alpha_high=self.alpha_high),
            *(
                Condition(n - xp.isinf(end), f"{name} must be above 1, or inside `truncated` above 0")
                for name, n, end in (("n_low", self.n_low, self.low), ("n_high", self.n_high, self.high))
            ),
            ordered(self.low, self.high),
            Condition(xp.where(is_resolved, 1.0, -1.0), "the window must hold some probability"),
        ]

    def typical(self) -> tuple[Array, Array]:
        width = self.xp.minimum(self.sigma, (self.high - self.low) / 4)
        return self.xp.clip(self.mu, self.low + width / 2, self.high - width / 2), width

    def in_sigmas(self, distance: Array) -> Array:
        far = self.xp.isinf(distance)
        return self.xp.where(far, distance, self.xp.where(far, 0.0, distance) / self.sigma)

    def pieces(self, low: Array, high: Array) -> tuple[PowerTail, NormalCore, PowerTail]:
        """Where one holds the whole window, its width is the window's own, which rounding has not touched."""
        xp, first, last = self.xp, -self.alpha_low, self.alpha_high
        a, b, whole = map(self.in_sigmas, (low - self.mu, high - self.mu, high - low))

        def stretch(ends: Iterable[Array], holds_all: Array) -> tuple[Array, Array, Array]:
            start, stop = ends
            return start, stop, xp.where(holds_all, whole, stop - start)

        below = stretch((xp.where(z < first, first - z, 0.0) for z in (b, a)), b < first)
        above = stretch((xp.where(z > last, z - last, 0.0) for z in (a, b)), a > last)
        ends = (xp.where(z < first, first, xp.where(z > last, last, z)) for z in (a, b))
        return (
            PowerTail(xp, self.alpha_low, self.n_low, *below),
            NormalCore(xp, *stretch(ends, (a >= first) & (b <= last))),
            PowerTail(xp, self.alpha_high, self.n_high, *above),
        )

    @np.errstate(all="ignore")
    def log_area(self, low: Array, high: Array) -> Array:
        return log_sum(self.xp, *(piece.log_area() for piece in self.pieces(low, high)))

    def kernel(self, x: Array) -> Array:
        xp, z = self.xp, (x - self.mu) * (1 / self.sigma)
        sides = (
            (self.alpha_low, self.alpha_high),
            (self.n_low, self.n_high),
            (self.alpha_low / self.n_low, self.alpha_high / self.n_high),
            (-z, z),
        )
        alpha, n, rate, size = (xp.where(z < 0, *pair) for pair in sides)
        core = xp.where(size > alpha, alpha, size)
        shape = -core * core / 2 - n * xp.log1p((size - core) * rate)
        return shape - (self.log_area(self.low, self.high) + xp.log(self.sigma))

    def tails(self, x: Array) -> Tails:
        xp, (low, x, high, _) = (
            self.xp,
            self.xp.broadcast_arrays(self.low, x, self.high, np.empty(self.shape)),
        )
        lower, upper = self.log_area(xp.stack([low, x]), xp.stack([x, high]))
        smaller = xp.where(lower < upper, lower, upper) - log_sum(xp, lower, upper)
        return both_tails(xp, smaller, lower < upper)

    @np.errstate(all="ignore")
    def quantile(self, p: Array) -> Floats:
        below, core, above = pieces = self.pieces(self.low, self.high)
        whole = self.log_area(self.low, self.high)
        first, middle, last = (np.exp(piece.log_area() - whole) for piece in pieces)
        z = core.quantile(np.clip((p - first) / middle, 0, 1))
        z = np.where((p <= first) & (first > 0), -self.alpha_low - below.quantile(p / first), z)
        z = np.where((1 - p <= last) & (last > 0), self.alpha_high + above.quantile((1 - p) / last), z)
        return np.asarray(np.clip(self.mu + self.sigma * z, self.low, self.high))
