"""Rows padded to a few sizes, so that data sets of other lengths seldom need a new program."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.formula.tree import names
from inference.model.formulas import ROW_WEIGHTS, DataSet, Formulas
from inference.model.model import Model
from inference.model.pieces import has_separate_rows
from inference.study.study import Study

# Rooms double up to the second size. Past it the padding would cost more than compiling, so they are closer.
FEWEST_ROOM, MOST_DOUBLED = 32, 512


def rows_may_vary(study: Study) -> bool:
    """Whether the changes that made this study touch a table, or what a table's `where` reads."""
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
        if not model.is_padded or not has_separate_rows(model, with_vectors=True):
            return None
        lengths = {len(values) for values in model.data.values() if np.ndim(values)}
        arrays = (*model.data.values(), *model.formulas.constants.values())
        # An array of such a length may hold something other than rows.
        others = {block.size for block in model.layout.blocks}.union(*(np.shape(a)[1:] for a in arrays))
        rows = lengths - others - ({1} if len(lengths) > 1 else set())
        return cls({length: room_for(length) for length in rows}, model.lines) if rows else None

    def in_pieces(self) -> "Padding":
        """With rooms of one size, so that all numbers of rows share one program."""
        return Padding(dict.fromkeys(self.rooms, FEWEST_ROOM), self.lines, -(-max(self.rooms) // FEWEST_ROOM))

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


def room_for(rows: int) -> int:
    doubled = max(FEWEST_ROOM, 1 << (rows - 1).bit_length())
    return doubled if doubled <= MOST_DOUBLED else -(-rows // (doubled // 8)) * (doubled // 8)


@lru_cache(maxsize=256)
def dealt(rows: int, room: int, pieces: int) -> tuple[Indices, Floats]:
    """(pieces, room): the row in each place, and its weight."""
    places = np.arange(room * pieces).reshape(room, pieces).T
    return np.where(places < rows, places, 0), np.where(places < rows, float(pieces), 0.0)
