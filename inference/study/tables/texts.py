"""A column of text, held by Arrow and handled whole.

Arrays cross to and from NumPy as buffers, because Arrow's own converters import pandas.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from inference.arrays import Flags, Floats, Indices


def _to_numpy(values: pa.ChunkedArray, dtype: type[np.generic]) -> NDArray[Any]:
    chunks = values.cast(pa.from_numpy_dtype(dtype)).chunks
    return np.concatenate([np.empty(0, dtype), *(np.from_dlpack(chunk) for chunk in chunks if len(chunk))])


def _flags(values: pa.ChunkedArray) -> Flags:
    return _to_numpy(values, np.uint8).view(np.bool_)


@dataclass(frozen=True)
class Texts:
    cells: pa.ChunkedArray

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        encoded = [cell.encode(errors="replace") for cell in cells]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
        return cls(pa.chunked_array([pa.Array.from_buffers(pa.string(), len(encoded), buffers)]))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: int) -> str:
        return str(self.cells[int(row)].as_py())

    def __add__(self, other: "Texts") -> "Texts":
        return Texts(pa.chunked_array(self.cells.chunks + other.cells.chunks, pa.string()))

    def head(self, count: int) -> "Texts":
        return Texts(self.cells.slice(0, count))

    def tolist(self) -> list[str]:
        return list(self.cells.to_pylist())

    def take(self, rows: Indices) -> "Texts":
        buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
        return Texts(self.cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer])))

    def where(self, keep: Flags) -> "Texts":
        if keep.all():
            return self
        buffer = pa.py_buffer(np.packbits(keep, bitorder="little"))
        return Texts(self.cells.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, buffer])))

    def stripped(self) -> "Texts":
        return Texts(pc.utf8_trim_whitespace(self.cells))

    def replace(self, old: str, new: str) -> "Texts":
        return Texts(pc.replace_substring(self.cells, old, new))

    def substitute(self, pattern: str, new: str) -> "Texts":
        return Texts(pc.replace_substring_regex(self.cells, pattern, new))

    def matches(self, pattern: str) -> Flags:
        """Which cells match from end to end, whatever their case."""
        return _flags(pc.match_substring_regex(self.cells, f"(?is)^(?:{pattern})$"))

    def among(self, words: Iterable[str]) -> Flags:
        return _flags(pc.is_in(pc.ascii_lower(self.cells), value_set=Texts.of(words).cells))

    def starts_with(self, prefix: str) -> Flags:
        return _flags(pc.starts_with(self.cells, prefix))

    def count(self, text: str) -> Indices:
        return _to_numpy(pc.count_substring(self.cells, text), np.intp)

    def lengths(self) -> Indices:
        return _to_numpy(pc.binary_length(self.cells), np.intp)

    def distinct(self) -> tuple[list[str], Indices]:
        """The distinct cells, and each row's place among them."""
        values = pc.unique(self.cells)
        return values.to_pylist(), _to_numpy(pc.index_in(self.cells, value_set=values), np.intp)

    def floats(self) -> Floats | None:
        """The cells correctly rounded, if each is a number as a program would write it."""
        try:
            # A cast that fails is slow, and most fail early.
            self.cells.slice(0, 1000).cast(pa.float64())
            return _to_numpy(self.cells, np.float64)
        except pa.ArrowInvalid:
            return None
