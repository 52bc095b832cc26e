"""The solver for NumPy, which validates, simulates and draws: the matrix exponential or SciPy's LSODA."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning, odeint

from inference.arrays import Array, Floats
from inference.formula.elementwise import ELEMENTWISE
from inference.formula.lines import ARITHMETIC
from inference.formula.tree import Call, Name, Node, Number
from inference.model.ode.system import Schedule, Solution, System, is_undefined, limits, longest_share
from inference.numerics.ode.exponential import exponential, weighted
from inference.numerics.ode.sizes import reach

# Every label is reported at the times of all that are solved with it.
MOST_TOGETHER = 128
# LSODA's errors add up to more than those of the compiled methods, and its steps are shorter.
STRICTER, TIGHTEST, CALLS_PER_STEP = 100.0, 1e-13, 20
# The absolute tolerance over the relative one, as a share of the state's size.
FLOOR = 1e-9
# The entries of matrices that are held at once.
MOST_ENTRIES = 1_000_000
# At a state of this size, a linear rate's constant term is lost in the rounding.
VAST = 2.0**200
OPERATORS: dict[str, Callable[..., Array]] = {**ARITHMETIC, "^": pow}


class Unsolved(Exception):
    pass


def solve(system: System, times: Floats, effort: float, inputs: Mapping[str, Array]) -> Solution:
    inputs = {name: np.asarray(value, float)[()] for name, value in inputs.items()}
    found, total = np.full((len(system.states), *times.shape), np.nan), 0

    def of(labels: Any) -> dict[str, Array]:
        return {**inputs, **{name: inputs[name].T[labels].T for name in system.by_label}}

    each = [system.schedule(np, of(label), column) for label, column in enumerate(times.T)]
    valid = np.flatnonzero([np.isfinite(schedule.initial).all() for schedule in each])
    width = MOST_TOGETHER if system.is_elementwise and all(inputs[n].ndim < 2 for n in system.by_label) else 1
    for first in range(0, len(valid), width):
        labels = valid[first : first + width]
        parts = zip(*(each[label] for label in labels), strict=True)
        schedule = Schedule(*(np.stack(part, axis=-1) for part in parts))
        values = of(labels if len(labels) > 1 else labels[0])
        if system.form != "general":
            found[..., labels] = propagated(system, values, schedule)
            continue
        with suppress(Unsolved):
            found[..., labels], taken = together(system, values, schedule, effort)
            total += taken * len(labels)
    for label in valid if system.bases else ():
        (initial, ends, jumps, _), states = each[label], found[..., label]
        points = [(ends[0], initial), *zip(times[:, label], states.T, strict=True)]
        points += [(ends[0], initial + np.abs(jumps).max(axis=0))]
        if is_undefined(
            np, np.array([system.base_values(np, of(label), *p) for p in points]), limits(effort, 0)[0]
        ):
            found[..., label] = np.nan
    return Solution(found, total)


@np.errstate(all="ignore")
def propagated(system: System, values: dict[str, Array], schedule: Schedule) -> Floats:
    """(states, times, labels) of a linear system. A further state stays at 1, and carries the sources."""
    size, labels = schedule.initial.shape
    points = VAST * np.eye(size, size + 1)

    def rates(middles: Floats) -> Floats:
        """(points, states, intervals, labels)"""
        if not system.is_elementwise:
            each = [[system.slopes(np, values, t, y) for t in middles[:, 0]] for y in points.T]
            return np.swapaxes(each, 1, 2)[..., None]
        scope = system.at(np, values, middles, points[..., None, None])
        return np.stack(
            [scope.evaluate(rate) + np.zeros((size + 1, *middles.shape)) for rate in system.rates], 1
        )

    y, found, width = schedule.initial, list[Floats](), max(MOST_ENTRIES // (size + 1) ** 2 // labels, 1)
    for first in range(0, len(schedule.jumps), width):
        times = schedule.times[first : first + width + 1]
        matrix = np.pad(rates((times[1:] + times[:-1]) / 2), [(0, 0), (0, 1), (0, 0), (0, 0)])
        matrix[:size] = (matrix[:size] - matrix[size]) / VAST
        flat = (matrix * np.diff(times, axis=0)).reshape(size + 1, size + 1, -1)
        for step in np.moveaxis(exponential(np, flat, size).reshape(matrix.shape)[:, :size], 2, 0):
            found.append(weighted(y, step) + step[size])
            y = found[-1] + schedule.jumps[len(found) - 1]
    return np.take_along_axis(np.stack(found, axis=1), schedule.places[None], axis=1)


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
    rates, calls = [evaluator(rate, system) for rate in system.solved_rates], count()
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

    def changes(frame: tuple[Array, ...], y: Floats) -> Floats:
        probes = [slopes(y.T.ravel(), share, *frame) for share in (0, 0.5, 1)]
        return np.reshape(probes, (3, labels, size)).transpose(0, 2, 1)

    y, found, peaks = schedule.initial.T, np.empty((*times.shape, size)), np.zeros((labels, size))
    longest = longest_share(system, effort) * (bounds[-1] - bounds[0])
    for piece, (begin, end) in enumerate(pairwise(bounds)):
        rows, columns = np.nonzero(pieces == piece)
        shares = np.nan_to_num((times - begin) / (end - begin))[rows, columns]
        points, where = np.unique(np.r_[0.0, 1.0, shares], return_inverse=True)
        margin = 8 * np.finfo(float).eps * np.maximum(abs(begin), abs(end))
        frame = tuple(x[one] for x in (begin, end - begin, begin + margin, end - margin))
        scale = reach(np, partial(changes, frame), np.where(np.abs(y) < peaks, peaks, y).T).T.ravel()
        floor = tolerance * FLOOR * np.where(scale > 0, np.maximum(scale, 1e-200), FLOOR)
        options: dict[str, float] = {"ml": size - 1, "mu": size - 1} if labels > 1 else {}
        if system.may_hide:
            options["hmax"] = np.fmin.reduce(longest / (end - begin), initial=1.0)
        if not np.isfinite(y).all():
            raise Unsolved
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            try:
                path = odeint(
                    slopes, y.ravel(), points, frame, rtol=tolerance, atol=floor, mxstep=most_calls, **options
                )
            except ODEintWarning:
                raise Unsolved from None
        # A state that has died away may end just under zero.
        path = np.where(path > -1e3 * floor, np.abs(path), path).reshape(-1, labels, size)
        peaks = np.maximum(peaks, np.abs(path).max(axis=0))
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
