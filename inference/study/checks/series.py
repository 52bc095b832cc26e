"""Whether `lag` would read across rows that `where` or `missing: drop` left out."""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Array, Indices
from inference.errors import Problem
from inference.formula.features import roles_of
from inference.formula.lags import is_lag, rows_before
from inference.formula.tree import Call, Name, Node, called, reachable, walk
from inference.study.data.build import DataBuilder
from inference.study.data.columns import DataTable, is_missing
from inference.study.formulas import ParsedFormulas
from inference.study.values import Values

REMEDY = (
    "Fill the gap, restart the series there with `by=`, or choose one series with `only`. If the model "
    "allows for the time between rows, add `gaps: span` to `data.{}`."
)


def check_gaps(builder: DataBuilder, formulas: ParsedFormulas, values: Values) -> Iterator[Problem]:
    for name, selection in builder.selections.items():
        table = builder.entries.tables[name]
        if table.form.gaps == "span" or not any(selection.dropped.values()):
            continue
        if table.form.where is None and table.form.missing != "drop":
            continue
        for by in labels_of_lags(builder, formulas, values, name):
            if (row := first_gap(builder, table, by)) is not None:
                cause = (
                    f"`{name}` leaves out this row, so `lag` would take those on either side for neighbours."
                )
                yield table.table.problem(row, cause, REMEDY.format(name))
                break


def labels_of_lags(
    builder: DataBuilder, formulas: ParsedFormulas, values: Values, table: str
) -> Iterator[Node | None]:
    """The `by=` of each lag along a table's rows: it reads one of its columns, or a parameter as long."""
    data, rows = builder.data, len(builder.selections[table].kept)
    trees = [*(use.node for use in formulas.uses), *data.formulas.values()]
    if not (lags := [part for tree in trees if "lag" in called(tree) for part in walk(tree) if is_lag(part)]):
        return
    for hypothesis in formulas.hypotheses.values():
        defined = {**data.formulas, **{name: use.node for name, use in hypothesis.lines["define"].items()}}
        for lag in dict.fromkeys(lags):
            assert isinstance(lag, Call)
            read = [data.aliases.get(name, name) for name in reachable(lag, defined)]
            lengths = {values.size(name) for name in read if name in values.parameters}
            lengths |= {len(data.values[n]) for n in read if np.ndim(data.values.get(n, 0)) and "." not in n}
            tables = {builder.entries.columns[name][0] for name in read if name in builder.entries.columns}
            # A recursion of single numbers takes the rows of its line.
            if table in tables or (not tables and (rows in lengths or lengths <= {None})):
                yield roles_of(lag).get("by")


def first_gap(builder: DataBuilder, table: DataTable, by: Node | None) -> int | None:
    """A row of the table that is left out between two of one series."""
    kept, entries = builder.selections[table.name].rows, builder.entries
    name = entries.column(by.name) if isinstance(by, Name) else ""
    labels: Array = builder.values.get(name)
    before = rows_before(np, labels if np.shape(labels) == kept.shape else np.zeros(len(kept))).astype(int)
    first, second = kept[before[before >= 0]], kept[before >= 0]
    # The rows of other series make no gap. One without a label may belong to any.
    headers = [entries.columns[name][1]] if entries.columns.get(name, [""])[0] == table.name else []
    series, unlabelled = np.zeros(table.table.rows, int), np.zeros(table.table.rows, bool)
    for header in (*headers, *map(table.required, table.form.only)):
        column = table.column(header, "labels")
        series = series * len(series) + np.unique(column, return_inverse=True)[1]
        series, unlabelled = np.unique(series, return_inverse=True)[1], unlabelled | is_missing(column)
    places: Indices = np.argsort(np.argsort(series, kind="stable")) + np.cumsum(unlabelled)
    steps = places[second] - places[first]
    if not (steps > 1).any():
        return None
    # A `where` that keeps every so many rows leaves a regular series, unless missing values make it so.
    is_lacking = np.zeros(len(series), bool)
    for rows in builder.selections[table.name].incomplete:
        is_lacking[rows] = True
    order = np.argsort(series, kind="stable")
    lacked = np.cumsum(is_lacking[order])[np.argsort(order)] + np.cumsum(is_lacking & unlabelled)
    if not np.ptp(steps) and (lacked[first] == lacked[second]).all():
        return None
    low, high = first[steps.argmax()] + 1, second[steps.argmax()]
    return int(low + np.argmax((series[low:high] == series[high]) | unlabelled[low:high]))
