"""Data written in the study itself: numbers, lists, labels and formulas."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.formula.scope import CONSTANTS, Scope
from inference.formula.sizes import Sizes
from inference.formula.tree import Call, Node, Number, names
from inference.study.fields import Slip, shown, text, tree
from inference.tables.refusals import MAX_CELLS, MAX_LABEL_CHARACTERS

NUMBER_TYPES = {int, float, bool}
MISSING_WORDS = {"nan", "na", "n/a", "none", "null", "-", ""}
MISSING_REMEDY = "Leave out that row, or put the data in a table with `missing: drop`."


def inline(value: Any, is_text: bool, is_data: Callable[[str], bool]) -> NDArray[Any] | Node:
    """An array, or the formula that gives it. `is_text` says that the study uses it as labels."""
    if isinstance(value, str):
        return tree(value)
    if value is None:
        raise Slip("It has no value.", "Give a number, a list, a formula, a file, or `planned`.")
    if isinstance(value, np.ndarray):
        return checked(value if value.dtype.kind == "U" else value.astype(float))
    cells, shape = flattened(value)
    kinds = set(map(type, cells))
    if kinds <= NUMBER_TYPES:
        return checked(floats(cells).reshape(shape))
    if not kinds <= {*NUMBER_TYPES, str}:
        row, cell = next((i, cell) for i, cell in enumerate(cells) if type(cell) not in (*NUMBER_TYPES, str))
        remedy = MISSING_REMEDY if cell is None else "Give numbers or labels; quote text that holds `: `."
        raise Slip(f"Value {row + 1} is {'missing' if cell is None else shown(cell)}.", remedy)
    if is_text or (kinds == {str} and not are_formulas(cells, is_data)):
        return checked(label_array([text(cell) for cell in cells]).reshape(shape))
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and cell.lower() in MISSING_WORDS and not is_data(cell):
            raise Slip(f"Value {row + 1}, `{cell}`, is missing.", MISSING_REMEDY)
    if all(cell in ("inf", "-inf") for cell in cells if isinstance(cell, str)):
        return checked(floats(cells).reshape(shape))
    return vector(value)


def numbers(value: Any) -> NDArray[np.float64] | None:
    """What `inline` makes of a number or a list of nothing else; None for other values, and faulty ones."""
    if set(map(type, value if isinstance(value, list) else [value])) <= NUMBER_TYPES:
        with suppress(Slip):
            return checked(floats(value))
    return None


def with_formulas_evaluated(
    columns: Mapping[str, Any], data: Mapping[str, Any], is_blind: bool
) -> dict[str, Any]:
    """A table's columns. A formula may read those before it, and the single numbers in `data`."""
    singles = {name: value for name, value in data.items() if type(value) in NUMBER_TYPES}
    found: dict[str, Any] = {}
    for header, column in columns.items():
        if isinstance(column, str):
            node, known, values = tree(column), singles | found, {}
            for name in (name for name in names(node) if name not in CONSTANTS):
                if name not in known or is_blind:
                    why = (
                        "but the study is blind" if name in known else "which is no number or earlier column"
                    )
                    remedy = "Put labels in a list, and a formula of other data in an entry of its own."
                    raise Slip(f"Column `{header}` reads `{name}`, {why}.", remedy)
                if not isinstance(cells := inline(known[name], False, lambda _: False), np.ndarray):
                    raise Slip(
                        f"Column `{header}` reads `{name}`, which is not all numbers or all labels.",
                        "Correct it.",
                    )
                values[name] = cells
            if Sizes(values).of(node).peak > MAX_CELLS:
                raise Slip(f"Column `{header}` would hold too many values.", "Use smaller arrays.")
            column = np.asarray(Scope(np, values).evaluate(node))
            if column.ndim != 1 or column.dtype.kind not in "biufU":
                raise Slip(f"Column `{header}` is not a list of values.", "Give it one for each row.")
            column = column if column.dtype.kind == "U" else column.astype(float)
        found[header] = column
    return found


def flattened(value: Any) -> tuple[list[Any], list[int]]:
    cells, shape = [value], []
    while any(isinstance(cell, list | np.ndarray) for cell in cells):
        rows = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
        if all(isinstance(row, list | str) for row in rows) and str in set(map(type, rows)):
            return [cell for row in rows for cell in flattened(row)[0]], [-1]
        lengths = [len(row) if isinstance(row, list) else -1 for row in rows]
        if len(set(lengths)) > 1:
            row = next(i for i, length in enumerate(lengths) if length != lengths[0])
            raise Slip(
                f"Its rows differ in length: row {row + 1} is not like row 1.", "Make the rows equally long."
            )
        shape.append(lengths[0])
        cells = [cell for row in rows for cell in row]
    return cells, shape


def label_array(labels: Any) -> NDArray[np.str_]:
    if (longest := max(map(len, labels), default=0)) * len(labels) > MAX_LABEL_CHARACTERS:
        raise Slip(
            f"There are {len(labels):,} labels of up to {longest:,} characters.", "Shorten the longest."
        )
    return np.array(labels, dtype=f"U{longest or 1}")


def floats(cells: list[Any]) -> NDArray[np.float64]:
    try:
        return np.array(cells, dtype=float)
    except OverflowError:
        raise Slip("A number is beyond 1.8e308, the largest that can be held.", "Change its unit.") from None


def checked(array: NDArray[Any]) -> NDArray[Any]:
    if not array.size:
        raise Slip("It holds no values.", "Give some, or write `planned` for data not yet observed.")
    if array.dtype.kind == "f" and (missing := np.isnan(array)).any():
        raise Slip(f"Value {missing.argmax() + 1} is missing (NaN).", MISSING_REMEDY)
    array.flags.writeable = False
    return array


def are_formulas(cells: list[str], is_data: Callable[[str], bool]) -> bool:
    """`[a, b]` is a vector if `a` and `b` are data, and `[Oslo, Bern]` or `["007"]` holds labels."""
    try:
        if not all(all(map(is_data, names(tree(cell)))) for cell in cells):
            return False
    except Slip:
        return False
    return not all(isinstance(tree(cell), Number) and cell.isascii() for cell in cells)


def vector(value: Any) -> Node:
    if isinstance(value, list | np.ndarray):
        return Call("vector", tuple(map(vector, value)))
    return tree(value) if isinstance(value, str) else Number(float(floats([value])[0]))
