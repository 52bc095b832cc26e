from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from inference.study.fields import Alpha, Finite, Formula
from inference.study.formulas import NAMED_STATISTICS
from inference.study.options import VIA, Conflict, FrequentistVia, Under, WithAsimov, WithToys, Work


class Test(WithAsimov, WithToys):
    """A test of one hypothesis against another."""

    __test__ = False

    h0: Under = Field(description="The null hypothesis: a name, or the values that it fixes, as `{s: 0}`.")
    h1: Under = Field("full", description="The alternative hypothesis.")
    method: Literal["p_value", "cls"] = Field(
        "p_value", description="`cls` excludes a signal, whose value `h0` gives, by CLs in place of `p`."
    )
    statistic: Formula = Field(
        "likelihood_ratio", description="`likelihood_ratio`, `bayes_factor`, or a formula of observed data."
    )
    alpha: Alpha = Field(0.05, description="Rejects when `p` is at most this: `0.05`, `5%` or `5 sigma`.")
    threshold: Finite | None = Field(None, description="Rejects when the statistic is above this instead.")
    via: FrequentistVia = Field("auto", description=VIA)

    rule = "test"
    hypothesis_keys = ("h0", "h1")
    formulas = {"statistic": "statistic"}
    keywords = NAMED_STATISTICS

    @property
    def answers(self) -> tuple[str, ...]:  # type: ignore[override]
        return "statistic", "cls" if self.method == "cls" else "p"

    def reads_priors(self) -> bool:
        return self.statistic == "bayes_factor"

    def work(self) -> Work:
        return Work(seconds=2.0, fits_per_toy=1)

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.method == "cls":
            yield from self.ignored(("threshold",), "with `method: cls`")
            if self.statistic != "likelihood_ratio":
                yield "statistic", "`method: cls` uses the likelihood ratio.", "Remove `statistic`."
        elif self.threshold is not None:
            yield from self.ignored(("alpha",), "with a `threshold`", " or `threshold`")
        if self.h0 == self.h1:
            yield "h0", "`h0` and `h1` are the same hypothesis.", "Fix a parameter in `h0`, as in `{s: 0}`."
