"""Estimates, intervals and tests in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from inference.report import rounding
from inference.report.attention import POOR_FIT
from inference.report.outputs import Line, Output, listed
from inference.report.quantities import number
from inference.report.rounding import typeset
from inference.report.sentences.phrases import Lines, at_truth, equalities, flag, having, named, unit_of

INTERVAL_NAMES = {
    "cls": "CLs",
    "profile": "profile-likelihood",
    "wald": "Wald",
    "bootstrap": "bootstrap",
    "central": "central confidence",
    "credible": "credible",
    "hdi": "narrowest credible",
    "mode_centred": "mode-centred credible",
}


def estimate(output: Output, lines: Lines) -> Iterator[str]:
    parts = []
    for line, _ in having(lines, "estimate"):
        error = f" ± {number(line, 'error')}" if line.value("error") is not None else ""
        value = f"{number(line, 'estimate')}{error}{unit_of(output, line)}{flag(line, 'estimate')}"
        parts.append(f"{named(output, line.of)} = {value}")
    if parts:
        yield f"The best fit has {listed(parts, most=7)}."
    if free := [named(output, line.of) for line in lines if line.of and line.status == "unidentified"]:
        yield f"The data do not determine {listed(free)}."


def fisher(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "error"):
        error = f"{number(line, 'error')}{unit_of(output, line)}"
        yield f"The forecast error on {named(output, line.of)} is {error}{at_truth(line, lines)}."


def interval(output: Output, lines: Lines) -> Iterator[str]:
    intervals: dict[tuple[str, float], list[Line]] = {}
    for line in lines:
        if line.level:
            intervals.setdefault((line.of, line.level), []).append(line)
    for (of, level), group in intervals.items():
        first, name, unit = group[0], named(output, of), unit_of(output, group[0])
        what = f"The {rounding.level(level)} {INTERVAL_NAMES.get(first.method, 'confidence')}"
        pieces = [
            line for line in group if line.value("lower") is not None or line.value("upper") is not None
        ]
        side = "upper" if first.method == "cls" else output.option("side")
        if first.status == "empty":
            yield f"{what} interval for {name} is empty."
        elif len(pieces) == 1 and (end := _only_end(pieces[0], side)):
            yield f"{what} {end} limit on {name} is {number(pieces[0], end)}{unit}{flag(pieces[0], end)}."
        elif pieces:
            spans = listed([f"from {number(p, 'lower')} to {number(p, 'upper')}" for p in pieces])
            grave = first.status in ("imprecise", "not_converged", "unidentified")
            doubt = f" ({first.status.replace('_', ' ')})" if grave else ""
            yield f"{what} interval for {name} runs {spans}{unit}{doubt}."
        for line, _ in having(group, "expected"):
            band = f"{number(line, 'expected_m1')} to {number(line, 'expected_p1')}"
            median = f"{number(line, 'expected')}{unit}"
            yield f"With no signal, the median limit would be {median} (68% band: {band})."


def _only_end(line: Line, side: str | None) -> str:
    ends = [end for end in ("lower", "upper") if line.value(end) is not None]
    return side if side and side in ends else ends[0] if len(ends) == 1 else ""


def region(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "area"):
        level = f"{rounding.level(line.level)} " if line.level else ""
        area = f"{number(line, 'area')}{flag(line, 'area')}"
        yield f"The {level}region for {listed(line.of.split(','))} has an area of {area}."


def _hypothesis(hypothesis: Any) -> str:
    if isinstance(hypothesis, Mapping):
        return f"The hypothesis {equalities(hypothesis)}"
    return f"The hypothesis “{hypothesis}”" if hypothesis else "The null hypothesis"


def test(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "p"):
        sigma = f", or {number(line, 'z')} sigma" if line.value("z") else ""
        evidence = f"the p-value is {number(line, 'p')}{flag(line, 'p')}{sigma}"
        null, alpha, threshold = _hypothesis(output.option("h0")), *map(output.option, ("alpha", "threshold"))
        rule = f" at alpha = {typeset(rounding.brief(alpha, 3))}" if alpha else ""
        if threshold is not None:
            rule = f", with a statistic of {number(line, 'statistic')} against a threshold of {threshold:g}"
        if (reject := line.value("reject")) is None:
            yield f"{null} could not be decided{rule}: {evidence}."
        else:
            yield f"{null} is {'rejected' if reject else 'not rejected'}{rule}: {evidence}."
        if line.value("p_local") is not None:
            yield (
                f"That allows for the search: at the best position alone, p = {number(line, 'p_local')}"
                f" ({number(line, 'z_local')} sigma); the trials factor is {number(line, 'trials_factor')}."
            )


def adjust(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "p_adjusted"):
        verdict = {None: "is undecided", 0.0: "does not reject", 1.0: "rejects"}[line.value("reject")]
        yield f"After adjustment, the test “{line.of}” {verdict}: adjusted p = {number(line, 'p_adjusted')}."


def goodness_of_fit(output: Output, lines: Lines) -> Iterator[str]:
    for line, p in having(lines, "p"):
        verdict = "The model fits the data poorly" if p <= POOR_FIT else "The test finds no misfit"
        dof = f" on {number(line, 'dof')} degrees of freedom" if line.value("dof") is not None else ""
        statistic = f"a statistic of {number(line, 'statistic')}{dof}"
        yield f"{verdict}: p = {number(line, 'p')}{flag(line, 'p')}, from {statistic}."
