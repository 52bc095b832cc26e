"""Each output's answer, from the writer for its kind."""

from collections.abc import Callable, Iterator

from inference.report.outputs import Line, Output
from inference.report.sentences import bayesian, frequentist, simulation
from inference.report.sentences.overview import overview
from inference.report.sentences.phrases import Lines, equalities

MOST_CASES = 4
MOST_SUBJECTS = 6
# Their sentences are long and alike, so each gets a line.
LINE_EACH = ("posterior", "coverage", "recovery")
WRITERS: dict[str, Callable[[Output, Lines], Iterator[str]]] = {
    "estimate": frequentist.estimate,
    "fisher": frequentist.fisher,
    "interval": frequentist.interval,
    "region": frequentist.region,
    "test": frequentist.test,
    "adjust": frequentist.adjust,
    "goodness_of_fit": frequentist.goodness_of_fit,
    "posterior": bayesian.posterior,
    "compare": bayesian.compare,
    "predictive": bayesian.predictive,
    "power": simulation.power,
    "roc": simulation.roc,
    "coverage": simulation.coverage,
    "recovery": simulation.recovery,
    "calibration": simulation.calibration,
    "simulate": simulation.simulate,
}


def answers(output: Output) -> list[str]:
    """A paragraph for each sweep point and hypothesis or, where those are many, one for them all."""
    cases: dict[tuple[int, str], list[Line]] = {}
    for line in output.lines:
        cases.setdefault((id(line.task), line.under), []).append(line)
    if len(cases) > MOST_CASES and output.swept:
        return [overview(output)]
    paragraphs = []
    for lines in cases.values():
        sentences = list(WRITERS[output.kind](output, lines)) or [_no_answer(lines)]
        if len(sentences) > MOST_SUBJECTS + 1:
            sentences[MOST_SUBJECTS:] = [f"{len(sentences) - MOST_SUBJECTS:,} more results are tabulated."]
        under = lines[0].under if len(cases) > len(output.tasks) or lines[0].under != "full" else ""
        point = equalities(lines[0].task.point)
        setting = ", ".join(filter(None, (point and f"with {point}", under and f"under “{under}”")))
        if setting:
            paragraphs.append(" ".join([f"{setting[0].upper()}{setting[1:]}:", *sentences]))
        else:
            paragraphs += sentences if output.kind in LINE_EACH else [" ".join(sentences)]
    return paragraphs


def _no_answer(lines: Lines) -> str:
    if any(line.value(quantity) is not None for line in lines for quantity in line.rows):
        return "The results are tabulated below."
    return "There is no trustworthy answer."
