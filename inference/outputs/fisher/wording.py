from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import at_truth, having, named, number, unit_of


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "error"):
        error = f"{number(line, 'error')}{unit_of(output, line)}"
        yield f"The forecast error on {named(output, line.of)} is {error}{at_truth(line, lines)}."


WORDING = Wording(sentences, ("error",))
