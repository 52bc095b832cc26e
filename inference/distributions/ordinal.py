"""Ordered categories."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.base import Condition, Information, Shape, finite
from inference.distributions.incomplete import Tails
from inference.distributions.logs import log_complement, log_logistic
from inference.distributions.multivariate import Categorical
from inference.distributions.plain import Plain


@dataclass(frozen=True)
class OrderedLogistic(Plain):
    """The proportional odds model (McCullagh 1980): P(X <= k) = logistic(cuts[k] - eta), for k from 0."""

    eta: Array
    # They rise along the last axis, and are one fewer than the categories.
    cuts: Array

    discrete = True

    @property
    def own_axes(self) -> dict[str, int]:
        return {"cuts": 1}

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.eta), self.cuts.shape[:-1])

    def each_cut(self) -> list[Array]:
        return [self.cuts[..., k] for k in range(self.cuts.shape[-1])]

    def support(self) -> tuple[Array, Array]:
        return 0.0, float(self.cuts.shape[-1])

    def interior(self) -> Array:
        return 0.0

    def conditions(self) -> list[Condition]:
        cuts = self.each_cut()
        rising = (b - a for a, b in pairwise(cuts))
        return [
            finite("eta", self.eta),
            finite("each cut", cuts[0]),
            *(Condition(gap, "the cuts must be finite, and must not fall", closed=True) for gap in rising),
        ]

    def cut_above(self, x: Array) -> Array:
        """0 where the category has none."""
        return sum(self.xp.where(x == k, cut, 0.0) for k, cut in enumerate(self.each_cut()))

    def kernel(self, x: Array) -> Array:
        """A difference of two logistic functions is their product with 1 - e^-gap, which cancels nothing."""
        xp, lower, upper = self.xp, self.cut_above(x - 1), self.cut_above(x)
        has_lower, has_upper = x > 0, x < self.support()[1]
        return (
            xp.where(has_lower, log_logistic(xp, self.eta - lower), 0.0)
            + xp.where(has_upper, log_logistic(xp, upper - self.eta), 0.0)
            + xp.where(has_lower & has_upper, log_complement(xp, lower - upper), 0.0)
        )

    def tails(self, x: Array) -> Tails:
        odds = self.cut_above(x) - self.eta
        return log_logistic(self.xp, odds), log_logistic(self.xp, -odds)

    @np.errstate(all="ignore")
    def categorical(self) -> Categorical:
        xp, categories = self.xp, np.arange(self.cuts.shape[-1] + 1.0)
        by_category = OrderedLogistic(xp, xp.asarray(self.eta)[..., None], self.cuts[..., None, :])
        return Categorical(xp, xp.exp(by_category.kernel(categories)))

    def quantile(self, p: Array) -> Floats:
        with np.errstate(divide="ignore"):
            latent = self.eta + np.log(p) - np.log1p(-p)
        return np.asarray(sum(cut < latent for cut in self.each_cut()), dtype=float)

    def information(self) -> Information:
        return self.categorical().information()

    def mean(self) -> Array:
        return self.categorical().mean()

    def variance(self) -> Array:
        return self.categorical().variance()
