"""Whether the expected data that `asimov` and `blind` ask for can be found."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from inference.arrays import Floats
from inference.errors import Problem
from inference.model.constraints import constraints_of
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.truths import undefined_lines
from inference.outputs.expected_data import Expectation

# This many parameters are tried one by one. The fit finds out about any others.
MOST_TRIED = 50


def asimov_problems(checker: Checker, truth: Mapping[str, float]) -> Iterator[Problem]:
    model = checker.model()
    for cause, remedy in faults(Expectation(model, truth, model.lines), "asimov"):
        yield checker.problem("asimov", cause, remedy)


def blind_problems(checker: Checker) -> Iterator[Problem]:
    if (study := checker.study).blind is not None:
        expectation = Expectation(checker.model(), study.blind.truth, study.data.hidden, is_blind=True)
        yield from (study.problem(("blind",), *fault) for fault in faults(expectation, "blind.truth"))


def faults(expectation: Expectation, key: str) -> Iterator[tuple[str, str]]:
    model = expectation.model
    if obstacle := next(expectation.replaced.obstacles(), None):
        name, cause, remedy = obstacle
        otherwise = "take `planned` data" if expectation.is_blind else "simulate with `power` or `recovery`"
        yield (
            f"No data set stands for the expectation of `{name}`: {cause}.",
            f"{remedy}, or {otherwise}.",
        )
    elif missing := undetermined(expectation):
        names = ", ".join(f"`{name}`" for name in missing[:8])
        yield (
            f"`{key}` leaves out {names}, which no line with real data determines.",
            f"Add `{missing[0]}: …` to it.",
        )
    elif not expectation.held.free.any():
        yield from ((cause, "Choose other values.") for cause in undefined_lines(model, expectation.truth))


def undetermined(expectation: Expectation) -> list[str]:
    """The parameters that move the expected data, but none of the lines that are fitted."""
    held, remaining = expectation.held, expectation.remaining
    if remaining is held:
        return []
    constraints = constraints_of(remaining)
    open_ = held.free & ~constraints.is_constrained
    rng = np.random.default_rng(0)

    def nearby(theta: Floats) -> Floats:
        room = np.where(held.upper - theta > theta - held.lower, held.upper, held.lower) - theta
        return np.asarray(theta + rng.uniform(0.01, 0.02, len(theta)) * np.clip(room, -1, 1))

    def arguments(theta: Floats) -> list[Floats]:
        return [
            expectation.arguments(theta, names) for names in (expectation.replaced.names, expectation.fitted)
        ]

    theta, found = nearby(held.example), []
    before = arguments(theta)
    for element in np.flatnonzero(open_[: held.layout.ordinary])[:MOST_TRIED]:
        moved = np.where(np.arange(len(theta)) == element, nearby(theta), theta)
        is_idle, is_unseen = map(partial(np.array_equal, equal_nan=True), arguments(moved), before)
        if is_unseen and not is_idle:
            found.append(held.layout.names[element])
    return found
