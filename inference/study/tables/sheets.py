"""Workbooks, read by calamine. A sheet's rows are laid out as a text file's lines are."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from inference.study.tables.cells import is_number, spell
from inference.study.tables.grid import Grid, table_of_grid
from inference.study.tables.layout import SAMPLE_ROWS, Row, find_layout
from inference.study.tables.options import ReadOptions
from inference.study.tables.refusals import (
    MAX_OBJECT_BYTES,
    MAX_OBJECT_CELLS,
    check_limit,
    choose_part,
    excerpt,
    refusal,
)
from inference.study.tables.source import check_archive
from inference.study.tables.table import Table
from inference.study.tables.texts import Texts


def read_sheet(path: Path, options: ReadOptions) -> Table:
    check_archive(path, MAX_OBJECT_BYTES)
    _check_extent(path)
    with CalamineWorkbook.from_path(path) as workbook:
        name = _choose_sheet(workbook, options.sheet)
        values = _load(workbook, name).to_python(skip_empty_area=False, preserve_errors=True)
    cells = [
        [value.value if isinstance(value, CellError) else spell(value, options.decimal) for value in row]
        for row in values
    ]
    for line in options.skip or []:
        if line > len(cells):
            raise refusal(f"`skip` names row {line}, which is past the end.", "Rows count from 1.")
        cells[line - 1] = [""] * len(cells[0])
    used = [column for column in zip(*cells, strict=True) if any(column)]
    filled = [line for line, row in enumerate(cells, 1) if any(row)]
    first = filled[: SAMPLE_ROWS + (options.header if type(options.header) is int else 0)]
    sample = [Row(line, [column[line - 1].strip() for column in used], line) for line in first]
    layout = find_layout(sample, options.model_copy(update={"comments": False}))
    columns = [Texts.of(column[layout.first_line - 1 :]) for column in used]
    grid = Grid(columns, layout.first_line + np.arange(len(columns[0])))
    return table_of_grid(grid, layout, options, f"sheet `{excerpt(name)}`")


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | int | None) -> str:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if isinstance(wanted, int) and str(wanted) not in names and 1 <= wanted <= len(names):
        return names[wanted - 1]
    if wanted is not None:
        return choose_part("sheet", str(wanted), names)
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) > 1:
        tops = {name: _load(workbook, name).to_python(nrows=SAMPLE_ROWS) for name in visible}
        # A sheet of notes beside the only sheet of numbers is no rival to it.
        visible = [name for name in visible if _has_numbers(tops[name])] or [n for n in visible if tops[n]]
    return choose_part("sheet", None, visible)


def _has_numbers(rows: Sequence[Sequence[object]]) -> bool:
    return any(is_number(spell(value).strip()) for row in rows for value in row)


def _check_extent(path: Path) -> None:
    """Calamine allots a sheet's whole rectangle, so one stray cell far away could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                places = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(member))
                letters = max({letters for letters, _ in places}, key=lambda x: (len(x), x), default=b"")
                width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
                height = max((int(row) for _, row in places), default=0)
                check_limit(width * height, MAX_OBJECT_CELLS, "cells in a sheet, from A1 to its last cell")
