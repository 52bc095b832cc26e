"""Each output's answer in words: from its kind's wording or, for a long sweep, as an overview."""

from inference.report import rounding
from inference.report.attention import failures
from inference.report.outputs import Lines, Output, ResultLine, grouped, listed, setting_name
from inference.report.phrases import equalities, number
from inference.report.quantities import ENDS, IN_UNITS, heading

MOST_CASES = 4
MOST_SUBJECTS = 6
MOST_RANGES = 4
ASIMOV = "This is what is expected: Asimov data stand in for the real ones. "


def answers(output: Output) -> list[str]:
    """A paragraph for each sweep point and hypothesis or, where those are many, one for them all."""
    excluded: list[str] = []
    if output.is_search:
        from inference.report.exclusion import exclusion_sentences

        excluded += exclusion_sentences(output)
    first, *others = [*excluded, *_answers(output)] or [""]
    return [f"{ASIMOV * output.is_asimov}{first}", *others]


def _answers(output: Output) -> list[str]:
    cases = grouped(output.lines, lambda line: (id(line.task), line.under))
    if len(cases) > MOST_CASES and output.swept:
        return [overview(output)]
    paragraphs = []
    for lines in cases.values():
        sentences = list(output.wording.sentences(output, lines)) or [_no_answer(lines)]
        if len(sentences) > MOST_SUBJECTS + 1:
            sentences[MOST_SUBJECTS:] = [f"{len(sentences) - MOST_SUBJECTS:,} more results are tabulated."]
        under = lines[0].under if len(cases) > len(output.tasks) or lines[0].under != "full" else ""
        point = equalities(lines[0].task.point)
        setting = ", ".join(filter(None, (point and f"with {point}", under and f"under “{under}”")))
        if setting:
            paragraphs.append(" ".join([f"{setting[0].upper()}{setting[1:]}:", *sentences]))
        else:
            paragraphs += sentences if output.wording.line_each else [" ".join(sentences)]
    return paragraphs


def _no_answer(lines: Lines) -> str:
    if any(line.value(quantity) is not None for line in lines for quantity in line.rows):
        return "The results are tabulated below."
    return "There is no trustworthy answer."


def overview(output: Output) -> str:
    swept = listed(list(map(setting_name, output.tasks[0].point)))
    sentences = [f"It was run at {len(output.tasks):,} settings of {swept}."]
    if failed := failures(output):
        sentences.append(f"{len(failed):,} of them gave no trustworthy answer.")
    suspects = output.lines if output.has_status("empty") else ()
    if empty := {id(line.task) for line in suspects if line.status == "empty"}:
        sentences.append(f"The interval is empty at {len(empty):,} of them.")
    if verdicts := [value for line in output.lines if (value := line.value("reject")) is not None]:
        rejected = int(sum(verdicts))
        sentences.append(f"The null hypothesis is rejected in {rejected:,} of {len(verdicts):,} tests.")
    series: dict[tuple[str, str, float | None], list[tuple[float, ResultLine]]] = {}
    for line in output.lines:
        for quantity in output.wording.headlines:
            if (value := line.value(quantity)) is not None:
                series.setdefault((quantity, line.of, line.level), []).append((value, line))
    for (quantity, of, level), points in list(series.items())[:MOST_RANGES]:
        (low, least), (high, most) = (pick(points, key=lambda pair: pair[0]) for pick in (min, max))
        subject = _subject(output, quantity, of, level)
        unit = f" {output.unit(of)}" if quantity in IN_UNITS and output.unit(of) else ""
        if low == high:
            sentences.append(f"{subject} is {number(least, quantity)}{unit} throughout.")
        else:
            ends = [f"{number(line, quantity)}{unit} ({equalities(line.settings)})" for line in (least, most)]
            sentences.append(f"{subject} runs from {ends[0]} to {ends[1]}.")
    return " ".join(sentences)


def _subject(output: Output, quantity: str, of: str, level: float | None) -> str:
    name, at_level = heading(quantity), f"{rounding.level(level)} " if level else ""
    if quantity in ENDS:
        return f"The {name} end of the {at_level}interval for {output.label(of)}"
    if not output.wording.of_intervals:
        name = at_level + name
    return f"The {name} of {output.label(of)}" if of else f"The value of {name}"
