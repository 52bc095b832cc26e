"""The ways to find the NLL's value, gradient and curvature. `evaluator_for` chooses among them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.likelihood import fused, kernels
from inference.likelihood.calls import unpacked
from inference.likelihood.differences import hessians, one_sided_hessians
from inference.likelihood.dispatch import Dispatcher, identity
from inference.likelihood.likelihood import GRADIENT_PASSES, Likelihood
from inference.likelihood.pooled import Share
from inference.likelihood.restricted import Restriction
from inference.model.effort import with_more_effort
from inference.model.formulas import Formulas
from inference.model.simulate import Batch, size_of
from inference.model.traced import constant
from inference.model.work import solver_of
from inference.numerics import linear, low_rank

Derivatives: TypeAlias = tuple[Floats, Floats, Floats]


def evaluator_for(calls: Dispatcher, curvature: str, push: float = 0.0) -> "Evaluator":
    """`curvature` is one of the kernels'; "information", which is "scoring" without its cap; or "low rank",
    which is "scoring" in that form wherever the model has it. `push` is the weight of a barrier.
    """
    if restriction := calls.likelihood.restriction:
        return Restricted(calls, curvature, restriction, push)
    if calls.likelihood.mixed and curvature != "barrier":
        return Mixed(calls, curvature)
    if share := calls.share(curvature):
        return Pooled(calls, curvature, share)
    if curvature == "hessian" and Differenced.suits(calls):
        return Differenced(calls, curvature)
    return compiled_for(calls, curvature, push)


def compiled_for(calls: Dispatcher, curvature: str, push: float = 0.0) -> "Compiled":
    """The kernel that computes that curvature directly."""
    is_compact, curvature = curvature == "low rank", curvature.replace("low rank", "scoring")
    if calls.likelihood.low_rank and curvature in ("scoring", "information") and not calls.held:
        return Reverse(calls, curvature, is_compact)
    if calls.is_fused and curvature != "barrier":
        return Fused(calls, curvature)
    if calls.likelihood.low_rank:
        calls = replace(calls, passes=GRADIENT_PASSES * calls.likelihood.size)
    return Forward(calls, curvature, push)


@dataclass(frozen=True)
class Evaluator(ABC):
    calls: Dispatcher
    curvature: str

    @property
    def likelihood(self) -> Likelihood:
        return self.calls.likelihood

    @abstractmethod
    def __call__(self, thetas: Floats, members: Indices) -> Derivatives:
        """For those members, each at its column of thetas. Derivatives are along the dispatcher's basis."""


@dataclass(frozen=True)
class Packed(Evaluator):
    """One whose results come as packed columns, with derivatives along the parameters' own axes."""

    @abstractmethod
    def packed(self, thetas: Floats, members: Indices) -> Floats: ...

    def along_basis(self, derivatives: Derivatives) -> Derivatives:
        return turned(derivatives, self.calls.basis)

    @property
    def form(self) -> object:
        """What the columns depend on, beside theta and the data; None if they are not to be remembered."""
        return type(self), self.calls.held, self.likelihood.sampled

    def __call__(self, thetas: Floats, members: Indices) -> Derivatives:
        likelihood, batch = self.likelihood, self.calls.batch
        likelihood.evaluations[self.curvature] += len(members)
        if len(members) == 1 == size_of(batch) and self.form is not None:
            place, last = (thetas.tobytes(), self.form), likelihood.last_passes.get(self.curvature)
            if last is None or last[0] != place or last[1] is not batch:
                last = likelihood.last_passes[self.curvature] = place, batch, self.packed(thetas, members)
            found = last[2].copy()
        else:
            found = self.packed(thetas, members)
        if likelihood.model.compiler.study.ode is not None:
            likelihood.undefined[self.curvature] += int(np.sum(~np.isfinite(found[0])))
        return self.along_basis(unpacked(found, len(thetas)))


@dataclass(frozen=True)
class Compiled(Packed):
    @abstractmethod
    def kernel(self, formulas: Formulas, thetas: Floats, batch: Batch, kind: str, cap: Array) -> Array: ...

    @property
    def directions(self) -> Array:
        return identity(self.likelihood.size)

    def packed(self, thetas: Floats, members: Indices, part: slice | None = None) -> Floats:
        """With the prior's derivatives. Keeping only `part` of each column saves memory."""
        prior, (kind, cap) = self.likelihood.stacked_prior, kernels.kind_and_cap(self.curvature)

        def kernel(formulas: Formulas, thetas: Floats, batch: Batch) -> Array:
            found = self.kernel(formulas, thetas, batch, kind, cap)
            if prior is not None:
                more = kernels.prior_derivatives(prior, thetas, batch, self.directions)
                found = np.add(found, np.asarray(more))
            return found if part is None else np.asarray(found)[part].copy()

        return self.calls.over_rows(kernel, thetas, members)


@dataclass(frozen=True)
class Forward(Compiled):
    """JAX's forward derivatives, for any model. They are taken along the basis itself, and lose no digits."""

    push: float

    @property
    def directions(self) -> Array:
        return self.calls.directions

    def kernel(self, formulas: Formulas, thetas: Floats, batch: Batch, kind: str, cap: Array) -> Array:
        marginal, push = self.likelihood.marginal, constant(self.push)
        return kernels.derivatives(formulas, marginal, thetas, batch, self.directions, push, cap, kind)

    def along_basis(self, derivatives: Derivatives) -> Derivatives:
        return derivatives

    @property
    def form(self) -> object:
        return (super().form, self.push) if self.calls.basis is None else None


@dataclass(frozen=True)
class Fused(Compiled):
    """One loop over the rows, for a few parameters."""

    def kernel(self, formulas: Formulas, thetas: Floats, batch: Batch, kind: str, cap: Array) -> Array:
        program = self.likelihood.fused_program
        return fused.derivatives(formulas, thetas, batch, cap, kind, constant(0), program)


@dataclass(frozen=True)
class Reverse(Compiled):
    """The Fisher information as a diagonal plus a matrix of low rank, by reverse passes."""

    # Whether the caller can take it in that form.
    is_compact: bool

    def kernel(self, formulas: Formulas, thetas: Floats, batch: Batch, kind: str, cap: Array) -> Array:
        assert self.likelihood.low_rank
        return kernels.low_rank_derivatives(formulas, thetas, batch, cap, self.likelihood.low_rank.separable)

    def along_basis(self, derivatives: Derivatives) -> Derivatives:
        (value, gradient, curvature), basis = derivatives, self.calls.basis
        if basis is None:
            is_kept = self.is_compact and low_rank.is_low_rank(curvature)
            return value, gradient, curvature if is_kept else low_rank.expanded(curvature)
        moved = basis.any(axis=1)
        return value, basis[moved].T @ gradient[moved], low_rank.expanded(curvature[:, moved], basis[moved])


@dataclass(frozen=True)
class Differenced(Packed):
    """The Hessian from differences of the gradient, by a program that the fit has already compiled."""

    @staticmethod
    def suits(calls: Dispatcher) -> bool:
        """Whether Hessians are had sooner so than by compiling. Those of many toys are not, at full rank."""
        likelihood, batch = calls.likelihood, calls.batch
        is_cheaper = likelihood.low_rank or size_of(batch) == 1 or solver_of(likelihood.model)
        if not likelihood.may_difference or calls.held or not is_cheaper:
            return False
        is_dear = likelihood.repays_compiling(batch, 2 * likelihood.size)
        return (not is_dear or likelihood.prefers_gradients(batch)) and calls.is_mild

    def packed(self, thetas: Floats, members: Indices) -> Floats:
        size, axes = len(thetas), replace(self.calls, basis=None)
        scoring, reverse = compiled_for(axes, "scoring"), replace(axes, passes=GRADIENT_PASSES)
        for_toys = self.likelihood.has_quick_gradient and size_of(axes.batch) > 1
        is_reverse = for_toys or self.likelihood.prefers_gradients(axes.batch)

        def gradients_at(points: Floats, some: Indices) -> Floats:
            if is_reverse:
                return slopes(reverse, points, members[some])[1]
            return scoring.packed(points, members[some], slice(1, 1 + size))

        value, gradient, information = unpacked(scoring.packed(thetas, members), size)
        own = (low_rank.diagonal if isinstance(scoring, Reverse) else linear.diagonal)(information)
        if (found := hessians(gradients_at, thetas, gradient, own)) is None:
            # Where the steps of `ode` change, the gradient jumps by as much as the tolerance allows.
            stricter = self.likelihood.of(with_more_effort(self.likelihood.model, 2))
            if stricter is self.likelihood:
                return compiled_for(axes, "hessian").packed(thetas, members)
            again = replace(self, calls=replace(axes, likelihood=stricter))
            found = again.packed(thetas, members)[1 + size :]
        return np.vstack([value, gradient, found.reshape(size * size, -1)])


@dataclass(frozen=True)
class Pooled(Evaluator):
    """In one call with the other points of a sweep."""

    share: Share

    def __call__(self, thetas: Floats, members: Indices) -> Derivatives:
        self.likelihood.evaluations[self.curvature] += len(members)
        found = self.share.evaluate(self.calls.rows[members], self.curvature, thetas)
        return turned(unpacked(found, len(thetas)), self.calls.basis)


@dataclass(frozen=True)
class Mixed(Evaluator):
    """A mixed model's own likelihood, whose Hessian is by differences."""

    def __call__(self, thetas: Floats, members: Indices) -> Derivatives:
        likelihood, calls, is_exact = self.likelihood, self.calls, self.curvature == "hessian"
        directions = np.asarray(calls.directions)

        def of_prior(thetas: Floats, batch: Batch) -> Array:
            return kernels.prior_derivatives(likelihood.stacked_prior, thetas, batch, directions)

        def scoring(thetas: Floats, some: Indices) -> Derivatives:
            likelihood.evaluations["scoring"] += len(some)
            return likelihood.mixed(thetas, calls.batch, calls.rows[members[some]], directions, is_exact)  # type: ignore[no-any-return]

        if is_exact:
            found = one_sided_hessians(likelihood.model, scoring, thetas, directions)
        else:
            found = scoring(thetas, np.arange(len(members)))
        if likelihood.stacked_prior is None:
            return found
        return added(found, unpacked(calls.apply(of_prior, thetas, members), len(thetas)))


@dataclass(frozen=True)
class Restricted(Evaluator):
    """The plain likelihood, plus the term that REML adds."""

    restriction: Restriction
    push: float

    @cached_property
    def plain(self) -> tuple[Evaluator, Evaluator]:
        """Of the plain likelihood: as asked for, and along the restriction's basis."""
        calls = replace(self.calls, likelihood=self.likelihood.unrestricted)
        along = evaluator_for(replace(calls, basis=self.restriction.basis), calls.likelihood.exact_in_means)
        return evaluator_for(calls, self.curvature, self.push), along

    def __call__(self, thetas: Floats, members: Indices) -> Derivatives:
        plain, along = self.plain

        def curvature_at(points: Floats, some: Indices) -> Floats:
            return along(points, members[some])[2]

        model, is_exact = self.likelihood.model, self.curvature == "hessian"
        more = self.restriction.derivatives(model, curvature_at, thetas, is_exact)
        (value, gradient, bend), found = turned(more, self.calls.basis), plain(thetas, members)
        # Differences would give a slope to what has no effect, as a correlation beside a variance of zero.
        is_idle = (found[1] == 0) & (linear.diagonal(found[2]) == 0)
        linear.diagonal(bend)[is_idle] = 0.0
        return added(found, (value, gradient * ~is_idle, bend))


def slopes(calls: Dispatcher, thetas: Floats, members: Indices) -> tuple[Floats, Floats]:
    """Values and gradients, by one reverse pass. There must be no basis and no prior."""
    calls.likelihood.evaluations["gradient"] += len(members)
    found = calls.over_rows(
        kernels.low_rank_gradients if calls.likelihood.low_rank else kernels.gradients, thetas, members
    )
    return found[0], found[1:]


def added(a: Derivatives, b: Derivatives) -> Derivatives:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def turned(derivatives: Derivatives, basis: Floats | None) -> Derivatives:
    """Derivatives along the axes, as those along the columns of the basis."""
    if basis is None:
        return derivatives
    value, gradient, curvature = derivatives
    # A parameter that no column moves may have infinite derivatives.
    moved = basis.any(axis=1)
    rows = basis[moved].T
    return value, rows @ gradient[moved], rows @ (rows @ curvature[moved][:, moved]).swapaxes(0, 1)
