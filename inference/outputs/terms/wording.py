from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording, listed
from inference.report.phrases import flag, having, number


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    tested = sorted(having(lines, "p"), key=lambda pair: pair[1])
    if parts := [f"{number(line, 'p')}{flag(line, 'p')} for {line.of}" for line, _ in tested]:
        yield f"With each term dropped in turn, the p-value is {listed(parts, most=6)}."


WORDING = Wording(sentences, ("p",))
