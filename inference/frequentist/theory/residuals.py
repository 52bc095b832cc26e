"""How far each row lies from a fitted model, in the forms that goodness-of-fit statistics take."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.distributions.base import Distribution
from inference.distributions.censored import Flagged
from inference.distributions.counts import Binomial, NegativeBinomial, Poisson
from inference.distributions.logs import poisson_kernel
from inference.distributions.multivariate import Multinomial, MultivariateNormal
from inference.distributions.real import Normal
from inference.formula.tree import Call, walk
from inference.model.likelihood import Line
from inference.model.linear import free_names, normal_parts
from inference.model.model import Model

BY_COUNTS = ("deviance", "pearson")


def blindness(model: Model) -> str:
    """Why the deviance and Pearson's statistic would say nothing of this model's fit; empty if they would."""
    if model.has_latent:
        return "latent parameters"
    return next(filter(None, (line_blindness(model, line) for line in model.evaluated(model.example))), "")


def line_blindness(model: Model, line: Line) -> str:
    distribution, node, free = line.distribution, model.lines[line.name], free_names(model)
    if (parts := normal_parts(node, model)) is not None:
        located = {
            name
            for other in model.lines.values()
            for name in model.reads((normal_parts(other, model) or (0, other))[1])
        }
        return "a fitted scale" if set(model.reads(parts[2])) & free - located else ""
    if isinstance(distribution, Binomial):
        return "Bernoulli rows" if np.all(distribution.n <= 1) else ""
    if isinstance(distribution, NegativeBinomial) and isinstance(node, Call):
        shape = dict(node.keywords).get("shape", node.arguments[-1] if node.arguments else node)
        return "a fitted scale" if set(model.reads(shape)) & free else ""
    return "" if isinstance(distribution, Poisson | Multinomial) else "unbinned rows"


def is_binary(model: Model) -> bool:
    lines = [line.distribution for line in model.evaluated(model.example) if line.name in model.data]
    return all(isinstance(line, Binomial) and np.all(line.n <= 1) for line in lines)


def pulls(distribution: Distribution, x: Floats) -> Floats:
    """Residuals over their standard deviations, independent where the rows are not."""
    if isinstance(distribution, MultivariateNormal):
        return np.asarray(distribution.whiten(x - distribution.mu))
    mean = np.asarray(distribution.mean())
    variance = mean if isinstance(distribution, Multinomial) else np.asarray(distribution.variance())
    return np.where(x == mean, 0.0, (x - mean) / np.sqrt(variance))


def deviances(distribution: Distribution, x: Floats) -> Floats:
    """Twice the log likelihood that each row would gain from a parameter of its own."""
    mean = distribution.mean()
    if isinstance(distribution, Normal | MultivariateNormal):
        return pulls(distribution, x) ** 2
    if isinstance(distribution, NegativeBinomial):
        return np.asarray(2 * (replace(distribution, mu=x).log_density(x) - distribution.log_density(x)))
    kernel = poisson_kernel(np, x, mean)
    if isinstance(distribution, Binomial):
        kernel = kernel + poisson_kernel(np, distribution.n - x, distribution.n * distribution.chances()[1])
    return np.asarray(-2 * kernel)


def cdf_values(distribution: Distribution, x: Floats) -> Floats:
    """Uniform under the model. A value with probability of its own takes the middle of its step."""
    if isinstance(distribution, MultivariateNormal):
        return np.asarray(Normal(np, 0.0, 1.0).cdf(pulls(distribution, x)))
    middle = (distribution.cdf(x) + distribution.cdf(distribution.before(x))) / 2
    if isinstance(distribution, Flagged):
        above, below = distribution.flags()
        middle = np.where(above, (1 + middle) / 2, np.where(below, middle / 2, middle))
    return np.where(np.isnan(x), np.nan, middle)


def distance_from_uniform(values: Floats, statistic: str) -> Floats:
    """For each row of (toys, values), which may be padded with NaN."""
    u = np.clip(np.sort(values, axis=1), 1e-16, 1 - 1e-16)
    count, rank = np.count_nonzero(~np.isnan(u), axis=1, keepdims=True), np.arange(1, u.shape[1] + 1)
    rows = np.maximum(count, 1)
    if statistic == "ks":
        return np.asarray(np.nan_to_num(np.maximum(rank / rows - u, u - (rank - 1) / rows)).max(axis=1))
    terms = (2 * rank - 1) * np.log(u) + (2 * (count - rank) + 1) * np.log1p(-u)
    return np.asarray(-count[:, 0] - np.nansum(terms / rows, axis=1))


def free_rows(line: Line) -> int:
    """The rows that can vary independently."""
    distribution, shape = line.distribution, np.shape(line.x)
    varying = int(np.count_nonzero(np.broadcast_to(np.asarray(distribution.variance()), shape)))
    return varying - (int(np.prod(shape[:-1])) if isinstance(distribution, Multinomial) else 0)


def has_kolmogorov_law(model: Model) -> bool:
    """Whether the cdf values are independent and uniform: a fixed number of continuous rows, and no fit."""
    if model.free.any() or model.has_latent or model.compiler.ragged:
        return False
    trees = [*model.lines.values(), *model.compiler.definitions.values()]
    censored = any(isinstance(n, Call) and n.function == "censored" for tree in trees for n in walk(tree))
    return not censored and not any(line.distribution.discrete for line in model.evaluated(model.example))
