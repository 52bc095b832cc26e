from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, ResultLine, Wording, grouped, listed
from inference.report.phrases import flag, having, named, number, unit_of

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
    for (of, level), group in grouped(lines, lambda line: (line.of, line.level)).items():
        if not level:
            continue
        first, name, unit = group[0], named(output, of), unit_of(output, group[0])
        what = f"The {rounding.level(level)} {INTERVAL_NAMES.get(first.method, 'confidence')}"
        pieces = [line for line in group if _ends(line)]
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


def _ends(line: ResultLine) -> list[str]:
    return [end for end in ("lower", "upper") if line.value(end) is not None]


def _only_end(line: ResultLine, side: str | None) -> str:
    """Which end to quote if this is a limit, and nothing for a two-sided interval."""
    ends = _ends(line)
    return side if side and side in ends else ends[0] if len(ends) == 1 else ""


WORDING = Wording(sentences, ("upper", "lower"))
