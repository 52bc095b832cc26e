"""Dates as numbers, where the options ask for that."""

import math
from datetime import UTC, datetime

import numpy as np

from inference.arrays import Floats
from inference.tables.cells import is_missing
from inference.tables.options import ReadOptions
from inference.tables.refusals import BadCell
from inference.tables.texts import Texts


def parse_dates(texts: Texts, options: ReadOptions) -> Floats:
    distinct, places = texts.stripped().distinct
    values = np.empty(len(distinct))
    for place, cell in enumerate(distinct):
        try:
            values[place] = math.nan if is_missing(cell) else _number(_moment(cell, options), options)
        except (ValueError, OverflowError):
            raise BadCell(
                int(np.argmax(places == place)),
                f"is not a date of the form {options.date_format or '2024-01-31'}",
                'Give the form, such as `date_format: "%d/%m/%Y"` for 31/01/2024.',
            ) from None
    return values[places]


def fits_format(cell: str, options: ReadOptions) -> bool:
    try:
        return bool(options.date_format and datetime.strptime(cell, options.date_format))
    except ValueError:
        return False


def _moment(cell: str, options: ReadOptions) -> datetime:
    if options.date_format and fits_format(cell, options):
        moment = datetime.strptime(cell, options.date_format)
    else:
        moment = datetime.fromisoformat(cell)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _number(moment: datetime, options: ReadOptions) -> float:
    if options.dates == "years":
        start, end = (datetime(moment.year + later, 1, 1, tzinfo=UTC) for later in (0, 1))
        return moment.year + (moment - start) / (end - start)
    return moment.timestamp() / (86_400 if options.dates == "days" else 1)
