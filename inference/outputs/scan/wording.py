from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import flag, having, named, number, unit_of


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "estimate"):
        value = f"{number(line, 'estimate')}{unit_of(output, line)}{flag(line, 'estimate')}"
        yield f"The profile likelihood of {named(output, line.of)} is highest at {value}."


WORDING = Wording(sentences, ("estimate",))
