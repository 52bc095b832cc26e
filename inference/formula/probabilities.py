"""Functions of distributions and of formulas. Their errors continue a sentence that begins with the call."""

import numpy as np

from inference.arrays import Array, Namespace
from inference.distributions.base import Distribution
from inference.distributions.bins import bin_shares
from inference.distributions.circular import around, turned
from inference.distributions.counts import ContinuousPoisson
from inference.distributions.mixture import Extended
from inference.distributions.multivariate import cholesky, inverse_factor
from inference.distributions.quadrature.hints import KEYWORDS, break_points, hints_of
from inference.distributions.quadrature.integrand import Formula, Integrand
from inference.distributions.quadrature.integrate import integrate
from inference.distributions.quadrature.search import peaks, zeros
from inference.distributions.signature import SCALAR, Builtin, Trait
from inference.errors import FormulaError
from inference.formula.vectors import describe, need_vector


def pdf(xp: Namespace, distribution: Distribution, x: Array) -> Array:
    one = distribution.one_event() if isinstance(distribution, Extended) else distribution
    value = xp.exp(around(one, x).log_density(x))
    if one.discrete and not one.event_ndim and not isinstance(one, ContinuousPoisson):
        value = xp.where(x == xp.floor(x), value, 0.0)
    return xp.where(one.allowed(), value, np.nan)


def need_single_values(distribution: Distribution) -> None:
    if distribution.event_ndim:
        raise FormulaError("needs a distribution of single values, and has one of vectors.")


def cdf(xp: Namespace, distribution: Distribution, x: Array) -> Array:
    need_single_values(distribution)
    return xp.where(distribution.allowed() & ~xp.isnan(x), distribution.tail_shares(x)[0], np.nan)


def binned(xp: Namespace, distribution: Distribution, edges: Array) -> Array:
    """Each bin's probability. As in a histogram, a bin has its lower edge, and the last has both."""
    need_single_values(distribution)
    need_vector(2, edges=edges)
    rows, bins = distribution.shape, len(edges) - 1
    if rows and rows[-1] != bins and (len(rows) == 1 or rows[-1] != 1):
        raise FormulaError(f"has {bins:,} bins, and a distribution of {describe(rows)}.")
    rising = edges[1:] >= edges[:-1]
    return xp.where(
        distribution.allowed() & rising, bin_shares(turned(distribution, edges[0], edges[-1]), edges), np.nan
    )


def integral(xp: Namespace, formula: Formula, low: Array, high: Array, **keywords: Array) -> Array:
    integrand = Integrand(xp, formula)
    return integrate(integrand, low, high, hints_of(integrand, low, high, keywords)).value


def line_meets(xp: Namespace, slope: Array, intercept: Array, levels: Array) -> Array:
    """Where the line meets each level, on a last axis; -inf where it does not."""
    meets = ((slope != 0) & xp.isfinite(slope) & xp.isfinite(intercept))[..., None] & xp.isfinite(levels)
    rise = xp.where(meets, levels - intercept[..., None], 0.0)
    return xp.where(meets, rise / xp.where(meets, slope[..., None], 1.0), -np.inf)


PROBABILITIES = {
    "pdf": Builtin(pdf, "dist x", traits=SCALAR),
    "log pdf": Builtin(lambda xp, dist, x: around(dist, x).log_density(x), "dist x", traits=SCALAR),
    "cdf": Builtin(cdf, "dist x", traits=SCALAR, row_cost=4),
    "binned": Builtin(binned, "dist edges", same_lengths=False, traits=Trait.FUSES, row_cost=4),
    "integral": Builtin(
        integral,
        "formula low high",
        internal=KEYWORDS,
        traits=Trait.ELEMENTWISE | Trait.KEEPS_ZERO | Trait.LONG,
        row_cost=100,
    ),
    "line meets": Builtin(line_meets, "slope intercept levels", same_lengths=False, traits=Trait.ELEMENTWISE),
    "break points": Builtin(
        break_points, "points", repeats=True, same_lengths=False, traits=Trait.ELEMENTWISE
    ),
    "all points": Builtin(lambda xp, points: xp.ravel(points), "points"),
    "zeros of": Builtin(
        zeros,
        "formula low high most",
        internal="among is_moving_step",
        same_lengths=False,
        traits=Trait.ELEMENTWISE,
    ),
    "peaks of": Builtin(peaks, "formula low high most", traits=Trait.ELEMENTWISE),
    "typical value": Builtin(lambda xp, distribution: distribution.typical()[0], "dist", traits=SCALAR),
    "cholesky": Builtin(cholesky, "matrix"),
    "inverse factor": Builtin(inverse_factor, "factor"),
    "lowest value": Builtin(lambda xp, distribution: distribution.support()[0], "dist", traits=SCALAR),
    "highest value": Builtin(lambda xp, distribution: distribution.support()[1], "dist", traits=SCALAR),
}
