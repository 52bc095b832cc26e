from collections.abc import Iterator, Mapping
from typing import Any

from inference.report import rounding
from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import equalities, flag, having, number
from inference.report.rounding import typeset


def _hypothesis(hypothesis: Any) -> str:
    if isinstance(hypothesis, Mapping):
        return f"The hypothesis {equalities(hypothesis)}"
    return f"The hypothesis “{hypothesis}”" if hypothesis else "The null hypothesis"


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "cls"):
        reject = line.value("reject")
        verdict = "could not be decided" if reject is None else "is excluded" if reject else "is not excluded"
        level = f" at {rounding.level(1 - alpha)} confidence" if (alpha := output.option("alpha")) else ""
        cls = f"CLs is {number(line, 'cls')}{flag(line, 'cls')}"
        yield f"{_hypothesis(output.option('h0'))} {verdict}{level}: {cls}."
        if line.value("expected") is not None:
            band = f"{number(line, 'expected_m1')} to {number(line, 'expected_p1')}"
            yield f"With no signal, the median CLs would be {number(line, 'expected')} (68% band: {band})."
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


WORDING = Wording(sentences, ("p", "z", "cls"))
