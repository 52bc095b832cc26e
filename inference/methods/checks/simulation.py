"""What simulation studies and forecasts need of the model."""

from collections.abc import Iterator

import numpy as np

from inference.errors import Problem, nearest
from inference.methods.checks.checker import Checker
from inference.methods.simulation.truths import given, left_out, points_of
from inference.model.model import Model
from inference.study.outputs import kinds
from inference.study.outputs.base import Options

MOST_SIMULATED = 20_000_000


def problems(checker: Checker, options: Options, models: list[Model]) -> Iterator[Problem]:
    yield from studied(checker, options)
    if isinstance(options, kinds.Power):
        models = [checker.model_of(named_test(checker, options).h1)]
    for model in models if hasattr(options, "truth") else ():
        yield from truth(checker, options, model)


def named_test(checker: Checker, options: kinds.Power) -> kinds.Test:
    test = checker.study.outputs[options.test]
    assert isinstance(test, kinds.Test)
    return test


def studied(checker: Checker, options: Options) -> Iterator[Problem]:
    if isinstance(options, kinds.Power) and options.via == "asymptotic":
        test = named_test(checker, options)
        pair = checker.pair(test)
        if test.statistic != "likelihood_ratio" or pair.asymptotic is None:
            yield checker.problem(
                "via", f"No asymptotic theory applies to `{options.test}`.", "Use `via: auto`."
            )
    key, names = (
        ("interval", options.interval)
        if isinstance(options, kinds.Coverage)
        else ("estimate", [getattr(options, "estimate", None)])
    )
    for name in filter(None, names):
        if len(getattr(checker.study.outputs[name], "under", ())) > 1:
            yield checker.problem(
                key, f"`{name}` is under several hypotheses.", "Name an output that is under one."
            )


def truth(checker: Checker, options: Options, model: Model) -> Iterator[Problem]:
    written, solve = dict(getattr(options, "truth", {})), getattr(options, "solve", None)
    if solve is not None and solve.path.startswith("truth."):
        written[solve.path.removeprefix("truth.")] = [sum(solve.between) / 2]
    for name in written:
        if name not in model.layout.positions:
            yield checker.problem(
                "truth", f"There is no parameter `{name}`.", nearest(name, model.layout.positions)
            )
            return
        if model.layout.positions[name][0] >= model.layout.ordinary:
            yield checker.problem(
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
            yield checker.problem("truth", cause, f"Add `{missing[0]}: …` to `truth`.")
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
                yield checker.problem(
                    "truth",
                    f"The model is undefined at {shown}: for `{line.name}`, {condition.requirement}.",
                    "Choose other values.",
                )
                return
    if (
        isinstance(options, kinds.Simulate)
        and (size := options.toys * len(points) * model.rows) > MOST_SIMULATED
    ):
        yield checker.problem(
            "toys",
            f"That would be {size:,} values, which is over the limit of {MOST_SIMULATED:,}.",
            "Lower `toys`.",
        )
