"""Values of a parameter at which a narrow maximum may hide: beside each pole, and along the data."""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Flags, Floats
from inference.errors import FormulaError
from inference.fit.search.start_heuristics import roles_in
from inference.model.model import Model
from inference.model.structure import pole_divisors

# Where a pole is placed between two rows. Close to one, it lets that row alone be fitted.
BETWEEN_ROWS = np.array([0.02, 0.2, 0.5, 0.8, 0.98])
MOST_ELEMENTS = 6


@np.errstate(all="ignore")
def beside_poles(model: Model, theta: Floats, free: Flags, points: int) -> Iterator[tuple[int, Floats]]:
    """Elements, each with values that put a divisor's zero in every gap between the rows, and beyond them."""
    for divisor in pole_divisors(model):
        read = model.elements_read(divisor)
        try:
            formulas = model.compile({"divisor": divisor})
            here = formulas.vector(np, theta, model.data)
        except FormulaError:
            continue
        for element in np.flatnonzero(read[: len(free)] & free)[:MOST_ELEMENTS]:
            moved = theta.copy()
            moved[element] += (nudge := abs(theta[element]) or 1.0)
            roots = theta[element] - nudge * here / (formulas.vector(np, moved, model.data) - here)
            if len(roots := np.unique(roots[np.isfinite(roots)])) > 1:
                reach = np.ptp(roots) * np.array([3, 0.3, 0.03])
                roots = np.r_[roots[0] - reach, roots, roots[-1] + reach[::-1]]
                values = (roots[:-1, None] + np.diff(roots)[:, None] * BETWEEN_ROWS).ravel()
                yield int(element), values[:: 1 + len(values) // points]


def along_data(model: Model, free: Flags, points: int) -> Iterator[tuple[int, Floats]]:
    """Positions, as of a peak, each with values over the range of the data that it is compared with."""
    positions = [(name, role) for name, role in roles_in(model).items() if role.part == "position"]
    for name, role in positions[:MOST_ELEMENTS]:
        elements, among = model.layout.positions[name], role.among[np.isfinite(role.among)]
        if len(elements) == 1 and elements[0] < len(free) and free[elements[0]] and len(among):
            yield int(elements[0]), np.linspace(among.min(), among.max(), points)
