"""Linear models: formulas that are linear in the parameters, their design, and a common fitted scale."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Name, Node, Number, children, resolved
from inference.model.model import Model, by_form, once_per_model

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
    return normal_arguments(node, model.compiler.definitions)


def normal_arguments(node: Node, definitions: Mapping[str, Node]) -> tuple[str, Node, Node] | None:
    """The family, mean and spread of a normal or multivariate normal line."""
    node = resolved(node, definitions)
    if not isinstance(node, Call) or node.function not in ("normal", "mvnormal"):
        return None
    order = ("mu", "sigma") if node.function == "normal" else ("mean", "cov")
    given = dict(zip(order, node.arguments, strict=False)) | dict(node.keywords)
    return node.function, given[order[0]], given[order[1]]


@once_per_model
def common_scale(model: Model) -> int | None:
    """The free parameter to which every line's sigma is proportional, and which no mean reads."""
    if (found := scale_and_spreads(model)) is None:
        return None
    (element, spreads), theta = found, model.example
    theta[element] = 0.0
    return None if model.compile(spreads).vector(np, theta, model.data).any() else element


@by_form
def scale_and_spreads(model: Model) -> tuple[int, dict[str, Node]] | None:
    """As far as the formulas can tell: a spread may yet have an offset."""
    parts = [normal_parts(node, model) for node in model.lines.values()]
    lines = [part for part in parts if part is not None]
    scales = {name for _, _, sigma in lines for name in model.reads(sigma)} & free_names(model)
    if model.has_latent or len(lines) < len(parts) or len(scales) != 1:
        return None
    (name,), degree = scales, Degree(scales, model.compiler.definitions)
    element = model.layout.positions[name]
    if len(element) > 1 or any(degree.of(mean) for _, mean, _ in lines):
        return None
    for kind, _, spread in lines:
        if power_of(spread, degree) != (1 if kind == "normal" else 2):
            return None
    return int(element[0]), {str(i): spread for i, (_, _, spread) in enumerate(lines)}


def power_of(node: Node, degree: Degree) -> float:
    """The sum of the degrees of a product's linear factors. NaN if it has others."""
    match node:
        case _ if (own := degree.of(node)) < CURVED:
            return own
        case Name(name):
            return power_of(degree.definitions[name], degree)
        case Call("*", (a, b)):
            return power_of(a, degree) + power_of(b, degree)
        case Call("/", (a, b)) if not degree.of(b):
            return power_of(a, degree)
        case Call("^", (a, Number(2))):
            return 2 * power_of(a, degree)
    return np.nan


def fitted_scale(model: Model) -> int | None:
    """As `common_scale`, for a model of one `normal` line: the setting of least squares."""
    parts = [normal_parts(node, model) for node in model.lines.values()]
    return common_scale(model) if len(parts) == 1 and parts[0] and parts[0][0] == "normal" else None


def mean_coefficients(model: Model) -> Flags:
    """What REML integrates out: the free parameters that enter normal means linearly, and no scale."""
    parts = {name: normal_parts(node, model) for name, node in model.lines.items()}
    if other := [name for name, part in parts.items() if part is None or name in model.series]:
        cause = (
            f"`reml` is for independent `normal` and `mvnormal` lines, and that of `{other[0]}` is neither."
        )
        raise FormulaError(cause, "Use `method: mle`, with an `interval` by toys where the groups are few.")
    _, means, spreads = zip(*filter(None, parts.values()), strict=True)
    latent = {block.name for block in model.layout.blocks if block.latent}

    def is_linear(names: Collection[str]) -> bool:
        degree = Degree({*names, *latent}, model.compiler.definitions)
        return all(degree.of(mean) < CURVED for mean in means) and not any(map(degree.of, spreads))

    if not is_linear(()):
        cause = "`reml` needs latent values that enter the means linearly, and no scale."
        raise FormulaError(cause, "Use `method: mle`.")
    read = {name for mean in means for name in model.reads(mean)} & free_names(model) - latent
    linear = [b.name for b in model.layout.blocks if b.name in read and not b.integer and is_linear([b.name])]
    if not is_linear(linear):
        cause = "`reml` integrates out what enters the means linearly, but two such parameters multiply."
        raise FormulaError(cause, "Write their product as one parameter, or use `method: mle`.")
    if not linear and read - {name for spread in spreads for name in model.reads(spread)}:
        cause = "`reml` integrates out what enters the means linearly, and no parameter does."
        raise FormulaError(cause, "Declare each coefficient as a parameter of its own, or use `method: mle`.")
    return model.layout.mask(linear) & model.free


def design_matrix(means: Callable[[Floats], Floats], origin: Floats, elements: Indices) -> Floats:
    """(rows, elements): the slopes of means that are linear in those elements, which are 0 at the origin."""
    offset = means(origin)
    design = np.empty((len(elements), len(offset)))
    for column, element in zip(design, elements, strict=True):
        column[:] = (means(origin + FAR * (np.arange(len(origin)) == element)) - offset) / FAR
    return design.T
