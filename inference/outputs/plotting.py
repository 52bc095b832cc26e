"""An output's `plot`: what it cannot honour, and its figures with the content that it asks for.

A kind that takes `x`, `by`, `bins` or `stack` has a `redraw.py`, and stores `sources` with a figure.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from inference.errors import Problem
from inference.model.build import name_of
from inference.model.model import Model
from inference.outputs.checks.checker import Checker
from inference.outputs.context import Context
from inference.outputs.overlays import overlaid
from inference.outputs.registry import module_of
from inference.records import Figure, Result
from inference.study.fields import Slip
from inference.study.options import Options, Under
from inference.study.plot import STYLE_FILE
from inference.study.study import Study
from inference.study.styles import style_text


def hypotheses(options: Options) -> Sequence[Under]:
    return getattr(options, "under", ["full"])


def style_problems(study: Study) -> Iterator[Problem]:
    try:
        if (
            (text := style_text(study))
            and study.plot
            and (name := str(study.plot.style)).endswith(STYLE_FILE)
        ):
            from inference.report.style_files import read_style

            read_style(text)
    except Slip as slip:
        yield study.problem(("plot", "style"), slip.cause, slip.remedy)
    except ValueError as error:
        yield study.problem(("plot", "style"), f"`{name}`, {error}", "Correct or remove that line.")


def plot_problems(options: Options, checker: Checker, swept: Collection[str]) -> Iterator[Problem]:
    if options.plot is None:
        return
    if not swept and (cause := options.why_no_plot()):
        yield checker.problem("plot", cause, "Remove `plot`.")
        return
    if options.plot.x is not None and options.plot.x == options.plot.by:
        yield checker.problem(
            ("plot", "by"), f"`{options.plot.x}` already runs along the axis.", "Remove `by`."
        )
        return
    for axis, (low, _) in options.plot.range.items():
        if low <= 0 and axis in (options.plot.log or ()):
            cause = f"A logarithmic axis cannot start at {low:g}."
            yield checker.problem(("plot", "range", axis), cause, "Give ends above 0.")
    if not (plot := options.plot.less(swept)).content:
        return
    if (redraw := module_of(options.kind, "redraw")) is None:
        for key in plot.content:
            paths = ", ".join(f"`{path}`" for path in swept)
            remedy = f"Name a swept path: {paths}." if paths and key in ("x", "by") else f"Remove `{key}`."
            yield checker.problem(
                ("plot", key), f"`{key}` has no effect on the plots of `{options.kind}`.", remedy
            )
        return
    for key, cause, remedy in redraw.conflicts(checker.model(hypotheses(options)[0]), plot, options):
        yield checker.problem(("plot", key), cause, remedy)


def redrawn(result: Result, context: Context) -> list[Figure]:
    options, figures = context.study.outputs[context.output], list(result.figures())
    sources = {name: source for figure in figures for name, source in figure.sources.items()}
    redraw = module_of(options.kind, "redraw")
    if not (options.plot and sources and redraw and (plot := options.plot.less(context.point)).content):
        return figures
    models: dict[str, Model] = {name_of(u): context.model(u) for u in hypotheses(options)}
    with np.errstate(all="ignore"):
        drawn = {name: redraw.figures(models[name], plot, source) for name, source in sources.items()}
    new = overlaid(drawn) if len(models) > 1 else next(iter(drawn.values()))
    return [*new, *(figure for figure in figures if figure.name.startswith(redraw.KEPT))]
