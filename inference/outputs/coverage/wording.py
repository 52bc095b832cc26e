from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, ResultLine, Wording
from inference.report.phrases import at_truth, having, share


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    intervals: dict[tuple[str, float | None], list[tuple[ResultLine, float]]] = {}
    for line, rate in having(lines, "coverage"):
        intervals.setdefault((line.of, line.level), []).append((line, rate))
    for (name, level), points in intervals.items():
        line, rate = min(points, key=lambda pair: pair[1])
        worst = f"{'at worst ' * (len(points) > 1)}{share(line, 'coverage')} of experiments"
        short = level and rate + 3 * line.mc_error("coverage") < level - 1e-9
        verdict = f", {'short of' if short else 'for'} a stated {rounding.level(level)}" if level else ""
        yield f"The interval “{name}” covers the true value in {worst}{at_truth(line, lines)}{verdict}."


WORDING = Wording(sentences, ("coverage",), line_each=True, of_intervals=True)
