"""What simulation studies and forecasts need of the model."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from inference.errors import Problem, nearest
from inference.frequentist.studies.truths import as_measured, left_out, points_of
from inference.model.model import Model
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import improper_draws, usable_prior
from inference.study.options import Truth, Under

# Of a large grid of truths, about this many are checked.
CHECKED = 50


def several_hypotheses(checker: Checker, key: str, name: str) -> Iterator[Problem]:
    if len(getattr(checker.study.outputs[name], "under", ())) > 1:
        cause = f"`{name}` is under several hypotheses."
        yield checker.problem(key, cause, "Name an output that is under one.")


def truth_problems(
    checker: Checker, truth: Truth, under: Under = "full", is_final: bool = True
) -> Iterator[Problem]:
    """Whether toys can be drawn at each truth. `is_final` is false if `solve` will vary it or the data."""
    # Each of these checks rests on those before it.
    yield from islice(value_problems(checker, truth, checker.model(under), is_final), 1)
    if drawn := [name.partition("[")[0] for name, values in truth.items() if values == "prior"]:
        yield from improper_draws(checker, under, usable_prior(checker, under, only=drawn), drawn)


def value_problems(checker: Checker, truth: Truth, model: Model, is_final: bool) -> Iterator[Problem]:
    positions = model.layout.positions
    for name in truth:
        if name not in positions:
            yield checker.problem("truth", f"There is no parameter `{name}`.", nearest(name, positions))
        elif positions[name][0] >= model.layout.ordinary:
            cause = f"`{name}` is latent, and is drawn anew in each toy."
            yield checker.problem("truth", cause, "Give the parameters of its line.")
    points = points_of(truth)
    for point in points[:: max(1, len(points) // CHECKED)]:
        if (missing := left_out(model, point)) and model.planned:
            names = ", ".join(f"`{name}`" for name in missing[:8])
            cause = f"`truth` leaves out {names}, and planned data have no best fit to take instead."
            yield checker.problem("truth", cause, f"Add `{missing[0]}: …` to `truth`.")
        elif not missing and "prior" not in point.values() and is_final:
            for cause in undefined_lines(model, point):
                yield checker.problem("truth", cause, "Choose other values.")


def undefined_lines(model: Model, point: Mapping[str, float | str]) -> Iterator[str]:
    """Why no toys can be drawn at that truth, where this shows without drawing any."""
    if model.has_latent or model.reads_observed:
        return
    shown = ", ".join(f"{key} = {value:g}" for key, value in point.items())
    for line in model.evaluated(as_measured(model, point).example):
        for condition in line.distribution.conditions():
            if not np.all(condition.holds):
                yield f"The model is undefined at {shown}: for `{line.name}`, {condition.requirement}."
