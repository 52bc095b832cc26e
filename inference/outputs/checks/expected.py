"""Whether the expected data that `asimov` and `blind` ask for can be found."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from inference.arrays import Floats
from inference.distributions.batch import leaves
from inference.errors import Problem
from inference.model.asimov import lines_without_expectation
from inference.model.constraints import constraints_of
from inference.model.model import Model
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
    if lacking := lines_without_expectation(model, expectation.names):
        cause, remedy = obstacle(model, lacking[0], expectation.names)
        otherwise = "take `planned` data" if expectation.is_blind else "simulate with `power` or `recovery`"
        yield (
            f"No data set stands for the expectation of `{lacking[0]}`: {cause}.",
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


def obstacle(model: Model, name: str, names: Collection[str]) -> tuple[str, str]:
    """Why a line has no expected data, and what would give it some."""
    if model.has_latent:
        return "the model has latent parameters", "Give them constraints in place of lines"
    if name in model.compiler.ragged:
        return "it is a list of events", "Count them in a `histogram` with a `poisson` line"
    if name in model.series:
        return "it reads its own earlier rows", "Write it as one `mvnormal`"
    if read := sorted(set(model.reads(model.lines[name])) & (set(names) - {name})):
        return f"its line reads `{read[0]}`", "Write it without that"
    return "that takes counts, or normal errors of known size", "Fix its spread, count it in a `histogram`"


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
        return [leaf for line in remaining.evaluated(theta) for leaf in leaves(line.distribution)]

    theta, found = nearby(held.example), []
    expected, fitted = expectation.vector(theta), arguments(theta)
    for element in np.flatnonzero(open_)[:MOST_TRIED]:
        moved = np.where(np.arange(len(theta)) == element, nearby(theta), theta)
        matters = not np.array_equal(expectation.vector(moved), expected, equal_nan=True)
        if matters and all(map(np.array_equal, arguments(moved), fitted)):
            found.append(held.layout.names[element])
    return found
