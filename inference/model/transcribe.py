"""A study's Python function, written out as a formula from JAX's trace, so that its waves can be seen."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from inference.errors import FormulaError
from inference.formula.tree import Call, Index, Node, Number, children, walk
from inference.model.compiler import Compiler

PERIODIC = ("sin", "cos", "tan")
# JAX's primitives, and the functions of formulas that they are.
FUNCTIONS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "^", "neg": "negative"} | {
    name: name for name in (*PERIODIC, "exp", "log", "sqrt", "abs")
}
UNCHANGING = ("convert_element_type", "squeeze", "copy")
# Those that hold a program of their own, and its key.
NESTING = {"jit": "jaxpr", "scan": "jaxpr", "while": "body_jaxpr"}
# An unrolled iteration, as of Kepler's equation, multiplies a formula's size at each step.
MOST_NODES = 200


def transcribed(call: Call, compiler: Compiler) -> list[Node]:
    """The call as one formula if it can be written so, or else those of its periodic calls that can."""
    from inference.model.traced import jax

    given, count = children(call), len(call.arguments)
    try:
        values = [compiler.known.evaluate(node) for node in given]
        # A plain number may be a count of steps, which cannot be traced.
        traced = [i for i, node in enumerate(given) if not isinstance(node, Number)]

        def function(*tracers: Any) -> Any:
            every = list((dict(enumerate(values)) | dict(zip(traced, tracers, strict=True))).values())
            named = dict(zip(dict(call.keywords), every[count:], strict=True))
            return compiler.functions[call.function](*every[:count], **named)

        program = jax.make_jaxpr(function)(*(values[i] for i in traced))
    except (FormulaError, TypeError):
        return []
    periodic: list[Node] = []
    whole = results_of(program.jaxpr, [given[i] for i in traced], periodic)[0]
    return periodic if whole is None else [whole]


def results_of(program: Any, inputs: Sequence[Node | None], periodic: list[Node]) -> list[Node | None]:
    """A jaxpr's results, None where there is no formula. The periodic calls met are added to `periodic`."""
    known = dict(zip(program.invars, inputs, strict=True))

    def read(variable: Any) -> Node | None:
        if hasattr(variable, "val"):
            return None if np.ndim(variable.val) else Number(float(variable.val))
        return known.get(variable)

    for step in program.eqns:
        name, arguments = step.primitive.name, [read(variable) for variable in step.invars]
        if name in NESTING:
            inner = step.params[NESTING[name]]
            # A loop's first pass shows its angles, but not its result.
            first = len(arguments) - len(inner.jaxpr.invars)
            results = results_of(inner.jaxpr, arguments[first:], periodic)
            known.update(zip(step.outvars, results, strict=True) if name == "jit" else ())
        elif all(arguments):
            node = formula_of(name, step.params, tuple(filter(None, arguments)))
            if node and next(islice(walk(node), MOST_NODES, None), None) is None:
                known[step.outvars[0]] = node
                periodic += [node] * (name in PERIODIC)
    return [read(variable) for variable in program.outvars]


def formula_of(primitive: str, options: dict[str, Any], arguments: tuple[Node, ...]) -> Node | None:
    match primitive, options:
        case "integer_pow", {"y": power}:
            return Call("^", (arguments[0], Number(float(power))))
        case "slice", {"start_indices": (start,), "limit_indices": (stop,)} if stop == start + 1:
            return Index(arguments[0], (Number(float(start)),))
        case _ if primitive in UNCHANGING:
            return arguments[0]
    return Call(FUNCTIONS[primitive], arguments) if primitive in FUNCTIONS else None
