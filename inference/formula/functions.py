"""Calls: checking their arguments, and making them."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, cycle, islice
from typing import Any

import numpy as np

from inference.arrays import Namespace
from inference.distributions.base import Distribution
from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import FormulaError, nearest
from inference.formula.elementwise import COMPARISONS, ELEMENTWISE
from inference.formula.histfactory import HISTFACTORY
from inference.formula.lags import LAGS
from inference.formula.probabilities import PROBABILITIES
from inference.formula.tree import PRECEDENCE, Call, Node, Number, map_children, unparse
from inference.formula.vectors import AXES, VECTORS, check_size, describe

BUILTINS = {**ELEMENTWISE, **VECTORS, **LAGS, **PROBABILITIES, **HISTFACTORY, **DISTRIBUTIONS}
# What the parser and the model call, beside the names that users write.
INTERNAL = {*PRECEDENCE, "vector", "histogram", "cholesky", *HISTFACTORY}
FUNCTIONS = tuple(name for name in BUILTINS if name not in {*INTERNAL, *DISTRIBUTIONS} and " " not in name)
ARITIES = {name: len(builtin.positional.split()) for name, builtin in ELEMENTWISE.items()}
PLAIN = (float, int, str, np.ndarray, np.generic)
# Arguments that set a shape, and so stay plain numbers.
UNTRACED = ("most", "axis")

# The most arguments and the usage of those whose arguments repeat.
REPEATING = {
    "min": (2, "`min(x)` or `min(a, b)`"),
    "max": (2, "`max(x)` or `max(a, b)`"),
    "arange": (3, "`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`"),
    "break points": (math.inf, "sets of points"),
    "vector": (math.inf, "`[a, b, …]`"),
    "stack": (math.inf, "`stack(a, b, …)`"),
    "concatenate": (math.inf, "`concatenate(a, b, …)`"),
    "product": (math.inf, "`product(dist1, dist2, …)`"),
    "mixture": (math.inf, "`mixture(w1, dist1, w2, dist2, …)`"),
    "extended": (math.inf, "`extended(n1, dist1, n2, dist2, …)`"),
}
OTHER_SPELLINGS = {
    "ln": "log",
    "gaussian": "normal",
    "gauss": "normal",
    "std": "sd",
    "sigmoid": "logistic",
    "expit": "logistic",
    "lgamma": "gammaln",
    "if": "where",
}


def has(node: Node, trait: Trait) -> bool:
    """Whether the node calls a built-in function with that trait, or with any one of several."""
    if not isinstance(node, Call) or node.function not in BUILTINS:
        return False
    traits = BUILTINS[node.function].traits
    if Trait.PAIRWISE in traits:
        traits = traits | Trait.ELEMENTWISE if len(node.arguments) == 2 else traits & ~Trait.KINK
    return bool(traits & trait)


def as_written(node: Node) -> Node:
    """Without the keywords that a model adds."""
    if isinstance(node, Call):
        node = Call(
            node.function, node.arguments, tuple(k for k in node.keywords if not k[0].startswith("#"))
        )
    return map_children(node, as_written)


def shown(node: Node) -> str:
    text = unparse(as_written(node))
    return f"`{text if len(text) <= 100 else text[:97] + '...'}`"


def usage(name: str) -> str:
    if name in REPEATING:
        return REPEATING[name][1]
    builtin = BUILTINS[name]
    forms = [
        [*builtin.positional.split(), *(f"{key}=…" for key in group.split())]
        for group in builtin.named or ("",)
    ]
    return " or ".join(f"`{name}({', '.join(form)})`" for form in forms)


def check_call(node: Call, own_functions: Collection[str] = ()) -> None:
    """Refuse a call whose name or arguments cannot be right, whatever their values."""
    name = node.function
    if name in own_functions:
        return
    if name not in BUILTINS:
        known = [*FUNCTIONS, *(key for key in DISTRIBUTIONS if " " not in key), *own_functions]
        remedy = (
            "Write `a^b`." if name in ("pow", "power") else nearest(OTHER_SPELLINGS.get(name, name), known)
        )
        if name == "linear":
            remedy = "Write `linear(b)`, where the parameter `b` has `terms`."
        raise FormulaError(f"`{name}` is not a function or distribution.", remedy)
    builtin = BUILTINS[name]
    positional, count = builtin.positional.split(), len(node.arguments)
    keywords = {key for key, _ in node.keywords}
    if builtin.has_axis and "axis" in keywords and count < 2:
        if not isinstance(dict(node.keywords)["axis"], Number):
            raise FormulaError(f"{shown(node)} needs a plain number as its `axis`.", AXES)
        keywords.remove("axis")
    extra = keywords - {*positional[count:], *builtin.internal.split()}
    if builtin.repeats:
        fits = not keywords and 0 < count <= REPEATING[name][0] and count % len(positional) == 0
    else:
        fits = count <= len(positional) and {*keywords, *builtin.defaults} >= set(positional[count:])
    if builtin.named:
        fits &= bool(extra) and any(extra <= set(group.split()) for group in builtin.named)
    if fits and (builtin.named or not extra):
        return
    cause = f"{shown(node)} has the wrong arguments."
    if "rate" in builtin.named and not keywords & {"rate", "scale"}:
        cause = f"{shown(node)} must name its `rate` or `scale`, since libraries disagree on which is meant."
    raise FormulaError(cause, f"Write {usage(name)}.")


def apply(xp: Namespace, node: Call, given: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """The value of a call, from the values of its arguments."""
    if xp is np and not named and is_routine(node.function, given):
        return ELEMENTWISE[node.function].build(np, *given)
    if xp is np and not named and node.function == "concatenate" and given and all(map(is_numeric, given)):
        # A template model joins hundreds of parameters so.
        return BUILTINS[node.function].build(np, *given)
    check_call(node)
    name, builtin = node.function, BUILTINS[node.function]
    positional = builtin.positional.split()
    roles = [*islice(cycle(positional), len(given)), *named]
    nodes = [*node.arguments, *(dict(node.keywords)[key] for key in named)]
    values = [*given, *named.values()]
    for role, part, value in zip(roles, nodes, values, strict=True):
        check_kind(node, role, part, value)
    check_text(node, roles, nodes, values)
    # Plain numbers stay plain under JAX, so that they can still be exponents, indices and sizes.
    if name not in DISTRIBUTIONS and all(isinstance(value, PLAIN) for value in values):
        xp = np
    if name not in ELEMENTWISE and name not in ("arange", "linspace"):
        values = [
            v if role in UNTRACED else as_argument(xp, v) for role, v in zip(roles, values, strict=True)
        ]
    left_out = {
        key: xp.asarray(builtin.defaults[key]) for key in positional[len(given) :] if key in builtin.defaults
    }
    keywords = left_out | dict(zip(named, values[len(given) :], strict=True))
    arguments = [*values[: len(given)], *(keywords.pop(key) for key in positional[len(given) :])]
    try:
        if builtin.same_lengths:
            check_lengths(
                [
                    (part, value)
                    for role, part, value in zip(roles, nodes, values, strict=True)
                    if role not in ("breaks", "summed")
                ]
            )
        return builtin.build(xp, *arguments, **keywords)
    except FormulaError as error:
        if not error.cause[0].islower():
            raise
        raise FormulaError(f"{shown(node)} {error.cause}", error.remedy) from None


def is_numeric(value: Any) -> bool:
    return isinstance(value, float) or (type(value) is np.ndarray and value.dtype == float)


def is_routine(function: str, given: Sequence[Any]) -> bool:
    """Whether a call works row by row on numbers of one shape, which leaves nothing to check."""
    if ARITIES.get(function) != len(given):
        return False
    return all(map(is_numeric, given)) and len({getattr(value, "shape", ()) for value in given} - {()}) < 2


def as_argument(xp: Namespace, value: Any) -> Any:
    if callable(value) or isinstance(value, Distribution) or is_text(value):
        return value
    return xp.asarray(value, dtype=float)


def is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind in "USOT")


def check_kind(call: Call, role: str, node: Node, value: Any) -> None:
    if role == "dist" and not isinstance(value, Distribution):
        raise FormulaError(
            f"{shown(call)} has {shown(node)} where a distribution goes.", f"Write {usage(call.function)}."
        )
    if role != "dist" and isinstance(value, Distribution):
        raise FormulaError(
            f"{shown(call)} has the distribution {shown(node)} where a number goes.",
            "Use `pdf(dist, x)` for its density, or `mixture` to add distributions.",
        )
    if role == "formula" and not callable(value):
        raise FormulaError(f"{shown(call)} has no variable here.", "Use it in a line of `model` or `priors`.")


def check_text(call: Call, roles: list[str], nodes: list[Node], values: list[Any]) -> None:
    texts = [
        node
        for role, node, value in zip(roles, nodes, values, strict=True)
        if is_text(value) and role != "by"
    ]
    if not texts or call.function == "len":
        return
    if call.function in (*COMPARISONS, "vector") and len(texts) == len(values):
        return
    if call.function == "where" and [is_text(v) for v in values] == [role != "condition" for role in roles]:
        return
    raise FormulaError(
        f"{shown(call)} uses the text {shown(texts[0])} as a number.",
        'Text can only be compared with text, as in `band == "r"`.',
    )


def check_lengths(operands: list[tuple[Node, Any]]) -> None:
    shapes = [(node, shape) for node, value in operands if (shape := getattr(value, "shape", ()))]
    for (a, first), (b, second) in combinations(shapes, 2):
        # A column such as x[:, None] stretches along its rows, but a vector of one value does not.
        stretch = len(first) > 1 or len(second) > 1
        if any(
            m != n and not (stretch and 1 in (m, n)) for m, n in zip(first[::-1], second[::-1], strict=False)
        ):
            raise FormulaError(
                f"Lengths differ: {shown(a)} has {describe(first)} and {shown(b)} has {describe(second)}.",
                "Give both the same length, or make one a single number.",
            )
    if len({shape for _, shape in shapes}) > 1:
        check_size(math.prod(np.broadcast_shapes(*(shape for _, shape in shapes))))
