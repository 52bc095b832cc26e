"""Columns that were converted as they were parsed. Their text is read again only if it is needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from inference.arrays import Flags, Floats, Indices
from inference.tables.texts import Texts, per_cell


class _Converted(Texts):
    def __init__(self, converted: Any, head: Texts, read: Callable[[], pa.ChunkedArray]) -> None:
        self._converted, self._head, self._read = converted, head, read

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        return self._read()

    def __len__(self) -> int:
        return len(self._converted)

    def head(self, count: int) -> Texts:
        return self._head.head(count) if count <= len(self._head) else super().head(count)


class NumberTexts(_Converted):
    @cached_property
    def floats(self) -> Floats:
        return np.asarray(self._converted)


class LabelTexts(_Converted):
    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        coded = self._converted.unify_dictionaries()
        return coded.chunks[0].dictionary.to_pylist(), per_cell(coded, lambda chunk: chunk.indices, np.int32)

    def take(self, rows: Indices) -> Texts:
        labels, places = self.distinct
        return Texts.of(labels).take(places[rows])

    def _test(self, function: Callable[[pa.Array], pa.Array]) -> Flags:
        labels, places = self.distinct
        passed = Texts.of(labels)._test(function)
        return np.full(len(places), passed[0]) if passed.all() or not passed.any() else passed[places]
