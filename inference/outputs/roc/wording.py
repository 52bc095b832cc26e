from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import at_truth, having, number


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in sorted(having(lines, "auc"), key=lambda pair: -pair[1]):
        yield f"The area under the ROC curve of “{line.of}” is {number(line, 'auc')}{at_truth(line, lines)}."


WORDING = Wording(sentences, ("auc",))
