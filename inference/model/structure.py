"""What a model's formulas show about its form: whether it has one maximum, poles or steps."""

import numpy as np

from inference.arrays import Array, Indices
from inference.distributions.signature import Trait
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Name, Node, calls_in, children, resolved
from inference.model.linear import Degree, common_scale, free_names, normal_parts
from inference.model.model import Model, by_form


def has_one_maximum(model: Model) -> bool:
    """True of generalised linear models with their usual links, whose log likelihood is concave."""
    if model.has_latent or (model.layout.integer & model.free).any():
        return False
    return has_concave_lines(model, False) or (
        has_concave_lines(model, True) and common_scale(model) is not None
    )


@by_form
def has_concave_lines(model: Model, scaled: bool) -> bool:
    """`scaled` if the normal lines are taken to have a common scale."""
    definitions = model.compiler.definitions
    degree = Degree({block.name for block in model.layout.blocks if not block.fixed}, definitions)

    def is_linear(node: Node, link: str = "") -> bool:
        node = resolved(node, definitions)
        return degree.of(node.arguments[0] if isinstance(node, Call) and node.function == link else node) <= 1

    def is_concave(node: Node) -> bool:
        if (parts := normal_parts(node, model)) is not None:
            return is_linear(parts[1]) and (scaled or not degree.of(parts[2]))
        match node:
            case Call("poisson" | "continuous_poisson", (mean,)):
                return is_linear(mean, "exp")
            case Call("bernoulli", (p,)):
                return is_linear(p, "logistic")
            case Call("binomial", (n, p)):
                return not degree.of(n) and is_linear(p, "logistic")
        return False

    return all(map(is_concave, model.lines.values()))


@by_form
def trees_of(model: Model) -> list[Node]:
    """The arguments of the lines, and the definitions that they read."""
    definitions = model.compiler.definitions
    read = dict.fromkeys(
        name for line in model.lines.values() for name in model.reads(line) if name in definitions
    )
    return [
        *(part for line in model.lines.values() for part in children(line)),
        *map(definitions.__getitem__, read),
    ]


def is_tame(model: Model) -> bool:
    """Whether the free parameters are few, and enter through nothing that peaks, folds or repeats."""
    return has_tame_functions(model) and not pole_divisors(model)


@by_form
def has_tame_functions(model: Model) -> bool:
    degree = Degree(free_names(model), model.compiler.definitions)
    for call in calls_in(*trees_of(model)):
        has_constant_base = call.function == "^" and not degree.of(call.arguments[0])
        if not has(call, Trait.MONOTONE) and not has_constant_base and degree.of(call):
            return False
    plain = all(has(line, Trait.LIGHT_TAILS) for line in model.lines.values())
    return (
        plain
        and not model.has_latent
        and model.free.sum() <= 3
        and not (model.layout.integer & model.free).any()
    )


@by_form
def saturates(model: Model) -> bool:
    """Whether a curve can sharpen into a step, which may fit best and is slow to reach."""
    return any(has(call, Trait.SIGMOID) for call in calls_in(*trees_of(model)))


def pole_divisors(model: Model) -> list[Node]:
    """Those that the parameters can make vanish between two rows, with a maximum in each gap."""
    return [divisor for divisor in varying_divisors(model) if not is_never_negative(divisor, model)]


@by_form
def varying_divisors(model: Model) -> list[Node]:
    """Those that read a free parameter, and are not just one."""
    degree = Degree(free_names(model), model.compiler.definitions)
    divisors = dict.fromkeys(call.arguments[1] for call in calls_in(*trees_of(model)) if call.function == "/")
    return [
        d for d in divisors if degree.of(d) and not (isinstance(d, Name) and d.name in model.layout.positions)
    ]


def is_never_negative(divisor: Node, model: Model) -> bool:
    def least(part: Node | Indices) -> Array:
        return model.lower[part] if isinstance(part, np.ndarray) else model.compiler.known.evaluate(part)

    parts = signed_parts(model, divisor)
    return parts is not None and all(np.greater_equal(least(part), 0).all() for part in parts)


@by_form
def signed_parts(model: Model, divisor: Node) -> list[Node | Indices] | None:
    """The constants and elements of theta that keep it from being negative if none of them is."""
    degree, parts = Degree(free_names(model), model.compiler.definitions), list[Node | Indices]()

    def follows(node: Node) -> bool:
        match node:
            case _ if not degree.of(node):
                parts.append(node)
            case Name(name) if name in degree.definitions:
                return follows(degree.definitions[name])
            case Name(name) | Index(Name(name)) if name in model.layout.positions:
                parts.append(model.layout.positions[name])
            case Call("+" | "*" | "/" | "^" as operator, (first, second)):
                return follows(first) and (operator == "^" or follows(second))
            case _:
                return isinstance(node, Call) and node.function in ("exp", "sqrt", "logistic")
        return True

    return parts if follows(divisor) else None


@by_form
def stepwise(model: Model) -> list[str]:
    """The continuous parameters that enter a comparison or a rounding, as a threshold does."""
    read = {
        name for call in calls_in(*trees_of(model)) if has(call, Trait.STEP) for name in model.reads(call)
    }
    return [block.name for block in model.layout.blocks if block.name in read and not block.integer]
