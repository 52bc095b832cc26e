"""A long data set cut into interleaved pieces, each of which stands for the whole.

Pieces fit in the processor's cache, keep memory flat, and let a search start on a few of them.
"""

from collections.abc import Mapping

import numpy as np

from inference.arrays import Array
from inference.distributions.signature import Trait
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Name, walk
from inference.model.formulas import ROW_WEIGHTS, Formulas
from inference.model.model import Model

ROWS_PER_PIECE = 2048
FEWEST_ROWS = 32 * ROWS_PER_PIECE


def long_rows(model: Model) -> int:
    """The number of rows, if there are many and each one's term depends on that row alone. Otherwise 0."""
    sizes = [int(np.size(values)) for values in model.data.values()]
    return max(sizes) if max(sizes) >= FEWEST_ROWS and has_separate_rows(model) else 0


def has_separate_rows(model: Model) -> bool:
    program = model.formulas.program
    if model.has_latent or model.is_weighted or any(np.ndim(values) > 1 for values in model.data.values()):
        return False
    parameters = {Name(block.name) for block in program.blocks}
    for node in (
        part for tree in (*program.roots.values(), *program.definitions.values()) for part in walk(tree)
    ):
        if isinstance(node, Index) and node.target not in parameters:
            return False
        if isinstance(node, Call) and not has(node, Trait.ELEMENTWISE):
            return False
    return True


def cut(formulas: Formulas, data: Mapping[str, Array], rows: int) -> tuple[Formulas, dict[str, Array]]:
    """The formulas without their long constants, and those with the data as a batch of pieces."""
    count = -(-rows // ROWS_PER_PIECE)

    def interleaved(values: Array, filler: Array) -> Array:
        filled = np.concatenate([values, np.repeat(filler, count * ROWS_PER_PIECE - rows, axis=0)])
        return np.ascontiguousarray(filled.reshape(ROWS_PER_PIECE, count, *values.shape[1:]).swapaxes(0, 1))

    long = {name: v for name, v in {**formulas.constants, **data}.items() if np.shape(v)[:1] == (rows,)}
    batch = {name: interleaved(values, values[:1]) for name, values in long.items()}
    batch |= {name: np.broadcast_to(v, (count, *np.shape(v))) for name, v in data.items() if name not in long}
    # Row i of the data is row i // count of piece i % count.
    lengths = (rows - np.arange(count) + count - 1) // count
    weights = (np.arange(ROWS_PER_PIECE) < lengths[:, None]) * np.float32(count)
    batch |= {name + ROW_WEIGHTS: weights for name in formulas.program.roots if name in long}
    return Formulas(formulas.program, {n: v for n, v in formulas.constants.items() if n not in long}), batch
