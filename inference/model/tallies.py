"""Like rows with few outcomes, as a table of counts: each kind of row and outcome is scored once."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats, Indices
from inference.model.formulas import ROW_WEIGHTS, Formulas
from inference.model.model import Model
from inference.model.padding import padding_of
from inference.model.simulate import Batch

# Counting repays its cost from this many rows, if the table has this many times fewer.
FEWEST_ROWS, LEAST_GAIN = 200, 4


@dataclass(frozen=True)
class Tallies:
    # With a row for each kind and outcome.
    formulas: Formulas
    line: str
    # Each row's kind, counted from 0.
    kinds: Indices
    outcomes: int

    def counted(self, batch: Batch) -> Batch | None:
        """What the formulas read. None unless the data are laid out as the model's, and are outcomes."""
        values, size = batch[self.line], (int(self.kinds.max()) + 1) * self.outcomes
        if values.shape[1:] != self.kinds.shape:
            return None
        whole = np.clip(np.nan_to_num(values), 0, self.outcomes - 1).astype(int)
        if (whole != values).any():
            return None
        places = whole + self.outcomes * self.kinds + size * np.arange(len(values))[:, None]
        counts = np.bincount(places.ravel(), minlength=size * len(values)).reshape(-1, self.outcomes)
        # An outcome that no row has may be impossible, so one that some row has stands in, with no weight.
        shown: Floats = np.where(counts > 0, np.arange(self.outcomes), counts.argmax(axis=1, keepdims=True))
        table = {self.line: shown, self.line + ROW_WEIGHTS: counts}
        return {name: part.reshape(len(values), size).astype(float) for name, part in table.items()}


def tallies_of(model: Model) -> Tallies | None:
    """None unless the model is one line of whole numbers, each of which depends on its own row alone."""
    if model.rows < FEWEST_ROWS or model.has_latent or model.reads_observed or len(model.data) > 1:
        return None
    if model.is_padded or model.is_pooled or model.compiler.ragged or not model.is_discrete:
        return None
    if (key := ("tallies", model.rows)) not in (known := model.formulas.stacks):
        known[key] = found_for(model)
    return known[key]  # type: ignore[no-any-return]


def found_for(model: Model) -> Tallies | None:
    (line,), rows, constants = model.evaluated(model.example), model.rows, model.formulas.constants
    low, high = line.distribution.support()
    if np.min(low) < 0 or (outcomes := np.max(high) + 1) > rows / LEAST_GAIN or padding_of(model) is None:
        return None
    by_row = {name: values for name, values in constants.items() if np.shape(values)[:1] == (rows,)}
    kinds, first = np.zeros(rows, int), np.zeros(1, int)
    for column in (column for values in by_row.values() for column in values.reshape(rows, -1).T):
        codes = np.unique(column, return_inverse=True)[1]
        _, first, kinds = np.unique(kinds * rows + codes, return_index=True, return_inverse=True)
        if len(first) * outcomes > rows / LEAST_GAIN:
            return None
    table = {name: values[first.repeat(int(outcomes))] for name, values in by_row.items()}
    return Tallies(Formulas(model.formulas.program, {**constants, **table}), line.name, kinds, int(outcomes))
