"""The negative log likelihood (NLL) of a batch of data sets, as functions that the optimiser can call."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import TypeAlias

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.likelihood import fused, kernels
from inference.likelihood.calls import in_calls, unpacked
from inference.likelihood.differences import hessians
from inference.likelihood.likelihood import GRADIENT_PASSES, Likelihood
from inference.likelihood.one_sided import hessian_by_differences
from inference.likelihood.pooled import Share
from inference.likelihood.restricted import Restriction
from inference.likelihood.sparsity import LowRank
from inference.model.formulas import Formulas
from inference.model.simulate import Batch, size_of
from inference.model.traced import constant, on_device, taken
from inference.model.work import solver_of
from inference.numerics.device import call_scale
from inference.numerics.linear import diagonal
from inference.numerics.low_rank import diagonal as low_rank_diagonal
from inference.numerics.low_rank import expanded, is_low_rank
from inference.numerics.newton import Objective
from inference.numerics.quasi_newton import Slopes

Derivatives: TypeAlias = tuple[Floats, Floats, Floats]
Kernel: TypeAlias = Callable[[Floats, Batch], Array]
# Packed derivatives at columns of thetas, for the given members.
Packed: TypeAlias = Callable[[Floats, Indices], Floats]

# A compiled call takes as many members as keep its arrays of about this size, within the processor's cache.
NUMBERS_PER_CALL = 140_000
# The thetas in one call for a table of log likelihoods.
TABLE_ROWS = 8
# A curvature turned by a basis with this condition number keeps some ten digits.
MILD = 1e3
# A fused kernel keeps fewer arrays, so its calls take this many times more members.
FUSED_WIDTH = 4
# Wider calls of the reverse kernel are no quicker for toys. One data set's fits, and the last toys, are few.
REVERSE_FOR_TOYS, REVERSE_FOR_FEW = 32, 4
# One program of this width serves single refits and toys, for little more than either's own would cost.
GRADIENTS_FOR_ALL = 16


@dataclass(frozen=True)
class BatchedNLL:
    """The NLL of a batch of members, each with its own parameters and one of the batch's data sets.

    Member i has the data set `rows[i]`. Its parameters are `basis @ x`, if there is a basis, and otherwise x.
    """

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

    def among(self, members: Indices) -> "BatchedNLL":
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

    def low_rank(self, curvature: str) -> LowRank | None:
        return self.likelihood.low_rank if curvature in ("scoring", "information") and not self.held else None

    @property
    def takes_differences(self) -> bool:
        """Whether Hessians are had sooner so than by compiling. Those of many toys are not, at full rank."""
        likelihood = self.likelihood
        is_cheaper = likelihood.low_rank or size_of(self.batch) == 1 or solver_of(likelihood.model)
        if not likelihood.may_difference or self.held or not is_cheaper:
            return False
        is_dear = likelihood.repays_compiling(self.batch, 2 * likelihood.size)
        return (not is_dear or likelihood.prefers_gradients(self.batch)) and self.is_mild

    @cached_property
    def width(self) -> int:
        """How many members one compiled call takes: a power of two whose arrays fit the cache."""
        # Toys fill a GPU; the starts of one data set do not.
        scale = call_scale() if size_of(self.batch) > 1 else 1
        numbers = NUMBERS_PER_CALL * scale * (FUSED_WIDTH if self.likelihood.is_fused else 1)
        fitting = numbers / self.likelihood.work(self.batch, self.passes)
        widest = self.likelihood.widest
        if self.is_reverse:
            widest = REVERSE_FOR_TOYS if size_of(self.batch) > 1 else REVERSE_FOR_FEW
        elif self.passes == GRADIENT_PASSES and self.likelihood.prefers_gradients(self.batch):
            widest = GRADIENTS_FOR_ALL
        return int(min(2 ** math.floor(math.log2(max(fitting, self.likelihood.narrowest))), widest * scale))

    def apply(self, kernel: Kernel, thetas: Floats, members: Indices) -> Floats:
        """A kernel for those members, each at its column of thetas. They lie along the result's last axis."""
        rows, thetas = self.rows[members], thetas.T
        is_few = self.is_reverse and len(members) <= 3 * REVERSE_FOR_FEW
        width = min(self.width, REVERSE_FOR_FEW) if is_few else self.width
        return in_calls(lambda some: kernel(thetas[some], self.data_of(rows[some])), len(members), width)

    def data_of(self, rows: Indices) -> Batch:
        if size_of(self.batch) > 1:
            return {name: taken(values, rows) for name, values in self.batch.items()}
        if (width := len(rows)) not in self._shared:
            self._shared[width] = {name: values.repeat(width, 0) for name, values in self.batch.items()}
        return self._shared[width]

    @cached_property
    def stacked(self) -> "tuple[Formulas, BatchedNLL] | None":
        """The formulas with like lines and terms as arrays, and these members with the data joined so."""
        if (found := self.likelihood.stacked(self.batch, self.held)) is None:
            return None
        shared = self._shared_stacked.setdefault(self.held, {})
        return found[0], replace(self, batch=found[1], basis=None, held=(), _shared=shared)

    def of_lines(
        self, kernel: Callable[[Formulas, Floats, Batch], Array], thetas: Floats, members: Indices
    ) -> Floats:
        """A kernel of the model's lines, on whole data sets."""
        formulas, nll = self.stacked or (self.likelihood.formulas, self)
        return nll.apply(partial(kernel, formulas), thetas, members)

    def over_rows(
        self, kernel: Callable[[Formulas, Floats, Batch], Array], thetas: Floats, members: Indices
    ) -> Floats:
        """`apply` for a kernel of the model's own lines, which takes care of long data in pieces and of
        padded rows.
        """
        if self.stacked:
            return self.of_lines(kernel, thetas, members)
        likelihood = self.likelihood
        formulas, nll = likelihood.formulas, self
        if pieces := likelihood.pieces_of(self.batch):
            formulas, batch = likelihood.in_pieces(self.batch)
            nll = BatchedNLL(likelihood, batch, np.tile(np.arange(pieces), len(members)), self.basis)
            thetas, members = thetas.repeat(pieces, axis=1), np.arange(pieces * len(members))
        formulas = formulas.holding(self.held) if self.held else formulas
        if not pieces and (padding := likelihood.padding):
            roomy = padding.formulas(formulas)
            return nll.apply(lambda t, data: kernel(roomy, t, padding.batch(data)), thetas, members)
        found = nll.apply(partial(kernel, formulas), thetas, members)
        return found.reshape(*found.shape[:-1], -1, pieces).mean(axis=-1) if pieces else found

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
        """A function of x or, with `on_theta`, of the parameters; its derivatives are always in x.

        `curvature` is one of the kernels'; "information", which is "scoring" without its cap; or "low rank",
        which is "scoring" in that form wherever the model has it.
        """
        if restriction := self.likelihood.restriction:
            return self.restricted(restriction, curvature, push, on_theta)
        if self.likelihood.mixed and curvature != "barrier":
            return self.of_mixed(curvature, on_theta)
        if share := self.share(curvature):
            return self.pooled(share, curvature, on_theta)
        likelihood, is_fused = self.likelihood, self.is_fused and curvature != "barrier"
        is_compact, curvature = curvature == "low rank", curvature.replace("low rank", "scoring")
        is_low, by_differences = self.low_rank(curvature), curvature == "hessian" and self.takes_differences
        packed = self.by_differences if by_differences else self.by_kernel(curvature, push)
        # Derivatives along the axes are turned afterwards.
        basis, known = self.basis if is_fused or is_low or by_differences else None, likelihood.last_passes

        def remembered(thetas: Floats, members: Indices) -> Floats:
            place = (thetas.tobytes(), push, self.held, likelihood.sampled, is_fused)
            if (last := known.get(curvature)) is None or last[0] != place or last[1] is not self.batch:
                last = known[curvature] = place, self.batch, packed(thetas, members)
            return last[2].copy()

        def evaluate(x: Floats, members: Indices) -> Derivatives:
            likelihood.evaluations[curvature] += len(members)
            is_single = basis is self.basis and len(members) == 1 == size_of(self.batch)
            found = (remembered if is_single else packed)(x if on_theta else self.theta(x), members)
            derivatives = unpacked(found, len(x))
            if likelihood.model.compiler.study.ode is not None:
                likelihood.undefined[curvature] += int(np.sum(~np.isfinite(derivatives[0])))
            if is_low:
                is_kept = is_compact and basis is None and is_low_rank(derivatives[2])
                return derivatives if is_kept else in_full(derivatives, basis)
            return derivatives if basis is None else turned(derivatives, basis)

        return evaluate

    def by_kernel(self, curvature: str, push: float = 0.0, part: slice | None = None) -> Packed:
        """Along the axes if fused or of low rank, and otherwise along the basis; all of it or a `part`."""
        likelihood, (kind, cap) = self.likelihood, kernels.kind_and_cap(curvature)
        marginal, prior = likelihood.marginal, likelihood.stacked_prior
        is_fused, low_rank = self.is_fused and curvature != "barrier", self.low_rank(curvature)
        directions = identity(likelihood.size) if is_fused else self.directions

        def kernel(formulas: Formulas, thetas: Floats, batch: Batch) -> Array:
            if low_rank:
                found = kernels.low_rank_derivatives(formulas, thetas, batch, cap, low_rank.separable)
            elif is_fused:
                found = fused.derivatives(
                    formulas, thetas, batch, cap, kind, constant(0), likelihood.fused_program(kind)
                )
            else:
                found = kernels.derivatives(
                    formulas, marginal, thetas, batch, directions, constant(push), cap, kind
                )
            if prior is not None:
                found = np.add(found, np.asarray(kernels.prior_derivatives(prior, thetas, batch, directions)))
            return found if part is None else np.asarray(found)[part].copy()

        is_dearer = likelihood.low_rank and not low_rank
        sized = replace(self, passes=GRADIENT_PASSES * likelihood.size) if is_dearer else self
        return partial(sized.over_rows, kernel)

    def by_differences(self, thetas: Floats, members: Indices) -> Floats:
        """With the Hessian along the axes, from the program that scoring has compiled if that will do."""
        size, axes = self.likelihood.size, replace(self, basis=None)
        gradients, slopes = axes.by_kernel("scoring", part=slice(1, 1 + size)), axes.slopes()
        is_reverse = self.likelihood.prefers_gradients(self.batch)

        def gradients_at(points: Floats) -> Floats:
            columns = points.reshape(size, -1), np.tile(members, size)
            return (slopes(*columns)[1] if is_reverse else gradients(*columns)).reshape(points.shape)

        value, gradient, information = unpacked(axes.by_kernel("scoring")(thetas, members), size)
        own = low_rank_diagonal(information) if self.low_rank("scoring") else diagonal(information)
        if (found := hessians(gradients_at, thetas, gradient, own)) is None:
            return axes.by_kernel("hessian")(thetas, members)
        return np.vstack([value, gradient, found.reshape(size * size, -1)])

    def slopes(self) -> Slopes:
        """Values and gradients, by one reverse pass. There must be no basis and no prior."""
        nll = replace(self, passes=GRADIENT_PASSES)

        def evaluate(thetas: Floats, members: Indices) -> tuple[Floats, Floats]:
            self.likelihood.evaluations["gradient"] += len(members)
            found = nll.over_rows(kernels.gradients, thetas, members)
            return found[0], found[1:]

        return evaluate

    def restricted(self, restriction: Restriction, curvature: str, push: float, on_theta: bool) -> Objective:
        plain = self.likelihood.unrestricted
        objective = replace(self, likelihood=plain).objective(curvature, push, on_theta=True)
        along = replace(self, likelihood=plain, basis=restriction.basis).objective(
            plain.exact_in_means, on_theta=True
        )

        def evaluate(x: Floats, members: Indices) -> Derivatives:
            thetas = x if on_theta else self.theta(x)
            more = restriction.derivatives(
                plain.model,
                lambda points, some: along(points, members[some])[2],
                thetas,
                curvature == "hessian",
            )
            return added(objective(thetas, members), more if self.basis is None else turned(more, self.basis))

        return evaluate

    def of_mixed(self, curvature: str, on_theta: bool) -> Objective:
        likelihood, directions = self.likelihood, np.asarray(self.directions)

        def of_prior(thetas: Floats, batch: Batch) -> Array:
            return kernels.prior_derivatives(likelihood.stacked_prior, thetas, batch, directions)

        def evaluate(x: Floats, members: Indices) -> Derivatives:
            def scoring(thetas: Floats, some: Indices) -> Derivatives:
                likelihood.evaluations["scoring"] += len(some)
                rows, is_exact = self.rows[members[some]], curvature == "hessian"
                return likelihood.mixed(thetas, self.batch, rows, directions, is_exact)  # type: ignore[no-any-return]

            thetas = x if on_theta else self.theta(x)
            if curvature == "hessian":
                found = hessian_by_differences(likelihood.model, scoring, thetas, directions)
            else:
                found = scoring(thetas, np.arange(len(members)))
            if likelihood.stacked_prior is None:
                return found
            return added(found, unpacked(self.apply(of_prior, thetas, members), len(x)))

        return evaluate

    def pooled(self, share: Share, curvature: str, on_theta: bool) -> Objective:
        def evaluate(x: Floats, members: Indices) -> Derivatives:
            self.likelihood.evaluations[curvature] += len(members)
            found = share.evaluate(self.rows[members], curvature, x if on_theta else self.theta(x))
            derivatives = unpacked(found, len(x))
            return derivatives if self.basis is None else turned(derivatives, self.basis)

        return evaluate

    def quantity(self, formulas: Formulas) -> Objective:
        """The value, gradient and Hessian of one definition, for a fit that holds it at a value."""

        kernel = partial(kernels.quantity_derivatives, directions=self.directions)
        return lambda x, members: unpacked(self.each(kernel, formulas, self.theta(x), members), len(x))

    def each(
        self,
        kernel: Callable[[Formulas, Floats, Batch], Array],
        formulas: Formulas,
        thetas: Floats,
        members: Indices | None = None,
    ) -> Floats:
        """A kernel of some formulas, for those members or all. `thetas` is (parameters, members)."""
        members = np.arange(len(self.rows)) if members is None else members
        read = {name for root in formulas.program.roots.values() for name in formulas.reads(root)}
        if any(name.partition("#")[0] in self.batch for name in read):
            return self.apply(partial(kernel, formulas), thetas, members)
        # Without the data, one program serves all their sizes.
        width = self.likelihood.widest if self.likelihood.padding else self.width
        return in_calls(lambda some: kernel(formulas, thetas.T[some], {}), len(members), width)


def same(count: int) -> Indices:
    """`rows` for that many members that all have the first data set, as the starts of one fit do."""
    return np.zeros(count, int)


def added(a: Derivatives, b: Derivatives) -> Derivatives:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def in_full(derivatives: Derivatives, basis: Floats | None) -> Derivatives:
    """Derivatives with a curvature of low rank, as full ones along the columns of any basis."""
    value, gradient, curvature = derivatives
    if basis is None:
        return value, gradient, expanded(curvature)
    moved = basis.any(axis=1)
    return value, basis[moved].T @ gradient[moved], expanded(curvature[:, moved], basis[moved])


def turned(derivatives: Derivatives, basis: Floats) -> Derivatives:
    """Derivatives along the axes, as those along the columns of the basis."""
    value, gradient, curvature = derivatives
    # A parameter that no column moves may have infinite derivatives.
    moved = basis.any(axis=1)
    rows = basis[moved].T
    return value, rows @ gradient[moved], rows @ (rows @ curvature[moved][:, moved]).swapaxes(0, 1)


@lru_cache(maxsize=8)
def identity(size: int) -> Array:
    return on_device(np.eye(size))
