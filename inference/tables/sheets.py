"""Workbooks, read by calamine. A sheet's rows are laid out as a text file's lines are."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from inference.arrays import Floats
from inference.tables.cells import is_number, spell
from inference.tables.columns import Column, TextColumn
from inference.tables.grid import Grid, table_of_grid
from inference.tables.layout import SAMPLE_ROWS, TextRow, find_layout
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_OBJECT_BYTES, choose_part, excerpt, refusal
from inference.tables.source import check_archive
from inference.tables.table import Table
from inference.tables.texts import Texts
from inference.tables.workbooks import Cell, SheetSurvey, Workbook, cell_name


@dataclass
class _Sheet:
    cells: list[list[str]]
    # The first and last cell of each merged range.
    merged: list[tuple[Cell, Cell]]
    uncalculated: list[Cell]


def read_sheet(path: Path, options: ReadOptions) -> Table:
    check_archive(path, MAX_OBJECT_BYTES)
    with zipfile.ZipFile(path) as archive, CalamineWorkbook.from_path(path) as calamine:
        workbook = Workbook(archive, path.stat().st_size)
        name = _choose_sheet(calamine, workbook, options.sheet)
        survey = workbook.survey(name)
        sheet = _spelt(calamine.get_sheet_by_name(name, load_merged_cells=True), survey, options)
    cells = sheet.cells
    for line in options.skip or []:
        if line > len(cells):
            raise refusal(f"`skip` names row {line}, which is past the end.", "Rows count from 1.")
        cells[line - 1] = [""] * len(cells[0])
    places = [place for place, column in enumerate(zip(*cells, strict=True)) if any(column)]
    filled = [line for line, row in enumerate(cells, 1) if any(row)]
    first = filled[: SAMPLE_ROWS + (options.header if type(options.header) is int else 0)]
    sample = [TextRow(line, [cells[line - 1][place].strip() for place in places], line) for line in first]
    layout = find_layout(sample, options.model_copy(update={"comments": False}))
    spread = _fill_merged(sheet, layout.first_line - 1, workbook)
    body = cells[layout.first_line - 1 :]
    columns = [Texts.of(row[place] for row in body) for place in places]
    grid = Grid(columns, layout.first_line + np.arange(len(body)))
    table = table_of_grid(grid, layout, options, f"sheet `{excerpt(name)}`")
    return _with_faults(table, places, sheet.uncalculated, spread)


def _spelt(sheet: CalamineSheet, survey: SheetSurvey, options: ReadOptions) -> _Sheet:
    """The cells from A1, as text."""
    height, width = (last + 1 for last in sheet.end or (-1, -1))
    shared: dict[str, str] = {}
    cells = [
        [""] * (width - len(row)) + [_text(value, options, shared) for value in row]
        for row in (sheet.iter_rows(preserve_errors=True) if height else ())
    ]
    cells[:0] = ([""] * width for _ in range(height - len(cells)))
    if survey.uncalculated:
        # These count as numbers while the header is sought. A column that has one is refused if it is used.
        cells += [[] for _ in range(survey.height - len(cells))]
        cells = [row + [""] * (survey.width - len(row)) for row in cells]
        for row, column in survey.uncalculated:
            if column < survey.width:
                cells[row][column] = "0"
    return _Sheet(cells, sheet.merged_cell_ranges, survey.uncalculated)


def _text(value: object, options: ReadOptions, shared: dict[str, str]) -> str:
    if isinstance(value, str):
        return shared.setdefault(value, value)  # Calamine gives each cell a copy of its own.
    return value.value if isinstance(value, CellError) else spell(value, options.decimal)


def _fill_merged(sheet: _Sheet, first_row: int, workbook: Workbook) -> list[Cell]:
    """Gives a cell that is merged over rows of data to each of them, and returns those that hold numbers."""
    cells, numbers, characters = sheet.cells, [], 0
    for (top, column), (bottom, _) in sheet.merged:
        if first_row <= top < len(cells) and column < len(cells[top]) and (text := cells[top][column]):
            rows = [row for row in cells[top + 1 : bottom + 1] if any(row)]
            workbook.check_text(characters := characters + len(rows) * len(text))
            for row in rows:
                row[column] = text
            if rows and is_number(text.strip()):
                numbers.append((top, column))
    return numbers


def _with_faults(table: Table, places: list[int], uncalculated: list[Cell], merged: list[Cell]) -> Table:
    """The table with its columns placed from A, and those that hold such cells guarded."""
    assert table.lines is not None
    rows = set((np.asarray(table.lines) - 1).tolist()) if uncalculated or merged else set()
    formulas, spread = (
        {column: cell_name(row, column) for row, column in reversed(cells) if row in rows}
        for cells in (uncalculated, merged)
    )
    fields = []
    for field in table.fields:
        place, load = places[field.place], field.load
        if place in formulas:
            load = partial(_refuse_formula, formulas[place])
        elif place in spread:
            load = partial(_MergedNumbers.of, load, spread[place])
        fields.append(replace(field, place=place, load=load))
    return replace(table, fields=fields)


def _refuse_formula(cell: str) -> NoReturn:
    raise refusal(
        f"The formula in {cell} was never calculated, so the file lacks its value.",
        "Open the workbook in a spreadsheet program, recalculate all of it, and save it.",
    )


@dataclass(frozen=True)
class _MergedNumbers(TextColumn):
    """These can name groups. As data, one measurement would count several times."""

    cell: str

    @classmethod
    def of(cls, load: Callable[[], Column], cell: str) -> Column:
        column = load()
        assert isinstance(column, TextColumn)
        return cls(column.texts, column.notation, cell)

    def numbers(self) -> Floats:
        raise refusal(
            f"The number in {self.cell} is merged over several rows, and may be of each or of all together.",
            "Unmerge the cells, and fill in each row.",
        )


def _choose_sheet(calamine: CalamineWorkbook, workbook: Workbook, wanted: str | int | None) -> str:
    sheets = [sheet for sheet in calamine.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if isinstance(wanted, int) and str(wanted) not in names and 1 <= wanted <= len(names):
        return names[wanted - 1]
    if wanted is not None:
        return choose_part("sheet", str(wanted), names)
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) > 1:
        numbered, filled = [], []
        for name in visible:
            has_formulas = bool(workbook.survey(name).uncalculated)
            top = calamine.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=SAMPLE_ROWS)
            numbered += [name] * (has_formulas or _has_numbers(top))
            filled += [name] * bool(top)
        # A sheet of notes beside the only sheet of numbers is no rival to it.
        visible = numbered or filled
    return choose_part("sheet", None, visible)


def _has_numbers(rows: Sequence[Sequence[object]]) -> bool:
    return any(is_number(spell(value).strip()) for row in rows for value in row)
