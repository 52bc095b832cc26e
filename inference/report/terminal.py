"""The results as tables in the terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inference.report import attention
from inference.report.outputs import Output, WordingOf, gather, printable, shorten
from inference.report.tables import MC_NOTE, Column, ShownTable, tabulate
from inference.store import Run

MOST_ROWS = 20
MOST_NOTES = 3
WIDEST_CELL = 40
# Wide enough that a log file or grep gets each row and note on one line.
PIPED_WIDTH = 400
GAP = "  "
STYLES = {"ok": "dim", "failed": "red", "not_converged": "red"}


def print_results(run: Run, wording_of: WordingOf) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH

    def show(text: str, style: str = "", indent: int = 0) -> None:
        text = printable(text).encode(console.encoding, "replace").decode(console.encoding)
        for line in Text(text).wrap(console, max(console.width - indent, 20)) or [Text()]:
            console.print(Text(" " * indent + line.plain.rstrip(), style), soft_wrap=True)

    if title := run.study.get("title"):
        show(title, "bold")
    for note in run.study.get("notes", ()):
        show(f"note: {note}")
    mc_errors = False
    for output in gather(run, wording_of):
        if not output.lines:
            continue
        show("")
        show(_heading(output), "bold cyan")
        for number, table in enumerate(tabulate(output, MOST_ROWS)):
            mc_errors |= table.has_mc_errors
            for part, columns in enumerate(_parts(table, console.width - len(GAP))):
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
    if mc_errors:
        show("")
        show(MC_NOTE, "dim")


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
