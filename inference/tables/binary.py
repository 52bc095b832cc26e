"""NumPy, FITS and ROOT, each through its usual library. Where it can, that reads only columns in use."""

import importlib
import io
import math
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from inference.tables.cells import spell
from inference.tables.frames import Stored, table_of_array, table_of_arrays
from inference.tables.options import ReadOptions
from inference.tables.refusals import (
    MAX_BYTES,
    MAX_CELLS,
    check_limit,
    choose_part,
    excerpt,
    refusal,
    uneven_rows,
)
from inference.tables.source import check_archive, read_bytes
from inference.tables.table import Table


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise refusal(
            f"Reading {extra.upper()} files needs {module.partition('.')[0]}, which is not installed.",
            f'In a clone of inference, run `pip install ".[{extra}]"`.',
        ) from None


def read_npy(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as stream:
        array = _npy_array("", stream, partial(np.load, path))
    return table_of_array(array, options, "a NumPy array")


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
                arrays[name] = _npy_array(name, stream, partial(read, member))
    if options.group is None and len(arrays) > 1:
        return table_of_arrays(list(arrays.values()), options, "NumPy arrays")
    name = choose_part("group", options.group, list(arrays))
    return table_of_array(arrays[name], options, f"the NumPy array `{excerpt(name)}`")


def _npy_array(name: str, stream: IO[bytes], read: Callable[[], Any]) -> Stored:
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
    return Stored(name, tuple(shape), read, record=dtype if dtype.names else None)


def read_fits(path: Path, options: ReadOptions) -> Table:
    fits = import_extra("astropy.io.fits", "fits")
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
            check_limit(math.prod(hdu.shape), MAX_CELLS, "cells")
            return table_of_array(Stored.of("", _image(hdu)), options, form)
        data, is_ascii = hdu.data, isinstance(hdu, fits.TableHDU)
        arrays = [
            Stored(c.name, data[c.name].shape, partial(_without_nulls, data, c, is_ascii), c.unit or "")
            for c in hdu.columns
        ]
    return table_of_arrays(arrays, options, form)


def _image(hdu: Any) -> Any:
    """Astropy gives blank pixels as NaN, except in an image of unsigned whole numbers."""
    blank, zero = hdu.header.get("BLANK"), hdu.header.get("BZERO", 0)
    values = hdu.data
    return values if blank is None or values.dtype.kind == "f" else np.ma.masked_equal(values, blank + zero)


def _without_nulls(data: Any, column: Any, is_ascii: bool) -> Any:
    """Astropy scales the values, but gives nulls as 0, false or a number: only the stored ones tell."""
    values, stored = np.asarray(data[column.name]), data.view(np.ndarray)[column.name]
    if is_ascii:
        null = np.isin(np.char.strip(stored), [b"", spell(column.null).strip().encode()])
    elif values.dtype == bool and column.format.endswith("L"):
        null = stored.view(np.uint8) == 0
    elif isinstance(column.null, int) and stored.dtype.kind in "iu":
        # The standard gives the null before scaling, and some writers after it.
        null = (stored == column.null) | ((values.dtype.kind == "u") & (values == column.null))
    else:
        return values
    return np.ma.masked_array(values, null)


def read_root(path: Path, options: ReadOptions) -> Table:
    uproot = import_extra("uproot", "root")

    def read(tree: str, branch: str) -> Any:
        with path.open("rb") as stream, uproot.open(stream) as file:
            values = file[tree][branch].array()
            # Damaged offsets would crash the conversion.
            if import_extra("awkward", "root").validity_error(values):
                raise refusal("Its stored values are damaged.", "Check that the file is whole.")
            try:
                return values.to_numpy()
            except ValueError:
                raise uneven_rows() from None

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
