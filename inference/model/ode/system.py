"""A system of differential equations as formulas of its inputs, and the intervals that it is solved in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.elementwise import ELEMENTWISE
from inference.formula.functions import has
from inference.formula.rewrite import is_pairwise
from inference.formula.scope import Scope
from inference.formula.tree import Node, calls_in
from inference.formula.vectors import IN_ORDER
from inference.model.ode.roots import bases, continued

# The relative tolerance of a step, and the most steps, at effort 0; and their factors for each further level.
TOLERANCE, TIGHTER = 1e-8, 30.0
MOST_STEPS, MORE_STEPS, STEPS_PER_TIME = 5000, 5.0, 10
# Its tolerance is near the rounding, and serves only to check the others.
MOST_EFFORT = 3
# From this effort on, a system that `may_hide` pulses takes at least so many steps.
CAPPED, FEWEST_STEPS = 2, 4000
# A search takes this much off the effort. That loosens the tolerance, and so fewer steps go as far.
ROUGH, LOOSER, FEWER_STEPS = 0.5, 1000.0, 0.5
# The solves that the compiled solver takes together, and that a slow one holds up. Fewer are not vectorised.
LANES = 16
# With twice as many, the largest error of a step is a reduction that XLA hands to a library.
FEW_STATES = 32
# Times that differ by this share of their size are one time, written in two ways.
SAME_TIME = 1e-14


class Sharing(Scope):
    """Evaluates equal parts once, such as a flow out of one state and into another."""

    @cached_property
    def parts(self) -> dict[Node, Any]:
        return {}

    def evaluate(self, node: Node) -> Any:
        if node not in self.parts:
            self.parts[node] = super().evaluate(node)
        return self.parts[node]


class Jump(NamedTuple):
    # The place of its state. None only stops the solver, where a rate steps, kinks or peaks.
    state: int | None
    at: Node
    amount: Node


class Schedule(NamedTuple):
    """For one label. Each interval ends at the time of some rows, or at a jump."""

    # (states), and NaN if a row or a jump comes before the start.
    initial: Array
    # (1 + intervals), and (intervals, states).
    times: Array
    jumps: Array
    # The interval that ends at each time of the rows.
    places: Array


class Solution(NamedTuple):
    # (states, times, labels), and NaN for labels that could not be solved.
    states: Array
    # How often the rates were evaluated, over all labels.
    calls: int


@dataclass(frozen=True)
class System:
    """Its formulas read the time, the states and the inputs. An input is named by its own formula."""

    time: str
    states: tuple[str, ...]
    rates: tuple[Node, ...]
    initial: tuple[Node, ...]
    start: Node
    jumps: tuple[Jump, ...]
    # "affine" is y' = A y + b, with A and b constant between jumps; "linear" has no b.
    form: Literal["general", "affine", "linear"]
    # The inputs with a value for each label. All labels share the others.
    by_label: tuple[str, ...]
    functions: tuple[tuple[str, Callable[..., Any]], ...]
    # Whether a rate may have pulses in time that its text does not place.
    may_hide: bool
    # The comparisons and roundings at which the solver does not stop.
    unplaced: tuple[Node, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether it can be solved `as_one_kernel`: a step has nothing that XLA would hand to a library."""
        return len(self.states) <= FEW_STATES and all(
            node.function in ELEMENTWISE or is_pairwise(node) or IN_ORDER in dict(node.keywords)
            for node in calls_in(*self.rates)
        )

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether NumPy can evaluate the rates of many labels at once."""
        return all(
            has(node, Trait.ELEMENTWISE) or node.function == "interp" for node in calls_in(*self.rates)
        )

    @cached_property
    def solved_rates(self) -> tuple[Node, ...]:
        return tuple(continued(rate, self.states) for rate in self.rates)

    @cached_property
    def bases(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(base for rate in self.rates for base in bases(rate, self.states)))

    def scope(self, xp: Namespace, inputs: Mapping[str, Array]) -> Scope:
        return Scope(xp, inputs, functions=dict(self.functions))

    def at(self, xp: Namespace, inputs: Mapping[str, Array], t: Array, y: Array) -> Scope:
        values = {**inputs, self.time: t, **dict(zip(self.states, y, strict=True))}
        return Sharing(xp, values, functions=dict(self.functions))

    def slopes(self, xp: Namespace, inputs: Mapping[str, Array], t: Array, y: Array) -> Array:
        scope = self.at(xp, inputs, t, y)
        return xp.stack([xp.asarray(scope.evaluate(rate), float) for rate in self.solved_rates])

    def base_values(self, xp: Namespace, inputs: Mapping[str, Array], t: Array, y: Array) -> Array:
        scope = self.at(xp, inputs, t, y)
        return xp.concatenate([xp.ravel(scope.evaluate(base)) for base in self.bases])

    def schedule(self, xp: Namespace, inputs: Mapping[str, Array], times: Array) -> Schedule:
        """`times` are in order. A row at the time of a jump comes before it."""
        scope, unit = self.scope(xp, inputs), np.eye(len(self.states))
        initial = xp.stack([xp.asarray(scope.evaluate(node), float) for node in self.initial])
        start = xp.asarray(scope.evaluate(self.start), float)
        is_valid = ~is_before(times[0], start) & xp.isfinite(start)
        start = moved_to(xp, start, xp.minimum(start, times[0]))
        ends, sizes = [times], [xp.zeros((len(times), len(unit)))]
        for jump in self.jumps:
            at, amount = timed(xp, scope.evaluate(jump.at), scope.evaluate(jump.amount))
            if jump.state is not None:
                is_valid &= (~is_before(at, start) | (amount == 0)).all() & ~xp.isnan(at).any()
                # Rounding must not put a jump ahead of the row at its time.
                passed = xp.searchsorted(
                    times, at + SAME_TIME * xp.maximum(xp.abs(at), xp.abs(start)), side="right"
                )
                at = moved_to(xp, at, xp.maximum(at, xp.append(start, times)[passed]))
            ends.append(xp.where(at >= start, xp.where(at > times[-1], times[-1], at), start))
            sizes.append(amount[:, None] * (0 * unit[0] if jump.state is None else unit[jump.state]))
        every, jumps, places = xp.concatenate(ends), xp.concatenate(sizes), xp.arange(len(times))
        if self.jumps:
            order = xp.argsort(every, stable=True)
            every, jumps, places = every[order], jumps[order], xp.argsort(order)[: len(times)]
        return Schedule(xp.where(is_valid, initial, np.nan), xp.append(start, every), jumps, places)


def is_before(time: Array, start: Array) -> Array:
    return time < start - SAME_TIME * abs(start)


def moved_to(xp: Namespace, time: Array, place: Array) -> Array:
    """The place, with the derivatives of the time."""
    return detached(xp, place) + xp.where(xp.isfinite(time), time - detached(xp, time), 0.0)


def is_undefined(xp: Namespace, bases: Array, tolerance: Array) -> Array:
    """Whether any `base_values`, (times, bases, …), lie further below 0 than a solver's error explains."""
    sizes = xp.where(xp.isfinite(bases), xp.abs(bases), 0.0).max(axis=0)
    return (bases < -xp.sqrt(tolerance) * sizes).any(axis=(0, 1))


def timed(xp: Namespace, at: Array, amount: Array) -> tuple[Array, Array]:
    at, amount = xp.ravel(xp.asarray(at, float)), xp.ravel(xp.asarray(amount, float))
    if len(amount) not in (1, len(at)):
        raise FormulaError(
            f"`amount` has {len(amount):,} values, and `at` has {len(at):,}.",
            "Give one amount, or one for each time.",
        )
    return at, xp.broadcast_to(amount, at.shape)


def longest_share(system: System, effort: Array) -> Array:
    """Of the whole solve, for one step. The efforts that check the others step over no hidden pulse."""
    is_capped = system.may_hide * (effort > CAPPED - 1)
    return 1 / (1 + is_capped * FEWEST_STEPS * MORE_STEPS ** (effort - CAPPED))


def limits(effort: Array, intervals: int) -> tuple[Array, Array]:
    """The tolerance, and the most steps."""
    is_rough = effort % 1 == ROUGH
    level, steps = effort + ROUGH * is_rough, MOST_STEPS * FEWER_STEPS**is_rough + STEPS_PER_TIME * intervals
    return TOLERANCE / TIGHTER**level * LOOSER**is_rough, steps * MORE_STEPS**level
