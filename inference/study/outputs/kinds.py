"""Each output kind's options, as the methods see them: lists are lists, and formulas of data are numbers."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from inference.study.fields import (
    Alpha,
    Finite,
    Formula,
    Level,
    OneOrList,
    Probability,
    Section,
    Span,
    Text,
    Whole,
)
from inference.study.outputs.base import (
    TOY_KEYS,
    TRUTH,
    Conflict,
    Count,
    Options,
    Positive,
    Truth,
    Under,
    WithOf,
    WithToys,
    WithUnder,
)

BayesianVia = Literal["auto", "quadrature", "mcmc", "smc", "nuts", "metropolis", "laplace"]
FrequentistVia = Literal["auto", "exact", "toys", "importance", "asymptotic"]
AnyVia = Literal[FrequentistVia, BayesianVia]

BAYESIAN_METHODS = ("credible", "hdi", "mode_centred")
# The ways in which each interval method can be computed.
VIAS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("neyman", "central", "cls"), get_args(FrequentistVia)),
    **dict.fromkeys(("profile", "wald"), ("auto", "asymptotic")),
    "bootstrap": ("auto", "toys"),
    **dict.fromkeys(BAYESIAN_METHODS, get_args(BayesianVia)),
}
VIA = "How it is computed."
ESS = "The effective sample size to reach, where the posterior is sampled."
LEVEL = "A level such as `0.9`, `90%` or `2 sigma`, or a list of them."


class Estimate(WithOf, WithUnder, WithToys):
    """The best fit, with errors and correlations."""

    method: Literal["mle", "map"] = Field(
        "mle", description="The maximum of the likelihood or of the posterior."
    )
    errors: Literal["hessian", "least_squares", "fisher", "bootstrap"] | None = Field(
        None,
        description="By default `hessian`, but `least_squares` for one `normal` line with a fitted scale.",
    )

    def conflicts(self) -> Iterator[Conflict]:
        if self.errors == "bootstrap":
            yield from super().conflicts()
        else:
            yield from self.ignored(TOY_KEYS, "without `errors: bootstrap`")


class Fisher(WithOf, WithUnder):
    """A forecast of errors from the expected information."""

    truth: Truth = Field({}, description=TRUTH)


def method_conflicts(options: "Interval | Region") -> Iterator[Conflict]:
    reason, vias = f"with `method: {options.method}`", VIAS[options.method]
    if options.via not in vias:
        methods = ", ".join(f"`{method}`" for method in VIAS if options.via in VIAS[method])
        remedy = (
            f"Choose `via` from {', '.join(f'`{via}`' for via in vias)}; `{options.via}` goes with {methods}."
        )
        yield "via", f"`via: {options.via}` cannot be used {reason}.", remedy
    if options.method not in BAYESIAN_METHODS:
        yield from options.ignored(("ess",), reason, ", or choose a Bayesian `method`")
    if "toys" in vias:
        yield from WithToys.conflicts(options)
    else:
        yield from options.ignored(TOY_KEYS, f"{reason}, which draws no toys")


class Interval(WithOf, WithUnder, WithToys):
    """A confidence or credible interval, or a limit."""

    method: Literal[
        "neyman", "central", "cls", "profile", "wald", "bootstrap", "credible", "hdi", "mode_centred"
    ] = Field("neyman", description="The last three are Bayesian.")
    # `method` and `side` come before `level`, since a level in sigmas depends on them.
    side: Literal["both", "upper", "lower"] = Field(
        "both", description="Which ends to find; `cls` gives `upper`."
    )
    level: OneOrList[Level] = Field([0.95], description=LEVEL)
    via: AnyVia = Field("auto", description=VIA)
    statistic: Formula | None = Field(
        None, description="For `central`: a formula of the data to order them by."
    )
    ess: Count = Field(4000, description=ESS)

    @model_validator(mode="before")
    @classmethod
    def upper_side_of_cls(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"side": "upper", **keys} if keys.get("method") == "cls" else keys

    def conflicts(self) -> Iterator[Conflict]:
        yield from method_conflicts(self)
        if self.method != "central":
            yield from self.ignored(
                ("statistic",), f"with `method: {self.method}`", ", or use `method: central`"
            )
        if self.method == "cls" and self.side != "upper":
            yield (
                "side",
                "`method: cls` gives an upper limit only.",
                "Remove `side`, or use `method: neyman`.",
            )
        if self.method in ("hdi", "mode_centred") and self.side != "both":
            yield "side", f"`method: {self.method}` has two sides.", "For a limit, use `method: credible`."


class Region(WithOf, WithUnder, WithToys):
    """A confidence or credible region for two quantities."""

    method: Literal["neyman", "profile", "hdi"] = Field("neyman", description="`hdi` is Bayesian.")
    level: OneOrList[Level] = Field([0.95], description=LEVEL)
    via: AnyVia = Field("auto", description=VIA)
    ess: Count = Field(4000, description=ESS)

    def conflicts(self) -> Iterator[Conflict]:
        yield from method_conflicts(self)
        if self.of and len(self.of) > 2:
            yield "of", f"A region is of two quantities, not {len(self.of)}.", "Write `of: [a, b]`."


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

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.threshold is not None:
            yield from self.ignored(("alpha",), "with a `threshold`", " or `threshold`")
        if self.h0 == self.h1:
            yield "h0", "`h0` and `h1` are the same hypothesis.", "Fix a parameter in `h0`, as in `{s: 0}`."


class Adjust(Options):
    """The p-values of several tests, over all sweep points, corrected for their number."""

    tests: OneOrList[Text] = Field(description="The `test` outputs that form the family.")
    method: Literal["holm", "bonferroni", "benjamini_hochberg"] = Field(
        "holm", description="The first two control the family-wise error, the last the false discovery rate."
    )
    alpha: Alpha = Field(0.05, description="Rejects when the adjusted p-value is at most this.")

    def conflicts(self) -> Iterator[Conflict]:
        yield from self.ignored(("sweep",), "on `adjust`, which takes the points of its tests")


class GoodnessOfFit(WithUnder, WithToys):
    """Whether the model describes the data."""

    statistic: Literal["deviance", "pearson", "ks", "anderson_darling"] | None = Field(
        None, description="By default `deviance`, or `anderson_darling` where that is blind."
    )
    via: Literal["auto", "exact", "toys", "asymptotic"] = Field("auto", description=VIA)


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

    def conflicts(self) -> Iterator[Conflict]:
        if self.via != "metropolis":
            yield from self.ignored(("proposal",), "without `via: metropolis`", ", or add `via: metropolis`")
        if self.via in ("quadrature", "laplace"):
            yield from self.ignored(
                ("chains", "draws", "warmup"), f"with `via: {self.via}`", ", or use `via: mcmc`"
            )


class Compare(Options):
    """The evidence for hypotheses, and their Bayes factors."""

    hypotheses: OneOrList[Text] = Field(description="The hypotheses; each is set against the first.")
    via: Literal["auto", "quadrature", "smc", "laplace"] = Field("auto", description=VIA)
    precision: Positive | None = Field(
        None, description="The error wanted on each log evidence; by default 0.02."
    )

    def conflicts(self) -> Iterator[Conflict]:
        if self.via == "laplace":
            yield from self.ignored(("precision",), "with `via: laplace`")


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

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.source == "prior":
            yield from self.ignored(("via", "ess"), "with `from: prior`")
        if not self.statistics:
            yield from self.ignored(TOY_KEYS, "without `statistics`", ", or add `statistics`")


class Solve(Section):
    """The smallest value from which a power stays reached."""

    path: Text = Field(alias="for", description="What to vary: `data.<name>` or `truth.<name>`.")
    power: Probability = Field(0.8, description="The power to reach.")
    between: Span = Field(description="The range to search, as `[low, high]`.")


class Simulation(WithToys):
    truth: Truth = Field({}, description=TRUTH)


class Power(Simulation):
    """How often a test rejects."""

    test: Text = Field(description="The `test` output to study.")
    solve: Solve | None = Field(
        None, description="Finds the sample size, exposure or effect that gives a power."
    )
    via: FrequentistVia = Field("auto", description=VIA)


class Roc(Simulation):
    """Power against size, for one or more tests."""

    test: OneOrList[Text] = Field(description="The `test` outputs to study.")


class Coverage(Simulation):
    """How often intervals hold the true value."""

    interval: OneOrList[Text] = Field(description="The `interval` outputs to study.")
    via: Literal["auto", "exact", "toys"] = Field("auto", description=VIA)


class Recovery(Simulation, WithOf):
    """The bias, spread and pulls of an estimate."""

    estimate: Text | None = Field(None, description="The `estimate` output to study.")
    estimator: Formula | None = Field(None, description="Instead, a formula of the data that estimates `of`.")

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if (self.estimate is None) == (self.estimator is None):
            remedy = "Name an `estimate` output, or give an `estimator` formula with `of`."
            yield "estimator", "A `recovery` takes exactly one of `estimate` and `estimator`.", remedy
        elif self.estimator is not None and self.of is None:
            yield "estimator", "An `estimator` needs `of`.", "Add `of` with the quantity that it estimates."


class Calibration(Options):
    """Whether a posterior ranks true values uniformly, with the truths drawn from the prior."""

    posterior: Text = Field(description="The `posterior` output to study.")
    toys: Count | None = Field(None, description="The number of simulated experiments.")


class Simulate(WithUnder):
    """Simulated data sets, as tables that `data` can read."""

    truth: Truth = Field({}, description=TRUTH)
    toys: Count = Field(1, description="The number of data sets.")


KINDS: dict[str, type[Options]] = {
    "estimate": Estimate,
    "fisher": Fisher,
    "interval": Interval,
    "region": Region,
    "test": Test,
    "adjust": Adjust,
    "goodness_of_fit": GoodnessOfFit,
    "posterior": Posterior,
    "compare": Compare,
    "predictive": Predictive,
    "power": Power,
    "roc": Roc,
    "coverage": Coverage,
    "recovery": Recovery,
    "calibration": Calibration,
    "simulate": Simulate,
}
# The keys that name other outputs, and the kind that those must be.
# With planned data, the other kinds only serve the simulation studies that name them.
WITHOUT_OBSERVATIONS = {"fisher", "power", "roc", "coverage", "recovery", "calibration", "simulate"}
REFERENCES = {
    "test": "test",
    "tests": "test",
    "interval": "interval",
    "estimate": "estimate",
    "posterior": "posterior",
}
