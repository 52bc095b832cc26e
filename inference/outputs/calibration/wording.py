from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import having, named, number


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    if ranks := having(lines, "p"):
        line, p = min(ranks, key=lambda pair: pair[1])
        # Bonferroni's bound, since the smallest of several is quoted.
        verdict = "The posterior is miscalibrated" if p * len(ranks) <= 0.01 else "No miscalibration shows"
        subject = f" of {named(output, line.of)}" if line.of else ""
        least = f", the smallest of {len(ranks)}" if len(ranks) > 1 else ""
        yield f"{verdict}: the ranks{subject} are uniform with p = {number(line, 'p')}{least}."


WORDING = Wording(sentences, ("p",))
