"""What an output that reads priors needs of them."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from inference.distributions.base import Distribution
from inference.errors import InvalidStudy, Problem
from inference.methods.bayes.wanted import read_by, wanted
from inference.model.build import located, name_of, place_of
from inference.model.model import Model
from inference.model.priors import Prior, PriorError, build_prior
from inference.study.outputs import kinds
from inference.study.outputs.base import Options, Under
from inference.study.study import Study

MOST_DRAWN = 200_000_000
PROPER = "a proper prior, such as `normal(0, 10)`, or finite limits"


def check(study: Study, name: str, options: Options, model_of: Callable[[Under], Model]) -> list[Problem]:
    return list(Checker(study, name, model_of).problems(options))


class Checker:
    def __init__(self, study: Study, name: str, model_of: Callable[[Under], Model]) -> None:
        self.study, self.name, self.model_of = study, name, model_of

    def problem(self, cause: str, remedy: str, *keys: str) -> Problem:
        return self.study.problem(("outputs", self.name, *keys), cause, remedy)

    def problems(self, options: Options) -> Iterator[Problem]:
        unders: list[Under] = getattr(options, "under", ["full"])
        drawn = [name for name, value in getattr(options, "truth", {}).items() if isinstance(value, str)]
        for under in unders if drawn else ():
            parents = [name.partition("[")[0] for name in drawn]
            yield from self.drawable(under, self.prior(under, only=parents, needed=parents), parents)
        match options:
            case kinds.Compare():
                yield from self.comparison(options)
            case kinds.Test(statistic="bayes_factor"):
                self.prior(options.h0)
                self.prior(options.h1)
            case kinds.Estimate(method="map"):
                for under in unders:
                    self.prior(under)
            case kinds.Calibration():
                for under in getattr(self.study.outputs[options.posterior], "under", ()):
                    yield from self.drawable(under, prior := self.prior(under), prior.names(prior.varies))
            case kinds.Predictive():
                for under in unders:
                    yield from self.prediction(options, under)
            case kinds.Posterior() | kinds.Interval() | kinds.Region():
                is_bayesian = isinstance(options, kinds.Posterior) or options.method in kinds.BAYESIAN_METHODS
                for under in unders if is_bayesian else ():
                    yield from self.posterior(options, under)

    def prior(
        self,
        under: Under,
        also: Collection[str] = (),
        only: Collection[str] | None = None,
        needed: Collection[str] | None = None,
    ) -> Prior:
        """Raises InvalidStudy unless every parameter that is needed has a prior that can be used."""
        model = self.model_of(under)
        for name in (name for name in model.priors if name in model.lines):
            cause = f"`{name}` has a line in `model`, which is its prior already."
            raise InvalidStudy(
                self.study.problem(
                    place_of(self.study, under, "priors", name), cause, "Remove one of the two."
                )
            )
        try:
            prior = build_prior(model, also, only)
        except PriorError as error:
            place = place_of(
                self.study, under, "model" if error.parameter in model.lines else "priors", error.parameter
            )
            raise InvalidStudy(self.study.problem(place, error.cause, error.remedy)) from None
        if missing := [name for name in prior.names(prior.missing) if needed is None or name in needed]:
            where = "" if under == "full" else f" under `{name_of(under)}`"
            cause = f"`{self.name}` needs a prior for {listed(missing)}{where}; none is assumed."
            raise InvalidStudy(
                self.problem(
                    cause,
                    f"Add a line to `priors`, such as `{missing[0]}: normal(0, 10)` or `{missing[0]}: flat`.",
                )
            )
        return prior

    def drawable(self, under: Under, prior: Prior, names: Collection[str]) -> Iterator[Problem]:
        for name in (name for name in prior.names(prior.improper) if name in names):
            cause = f"`{self.name}` draws `{name}` from its prior, which is improper."
            yield self.study.problem(
                place_of(self.study, under, "priors", name), cause, f"Give `{name}` {PROPER}."
            )

    def posterior(
        self, options: kinds.Posterior | kinds.Interval | kinds.Region, under: Under
    ) -> Iterator[Problem]:
        model = self.model_of(under)
        stored = max((getattr(options, "draws", 0) or 0) * (getattr(options, "chains", 0) or 32), options.ess)
        if max(stored, 32 * (getattr(options, "warmup", 0) or 0)) * len(model.lower) > MOST_DRAWN:
            cause = f"That many draws would be over the limit of {MOST_DRAWN:,} numbers."
            yield self.problem(cause, "Lower `ess`, `draws`, `warmup` or `chains`.")
            return
        self.prior(under)
        quantities = wanted(model, options)
        prior = self.prior(under, read_by(model, quantities))
        yield from self.method(options.via, model, prior)
        if not any(wanted(self.model_of(each), options) for each in options.under):
            yield self.problem(
                f"No parameter is free under `{model.name}`.",
                "Free one, give a proper prior to one that has no effect, or remove this output.",
            )
        elif isinstance(options, kinds.Region) and len(quantities) != 2:
            yield self.problem(
                f"A region is of two quantities, not {len(quantities)}.", "Write `of: [a, b]`."
            )
        if isinstance(options, kinds.Posterior):
            yield from self.proposal(options, model)

    def method(self, via: str, model: Model, prior: Prior) -> Iterator[Problem]:
        whole = prior.varies & model.layout.integer
        if via == "quadrature" and (size := np.sum(prior.varies & ~whole)) > 2:
            cause = f"Quadrature is for one or two continuous parameters, and this model has {size}."
            yield self.problem(cause, "Remove `via`.", "via")
        if via == "laplace" and whole.any():
            cause = (
                "Laplace's approximation does not apply to whole numbers, such as "
                f"{listed(prior.names(whole))}."
            )
            yield self.problem(cause, "Remove `via`.", "via")

    def proposal(self, options: kinds.Posterior, model: Model) -> Iterator[Problem]:
        blocks = {block.name: block for block in model.layout.blocks}
        for name, text in (options.proposal or {}).items():
            if name not in blocks:
                yield self.problem(
                    f"`{name}` is not a whole parameter.", "Propose all of its elements.", "proposal", name
                )
                continue
            if not (model.lower < model.upper)[blocks[name].span].any():
                yield self.problem(
                    f"`{name}` is fixed, so nothing is proposed.", "Remove it.", "proposal", name
                )
                continue
            with located(self.study, "outputs", self.name, "proposal", name):
                value = model.compile({name: model.parse(text)}).evaluate(np, model.example, model.data)[name]
            if not isinstance(value, Distribution) or value.shape not in ((), (blocks[name].size,)):
                cause = f"The proposal for `{name}` is not a distribution of its shape."
                yield self.problem(cause, f"Write it as `normal({name}, 0.5)`.", "proposal", name)
            elif value.discrete != blocks[name].integer:
                cause = (
                    f"The proposal for `{name}` must be "
                    f"{'discrete' if blocks[name].integer else 'continuous'}, as it is."
                )
                remedy = (
                    f"Try `discrete_uniform({name} - 2, {name} + 2)`."
                    if blocks[name].integer
                    else f"Try `normal({name}, 0.5)`."
                )
                yield self.problem(cause, remedy, "proposal", name)

    def prediction(self, options: kinds.Predictive, under: Under) -> Iterator[Problem]:
        model, read = self.model_of(under), []
        for name, text in options.statistics.items():
            with located(self.study, "outputs", self.name, "statistics", name):
                node = model.parse(text)
                value = model.compile({name: node}).evaluate(np, model.example, model.data)[name]
            read += model.reads(node)
            if (
                isinstance(value, Distribution)
                or np.size(value) != 1
                or not set(model.reads(node)) & set(model.data)
            ):
                cause = f"The statistic `{name}` is not one number computed from observed data."
                yield self.problem(
                    cause, "Reduce the data with `mean`, `sd`, `min`, `max` or `sum`.", "statistics", name
                )
        prior = self.prior(under, read)
        if options.source == "prior":
            yield from self.drawable(under, prior, prior.names(prior.varies))
        yield from self.method(options.via, model, prior)

    def comparison(self, options: kinds.Compare) -> Iterator[Problem]:
        models, priors = (
            [self.model_of(h) for h in options.hypotheses],
            [self.prior(h) for h in options.hypotheses],
        )
        first = models[0]
        alike = all(
            m.lines == first.lines and m.compiler.definitions == first.compiler.definitions for m in models
        )
        for under, model, prior in zip(options.hypotheses, models, priors, strict=True):
            yield from self.method(options.via, model, prior)
            for name in prior.names(prior.improper):
                span = model.layout.positions[name]
                cancels = alike and len(models) > 1
                for other in priors:
                    ends = zip(*((p.improper, p.lower, p.upper) for p in (prior, other)), strict=True)
                    cancels = cancels and all(np.array_equal(a[span], b[span]) for a, b in ends)
                if not (cancels and all(m.priors[name] == model.priors[name] for m in models)):
                    yield self.study.problem(
                        place_of(self.study, under, "priors", name),
                        f"The prior of `{name}` is improper, so the evidence in `{self.name}` would hold an "
                        "arbitrary constant. That cancels only if every hypothesis shares the parameter, "
                        "its prior and the model.",
                        f"Give `{name}` {PROPER}.",
                    )


def listed(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
