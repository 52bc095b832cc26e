"""Priors on single elements, such as `b[Intercept]`, joined with that of the rest into one for the vector."""

from collections.abc import Mapping
from functools import reduce

from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.lines import ONE, ZERO, call
from inference.formula.tree import Call, Lambda, Name, Node, Number, unparse
from inference.model.layout import Block, Layout

FLAT = Name("flat")


def with_elements_joined(priors: Mapping[str, Node], layout: Layout) -> dict[str, Node]:
    """One prior for each parameter. A vector with an element that lacks one has none."""
    joined = {name: node for name, node in priors.items() if "[" not in name}
    if len(joined) == len(priors):
        return joined
    for block in (block for block in layout.blocks if block.size):
        own = {i: priors[name] for i, name in enumerate(layout.element_names(block)) if name in priors}
        if len(own) == block.size:
            joined[block.name] = by_element(block, own.pop(0), own)
        elif own and block.name in priors:
            joined[block.name] = by_element(block, priors[block.name], own)
    return joined


def by_element(block: Block, rest: Node, own: Mapping[int, Node]) -> Node:
    """The simplest formula that gives the elements in `own` their priors, and the others `rest`."""

    def chosen(default: Node, values: Mapping[int, Node]) -> Node:
        positions = call("arange", Number(float(block.size or 1)))
        cases = ((call("==", positions, Number(float(i))), value) for i, value in values.items())
        return reduce(lambda others, case: call("where", *case, others), cases, default)

    every = [rest, *own.values()]
    calls = [node for node in every if isinstance(node, Call)]
    for node in every:
        if node != FLAT and not (
            has(node, Trait.ELEMENTWISE) and form(node)[0] in DISTRIBUTIONS.keys() - {"density"}
        ):
            cause = f"`{unparse(node)}` cannot stand beside priors on single elements of `{block.name}`."
            raise FormulaError(cause, "Use `flat`, or a distribution of one number such as `normal(0, 1)`.")
    if not calls:
        return FLAT
    if len(calls) < len(every):
        logs = [ZERO if node == FLAT else call("log pdf", node, Name(block.name)) for node in every]
        shape = call("exp", chosen(logs[0], dict(zip(own, logs[1:], strict=True))))
        return call("density", Lambda(block.name, shape))
    first, others = calls[0], dict(zip(own, calls[1:], strict=True))
    if len(set(map(form, calls))) == 1 and "dist" not in DISTRIBUTIONS[first.function].positional:
        arguments = (
            chosen(value, {i: node.arguments[k] for i, node in others.items()})
            for k, value in enumerate(first.arguments)
        )
        keywords = (
            (key, chosen(value, {i: dict(node.keywords)[key] for i, node in others.items()}))
            for key, value in first.keywords
        )
        return Call(first.function, tuple(arguments), tuple(keywords))
    weights = [chosen(ONE, dict.fromkeys(own, ZERO)), *(chosen(ZERO, {i: ONE}) for i in own)]
    return call("mixture", *(part for pair in zip(weights, calls, strict=True) for part in pair))


def form(node: Node) -> tuple[str, int, frozenset[str]]:
    if not isinstance(node, Call):
        return "", 0, frozenset()
    return node.function, len(node.arguments), frozenset(dict(node.keywords))
