"""Where the solver must stop in a rate whose steps and peaks repeat."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from inference.arrays import Array
from inference.errors import FormulaError
from inference.formula.functions import shown
from inference.formula.lines import ZERO, call
from inference.formula.tree import Call, Name, Node, Number, map_children, names, reachable
from inference.model.ode.breaks import Breaks, CycleCounter, StepFinder, cycle_ends, is_floor
from inference.model.ode.split import Split
from inference.model.ode.system import Jump, System
from inference.model.ragged import substitute

STEP_FINDER, CYCLE_COUNTER = "#steps", "#cycles"


def with_repeats(split: Split, functions: dict[str, Callable[..., Array]], shared: dict[str, Node]) -> System:
    """With stops at the steps and peaks that repeat. It adds the functions and inputs that they need."""
    system, time = split.system, Name(split.rows.time)
    breaks, stops = Breaks(system.time, system.states), list[Node]()
    others = breaks.other_steps(system.rates)
    floors = [step for step in others if is_floor(step) and is_known(split, step)]
    for step in others:
        if step not in floors and (line := breaks.cycle(step)) and is_number(split, step):
            slope = substitute(line.slope, {name: given.node for name, given in split.inputs.items()})
            frequency, name = (
                -lowest(split, call("negative", call("abs", slope))),
                f"{CYCLE_COUNTER}{len(stops)}",
            )
            functions[name] = CycleCounter(step, frequency, earliest(split, step))
            functions[name](split.rows.times)
            shared[name] = call(name, time)
            floors.append(step)
            stops.append(cycle_ends(line, system.start, Name(name)))
    others = [s for s in others if s in floors or not breaks.is_located(breaks.after(s, floors, [ZERO]))]
    steps = list(filter(partial(is_known, split), others))
    marks = list(filter(partial(is_known, split), breaks.wave_marks(system.rates)))
    if steps or marks:
        start = split.rows.tree(split.rows.ode.start)
        if split.varies(start):
            is_bounded = steps or np.isfinite(lowest(split, start))
            start = Number(earliest(split, [*steps, *marks][0])) if is_bounded else call("min", time)
        read = (name for step in (*steps, *marks) for name in names(step) if name != time.name)
        given = {name: settled(split, split.inputs[name].node) for name in read}
        functions[STEP_FINDER] = StepFinder(system.time, tuple(steps), tuple(marks), system.functions)
        shared[STEP_FINDER] = Call(STEP_FINDER, (time, start), tuple(given.items()))
        stops.append(Name(STEP_FINDER))
    within = breaks.located([breaks.after(rate, floors, [system.start, *stops]) for rate in system.rates])
    located = {jump.at for jump in system.jumps}
    jumps = (Jump(None, at, ZERO) for at in (*stops, *within) if at not in located)
    unplaced = tuple(step for step in others if step not in (*floors, *steps))
    return replace(system, jumps=(*system.jumps, *jumps), unplaced=unplaced)


def earliest(split: Split, step: Node) -> float:
    if not np.isfinite(start := lowest(split, split.rows.tree(split.rows.ode.start))):
        raise FormulaError(
            f"The steps of {shown(step)} cannot be counted, since `start` has no lower limit.",
            "Give the parameters in `start` a `min` and a `max`.",
        )
    return start


def is_number(split: Split, step: Node) -> bool:
    """Whether it reads only the time and single numbers."""
    read = (name for name in names(step) if name != split.rows.time)
    return all(name in split.inputs and not np.ndim(split.inputs[name].of(0, 0)) for name in read)


def is_known(split: Split, step: Node) -> bool:
    """Whether it reads only the time and numbers that are data or fixed."""
    read = (split.inputs[name].node for name in names(step) if name != split.rows.time)
    return is_number(split, step) and not any(split.varies(settled(split, node)) for node in read)


def settled(split: Split, node: Node) -> Node:
    """With the values of the single parameters that are always fixed."""
    compiler, (lower, upper) = split.rows.compiler, split.limits
    if not isinstance(node, Name) or not split.varies(node):
        return map_children(node, partial(settled, split))
    if node.name in compiler.definitions:
        return settled(split, compiler.definitions[node.name])
    if node.name in compiler.layout.positions and not np.ndim(compiler.examples[node.name]):
        (place,) = compiler.layout.positions[node.name]
        return Number(float(lower[place])) if lower[place] == upper[place] else node
    return node


def lowest(split: Split, node: Node) -> float:
    """Of a formula that rises or falls with each parameter on either side of 0, within their limits."""
    theta, read = np.clip(split.theta, *split.limits), reachable(node, split.rows.compiler.definitions)
    for block in (block for block in split.rows.compiler.layout.blocks if block.name in read):
        ends = [theta.copy() for _ in range(4)]
        for end, limit in zip(ends, (*split.limits, np.clip(0, *split.limits)), strict=False):
            end[block.span] = limit[block.span]
        theta = ends[np.argmin([split.example(node, end).min() for end in ends])]
    return float(split.example(node, theta).min())
