from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from inference.errors import Problem
from inference.study.document import KeyPath
from inference.study.fields import Formula, Whole
from inference.study.options import ESS, VIA, BayesianVia, Conflict, Count, WithOf, WithUnder, Work
from inference.study.values import Values


class Posterior(WithOf, WithUnder):
    """The posterior distribution, with its summaries and diagnostics."""

    via: BayesianVia = Field("auto", description=VIA)
    ess: Count = Field(4000, description=ESS)
    chains: Annotated[Whole, Field(ge=1, le=10_000)] | None = Field(None, description="The number of chains.")
    draws: Annotated[Whole, Field(ge=4, le=10**8)] | None = Field(
        None, description="A fixed number of draws for each chain."
    )
    warmup: Annotated[Whole, Field(ge=0, le=10**8)] | None = Field(
        None, description="The number of tuning steps for each chain, which are not kept."
    )
    proposal: dict[str, Formula] | None = Field(
        None,
        description="For `via: metropolis`: the distribution of each new value, given the current ones.",
    )

    rule = "mcmc"
    defaults_to_poi = False
    answers = ("mean", "sd")
    answers_each_quantity = True
    formulas = {"proposal": "proposal"}

    def work(self) -> Work:
        return Work(sampler_runs=1)

    def problems(self, values: Values, path: KeyPath) -> Iterator[Problem]:
        for parameter in self.proposal or ():
            yield from values.named(parameter, (*path, "proposal", parameter))

    def is_bayesian(self) -> bool:
        return True

    def conflicts(self) -> Iterator[Conflict]:
        if self.via != "metropolis":
            yield from self.ignored(("proposal",), "without `via: metropolis`", ", or add `via: metropolis`")
        if self.via in ("quadrature", "laplace"):
            yield from self.ignored(
                ("chains", "draws", "warmup"), f"with `via: {self.via}`", ", or use `via: mcmc`"
            )
