"""The negative log likelihood (NLL) of a batch of data sets, as functions that the optimiser can call."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.likelihood import fused, kernels
from inference.likelihood.calls import in_calls, unpacked
from inference.likelihood.dispatch import Dispatcher, OfFormulas
from inference.likelihood.evaluators import evaluator_for, slopes
from inference.likelihood.likelihood import GRADIENT_PASSES
from inference.model.formulas import Formulas
from inference.model.simulate import Batch
from inference.model.traced import constant
from inference.numerics.newton import Objective
from inference.numerics.quasi_newton import Slopes

# The thetas in one call for a table of log likelihoods.
TABLE_ROWS = 8


@dataclass(frozen=True)
class BatchedNLL(Dispatcher):
    """The NLL of a batch of members, each with its own parameters and one of the batch's data sets."""

    def log_kernels(self, thetas: Floats, roughly: bool = False) -> Floats:
        """(members): the log likelihood less its constants, at thetas (parameters, members).

        With `roughly`, latent parameters are integrated by a cheaper rule, which is enough to rank starts.
        """
        if mixed := self.likelihood.mixed:
            return -np.asarray((mixed.rough() if roughly else mixed)(thetas, self.batch, self.rows, None)[0])
        marginal = self.likelihood.marginal
        marginal = marginal.rough() if roughly and marginal is not None else marginal

        def kernel(formulas: Formulas, thetas: Floats, batch: Batch) -> Array:
            if self.likelihood.is_fused:
                return fused.log_kernels(formulas, thetas, batch, constant(0))
            return kernels.log_kernels(formulas, marginal, thetas, batch)

        values = self.over_rows(kernel, thetas, np.arange(len(self.rows)))
        return np.where(np.isnan(values), -np.inf, values)

    def log_kernel_table(self, thetas: Floats) -> Floats:
        """(thetas, members): every member at every column of thetas."""
        count, is_fused = thetas.shape[1], self.likelihood.is_fused
        table = partial(fused.log_kernel_table, zero=constant(0)) if is_fused else kernels.log_kernel_table

        def kernel(formulas: Formulas, _: Floats, batch: Batch) -> Floats:
            return in_calls(lambda some: table(formulas, thetas.T[some], batch), count, TABLE_ROWS, axis=0)

        values = self.over_rows(kernel, np.empty((0, len(self.rows))), np.arange(len(self.rows)))
        return np.where(np.isnan(values), -np.inf, values)

    def objective(self, curvature: str, push: float = 0.0, on_theta: bool = False) -> Objective:
        """A function of x or, with `on_theta`, of the parameters; its derivatives are always in x."""
        evaluator = evaluator_for(self, curvature, push)
        return evaluator if on_theta else lambda x, members: evaluator(self.theta(x), members)

    def slopes(self) -> Slopes:
        return partial(slopes, replace(self, passes=GRADIENT_PASSES))

    @property
    def quantity_kernel(self) -> OfFormulas:
        return partial(kernels.quantity_derivatives, directions=self.directions)

    def quantity(self, formulas: Formulas) -> Objective:
        """The value, gradient and Hessian of one definition, for a fit that holds it at a value."""
        kernel = self.quantity_kernel
        return lambda x, members: unpacked(self.some(kernel, formulas, self.theta(x), members), len(x))


def same(count: int) -> Indices:
    """`rows` for that many members that all have the first data set, as the starts of one fit do."""
    return np.zeros(count, int)
