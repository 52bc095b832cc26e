"""The results as tables in the terminal."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inference.copies import altered
from inference.report import attention
from inference.report.outputs import (
    Output,
    ResultLine,
    StoredRows,
    WordingOf,
    gather,
    lines_of,
    printable,
    shorten,
)
from inference.report.sentences import answers
from inference.report.tables import MC_NOTE, Column, ShownTable, tabulate
from inference.store import Run, Task, form_of

MOST_ROWS = 20
MOST_NOTES = 3
WIDEST_CELL = 40
# Wide enough that a log file or grep gets each row and note on one line.
PIPED_WIDTH = 400
GAP = "  "
STYLES = {"ok": "dim", "failed": "red", "not_converged": "red"}


class Printer:
    """Prints one run's outputs in the study's order, each once, whether or not the run has ended."""

    def __init__(self, wording_of: WordingOf) -> None:
        self.wording_of, self.console = wording_of, Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = PIPED_WIDTH
        self.printed: set[str] = set()
        self.has_mc_errors = False

    def add(self, run: Run) -> None:
        """Prints those of the run's outputs that are new."""
        if not self.printed:
            if title := run.study.get("title"):
                self._show(title, "bold")
            for note in run.study.get("notes", ()):
                self._show(f"note: {note}")
        new = replace(run, tasks=[task for task in run.tasks if task.output not in self.printed])
        for output in gather(new, self.wording_of, partial(_thinned, {})):
            self.printed.add(output.name)
            if output.lines:
                self._print(output)

    def finish(self, run: Run) -> None:
        self.add(run)
        if self.has_mc_errors:
            self._show("")
            self._show(MC_NOTE, "dim")

    def in_brief(self, run: Run) -> str:
        """The answer in words, for an output whose table must wait its turn."""
        (output,) = gather(run, self.wording_of)
        doubts = sorted({line.status for line in output.lines} - {"ok"})
        return " ".join([*answers(output), *(f"({status})" for status in doubts)])

    def _print(self, output: Output) -> None:
        show = self._show
        show("")
        show(_heading(output), "bold cyan")
        for number, table in enumerate(tabulate(output, MOST_ROWS)):
            self.has_mc_errors |= table.has_mc_errors
            for part, columns in enumerate(_parts(table, self.console.width - len(GAP))):
                if number or part:
                    show("")
                for row, text in enumerate(_aligned(columns)):
                    show(text, "" if row else "dim", len(GAP))
            if table.remark:
                show(table.remark, "dim", len(GAP))
        for notice in attention.notices(output, MOST_NOTES):
            label = "note" if notice.status == "ok" else notice.status
            show(f"{label}: {notice.text}", STYLES.get(notice.status, "yellow"), len(GAP))
        if text := attention.misleading(output):
            show(text, "yellow", len(GAP))

    def _show(self, text: str, style: str = "", indent: int = 0) -> None:
        console = self.console
        text = printable(text).encode(console.encoding, "replace").decode(console.encoding)
        for line in Text(text).wrap(console, max(console.width - indent, 20)) or [Text()]:
            console.print(Text(" " * indent + line.plain.rstrip(), style), soft_wrap=True)


def _thinned(alike: dict[Hashable, list[list[ResultLine]]], task: Task, rows: StoredRows) -> list[ResultLine]:
    """A point too far down to be shown is only counted, so it borrows the rows of one that is worded alike.

    It keeps its own if their values are read: to judge an asymptotic answer, or to find what CLs excludes.
    """
    first = alike.setdefault((task.output, *map(form_of, rows)), [])
    if len(first) == MOST_ROWS:
        return [altered(line, task=task) for line in first[0]]
    lines = lines_of(task, rows)
    if not any(row["quantity"].endswith("_asymptotic") or row.get("method") == "cls" for row in rows):
        first.append(lines)
    return lines


def _heading(output: Output) -> str:
    points = f", at {len(output.tasks):,} points" if output.swept else ""
    return f"{output.name} ({output.how}{points})"


def _parts(table: ShownTable, width: int) -> Iterator[list[Column]]:
    """The columns in sets that fit the screen, each led by the keys, so that no number is cut."""
    part: list[Column] = []
    for column in table.values:
        if part and sum(_width(c) + len(GAP) for c in (*table.keys, *part, column)) > width + len(GAP):
            yield [*table.keys, *part]
            part = []
        part.append(column)
    yield [*table.keys, *part]


def _cells(column: Column) -> list[str]:
    texts = (column.heading, *column.cells)
    return [text if column.numeric else shorten(printable(text), WIDEST_CELL) for text in texts]


def _width(column: Column) -> int:
    return max(map(cell_len, _cells(column)))


def _aligned(columns: Sequence[Column]) -> list[str]:
    padded = []
    for column in columns:
        width = _width(column)
        spaced = [(cell, " " * (width - cell_len(cell))) for cell in _cells(column)]
        padded.append([space + cell if column.numeric else cell + space for cell, space in spaced])
    return [GAP.join(row) for row in zip(*padded, strict=True)]
