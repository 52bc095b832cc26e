"""A formula of one variable, evaluated at many points."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np

from inference.arrays import Array, Namespace, map_rows
from inference.distributions.logs import log_or_minus_inf
from inference.distributions.quadrature.accuracy_warnings import accuracy_warnings_to
from inference.errors import FormulaError


class Scaled(NamedTuple):
    """factor * exp(exponent), or the factor alone."""

    factor: Array
    exponent: Array = None

    def log_size(self, xp: Namespace) -> Array:
        return xp.log(xp.abs(self.factor)) + (0.0 if self.exponent is None else self.exponent)


class Formula(Protocol):
    def __call__(self, x: Array) -> Array: ...

    def scaled(self, x: Array) -> Scaled:
        """The same value, in a form that neither overflows nor underflows."""


class Integrand:
    """To the formula its variable is a single number. If it uses vectors, it has a value for each row."""

    def __init__(self, xp: Namespace, formula: Callable[[Array], Array]) -> None:
        self.xp = xp
        # An integral inside is not checked: it is also taken at points that do not matter.
        self.formula = accuracy_warnings_to(None)(formula)
        # Whether NumPy had to take the points one at a time.
        self.is_slow = False
        value = self.formula(xp.ones(()))
        if not isinstance(value, float) and getattr(value, "dtype", np.dtype(object)).kind not in "fiub":
            raise FormulaError(
                "needs a formula whose value is a number.", "Use `pdf(dist, x)` for a density."
            )
        self.shape: tuple[int, ...] = np.shape(value)

    @property
    def exact(self) -> "Integrand":
        """Itself, unless it is an approximation."""
        return self

    def __call__(self, x: Array) -> Array:
        """The values at points whose last axes are the rows."""
        xp, shape = self.xp, np.broadcast_shapes(np.shape(x), self.shape)
        rows = shape[len(shape) - len(self.shape) :]
        if 0 in shape:
            return xp.zeros(shape)
        if xp is np:
            return self.at_once(np.broadcast_to(x, shape).reshape(-1, *rows)).reshape(shape)

        def mapped(points: Array) -> Array:
            # Axis by axis, since XLA does not vectorise a loop over joined axes.
            if np.ndim(points) > len(rows):
                return map_rows(xp, mapped, points)
            return xp.broadcast_to(self.formula(points), rows)

        return mapped(xp.broadcast_to(x, shape))

    def log(self, x: Array) -> Array:
        """-inf where the formula is not positive."""
        return log_or_minus_inf(self.xp, self(x))

    def at_once(self, points: Array) -> Array:
        """NumPy has no `vmap`, but broadcasting does the same unless the variable is inside a sum."""
        with suppress(FormulaError):
            values = np.asarray(self.formula(points), dtype=float)
            if values.shape in (points.shape, self.shape) and self.agrees(points, values):
                return np.broadcast_to(values, points.shape)
        self.is_slow = True
        values = np.stack([self.formula(point) for point in points])
        if values.shape != points.shape or not self.agrees(points, values):
            raise FormulaError(
                "has a value for each row, and also sums over its variable.",
                "Write the sum out term by term.",
            )
        return values

    def agrees(self, points: Array, values: Array) -> bool:
        """Whether the largest value is what the formula gives for that point alone."""
        values = np.broadcast_to(values, points.shape)
        index = np.unravel_index(np.argmax(np.where(np.isfinite(values), np.abs(values), -1)), points.shape)
        alone = np.broadcast_to(self.formula(points[index]), points.shape[1:])[index[1:]]
        return bool(np.isclose(alone, values[index], rtol=1e-7, atol=0, equal_nan=True))
