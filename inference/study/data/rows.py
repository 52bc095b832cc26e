"""The rows of a table taken more or less often than once: by `repeat`, or for a design of another size."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from inference.arrays import Indices
from inference.errors import InvalidStudy
from inference.study.data.columns import DataTable, Selection
from inference.study.fields import Slip
from inference.study.limits import MAX_PLANNED_ROWS


def taken(selection: Selection, positions: Indices) -> Selection:
    if len(positions) * len(selection.values) > MAX_PLANNED_ROWS:
        raise too_many()
    values = {header: column[positions] for header, column in selection.values.items()}
    return Selection(selection.rows[positions], values, selection.dropped, incomplete=selection.incomplete)


def too_many() -> Slip:
    cause = f"Repeated, its rows would hold over {MAX_PLANNED_ROWS:,} values."
    return Slip(cause, "Model the counts themselves, with `binomial`, `multinomial` or `poisson`.")


def repeated(table: DataTable, selection: Selection, header: str) -> Selection:
    """Each row as often as that column says."""
    counts = selection.values[header]
    if (wrong := ~np.isfinite(counts) | (counts < 0) | (counts != np.floor(counts))).any():
        cause = f"`{header}` is {counts[wrong][0]:g}, but `repeat` needs a whole number of rows."
        remedy = "To weight rows by their precision, divide a `sigma` by the root of the weight."
        raise InvalidStudy(table.table.problem(int(selection.kept[int(wrong.argmax())]), cause, remedy))
    if counts.sum() > MAX_PLANNED_ROWS:
        raise too_many()
    if not counts.any():
        raise Slip(f"`{header}` is 0 in every row.", "Check `repeat`.")
    return taken(selection, np.repeat(np.arange(len(counts)), counts.astype(int)))


def resized(
    table: DataTable,
    selection: Selection,
    count: int,
    unit: str | None,
    groups: Collection[str],
    observed: Collection[str],
) -> Selection:
    """A design of `count` rows, or of that many groups of the column `unit`. All columns are headers.

    Units are sorted by their predictors, those with the fewest values first, and taken at even steps: so
    the arms of a trial keep their shares. Each copy of a unit is a new group, as are the `groups` within it.
    """

    def codes(header: str) -> Indices:
        return np.unique(table.labels(header)[selection.rows], return_inverse=True)[1]

    units = codes(unit) if unit else np.arange(len(selection.kept))
    sizes = np.bincount(units)
    if count * sizes.mean() > MAX_PLANNED_ROWS:
        raise too_many()
    ranks = [
        np.unique(column, return_inverse=True)[1]
        for header, column in selection.values.items()
        if header not in observed and header != unit and column.ndim == 1
    ]
    means = [np.bincount(units, rank) / sizes for rank in sorted(ranks, key=lambda rank: -rank.max())]
    order = np.lexsort([sizes, *means])
    steps = (2 * np.arange(count) + 1) * len(sizes) // (2 * count)
    chosen, copies = order[steps], np.arange(count) - np.searchsorted(steps, steps)
    firsts, lengths = (np.cumsum(sizes) - sizes)[chosen], sizes[chosen]
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    found = taken(selection, np.argsort(units, kind="stable")[np.repeat(firsts, lengths) + within])
    suffixes = np.repeat([f" (copy {copy})" if copy else "" for copy in copies.tolist()], lengths)
    nested = (h for h in groups if len(np.unique(codes(h) * len(sizes) + units)) == codes(h).max() + 1)
    return replace(found, relabelled={h: np.char.add(table.labels(h)[found.rows], suffixes) for h in nested})
