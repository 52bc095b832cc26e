from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import at_truth, having, named, number, unit_of


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "bias"):
        unit = unit_of(output, line)
        spread = f"a bias of {number(line, 'bias')}{unit} and a spread of {number(line, 'sd')}{unit}"
        pulls = f"; its pulls have width {number(line, 'pull_sd')}" if line.value("pull_sd") else ""
        yield f"The estimate of {named(output, line.of)} has {spread}{at_truth(line, lines)}{pulls}."


WORDING = Wording(sentences, ("bias", "rmse"), line_each=True)
