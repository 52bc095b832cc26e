"""`lag`: a value in the row before, within the whole series or within each label's rows."""

import numpy as np

from inference.arrays import Array, Floats, Namespace
from inference.distributions.signature import Builtin, Trait
from inference.errors import FormulaError
from inference.formula.tree import Call, Node


def is_lag(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "lag"


def label_order(xp: Namespace, by: Array) -> Floats:
    """The rows, with those of each label together and in their own order."""
    if not isinstance(by, np.ndarray) or by.ndim != 1:
        raise FormulaError("`by=` needs a column of labels, which no parameter or toy changes.")
    return np.argsort(by, kind="stable").astype(float)


def rows_before(xp: Namespace, by: Array) -> Floats:
    """For each row, the last earlier one with its label; -1 if there is none."""
    order, before = label_order(xp, by).astype(int), np.full(len(by), -1.0)
    before[order[1:]] = np.where(by[order[1:]] == by[order[:-1]], order[:-1], -1)
    return before


def lag(xp: Namespace, x: Array, first: Array, by: Array = None, **known: Array) -> Array:
    """A model works out `rows_before` once, and gives it as `#rows` in place of `by`."""
    rows: Array = known.get("#rows") if by is None else rows_before(xp, by)
    if not (shape := np.broadcast_shapes(np.shape(x), np.shape(first), np.shape(rows))):
        raise FormulaError("needs a value for each row.", "Give it a column, or a formula of one.")
    x, first = xp.broadcast_to(x, shape), xp.broadcast_to(first, shape)
    if rows is None:
        return xp.concatenate([first[:1], x[:-1]])
    return xp.where(rows < 0, first, x[..., rows.astype(int)])


LAGS = {
    "lag": Builtin(lag, "x first", internal="by #rows", traits=Trait.LINEAR | Trait.MONOTONE | Trait.FUSES),
    "rows before": Builtin(rows_before, "by"),
    "label order": Builtin(label_order, "by"),
}
