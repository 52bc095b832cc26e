"""Distributions whose arguments need checking. Errors continue a sentence that begins with the call."""

from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.base import Distribution
from inference.distributions.bounded import Bernstein
from inference.distributions.censored import Censored, Flagged
from inference.distributions.circular import on_one_turn, turned
from inference.distributions.counts import DiscreteUniform
from inference.distributions.double_crystal_ball import DoubleCrystalBall
from inference.distributions.mixture import LARGEST_EXPONENT, Extended, GivenOthers, Mixture, ZeroInflated
from inference.distributions.multivariate import Categorical, Multinomial, MultivariateNormal, cholesky
from inference.distributions.ordinal import OrderedLogistic
from inference.distributions.positive import Exponential
from inference.distributions.truncated import Normalised, Truncated, TruncatedExponential, TruncatedMixture
from inference.errors import FormulaError

D = TypeVar("D", bound=Distribution)
# Each weight adds to the compiled program.
MOST_BERNSTEIN_WEIGHTS = 100


def check_nesting(inner: Distribution, single_values: bool = True) -> None:
    if isinstance(inner, Extended):
        raise FormulaError(
            "has `extended` inside it, which leaves unclear what its yields count.",
            "Put `extended` outermost, as in `extended(n, truncated(dist, low, high))`.",
        )
    if isinstance(inner, Flagged):
        raise FormulaError("has flags inside it.", "Put `censored` outermost: its flags belong to the data.")
    if single_values and inner.event_ndim:
        raise FormulaError("needs a distribution of single values, and has one of vectors.")


def of_one_length(built: D, arguments: str) -> D:
    try:
        built.shape  # noqa: B018
    except ValueError:
        raise FormulaError(f"has {arguments} whose lengths differ.") from None
    return built


def truncated(xp: Namespace, inner: Distribution, low: Array, high: Array, **known: Array) -> Distribution:
    """A prior gives the logarithm of its constant probability between the limits as `#share`."""
    check_nesting(inner)
    if isinstance(inner, DoubleCrystalBall):
        return replace(inner, low=xp.maximum(inner.low, low), high=xp.minimum(inner.high, high))
    inner = turned(inner, low, high)
    if isinstance(inner, Exponential):
        return TruncatedExponential(xp, inner, low, high)
    if isinstance(inner, Mixture):
        return TruncatedMixture(xp, inner, low, high)
    return Normalised(xp, inner, low, high, known["#share"]) if known else Truncated(xp, inner, low, high)


def censored(xp: Namespace, inner: Distribution, recorded: Array = None, **sides: Array) -> Distribution:
    check_nesting(inner)
    if sides.keys() & {"above", "below"}:
        return Flagged(xp, inner, recorded=recorded, **sides)
    return Censored(xp, inner, **sides)


def mixture(xp: Namespace, *arguments: Any) -> Mixture:
    weights, parts = arguments[::2], arguments[1::2]
    if isinstance(parts[0], GivenOthers):
        of_one_length(Mixture(xp, weights, parts), "weights and distributions")
        weights, parts = (
            given_others(xp, weights, [part.log_weight for part in parts]),
            tuple(p.parts[0] for p in parts),
        )
    for part in parts:
        check_nesting(part, single_values=False)
        if isinstance(part, ZeroInflated) and not part.discrete and len(parts) > 1:
            raise FormulaError(
                "adds the probability of a zero to densities.", "Put the mixture inside `zero_inflated`."
            )
    if len({(part.discrete, part.event_ndim) for part in parts}) > 1:
        raise FormulaError(
            "mixes distributions of different kinds, whose densities cannot be added.",
            "Make all continuous or all discrete, and all of single values or all of vectors.",
        )
    return of_one_length(Mixture(xp, weights, on_one_turn(parts)), "weights and distributions")


def given_others(xp: Namespace, weights: tuple[Array, ...], logs: list[Array]) -> tuple[Array, ...]:
    """Each weight times e^log, up to a common factor. Padding, which no part allows, keeps the weights."""
    pairs = zip(weights, logs, strict=True)
    top = detached(xp, reduce(xp.maximum, (xp.where(weight > 0, log, -np.inf) for weight, log in pairs)))
    gaps = (xp.where(xp.isfinite(top), log - top, 0.0) for log in logs)
    capped = (xp.where(gap > LARGEST_EXPONENT, LARGEST_EXPONENT, gap) for gap in gaps)
    return tuple(weight * xp.exp(gap) for weight, gap in zip(weights, capped, strict=True))


def part_given_others(xp: Namespace, inner: Distribution, log_weight: Array) -> GivenOthers:
    return of_one_length(GivenOthers(xp, (xp.ones(()),), (inner,), log_weight), "observables and arguments")


def product(xp: Namespace, *factors: Distribution) -> Distribution:
    """`formula/observables.py` takes apart those that are in their place."""
    raise FormulaError(
        "is for several observables.", "Name them all in the key of its line, as in `m, t: product(…)`."
    )


def zero_inflated(xp: Namespace, p: Array, inner: Distribution) -> ZeroInflated:
    check_nesting(inner)
    return ZeroInflated(xp, (p, 1 - p), (DiscreteUniform(xp, xp.zeros(()), xp.zeros(())), inner))


def extended(xp: Namespace, *arguments: Any) -> Extended:
    one_event = mixture(xp, *arguments)
    if len(one_event.shape) > one_event.event_ndim:
        raise FormulaError(
            "has arguments that differ by row, though the number of rows is itself random.",
            "Use `mixture` for the events, and a `poisson` line for their number.",
        )
    return Extended(xp, one_event.weights, one_event.parts)


def mvnormal(
    xp: Namespace, mean: Array, cov: Array, factor: Array = None, inverse: Array = None, times: Array = None
) -> MultivariateNormal:
    factor = cholesky(xp, cov) if factor is None else factor
    if mean.ndim and mean.shape[-1] != len(factor):
        raise FormulaError(
            f"has a mean of {mean.shape[-1]:,} values and a covariance of {len(factor):,} rows.",
            "If the table drops rows, give the matrix `rows:` with the table's name.",
        )
    return MultivariateNormal(xp, mean, factor, inverse, 1.0 if times is None else xp.sqrt(times))


def bernstein(xp: Namespace, weights: Array, low: Array, high: Array) -> Bernstein:
    if not weights.ndim or not 0 < weights.shape[-1] <= MOST_BERNSTEIN_WEIGHTS:
        raise FormulaError(f"needs a vector of 1 to {MOST_BERNSTEIN_WEIGHTS} weights.")
    return of_one_length(Bernstein(xp, weights, low, high), "weights and limits")


def double_crystal_ball(xp: Namespace, *arguments: Array) -> DoubleCrystalBall:
    return DoubleCrystalBall(xp, *arguments, *map(np.asarray, (-np.inf, np.inf)))


def categorical(xp: Namespace, p: Array) -> Categorical:
    if not np.ndim(p) or not p.shape[-1]:
        raise FormulaError("needs a vector of probabilities, one for each category.")
    return Categorical(xp, p)


def ordered_logistic(xp: Namespace, eta: Array, cuts: Array) -> OrderedLogistic:
    cuts = xp.atleast_1d(cuts)
    if not cuts.shape[-1]:
        raise FormulaError("needs at least one cut.")
    return of_one_length(OrderedLogistic(xp, eta, cuts), "values of eta and rows of cuts")


def multinomial(xp: Namespace, n: Array, p: Array) -> Multinomial:
    rows = categorical(xp, p).shape
    if n.shape and rows and n.shape != rows:
        raise FormulaError(f"has {n.size:,} values of n for {rows[0]:,} rows of probabilities.")
    return Multinomial(xp, n[..., None], p)
