from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import flag, having, number
from inference.report.rounding import percent


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, p in having(lines, "p"):
        verdict = "typical of" if 0.025 < p < 0.975 else "unusual for"
        share = f"{percent(p)} of them are at least as large{flag(line, 'p')}"
        yield f"The observed value of “{line.of}” is {verdict} the model's predictions: {share}."
    for line, _ in having(lines, "elpd_loo"):
        density = f"{number(line, 'elpd_loo')}{flag(line, 'elpd_loo')}"
        yield f"The leave-one-out log predictive density is {density}."


WORDING = Wording(sentences, ("p", "elpd_loo"))
