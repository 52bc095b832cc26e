"""A column of text, held by Arrow and handled whole.

Arrays cross to and from NumPy as buffers, because Arrow's own converters import pandas.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from inference.arrays import Flags, Floats, Indices


def per_cell(
    cells: pa.ChunkedArray, function: Callable[[pa.Array], pa.Array], dtype: type[np.generic]
) -> NDArray[Any]:
    """An Arrow function of the cells, as a NumPy array, with the chunks shared among threads."""
    chunks = [chunk for chunk in cells.chunks if len(chunk)]
    result = np.empty(len(cells), dtype)

    def fill(chunk: pa.Array, end: int) -> None:
        result[end - len(chunk) : end] = np.from_dlpack(function(chunk).cast(pa.from_numpy_dtype(dtype)))

    ends = accumulate(map(len, chunks))
    if len(chunks) < 4:
        list(map(fill, chunks, ends))
    else:
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            list(threads.map(fill, chunks, ends))
    return result


def _first_bytes(chunk: pa.Array) -> pa.Array:
    return pc.binary_slice(chunk.view(pa.binary()), 0, 1).view(pa.string())


class Texts:
    def __init__(self, cells: pa.ChunkedArray) -> None:
        self.cells = cells

    @staticmethod
    def of(cells: Iterable[str]) -> "Texts":
        encoded = [cell.encode(errors="replace") for cell in cells]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
        return Texts(pa.chunked_array([pa.Array.from_buffers(pa.string(), len(encoded), buffers)]))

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
        return self._test(lambda chunk: pc.match_substring_regex(chunk, f"(?is)^(?:{pattern})$"))

    def among(self, words: Iterable[str]) -> Flags:
        lower_case = Texts.of(words).cells
        return self._test(lambda chunk: pc.is_in(pc.ascii_lower(chunk), value_set=lower_case))

    def starts_with(self, prefix: str) -> Flags:
        return self._test(lambda chunk: pc.starts_with(chunk, prefix))

    def starts_plainly(self) -> Flags:
        """Which cells start with an ASCII letter or digit."""
        return self._test(lambda chunk: pc.ascii_is_alnum(_first_bytes(chunk)))

    def count(self, text: str) -> Indices:
        return per_cell(self.cells, lambda chunk: pc.count_substring(chunk, text), np.intp)

    def filled(self) -> Flags:
        return self._test(lambda chunk: pc.binary_length(pc.utf8_trim_whitespace(chunk)).cast(pa.bool_()))

    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        """The distinct cells, and each row's place among them."""
        encoded = self.cells.dictionary_encode()
        places = per_cell(encoded, lambda chunk: chunk.indices, np.intp)
        return encoded.chunks[-1].dictionary.to_pylist() if len(self) else [], places

    @cached_property
    def floats(self) -> Floats | None:
        """The cells correctly rounded, if each is a number (or NaN) as a program would write it."""
        try:
            # A cast that fails is slow, and most fail early.
            self.head(1000).cells.cast(pa.float64())
            return per_cell(self.cells, lambda chunk: chunk, np.float64)
        except pa.ArrowInvalid:
            return None

    def _test(self, function: Callable[[pa.Array], pa.Array]) -> Flags:
        return per_cell(self.cells, function, np.uint8).view(np.bool_)
