"""The periodic functions in a model, and the parameters that are their frequencies, phases and amplitudes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Lambda, Name, Node, Number, children
from inference.model.formulas import DataSet, Formulas
from inference.model.model import Model

# Each is nudged in turn to learn its part, so a model with more in one angle is not analysed.
MOST_ELEMENTS = 64


@dataclass(frozen=True)
class Term:
    """One call of a periodic function."""

    line: str
    # Its argument, in radians.
    angle: Node
    # The parameters that multiply it.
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
    harmonics: float
    phases: tuple[Phase, ...]
    amplitudes: Indices
    # Every element that its terms read, as a damping time is.
    own: Flags
    # Whether another parameter bends the same angle another way, as a chirp does.
    is_entangled: bool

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


def terms_of(model: Model) -> list[Term]:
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
            case _:
                if isinstance(node, Call) and (has(node, Trait.PERIODIC) or node.function == "floor"):
                    is_smooth, (angle,) = node.function != "floor", node.arguments
                    angle = angle if is_smooth else Call("*", (Number(2 * math.pi), angle))
                    yield Term(line, angle, amplitudes, product or node, is_smooth, in_density)
                if not (isinstance(node, Call) and node.function == "binned"):
                    for child in children(node):
                        yield from visit(child, line, (), None, in_density)

    return [term for name, line in model.lines.items() for term in visit(line, name, (), None, False)]


@np.errstate(all="ignore")
def effects_on(model: Model, term: Term, theta: Floats, data: DataSet) -> Iterator[tuple[int, Effect]]:
    layout = model.layout
    elements = np.flatnonzero((model.elements_read(term.angle) & model.free)[: layout.ordinary])
    if not 0 < len(elements) <= MOST_ELEMENTS:
        return
    try:
        formulas = model.compile({"angle": term.angle})
        angle = np.asarray(formulas.evaluate(np, theta, data)["angle"])
    except FormulaError:
        return
    for element in elements[~layout.integer[elements]]:
        moved = theta.copy()
        moved[element] += 0.25 * abs(theta[element]) or 0.25
        shift = formulas.vector(np, moved, data) - angle.ravel()
        # One element of a vector may belong to some rows only. A scalar also affects the rows where x is 0.
        affected = shift != 0 if layout.block_of(element).size else np.ones(shift.shape, bool)
        if np.isfinite(shift).all() and shift.any():
            rounding = 1e-14 * float(np.abs(angle).max() + np.abs(shift).max())
            yield int(element), Effect(term, formulas, shift, affected, angle.shape, rounding)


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
    theta = np.concatenate([theta, model.example[len(theta) :]])
    # At zero, a frequency would hide the epoch that it multiplies.
    theta[(theta == 0) & model.free] = 0.5
    effects: dict[int, list[Effect]] = {}
    for term in terms_of(model):
        for element, effect in effects_on(model, term, theta, data):
            effects.setdefault(element, []).append(effect)
    frequencies = {e: spread for e, own in effects.items() if (spread := [f for f in own if f.spread])}

    def phase_of(element: int) -> Phase:
        slowest = min(effects[element], key=lambda effect: np.abs(effect.shift).max())
        beside = [(e, f) for e, own in frequencies.items() for f in own if f.overlaps(slowest)]
        if not beside:
            return Phase(element, slowest.angle, slowest.entries, False)
        moved = theta.copy()
        moved[beside[0][0]] += 0.25 * abs(moved[beside[0][0]]) or 0.25
        shift = dict(effects_on(model, slowest.term, moved, data)).get(element, slowest).shift
        is_epoch = not np.allclose(shift, slowest.shift, rtol=1e-3, atol=0)
        return Phase(element, slowest.angle, beside[0][1].entries, is_epoch)

    phases = [phase_of(element) for element in effects if element not in frequencies]

    def wave_of(element: int, own: list[Effect]) -> Wave:
        slowest = min(own, key=lambda effect: effect.spread)
        others = [f for e, some in frequencies.items() if e != element for f in some if f.overlaps(slowest)]
        return Wave(
            element,
            slowest.term,
            slowest.angle,
            slowest.entries,
            slowest.x,
            max(effect.spread for effect in own) / slowest.spread,
            tuple(p for p in phases if any(f.overlaps(g) for f in effects[p.element] for g in own)),
            np.unique(np.concatenate([amplitudes_in(model, effect, data) for effect in own])),
            np.any([model.elements_read(f.term.product) for f in own], axis=0)[: model.layout.ordinary],
            any(not is_parallel(slowest.x, other.x) for other in others),
        )

    return [wave_of(element, own) for element, own in frequencies.items()], phases


def is_parallel(x: Floats, y: Floats) -> bool:
    return x.shape == y.shape and (np.allclose(x, y, atol=1e-6) or np.allclose(x, 1 - y, atol=1e-6))
