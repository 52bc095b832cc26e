"""The periodic functions in a model, and the parameters that are their frequencies, phases and amplitudes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Lambda, Name, Node, Number, children, map_children
from inference.model.formulas import DataSet, Formulas
from inference.model.model import Model, by_form
from inference.model.transcribe import transcribed

# Each is nudged in turn to learn its part, so a model with more in one angle is not analysed.
MOST_ELEMENTS = 64
# As a share of the element, or in its own unit at zero. Any size would do that rounding cannot hide.
NUDGE = 0.25


@dataclass(frozen=True)
class Term:
    """One call of a periodic function."""

    line: str
    call: Node
    # Its argument, in radians.
    angle: Node
    # The parameters that multiply it, or the periodic function that it is inside.
    amplitudes: tuple[Node, ...]
    # The whole product in which it is a factor.
    product: Node
    is_smooth: bool
    in_density: bool


@dataclass(frozen=True, eq=False)
class Phase:
    """A parameter that moves an angle by as much in every row."""

    element: int
    angle: Formulas
    # Two places in the flattened angle: those that a frequency moves least and most.
    entries: Indices
    # Whether it is a time, as t0 is in (t - t0) / period, and not itself an angle.
    is_epoch: bool
    # The elements that multiply its terms. Half a turn of the phase may make up for their signs.
    amplitudes: Indices
    # The change in the angle after which the model repeats.
    turn: float = 2 * math.pi


@dataclass(frozen=True)
class Wave:
    """A parameter that moves an angle by more in some rows than in others: a frequency, or a period."""

    element: int
    # Its slowest term, which the others are harmonics of.
    term: Term
    angle: Formulas
    entries: Indices
    # What it multiplies, in the rows that it affects, scaled to run from 0 to 1.
    x: Floats
    # What it multiplies in all the data that it affects, on the same scale.
    every_x: Floats
    # The cycles of its fastest term, or across all the data, for each cycle of the slowest.
    harmonics: float
    phases: tuple[Phase, ...]
    amplitudes: Indices
    # Every element that its terms read, as a damping time is.
    own: Flags
    # Whether another parameter bends the same angle another way, as a chirp does.
    is_entangled: bool
    # Whether a negative frequency gives the same waves as a positive one, at other phases or amplitudes.
    is_reversible: bool
    # Whether a line without the wave reads it, as a constraint does, and so tells its aliases apart.
    is_constrained: bool
    # How many times finer than a sinusoid's its search must be.
    sharpness: float = 1.0

    @property
    def has_free_phase(self) -> bool:
        return bool(self.phases) or len(self.amplitudes) > 1


@dataclass(frozen=True)
class Effect:
    """How one element moves one term's angle."""

    term: Term
    angle: Formulas
    # For each entry of the flattened angle.
    shift: Floats
    affected: Flags
    shape: tuple[int, ...]
    rounding: float

    @property
    def spread(self) -> float:
        shift = self.shift[self.affected]
        return float(np.ptp(shift)) if np.ptp(shift) > self.rounding else 0.0

    @property
    def x(self) -> Floats:
        shift = self.shift[self.affected]
        return np.asarray((shift - shift.min()) / self.spread)

    @property
    def entries(self) -> Indices:
        shift = self.shift[self.affected]
        return np.flatnonzero(self.affected)[[shift.argmin(), shift.argmax()]]

    def overlaps(self, other: "Effect") -> bool:
        return self.term == other.term and bool((self.affected & other.affected).any())


def factors_of(node: Node, model: Model) -> tuple[Node, ...]:
    """The parameters to which a product is proportional."""
    match node:
        case Name(name) if name in model.compiler.definitions:
            return factors_of(model.compiler.definitions[name], model)
        case Name(name) | Index(Name(name)) if name in model.layout.positions:
            return (node,) if model.free[model.layout.positions[name]].any() else ()
        case Call("*", (first, second)):
            return factors_of(first, model) or factors_of(second, model)
        case Call("/" | "negative", (first, *_)):
            return factors_of(first, model)
    return ()


@by_form
def terms_of(model: Model) -> list[Term]:
    """Every periodic call, each after those inside it."""
    definitions, seen = model.compiler.definitions, set()

    def visit(
        node: Node, line: str, amplitudes: tuple[Node, ...], product: Node | None, in_density: bool
    ) -> Iterator[Term]:
        if (node, amplitudes) in seen:
            return
        seen.add((node, amplitudes))
        match node:
            case Name(name) if name in definitions:
                yield from visit(definitions[name], line, amplitudes, product, in_density)
            case Lambda(variable, body):
                # Only a line's own events say where its variable lies.
                if variable == line:
                    yield from visit(body, line, (), None, True)
            case Call("*" | "@", (first, second)):
                for part, other in ((first, second), (second, first)):
                    nearest = factors_of(other, model) or amplitudes
                    yield from visit(part, line, nearest, product or node, in_density)
            case Call("/" | "^" | "negative" | "abs", (first, *rest)):
                yield from visit(first, line, amplitudes, product or node, in_density)
                for part in rest:
                    yield from visit(part, line, (), None, in_density)
            case Call(function, (angle,)) if has(node, Trait.PERIODIC) or function == "floor":
                is_smooth, product = function != "floor", product or node
                for inner in visit(angle, line, (), None, in_density):
                    yield replace(inner, amplitudes=amplitudes, product=product)
                angle = angle if is_smooth else Call("*", (Number(2 * math.pi), angle))
                yield Term(line, node, angle, amplitudes, product, is_smooth, in_density)
            case Call(function) if function in model.compiler.functions.keys() - model.compiler.generated:
                for part in transcribed(node, model.compiler):
                    yield from visit(part, line, amplitudes, product, in_density)
                for child in children(node):
                    yield from visit(child, line, (), None, in_density)
            case Call("von_mises", (angle, *_)) | Call("von_mises", (), (("mu", angle), *_)):
                yield from visit(angle, line, (), None, in_density)
                yield Term(line, node, angle, (), node, True, in_density)
            case Call("binned", (shape, *_)):
                within = visit(shape, line, (), None, in_density)
                yield from (term for term in within if getattr(term.call, "function", "") == "von_mises")
            case Call(_, arguments) if has(node, Trait.STEP):
                within = (term for part in arguments for term in visit(part, line, (), None, in_density))
                yield from (replace(term, is_smooth=False) for term in within)
            case Call("binned"):
                return
            case _:
                for child in children(node):
                    yield from visit(child, line, (), None, in_density)

    return [term for name, line in model.lines.items() for term in visit(line, name, (), None, False)]


def without(calls: set[Node], node: Node, model: Model) -> Node:
    """The formula with zero for those calls."""
    if isinstance(node, Name) and (definition := model.compiler.definitions.get(node.name)):
        return node if (inner := without(calls, definition, model)) == definition else inner
    return Number(0.0) if node in calls else map_children(node, lambda child: without(calls, child, model))


def nudged(theta: Floats, element: int) -> Floats:
    moved = theta.copy()
    moved[element] += NUDGE * (abs(theta[element]) or 1.0)
    return moved


@np.errstate(all="ignore")
def effects_on(
    model: Model, term: Term, wanted: Flags, theta: Floats, data: DataSet
) -> Iterator[tuple[int, Effect]]:
    layout = model.layout
    elements = np.flatnonzero((wanted & model.free)[: layout.ordinary])
    if not 0 < len(elements) <= MOST_ELEMENTS:
        return
    try:
        formulas = model.compile({"angle": term.angle})
        angle = np.asarray(formulas.evaluate(np, theta, data)["angle"])
    except FormulaError:
        return
    for element in elements[~layout.integer[elements]]:
        shift = formulas.vector(np, nudged(theta, element), data) - angle.ravel()
        # One element of a vector may belong to some rows only. A scalar also affects the rows where x is 0.
        affected = shift != 0 if layout.block_of(element).size else np.ones(shift.shape, bool)
        if np.isfinite(shift).all() and shift.any():
            rounding = 1e-14 * float(np.abs(angle).max() + np.abs(shift).max())
            yield int(element), Effect(term, formulas, shift, affected, angle.shape, rounding)


def effects_of(model: Model, theta: Floats, data: DataSet) -> dict[int, list[Effect]]:
    """For each element that moves an angle.

    A wave inside an angle, as in Kepler's equation, only rocks it to and fro, and is left out of it.
    """
    effects: dict[int, list[Effect]] = {}
    calls: set[Node] = set()
    waves: set[Node] = set()
    for term in terms_of(model):
        # What acts only through an inner call, as t0 does in cos(d * sin(t - t0)), is no frequency here.
        direct = model.elements_read(without(calls, term.angle, model))
        calls.add(term.call)
        steady = replace(term, angle=without(waves, term.angle, model)) if waves else term
        for element, effect in effects_on(model, steady, direct, theta, data):
            effects.setdefault(element, []).append(effect)
            if effect.spread:
                waves.add(term.call)
    return effects


def amplitudes_in(model: Model, effect: Effect, data: DataSet) -> Indices:
    """The elements that multiply the affected entries."""
    places = np.arange(len(model.lower), dtype=float)
    for node in effect.term.amplitudes:
        found = model.compile({"amplitude": node}).evaluate(np, places, data)["amplitude"]
        if np.shape(found) in ((), effect.shape, effect.shape[-1:]):
            elements = np.unique(np.broadcast_to(found, effect.shape).ravel()[effect.affected]).astype(int)
            return np.asarray(elements[model.free[elements] & (elements < model.layout.ordinary)])
    return np.empty(0, int)


def waves_and_phases(model: Model, theta: Floats, data: DataSet) -> tuple[list[Wave], list[Phase]]:
    """Each parameter's part, from how a nudge at theta moves the angles in that data set."""
    if not terms_of(model):
        return [], []
    theta = np.concatenate([theta, model.example[len(theta) :]])
    # At zero, a frequency would hide the epoch that it multiplies.
    theta[(theta == 0) & model.free] = 0.5
    effects = effects_of(model, theta, data)
    frequencies = {e: spread for e, own in effects.items() if (spread := [f for f in own if f.spread])}

    def amplitudes_of(own: list[Effect]) -> Indices:
        return np.unique(np.concatenate([amplitudes_in(model, effect, data) for effect in own]))

    def phase_of(element: int, own: list[Effect]) -> Phase:
        slowest = min(own, key=lambda effect: np.abs(effect.shift).max())
        beside = [(e, f) for e, some in frequencies.items() for f in some if f.overlaps(slowest)]
        if not beside:
            return Phase(element, slowest.angle, slowest.entries, False, amplitudes_of(own))
        frequency, effect = beside[0]
        alone, moved = np.arange(len(theta)) == element, nudged(theta, frequency)
        again = dict(effects_on(model, slowest.term, alone, moved, data)).get(element, slowest)
        is_epoch = not np.allclose(again.shift, slowest.shift, rtol=1e-3, atol=0)
        entries = replace(effect, affected=effect.affected & slowest.affected).entries
        return Phase(element, slowest.angle, entries, is_epoch, amplitudes_of(own))

    phases = [phase_of(element, own) for element, own in effects.items() if element not in frequencies]

    def wave_of(element: int, own: list[Effect]) -> Wave:
        slowest = min(own, key=lambda effect: effect.spread)
        others = [f for e, some in frequencies.items() if e != element for f in some if f.overlaps(slowest)]
        its_phases = tuple(p for p in phases if any(f.overlaps(g) for f in effects[p.element] for g in own))
        shifts = [f.shift[f.affected] for f in own if f is slowest or not is_parallel(f.x, slowest.x)]
        # Data with a phase of their own have an origin of their own.
        every = np.concatenate([shift - shift.min() if len(its_phases) > 1 else shift for shift in shifts])
        every = (every - every.min()) / slowest.spread
        turning = [phase.element for phase in its_phases] or amplitudes_of(own).tolist()
        blocks = {model.layout.block_of(each).name for each in turning}
        calls = {term.call for term in terms_of(model)}
        lines = (line for line in model.lines.values() if without(calls, line, model) == line)
        return Wave(
            element,
            slowest.term,
            slowest.angle,
            slowest.entries,
            slowest.x,
            every,
            max(every.max(), *(effect.spread / slowest.spread for effect in own)),
            its_phases,
            amplitudes_of(own),
            np.any([model.elements_read(f.term.product) for f in own], axis=0)[: model.layout.ordinary],
            any(not is_parallel(slowest.x, other.x) for other in others),
            # A sine and a cosine that share a phase turn one way, as a circle does.
            len(blocks) >= max(len(own), 1 if its_phases else 2)
            and all(getattr(effect.term.call, "function", "") in ("sin", "cos") for effect in own),
            any(model.elements_read(line)[element] for line in lines),
        )

    return [wave_of(element, own) for element, own in frequencies.items()], phases


def is_parallel(x: Floats, y: Floats) -> bool:
    return x.shape == y.shape and (np.allclose(x, y, atol=1e-6) or np.allclose(x, 1 - y, atol=1e-6))
