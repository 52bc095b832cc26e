"""A latent line may have no spread at all: at a best fit on the boundary, or under a null hypothesis."""

from dataclasses import replace

from inference.distributions.registry import DISTRIBUTIONS
from inference.formula.tree import Call, Node, Number

# Stands for a scale or variance of 0, at which a distribution is undefined.
NEXT_TO_NOTHING = Number(1e-100)
SCALED = {
    "normal",
    "lognormal",
    "student_t",
    "cauchy",
    "laplace",
    "crystal_ball",
    "half_normal",
    "half_cauchy",
}


def allowing_no_spread(node: Node) -> Node:
    """The distribution, with a scale of 0 raised just enough to exist. Derivatives are unchanged."""
    if not isinstance(node, Call) or node.function not in (*SCALED, "mvnormal", "truncated"):
        return node
    roles = DISTRIBUTIONS[node.function].positional.split()
    return replace(
        node,
        arguments=tuple(map(raised, roles, node.arguments)),
        keywords=tuple((role, raised(role, value)) for role, value in node.keywords),
    )


def raised(role: str, argument: Node) -> Node:
    def where_zero(values: Node) -> Node:
        return Call("*", (NEXT_TO_NOTHING, Call("==", (values, Number(0.0)))))

    if role in ("sigma", "scale"):
        return Call("+", (argument, where_zero(argument)))
    if role == "cov":
        return Call("+", (argument, Call("diag", (where_zero(Call("diag", (argument,))),))))
    return allowing_no_spread(argument) if role == "dist" else argument


def as_written(scale: Node) -> Node:
    """The inverse of `raised`, for a scale."""
    match scale:
        case Call("+", (written, Call("*", (least, _)))) if least == NEXT_TO_NOTHING:
            return written
    return scale
