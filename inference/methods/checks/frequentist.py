"""What frequentist outputs and simulation studies need of the model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from inference.distributions.base import Distribution
from inference.errors import Problem, nearest
from inference.methods.frequentist.hypotheses import Pair
from inference.methods.frequentist.residuals import BY_COUNTS, blindness
from inference.methods.simulation.truths import given, left_out, points_of
from inference.model.build import located, name_of
from inference.model.model import Model, Quantity
from inference.model.ragged import ragged_source
from inference.model.structure import fitted_scale
from inference.study.outputs import kinds
from inference.study.outputs.base import Options, Under
from inference.study.study import Study

MOST_SIMULATED = 20_000_000
MOST_FITTED = 3000


def check(study: Study, name: str, options: Options, model_of: Callable[[Under], Model]) -> list[Problem]:
    return list(Checker(study, name, model_of).problems(options))


@dataclass(frozen=True)
class Checker:
    study: Study
    name: str
    model_of: Callable[[Under], Model]

    def problem(self, key: str, cause: str, remedy: str) -> Problem:
        return self.study.problem(("outputs", self.name, key), cause, remedy)

    def problems(self, options: Options) -> Iterator[Problem]:
        models = [self.model_of(under) for under in getattr(options, "under", ["full"])]
        is_bayesian = getattr(options, "method", "") in kinds.BAYESIAN_METHODS
        if (
            isinstance(
                options, kinds.Posterior | kinds.Compare | kinds.Predictive | kinds.Calibration | kinds.Adjust
            )
            or is_bayesian
        ):
            return
        for model in models:
            yield from self.reported(options, model)
        match options:
            case kinds.Test():
                yield from self.test(options)
            case kinds.Interval(statistic=str(text)):
                yield from self.formula("statistic", text, models[0])
            case kinds.Recovery(estimator=str(text)):
                yield from self.formula("estimator", text, models[0], len(models[0].quantities(options.of)))
            case kinds.GoodnessOfFit():
                for model in models:
                    yield from self.goodness(options, model)
        yield from self.studied(options)
        if hasattr(options, "truth"):
            for model in (
                [self.model_of(self.named_test(options).h1)] if isinstance(options, kinds.Power) else models
            ):
                yield from self.truth(options, model)

    def named_test(self, options: kinds.Power) -> kinds.Test:
        test = self.study.outputs[options.test]
        assert isinstance(test, kinds.Test)
        return test

    def reported(self, options: Options, model: Model) -> Iterator[Problem]:
        if (size := model.layout.ordinary) > MOST_FITTED and not isinstance(options, kinds.Simulate):
            cause = f"The model has {size:,} parameters to fit, which is over the limit of {MOST_FITTED:,}."
            yield self.problem("kind", cause, "Give the many a line in `model`, which makes them latent.")
        if not hasattr(options, "of"):
            return
        with located(self.study, "outputs", self.name, "of"):
            quantities = model.quantities(options.of)
        latent = {block.name for block in model.layout.blocks if block.latent}
        for quantity in quantities:
            if read := latent & set(model.reads(quantity.node)):
                cause = f"`{quantity.parent}` rests on the latent `{min(read)}`, which `{options.kind}` integrates out."
                yield self.problem("of", cause, "Ask a `posterior` for it.")
            elif (
                isinstance(options, kinds.Interval | kinds.Region)
                and not model.free[model.layout.mask(self.parameters_of(quantity, model))].any()
            ):
                yield self.problem(
                    "of",
                    f"`{quantity.name}` cannot vary under `{model.name}`, so it has no interval.",
                    "Leave it out of `of`.",
                )
        if not quantities and not isinstance(options, kinds.Estimate):
            yield self.problem(
                "kind", f"No parameter is free under `{model.name}`.", "Free one, or remove this output."
            )
        if isinstance(options, kinds.Region) and (
            len(quantities) != 2
            or any(q.element is not None and model.layout.integer[q.element] for q in quantities)
        ):
            yield self.problem("of", "A region is of two continuous quantities.", "Write `of: [a, b]`.")
        if (
            isinstance(options, kinds.Estimate)
            and options.errors == "least_squares"
            and fitted_scale(model) is None
        ):
            cause = "`least_squares` errors need one `normal` line whose sigma is a free parameter, or one times constants."
            yield self.problem("errors", cause, "Use `hessian` or `fisher`.")
        if isinstance(options, kinds.Interval) and options.method == "cls":
            for quantity in (q for q in quantities if q.element is not None and model.upper[q.element] <= 0):
                yield self.problem(
                    "of",
                    f"CLs limits a positive signal, and `{quantity.name}` cannot be one.",
                    "Use `side: upper`.",
                )

    def parameters_of(self, quantity: Quantity, model: Model) -> list[str]:
        return (
            [quantity.name]
            if quantity.element is not None
            else [n for n in model.reads(quantity.node) if n in model.layout.positions]
        )

    def formula(self, key: str, text: str, model: Model, size: int = 1) -> Iterator[Problem]:
        with located(self.study, "outputs", self.name, key):
            node = model.parse(text)
            value = model.compile({key: node}).evaluate(np, model.example, model.data)[key]
        read = model.reads(node)
        if free := [
            name
            for name in read
            if name in model.layout.positions and self.study.parameters[name].fixed is None
        ]:
            yield self.problem(
                key,
                f"The {key} reads the parameter `{free[0]}`, which an experiment does not know.",
                "Write it in the data alone.",
            )
        elif not set(read) & set(model.data):
            yield self.problem(
                key,
                f"The {key} reads no observed data, so it is the same in every toy.",
                f"Use {', '.join(f'`{name}`' for name in model.lines if name in model.data)}.",
            )
        elif (
            isinstance(value, Distribution)
            or np.size(value) != size
            or ragged_source(node, model.compiler.ragged, model.compiler.definitions)
        ):
            yield self.problem(
                key,
                f"The {key} must give {size} number{'s' * (size > 1)}.",
                "Reduce the data with `sum`, `mean` or `max`.",
            )

    def test(self, options: kinds.Test) -> Iterator[Problem]:
        pair = Pair(self.model_of(options.h0), self.model_of(options.h1), self.model_of("full"))
        if options.statistic not in ("likelihood_ratio", "bayes_factor"):
            yield from self.formula("statistic", options.statistic, pair.h0)
        if options.statistic == "likelihood_ratio" and pair.nested and not len(pair.tested):
            yield self.problem(
                "h0",
                f"`{name_of(options.h0)}` allows all that `{name_of(options.h1)}` does, so their likelihood ratio is always 1.",
                "Fix or limit a free parameter in `h0`.",
            )
        elif options.via == "asymptotic" and (
            options.statistic != "likelihood_ratio" or pair.asymptotic is None
        ):
            cause = "No asymptotic theory applies: it needs the likelihood ratio of nested hypotheses, no search, and at most one parameter on a limit."
            yield self.problem("via", cause, "Use `via: auto`.")
        for element in np.flatnonzero(pair.searched) if options.statistic == "likelihood_ratio" else ():
            if (
                np.isinf(pair.h1.upper[element] - pair.h1.lower[element])
                and not pair.h1.layout.integer[element]
            ):
                name = pair.h1.layout.block_of(element).name
                cause = f"`{name}` has no effect under `{pair.h0.name}`, so `{self.name}` is a search over it, whose p-value depends on the range searched."
                yield self.study.problem(("parameters", name), cause, f"Give `{name}` a `min` and a `max`.")

    def goodness(self, options: kinds.GoodnessOfFit, model: Model) -> Iterator[Problem]:
        reason = blindness(model)
        if options.statistic in BY_COUNTS and reason:
            cause = f"`{options.statistic}` is blind with {reason}: it says nothing of the fit."
            yield self.problem("statistic", cause, "Use `statistic: anderson_darling`.")
        elif (
            options.via == "asymptotic"
            and (reason or options.statistic not in (None, *BY_COUNTS))
            and (options.statistic != "ks" or model.free.any())
        ):
            yield self.problem(
                "via", "No asymptotic theory applies to this statistic here.", "Use `via: auto`."
            )

    def studied(self, options: Options) -> Iterator[Problem]:
        if isinstance(options, kinds.Power) and options.via == "asymptotic":
            test = self.named_test(options)
            pair = Pair(self.model_of(test.h0), self.model_of(test.h1), self.model_of("full"))
            if test.statistic != "likelihood_ratio" or pair.asymptotic is None:
                yield self.problem(
                    "via", f"No asymptotic theory applies to `{options.test}`.", "Use `via: auto`."
                )
        key, names = (
            ("interval", options.interval)
            if isinstance(options, kinds.Coverage)
            else ("estimate", [getattr(options, "estimate", None)])
        )
        for name in filter(None, names):
            if len(getattr(self.study.outputs[name], "under", ())) > 1:
                yield self.problem(
                    key, f"`{name}` is under several hypotheses.", "Name an output that is under one."
                )

    def truth(self, options: Options, model: Model) -> Iterator[Problem]:
        written, solve = dict(getattr(options, "truth", {})), getattr(options, "solve", None)
        if solve is not None and solve.path.startswith("truth."):
            written[solve.path.removeprefix("truth.")] = [sum(solve.between) / 2]
        for name in written:
            if name not in model.layout.positions:
                yield self.problem(
                    "truth", f"There is no parameter `{name}`.", nearest(name, model.layout.positions)
                )
                return
            if model.layout.positions[name][0] >= model.layout.ordinary:
                yield self.problem(
                    "truth",
                    f"`{name}` is latent, and is drawn anew in each toy.",
                    "Give the parameters of its line.",
                )
                return
        points = points_of(written)
        for point in points[:: max(1, len(points) // 50)]:
            missing = left_out(model, point)
            if missing and model.planned:
                cause = f"`truth` leaves out {', '.join(f'`{name}`' for name in missing[:8])}, and planned data have no best fit to take instead."
                yield self.problem("truth", cause, f"Add `{missing[0]}: …` to `truth`.")
                return
            if not missing and "prior" not in point.values() and solve is None:
                lines = [
                    line
                    for line in model.evaluated(given(model, point).example)
                    if line.name in model.data and not model.has_latent and not model.reads_observed
                ]
                for line, condition in (
                    (line, c) for line in lines for c in line.distribution.conditions() if not np.all(c.holds)
                ):
                    shown = ", ".join(f"{key} = {value:g}" for key, value in point.items())
                    yield self.problem(
                        "truth",
                        f"The model is undefined at {shown}: for `{line.name}`, {condition.requirement}.",
                        "Choose other values.",
                    )
                    return
        if (
            isinstance(options, kinds.Simulate)
            and (size := options.toys * len(points) * model.rows) > MOST_SIMULATED
        ):
            yield self.problem(
                "toys",
                f"That would be {size:,} values, which is over the limit of {MOST_SIMULATED:,}.",
                "Lower `toys`.",
            )
