"""Simulation studies in words."""

from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Line, Output, listed
from inference.report.quantities import number
from inference.report.rounding import percent
from inference.report.sentences.phrases import Lines, at_truth, flag, having, named, unit_of


def _share(line: Line, quantity: str) -> str:
    value, mc_error = line.value(quantity) or 0.0, line.mc_error(quantity)
    if not mc_error or not value:
        return percent(value) + flag(line, quantity)
    place = max(rounding.last_place(100 * mc_error, 1), rounding.share_place(value) + 2)
    place = min(place, rounding.last_place(100 * value, 1))
    return f"{rounding.at_place(100 * value, place)}%{flag(line, quantity)}"


def power(output: Output, lines: Lines) -> Iterator[str]:
    solve = output.option("solve")
    for line, _ in having(lines, "required"):
        aim = f"A power of {rounding.level(solve['power'])}" if solve else "The wanted power"
        name = solve["for"].partition(".")[2] if solve else ""
        needed = f"{named(output, name)} = " if name else "a value of "
        value = f"{number(line, 'required')} {output.unit(name)}".rstrip()
        yield f"{aim} needs {needed}{value}{at_truth(line)}{flag(line, 'required')}."
    points = sorted(having(lines, "power"), key=lambda pair: pair[1])
    among = [line for line, _ in points]
    texts = [f"{_share(line, 'power')}{at_truth(line, among)}" for line in among]
    if len(points) > 2:
        yield f"The chance that the test rejects runs from {texts[0]} to {texts[-1]}."
        if 0 < (weak := sum(power < 0.8 for _, power in points)) < len(points):
            yield f"Of the truths tried, the first to reach 80% gives {texts[weak]}."
    elif points:
        yield f"The chance that the test rejects is {listed(texts)}."
    if sizes := having(lines, "size"):
        line, _ = max(sizes, key=lambda pair: pair[1])
        share = f"{'about' if line.mc_error('size') else 'up to'} {_share(line, 'size')}"
        yield f"When the null hypothesis is true, it rejects in {share} of experiments."


def roc(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in sorted(having(lines, "auc"), key=lambda pair: -pair[1]):
        yield f"The area under the ROC curve of “{line.of}” is {number(line, 'auc')}{at_truth(line, lines)}."


def coverage(output: Output, lines: Lines) -> Iterator[str]:
    intervals: dict[tuple[str, float | None], list[tuple[Line, float]]] = {}
    for line, share in having(lines, "coverage"):
        intervals.setdefault((line.of, line.level), []).append((line, share))
    for (name, level), points in intervals.items():
        line, share = min(points, key=lambda pair: pair[1])
        worst = f"{'at worst ' * (len(points) > 1)}{_share(line, 'coverage')} of experiments"
        short = level and share + 3 * line.mc_error("coverage") < level - 1e-9
        verdict = f", {'short of' if short else 'for'} a stated {rounding.level(level)}" if level else ""
        yield f"The interval “{name}” covers the true value in {worst}{at_truth(line, lines)}{verdict}."


def recovery(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "bias"):
        unit = unit_of(output, line)
        spread = f"a bias of {number(line, 'bias')}{unit} and a spread of {number(line, 'sd')}{unit}"
        pulls = f"; its pulls have width {number(line, 'pull_sd')}" if line.value("pull_sd") else ""
        yield f"The estimate of {named(output, line.of)} has {spread}{at_truth(line, lines)}{pulls}."


def calibration(output: Output, lines: Lines) -> Iterator[str]:
    if ranks := having(lines, "p"):
        line, p = min(ranks, key=lambda pair: pair[1])
        # Bonferroni's bound, since the smallest of several is quoted.
        verdict = "The posterior is miscalibrated" if p * len(ranks) <= 0.01 else "No miscalibration shows"
        subject = f" of {named(output, line.of)}" if line.of else ""
        least = f", the smallest of {len(ranks)}" if len(ranks) > 1 else ""
        yield f"{verdict}: the ranks{subject} are uniform with p = {number(line, 'p')}{least}."


def simulate(output: Output, lines: Lines) -> Iterator[str]:
    if all(line.status != "failed" for line in lines):
        yield "The simulated data sets are in this output's folder."
