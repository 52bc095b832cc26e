from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import having, number


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "p_adjusted"):
        verdict = {None: "is undecided", 0.0: "does not reject", 1.0: "rejects"}[line.value("reject")]
        yield f"After adjustment, the test “{line.of}” {verdict}: adjusted p = {number(line, 'p_adjusted')}."


WORDING = Wording(sentences, ("p_adjusted",))
