"""The bins of a histogram, and the part of a matrix that goes with a table's rows."""

from collections.abc import Mapping

import numpy as np

from inference.arrays import Floats
from inference.errors import nearest
from inference.study.data.columns import DataTable, Selection
from inference.study.data.forms import Histogram
from inference.study.fields import Slip
from inference.study.limits import MAX_BINS


def bin_edges(form: Histogram) -> tuple[Floats, Floats]:
    """The edges and the centres."""
    if form.bins is None:
        raise Slip("`bins` is missing.", "Add it, or name the ROOT `file` that holds this histogram.")
    if isinstance(form.bins, list):
        if form.range is not None:
            raise Slip("`range` has no effect where `bins` lists the edges.", "Remove `range`.")
        edges = np.array(form.bins)
    elif form.bins % 1 or not 1 <= form.bins <= MAX_BINS:
        raise Slip(
            f"`bins` cannot be {form.bins:g}.", f"Give a whole number from 1 to {MAX_BINS:,}, or the edges."
        )
    elif form.range is None or not np.isfinite(form.range[1] - form.range[0]):
        raise Slip(
            "Equal bins need a finite `range`.", "Add `range: [low, high]`, or list the edges in `bins`."
        )
    else:
        # Rounded, so that a value written as 0.3 lies on the edge 0.3 and not just below it.
        (low, high), count = form.range, int(form.bins)
        digits = 14 - int(np.floor(np.log10(max(abs(low), abs(high)))))
        edges = np.linspace(low, high, count + 1)
        edges[1:-1] = [round(edge, digits) for edge in edges[1:-1].tolist()]
    if len(edges) < 2 or not np.all(np.diff(edges) > 0):
        raise Slip("The edges in `bins` must increase.", "List at least two, from low to high.")
    return with_centres(edges)


def with_centres(edges: Floats) -> tuple[Floats, Floats]:
    centres = edges[:-1] + np.diff(edges) / 2
    edges.flags.writeable = centres.flags.writeable = False
    return edges, centres


def outside_note(name: str, form: Histogram, values: Floats, edges: Floats) -> list[str]:
    if (undefined := np.isnan(values)).any():
        raise Slip(
            f"`{form.histogram}` has no value in {undefined.sum():,} rows.", "Leave them out with `where`."
        )
    below, above = int(np.sum(values < edges[0])), int(np.sum(values > edges[-1]))
    span = f"{edges[0]:g} to {edges[-1]:g}"
    if below + above == values.size > 0:
        cause = f"No value of `{form.histogram}` lies in the bins, {span}."
        raise Slip(
            cause, f"Check the range and the unit: they run from {values.min():g} to {values.max():g}."
        )
    note = (
        f"`{name}` leaves out {below + above:,} of the {values.size:,} values of `{form.histogram}`: "
        f"{below:,} below and {above:,} above its range, {span}."
    )
    return [note] if below + above else []


def kept_block(
    matrix: Floats, name: str, tables: Mapping[str, DataTable], selection: Selection | None
) -> Floats:
    if selection is None:
        raise Slip(f"`rows: {name}` does not name a table.", nearest(name, tables) or "Remove `rows`.")
    if matrix.shape != (rows := tables[name].table.rows, rows):
        cause = (
            f"The matrix is {len(matrix)} by {matrix.shape[1]}, but the whole of `{name}` has {rows} rows."
        )
        raise Slip(cause, "Give a square matrix with one row for each row of that table.")
    return matrix[np.ix_(selection.rows, selection.rows)]
