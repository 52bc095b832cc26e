import math
from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import flag, having, number
from inference.report.rounding import typeset


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, log in having(lines, "log_bayes_factor"):
        # The error of the logarithm is the factor's relative error.
        digits = 2 if line.mc_error("log_bayes_factor") > 0.003 else 3
        factor = typeset(rounding.from_log10(abs(log) / math.log(10), digits))
        rival, _, first = line.of.rpartition("/")
        better, worse = (rival, first) if log >= 0 else (first, rival)
        doubt = flag(line, "log_bayes_factor")
        yield f"The data favour “{better}” over “{worse}” by a Bayes factor of {factor}{doubt}."
    for line, gain in having(lines, "elpd_difference"):
        rival, _, first = line.of.rpartition("/")
        text, error = number(line, "elpd_difference"), number(line, "elpd_difference_se")
        how = "better" if gain > 0 else "no better"
        yield (
            f"“{rival}” predicts left-out observations {how} than “{first}”: "
            f"the difference in elpd is {text}, with a standard error of {error}."
        )
    if chances := having(lines, "probability"):
        line, chance = max(chances, key=lambda pair: pair[1])
        text = "above 0.999999" if chance > 0.999999 else number(line, "probability")
        yield f"The most probable hypothesis is “{line.of}”, with probability {text}."


WORDING = Wording(sentences, ("log_bayes_factor", "elpd_difference"))
