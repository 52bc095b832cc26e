"""What the distributions with closed forms share: keeping their formulas away from where they break."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.base import Distribution
from inference.distributions.logs import tails_within


def countable(xp: Namespace, x: Array) -> Array:
    """Whether x is whole. NumPy validates the data; compiled fits may also score expected counts."""
    return x == np.floor(x) if xp is np else np.True_


@dataclass(frozen=True)
class Plain(Distribution):
    """Subclasses write `kernel` and `tails` for values inside the support and allowed arguments."""

    # Whether the ends of the support are themselves possible values.
    closed: ClassVar[bool] = True

    @abstractmethod
    def kernel(self, x: Array) -> Array: ...

    @abstractmethod
    def tails(self, x: Array) -> tuple[Array, Array]: ...

    def interior(self) -> Array:
        """A stand-in for values outside the support, whose NaN would otherwise reach the gradient."""
        return detached(self.xp, self.typical()[0])

    def contains(self, x: Array) -> Array:
        low, high = self.support()
        inside = (x >= low) & (x <= high) if self.closed else (x > low) & (x < high)
        return inside & countable(self.xp, x) if self.discrete else inside

    def log_kernel(self, x: Array) -> Array:
        xp = self.xp
        with np.errstate(all="ignore"):
            inside = self.contains(x)
            value = self.kernel(xp.where(inside, x, self.interior()))
            return xp.where(inside & self.allowed() & ~xp.isnan(value), value, -np.inf)

    def log_tails(self, x: Array) -> tuple[Array, Array]:
        xp = self.xp
        low, high = self.support()
        x = xp.floor(x) if self.discrete else x
        before, after = x < low if self.discrete else x <= low, x >= high
        with np.errstate(all="ignore"):
            tails = self.tails(xp.where(before | after, self.interior(), x))
        return tails_within(xp, tails, before, after)
