"""Which integrals a fused kernel may take by a fixed rule, and the program that does so.

NumPy and the plain kernels stay adaptive. A fused kernel is compared with them at its first use and at the
best fit, and gives way to them where the rule falls short.
"""

from dataclasses import replace

import numpy as np

from inference.formula.features import roles_of
from inference.formula.lines import ONE
from inference.formula.tree import Call, Lambda, Node, calls_in, map_children, walk
from inference.model.formulas import Formulas
from inference.model.model import Model

# They place an integral's cuts.
CUTTING = ("line meets", "break points", "peaks of")
# Each of their points would take an integral of its own.
OF_TAILS = ("binned", "cdf", "truncated", "censored")


def has_fixed_rule(call: Call, model: Model) -> bool:
    """For many rows the adaptive rules are quicker, unless each row has a peak to resolve."""
    hints = dict(call.keywords)
    if call.function not in ("density", "integral") or "steady" not in hints:
        return call.function in CUTTING
    formula, values = call.arguments[0], {**model.formulas.constants, **model.data}
    assert isinstance(formula, Lambda)

    # Within a convolution, the density's own variable is one number at a time.
    bound = {each.variable for each in (formula, *convolutions(model.formulas))}

    def has_rows(node: Node) -> bool:
        return any(np.ndim(values.get(name, 0)) for name in {*model.formulas.reads(uncut(node))} - bound)

    return not has_rows(call) or ("steep" in hints and has_rows(formula))


def uncut(node: Node) -> Node:
    """Without the points at which integrals are cut, which may be a vector but are no rows."""
    if isinstance(node, Call):
        node = replace(node, keywords=tuple(pair for pair in node.keywords if pair[0] != "breaks"))
    return map_children(node, uncut)


def calls_of(formulas: Formulas) -> list[Call]:
    return list(calls_in(*formulas.program.roots.values(), *formulas.program.definitions.values()))


def convolutions(formulas: Formulas) -> list[Lambda]:
    """The formulas of the densities that hold integrals."""
    nested = (c for c in calls_of(formulas) if c.function == "density" and "nests" in dict(c.keywords))
    return [formula for call in nested if isinstance(formula := call.arguments[0], Lambda)]


def takes_tails_of_density(call: Call, model: Model) -> bool:
    if call.function not in OF_TAILS:
        return False
    definitions = model.formulas.program.definitions
    trees = [call, *filter(None, map(definitions.get, model.formulas.reads(call)))]
    return any(isinstance(node, Lambda) for tree in trees for node in walk(tree))


def with_fixed_rules(formulas: Formulas) -> Formulas:
    """Derivatives that are carried forward also need no guard on the unused branch of a `where`."""

    def rewrite(node: Node, hints: tuple[tuple[str, Node], ...] = (("fixed", ONE),)) -> Node:
        inner = hints
        if isinstance(node, Call) and node.function == "density" and "nests" in (given := roles_of(node)):
            # A convolution's integral runs over lengths like the density's range, in whatever unit.
            inner = (("fixed", ONE), ("unit", Call("-", (given["high"], given["low"]))))
        match node := map_children(node, lambda part: rewrite(part, inner)):
            case Call("only where", (_, value)):
                return value
            case Call("density", _, keywords):
                return replace(node, keywords=(*keywords, ("fixed", ONE)))
            case Call("integral", _, keywords):
                return replace(node, keywords=(*keywords, *hints))
        return node

    program = formulas.program
    if not program.integrates:
        return formulas
    roots, definitions = (
        {name: rewrite(tree) for name, tree in trees.items()}
        for trees in (program.roots, program.definitions)
    )
    return replace(formulas, program=replace(program, roots=roots, definitions=definitions))
