"""Binomial rows in their log odds, and Poisson rows in the log of their mean (McCullagh and Nelder 1989).

A row's NLL is then n b(x) - y x for its predictor x, with derivatives in closed form. NumPy takes a tenth of
the time that the compiled distribution does.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from inference.arrays import Array, Floats, Indices, special
from inference.distributions.counts import Binomial, LogPoisson
from inference.model.formulas import DataSet, Formulas
from inference.model.latent.mixed import (
    Members,
    Mixed,
    curvature_of,
    dot,
    inner_products,
    with_latent_values,
    with_slopes,
)
from inference.model.latent.predictor import shift
from inference.model.traced import jnp

# Stands for a Poisson mean of zero, whose logarithm has no slope.
LEAST_MEAN = 1e-9
# Past this predictor, a chance is 1 to the last digit.
LARGEST = 300.0


@dataclass(frozen=True)
class CanonicalRows:
    """`Rows`. The arrays are (rows, members), and the slopes of the offsets (rows, directions, members)."""

    mixed: Mixed
    members: Members
    directions: Array
    counts: Floats
    # None for Poisson rows.
    trials: Floats | None
    offsets: Floats
    slopes: Floats

    @classmethod
    def of(cls, mixed: Mixed, members: Members, directions: Array) -> Self:
        offsets, slopes = mixed.call(partial(with_slopes, of_offsets, mixed.formulas, directions), members)
        counts = mixed.of_batch(members.batch, mixed.observed).take(members.rows, axis=1)
        return cls(mixed, members, directions, counts, mixed.predictor.trials, offsets, slopes)

    def among(self, members: Indices) -> Self:
        arrays = {
            name: getattr(self, name).take(members, axis=-1) for name in ("counts", "offsets", "slopes")
        }
        return replace(self, **arrays)

    def constants(self) -> Floats:
        y, n, gammaln = self.counts, self.trials, special(np).gammaln
        if n is None:
            return np.asarray(-gammaln(y + 1).sum(axis=0))
        if (n == 1).all():
            return np.zeros(y.shape[1])
        return np.asarray((gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)).sum(axis=0))

    def terms(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's NLL, and the exponential of its predictor."""
        x = self.offsets + rows
        if self.trials is None:
            return (odds := np.exp(x)) - self.counts * x, odds
        odds = np.exp(np.minimum(x, LARGEST))
        return self.trials * np.maximum(np.log(1 + odds), x) - self.counts * x, odds

    def moments(self, odds: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives, which are the mean less the count, and the variance."""
        if self.trials is None:
            return odds - self.counts, odds
        failing = 1 / (1 + odds)
        means = self.trials * odds * failing
        return means - self.counts, means * failing

    def odds(self, rows: Floats) -> Floats:
        return np.exp(np.minimum(self.offsets + rows, LARGEST))

    def values(self, rows: Floats) -> tuple[Floats, Floats]:
        return np.zeros(rows.shape[1]), self.terms(rows)[0]

    def expansion(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        terms, odds = self.terms(rows)
        return terms.sum(axis=0), *self.moments(odds)

    def curvatures(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        slopes, weights = self.moments(self.odds(rows))
        mixed = self.slopes * weights[:, None]
        kernel = partial(curvature_of, of_offsets, self.mixed.formulas, self.directions)
        hessian = inner_products(self.slopes, mixed) + self.mixed.call(kernel, self.members, slopes)
        return dot(self.slopes, slopes[:, None]), hessian, mixed

    def widening(self, rows: Floats, leverages: Floats) -> tuple[Floats, Floats]:
        odds = self.odds(rows)
        skews = (
            leverages / 2 * self.moments(odds)[1] * (1 if self.trials is None else (1 - odds) / (1 + odds))
        )
        return dot(self.slopes, skews[:, None]), skews

    def at_node(self, rows: Floats, shares: Floats, share: float) -> tuple[Floats, Floats, Floats]:
        slopes, weights = self.moments(self.odds(rows))
        return dot(self.slopes, (slopes * shares)[:, None]), slopes, weights


def of_offsets(formulas: Formulas, theta: Array, data: DataSet) -> Array:
    """Each row's predictor where the latent values are at their means."""
    names = [name for name in formulas.program.roots if name in data]
    scope = with_latent_values(formulas, jnp, theta, {**data, **{shift(name): 0.0 for name in names}})

    def offsets(distribution: Any, counts: Array) -> Array:
        if isinstance(distribution, Binomial):
            return distribution.p + jnp.zeros_like(counts)
        if isinstance(distribution, LogPoisson):
            return distribution.mu + jnp.zeros_like(counts)
        return jnp.log(distribution.mu + jnp.where((distribution.mu == 0) & (counts == 0), LEAST_MEAN, 0.0))

    roots = formulas.program.roots
    return jnp.concatenate([offsets(scope.evaluate(roots[name]), data[name]).ravel() for name in names])
