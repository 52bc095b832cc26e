from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, ResultLine, Wording, listed
from inference.report.phrases import flag, having, named, unit_of
from inference.report.quantities import number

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


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    intervals: dict[tuple[str, float], list[ResultLine]] = {}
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


def _only_end(line: ResultLine, side: str | None) -> str:
    ends = [end for end in ("lower", "upper") if line.value(end) is not None]
    return side if side and side in ends else ends[0] if len(ends) == 1 else ""


WORDING = Wording(sentences, ("upper", "lower"))
