"""Rows padded to a few sizes, so that data sets of other lengths seldom need a new program."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Name, Node, names, walk
from inference.model.formulas import ROW_WEIGHTS, DataSet, Formulas
from inference.model.likelihood import log_kernel
from inference.model.model import Model, by_form
from inference.model.simulate import batch_of, rows_of
from inference.study.study import Study

# Rooms double up to the second size. Past it the padding would cost more than compiling, so they are closer.
FEWEST_ROOM, MOST_DOUBLED = 32, 512


def rows_may_vary(study: Study) -> bool:
    """Whether the changes that made this study touch a table, or what a table's `where` reads."""
    if not study.data.files and not study.data.filters:
        return False
    tables = {record.name for record in study.data.files}.union(*map(names, study.data.filters.values()))
    return any(keys[0] == "data" and not tables.isdisjoint(keys[1:2]) for keys in study.source.changed)


@dataclass(frozen=True)
class Padding:
    """Copies of the first row, of no weight, fill the room. The rows may be dealt out among several pieces,
    each of which then stands for them all.
    """

    # For each number of rows that is padded.
    rooms: Mapping[int, int]
    # The observed names that have a line.
    lines: Collection[str]
    pieces: int = 1

    @classmethod
    def of(cls, model: Model) -> "Padding | None":
        """None unless the model asks for it, and each row's term depends on that row alone."""
        return padding_of(model) if model.is_padded and not (model.has_latent or model.is_weighted) else None

    def in_pieces(self, room: int = FEWEST_ROOM) -> "Padding":
        """With rooms of one size, so that all numbers of rows share one program."""
        return Padding(dict.fromkeys(self.rooms, room), self.lines, -(-max(self.rooms) // room))

    def filled(self, values: Array) -> Array:
        """(data sets, rows, …) as (data sets x pieces, room, …). Other arrays are repeated for each piece."""
        if values.ndim < 2 or (rows := values.shape[1]) not in self.rooms:
            return values.repeat(self.pieces, axis=0) if self.pieces > 1 else values
        places = dealt(rows, self.rooms[rows], self.pieces)[0]
        return values.take(places, axis=1).reshape(-1, self.rooms[rows], *values.shape[2:])

    def formulas(self, formulas: Formulas) -> Formulas:
        """For rows in one piece."""
        constants = {name: self.filled(np.asarray(v)[None])[0] for name, v in formulas.constants.items()}
        return Formulas(formulas.program, constants)

    def batch(self, batch: DataSet) -> dict[str, Array]:
        padded = {name: self.filled(values) for name, values in batch.items()}
        for name, values in batch.items():
            if name in self.lines and values.ndim > 1 and (rows := values.shape[1]) in self.rooms:
                weights = dealt(rows, self.rooms[rows], self.pieces)[1]
                padded[name + ROW_WEIGHTS] = np.tile(weights, (len(values), 1))
        return padded


@by_form
def padding_of(model: Model) -> Padding | None:
    arrays = {**model.formulas.constants, **model.data}
    lengths = {len(values) for values in model.data.values() if np.ndim(values)}
    # An array of such a length may hold something other than rows.
    others = {block.size for block in model.layout.blocks}.union(*(np.shape(a)[1:] for a in arrays.values()))
    rows = lengths - others - ({1} if len(lengths) > 1 else set())
    by_row = {name for name, values in arrays.items() if np.ndim(values) and len(values) in rows}
    if (
        not rows
        or any(np.ndim(values) > 1 for values in model.data.values())
        or couples_rows(model.formulas, by_row)
    ):
        return None
    padding = Padding({length: room_for(length) for length in rows}, tuple(model.lines))
    # So may a formula such as [a, b, c], which then fits the rows of at most one of two rooms.
    batch, bare = batch_of(arrays), Formulas(model.formulas.program, {})
    try:
        for room in (FEWEST_ROOM, FEWEST_ROOM + 1):
            with np.errstate(all="ignore"):
                log_kernel(np, bare, model.example, rows_of(padding.in_pieces(room).batch(batch), 0))
    except (FormulaError, ValueError):
        return None
    return padding


def couples_rows(formulas: Formulas, by_row: set[str]) -> bool:
    """Whether any row's term may depend on another row of the arrays with those names."""

    def reads_rows(node: Node) -> bool:
        return any(name.partition("#present")[0] in by_row for name in formulas.reads(node))

    def couples(node: Node) -> bool:
        match node:
            case Index(whole) | Call("categorical", (whole,)) | Call("ordered_logistic", (_, whole)):
                return reads_rows(whole)
            case Call("@", (Name(matrix), whole)) if np.ndim(formulas.constants.get(matrix, 0)) == 2:
                return reads_rows(whole)
            case Call(function) if not has(node, Trait.ELEMENTWISE):
                return function in DISTRIBUTIONS or reads_rows(node)
        return False

    program = formulas.program
    return any(
        couples(node)
        for tree in (*program.roots.values(), *program.definitions.values())
        for node in walk(tree)
    )


def room_for(rows: int) -> int:
    doubled = max(FEWEST_ROOM, 1 << (rows - 1).bit_length())
    return doubled if doubled <= MOST_DOUBLED else -(-rows // (doubled // 8)) * (doubled // 8)


@lru_cache(maxsize=256)
def dealt(rows: int, room: int, pieces: int) -> tuple[Indices, Floats]:
    """(pieces, room): the row in each place, and its weight."""
    places = np.arange(room * pieces).reshape(room, pieces).T
    return np.where(places < rows, places, 0), np.where(places < rows, float(pieces), 0.0)
