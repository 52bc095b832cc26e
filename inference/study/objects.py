"""Python objects in a dict study, as the values that YAML could have given. Arrays stay arrays."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from inference.errors import InvalidStudy, Problem
from inference.study.document import KeyPath
from inference.study.limits import MAX_NESTING
from inference.study.source import dotted


def from_python(value: Any, path: KeyPath = ()) -> Any:
    """A copy, so that what the caller does to its objects later cannot change the study."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if len(path) > MAX_NESTING:
        cause = f"The study is nested over {MAX_NESTING} levels deep."
        raise InvalidStudy(Problem(cause, "Check that it does not hold itself.", dotted(path[:2])))
    if isinstance(value, Mapping):
        return {str(key): from_python(item, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        inner = (*path, 0)
        return [from_python(item, inner) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "columns") and hasattr(value, "items"):
        return from_frame(value, path)
    if hasattr(value, "__array__"):
        array = from_array(value)
        is_data = path[:1] == ("data",) and isinstance(array, np.ndarray)
        return array if is_data else np.asarray(array, object).tolist()
    if isinstance(value, str | int | float):
        return next(kind for kind in (str, int, float) if isinstance(value, kind))(value)
    remedy = "Give numbers, text, lists, dicts, NumPy arrays or DataFrames."
    raise InvalidStudy(Problem(f"A study cannot hold a `{type(value).__name__}`.", remedy, dotted(path)))


def from_frame(frame: Any, path: KeyPath) -> dict[str, Any]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {str(name): from_array(column) for name, column in frame.items()}
    if len(columns) < len(frame.columns):
        raise InvalidStudy(Problem("The DataFrame repeats a column name.", "Rename one.", dotted(path)))
    return columns if path[-1:] == ("table",) and len(path) != 2 else {"table": columns}


def from_array(value: Any) -> Any:
    """An array of numbers or of text; or else lists, with None for what is missing."""
    array = np.array(value)
    missing = np.asarray(value.isna()) if hasattr(value, "isna") else np.ma.getmask(value)
    if array.dtype.kind in "biufU" and not missing.any():
        return array if array.ndim else array.item()
    if array.dtype.kind in "biuf":
        return np.where(missing, np.nan, array)
    cells = [cell if isinstance(cell, int | float) else text(cell) for cell in array.ravel()]
    return np.where(missing, np.array(None), np.array(cells, object).reshape(array.shape)).tolist()


def text(cell: Any) -> Any:
    if isinstance(cell, np.generic) and cell.dtype.kind in "biuf":
        return cell.item()
    return None if cell is None else cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
