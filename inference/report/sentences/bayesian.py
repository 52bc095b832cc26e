"""Posteriors, comparisons and predictive checks in words."""

import math
from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Output
from inference.report.quantities import number
from inference.report.rounding import percent, typeset
from inference.report.sentences.phrases import Lines, flag, having, named, unit_of


def posterior(output: Output, lines: Lines) -> Iterator[str]:
    for line in lines:
        name, unit = named(output, line.of), unit_of(output, line)
        span = f"90% of it lies between {number(line, 'q05')} and {number(line, 'q95')}"
        if line.value("mean") is not None and line.value("sd") is not None:
            centre = f"mean {number(line, 'mean')} and standard deviation {number(line, 'sd')}{unit}"
            yield f"The posterior of {name} has {centre}{flag(line, 'mean')}; {span}."
        elif line.value("median") is not None:
            centre = f"median {number(line, 'median')}{unit}"
            yield f"The posterior of {name} has {centre}{flag(line, 'median')}; {span}."


def compare(output: Output, lines: Lines) -> Iterator[str]:
    for line, log in having(lines, "log_bayes_factor"):
        # The error of the logarithm is the factor's relative error.
        digits = 2 if line.mc_error("log_bayes_factor") > 0.003 else 3
        factor = typeset(rounding.from_log10(abs(log) / math.log(10), digits))
        rival, _, first = line.of.rpartition("/")
        better, worse = (rival, first) if log >= 0 else (first, rival)
        doubt = flag(line, "log_bayes_factor")
        yield f"The data favour “{better}” over “{worse}” by a Bayes factor of {factor}{doubt}."
    if chances := having(lines, "probability"):
        line, chance = max(chances, key=lambda pair: pair[1])
        text = "above 0.999999" if chance > 0.999999 else number(line, "probability")
        yield f"The most probable hypothesis is “{line.of}”, with probability {text}."


def predictive(output: Output, lines: Lines) -> Iterator[str]:
    for line, p in having(lines, "p"):
        verdict = "typical of" if 0.025 < p < 0.975 else "unusual for"
        share = f"{percent(p)} of them are at least as large{flag(line, 'p')}"
        yield f"The observed value of “{line.of}” is {verdict} the model's predictions: {share}."
    for line, _ in having(lines, "elpd_loo"):
        density = f"{number(line, 'elpd_loo')}{flag(line, 'elpd_loo')}"
        yield f"The leave-one-out log predictive density is {density}."
