from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from inference.study.fields import OneOrList, Text
from inference.study.options import ESS, VIA, Conflict, Count, Options, Positive, Work


class Compare(Options):
    """The evidence for hypotheses and their Bayes factors, or how well they predict."""

    hypotheses: OneOrList[Text] = Field(description="The hypotheses; each is set against the first.")
    method: Literal["evidence", "loo"] = Field(
        "evidence", description="`loo` compares by leave-one-out prediction."
    )
    via: Literal["auto", "quadrature", "smc", "laplace"] = Field("auto", description=VIA)
    precision: Positive | None = Field(
        None, description="The error wanted on each log evidence; by default 0.02."
    )
    ess: Count = Field(4000, description=f"For `loo`: {ESS[0].lower()}{ESS[1:]}")

    rule = "evidence"
    hypothesis_keys = ("hypotheses",)

    @property
    def answers(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("elpd_loo",) if self.method == "loo" else ("log_evidence",)

    @property
    def weighs_each_event(self) -> bool:
        return self.method == "loo"

    def work(self) -> Work:
        return Work(sampler_runs=len(self.hypotheses), will_simulate=False)

    def is_bayesian(self) -> bool:
        return True

    def conflicts(self) -> Iterator[Conflict]:
        if self.method == "loo":
            yield from self.ignored(("precision",), "with `method: loo`", ", or give `ess`")
            return
        yield from self.ignored(("ess",), "without `method: loo`", ", or give `precision`")
        if self.via == "laplace":
            yield from self.ignored(("precision",), "with `via: laplace`")
