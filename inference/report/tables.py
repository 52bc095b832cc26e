"""An output's numbers as small tables of text, for the terminal, the page, LaTeX and Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from inference.report import quantities, rounding
from inference.report.outputs import Output, ResultLine, is_number, once_per_output, setting_name, shown
from inference.verdicts import GRAVITY

MC_NOTE = "In brackets: the Monte Carlo standard error, where it reaches the digits shown."
# What a line of a table holds on a screen of 390 pixels, and the longest word that it keeps whole.
PHONE_CHARACTERS, LONG_WORD = 50, 16
RATIOS = {"log_bayes_factor", "log_prior_odds", "log_odds"}
DIAGNOSTICS = {"ess_bulk", "ess_tail", "r_hat", "prior_sensitivity"}
# The quantities of a table, as keys, and its lines.
Family = tuple[dict[str, None], list[ResultLine]]


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    # Whether the cells are our own rounded numbers, rather than anyone's text.
    numeric: bool = False
    # Whether they are labels or units, which may hold mathematics.
    labels: bool = False

    @cached_property
    def longest_word(self) -> float:
        """In characters. Those of the heading are bold, and so wider."""
        words = [len(word) for text in self.cells for word in text.split()]
        return max([0.0, *words, *(1.15 * len(word) for word in self.heading.split())])

    @property
    def is_long(self) -> bool:
        """Whether a phone may break its words."""
        return not self.numeric and self.longest_word > LONG_WORD


@dataclass(frozen=True)
class ShownTable:
    # The columns that say what a row is about, and then its numbers and status.
    keys: Sequence[Column]
    values: Sequence[Column]
    left_out: int = 0
    # For each row, a key by which those that matter most come first. By default that is their order.
    ranks: Sequence[tuple[int, ...]] = ()

    @property
    def columns(self) -> list[Column]:
        return [*self.keys, *self.values]

    def narrow_parts(self) -> list[list[Column]]:
        """Its columns in groups that fit a phone. Each group has those that tell the rows apart."""
        first = list(self.keys)
        repeated = [column for column in first if len(set(column.cells)) > 1]
        parts = [first]
        for column in self.values:
            width = sum(min(each.longest_word, LONG_WORD) + 1.5 for each in (*parts[-1], column))
            if width > PHONE_CHARACTERS and parts[-1] != repeated:
                parts.append(list(repeated))
            parts[-1].append(column)
        return parts

    @property
    def has_mc_errors(self) -> bool:
        return any("±" in cell for column in self.values for cell in column.cells)

    @property
    def remark(self) -> str:
        return f"{self.left_out:,} more rows are in summary.csv." if self.left_out else ""


@once_per_output
def tabulate(output: Output, most_rows: int) -> list[ShownTable]:
    """A table for each set of quantities with the same key columns. Diagnostics and ratios have their own."""
    tables = [_table(output, list(names), lines, most_rows) for names, lines in _families(output)]
    return [*tables, *_excluded_ranges(output)]


@once_per_output
def _families(output: Output) -> list[Family]:
    families: dict[tuple[object, ...], Family] = {}

    @cache
    def joined(columns: tuple[bool, ...], names: tuple[str, ...]) -> list[list[ResultLine]]:
        """The lines of each family that a line with those quantities joins."""
        keys = [(*columns, n in DIAGNOSTICS, n == "correlation", n in RATIOS, "pull" in names) for n in names]
        for key, name in zip(keys, names, strict=True):
            families.setdefault(key, ({}, []))[0][name] = None
        return [families[key][1] for key in dict.fromkeys(keys)]

    for line in output.lines:
        for lines in joined((bool(line.of), bool(line.truth), line.level is None), tuple(line.rows)):
            lines.append(line)
    return list(families.values())


def _excluded_ranges(output: Output) -> list[ShownTable]:
    if not output.is_search:
        return []
    from inference.report.exclusion import CURVES, exclusions

    rows = [(one, found) for one in exclusions(output) if len(one.axes) == 1 for found in one.ranges()]
    if not rows:
        return []
    keys = [
        Column("setting", [one.name for one, _ in rows]),
        Column(
            f"{setting_name(rows[0][0].axes[0].name)} excluded", [CURVES[found.curve] for _, found in rows]
        ),
    ]
    values = [
        *(
            Column(end, [found.texts[i] for _, found in rows], numeric=True)
            for i, end in enumerate(("from", "to"))
        ),
        Column("status", [found.status.replace("_", " ") for _, found in rows]),
    ]
    return [ShownTable([column for column in keys if any(column.cells)], values)]


def _table(output: Output, names: list[str], lines: list[ResultLine], most_rows: int) -> ShownTable:
    if names == ["correlation"] and not output.swept:
        lines = sorted(lines, key=lambda line: -abs(line.value("correlation") or 0))
        most_rows = min(most_rows, 10)
    left_out, lines = max(len(lines) - most_rows, 0), lines[:most_rows]
    values = [Column(quantities.heading(q), [_cell(line, q) for line in lines], numeric=True) for q in names]
    statuses = [
        max((line.rows[q].status for q in names if q in line.rows), key=GRAVITY.index) for line in lines
    ]
    keys = _keys(output, lines, with_units=bool(quantities.IN_UNITS.intersection(names)))
    if not keys and len(lines) == 1:
        keys = [Column("quantity", [column.heading for column in values])]
        values = [Column("value", [column.cells[0] for column in values], numeric=True)]
        statuses = [lines[0].rows[quantity].status for quantity in names]
    if set(statuses) != {"ok"}:
        values.append(Column("status", [status.replace("_", " ") for status in statuses]))
    poi = (output.study.get("templates") or {}).get("poi", ())
    # Pulls are in order of impact, and a sweep is in the order of its points.
    is_ordered = output.swept or "pull" in names
    ranks = [
        (line.of not in poi, -GRAVITY.index(line.status), not is_ordered and "[" in line.of) for line in lines
    ]
    return ShownTable(keys, values, left_out, ranks if len(ranks) == len(statuses) else ())


def _keys(output: Output, lines: list[ResultLine], with_units: bool) -> list[Column]:
    settings = [line.settings for line in lines]
    columns = []
    for name in dict.fromkeys(name for each in settings for name in each):
        values = [each.get(name, "full" if name == "under" else "") for each in settings]
        columns.append(
            Column(setting_name(name), list(map(shown, values)), numeric=all(map(is_number, values)))
        )
    columns.append(Column("of", [line.of for line in lines]))
    if with_units:
        columns.append(Column("unit", [output.unit(line.of) for line in lines], labels=True))
    columns.append(Column("level", [rounding.level(line.level) if line.level else "" for line in lines]))
    if any((line.piece or 1) > 1 for line in lines):
        columns.append(Column("piece", [str(line.piece or "") for line in lines]))
    return [column for column in columns if any(column.cells)]


def _cell(line: ResultLine, quantity: str) -> str:
    if quantity not in line.rows:
        return ""
    value, mc_error = quantities.rounded(line, quantity)
    return f"{value} (±{mc_error})" if mc_error else value
