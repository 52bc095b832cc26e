"""What every distribution can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from inference.arrays import Array, Floats, Namespace

# Pairs (a, w) that stand for the sum of w grad(a) grad(a)^T.
Information = list[tuple[Array, Array]]
Shape = tuple[int, ...]
# The logarithm of a number whose square is still finite. A normal's tail at 25 sigma is e^-317.
HUGE = 340.0


@dataclass(frozen=True)
class Condition:
    """A quantity that must be above zero, or not below it, for the likelihood to exist."""

    slack: Array
    # What is required, as in "sigma must be positive".
    requirement: str
    # Whether zero itself is allowed, so that a best fit may lie there.
    closed: bool = False
    # Whether infinity is allowed, as it is for the width of a range.
    endless: bool = False

    @property
    def holds(self) -> Array:
        above = self.slack >= 0 if self.closed else self.slack > 0
        return above if self.endless else above & (self.slack < np.inf)


def positive(**arguments: Array) -> list[Condition]:
    return [Condition(value, f"{name} must be positive and finite") for name, value in arguments.items()]


def finite(name: str, value: Array) -> Condition:
    return Condition(abs(value) + 1, f"{name} must be a finite number")


def ordered(low: Array, high: Array, closed: bool = False) -> Condition:
    return Condition(high - low, "high must be above low", closed, endless=True)


def cross_term(a: Array, b: Array, weight: Array) -> Information:
    """An off-diagonal entry of the information, since 2 da db = ((da + db)^2 - (da - db)^2) / 2."""
    return [(a + b, weight / 2), (a - b, -weight / 2)]


@dataclass(frozen=True)
class Distribution(ABC):
    """A distribution with its arguments, which broadcast against the data row by row.

    Subclasses are frozen dataclasses whose fields after `xp` are arrays, distributions or tuples of them.
    """

    xp: Namespace

    # Whether `quantile` is a search, and so far slower than `sample`.
    is_searched: ClassVar[bool] = False

    @property
    def may_lack_variance(self) -> bool:
        """Whether `variance` is infinite at some arguments."""
        return False

    @property
    def discrete(self) -> bool:
        return False

    @property
    def event_ndim(self) -> int:
        """How many trailing axes of the data make one observation: 1 for mvnormal and multinomial."""
        return 0

    @property
    def own_axes(self) -> dict[str, int]:
        """The arguments that have more axes than the data, and how many more."""
        return {}

    @property
    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @property
    def shape(self) -> Shape:
        """The shape of the data that the arguments imply."""
        return np.broadcast_shapes(*(getattr(value, "shape", ()) for value in self.arguments.values()))

    @abstractmethod
    def log_kernel(self, x: Array) -> Array:
        """Each row's log density less `log_base`; -inf outside the support or the parameter space."""

    def log_base(self, x: Array) -> Array:
        """The part of each row's log density that no parameter affects, which fits leave out."""
        return 0.0

    def log_density(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.log_kernel(x) + self.log_base(x)

    def log_count_term(self) -> Array:
        """What a line adds to the log likelihood once, whatever its number of rows."""
        return 0.0

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        """Draws of that shape, (toys, *the data's shape). NumPy only."""
        return self.quantile(rng.random(shape))

    @abstractmethod
    def support(self) -> tuple[Array, Array]:
        """The lowest and highest value of each row."""

    @abstractmethod
    def conditions(self) -> list[Condition]:
        """What the arguments must satisfy."""

    def allowed(self) -> Array:
        """Whether each row's arguments meet the conditions."""
        return reduce(lambda a, b: a & b, (condition.holds for condition in self.conditions()), np.True_)

    @abstractmethod
    def log_tails(self, x: Array) -> tuple[Array, Array]:
        """ln P(X <= x) and ln P(X > x), each accurate when it is small."""

    def log_cdf(self, x: Array) -> Array:
        return self.log_tails(x)[0]

    def log_sf(self, x: Array) -> Array:
        return self.log_tails(x)[1]

    def cdf(self, x: Array) -> Array:
        return self.tail_shares(x)[0]

    def tail_shares(self, x: Array) -> tuple[Array, Array]:
        """P(X <= x) and P(X > x)."""
        lower, upper = self.log_tails(x)
        return self.xp.exp(lower), self.xp.exp(upper)

    def tails_over(self, x: Array, log_unit: Array) -> tuple[Array, Array]:
        """The same in units of e^log_unit, a constant that may underflow. An overflow is merely huge."""
        lower, upper = (self.xp.exp(self.xp.minimum(tail - log_unit, HUGE)) for tail in self.log_tails(x))
        return lower, upper

    def before(self, x: Array) -> Array:
        """The point whose cdf is P(X < x)."""
        return self.xp.ceil(x) - 1 if self.discrete else x

    @abstractmethod
    def quantile(self, p: Array) -> Floats:
        """The inverse of the cdf. NumPy only."""

    def tail_quantile(self, log_tail: Array, upper: Array) -> Floats | None:
        """The inverse of `log_cdf`, or of `log_sf` where `upper`; None without a closed form. NumPy only."""
        return None

    def information(self) -> Information | None:
        """The Fisher information of each row, as pairs (a, w) with I = sum of w grad(a) grad(a)^T.

        For a normal they are (mu, 1 / sigma^2) and (sigma, 2 / sigma^2). Both broadcast against the data,
        and a weight may be negative. None where no closed form exists.
        """
        return None

    def mean(self) -> Array | None:
        """Each row's mean, or None where it has no closed form."""
        return None

    def variance(self) -> Array | None:
        return None

    def typical(self) -> tuple[Array, Array]:
        """Roughly where each row's values lie, and how widely they spread."""
        mean, variance = self.mean(), self.variance()
        if mean is not None and variance is not None:
            return mean, self.xp.sqrt(variance)
        low, high = self.support()
        return (low + high) / 2, (high - low) / 4


@dataclass(frozen=True)
class Modified(Distribution):
    """A distribution that truncates or censors another."""

    inner: Distribution

    @property
    def discrete(self) -> bool:
        return self.inner.discrete

    def typical(self) -> tuple[Array, Array]:
        return self.inner.typical()
