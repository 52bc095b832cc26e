from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording, listed
from inference.report.phrases import flag, having, named, number, unit_of


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    parts = []
    for line, _ in having(lines, "estimate"):
        error = f" ± {number(line, 'error')}" if line.value("error") is not None else ""
        value = f"{number(line, 'estimate')}{error}{unit_of(output, line)}{flag(line, 'estimate')}"
        parts.append(f"{named(output, line.of)} = {value}")
    if parts:
        yield f"The best fit has {listed(parts, most=7)}."
    if free := [named(output, line.of) for line in lines if line.of and line.status == "unidentified"]:
        yield f"The data do not determine {listed(free)}."


WORDING = Wording(sentences, ("estimate",))
