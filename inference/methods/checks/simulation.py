"""What simulation studies and forecasts need of the model."""

from collections.abc import Iterator, Mapping

import numpy as np

from inference.errors import Problem, nearest
from inference.frequentist.studies.truths import given, left_out, points_of
from inference.methods.checks.checker import Checker
from inference.model.model import Model
from inference.study.outputs import kinds
from inference.study.outputs.base import Options, Under
from inference.study.study import Study

MOST_SIMULATED = 20_000_000
# Of a large grid of truths, about this many are checked.
CHECKED = 50


def problems(checker: Checker, options: Options, models: list[Model]) -> Iterator[Problem]:
    yield from studied(checker, options)
    if isinstance(options, kinds.Power | kinds.Roc):
        models = [checker.model_of(simulated_under(options, checker.study))]
    for model in models if hasattr(options, "truth") else ():
        if problem := next(truth(checker, options, model), None):
            yield problem


def studied(checker: Checker, options: Options) -> Iterator[Problem]:
    """Whether the output that is named can be studied in this way."""
    if isinstance(options, kinds.Power) and options.via == "asymptotic":
        test = checker.study.outputs[options.test]
        assert isinstance(test, kinds.Test)
        if test.statistic != "likelihood_ratio" or checker.pair(test).asymptotic is None:
            cause = f"No asymptotic theory applies to `{options.test}`."
            yield checker.problem("via", cause, "Use `via: auto`.")
    named = [("interval", name) for name in options.interval] if isinstance(options, kinds.Coverage) else []
    if isinstance(options, kinds.Recovery) and options.estimate:
        named = [("estimate", options.estimate)]
    for key, name in named:
        if len(getattr(checker.study.outputs[name], "under", ())) > 1:
            cause = f"`{name}` is under several hypotheses."
            yield checker.problem(key, cause, "Name an output that is under one.")


def truth(checker: Checker, options: Options, model: Model) -> Iterator[Problem]:
    """Only the first problem is meant to be taken, since later checks rest on earlier ones."""
    written, solve = dict(getattr(options, "truth", {})), getattr(options, "solve", None)
    if solve is not None and solve.path.startswith("truth."):
        written[solve.path.removeprefix("truth.")] = [sum(solve.between) / 2]
    positions = model.layout.positions
    for name, values in written.items():
        if name not in positions:
            yield checker.problem("truth", f"There is no parameter `{name}`.", nearest(name, positions))
        elif positions[name][0] >= model.layout.ordinary:
            cause = f"`{name}` is latent, and is drawn anew in each toy."
            yield checker.problem("truth", cause, "Give the parameters of its line.")
        elif values == "prior" and isinstance(options, kinds.Fisher):
            cause = f"A forecast is made at fixed values, so `{name}` cannot be drawn from its prior."
            yield checker.problem("truth", cause, "Give a number or a grid, or use `kind: recovery`.")
    points = points_of(written)
    for point in points[:: max(1, len(points) // CHECKED)]:
        if (missing := left_out(model, point)) and model.planned:
            names = ", ".join(f"`{name}`" for name in missing[:8])
            cause = f"`truth` leaves out {names}, and planned data have no best fit to take instead."
            yield checker.problem("truth", cause, f"Add `{missing[0]}: …` to `truth`.")
        elif not missing and "prior" not in point.values() and solve is None:
            yield from (checker.problem("truth", why, "Choose other values.") for why in flaws(model, point))
    size = options.toys * len(points) * model.rows if isinstance(options, kinds.Simulate) else 0
    if size > MOST_SIMULATED:
        cause = f"That would be {size:,} values, which is over the limit of {MOST_SIMULATED:,}."
        yield checker.problem("toys", cause, "Lower `toys`.")


def flaws(model: Model, point: Mapping[str, float | str]) -> Iterator[str]:
    """Why no toys can be drawn at that truth, where this shows without drawing any."""
    if model.has_latent or model.reads_observed:
        return
    shown = ", ".join(f"{key} = {value:g}" for key, value in point.items())
    for line in model.evaluated(given(model, point).example):
        for condition in line.distribution.conditions():
            if not np.all(condition.holds):
                yield f"The model is undefined at {shown}: for `{line.name}`, {condition.requirement}."


def simulated_under(options: kinds.Power | kinds.Roc, study: Study) -> Under:
    """Where the truth lies: in the tests' alternative if they share one, else in the full study."""
    names = [options.test] if isinstance(options, kinds.Power) else options.test
    alternatives = [test.h1 for name in names if isinstance(test := study.outputs[name], kinds.Test)]
    return alternatives[0] if all(h1 == alternatives[0] for h1 in alternatives) else "full"
