from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from inference.study.fields import Formula
from inference.study.options import ESS, TOY_KEYS, BayesianVia, Conflict, Count, WithToys, WithUnder, Work


class Predictive(WithUnder, WithToys):
    """Data replicated from the posterior or the prior, set against those observed."""

    source: Literal["posterior", "prior"] = Field(
        "posterior", alias="from", description="Where the parameters are drawn from."
    )
    statistics: dict[str, Formula] = Field(
        {}, description="Named formulas of the data, each given a p-value."
    )
    via: BayesianVia = Field("auto", description="How the posterior is computed.")
    ess: Count = Field(4000, description=ESS)

    rule = "mcmc"
    formulas = {"statistics": "check"}

    def work(self) -> Work:
        return Work(sampler_runs=int(self.source == "posterior"))

    def is_bayesian(self) -> bool:
        return True

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.source == "prior":
            yield from self.ignored(("via", "ess"), "with `from: prior`")
        if not self.statistics:
            yield from self.ignored(TOY_KEYS, "without `statistics`", ", or add `statistics`")
