"""Coordinates in which `a * exp(k * x)` can be fitted when x is far from zero, as calendar years are.

There `a` spans hundreds of decades along a valley that curves exponentially. The product's value at a
central row does not, so it is fitted in place of `a`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats
from inference.errors import FormulaError
from inference.formula.tree import Call, Index, Name, Node, Number, map_children, walk
from inference.model.formulas import Formulas
from inference.model.model import Model, by_form
from inference.model.structure import trees_of

# The origin is moved if an exponent's middle is this many times its spread from zero.
FAR = 1.5
EXTREME = 30.0
MOST_SHIFTS = 8


@dataclass(frozen=True)
class Origins:
    """For some parameters by name: the exponent E at a central row. The fit's coordinate is a * exp(E)."""

    model: Model
    exponents: dict[str, Node]

    def formulas(self, formulas: Formulas) -> Formulas:
        """The same formulas, of the fit's coordinates."""

        constants = dict(formulas.constants)

        def lifted(node: Node) -> Node:
            """The central row's numbers are constants, so that other data need no new program."""
            if isinstance(node, Number):
                constants[name := f"#origin {len(constants)}"] = np.asarray(node.value)
                return Name(name)
            return node if isinstance(node, Index) else map_children(node, lifted)

        exponents = {name: lifted(exponent) for name, exponent in self.exponents.items()}

        def substituted(node: Node) -> Node:
            if isinstance(node, Name) and node.name in exponents:
                return Call("*", (node, Call("exp", (Call("negative", (exponents[node.name],)),))))
            return map_children(node, substituted)

        program = formulas.program
        roots, definitions = (
            {name: substituted(tree) for name, tree in trees.items()}
            for trees in (program.roots, program.definitions)
        )
        return Formulas(replace(program, roots=roots, definitions=definitions), constants)

    @property
    def shifted(self) -> Flags:
        return self.model.layout.mask(self.exponents)

    def limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """In the fit's coordinates, where only the sign of a shifted parameter can be limited."""
        lower, upper, shifted = lower.copy(), upper.copy(), self.shifted
        lower[shifted] = np.where(lower[shifted] >= 0, 0.0, -np.inf)
        upper[shifted] = np.where(upper[shifted] <= 0, 0.0, np.inf)
        return lower, upper

    @property
    def recentred(self) -> Model:
        """The model as a function of the fit's coordinates."""
        model = self.model
        lower, upper = self.limits(model.lower, model.upper)
        start = self.moved(model.start[:, None], 1)[:, 0]
        start[~np.isfinite(start)] = np.nan
        return replace(model, formulas=self.formulas(model.formulas), lower=lower, upper=upper, start=start)

    @np.errstate(all="ignore")
    def moved(self, thetas: Floats, way: float) -> Floats:
        """Columns of parameters as the fit's coordinates, or back again if `way` is -1."""
        scope, found = self.model.formulas.scope(np, thetas, self.model.data), thetas.copy()
        for name, exponent in self.exponents.items():
            values = found[places := self.model.layout.positions[name]]
            found[places] = np.where(values == 0, 0.0, values * np.exp(way * scope.evaluate(exponent)))
        return found

    def jacobian(self, coordinates: Floats) -> Floats:
        """(parameters, coordinates, members), by complex steps (Squire and Trapp 1998)."""
        steps = 1e-30 * (np.abs(coordinates) + (coordinates == 0))
        columns = [
            self.moved(coordinates + 1j * steps * chosen[:, None], -1).imag / step
            for chosen, step in zip(np.eye(len(steps)), steps, strict=True)
        ]
        return np.stack(columns, axis=1)


def factors(node: Node, model: Model, power: int = 1) -> Iterator[tuple[Node, int]]:
    match node:
        case Name(name) if name in model.compiler.definitions:
            yield from factors(model.compiler.definitions[name], model, power)
        case Call("*" | "/" as operator, (first, second)):
            yield from factors(first, model, power)
            yield from factors(second, model, power if operator == "*" else -power)
        case Call("negative", (inner,)):
            yield from factors(inner, model, power)
        case _:
            yield node, power


def exponent_of(node: Node) -> Node | None:
    match node:
        case Call("exp", (exponent,)):
            return exponent
        case Call("^", (base, exponent)) if not isinstance(exponent, Number):
            return Call("*", (exponent, Call("log", (base,))))
    return None


def at_row(node: Node, model: Model, row: int, rows: int) -> Node:
    """A formula with that row's numbers in place of the data. Raises FormulaError unless it is analytic."""
    compiler = model.compiler
    read = set(model.reads(node))
    if read.isdisjoint(compiler.examples):
        return Number(float(np.broadcast_to(compiler.known.evaluate(node), rows)[row]))
    match node:
        case Name(name) if name in compiler.definitions:
            return at_row(compiler.definitions[name], model, row, rows)
        case Name(name) if name in model.layout.positions and np.ndim(compiler.examples[name]) == 0:
            return node
        case Index(Name(name), (Number(place),)) if compiler.group_codes(Name(name), Number(place)) is None:
            return node
        case Call("+" | "-" | "*" | "/" | "^" | "negative" | "exp" | "log" | "sqrt"):
            return map_children(node, lambda child: at_row(child, model, row, rows))
    raise FormulaError("The exponent has no value at one row alone.")


@np.errstate(all="ignore")
@by_form
def far_exponent(model: Model, exponent: Node, numbers: int) -> Node | None:
    """The exponent at its median row, if that is far from zero beside its spread over the rows.

    `numbers` is a hash of those that it reads, so that a sweep over others asks once.
    """
    try:
        # At a plain value such as 0 or 1, an exponent may vanish.
        theta = np.where(model.free, model.example * 1.01 + 1e-3, model.example)
        formulas = model.compile({"exponent": exponent})
        values = np.asarray(formulas.evaluate(np, theta, model.data)["exponent"])
        if values.ndim != 1 or not abs(values.max() + values.min()) > 2 * FAR * np.ptp(values) > 0:
            return None
        # With the rate fixed, the only trouble is the range of floating point.
        if not (model.free & model.elements_read(exponent)).any() and np.abs(values).min() < EXTREME:
            return None
        # Only a rate times x has a fixed origin. That of a peak moves with its position.
        ratios = formulas.vector(np, np.where(model.free, 1.7 * theta, theta), model.data) / values
        if not np.allclose(ratios, ratios[0], rtol=1e-9):
            return None
        return at_row(exponent, model, int(np.argsort(values)[len(values) // 2]), len(values))
    except (FormulaError, ValueError):
        return None


@by_form
def scaled_exponentials(model: Model) -> list[tuple[list[tuple[str, int]], list[tuple[Node, int]]]]:
    """Of each product with both: its free parameters and its exponentials' exponents, with their powers."""
    positions, found = model.layout.positions, []

    def is_free(name: str) -> bool:
        return name in positions and bool((model.free & ~model.layout.integer)[positions[name]].all())

    for node in (node for tree in trees_of(model) for node in walk(tree)):
        if not (isinstance(node, Call) and node.function in ("*", "/")):
            continue
        parts = list(factors(node, model))
        growing = [(exponent, power) for part, power in parts if (exponent := exponent_of(part))]
        read = {name for exponent, _ in growing for name in model.reads(exponent)}
        scales = [(part.target if isinstance(part, Index) else part, power) for part, power in parts]
        names = [
            (s.name, p) for s, p in scales if isinstance(s, Name) and is_free(s.name) and s.name not in read
        ]
        if names and growing:
            found.append((names, growing))
    return found


@by_form
def data_in(model: Model, exponent: Node) -> list[str]:
    return [name for name in model.reads(exponent) if name in model.compiler.study.data.values]


def origins_of(model: Model) -> Origins | None:
    """None unless a free parameter multiplies the exponential of a rate times x, far from zero."""
    exponents: dict[str, Node] = {}
    for names, growing in () if model.has_latent else scaled_exponentials(model):
        if any(name in exponents for name, _ in names):
            continue
        for exponent, power in growing:
            data = model.compiler.study.data.values
            arrays = [model.example, *(model.data.get(n, data[n]) for n in data_in(model, exponent))]
            numbers = hash(tuple(array.tobytes() for array in arrays))
            if (central := far_exponent(model, exponent, numbers)) is not None:
                name, own = names[0]
                term = Call("*", (Number(float(power * own)), central))
                exponents[name] = Call("+", (exponents[name], term)) if name in exponents else term
    if not exponents:
        return None
    read = {name for exponent in exponents.values() for name in model.reads(exponent)}
    exponents = {name: exponent for name, exponent in exponents.items() if name not in read}
    return Origins(model, exponents) if 0 < len(exponents) <= MOST_SHIFTS else None
