import jax
import numpy as np
import pytest

import inference.numerics.jax_setup  # noqa: F401
from inference.formula.parser import parse
from inference.formula.rewrite import simplify
from inference.formula.scope import Scope
from inference.formula.tree import Call, Lambda, map_children


@pytest.fixture(autouse=True)
def quick_compiling():
    """These programs run once, on a few numbers."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def in_terms_of_x(node):
    node = map_children(node, in_terms_of_x)
    if isinstance(node, Call) and node.function == "density":
        return Call("density", (Lambda("x", node.arguments[0]), *node.arguments[1:]))
    return node


@pytest.fixture(scope="session")
def evaluate():
    """The value of a formula as the model computes it. Its parameters are a, b and c."""

    def value_of(text, xp=np, define=None, **values):
        definitions = {name: parse(formula) for name, formula in (define or {}).items()}
        tree = simplify(in_terms_of_x(parse(text)), definitions, "abc")
        return Scope(xp, values, definitions).evaluate(tree)

    return value_of
