"""Whether a model's Fisher information is a diagonal plus a matrix of low rank.

A line in which each row reads one parameter, as a constraint does, adds only to the diagonal. Each row of the
other lines adds one to the rank, for each of its arguments that the parameters move.
"""

from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Indices
from inference.distributions.signature import Trait
from inference.formula.functions import has
from inference.formula.scope import Scope
from inference.formula.tree import Index, Name, Node, children, names
from inference.likelihood import kernels
from inference.model.formulas import Formulas
from inference.model.model import Model

# With fewer parameters, or a rank over this share of them, full matrices are as quick.
FEWEST_PARAMETERS, MOST_RANK = 12, 0.75
NONE, SEVERAL = -1, -2


@dataclass(frozen=True)
class LowRank:
    # The lines that add only to the diagonal.
    separable: frozenset[str]
    rank: int


@dataclass
class Reader:
    """Which element of theta each entry of a value depends on: its position, NONE or SEVERAL."""

    formulas: Formulas
    known: dict[str, Indices] = field(default_factory=dict)

    def __post_init__(self) -> None:
        blocks = [block for block in self.formulas.program.blocks if not block.fixed and not block.integer]
        positions = np.arange(max((block.span.stop for block in blocks), default=0))
        self.parameters = {block.name: np.asarray(block.of(positions)) for block in blocks}
        self.known |= self.parameters

    def elements(self, node: Node) -> Indices:
        constants, definitions = self.formulas.constants, self.formulas.program.definitions
        match node:
            case Name(name):
                if name not in self.known and name in definitions:
                    self.known[name] = self.elements(definitions[name])
                return self.known.get(name, np.asarray(NONE))
            case Index(Name(name), at) if name in self.parameters and all(
                read in constants for index in at for read in names(index)
            ):
                return np.asarray(self.parameters[name][tuple(map(Scope(np, constants).index, at))])
        found = np.asarray(NONE)
        for part in map(self.elements, children(node)):
            if not has(node, Trait.ELEMENTWISE) and part.ndim:
                part = np.asarray(NONE if (part == NONE).all() else SEVERAL)
            found = np.where(found == NONE, part, np.where((part == NONE) | (part == found), found, SEVERAL))
        return found


def separable_lines(formulas: Formulas) -> dict[str, Indices]:
    """The lines in which each row reads one element of theta at most, with those elements."""
    reader = Reader(formulas)
    found = {name: reader.elements(root) for name, root in formulas.program.roots.items()}
    return {name: elements for name, elements in found.items() if not (elements == SEVERAL).any()}


@np.errstate(all="ignore")
def low_rank_of(model: Model) -> LowRank | None:
    """None unless that form is the quicker. The model must have its information in closed form."""
    size = model.layout.ordinary
    if size < FEWEST_PARAMETERS or model.formulas.program.ragged:
        return None
    separable, rank = frozenset(separable_lines(model.formulas)), 0
    elsewhere = model.example + np.random.default_rng(0).uniform(0.01, 0.02, size)
    for lines in zip(model.evaluated(elsewhere), model.evaluated(model.example), strict=True):
        if lines[0].name not in separable:
            pairs = (kernels.factors(line, np.zeros(()), np.inf) for line in lines)
            for (argument, weight), (other, _) in zip(*pairs, strict=True):
                if np.any(weight < 0):
                    return None
                rank += 0 if np.array_equal(argument, other) else np.size(argument)
    return LowRank(separable, rank) if rank < MOST_RANK * size else None
