from collections.abc import Iterator

from inference.report.attention import where
from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import flag, having, number

POOR_FIT = 0.05


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, p in having(lines, "p"):
        verdict = "The model fits the data poorly" if p <= POOR_FIT else "The test finds no misfit"
        dof = f" on {number(line, 'dof')} degrees of freedom" if line.value("dof") is not None else ""
        statistic = f"a statistic of {number(line, 'statistic')}{dof}"
        yield f"{verdict}: p = {number(line, 'p')}{flag(line, 'p')}, from {statistic}."


def misfit(output: Output) -> str:
    lines = [line for line in output.lines if (p := line.value("p")) is not None and p <= POOR_FIT]
    text = "The model that it tests fits poorly, so doubt any result that rests on that model."
    return where(output, lines) + text if lines else ""


WORDING = Wording(sentences, ("p",), concern=misfit)
