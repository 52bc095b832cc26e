"""What every distribution can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from inference.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class Condition:
    """A quantity that must be above zero, or not below it, for the likelihood to exist."""

    slack: Array
    # What is required, as in "sigma must be positive".
    requirement: str
    # Whether zero itself is allowed, so that a best fit may lie there.
    closed: bool = False


@dataclass(frozen=True)
class Distribution(ABC):
    """A distribution with its arguments, which broadcast against the data row by row.

    Subclasses are frozen dataclasses whose fields after `xp` are arrays, distributions or tuples of them.
    """

    xp: Namespace

    discrete: ClassVar[bool] = False
    # How many trailing axes of the data make one observation: 1 for mvnormal and multinomial.
    event_ndim: ClassVar[int] = 0

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the data that the arguments imply."""

    @abstractmethod
    def log_kernel(self, x: Array) -> Array:
        """Each row's log density less `log_base`; -inf outside the support or the parameter space."""

    def log_base(self, x: Array) -> Array:
        """The part of each row's log density that no argument affects, which fits leave out."""
        return 0.0

    def log_density(self, x: Array) -> Array:
        return self.log_kernel(x) + self.log_base(x)

    @abstractmethod
    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draws of that shape, (toys, *the data's shape). NumPy only."""

    @abstractmethod
    def support(self) -> tuple[Array, Array]:
        """The lowest and highest value of each row."""

    @abstractmethod
    def conditions(self) -> list[Condition]:
        """What the arguments must satisfy."""

    @abstractmethod
    def log_cdf(self, x: Array) -> Array:
        """ln P(X <= x)."""

    @abstractmethod
    def log_sf(self, x: Array) -> Array:
        """ln P(X > x)."""

    @abstractmethod
    def quantile(self, p: Array) -> Floats:
        """The inverse of the cdf. NumPy only."""

    def information(self) -> list[tuple[Array, Array]] | None:
        """The Fisher information of each row, as pairs (a, w) with I = sum of w grad(a) grad(a)^T.

        For a normal they are (mu, 1 / sigma^2) and (sigma, 2 / sigma^2). None where no closed form exists.
        """
        return None
