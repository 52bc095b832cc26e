"""JSON in its usual shapes: records, columns, rows, one record a line, and pandas' variants."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from inference.tables.frames import Stored, as_array, table_of_array, table_of_arrays
from inference.tables.options import ReadOptions
from inference.tables.refusals import (
    MAX_OBJECT_BYTES,
    MAX_OBJECT_CELLS,
    check_limit,
    choose_part,
    excerpt,
    refusal,
)
from inference.tables.source import decode, read_bytes
from inference.tables.table import Table

_ORIENTS = {"columns": "a JSON object of columns", "index": "a JSON object of rows"}


def read_json(path: Path, options: ReadOptions) -> Table:
    data = read_bytes(path, MAX_OBJECT_BYTES)
    # A value follows a comma, an opening bracket or a line end.
    check_limit(max(map(data.count, (b",", b"[", b"{", b"\n"))), MAX_OBJECT_CELLS, "values")
    content = _parse(decode(data, options.encoding))
    del data
    for key in filter(None, (options.group or "").split("/")):
        content = content[choose_part("group", key, list(content) if isinstance(content, dict) else [])]
    table = _table(content, options)
    if options.orient and table.reading != [_ORIENTS[options.orient]]:
        raise refusal("`orient` does not apply: the JSON is not an object of objects.", "Remove the key.")
    return table


def _parse(text: str) -> Any:
    """One value, or a list of the values that follow each other line by line."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite)
    values, end = [], 0
    try:
        while end < len(text):
            if text[end].isspace():
                end += 1
            else:
                value, end = decoder.raw_decode(text, end)
                values.append(value)
    except json.JSONDecodeError as error:
        cause = f"The file is not valid JSON: {error.msg.lower()} (column {error.colno})."
        raise refusal(cause, "JSON allows no comments, single quotes or last commas.", error.lineno) from None
    except RecursionError:
        raise refusal("The JSON is nested too deeply.", "A table needs only a few levels.") from None
    return values[0] if len(values) == 1 else values


def _finite(text: str) -> float | str:
    """A number that overflows stays text, to be refused with its row if its column is used."""
    value = float(text)
    return text if value - value else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise refusal(f"The key `{excerpt(key)}` is repeated in one object.", "Rename or remove one.")
    return mapping


def _all_are(kind: type, values: Any) -> bool:
    return isinstance(values, Collection) and bool(values) and all(isinstance(x, kind) for x in values)


def _table(content: Any, options: ReadOptions) -> Table:
    if isinstance(content, dict):
        return _table_of_object(content, options)
    if not isinstance(content, list):
        raise refusal("The file holds no table.", "Give a list of records, or an object of columns.")
    if _all_are(dict, content):
        return _table_of_records([_flat(record) for record in content], options)
    if not _all_are(list, content):
        return table_of_array(Stored.of("", as_array(content)), options, "a JSON list")
    for place, row in enumerate(content):
        if len(row) != len(content[0]):
            raise refusal(f"Row {place + 1} has {len(row)} cells, but the first has {len(content[0])}.")
    if _all_are(str, content[0]) and options.header is None:
        columns = [Stored.of(name, as_array(cells)) for name, *cells in zip(*content, strict=True)]
        return table_of_arrays(columns, options, "JSON rows, the first naming the columns")
    return table_of_array(
        Stored.of("", np.array([as_array(row) for row in content], object)), options, "JSON rows"
    )


def _table_of_object(content: dict[str, Any], options: ReadOptions) -> Table:
    names, schema = content.get("columns"), content.get("schema")
    if (_all_are(str, names) or _all_are(int, names)) and _all_are(list, content.get("data")):
        return _table([list(map(str, content["columns"])), *content["data"]], options)
    if isinstance(schema, dict) and _all_are(dict, content.get("data")):
        return replace(_table(content["data"], options), row_names=schema.get("primaryKey", ()))
    lists = {key: value for key, value in content.items() if isinstance(value, list)}
    records = [key for key, value in lists.items() if _all_are(dict, value)]
    if records:
        return _table(content[choose_part("group", None, records)], options)
    if len(lists) == 1 and _all_are(list, *lists.values()):
        return _table(next(iter(lists.values())), options)
    if lists:
        columns = [Stored.of(name, as_array(values)) for name, values in lists.items()]
        return table_of_arrays(columns, options, "JSON columns")
    objects = {key: value for key, value in content.items() if isinstance(value, dict)}
    nested = [
        key for key, value in objects.items() if any(isinstance(x, list | dict) for x in value.values())
    ]
    if nested:
        return _table(content[choose_part("group", None, nested)], options)
    if not _all_are(dict, content.values()):
        return _table_of_records([content], options)
    return _table_of_objects(content, options)


def _table_of_objects(content: dict[str, dict[str, Any]], options: ReadOptions) -> Table:
    """Pandas writes columns outside rows, unless given `orient="index"`. Rows are often numbered."""
    inner = _keys(content.values())
    outer_numbered, inner_numbered = (all(map(str.isdigit, keys)) for keys in (content, inner))
    orient = options.orient or ("index" if outer_numbered and not inner_numbered else "columns")
    check_limit(len(inner) * len(content), MAX_OBJECT_CELLS, "cells")
    records = [content[key] for key in _keys([content])]
    if orient == "columns":
        records = [{name: content[name].get(row) for name in content} for row in inner]
    transposable = not options.orient and (outer_numbered or not inner_numbered)
    return replace(_table_of_records(records, options), reading=[_ORIENTS[orient]], transposable=transposable)


def _keys(objects: Iterable[dict[str, Any]]) -> list[str]:
    """In the file's order, as pandas reads them, unless a writer has sorted numbers as text: 1, 10, 2."""
    keys = list(dict.fromkeys(key for values in objects for key in values))
    return sorted(keys, key=int) if all(map(str.isdecimal, keys)) and keys == sorted(keys) else keys


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested objects as columns of their own, named like `fit.mass`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _table_of_records(records: list[dict[str, Any]], options: ReadOptions) -> Table:
    names = _keys(records)
    check_limit(len(names) * len(records), MAX_OBJECT_CELLS, "cells")
    columns = [Stored.of(name, as_array([record.get(name) for record in records])) for name in names]
    return table_of_arrays(columns, options, "JSON records")
