"""One output, from its options to its rows: under each hypothesis asked for, and also when it fails."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from inference.copies import altered
from inference.errors import FormulaError, InvalidStudy, OutputFailed
from inference.model.build import name_of
from inference.model.model import Model
from inference.numerics.compiling import drop_programs_if_many
from inference.outputs.context import Context
from inference.outputs.expected_data import asimov_sentence
from inference.outputs.overlays import overlaid
from inference.outputs.registry import part
from inference.outputs.soundness import check_soundness, weights_verdict
from inference.records import Figure, Result, Row
from inference.study.options import Options, WithUnder
from inference.toys.budget import OverBudget, work_limited_to
from inference.verdicts import Verdict

NO_EVENTS = "This needs single events, and a weighted grid stands in for those that are blind or expected."


def compute(context: Context) -> Result:
    drop_programs_if_many()
    options, data = context.study.outputs[context.output], context.study.data
    try:
        if options.needs_observations and data.planned.keys() - data.hidden and context.model().planned:
            return Result([])
        if (
            options.weighs_each_event
            and (data.hidden or context.asimov is not None)
            and context.model().is_weighted
        ):
            return Result(
                [replace(row, status="unidentified") for row in failed_rows(options, context, NO_EVENTS)]
            )
        solver = ""
        if context.study.ode is not None:
            from inference.outputs.ode_accuracy import with_accurate_solver

            with computing(context):
                context, solver = with_accurate_solver(context)
        with computing(context):
            check_soundness(context)
            result = under_each(options, context, partial(within_budget, options))
            doubt = weights_verdict(context.model()) if options.needs_observations else Verdict()
    except (OutputFailed, FormulaError) as error:
        return Result(failed_rows(options, context, str(error)))
    if context.asimov is not None:
        result = replace(
            result, procedure=f"{asimov_sentence(context.model(), context.asimov)} {result.procedure}"
        )
    rows = [doubt.on(plain(row)) for row in result.rows]
    result = replace(result, procedure=f"{result.procedure} {solver}") if solver else result
    return altered(result, rows=rows, figures=partial(_drawn, context, result.figures))


def _drawn(context: Context, figures: Callable[[], Sequence[Figure]]) -> Sequence[Figure]:
    with computing(context):
        return figures()


@contextmanager
def computing(context: Context) -> Iterator[None]:
    options = context.study.outputs[context.output]
    is_strict = not (getattr(options, "toys", None) or getattr(options, "max_toys", None))
    with np.errstate(all="ignore"), work_limited_to(context.study.budget, is_strict):
        yield


def within_budget(options: Options, model: Model, context: Context) -> Result:
    """Where `via: auto` can afford no toys, it gives the asymptotic answer, which is then never `ok`."""
    run: Callable[..., Result] = part(options.kind, "run", "run")
    try:
        result = run(options, model, context)
    except OverBudget as error:
        if getattr(options, "via", None) != "auto":
            raise
        result = run(options.model_copy(update={"via": "asymptotic"}), model, context)
        unchecked = Verdict("imprecise", f"This is asymptotic, and unchecked. {error}", "unchecked")
        rows = [
            r if r.quantity.endswith(("statistic", "_asymptotic")) else unchecked.on(r) for r in result.rows
        ]
        return replace(result, rows=rows)
    return result


def plain(row: Row) -> Row:
    """Python's own numbers, and no NaN passed off as a result."""
    if type(row.value) is float and abs(row.value) > 0 and row.mc_error is None:
        return row
    value = None if row.value is None else float(row.value) + 0.0
    if value is not None and math.isnan(value):
        value = None
        if row.status in ("ok", "boundary", "multimodal"):
            row = row.but(status="failed", note="This number is undefined here.")
    has_error = value is not None and row.mc_error is not None and not math.isnan(row.mc_error)
    return altered(row, value=value, mc_error=float(row.mc_error or 0) + 0.0 if has_error else None)


def failed_rows(options: Options, context: Context, reason: str) -> list[Row]:
    names = [""]
    if options.answers_each_quantity:
        with suppress(FormulaError, InvalidStudy, OutputFailed):
            asked = context.model().quantities(getattr(options, "of", None))
            names = [quantity.name for quantity in asked] or names
    side = getattr(options, "side", "both")
    quantities = options.answers if side == "both" else (side,)
    method = getattr(options, "method", "")
    return [
        Row(q, None, name, status="failed", note=reason, method=method) for name in names for q in quantities
    ]


def under_each(options: Options, context: Context, run: Callable[[Model, Context], Result]) -> Result:
    """Runs under each hypothesis asked for. One that fails spares the others."""
    if not isinstance(options, WithUnder) or "under" not in options.model_fields_set:
        return run(context.model(), context)
    results = {}
    for under in options.under:
        try:
            results[name_of(under)] = run(context.model(under), context.within(name_of(under)))
        except OutputFailed as error:
            results[name_of(under)] = Result(failed_rows(options, context, str(error)))
    rows = [row.but(under=name) for name, result in results.items() for row in result.rows]
    (_, first), *others = results.items()
    if not others:
        return replace(first, rows=rows)
    return Result(
        rows,
        " ".join(dict.fromkeys(result.procedure for result in results.values())),
        {f"{key}-{name}": table for name, result in results.items() for key, table in result.tables.items()},
        lambda: overlaid({name: result.figures() for name, result in results.items()}),
        first.draws,
        {name: result.draws for name, result in others},
    )
