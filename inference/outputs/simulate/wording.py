from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    if all(line.status != "failed" for line in lines):
        yield "The simulated data sets are in this output's folder."


WORDING = Wording(sentences)
