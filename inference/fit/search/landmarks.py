"""Values of a parameter at which a narrow maximum may hide: beside poles and edges, and along the data."""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Flags, Floats
from inference.distributions.registry import DISTRIBUTIONS
from inference.errors import FormulaError
from inference.fit.search.start_heuristics import roles_in
from inference.formula.tree import Call, Name, Node, calls_in
from inference.model.model import Model
from inference.model.structure import pole_divisors

# Where a pole is placed between two rows. Close to one, it lets that row alone be fitted.
BETWEEN_ROWS = np.array([0.02, 0.2, 0.5, 0.8, 0.98])
MOST_ELEMENTS = 6


@np.errstate(all="ignore")
def zeros_of(node: Node, model: Model, theta: Floats, free: Flags) -> Iterator[tuple[int, Floats]]:
    """Each free element that a formula reads, with the sorted values that make it zero in some row.

    The formula is taken to be linear in each.
    """
    try:
        formulas = model.compile({"formula": node})
        here = formulas.vector(np, theta, model.data)
    except FormulaError:
        return
    for element in np.flatnonzero(model.elements_read(node)[: len(free)] & free)[:MOST_ELEMENTS]:
        moved = theta.copy()
        moved[element] += (nudge := abs(theta[element]) or 1.0)
        roots = theta[element] - nudge * here / (formulas.vector(np, moved, model.data) - here)
        if len(roots := np.unique(roots[np.isfinite(roots)])) > 1:
            yield int(element), roots


def beside_poles(model: Model, theta: Floats, free: Flags, points: int) -> Iterator[tuple[int, Floats]]:
    """Elements, each with values that put a divisor's zero in every gap between the rows, and beyond them."""
    for divisor in pole_divisors(model):
        for element, roots in zeros_of(divisor, model, theta, free):
            reach = np.ptp(roots) * np.array([3, 0.3, 0.03])
            roots = np.r_[roots[0] - reach, roots, roots[-1] + reach[::-1]]
            values = (roots[:-1, None] + np.diff(roots)[:, None] * BETWEEN_ROWS).ravel()
            yield element, values[:: 1 + len(values) // points]


def inner_edges(model: Model) -> list[Node]:
    """For each moving limit of a mixture's part: its distance from the events.

    The likelihood jumps wherever such an edge passes an event.
    """
    found = []
    for name in model.lines.keys() & model.data.keys():
        trees = [
            model.lines[name],
            *filter(None, map(model.compiler.definitions.get, model.reads(model.lines[name]))),
        ]
        calls = list(calls_in(*trees))
        if not any(call.function in ("mixture", "extended") for call in calls):
            continue
        for call in (call for call in calls if call.function in DISTRIBUTIONS):
            roles = DISTRIBUTIONS[call.function].positional.split()
            for role, edge in (*zip(roles, call.arguments, strict=False), *call.keywords):
                if role in ("low", "high") and (model.elements_read(edge) & model.free).any():
                    found.append(Call("-", (edge, Name(name))))
    return sorted(set(found), key=repr)


def at_events(
    edge: Node, model: Model, theta: Floats, free: Flags, points: int
) -> Iterator[tuple[int, Floats]]:
    """Elements, each with values that put the edge just beside the nearest events, and a sample of all."""
    for element, roots in zeros_of(edge, model, theta, free):
        nearest = np.argsort(np.abs(roots - theta[element]))[:points]
        chosen = roots[np.union1d(nearest, np.arange(0, len(roots), 1 + len(roots) // points))]
        margin = 1e-12 * (np.abs(roots).max() + abs(theta[element]))
        yield element, np.r_[chosen - margin, chosen + margin]


def along_data(model: Model, free: Flags, points: int) -> Iterator[tuple[int, Floats]]:
    """Positions, as of a peak, each with values over the range of the data that it is compared with."""
    positions = [(name, role) for name, role in roles_in(model).items() if role.part == "position"]
    for name, role in positions[:MOST_ELEMENTS]:
        elements, among = model.layout.positions[name], role.among[np.isfinite(role.among)]
        if len(elements) == 1 and elements[0] < len(free) and free[elements[0]] and len(among):
            yield int(elements[0]), np.linspace(among.min(), among.max(), points)
