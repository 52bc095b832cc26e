"""Formulas of events whose number is random, rewritten to pass over the padding."""

from collections.abc import Mapping

from inference.errors import FormulaError
from inference.formula.parser import parse
from inference.formula.tree import Call, Lambda, Name, Node, Number, children, map_children, unparse
from inference.model.formulas import presence

MEAN = "sum(where(present, present * x, 0)) / sum(present)"
MASKED = {
    "len": "sum(present)",
    "sum": "sum(where(present, present * x, 0))",
    "prod": "prod(where(present, x, 1))",
    "mean": MEAN,
    "sd": f"sqrt(sum(where(present, present * (x - {MEAN})^2, 0)) / (sum(present) - 1))",
    "min": "min(where(present, x, inf))",
    "max": "max(where(present, x, -inf))",
    "histogram": "histogram(where(present, x, inf - inf), edges, present * weights)",
}


def is_reduction(node: Node) -> bool:
    if not isinstance(node, Call) or node.function not in (*MASKED, "median"):
        return False
    # Along each row, a reduction leaves a value for each event.
    is_by_row = dict(node.keywords).get("axis") == Number(1.0)
    return (len(node.arguments) == 1 or node.function == "histogram") and not is_by_row


def ragged_source(node: Node, ragged: Mapping[str, str], definitions: Mapping[str, Node]) -> str | None:
    """The `extended` line for each of whose events the formula has a value, if there is one."""
    if not ragged or is_reduction(node):
        return None
    if isinstance(node, Name):
        if node.name in definitions:
            return ragged_source(definitions[node.name], ragged, definitions)
        return ragged.get(node.name)
    if isinstance(node, Lambda):
        ragged = {name: source for name, source in ragged.items() if name != node.variable}
    return next(filter(None, (ragged_source(child, ragged, definitions) for child in children(node))), None)


def substitute(node: Node, values: Mapping[str, Node]) -> Node:
    if isinstance(node, Name):
        return values.get(node.name, node)
    return map_children(node, lambda child: substitute(child, values))


def mask_reductions(node: Node, ragged: Mapping[str, str], definitions: Mapping[str, Node]) -> Node:
    if not ragged:
        return node
    rewritten = map_children(node, lambda child: mask_reductions(child, ragged, definitions))
    if not (isinstance(node, Call) and isinstance(rewritten, Call) and is_reduction(node)):
        return rewritten
    source = ragged_source(node.arguments[0], ragged, definitions)
    if source is None:
        return rewritten
    if node.function == "median" or node.keywords:
        raise FormulaError(
            f"`{unparse(node)}` is not available for events whose number is random.",
            "Use `mean` on one column, or count the events past a value, as in `sum(x > 3)`.",
        )
    given = dict(zip(("x", "edges", "weights"), (*rewritten.arguments, Number(1.0)), strict=False))
    return substitute(parse(MASKED[node.function]), {**given, "present": Name(presence(source))})


def extended_lines(lines: Mapping[str, Node]) -> set[str]:
    return {name for name, node in lines.items() if isinstance(node, Call) and node.function == "extended"}
