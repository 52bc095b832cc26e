"""A model's likelihood over a batch of data sets, as functions that the optimiser can call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.methods.fitting import kernels
from inference.model.formulas import Formulas
from inference.model.model import Model
from inference.model.simulate import Batch, size_of
from inference.model.traced import on_device
from inference.numerics.newton import Objective

Derivatives: TypeAlias = tuple[Floats, Floats, Floats]
Kernel: TypeAlias = Callable[[Floats, Batch], Array]

# A compiled call takes as many members as keep its arrays of about this size, within the processor's cache.
NUMBERS_PER_CALL = 100_000
MOST_PER_CALL = 512
# The rows' own scores estimate the information well enough from this many rows a parameter.
ROWS_FOR_SCORES = 20


@dataclass(frozen=True)
class Likelihood:
    """What fits maximise: with latent parameters integrated out, and for `map` times a prior."""

    model: Model
    prior: Any = None

    @cached_property
    def formulas(self) -> Formulas:
        return on_device(self.model.formulas)

    @cached_property
    def marginal(self) -> Any:
        if not self.model.has_latent:
            return None
        from inference.model.latent import marginal_of

        return on_device(marginal_of(self.model))

    @property
    def size(self) -> int:
        return self.model.layout.ordinary

    @cached_property
    def integer(self) -> Flags:
        return self.model.layout.integer[: self.size]

    @cached_property
    def has_information(self) -> bool:
        """Whether the expected information has a closed form."""
        lines = [] if self.model.has_latent else self.model.evaluated(self.model.example)
        with np.errstate(all="ignore"):
            return bool(lines) and all(line.distribution.information() is not None for line in lines)

    @cached_property
    def can_score(self) -> bool:
        """Whether first derivatives alone give a fair curvature."""
        if self.model.has_latent or self.has_information:
            return self.has_information
        with np.errstate(all="ignore"):
            rest = [
                n for n in self.model.evaluated(self.model.example) if n.distribution.information() is None
            ]
        unseen = self.model.planned and bool(self.model.compiler.ragged)
        return unseen or all(np.size(line.x) >= ROWS_FOR_SCORES * self.size for line in rest)

    def work(self, batch: Batch) -> int:
        """Roughly the numbers that one evaluation of one member handles."""
        rows = sum(values[0].size for values in batch.values())
        return int((rows + 8) * max(self.size, 1) * (1 if self.marginal is None else self.marginal.cost))

    def cost(self, batch: Batch) -> float:
        """The operations in one step of one member's fit, the optimiser's own included."""
        return self.work(batch) * (1 + self.size / 40) + 60 * self.size

    def log_kernels(self, batch: Batch, thetas: Floats) -> Floats:
        """(thetas, data sets): each data set's log likelihood, less its constants, at each column of thetas."""
        count = size_of(batch)
        rows = np.tile(np.arange(count), thetas.shape[1])
        return self.log_kernels_each(batch, thetas.repeat(count, axis=1), rows).reshape(-1, count)

    def log_kernels_each(self, batch: Batch, thetas: Floats, rows: Indices | None = None) -> Floats:
        """Each data set at a theta of its own."""
        surface = Surface(self, batch, np.arange(size_of(batch)) if rows is None else rows)
        values = surface.each(
            lambda f, t, data: kernels.log_kernels(f, self.marginal, t, data), self.formulas, thetas
        )
        return np.where(np.isnan(values), -np.inf, values)

    def log_constants(self, batch: Batch, thetas: Floats) -> Floats:
        """What each data set's kernel lacks, so that different models can be compared."""
        count = size_of(batch)
        if self.marginal is not None:
            return np.zeros(count)
        thetas = np.broadcast_to(thetas, (self.size, count))
        return Surface(self, batch, np.arange(count)).each(kernels.log_constants, self.formulas, thetas)


@dataclass(frozen=True)
class Surface:
    """Member i has the data set `rows[i]`. Its parameters are `basis @ x`, if there is a basis."""

    likelihood: Likelihood
    batch: Batch
    rows: Indices
    basis: Floats | None = None
    # Parameters to keep out of the derivatives.
    held: tuple[str, ...] = ()
    _shared: dict[int, Batch] = field(default_factory=dict)

    def among(self, members: Indices) -> "Surface":
        return replace(self, rows=self.rows[members])

    def theta(self, x: Floats) -> Floats:
        return x if self.basis is None else self.basis @ x

    @cached_property
    def directions(self) -> Array:
        return on_device(np.eye(self.likelihood.size) if self.basis is None else self.basis.T)

    @cached_property
    def width(self) -> int:
        fitting = NUMBERS_PER_CALL / self.likelihood.work(self.batch)
        return int(np.clip(2 ** np.floor(np.log2(fitting)), 1, MOST_PER_CALL))

    def apply(self, kernel: Kernel, thetas: Floats, members: Indices) -> Floats:
        """Calls a kernel on members in groups of one size, so that it is compiled once."""
        count, width = len(members), self.width
        order = np.minimum(np.arange(-(-count // width) * width), count - 1)
        thetas, rows = thetas.T[order], self.rows[members][order]
        groups = (slice(first, first + width) for first in range(0, count, width))
        parts = [np.asarray(kernel(thetas[group], self.data_of(rows[group]))) for group in groups]
        return np.concatenate(parts, axis=-1)[..., :count]

    def data_of(self, rows: Indices) -> Batch:
        if size_of(self.batch) > 1:
            return {name: values.take(rows, axis=0) for name, values in self.batch.items()}
        if len(rows) not in self._shared:
            self._shared[len(rows)] = on_device({n: v.repeat(len(rows), 0) for n, v in self.batch.items()})
        return self._shared[len(rows)]

    def derivatives(self, kernel: Kernel, thetas: Floats, members: Indices) -> Derivatives:
        size, packed = len(thetas), self.apply(kernel, thetas, members)
        return packed[0], packed[1 : 1 + size], packed[1 + size :].reshape(size, size, len(members))

    def objective(self, curvature: str, push: float = 0.0, on_theta: bool = False) -> Objective:
        """A function of x or, with `on_theta`, of the parameters; its derivatives are always in x."""
        likelihood = self.likelihood
        formulas = likelihood.formulas.holding(self.held) if self.held else likelihood.formulas
        marginal, prior, strength = likelihood.marginal, likelihood.prior, on_device(np.float64(push))

        def kernel(thetas: Floats, batch: Batch) -> Array:
            found = kernels.derivatives(
                formulas, marginal, thetas, batch, self.directions, strength, curvature
            )
            if prior is None:
                return found
            return np.asarray(found) + np.asarray(
                kernels.prior_derivatives(prior, thetas, batch, self.directions)
            )

        return lambda x, members: self.derivatives(kernel, x if on_theta else self.theta(x), members)

    def quantity(self, formulas: Formulas) -> Objective:
        """The derivatives of one definition."""

        def kernel(thetas: Floats, batch: Batch) -> Array:
            return kernels.quantity_derivatives(formulas, thetas, batch, self.directions)

        return lambda x, members: self.derivatives(kernel, self.theta(x), members)

    def each(
        self, kernel: Callable[[Formulas, Floats, Batch], Array], formulas: Formulas, thetas: Floats
    ) -> Floats:
        """A kernel of some formulas, for every member. `thetas` is (parameters, members)."""
        return self.apply(lambda t, batch: kernel(formulas, t, batch), thetas, np.arange(len(self.rows)))
