"""The report of a run: one page, its plots as files, and its tables for LaTeX and Markdown."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from inference.records import Figure, Panel, Result, framed
from inference.report import attention, exports, fonts, inputs, pictures, rounding
from inference.report.channels import constraints
from inference.report.inline_math import with_mathematics
from inference.report.outputs import Output, WordingOf, gather, spelled
from inference.report.sentences import answers
from inference.report.sweeps import sweep_figures
from inference.report.tables import MC_NOTE, ShownTable, tabulate
from inference.store import Run, file_name

# A table of more rows than the first shows the second, and the rest a click away, up to the third.
LONG_TABLE, SHOWN_ROWS, MOST_ROWS = 40, 20, 1000
MOST_NOTES = 8
MOST_FAILURES = 50
# A sweep's points show their own plots while these hold no more panels than this.
SWEEP_PANELS = 12
BLIND_LABELS = {"data": "data (blind)", "observed": "observed (blind)"}
# `map` over the items of several shares, in order. It may give each share a process.
Mapper = Callable[[Callable[[int], Any], Sequence[Sequence[int]]], Iterable[Any]]


def _in_turn(function: Callable[[int], Any], shares: Sequence[Sequence[int]]) -> Iterable[Any]:
    return map(function, chain(*shares))


def write_report(
    run: Run,
    into: Path,
    wording_of: WordingOf,
    mapper: Mapper = _in_turn,
    processes: int = 1,
    provenance: Callable[[], Mapping[str, Any]] | None = None,
) -> None:
    """`provenance` stands in for that of a run whose summary is still being written. It is asked for last."""
    outputs = gather(run, wording_of)
    shown = [(output, *_described(run, output)) for output in outputs if output.lines]
    figures = [(output, figure) for output, _, result in shown for figure in _figures(run, output, result)]
    figures = [(output, _owning_up(figure, output)) for output, figure in figures]
    drawn = _draw_all(run, figures, into, mapper, processes)
    study = run.study
    title = study.get("title") or run.folder.name
    title += " (blind)" if study.get("blind") else ""
    (into / "results.tex").write_text(exports.latex(title, outputs), encoding="utf-8")
    (into / "results.md").write_text(exports.markdown(title, outputs), encoding="utf-8")
    templates = Environment(
        loader=PackageLoader("inference.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["typeset"] = rounding.typeset
    templates.filters["with_code"] = _with_code
    templates.filters["with_mathematics"] = with_mathematics
    templates.filters["leading_rows"] = _leading_rows
    page = templates.get_template("report.html").render(
        title=title,
        description=study.get("description", ""),
        blind=study.get("blind"),
        sections=[_section(output, procedure, drawn.get(output.name, [])) for output, procedure, _ in shown],
        swept=any(task.point for task in run.tasks),
        model=inputs.equations(study.get("model", {}), "~"),
        definitions=inputs.equations(study.get("define", {}), "="),
        differential=inputs.differential_equations(study),
        priors=inputs.equations(study.get("priors", {}), "~"),
        channels=inputs.channels(study),
        constraints=study.get("templates") and constraints(study["templates"]),
        parameters=inputs.parameters(study),
        hypotheses=list(inputs.hypotheses(study)),
        data=inputs.data(study),
        files=list(inputs.files(study)),
        outside_files=study.get("outside_files", ()),
        data_notes=study.get("notes", ()),
        dropped=[record for record in study.get("tables", ()) if record["kept"] != record["rows"]],
        provenance=inputs.provenance(provenance() if provenance else run.provenance),
        mc_note=MC_NOTE,
        most_failures=MOST_FAILURES,
    )
    (into / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _with_code(text: str) -> Markup:
    """Notes put names between backticks."""
    parts = enumerate(re.split("`([^`]+)`", text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if i % 2 else with_mathematics(part) for i, part in parts
    )


def _leading_rows(table: ShownTable) -> list[int]:
    """Of a long table, the rows that matter most, in their order."""
    rows = range(len(table.columns[0].cells))
    if len(rows) <= LONG_TABLE:
        return list(rows)
    return sorted(sorted(rows, key=(table.ranks or rows).__getitem__)[:SHOWN_ROWS])


def _described(run: Run, output: Output) -> tuple[str, Result]:
    """What was done, and the result that says so. A task that failed may not."""
    task = next((line.task for line in output.lines if line.status != "failed"), output.tasks[0])
    result = run.result(task)
    procedure = result.procedure
    if procedure and output.swept:
        procedure += f" That describes {spelled(task.point)}; summary.csv gives each point's method."
    return procedure, result


def _draw_all(
    run: Run, figures: Sequence[tuple[Output, Figure]], into: Path, mapper: Mapper, processes: int
) -> dict[str, list[pictures.Picture | str]]:
    """By output: each figure's picture, or why it has none."""

    def draw(number: int) -> pictures.Picture | str:
        output, figure = figures[number]
        try:
            stem = f"{file_name(output.name)}/{file_name(figure.name)}"
            return pictures.save(figure, into, stem, run.study.get("plot"))
        except (ValueError, ArithmeticError) as error:
            # Matplotlib cannot draw every axis that `plot` may ask for.
            if not output.option("plot"):
                raise
            return f"`{figure.name}` could not be drawn as `plot` asks. {error}"

    # The largest first, each to the process that has least to do. Writing files costs about two panels.
    costs = [2 + sum(1 + bool(panel.below) for panel in figure.panels if panel) for _, figure in figures]
    shares: list[list[int]] = [[] for _ in range(min(processes, len(figures)))]
    for number in sorted(range(len(figures)), key=lambda number: -costs[number]):
        min(shares, key=lambda share: sum(costs[each] for each in share)).append(number)
    # Once, for all the processes.
    fonts.cut_families()
    found: dict[str, list[pictures.Picture | str]] = {}
    for number, picture in sorted(zip(chain(*shares), mapper(draw, shares), strict=True)):
        found.setdefault(figures[number][0].name, []).append(picture)
    return found


def _section(output: Output, procedure: str, drawn: Sequence[pictures.Picture | str]) -> dict[str, Any]:
    """All that the page says of one output."""
    saved = [each for each in drawn if not isinstance(each, str)]
    concerns = [*attention.concerns(output), *(each for each in drawn if isinstance(each, str))]
    if output.option("plot") and not saved:
        concerns.append("It has no figure, so `plot` has no effect.")
    return {
        "output": output,
        "answers": answers(output),
        "notices": attention.notices(output, MOST_NOTES),
        "misleading": attention.misleading(output),
        "concerns": concerns,
        "procedure": procedure,
        "tables": tabulate(output, MOST_ROWS),
        "failures": attention.failures(output),
        "pictures": saved,
    }


def _owning_up(figure: Figure, output: Output) -> Figure:
    """A figure goes into a paper without its page, so it says if expected values stand in for data."""
    if not (output.is_asimov or output.study.get("blind")):
        return figure
    names = {"data": "Asimov data", "observed": "Asimov data"} if output.is_asimov else BLIND_LABELS

    def renamed(panel: Panel) -> Panel:
        return replace(
            panel, layers=[replace(each, label=names.get(each.label, each.label)) for each in panel.layers]
        )

    note = f" {'The' if output.is_asimov else 'Blind'} data are replaced by their expected values."
    return replace(
        figure, caption=figure.caption + note, panels=[panel and renamed(panel) for panel in figure.panels]
    )


def _figures(run: Run, output: Output, result: Result) -> Iterator[Figure]:
    if not output.swept:
        yield from (
            framed(result.figures(), output.option("plot")) if output.tasks[0].point else result.figures()
        )
        return
    yield from (overall := framed(sweep_figures(output), output.option("plot")))
    each = [run.result(task).figures() for task in output.tasks[:SWEEP_PANELS]]
    counts = accumulate(sum(bool(panel) for figure in own for panel in figure.panels) for own in each)
    fitting = sum(count <= SWEEP_PANELS for count in counts)
    # Beside the plot of the whole sweep, one point is as good a sample as some.
    shown = 1 if overall and fitting < len(output.tasks) else max(fitting, 1)
    for number, (task, own) in enumerate(zip(output.tasks, each[:shown], strict=False), 1):
        for figure in framed(own, None if overall else output.option("plot")):
            caption = f"At {spelled(task.point)} (point {number} of {len(output.tasks)}). {figure.caption}"
            yield replace(figure, name=f"{figure.name}-{number}", caption=caption)
