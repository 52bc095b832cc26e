"""A long sweep in a few sentences."""

from inference.report import rounding
from inference.report.attention import failures
from inference.report.outputs import Line, Output, listed
from inference.report.quantities import HEADLINES, IN_UNITS, heading, number
from inference.report.sentences.phrases import equalities

MOST_RANGES = 4


def overview(output: Output) -> str:
    sentences = [f"It was run at {len(output.tasks):,} settings of {listed(list(output.tasks[0].point))}."]
    if failed := failures(output):
        sentences.append(f"{len(failed):,} of them gave no trustworthy answer.")
    if empty := {id(line.task) for line in output.lines if line.status == "empty"}:
        sentences.append(f"The interval is empty at {len(empty):,} of them.")
    if verdicts := [value for line in output.lines if (value := line.value("reject")) is not None]:
        sentences.append(
            f"The null hypothesis is rejected in {int(sum(verdicts)):,} of {len(verdicts):,} tests."
        )
    series: dict[tuple[str, str, float | None], list[tuple[float, Line]]] = {}
    for line in output.lines:
        for quantity in HEADLINES.get(output.kind, ()):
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
    if output.kind == "interval":
        return f"The {name} end of the {at_level}interval for {output.label(of)}"
    if output.kind != "coverage":
        name = at_level + name
    return f"The {name} of {output.label(of)}" if of else f"The value of {name}"
