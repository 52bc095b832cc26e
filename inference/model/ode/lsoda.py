"""The solver for NumPy, which validates, simulates and draws: SciPy's LSODA, on many labels as one system."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning, odeint

from inference.arrays import Array, Floats
from inference.distributions.signature import Trait
from inference.formula.elementwise import ELEMENTWISE
from inference.formula.functions import has
from inference.formula.lines import ARITHMETIC
from inference.formula.tree import Call, Name, Node, Number, calls_in
from inference.model.ode.system import Schedule, Solution, System, limits

# Every label is reported at the times of all that are solved with it.
MOST_TOGETHER = 128
# LSODA's errors add up to more than those of the compiled methods, and its steps are shorter.
STRICTER, TIGHTEST, CALLS_PER_STEP = 100.0, 1e-13, 20
# The absolute tolerance over the relative one, as a share of the largest state.
FLOOR = 1e-9
OPERATORS: dict[str, Callable[..., Array]] = {**ARITHMETIC, "^": pow}


class Unsolved(Exception):
    pass


def solve(system: System, times: Floats, effort: float, inputs: Mapping[str, Array]) -> Solution:
    are_apart = all(
        has(node, Trait.ELEMENTWISE) or node.function == "interp" for node in calls_in(*system.rates)
    )
    inputs = {name: np.asarray(value, float)[()] for name, value in inputs.items()}
    found, width = np.full((len(system.states), *times.shape), np.nan), MOST_TOGETHER if are_apart else 1

    def of(labels: Any) -> dict[str, Array]:
        return {**inputs, **{name: inputs[name][labels] for name in system.by_label}}

    total = 0
    for labels in np.array_split(np.arange(times.shape[1]), -(-times.shape[1] // width)):
        each = [system.schedule(np, of(label), times[:, label]) for label in labels]
        schedule = Schedule(*(np.stack(parts, axis=-1) for parts in zip(*each, strict=True)))
        with suppress(Unsolved):
            values = of(labels if len(labels) > 1 else labels[0])
            found[..., labels], taken = together(system, values, schedule, effort)
            total += taken * len(labels)
    return Solution(found, total)


def together(system: System, values: dict[str, Array], schedule: Schedule, effort: float) -> Solution:
    """LSODA starts afresh after each jump, on a time that runs from 0 to 1 for every label."""
    size, labels = schedule.initial.shape
    tolerance, most_steps = limits(effort, len(schedule.jumps))
    tolerance, most_calls = max(tolerance / STRICTER, TIGHTEST), int(most_steps * CALLS_PER_STEP)
    is_row = np.zeros((len(schedule.jumps), labels), bool)
    np.put_along_axis(is_row, schedule.places, True, axis=0)
    ends = schedule.times[1:]
    bounds = np.vstack([schedule.times[0], ends.T[~is_row.T].reshape(labels, -1).T, ends[-1]])
    jumps = schedule.jumps.transpose(2, 0, 1)[~is_row.T].reshape(labels, -1, size)
    times, pieces = (np.take_along_axis(x, schedule.places, 0) for x in (ends, np.cumsum(~is_row, axis=0)))
    rates, calls = [evaluator(rate, system) for rate in system.rates], count()
    # One label has plain numbers, whose arithmetic is ten times quicker.
    one, least, most = (0, min, max) if labels == 1 else (slice(None), np.minimum, np.maximum)

    def slopes(flat: Floats, share: float, begin: Array, span: Array, low: Array, high: Array) -> Floats:
        if next(calls) > most_calls:
            raise Unsolved
        values[system.time] = least(most(begin + share * span, low), high)
        values.update(zip(system.states, flat.reshape(labels, size)[one].T, strict=True))
        found = np.empty((labels, size))
        for column, rate in enumerate(rates):
            found[one, column] = rate(values) * span
        return found.ravel()

    y, found = schedule.initial.T, np.empty((*times.shape, size))
    for piece, (begin, end) in enumerate(pairwise(bounds)):
        rows, columns = np.nonzero(pieces == piece)
        shares = np.nan_to_num((times - begin) / (end - begin))[rows, columns]
        points, where = np.unique(np.r_[0.0, 1.0, shares], return_inverse=True)
        margin = 8 * np.finfo(float).eps * np.maximum(abs(begin), abs(end))
        frame = tuple(x[one] for x in (begin, end - begin, begin + margin, end - margin))
        # Where all states are zero, the rates tell how large they may grow.
        steepest = np.abs([slopes(y.ravel(), share, *frame) for share in (0, 0.5, 1)]).reshape(3, *y.shape)
        scale = np.where(y.any(axis=1), np.abs(y).max(axis=1), np.nan_to_num(steepest, posinf=0).max((0, 2)))
        floor = tolerance * FLOOR * np.repeat(np.where(scale > 0, scale, FLOOR), size)
        band = {"ml": size - 1, "mu": size - 1} if labels > 1 else {}
        if not np.isfinite(y).all():
            raise Unsolved
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            try:
                path = odeint(
                    slopes, y.ravel(), points, frame, rtol=tolerance, atol=floor, mxstep=most_calls, **band
                )
            except ODEintWarning:
                raise Unsolved from None
        # A state that has died away may end just under zero.
        path = np.where(path > -1e3 * floor, np.abs(path), path).reshape(-1, labels, size)
        found[rows, columns] = path[where[2:], columns]
        y = path[-1] + jumps[:, piece : piece + 1].sum(axis=1)
    return Solution(found.transpose(2, 0, 1), next(calls))


def evaluator(node: Node, system: System) -> Callable[[Mapping[str, Array]], Array]:
    """A formula as a function of the names' values, without the checks that would take most of the time."""
    match node:
        case Number(value):
            number = np.float64(value)
            return lambda values: number
        case Name(name):
            return lambda values: values[name]
        case Call("negative", (a,)):
            inner = evaluator(a, system)
            return lambda values: -inner(values)
        case Call(function, (a, b)) if function in OPERATORS:
            operator, left, right = OPERATORS[function], evaluator(a, system), evaluator(b, system)
            return lambda values: operator(left(values), right(values))
        case Call(function, arguments, ()) if function in ELEMENTWISE:
            build, parts = ELEMENTWISE[function].build, [evaluator(part, system) for part in arguments]
            return lambda values: build(np, *[part(values) for part in parts])
    return lambda values: system.scope(np, values).evaluate(node)
