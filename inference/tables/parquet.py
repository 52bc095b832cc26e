"""Parquet through Arrow, a column and a batch of rows at a time."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.tables.cells import spell
from inference.tables.frames import BLOCK_CELLS, Stored, gathered, table_of_arrays
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_LABEL_CHARACTERS, check_limit, uneven_rows
from inference.tables.table import Table
from inference.tables.texts import Texts

_BUFFER_BYTES = 2**20
# For types that pass through Python objects, such as timestamps and decimals.
_OBJECT_ROWS = 2**16


def read_parquet(path: Path, options: ReadOptions) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    rows, cells = metadata.num_rows, Counter[str]()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.num_values > group.num_rows:
                cells[chunk.path_in_schema.partition(".list.")[0]] += chunk.num_values
    columns = []
    for field in schema:
        width = math.ceil(cells[field.name] / max(rows, 1))
        shape = (rows, width) if width else (rows,)
        columns.append(Stored(field.name, shape, partial(_read, path, field, shape, options)))
    table = table_of_arrays(columns, options, "Parquet")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    table.row_names = [name for name in index if isinstance(name, str)]
    return table


def _read(path: Path, field: pa.Field, shape: tuple[int, ...], options: ReadOptions) -> Any:
    batches = partial(_batches, path, field.name)
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if _is_list(kind) or _is_number(kind):
        step = math.ceil(BLOCK_CELLS / math.prod(shape[1:]))
        return gathered(lambda: map(_numbers, batches(step)), shape[0])
    chunks = []
    for batch in batches(_OBJECT_ROWS):
        if pa.types.is_dictionary(batch.type) and pa.types.is_string(batch.type.value_type):
            # One long label can stand for any number of rows.
            longest = pc.max(pc.utf8_length(batch.dictionary)).as_py() or 0
            check_limit(longest * shape[0], MAX_LABEL_CHARACTERS, "characters, as rows times the longest")
            chunks.append(batch.cast(pa.string()).fill_null(Texts.of([""]).cells[0]))
        else:
            chunks += Texts.of(spell(value, options.decimal) for value in batch.to_pylist()).cells.chunks
    return Texts(pa.chunked_array(chunks, pa.string()))


def _batches(path: Path, name: str, rows: int) -> Iterator[pa.Array]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        is_nested = pa.types.is_nested(file.schema_arrow.field(name).type)
    coded = None if is_nested else [name]
    with pyarrow.parquet.ParquetFile(
        path, read_dictionary=coded, buffer_size=_BUFFER_BYTES, pre_buffer=False
    ) as file:
        # Arrow keeps what it has read until its reader is done.
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(rows, [group], [name], use_threads=False):
                yield batch.column(name)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _is_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and (_is_number(kind.value_type) or _is_list(kind.value_type))


def _numbers(batch: pa.Array) -> Any:
    if _is_list(batch.type):
        lengths = pc.unique(pc.list_value_length(batch))
        if len(lengths) > 1 or lengths.null_count:
            raise uneven_rows()
        values = _numbers(batch.flatten())
        return values.reshape(len(batch), -1, *values.shape[1:])
    filled = batch.drop_null()
    filled = _flags(filled) if pa.types.is_boolean(batch.type) else np.from_dlpack(filled)
    if not batch.null_count:
        return filled
    present = _flags(batch.is_valid())
    values = np.zeros(len(batch), filled.dtype)
    values[present] = filled
    return np.ma.masked_array(values, ~present)


def _flags(batch: pa.Array) -> Any:
    return np.from_dlpack(batch.cast(pa.uint8())).view(bool)
