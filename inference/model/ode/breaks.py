"""The times at which rates step, kink or peak. The solver stops at each, so that it misses none."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.features import Features
from inference.formula.functions import has, shown
from inference.formula.lines import ONE, ZERO, Affine, call
from inference.formula.scope import Scope
from inference.formula.tree import (
    Call,
    Index,
    Lambda,
    Name,
    NewAxis,
    Node,
    Number,
    Slice,
    calls_in,
    children,
    map_children,
    names,
    walk,
)
from inference.model.ragged import substitute

SCAN_POINTS, BISECTIONS, MOST_STEPS = 16_385, 60, 5000
# This share of the times' size is past the rounding of a step.
BESIDE = 1e-12


def argument_of(step: Node) -> Node:
    """What passes 0, or for `floor` a whole number, where a function steps."""
    parts = children(step)
    return Call("-", parts) if len(parts) == 2 else parts[0]


def is_floor(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "floor"


def cycle_ends(line: Affine, start: Node, counts: Node) -> Node:
    """The times after `start` at which a line passes whole numbers. `counts` are 0, 1, 2…"""
    first = call("floor", call("+", call("*", line.slope, start), line.intercept))
    passed = call("where", call("<", line.slope, ZERO), call("negative", counts), call("+", counts, ONE))
    return call("line meets", *line, call("+", first, passed))


@dataclass(frozen=True)
class CycleCounter:
    """0, 1, 2… for as many cycles as the parameters' limits allow up to the last time."""

    step: Node
    # The most cycles in a unit of time, and the earliest start.
    frequency: float
    start: float

    def __call__(self, time: Floats) -> Floats:
        if not (count := self.frequency * (np.max(time) - self.start)) <= MOST_STEPS:
            raise FormulaError(
                f"Within the parameters' limits, {shown(self.step)} may step over {MOST_STEPS:,} times.",
                "Give its period a `min`, or its frequency a `max`, near the value that you expect.",
            )
        return np.arange(max(count, 0) + 1)


@dataclass(frozen=True)
class Breaks:
    time: str
    states: Collection[str]

    @property
    def features(self) -> Features:
        return Features(self.time, Name("#low"), Name("#high"), {}, lambda _: False, is_density=False)

    def located(self, rates: Sequence[Node]) -> list[Node]:
        """Formulas of those that the text gives, as for an integral."""
        found = dict.fromkeys(points.node for rate in rates for points in self.features.points(rate))
        return [
            node
            for node in found
            if not any(isinstance(part, Lambda) for part in walk(node)) and self.is_of_time(node)
        ]

    def is_of_time(self, node: Node) -> bool:
        return not any(name in self.states for name in names(node))

    def is_located(self, step: Node) -> bool:
        return self.is_of_time(step) and not is_floor(step) and bool(self.features.lines(argument_of(step)))

    def other_steps(self, rates: Sequence[Node]) -> list[Node]:
        """The comparisons and roundings whose times the text does not give, the inner ones first."""
        nodes = reversed([node for rate in rates for node in walk(rate) if has(node, Trait.STEP)])
        moving = (
            node for node in dict.fromkeys(nodes) if not {self.time, *self.states}.isdisjoint(names(node))
        )
        return [node for node in moving if not self.is_located(node)]

    def may_hide(self, rates: Sequence[Node], functions: Collection[str]) -> bool:
        """Whether they may step or peak at times that the text does not give."""
        searched = (
            part.body
            for rate in rates
            for points in self.features.points(rate)
            for part in walk(points.node)
            if isinstance(part, Lambda)
        )
        opaque = (node for node in calls_in(*rates) if node.function in functions)
        return any(self.time in names(node) for node in (*searched, *opaque))

    def wave_marks(self, rates: Sequence[Node]) -> list[Node]:
        """Roundings that step at each turn and zero of those waves that something sharpens into pulses."""
        searches = (points.node for rate in rates for points in self.features.points(rate))
        waves = {part for rate in rates for part in walk(rate) if has(part, Trait.PERIODIC)}
        return [
            call("floor", call("/", children(wave)[0], Number(np.pi / 2)))
            for wave in dict.fromkeys(calls_in(*searches))
            if wave in waves and self.time in names(wave)
        ]

    def cycle(self, step: Node) -> Affine | None:
        """The line in time that a `floor` rounds."""
        lines = self.features.lines(argument_of(step)) if is_floor(step) and self.is_of_time(step) else []
        return lines[0] if len(lines) == 1 else None

    def after(self, node: Node, floors: Collection[Node], stops: Sequence[Node]) -> Node:
        """With the value that each of those roundings has after each stop, along a new first axis.

        A formula of the hour of the day is then one of the time itself, whose text gives its features.
        """
        if node not in floors:
            return map_children(node, lambda child: self.after(child, floors, stops))
        every = call("concatenate", *stops)
        later = call("+", every, call("*", Number(BESIDE), call("max", call("abs", every))))
        return substitute(node, {self.time: Index(later, (Slice(), NewAxis()))})

    def is_level(self, node: Node) -> bool:
        """Whether it depends on the time through located steps alone."""
        if has(node, Trait.STEP) and self.is_located(node):
            return True
        return node != Name(self.time) and all(map(self.is_level, children(node)))


@dataclass(frozen=True)
class StepFinder:
    """Finds the steps of formulas of time and data, such as a daily cycle's, by a scan and bisection."""

    time: str
    steps: tuple[Node, ...]
    # These only guide the solver and the scan, and are left out where they are too many.
    marks: tuple[Node, ...]
    functions: tuple[tuple[str, Callable[..., Array]], ...]

    def __call__(self, time: Floats, start: Array, /, **data: Array) -> Floats:
        low, high = float(np.min(start)), float(np.max(time))
        columns = np.broadcast_arrays(np.zeros(1), *(np.ravel(values) for values in data.values()))
        found = np.array([low])
        for values in np.unique(np.stack(columns, axis=1), axis=0):
            scope = Scope(np, dict(zip(data, values[1:], strict=True)), functions=dict(self.functions))
            own = np.array([low])
            for step in (*self.marks, *self.steps):
                # A short pulse begins where a formula inside it steps.
                beside = np.add.outer(own, np.array([-BESIDE, BESIDE]) * max(abs(low), abs(high)))
                grid = np.union1d(np.linspace(low, high, SCAN_POINTS), beside.clip(low, high))
                more = np.union1d(own, self.crossings(scope, step, grid))
                if step in self.marks and len(np.union1d(found, more)) > MOST_STEPS / 2:
                    continue
                if len(found := np.union1d(found, own := more)) > MOST_STEPS:
                    raise FormulaError(
                        f"{shown(step)} steps over {MOST_STEPS:,} times.", "Write it as a smooth curve."
                    )
        return found

    def crossings(self, scope: Scope, step: Node, grid: Floats) -> Floats:
        def value(t: Floats) -> Floats:
            return np.broadcast_to(scope.where({self.time: t}).evaluate(step), t.shape)

        changes = np.flatnonzero(np.abs(np.diff(value(grid))) > 0)
        before, after, first = grid[changes], grid[changes + 1], value(grid[changes])
        for _ in range(BISECTIONS):
            middle = (before + after) / 2
            is_same = value(middle) == first
            before, after = np.where(is_same, middle, before), np.where(is_same, after, middle)
        return after
