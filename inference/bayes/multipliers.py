"""Hierarchies that are written non-centred, as `tau * z` with a fixed prior on `z`."""

from collections.abc import Collection, Iterator, Mapping
from functools import reduce

import numpy as np

from inference.formula.tree import Call, Index, Name, Node, Number, children, names
from inference.model.model import Model


def multipliers_of(model: Model, vectors: Collection[str]) -> dict[str, Node]:
    """For those of the vectors that the lines multiply by other parameters: the product of these.

    It only guides the choice of coordinates, so a poor guess costs speed and never accuracy.
    """
    definitions, visited = model.compiler.definitions, set()
    found: dict[str, list[Node]] = {}

    def visit(node: Node, by_rows: list[Node], by_elements: list[Node]) -> None:
        """The node is multiplied by `by_elements`, then perhaps indexed, and multiplied by `by_rows`."""
        match node:
            case Name(name) if name in vectors:
                shapes = [(), model.layout.positions[name].shape]
                scales = [factor for factor in by_rows if is_scale(model, factor, vectors, [()])]
                scales += [factor for factor in by_elements if is_scale(model, factor, vectors, shapes)]
                found[name] = min(found.get(name) or scales, scales or found.get(name, []), key=len)
            case Name(name) if name in definitions and name not in visited:
                visited.add(name)
                visit(definitions[name], by_rows, by_elements)
            case Call("*" | "/"):
                factors = list(factors_of(node, definitions))
                for k, factor in enumerate(factors):
                    if not (isinstance(factor, Call) and factor.function == "/"):
                        visit(factor, by_rows, by_elements + factors[:k] + factors[k + 1 :])
            case Call("+" | "-", terms):
                for term in terms:
                    visit(term, by_rows, by_elements)
            case Index(target, (index,)) if names(index):
                visit(target, by_rows + by_elements, [])
            case Call():
                for child in children(node):
                    visit(child, [], [])

    for line in (line for name, line in model.lines.items() if vectors and name in model.data):
        visit(line, [], [])
    return {name: reduce(lambda a, b: Call("*", (a, b)), scales) for name, scales in found.items() if scales}


def factors_of(node: Node, definitions: Mapping[str, Node]) -> Iterator[Node]:
    match node:
        case Name(name) if name in definitions:
            yield from factors_of(definitions[name], definitions)
        case Call("*", arguments):
            for argument in arguments:
                yield from factors_of(argument, definitions)
        case Call("/", (above, below)):
            yield from factors_of(above, definitions)
            yield Call("/", (Number(1.0), below))
        case _:
            yield node


def is_scale(model: Model, node: Node, vectors: Collection[str], shapes: Collection[tuple[int, ...]]) -> bool:
    """Whether it varies, has one of the shapes, and reads neither the vectors nor observations."""
    if any(name in vectors or name in model.data for name in model.reads(node)):
        return False
    if not (model.elements_read(node) & model.free).any():
        return False
    with np.errstate(all="ignore"):
        return np.shape(model.compile({"": node}).evaluate(np, model.example, model.data)[""]) in shapes
