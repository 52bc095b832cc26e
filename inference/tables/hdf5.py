"""HDF5 through h5py, with the CF conventions on packed and missing values."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from inference.tables.cells import spell
from inference.tables.frames import (
    BLOCK_CELLS,
    Stored,
    gathered,
    table_of_array,
    table_of_arrays,
    table_of_columns,
)
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_BYTES, check_limit, choose_part, excerpt
from inference.tables.table import Table

_ENCODING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
# Astropy describes a table in a dataset beside it.
_METADATA = ".__table_column_meta__"
# netCDF stores a dimension that has no values as a dataset of zeros, whose NAME attribute starts so.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def read_hdf5(path: Path, options: ReadOptions) -> Table:
    import h5py

    with _open(path) as file:
        names: list[str] = []
        file.visit(names.append)
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        # A record array is a table by itself, and plain arrays are the columns of their group.
        tables = {
            name: name if dataset.dtype.names else name.rpartition("/")[0] or "/"
            for name, dataset in datasets.items()
            if dataset.shape
            and not name.endswith(_METADATA)
            and not spell(dataset.attrs.get("NAME")).startswith(_BARE_DIMENSION)
        }
        parts = list(dict.fromkeys(tables.values()))
        wanted = None if options.group is None else options.group.strip("/") or "/"
        part = choose_part(
            "group", wanted, parts if wanted is None else list(dict.fromkeys([*parts, *tables]))
        )
        form = f"HDF5 group `{excerpt(part)}`"
        first, *others = (datasets[name] for name, table in tables.items() if part in (name, table))
        if first.dtype.names:
            return table_of_columns([_stored(path, first, name) for name in first.dtype.names], options, form)
        if not others:
            return table_of_array(_stored(path, first), options, form)
        return table_of_arrays([_stored(path, dataset) for dataset in (first, *others)], options, form)


def _open(path: Path) -> Any:
    """With HDF5's lock, which stops the reading of a file that is being written, if there are locks."""
    import h5py

    try:
        return h5py.File(path)
    except BlockingIOError:
        raise
    except OSError:
        return h5py.File(path, locking=False)


def _stored(path: Path, dataset: Any, field: str | None = None) -> Stored:
    shape = dataset.shape + (dataset.dtype[field] if field else dataset.dtype).shape
    unit = "" if field else spell(dataset.attrs.get("units", dataset.attrs.get("unit")))
    blocks = partial(_blocks, path, dataset.name, field)
    return Stored(field or dataset.name.rpartition("/")[2], shape, partial(gathered, blocks, shape[0]), unit)


def _blocks(path: Path, name: str, field: str | None) -> Iterator[Any]:
    with _open(path) as file:
        dataset = file[name]
        check_limit(dataset.nbytes, MAX_BYTES, "bytes")
        # Whole chunks, so that none is unpacked twice.
        chunk = dataset.chunks[0] if dataset.chunks else 1
        step = chunk * math.ceil(BLOCK_CELLS / (chunk * max(1, math.prod(dataset.shape[1:]))))
        for start in range(0, len(dataset), step):
            block = (dataset.fields(field) if field else dataset)[start : start + step]
            yield _decoded(block, dataset.attrs, field) if block.dtype.kind in "iuf" else block


def _decoded(block: Any, attributes: Any, field: str | None) -> Any:
    """The values that stored numbers stand for (CF conventions 2.5.1 and 8.1), with NaN for missing ones."""
    values = block
    if encoding := {
        key: _typed(key, attributes[key], block, field) for key in _ENCODING if key in attributes
    }:
        import xarray

        with warnings.catch_warnings(action="ignore", category=xarray.SerializationWarning):
            packed = xarray.Dataset({"values": ("cell", block.ravel(), encoding)})
            values = xarray.decode_cf(packed)["values"].to_numpy().reshape(block.shape)
    # xarray leaves the valid range to its caller.
    ends = attributes.get("valid_range", (attributes.get("valid_min"), attributes.get("valid_max")))
    for end, is_beyond in zip(ends, (np.less, np.greater), strict=True):
        if end is not None:
            end = np.squeeze(end)
            # Some writers give the range of packed whole numbers in unpacked units.
            compared = values if end.dtype.kind == "f" and block.dtype.kind != "f" else block
            if encoding.get("_Unsigned") == "true" and compared.dtype.kind == "i":
                compared, end = (x.astype(f"u{block.itemsize}") for x in (compared, end))
            values = np.ma.masked_where(is_beyond(compared, end), values, copy=False)
    return values


def _typed(key: str, attribute: Any, block: Any, field: str | None) -> Any:
    """A marker must equal the stored number to the last bit, and unpacking is done in double precision."""
    if key == "_Unsigned":
        return spell(attribute)
    value = np.squeeze(attribute)
    value = value[field] if field and value.dtype.names else value
    if key in ("scale_factor", "add_offset"):
        return value.astype(np.float64)[()]
    return value.astype(block.dtype if block.dtype.kind == "f" or value.dtype.kind in "SU" else value.dtype)[
        ()
    ]
