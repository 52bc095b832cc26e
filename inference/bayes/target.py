"""The posterior density as a function of free real numbers, compiled once for every method that needs it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.bayes.kernels import (
    PosteriorTerms,
    evaluated,
    log_posterior,
    log_prior_each,
    scored,
    scored_by_rows,
    theta_each,
)
from inference.bayes.linear import reduced_regressions
from inference.bayes.transform import Transform, build_transform
from inference.errors import OutputFailed
from inference.likelihood import fused
from inference.likelihood.calls import in_calls
from inference.model.formulas import DataSet, Formulas
from inference.model.model import Model
from inference.model.padding import Padding
from inference.model.priors import Prior, build_prior
from inference.model.simulate import batch_of, rows_of
from inference.model.stacking.stack import Stack, stack_of, stacked_prior
from inference.model.traced import Joined, constant, on_device
from inference.model.work import weight_of
from inference.numerics.device import call_scale

# The numbers that a sampler handles in a second. A call is worth OVERHEAD of them.
NUMBERS_PER_SECOND = 8e9 / 30
OVERHEAD = 50_000
# Numbers in flight in one compiled call, at most.
CALL_SIZE = 400_000
# Copying constants to the device once takes as long as passing them to some dozens of calls.
FEW_CALLS = 16
# The entries of a matrix that a product gets through for the work of one number.
MATRIX_ENTRIES = 10
# Numbers handled in integrating one prior's formula.
NORMALISING = 45_000
# A step from a peak, where the slope is no longer 0, in proportion.
ASIDE = 1e-2
# With fewer rows, the priors and the transformations are most of the work.
FEWEST_FUSED_ROWS = 32


def width_for(cost: int) -> int:
    return int(np.clip(2 ** int(np.log2(CALL_SIZE * call_scale() / cost + 1)), 4, 1024))


def by_rows(kernel: Callable[[Floats], Array], rows: Floats, width: int) -> Floats:
    return in_calls(lambda some: kernel(rows[some]), len(rows), width, axis=0)


@dataclass
class Meter:
    """The work of scoring points so far, in numbers handled. A target's variants share one."""

    spent: float = 0.0


@dataclass(frozen=True)
class Target:
    """A posterior density over unconstrained coordinates x: the elements that vary, with integers last."""

    model: Model
    parts: PosteriorTerms
    # How many points one call scores.
    width: int = 32
    meter: Meter = field(default_factory=Meter)

    @classmethod
    def of(cls, model: Model, also: Collection[str] = (), plain: bool = False) -> "Target":
        prior = build_prior(model, also)
        space = build_transform(model, prior, plain)
        return cls(model, PosteriorTerms(space, prior, model.formulas, reduced_regressions(model)))

    @property
    def prior(self) -> Prior:
        return self.parts.prior

    @property
    def space(self) -> Transform:
        return self.parts.space

    @cached_property
    def columns(self) -> Indices:
        """The element of theta behind each coordinate."""
        varying = np.flatnonzero(self.prior.varies)
        return varying[np.argsort(self.model.layout.integer[varying], kind="stable")]

    @property
    def size(self) -> int:
        return len(self.columns)

    @cached_property
    def smooth(self) -> int:
        """The number of continuous coordinates."""
        return int(np.sum(~self.model.layout.integer[self.columns]))

    @property
    def spans(self) -> Floats:
        """How far each whole number can range; one without limits moves by up to a million."""
        low, high = (end[self.columns[self.smooth :]] for end in self.space.limits)
        return np.minimum(high - low, 1e6)

    @cached_property
    def prior_cost(self) -> int:
        """The cost of the priors that are normalised anew at every point."""
        roots = (self.prior.formulas.program.roots[b.name] for b in self.prior.blocks if not b.latent)
        return NORMALISING * sum(getattr(root, "function", "") == "density" for root in roots)

    @cached_property
    def cost(self) -> int:
        """Roughly how many numbers it takes to score one point."""
        if self.parts.reduced_regressions.keys() >= self.model.lines.keys() & self.model.data.keys():
            reduced = sum(len(each.data) for each in self.parts.reduced_regressions.values())
            return reduced + 4 * self.size + 20 + self.prior_cost
        return self.full_cost + self.prior_cost

    @cached_property
    def full_cost(self) -> int:
        model = self.model
        if not self.parts.lines:
            return 4 * self.size + 20
        constants = (self.stack or model).formulas.constants.values()
        largest = max((np.size(c) / (MATRIX_ENTRIES if np.ndim(c) > 1 else 1) for c in constants), default=0)
        # A latent vector's covariance is factored at every point.
        lines = {block: model.lines.get(block.name) for block in model.layout.blocks}
        factors = sum(
            (b.size or 1) ** 2 for b, line in lines.items() if getattr(line, "function", "") == "mvnormal"
        )
        return int(max(model.rows * weight_of(model), largest) + 15 * factors + 4 * self.size + 20)

    @property
    def widest(self) -> int:
        return width_for(self.cost)

    @property
    def call_work(self) -> int:
        return OVERHEAD + self.width * self.cost

    def widened(self) -> "Target":
        """With as many points to a call as is efficient."""
        return replace(self, width=self.widest)

    @cached_property
    def placed(self) -> tuple[PosteriorTerms, DataSet]:
        """What the kernels read, with like lines and like priors stacked."""
        parts, data, space = self.parts, dict(self.model.data), self.space
        prior = stacked_prior(self.prior, self.model, [block.name for block in space.shifted])
        space = replace(space, dependent=space.dependent.pruned(), multipliers=space.multipliers.pruned())
        parts = parts._replace(prior=prior, space=space)
        if stack := self.stack:
            parts = parts._replace(lines=stack.formulas)
            data |= stack.data(data)
        return on_device((parts, data))

    @cached_property
    def padded(self) -> tuple[PosteriorTerms, DataSet]:
        """As `placed`, for the log density alone: with the rows padded, if the model asks for that."""
        padding = (
            Padding.of(self.model) if self.has_all_rows and not (self.stack or self.prior.data) else None
        )
        if padding is None:
            return self.placed
        parts = self.placed[0]._replace(lines=padding.formulas(self.model.formulas))
        return on_device((parts, rows_of(padding.batch(batch_of(self.model.data)), 0)))

    @property
    def has_all_rows(self) -> bool:
        return self.parts.lines is not None and self.parts.left_out is None

    @cached_property
    def stack(self) -> Stack | None:
        return (
            stack_of(self.model, apart=tuple(self.parts.reduced_regressions)) if self.has_all_rows else None
        )

    def as_read(self, batch: DataSet) -> DataSet:
        """Other data sets, as the `placed` terms read them."""
        return {**(batch if self.prior.data else {}), **self.stack.batch(batch)} if self.stack else batch

    @cached_property
    def rest(self) -> Floats | None:
        """The values of the elements that do not vary; None if x is all of theta, in order."""
        example = self.model.example
        return None if np.array_equal(self.columns, np.arange(len(example))) else example

    def filled(self, x: Floats) -> Floats:
        """From (…, coordinates) to (…, elements), with the fixed elements put in."""
        if self.rest is None:
            return x
        v = np.empty((*x.shape[:-1], len(self.rest)))
        v[...] = self.rest
        v[..., self.columns] = x
        return v

    @cached_property
    def is_fused(self) -> bool:
        is_reduced = not self.has_all_rows or self.parts.reduced_regressions or self.prior_cost
        return not is_reduced and self.model.rows >= FEWEST_FUSED_ROWS and fused.suits(self.model)

    def confirm(self, x: Floats) -> None:
        """Fails unless a fused kernel agrees with NumPy at that point, in every place of a call."""
        v = self.filled(x)
        if not self.is_fused or not np.array_equal(v, np.clip(v, self.space.least, self.space.most)):
            return
        wanted = log_posterior(np, self.parts, self.model.data, v)
        found = self.density(np.tile(x, (self.width, 1)))[0]
        is_close = (np.abs(found - wanted) <= 1e-3 + 1e-6 * abs(wanted)).all()
        if np.isfinite(wanted) and not (is_close and self.has_right_slope(x)):
            raise OutputFailed(
                "The compiled posterior disagrees with NumPy's. Either rounding swamps this model, or the "
                "installed jaxlib compiles it wrongly: try the version in `requirements.lock`."
            )

    def has_right_slope(self, x: Floats) -> bool:
        """Near x, along an oblique direction: by NumPy's differences or, failing that, the plain kernel."""
        direction = ASIDE * np.maximum(np.abs(x), 1) / np.sqrt(2 + np.arange(len(x)))
        points = np.tile(x + direction, (self.width, 1))
        found = self.density(points)[1] @ direction
        ends = (self.filled(x + (1 + side * ASIDE) * direction) for side in (-1, 1))
        before, after = (log_posterior(np, self.parts, self.model.data, v) for v in ends)
        if np.allclose(found, (after - before) / (2 * ASIDE), rtol=1e-4, atol=0):
            return True
        plain = np.asarray(self.plain_kernel(self.filled(points)))[:, 1 + self.columns] @ direction
        return np.allclose(found, plain, rtol=1e-4, atol=1e-8)

    @cached_property
    def kernel(self) -> Callable[[Floats], Array]:
        if self.is_fused:
            return partial(scored_by_rows, *self.padded, constant(0))
        return self.plain_kernel

    @cached_property
    def plain_kernel(self) -> Callable[[Floats], Array]:
        return partial(scored, Joined.of(self.padded), None)

    def density(self, x: Floats) -> tuple[Floats, Floats]:
        """The log density, less `log_constant`, and its gradient, at (points, coordinates)."""
        self.meter.spent += -(-len(x) // self.width) * self.call_work
        both = by_rows(self.kernel, self.filled(x), self.width)
        return both[:, 0], both[:, 1:] if self.rest is None else both[:, 1 + self.columns]

    @cached_property
    def log_constant(self) -> float:
        """The terms of the log likelihood that no parameter changes."""
        observed = [line for line in self.model.evaluated(self.model.example) if line.name in self.model.data]
        total = 0.0
        for line in observed if self.parts.lines else ():
            rows = np.zeros(np.shape(line.log_kernels()))
            total += float(np.sum(line.masked(rows + line.distribution.log_base(line.x))))
        return total

    def thetas(self, x: Floats) -> Floats:
        space, v = self.space, self.filled(x)
        if not space.followers:
            return np.asarray(space.limited(np, np.clip(v, space.least, space.most))[0])
        return by_rows(partial(theta_each, self.placed[0].space, self.placed[1]), v, self.widest)

    def over(
        self,
        function: Callable[..., Any],
        constants: Any,
        thetas: Floats,
        cost: int = 0,
        data: DataSet | None = None,
    ) -> Floats:
        """A `compiled` function of each theta. Unless told otherwise, it is taken to read all the data."""
        width, data = width_for(cost or self.full_cost), self.placed[1] if data is None else data
        constants = on_device(constants) if len(thetas) > FEW_CALLS * width else constants
        return by_rows(partial(function, constants, data), thetas, width)

    def log_priors(self, prior: Prior, thetas: Floats) -> Floats:
        prior = stacked_prior(prior, self.model)
        cost = 0 if prior.data else 4 * thetas.shape[1] + self.prior_cost
        return self.over(log_prior_each, prior, thetas, cost, None if prior.data else {})

    def values(self, formulas: Formulas, thetas: Floats) -> Floats:
        names = (name for root in formulas.program.roots.values() for name in formulas.reads(root))
        read = [
            self.model.data[stem] for name in names if (stem := name.partition("#")[0]) in self.model.data
        ]
        largest = max(map(np.size, [*read, *formulas.constants.values()]), default=1)
        return self.over(evaluated, formulas, thetas, largest + 4 * thetas.shape[1], None if read else {})

    def inwards(self, thetas: Floats) -> Floats:
        """The coordinates of (points, elements) thetas, by the inverse of the transform's first stage."""
        return np.clip(self.space.inwards(thetas), self.space.least, self.space.most)[:, self.columns]

    def given(self, data: DataSet) -> "Target":
        model = replace(self.model, data=data)
        reduced = self.parts.reduced_regressions and reduced_regressions(model)
        return replace(self, model=model, parts=self.parts._replace(reduced_regressions=reduced))

    def without(self, place: int) -> "Target":
        """The posterior given all but one observation, with a meter of its own."""
        parts = self.parts._replace(reduced_regressions={}, left_out=np.array(place))
        return replace(self, parts=parts, meter=Meter())

    def for_any_data(self) -> "Target":
        return replace(self, parts=self.parts._replace(reduced_regressions={}))
