from collections.abc import Iterator

from pydantic import Field

from inference.study.fields import Alpha, Finite, Formula
from inference.study.formulas import NAMED_STATISTICS
from inference.study.options import VIA, Conflict, FrequentistVia, Under, WithToys, Work


class Test(WithToys):
    """A test of one hypothesis against another."""

    __test__ = False

    h0: Under = Field(description="The null hypothesis: a name, or the values that it fixes, as `{s: 0}`.")
    h1: Under = Field("full", description="The alternative hypothesis.")
    statistic: Formula = Field(
        "likelihood_ratio", description="`likelihood_ratio`, `bayes_factor`, or a formula of observed data."
    )
    alpha: Alpha = Field(0.05, description="Rejects when `p` is at most this: `0.05`, `5%` or `5 sigma`.")
    threshold: Finite | None = Field(None, description="Rejects when the statistic is above this instead.")
    via: FrequentistVia = Field("auto", description=VIA)

    rule = "test"
    hypothesis_keys = ("h0", "h1")
    answers = ("statistic", "p")
    formulas = {"statistic": "statistic"}
    keywords = NAMED_STATISTICS

    def reads_priors(self) -> bool:
        return self.statistic == "bayes_factor"

    def work(self) -> Work:
        return Work(seconds=2.0, fits_per_toy=1)

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.threshold is not None:
            yield from self.ignored(("alpha",), "with a `threshold`", " or `threshold`")
        if self.h0 == self.h1:
            yield "h0", "`h0` and `h1` are the same hypothesis.", "Fix a parameter in `h0`, as in `{s: 0}`."
