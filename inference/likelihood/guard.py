"""Checks each fused kernel when it is first used, since XLA has compiled such loops wrongly before.

One member is put in every place of a call. Its value, and its slope and curvature along one oblique
direction, are compared with differences of NumPy's likelihood. Where those disagree or cannot tell, as at a
kink or a limit, the plain kernel decides, and replaces a fused one that is wrong.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Array, Floats
from inference.likelihood import kernels
from inference.likelihood.fixed_rules import convolutions, with_fixed_rules
from inference.model import likelihood
from inference.model.formulas import DataSet, Formulas

# In standard errors: small enough for five-point differences to be good to 1e-7, and clear of rounding.
STEP = 0.01
# How closely values, and derivatives, must agree.
FOR_VALUES, FOR_DERIVATIVES = 1e-8, 1e-4
# The rounding of a log likelihood, in proportion, with room for what its terms lose.
ROUNDING = 1e-14
# A difference that rounding may move by more than this share tells nothing.
MOST_SLACK = 1e-2
# Weights of the values at -2, -1, 0, 1 and 2 steps.
SLOPE, BEND = np.array([1, -8, 0, 8, -1]) / 12, np.array([-1, 16, -30, 16, -1]) / 12

# Whether each compiled program was found right.
VERDICTS: dict[Hashable, bool] = {}


@dataclass(frozen=True)
class Guarded:
    """A fused kernel and its plain twin, as functions of the thetas and the batch."""

    # What is computed: "values", a "table" of them, or a kind of curvature.
    kind: str
    formulas: Formulas
    fused: Callable[[Array, DataSet], Array]
    plain: Callable[[Array, DataSet], Array]
    cap: Array = None

    def __call__(self, thetas: Array, batch: DataSet) -> Array:
        arrays = (thetas, *batch.values(), *self.formulas.constants.values())
        key = (self.kind, self.formulas.program, *(array.shape for array in arrays))
        if (verdict := VERDICTS.get(key)) is not None:
            return (self.fused if verdict else self.plain)(thetas, batch)
        found = self.fused(thetas, batch)
        with np.errstate(all="ignore"):
            verdict = self.verdict(np.asarray(thetas), batch, np.asarray(found))
        if verdict is not None:
            VERDICTS[key] = verdict
        return self.plain(thetas, batch) if verdict is False else found

    def verdict(self, thetas: Floats, batch: DataSet, found: Floats) -> bool | None:
        """None where no member has a likelihood, so that nothing can be told yet."""
        is_value = self.kind in ("values", "table")
        nlls = -found if is_value else found[0]
        place = np.unravel_index(np.argmin(np.nan_to_num(nlls, nan=np.inf)), nlls.shape)
        theta, data = thetas[place[0]], {name: np.asarray(rows[place[-1]]) for name, rows in batch.items()}
        # Far from the data a convolution's fixed rule may well be rough, so it is judged at the best fit.
        formulas = with_fixed_rules(self.formulas) if convolutions(self.formulas) else self.formulas
        reference = Reference.of(formulas, data)
        wanted = reference.nll(theta)
        if not np.isfinite(wanted) and not np.isfinite(nlls[place]):
            return None
        copies = {name: np.repeat(data[name][None], len(rows), axis=0) for name, rows in batch.items()}
        alike = (np.repeat(theta[None], len(thetas), axis=0), copies)
        again = np.asarray(self.fused(*alike))
        if is_value:
            return is_near(-again, wanted, FOR_VALUES) or is_near(again, self.plain(*alike), FOR_VALUES)
        direction = self.direction(theta, again[:, 0])
        value, *derivatives = along(again, direction)
        if is_near(value, wanted, FOR_VALUES):
            rounding = ROUNDING * abs(wanted) / STEP
            slacks = (rounding, rounding / STEP if self.kind == "hessian" else 0.0)
            differences = reference.derivatives(theta, direction, self.kind, self.cap)
            if all(map(is_confirmed, derivatives, differences, slacks)):
                return True
        plain = along(np.asarray(self.plain(*alike)), direction)
        return all(
            is_near(*pair, 100 * FOR_VALUES) for pair in zip((value, *derivatives), plain, strict=True)
        )

    def direction(self, theta: Floats, packed: Floats) -> Floats:
        """About a standard error along each axis that has derivatives, by factors with no simple ratio."""
        size = len(theta)
        errors = np.abs(np.diag(packed[1 + size :].reshape(size, size))) ** -0.5
        direction = np.fmin(errors, np.where(theta == 0, 1.0, np.abs(theta))) / np.sqrt(2 + np.arange(size))
        for block in self.formulas.program.blocks:
            if block.fixed or block.integer:
                direction[block.span] = 0.0
        return np.asarray(direction)


@dataclass(frozen=True)
class Reference:
    """Minus the log likelihood's kernel for one data set, by NumPy."""

    formulas: Formulas
    data: DataSet

    @classmethod
    def of(cls, formulas: Formulas, data: DataSet) -> "Reference":
        constants = {name: np.asarray(value) for name, value in formulas.constants.items()}
        return cls(replace(formulas, constants=constants), data)

    def confirms(self, nlls: Floats, theta: Floats) -> bool:
        """Whether all those values are right at theta, or NumPy has none there."""
        return not np.isfinite(wanted := self.nll(theta)) or is_near(nlls, wanted, FOR_VALUES)

    def nll(self, theta: Floats) -> float:
        if any((gap < 0).any() for gap in likelihood.gaps(np, self.formulas, theta)):
            return np.inf
        return -float(likelihood.log_kernel(np, self.formulas, theta, self.data))

    def derivatives(self, theta: Floats, direction: Floats, kind: str, cap: Array) -> tuple[float, float]:
        """The slope along the direction, and the second derivative or, for "scoring", the information."""
        points = [
            likelihood.lines(np, self.formulas, theta + k * STEP * direction, self.data) for k in range(-2, 3)
        ]
        kernels_of = [[line.distribution.log_kernel(line.x) for line in lines] for lines in points]
        values = np.array(
            [-sum(map(likelihood.Line.total, *pair)) for pair in zip(points, kernels_of, strict=True)]
        )
        if kind == "hessian":
            return values @ SLOPE / STEP, values @ BEND / STEP**2
        pairs = [
            [
                pair
                for line, rows in zip(*both, strict=True)
                for pair in kernels.factors(line, rows, np.asarray(cap))
            ]
            for both in zip(points, kernels_of, strict=True)
        ]
        information = 0.0
        for same in zip(*pairs, strict=True):
            slope, weight = np.tensordot(SLOPE, [argument for argument, _ in same], 1) / STEP, same[2][1]
            information += np.sum(np.where(weight == 0, 0.0, weight * slope**2))
        return values @ SLOPE / STEP, information


def along(packed: Floats, direction: Floats) -> tuple[Floats, Floats, Floats]:
    """Each member's value, and its slope and curvature along the direction."""
    size, moved = len(direction), direction != 0
    curvature = packed[1 + size :].reshape(size, size, -1)[moved][:, moved]
    step = direction[moved]
    return packed[0], step @ packed[1 : 1 + size][moved], np.einsum("i,ijk,j->k", step, curvature, step)


def is_near(found: Array, wanted: Array, tolerance: float, slack: float = 0.0) -> bool:
    return bool(np.allclose(found, wanted, rtol=tolerance, atol=tolerance + slack, equal_nan=True))


def is_confirmed(found: Floats, difference: float, slack: float) -> bool:
    """Whether a difference, which rounding may have moved by `slack`, can tell and agrees."""
    can_tell = np.isfinite(difference) and slack < MOST_SLACK * (1 + abs(difference))
    return bool(can_tell) and is_near(found, difference, FOR_DERIVATIVES, slack)
