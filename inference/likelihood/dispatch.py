"""Calls compiled kernels on the members of a batch, with their data stacked, cut or padded as need be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Self, TypeAlias

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.likelihood.calls import in_calls
from inference.likelihood.likelihood import GRADIENT_PASSES, MOST_WITHOUT_TOYS, Likelihood
from inference.likelihood.pooled import Share, each_together, is_small
from inference.model.formulas import Formulas
from inference.model.simulate import Batch, size_of
from inference.model.traced import on_device, taken
from inference.numerics.device import call_scale

Kernel: TypeAlias = Callable[[Floats, Batch], Array]
OfFormulas: TypeAlias = Callable[[Formulas, Floats, Batch], Array]

# A compiled call takes as many members as keep its arrays of about this size, within the processor's cache.
NUMBERS_PER_CALL = 140_000
# A curvature turned by a basis with this condition number keeps some ten digits.
MILD = 1e3
# A fused kernel keeps fewer arrays, so its calls take this many times more members.
FUSED_WIDTH = 4
# Wider calls of the reverse kernel are no quicker for toys. Where there are any, one program serves all fits.
REVERSE_FOR_TOYS, REVERSE_FOR_FEW = 16, 4
# With more passes, even a narrow call takes ten times its overhead.
MOST_PASSES_IF_WIDE = 24
# One program of this width serves single refits and toys, for little more than either's own would cost.
GRADIENTS_FOR_ALL = 16
# Wider calls are no quicker for each toy, and are mostly padding once few toys are left.
GRADIENTS_AT_LOW_RANK = 64


@dataclass(frozen=True)
class Dispatcher:
    """Member i has the data set `rows[i]`. Its parameters are `basis @ x`, if there is a basis, or else x."""

    likelihood: Likelihood
    batch: Batch
    rows: Indices
    basis: Floats | None = None
    # Parameters to keep out of the derivatives.
    held: tuple[str, ...] = ()
    # The passes through the formulas that calls are sized for, if not those of the usual curvature.
    passes: int | None = None
    # One data set repeated, by the width of the call.
    _shared: dict[int, Batch] = field(default_factory=dict)
    _shared_stacked: dict[tuple[str, ...], dict[int, Batch]] = field(default_factory=dict)

    def among(self, members: Indices) -> Self:
        return replace(self, rows=self.rows[members])

    def theta(self, x: Floats) -> Floats:
        return x if self.basis is None else self.basis @ x

    @cached_property
    def directions(self) -> Array:
        return identity(self.likelihood.size) if self.basis is None else np.ascontiguousarray(self.basis.T)

    @property
    def is_fused(self) -> bool:
        return self.likelihood.is_fused and self.is_mild

    def share(self, curvature: str) -> Share | None:
        """These data as part of a batch of sweep points, if derivatives of that kind are taken so."""
        share = self.likelihood.share(self.batch)
        return share if share and curvature != "barrier" and not self.held and self.is_mild else None

    @cached_property
    def is_mild(self) -> bool:
        """Whether the basis can be applied afterwards to derivatives along the axes."""
        if self.basis is None:
            return True
        basis = self.basis[self.basis.any(axis=1)][:, self.basis.any(axis=0)]
        basis = basis / np.abs(basis).max(axis=1, keepdims=True, initial=0)
        if not np.isfinite(basis).all():
            return False
        singular = np.linalg.svd(basis, compute_uv=False)
        return bool((singular * MILD > singular[:1]).all())

    @property
    def is_reverse(self) -> bool:
        return self.likelihood.low_rank is not None and not self.passes

    @cached_property
    def width(self) -> int:
        """How many members one compiled call takes: a power of two whose arrays fit the cache."""
        # Toys fill a GPU; the starts of one data set do not.
        scale = call_scale() if size_of(self.batch) > 1 else 1
        numbers = NUMBERS_PER_CALL * scale * (FUSED_WIDTH if self.likelihood.is_fused else 1)
        fitting = numbers / self.likelihood.work(self.batch, self.passes)
        widest = self.likelihood.widest
        if self.is_reverse:
            is_wide = widest > MOST_WITHOUT_TOYS and self.likelihood.passes <= MOST_PASSES_IF_WIDE
            widest = REVERSE_FOR_TOYS if is_wide else REVERSE_FOR_FEW
        elif self.passes == GRADIENT_PASSES and self.likelihood.prefers_gradients(self.batch):
            widest = GRADIENTS_FOR_ALL
        elif self.passes == GRADIENT_PASSES and self.likelihood.low_rank:
            widest = GRADIENTS_AT_LOW_RANK
        return int(min(2 ** math.floor(math.log2(max(fitting, self.likelihood.narrowest))), widest * scale))

    def apply(self, kernel: Kernel, thetas: Floats, members: Indices) -> Floats:
        """A kernel for those members, each at its column of thetas. They lie along the result's last axis."""
        rows, thetas = self.rows[members], thetas.T
        return in_calls(lambda some: kernel(thetas[some], self.data_of(rows[some])), len(members), self.width)

    def data_of(self, rows: Indices) -> Batch:
        if size_of(self.batch) > 1:
            return {name: taken(values, rows) for name, values in self.batch.items()}
        if (width := len(rows)) not in self._shared:
            self._shared[width] = {name: values.repeat(width, 0) for name, values in self.batch.items()}
        return self._shared[width]

    @cached_property
    def stacked(self) -> "tuple[Formulas, Dispatcher] | None":
        """The formulas with like lines and terms as arrays, and these members with the data joined so."""
        if (found := self.likelihood.stacked(self.batch, self.held)) is None:
            return None
        shared = self._shared_stacked.setdefault(self.held, {})
        return found[0], replace(self, batch=found[1], basis=None, held=(), _shared=shared)

    def over_rows(self, kernel: OfFormulas, thetas: Floats, members: Indices) -> Floats:
        """`apply` for a kernel of the model's own lines, which takes care of long data in pieces and of
        padded rows.
        """
        if self.stacked:
            formulas, caller = self.stacked
            return caller.apply(partial(kernel, formulas), thetas, members)
        likelihood = self.likelihood
        formulas, caller = likelihood.formulas, self
        if pieces := likelihood.pieces_of(self.batch):
            formulas, batch = likelihood.in_pieces(self.batch)
            caller = Dispatcher(likelihood, batch, np.tile(np.arange(pieces), len(members)), self.basis)
            thetas, members = thetas.repeat(pieces, axis=1), np.arange(pieces * len(members))
        formulas = formulas.holding(self.held) if self.held else formulas
        if not pieces and (padding := likelihood.padding):
            roomy = padding.formulas(formulas)
            return caller.apply(lambda t, data: kernel(roomy, t, padding.batch(data)), thetas, members)
        found = caller.apply(partial(kernel, formulas), thetas, members)
        return found.reshape(*found.shape[:-1], -1, pieces).mean(axis=-1) if pieces else found

    def reads_data(self, formulas: Formulas) -> bool:
        return not formulas.program.names.isdisjoint(self.batch)

    def each(self, kernel: OfFormulas, formulas: Formulas, thetas: Floats) -> Floats:
        """A kernel of some formulas, for all members. `thetas` is (parameters, members)."""
        if self.likelihood.may_pool and is_small(formulas, len(self.rows)) and not self.reads_data(formulas):
            return each_together(kernel, formulas, thetas)
        return self.some(kernel, formulas, thetas, np.arange(len(self.rows)))

    def some(self, kernel: OfFormulas, formulas: Formulas, thetas: Floats, members: Indices) -> Floats:
        """As `each`, for those members and apart from any other sweep point."""
        if self.reads_data(formulas):
            return self.apply(partial(kernel, formulas), thetas, members)
        # Without the data, one program serves all their sizes.
        width = self.likelihood.widest if self.likelihood.padding else self.width
        return in_calls(lambda some: kernel(formulas, thetas.T[some], {}), len(members), width)


@lru_cache(maxsize=8)
def identity(size: int) -> Array:
    return on_device(np.eye(size))
