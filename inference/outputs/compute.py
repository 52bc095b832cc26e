"""One output, from its options to its rows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from inference.errors import FormulaError, OutputFailed
from inference.outputs.context import Context
from inference.outputs.registry import part
from inference.outputs.rows import failed_rows, under_each
from inference.outputs.soundness import check_soundness
from inference.records import Result, Row


def compute(context: Context) -> Result:
    options = context.study.outputs[context.output]
    try:
        if options.needs_observations and is_planned(context):
            return Result([])
        with np.errstate(all="ignore"):
            check_soundness(context)
            result = under_each(options, context, partial(part(options.kind, "run", "run"), options))
    except (OutputFailed, FormulaError) as error:
        return Result(failed_rows(options, context, str(error)))
    return replace(
        result, rows=[plain(row) for row in result.rows], figures=np.errstate(all="ignore")(result.figures)
    )


def is_planned(context: Context) -> bool:
    return bool(context.study.data.planned) and context.model().planned


def plain(row: Row) -> Row:
    """Python's own numbers, and no NaN passed off as a result."""
    value, error = (None if number is None else float(number) + 0.0 for number in (row.value, row.mc_error))
    if value is not None and math.isnan(value):
        if row.status in ("ok", "boundary", "multimodal"):
            return replace(
                row, value=None, mc_error=None, status="failed", note="This number is undefined here."
            )
        value = None
    known = value is not None and error is not None and not math.isnan(error)
    return replace(row, value=value, mc_error=error if known else None)
