"""Linear models: formulas that are linear in the parameters, their design, and a common fitted scale."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.signature import Trait
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Name, Node, children
from inference.model.model import Model

CURVED = 2
# In a design matrix: 400 MB.
LARGEST_DESIGN = 50_000_000
# A step so long that no offset can round a slope away. As a power of two it divides exactly.
FAR = 2.0**200


@dataclass
class Degree:
    """How formulas depend on some names: not at all (0), linearly (1), or otherwise (CURVED)."""

    names: Collection[str]
    definitions: Mapping[str, Node]
    known: dict[str, int] = field(default_factory=dict)

    def of(self, node: Node) -> int:
        if isinstance(node, Name):
            if node.name in self.definitions and node.name not in self.known:
                self.known[node.name] = self.of(self.definitions[node.name])
            return self.known.get(node.name, int(node.name in self.names))
        parts = [self.of(child) for child in children(node)]
        if not any(parts):
            return 0
        match node:
            case Call() if has(node, Trait.LINEAR):
                return max(parts)
            case Call("*" | "@"):
                return min(sum(parts), CURVED)
            case Call("/") | Index() if not any(parts[1:]):
                return parts[0]
            case Call("where") if not parts[0]:
                return max(parts)
        return CURVED


def free_names(model: Model) -> set[str]:
    return {block.name for block in model.layout.blocks if model.free[block.span].any()}


def normal_parts(node: Node, model: Model) -> tuple[str, Node, Node] | None:
    """The family, mean and spread of a normal or multivariate normal line."""
    while isinstance(node, Name) and node.name in model.compiler.definitions:
        node = model.compiler.definitions[node.name]
    if not isinstance(node, Call) or node.function not in ("normal", "mvnormal"):
        return None
    order = ("mu", "sigma") if node.function == "normal" else ("mean", "cov")
    given = dict(zip(order, node.arguments, strict=False)) | dict(node.keywords)
    return node.function, given[order[0]], given[order[1]]


def common_scale(model: Model) -> int | None:
    """The free parameter to which every line's sigma is proportional, and which no mean reads."""
    parts = [normal_parts(node, model) for node in model.lines.values()]
    lines = [part for part in parts if part is not None and part[0] == "normal"]
    scales = {name for _, _, sigma in lines for name in model.reads(sigma)} & free_names(model)
    if model.has_latent or len(lines) < len(parts) or len(scales) != 1:
        return None
    (name,), degree = scales, Degree(scales, model.compiler.definitions)
    element = model.layout.positions[name]
    if len(element) > 1 or any(degree.of(mean) or degree.of(sigma) != 1 for _, mean, sigma in lines):
        return None
    theta = model.example
    theta[element] = 0.0
    sigmas = model.compile({str(i): sigma for i, (_, _, sigma) in enumerate(lines)})
    return None if sigmas.vector(np, theta, model.data).any() else int(element[0])


def fitted_scale(model: Model) -> int | None:
    """As `common_scale`, for a model of one line: the setting of least squares."""
    return common_scale(model) if len(model.lines) == 1 else None


def design_matrix(means: Callable[[Floats], Floats], origin: Floats, elements: Indices) -> Floats:
    """(rows, elements): the slopes of means that are linear in those elements, which are 0 at the origin."""
    offset = means(origin)
    design = np.empty((len(elements), len(offset)))
    for column, element in zip(design, elements, strict=True):
        column[:] = (means(origin + FAR * (np.arange(len(origin)) == element)) - offset) / FAR
    return design.T
