from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from inference.study.fields import OneOrList, Text
from inference.study.options import VIA, Conflict, Options, Positive, Work


class Compare(Options):
    """The evidence for hypotheses, and their Bayes factors."""

    hypotheses: OneOrList[Text] = Field(description="The hypotheses; each is set against the first.")
    via: Literal["auto", "quadrature", "smc", "laplace"] = Field("auto", description=VIA)
    precision: Positive | None = Field(
        None, description="The error wanted on each log evidence; by default 0.02."
    )

    rule = "evidence"
    hypothesis_keys = ("hypotheses",)
    answers = ("log_evidence",)

    def work(self) -> Work:
        return Work(sampler_runs=len(self.hypotheses), will_simulate=False)

    def is_bayesian(self) -> bool:
        return True

    def conflicts(self) -> Iterator[Conflict]:
        if self.via == "laplace":
            yield from self.ignored(("precision",), "with `via: laplace`")
