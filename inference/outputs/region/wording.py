from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, Wording, listed
from inference.report.phrases import flag, having, number


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "area"):
        level = f"{rounding.level(line.level)} " if line.level else ""
        area = f"{number(line, 'area')}{flag(line, 'area')}"
        yield f"The {level}region for {listed(line.of.split(','))} has an area of {area}."


WORDING = Wording(sentences, ("area",))
