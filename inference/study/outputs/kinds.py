"""Each output kind's options, as the methods see them: lists are lists, and formulas of data are numbers."""

from typing import Literal

from pydantic import BaseModel, Field

from inference.study.outputs.base import Options, Truth, Under, WithOf, WithToys, WithUnder

BayesianVia = Literal["auto", "quadrature", "mcmc", "smc", "nuts", "metropolis", "laplace"]
FrequentistVia = Literal["auto", "exact", "toys", "importance", "asymptotic"]


class Estimate(WithOf, WithUnder, WithToys):
    method: Literal["mle", "map"] = "mle"
    errors: Literal["hessian", "least_squares", "fisher", "bootstrap"] | None = None


class Fisher(WithOf, WithUnder):
    truth: Truth = {}


class Interval(WithOf, WithUnder, WithToys):
    method: Literal[
        "neyman", "central", "cls", "profile", "wald", "bootstrap", "credible", "hdi", "mode_centred"
    ] = "neyman"
    side: Literal["both", "upper", "lower"] = "both"
    level: list[float] = [0.95]
    via: FrequentistVia | BayesianVia = "auto"
    statistic: str | None = None
    ess: int = 4000


class Region(WithOf, WithUnder, WithToys):
    method: Literal["neyman", "profile", "hdi"] = "neyman"
    level: list[float] = [0.95]
    via: FrequentistVia | BayesianVia = "auto"
    ess: int = 4000


class Test(WithToys):
    h0: Under
    h1: Under = "full"
    statistic: str = "likelihood_ratio"
    alpha: float = 0.05
    threshold: float | None = None
    via: FrequentistVia = "auto"


class Adjust(Options):
    tests: list[str]
    method: Literal["holm", "bonferroni", "benjamini_hochberg"] = "holm"
    alpha: float = 0.05


class GoodnessOfFit(WithUnder, WithToys):
    statistic: Literal["deviance", "pearson", "ks", "anderson_darling"] | None = None
    via: Literal["auto", "exact", "toys", "asymptotic"] = "auto"


class Posterior(WithOf, WithUnder):
    via: BayesianVia = "auto"
    ess: int = 4000
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    proposal: dict[str, str] | None = None


class Compare(Options):
    hypotheses: list[str]
    via: Literal["auto", "quadrature", "smc", "laplace"] = "auto"
    precision: float | None = None


class Predictive(WithUnder, WithToys):
    source: Literal["posterior", "prior"] = Field("posterior", alias="from")
    statistics: dict[str, str] = {}
    via: BayesianVia = "auto"
    ess: int = 4000


class Solve(BaseModel):
    path: str = Field(alias="for")
    power: float = 0.8
    between: tuple[float, float]


class Simulation(WithToys):
    truth: Truth = {}


class Power(Simulation):
    test: str
    solve: Solve | None = None
    via: FrequentistVia = "auto"


class Roc(Simulation):
    test: list[str]


class Coverage(Simulation):
    interval: list[str]
    via: Literal["auto", "exact", "toys"] = "auto"


class Recovery(Simulation, WithOf):
    estimate: str | None = None
    estimator: str | None = None


class Calibration(Options):
    posterior: str
    toys: int | None = None


class Simulate(WithUnder):
    truth: Truth = {}
    toys: int = 1
