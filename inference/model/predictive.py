"""The distribution of new rows at many thetas, with their random inputs drawn or integrated out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from inference.arrays import Flags, Floats
from inference.distributions.base import Distribution
from inference.distributions.real import LocationScale, Normal
from inference.distributions.skewed import GeneralisedExtremeValue
from inference.model.new_rows import TARGET, NewRows
from inference.model.simulate import distribution_in_each
from inference.verdicts import Verdict

# The numbers that are held for one call.
CHUNK = 2**18
# Gauss-Hermite nodes in each direction, by the number of normal inputs. Others need Sobol points.
HERMITE_NODES = {0: 1, 1: 32, 2: 16, 3: 8}
# The quantiles that stand for a distribution with no closed mean: in a pivot, and beside random inputs.
ROUGH_QUANTILES, NESTED_QUANTILES = 8, 64
# Counts are summed over up to this many values, leaving out this much of each tail.
MOST_SUMMED, UNSUMMED = 128, 1e-10
# From 256 quantiles to 4,096, a Cauchy's mean distance grows by 40%, and a lognormal's by under 1%.
SETTLED = 1.05


class Limits(NamedTuple):
    """Each is (levels, 2, rows): the lower and the upper limit, and their Monte Carlo errors."""

    values: Floats
    errors: Floats | None = None


class Prediction(NamedTuple):
    mean: Floats
    of_mean: Limits
    of_observation: Limits
    verdict: Verdict = Verdict()
    toys: int = 0
    mean_error: Floats | None = None


def tail_shares(levels: Sequence[float]) -> Floats:
    return (1 + np.outer(levels, [-1, 1])) / 2


@dataclass(frozen=True)
class Predictive:
    """Thetas are (count, elements), with latent values if the rows read any. Results are (count, rows)."""

    rows: NewRows

    @cached_property
    def examples(self) -> dict[str, Any]:
        return self.rows.evaluated(self.rows.model.example)

    @property
    def is_discrete(self) -> bool:
        return bool(self.examples[TARGET].discrete)

    def has_mean(self, theta: Floats) -> Flags:
        """Without a closed form, whether the mean distance from the centre settles as quantiles are added."""
        shape = (1, len(self.rows.points))
        if self.examples[TARGET].mean() is not None:
            return np.ones(shape[1], bool)
        target = self.target(theta[None], np.full((len(self.rows.inputs), 1, 1), 0.5))
        coarse, fine = (
            np.abs(quantiles_of(target, shape, count) - quantiles_of(target, shape, 1)).mean(axis=0)
            for count in (256, 4096)
        )
        return np.asarray(~(fine > SETTLED * coarse)[0])

    def target(self, thetas: Floats, shares: Floats) -> Distribution:
        """Given the inputs at those shares of their distributions, which are (inputs, count, 1)."""
        rows, shape = self.rows, (len(thetas), len(self.rows.points))
        drawn: dict[str, Floats] = {}

        def distribution(name: str) -> Distribution:
            line = replace(rows.formulas, program=rows.formulas.program.only(name))
            return distribution_in_each(line, self.examples[name], thetas, drawn, rows.model.data, shape)

        for name, share in zip(rows.inputs, shares, strict=True):
            drawn[name] = distribution(name).quantile(np.broadcast_to(share, shape))
        return distribution(TARGET)

    def in_chunks(self, function: Callable[[Floats], Floats], thetas: Floats, nodes: int) -> Floats:
        """`function` gives (results, count, rows). Chunks have few sizes, since each size is compiled."""
        most = max(CHUNK // (nodes * max(len(self.rows.points), thetas.shape[1])), 1)
        size = min(most, 16 ** int(max(np.log2(len(thetas)) // 4, len(thetas) > 1)))
        places = np.minimum(np.arange(len(thetas) + -len(thetas) % size), len(thetas) - 1)
        found = [function(thetas[chunk]) for chunk in places.reshape(-1, size)]
        return np.concatenate(found, axis=1)[:, : len(thetas)]

    def draws(self, thetas: Floats, rng: np.random.Generator) -> Floats:
        def drawn(chunk: Floats) -> Floats:
            target = self.target(chunk, rng.random((len(self.rows.inputs), len(chunk), 1)))
            return target.sample(rng, (len(chunk), len(self.rows.points)))[None]

        return np.asarray(self.in_chunks(drawn, thetas, 1)[0])

    def fixed_support(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Each row's lowest and highest value; infinite where that moves with theta or the inputs."""
        count = len(self.rows.points)
        targets = [self.rows.evaluated(theta, value)[TARGET] for theta in thetas for value in (0.5, 1.0)]
        ends = np.array([[np.broadcast_to(end, count) for end in each.support()] for each in targets])
        low, high = np.where((ends == ends[0]).all(axis=0), ends[0], [[-np.inf], [np.inf]])
        return low, high

    def moments(self, thetas: Floats, points: int | None = None) -> Floats:
        """(2, count, rows): means and variances, from about that many points where there is no closed form.

        With no number, they are only a rough location and squared scale, as a pivot needs.
        """
        scores, weights = self.rule(points)
        quantiles = ROUGH_QUANTILES if points is None else NESTED_QUANTILES if self.rows.inputs else points

        def mixed(chunk: Floats) -> Floats:
            shares = np.tile(ndtr(scores.T), len(chunk))[..., None]
            target = self.target(chunk.repeat(len(weights), axis=0), shares)
            shape = (len(chunk) * len(weights), len(self.rows.points))
            means, variances = (
                np.broadcast_to(moment, shape).reshape(len(chunk), len(weights), -1)
                for moment in own_moments(target, shape, quantiles, points is None)
            )
            mean = weights @ means
            return np.array([mean, weights @ (variances + (means - mean[:, None]) ** 2)])

        example = self.examples[TARGET]
        has_form = example.mean() is not None and not (points is None and example.may_lack_variance)
        return self.in_chunks(mixed, thetas, len(weights) * (1 if has_form else quantiles))

    def rule(self, points: int | None) -> tuple[Floats, Floats]:
        """Nodes (count, inputs) and weights for independent standard normal scores."""
        size = len(inputs := self.rows.inputs)
        if points is None and size:
            # Exact for the mean and the variance of a linear form.
            return np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)]), np.full(2 * size, 0.5 / size)
        if size in HERMITE_NODES and all(isinstance(self.examples[name], Normal) for name in inputs):
            nodes, weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODES[size])
            # Further out, a share rounds to 1.
            nodes, weights = nodes[abs(nodes) < 8], weights[abs(nodes) < 8]
            each = np.array([*product(range(len(nodes)), repeat=size)], int).reshape(len(nodes) ** size, size)
            return nodes[each], np.prod(weights[each] / weights.sum(), axis=1)
        from scipy.stats import qmc

        half = ndtri(qmc.Sobol(size, seed=0).random((points or 2) // 2))
        return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))


def own_moments(
    target: Distribution, shape: tuple[int, ...], quantiles: int, is_rough: bool
) -> tuple[Floats, ...]:
    if is_rough and isinstance(target, LocationScale) and not isinstance(target, GeneralisedExtremeValue):
        return target.mu, target.scale**2
    # A pivot must be one function of theta for the data and all toys, so their values cannot choose it.
    if is_rough and target.may_lack_variance:
        return moments_of_quantiles(target, shape, quantiles)
    mean, variance = target.mean(), target.variance()
    if mean is None or variance is None:
        return summed_moments(target, shape) or moments_of_quantiles(target, shape, quantiles)
    return mean, variance


def summed_moments(target: Distribution, shape: tuple[int, ...]) -> tuple[Floats, Floats] | None:
    """Exact, for counts that take few values. Quantiles would miss their rare ones."""
    if not target.discrete:
        return None
    low, high = (target.quantile(np.full(shape, share)) for share in (UNSUMMED, 1 - UNSUMMED))
    if (width := np.max(high - low, where=~np.isnan(high - low), initial=0)) > MOST_SUMMED:
        return None
    steps = np.arange(width + 1)[:, None, None]
    shares = np.exp(target.log_density(low + steps))
    mean = (shares * steps).sum(axis=0)
    return low + mean, (shares * (steps - mean) ** 2).sum(axis=0)


def moments_of_quantiles(target: Distribution, shape: tuple[int, ...], count: int) -> tuple[Floats, Floats]:
    values = quantiles_of(target, shape, count)
    if not target.discrete:
        return values.mean(axis=0), values.var(axis=0)
    # Whole quantiles have no slope. Each count is spread evenly over its unit, which keeps the mean.
    below, upto = target.cdf(values - 1), target.cdf(values)
    within = (shares_of(count) - below) / np.maximum(upto - below, 1e-300)
    values = values + np.clip(within, 0, 1) - 0.5
    return values.mean(axis=0), np.maximum(values.var(axis=0) - (1 - count**-2) / 12, 0.0)


def shares_of(count: int) -> Floats:
    return (np.arange(count)[:, None, None] + 0.5) / count


def quantiles_of(target: Distribution, shape: tuple[int, ...], count: int) -> Floats:
    return target.quantile(np.broadcast_to(shares_of(count), (count, *shape)))
