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
from inference.formula.tree import Call, Index, Name, Node, Number, children, names
from inference.likelihood import kernels
from inference.model.formulas import Formulas
from inference.model.model import Model

# With fewer parameters, or a rank over this share of them, full matrices are as quick.
FEWEST_PARAMETERS, MOST_RANK = 12, 0.9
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
    # By the name of a definition.
    known: dict[str, Indices] = field(default_factory=dict)
    joined: dict[str, Indices | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.blocks = {block.name: block for block in self.formulas.program.blocks}

    def gathered(self, node: Node) -> Indices | None:
        """In the value's own shape, if it only picks and joins parameters and numbers."""
        constants, definitions = self.formulas.constants, self.formulas.program.definitions
        match node:
            case Number():
                return np.asarray(NONE)
            case Name(name) if block := self.blocks.get(name):
                places = block.offset + (np.asarray(0) if block.size is None else np.arange(block.size))
                return np.where(block.fixed or block.integer, NONE, places)
            case Name(name) if name in definitions:
                if name not in self.joined:
                    self.joined[name] = self.gathered(definitions[name])
                return self.joined[name]
            case Index(target, at) if all(name in constants for index in at for name in names(index)):
                whole = self.gathered(target)
                return None if whole is None else np.asarray(whole[(*map(Scope(np, constants).index, at),)])
            case Call("concatenate", parts, ()):
                found = [each for each in map(self.gathered, parts) if each is not None]
                return np.hstack(found) if len(found) == len(parts) else None
        return None

    def elements(self, node: Node) -> Indices:
        """In a shape that broadcasts against the value's."""
        definitions = self.formulas.program.definitions
        if (picked := self.gathered(node)) is not None:
            return picked
        if isinstance(node, Name) and node.name in definitions:
            if node.name not in self.known:
                self.known[node.name] = self.elements(definitions[node.name])
            return self.known[node.name]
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
