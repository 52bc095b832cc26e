from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, Wording, grouped
from inference.report.phrases import at_truth, having, share


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    intervals = grouped(having(lines, "coverage"), lambda pair: (pair[0].of, pair[0].level))
    for (name, level), points in intervals.items():
        line, rate = min(points, key=lambda pair: pair[1])
        worst = f"{'at worst ' * (len(points) > 1)}{share(line, 'coverage')} of experiments"
        short = level and rate + 3 * line.mc_error("coverage") < level - 1e-9
        verdict = f", {'short of' if short else 'for'} a stated {rounding.level(level)}" if level else ""
        yield f"The interval “{name}” covers the true value in {worst}{at_truth(line, lines)}{verdict}."


WORDING = Wording(sentences, ("coverage",), line_each=True, of_intervals=True)
