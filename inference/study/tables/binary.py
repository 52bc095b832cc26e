"""Binary formats, each through its usual library. Where the format allows, only columns in use are read."""

import importlib
import io
import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from inference.study.tables.cells import spell
from inference.study.tables.frames import Stored, table_of_array, table_of_arrays
from inference.study.tables.options import ReadOptions
from inference.study.tables.refusals import MAX_BYTES, check_limit, choose_part, excerpt, refusal
from inference.study.tables.source import check_archive, read_bytes
from inference.study.tables.table import Table


def _import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise refusal(
            f"Reading {extra.upper()} files needs {module.partition('.')[0]}, which is not installed.",
            f'In a clone of inference, run `pip install ".[{extra}]"`.',
        ) from None


def read_npy(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as stream:
        shape = _npy_shape(stream)
    return table_of_array(Stored("", shape, partial(np.load, path)), options, "a NumPy array")


def read_npz(path: Path, options: ReadOptions) -> Table:
    def read(name: str) -> Any:
        with zipfile.ZipFile(path) as archive, archive.open(name) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    check_archive(path, MAX_BYTES)
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                name = member.removesuffix(".npy")
                arrays[name] = Stored(name, _npy_shape(stream), partial(read, member))
    if options.group is None and len(arrays) > 1:
        return table_of_arrays(list(arrays.values()), options, "NumPy arrays")
    name = choose_part("group", options.group, list(arrays))
    return table_of_array(arrays[name], options, f"the NumPy array `{excerpt(name)}`")


def _npy_shape(stream: IO[bytes]) -> tuple[int, ...]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
        stream
    )
    if dtype.hasobject:
        raise refusal(
            "The file holds pickled Python objects, which are never loaded because they can run code.",
            "Save arrays of numbers or text, as with `array.astype(float)` or `array.astype(str)`.",
        )
    check_limit(math.prod(shape) * dtype.itemsize, MAX_BYTES, "bytes")
    return tuple(shape)


def read_parquet(path: Path, options: ReadOptions) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    def read(name: str) -> Any:
        with pyarrow.parquet.ParquetFile(path) as file:
            column = file.read([name]).column(name)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            present = np.from_dlpack(column.is_valid().cast(pa.uint8()).combine_chunks()).view(bool)
            filled = np.from_dlpack(column.drop_null().combine_chunks())
            values = np.zeros(len(column), filled.dtype)
            values[present] = filled
            return np.ma.masked_array(values, ~present)
        return np.fromiter(column.to_pylist(), object, len(column))

    with pyarrow.parquet.ParquetFile(path) as file:
        names, rows = file.schema_arrow.names, file.metadata.num_rows
    return table_of_arrays([Stored(name, (rows,), partial(read, name)) for name in names], options, "Parquet")


def read_hdf5(path: Path, options: ReadOptions) -> Table:
    import h5py

    def read(name: str) -> Any:
        with h5py.File(path) as file:
            check_limit(file[name].nbytes, MAX_BYTES, "bytes")
            return file[name][()]

    def stored(dataset: Any) -> Stored:
        unit = spell(dataset.attrs.get("units", dataset.attrs.get("unit")))
        return Stored(dataset.name.rpartition("/")[2], dataset.shape or (), partial(read, dataset.name), unit)

    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        # A record array is a table by itself, and plain arrays are the columns of their group.
        tables = {
            name: name if dataset.dtype.names else name.rpartition("/")[0] or "/"
            for name, dataset in datasets.items()
            if dataset.shape
        }
        parts = list(dict.fromkeys(tables.values()))
        wanted = None if options.group is None else options.group.strip("/") or "/"
        part = choose_part(
            "group", wanted, parts if wanted is None else list(dict.fromkeys([*parts, *tables]))
        )
        arrays = [stored(datasets[name]) for name, table in tables.items() if part in (name, table)]
    form = f"HDF5 group `{excerpt(part)}`"
    return (
        table_of_array(arrays[0], options, form)
        if len(arrays) == 1
        else table_of_arrays(arrays, options, form)
    )


def read_fits(path: Path, options: ReadOptions) -> Table:
    fits = _import_extra("astropy.io.fits", "fits")
    with fits.open(io.BytesIO(read_bytes(path))) as file:
        filled = {place: hdu for place, hdu in enumerate(file) if hdu.header.get("NAXIS")}
        if options.hdu is None:
            filled = {place: hdu for place, hdu in filled.items() if not hdu.is_image} or filled
        names = [hdu.name for hdu in filled.values()]
        parts = {
            hdu.name if hdu.name and names.count(hdu.name) == 1 else str(place): hdu
            for place, hdu in filled.items()
        }
        if isinstance(options.hdu, int) and options.hdu in filled:
            name, hdu = str(options.hdu), filled[options.hdu]
        else:
            name = choose_part("hdu", None if options.hdu is None else str(options.hdu), list(parts))
            hdu = parts[name]
        form = f"FITS extension `{excerpt(name)}`"
        if hdu.is_image:
            return table_of_array(Stored("", hdu.shape, lambda: hdu.data), options, form)
        arrays = [Stored.of(c.name, _without_nulls(hdu.data[c.name], c), c.unit or "") for c in hdu.columns]
    return table_of_arrays(arrays, options, form)


def _without_nulls(values: Any, column: Any) -> Any:
    if not isinstance(column.null, int):
        return np.asarray(values)
    null = column.null * (column.bscale or 1) + (column.bzero or 0)
    # The standard gives the null before scaling, and some writers after it.
    return np.ma.masked_array(
        values, (values == null) | ((values.dtype.kind == "u") & (values == column.null))
    )


def read_root(path: Path, options: ReadOptions) -> Table:
    uproot = _import_extra("uproot", "root")

    def read(tree: str, branch: str) -> Any:
        with path.open("rb") as stream, uproot.open(stream) as file:
            values = file[tree][branch].array()
            # Damaged offsets would crash the conversion.
            if _import_extra("awkward", "root").validity_error(values):
                raise refusal("Its stored values are damaged.", "Check that the file is whole.")
            try:
                return values.to_numpy()
            except ValueError:
                raise refusal(
                    "Its rows hold lists of different lengths.", "Save one number per row."
                ) from None

    # Given a name, uproot would read a colon in it as the start of a path within the file.
    with path.open("rb") as stream, uproot.open(stream) as file:
        kinds = file.classnames(cycle=False)
        trees = [
            name for name, kind in kinds.items() if kind.endswith(("TTree", "TNtuple", "TNtupleD", "RNTuple"))
        ]
        name = choose_part("tree", options.tree, trees)
        tree = file[name]
        arrays = [Stored(key, (tree.num_entries,), partial(read, name, key)) for key in tree.keys()]  # noqa: SIM118
    return table_of_arrays(arrays, options, f"ROOT tree `{excerpt(name)}`")
