"""Rows padded to one of a few sizes, so that a search over the sample size seldom needs a new program."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array
from inference.model.formulas import ROW_WEIGHTS, Formulas
from inference.model.model import Model
from inference.model.pieces import has_separate_rows
from inference.model.simulate import Batch, size_of

FEWEST_ROOM = 32


@dataclass(frozen=True)
class Padding:
    """Copies of the first row, of no weight, fill the room."""

    rows: int
    room: int

    @classmethod
    def of(cls, model: Model) -> "Padding | None":
        """None unless the model asks for it, and each row's term depends on that row alone."""
        if not model.is_padded or model.compiler.ragged or not has_separate_rows(model):
            return None
        rows = max(np.size(values) for values in model.data.values())
        step = max(FEWEST_ROOM, 2 ** (rows.bit_length() - 2))
        is_ambiguous = any(block.size == rows for block in model.layout.blocks)
        return None if is_ambiguous else cls(rows, -(-rows // step) * step)

    def filled(self, values: Array, axis: int) -> Array:
        if np.shape(values)[axis : axis + 1] != (self.rows,):
            return values
        places = np.arange(self.room)
        return np.take(np.asarray(values), np.where(places < self.rows, places, 0), axis=axis)

    def formulas(self, formulas: Formulas) -> Formulas:
        return Formulas(formulas.program, {name: self.filled(v, 0) for name, v in formulas.constants.items()})

    def batch(self, batch: Batch) -> Batch:
        weights = np.broadcast_to(np.arange(self.room) < self.rows, (size_of(batch), self.room))
        return {**{name: self.filled(v, 1) for name, v in batch.items()}, ROW_WEIGHTS: weights.astype(float)}
