"""One parameter's prior as a formula: cut to its limits, and known to be normalised, proper or neither."""

import math

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.base import Distribution
from inference.distributions.mixture import has_spike
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.tree import Call, Lambda, Name, Node, Number, unparse
from inference.model.layout import Block
from inference.model.model import Model
from inference.model.shapes import diverges, log_of

FLAT, LOG_UNIFORM, JEFFREYS = Name("flat"), Name("log_uniform"), Name("jeffreys")


def parents_of(model: Model, name: str) -> list[str]:
    """The other parameters, not fixed, that this one's prior or line reads."""
    node = model.lines.get(name) or model.priors.get(name)
    if node is None or node in (FLAT, LOG_UNIFORM, JEFFREYS):
        return []
    return [other for other in model.reads(node) if other != name and can_vary(model, other)]


def can_vary(model: Model, name: str) -> bool:
    where = model.layout.positions.get(name)
    return where is not None and bool(np.any(model.lower[where] < model.upper[where]))


def term_of(model: Model, block: Block, low: Array, high: Array) -> tuple[Node, bool, bool]:
    """One parameter's root, whether it is normalised, and whether it is proper."""
    name, node = block.name, model.priors[block.name]
    own, ends = Name(name), (Name(f"{name}#low"), Name(f"{name}#high"))
    bounded = bool(np.all(np.isfinite(high - low)))
    if node == JEFFREYS:
        if block.integer or model.has_latent:
            raise FormulaError(
                "The Jeffreys prior needs a continuous parameter, in a model with no latent ones.",
                f"Give `{name}` another prior.",
            )
        return Number(0.0), False, True
    if node == FLAT:
        uniform = Call("discrete_uniform" if block.integer else "uniform", ends)
        return uniform if bounded else Number(0.0), bounded, bounded
    if node == LOG_UNIFORM:
        if np.any(low < 0) or (block.integer and np.any(low == 0)):
            least = 1 if block.integer else 0
            raise FormulaError("`log_uniform` is for positive parameters.", f"Give `{name}` `min: {least}`.")
        proper = bounded and bool(np.all(low > 0))
        if proper and not block.integer:
            return Call("log_uniform", ends), True, True
        return Call("negative", (Call("log", (own,)),)), False, proper
    match node:
        case Call("density", (Lambda(_, body) as shape,)):
            proper = not shape_diverges(model, block, body, low, high)
            if proper and parents_of(model, name):
                return Call("density", (shape, *ends)), True, True
            return log_of(body), False, proper
    return cut_to_limits(model, block, low, high)


def distribution_of(model: Model, name: str) -> Distribution:
    node = model.lines.get(name) or model.priors[name]
    value = model.compile({name: node}).evaluate(np, model.example, model.data)[name]
    if not isinstance(value, Distribution):
        raise FormulaError(
            f"The prior of `{name}` is `{unparse(node)}`, which is not a distribution.",
            "Give one such as `normal(0, 10)`, `flat` or `density(formula)`; `fixed` holds a parameter.",
        )
    return value


def refuse_spike(name: str, distribution: Distribution) -> None:
    if has_spike(distribution):
        raise FormulaError(
            f"`{name}` is a continuous parameter, so `zero_inflated` cannot give one value a probability.",
            "Multiply it by a `bernoulli` integer, or `compare` with a hypothesis that fixes it at 0.",
        )


def cut_to_limits(model: Model, block: Block, low: Array, high: Array) -> tuple[Node, bool, bool]:
    name, node = block.name, model.priors[block.name]
    distribution, shape = distribution_of(model, name), np.shape(low)
    dependent = bool(parents_of(model, name))
    if name in model.reads(node):
        raise FormulaError(f"The prior of `{name}` reads `{name}` itself.", "Use `density(formula)`.")
    if distribution.shape not in (shape, ()) and (distribution.shape != (1,) or not shape):
        raise FormulaError(
            f"The prior of `{name}` is for {math.prod(distribution.shape)} values, but `{name}` has "
            f"{block.size or 1}.",
            "Give it scalar arguments, or one for each element.",
        )
    if distribution.discrete and not block.integer:
        raise FormulaError(f"The prior of `{name}` is discrete.", f"Declare `{name}` with `integer: true`.")
    refuse_spike(name, distribution)
    for condition in () if dependent else distribution.conditions():
        if not np.all(condition.holds):
            raise FormulaError(f"In the prior of `{name}`, {condition.requirement}.")
    first, last = distribution.support()
    if not dependent and np.any(
        (first > high) | (last < low) if block.integer else (first >= high) | (last <= low)
    ):
        raise FormulaError(
            f"The prior of `{name}` lies wholly outside its limits.", "Change one or the other."
        )
    # A support that moves with other parameters may cross the limits at any time.
    moves = dependent and not has(node, Trait.FIXED_SUPPORT)
    limited = np.any(np.isfinite(low) | np.isfinite(high))
    cut = bool(np.any((first < low) | (last > high)) or (moves and limited))
    whole = bool(np.all(model.lower[block.span] < model.upper[block.span]))
    if block.integer != distribution.discrete or (distribution.event_ndim and (cut or not whole)):
        if dependent:
            raise FormulaError(
                f"The prior of `{name}` reads other parameters, and cannot be renormalised to its values.",
                "Give an integer a discrete prior, and a vector with an `mvnormal` prior no limits.",
            )
        return node, False, True
    return Call("truncated", (node, Name(f"{name}#low"), Name(f"{name}#high"))) if cut else node, True, True


def is_exchangeable(model: Model, block: Block) -> bool:
    """Whether the elements are alike and independent, so that one order in n! is increasing."""
    node = model.lines.get(block.name) or model.priors[block.name]
    alike = np.ptp(np.nan_to_num([model.lower[block.span], model.upper[block.span]]), axis=1).max() == 0
    shared = node in (FLAT, LOG_UNIFORM) or distribution_of(model, block.name).shape == ()
    return bool(alike and shared and not block.integer)


def shape_diverges(model: Model, block: Block, body: Node, low: Array, high: Array) -> bool:
    formulas = model.compile({"shape": log_of(body), "value": body})
    scope = formulas.scope(np, model.example, model.data)

    def evaluated(root: str, x: float) -> Floats:
        at = scope.where({block.name: np.full(np.shape(low), x)})
        return np.asarray(at.evaluate(formulas.program.roots[root]), float)

    if np.any(evaluated("value", float(np.mean(block.of(model.example)))) < 0):
        raise FormulaError(
            f"The density of `{block.name}` is negative within its limits.", "Narrow the limits."
        )
    return diverges(lambda x: float(np.max(evaluated("shape", x))), np.min(low), np.max(high), block.integer)
