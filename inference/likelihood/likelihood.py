"""A model as fits see it: which kernels suit it, and what they cost."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from inference.arrays import Flags, Floats
from inference.formula.tree import Index, names, walk
from inference.likelihood import fused
from inference.likelihood.arrangement import Arrangement
from inference.likelihood.pooled import Share
from inference.likelihood.sparsity import FEWEST_PARAMETERS, LowRank, low_rank_of
from inference.model.effort import rough
from inference.model.model import Model, by_form
from inference.model.origins import Origins, origins_of
from inference.model.padding import Padding
from inference.model.pieces import FEWEST_ROWS, ROWS_PER_PIECE
from inference.model.simulate import Batch, size_of
from inference.model.structure import has_one_maximum
from inference.model.traced import on_device
from inference.model.work import fewest_members, solver_of, weight_of
from inference.numerics.linear import REPRODUCIBLE

MOST_PER_CALL, MOST_WITHOUT_TOYS = 512, 32
# The rows' own scores estimate the information well enough from this many rows a parameter.
ROWS_FOR_SCORES = 20
# In operations: some milliseconds.
LARGE_MIXED = 1e6
# A reverse pass costs about as much as this many forward ones.
GRADIENT_PASSES = 3
# The operations in a second, which is the least that a large model's Hessian takes to compile.
COMPILING_WORK = 4e8
# Steps by gradients alone are two or three times as many, which a curvature of this many passes repays.
SHARING_PASSES = 11
# A curvature of this many passes costs more than a whole fit by gradients, which takes some twenty.
DEAR_PASSES = 20 * GRADIENT_PASSES
# The terms of a matrix product that take as long as one other operation.
PRODUCTS = 40
# The operations for one element picked by its index, as timed on workspaces.
GATHER = 1.5
# Past this `work` for all its data sets, a point's calls take longer than Python does to make them.
MOST_POOLED_WORK = 50_000
Measure = TypeVar("Measure", bound=Callable[..., float])


@by_form
def without_information(model: Model) -> list[int]:
    """The observations of each line whose expected information has no closed form."""
    with np.errstate(all="ignore"):
        unknown = [line for line in model.evaluated(model.example) if line.distribution.information() is None]
    return [math.prod(np.shape(u.x)[: np.ndim(u.x) - u.distribution.event_ndim]) for u in unknown]


def by_pooled_form(measure: Measure) -> Measure:
    """Marks a measure of a batch's shapes, which pooled sweep points of one form then take once."""

    @wraps(measure)
    def remembered(likelihood: "Likelihood", batch: Batch, *more: Any) -> Any:
        if not likelihood.may_pool:
            return measure(likelihood, batch, *more)
        model, shapes = likelihood.model, [(name, values.shape) for name, values in batch.items()]
        if (
            key := (measure, model.is_padded, model.planned, likelihood.sampled, more, *shapes)
        ) not in model.facts:
            model.facts[key] = measure(likelihood, batch, *more)
        return model.facts[key]

    return cast("Measure", remembered)


@dataclass(frozen=True)
class Likelihood(Arrangement):
    """What fits maximise: with latent parameters integrated out, and times the prior of `map` or `reml`."""

    # The most members in a compiled call. Where no toys will follow, fewer are quicker.
    widest: int = MOST_PER_CALL
    # False once the fused kernels, or a mixed model's, have been found at fault.
    may_fuse: bool = True
    may_recentre: bool = True
    # By the kind of curvature: the last evaluation of one data set at one point, which the next step often
    # repeats.
    last_passes: dict[str, tuple[object, Batch, Floats]] = field(default_factory=dict)
    # How many members have been evaluated, by the kind of curvature.
    evaluations: Counter[str] = field(default_factory=Counter)
    # With `ode`: how many of them had no likelihood.
    undefined: Counter[str] = field(default_factory=Counter)

    @cached_property
    def unrestricted(self) -> "Likelihood":
        return replace(self, prior=None, may_recentre=False, last_passes={})

    @cached_property
    def origins(self) -> Origins | None:
        return origins_of(self.model) if self.prior is None and self.may_recentre else None

    @cached_property
    def recentred(self) -> "Likelihood":
        """In the coordinates of `origins`."""
        assert self.origins is not None
        return replace(self, model=self.origins.recentred, may_recentre=False, cuts=[], last_passes={})

    def fitted_at(self, theta: Floats) -> tuple["Likelihood", Floats]:
        """The likelihood that fits work on, and theta, or columns of them, in its coordinates."""
        if self.origins is None:
            return self, theta
        return self.recentred, self.origins.moved(theta.reshape(len(theta), -1), 1).reshape(theta.shape)

    @cached_property
    def for_search(self) -> "Likelihood":
        """With differential equations solved roughly."""
        return self.of(rough(self.model))

    def of(self, model: Model) -> "Likelihood":
        """The same for a model that differs in its constants."""
        return self if model is self.model else replace(self, model=model, cuts=[], last_passes={})

    @cached_property
    def as_declared(self) -> "Likelihood":
        return replace(self, may_recentre=False)

    @cached_property
    def mixed(self) -> Any:
        """The likelihood of a mixed model, which takes the place of `marginal` and of the kernels."""
        if not self.model.has_latent or not self.may_fuse or not self.size:
            return None
        from inference.model.latent import mixed_of

        return mixed_of(self.model)

    @property
    def is_large_mixed(self) -> bool:
        """Whether it is a mixed model with linear means, too dear for a search from many starts."""
        return bool(self.mixed and self.mixed.predictor.is_linear and self.mixed.operations > LARGE_MIXED)

    @cached_property
    def marginal(self) -> Any:
        if not self.model.has_latent:
            return None
        from inference.model.latent import marginal_of

        return on_device(marginal_of(self.model))

    @cached_property
    def integer(self) -> Flags:
        return self.model.layout.integer[: self.size]

    @property
    def has_information(self) -> bool:
        return not self.model.has_latent and not without_information(self.model)

    @cached_property
    def can_score(self) -> bool:
        """Whether Fisher scoring applies: the information has a closed form, or there are enough rows to
        estimate it.
        """
        if self.model.has_latent:
            return False
        unseen = self.model.planned and bool(self.model.compiler.ragged)
        return unseen or all(rows >= ROWS_FOR_SCORES * self.size for rows in without_information(self.model))

    @cached_property
    def is_fused(self) -> bool:
        return self.may_fuse and fused.suits(self.model)

    @cached_property
    def low_rank(self) -> LowRank | None:
        """The form of the information, if reverse derivatives and steps in a smaller space are quicker."""
        may_have = self.prior is None and self.has_information and not self.long_rows
        found = low_rank_of(self.model) if may_have else None
        if found is None or self.stack is None:
            return found
        stacked = {name for name, lines in self.stack.members.items() if found.separable.issuperset(lines)}
        return replace(found, separable=found.separable | stacked)

    @cached_property
    def may_difference(self) -> bool:
        """Whether there are many parameters, and gradients that no quadrature makes rough; or `ode`.

        Its second derivatives take longer to compile than all the rest of a fit, as do those of a kernel that
        `is_brief`, and its steps stay the same under small changes.
        """
        is_exact = self.size >= FEWEST_PARAMETERS and not self.model.formulas.program.integrates
        is_slow_to_compile = solver_of(self.model) is not None or (self.is_fused and self.is_brief)
        return (is_exact or is_slow_to_compile) and self.can_score

    @property
    def has_quick_gradient(self) -> bool:
        """Whether one reverse pass gives the gradient, for far less than the usual curvature costs."""
        is_plain = self.prior is None and not self.long_rows and solver_of(self.model) is None
        return is_plain and self.may_difference and self.passes >= SHARING_PASSES

    def repays_compiling(self, batch: Batch, evaluations: float) -> bool:
        """Whether that many of the usual evaluations take longer than another program does to compile."""
        return evaluations * self.cost(batch) >= COMPILING_WORK

    def prefers_gradients(self, batch: Batch) -> bool:
        """Whether values, Hessians and refits all come from the gradient's program, as with many bins that
        each have a parameter.
        """
        is_dear = self.has_quick_gradient and self.passes >= DEAR_PASSES
        return is_dear and self.repays_compiling(batch, 2 * self.size)

    @property
    def leanest(self) -> str:
        """The usual curvature, in the form that takes the least room."""
        return "low rank" if self.low_rank else self.usual

    @cached_property
    def is_brief(self) -> bool:
        """Whether compiling outlasts the fits, as for a long program on few rows with no toys to follow.

        Hessians are then taken by differences, which spares a second kernel.
        """
        is_little = self.widest <= MOST_WITHOUT_TOYS and not self.long_rows
        return is_little and self.can_score and fused.is_long(self.model)

    @cached_property
    def fused_program(self) -> Any:
        """For a long model, one that compiles sooner. Toys without a closed information take Hessians."""
        if not fused.is_long(self.model):
            return None
        is_shared = self.can_score and not (self.has_information or self.is_brief or self.long_rows)
        return fused.either if is_shared else fused.compiled_sooner()

    @property
    def usual(self) -> str:
        """The curvature by which fits step: "scoring" (the Fisher information) if possible, or else
        "hessian".
        """
        return "scoring" if self.can_score or self.mixed else "hessian"

    @property
    def exact_in_means(self) -> str:
        """The cheapest curvature that is exact in the coefficients of normal means."""
        return "scoring" if self.has_information or self.mixed else "hessian"

    @cached_property
    def has_one_maximum(self) -> bool:
        return self.prior is None and has_one_maximum(self.model)

    @cached_property
    def weight(self) -> float:
        if self.mixed:
            return float(self.mixed.operations / self.model.rows / self.size)
        return weight_of(self.model, self.is_fused) * (1 if self.marginal is None else self.marginal.cost)

    @cached_property
    def narrowest(self) -> int:
        return fewest_members(self.model)

    @cached_property
    def _shares(self) -> list[tuple[Batch, Share | None]]:
        """The batch last asked for, with its share."""
        return []

    @cached_property
    def may_pool(self) -> bool:
        """Latent values and differential equations are solved for several members at once, and not apart."""
        model = self.model
        is_plain = self.prior is None and not model.has_latent and model.compiler.study.ode is None
        return model.is_pooled and is_plain and self.may_fuse and self.size <= REPRODUCIBLE

    def share(self, batch: Batch) -> Share | None:
        """The batch with the model's constants, if it is small enough to be pooled with other points'."""
        if self.may_pool and not (self._shares and self._shares[0][0] is batch):
            share = None
            if self.work(batch) * size_of(batch) < MOST_POOLED_WORK:
                formulas, data = self.stacked(batch, ()) or (self.model.formulas, batch)
                padding = None if self.stack else Padding.of(self.model)
                share = Share.of(formulas, data, padding, self.size, self.is_fused)
            self._shares[:] = [(batch, share)]
        return self._shares[0][1] if self._shares else None

    def has_many_rows(self, batch: Batch) -> bool:
        """Whether it is one long data set: in pieces, or a series, which cannot be cut."""
        is_long = size_of(batch) == 1 and self.model.rows >= FEWEST_ROWS
        return bool(self.pieces_of(batch)) or (is_long and self.model.has_lag and self.has_information)

    def has_dear_hessian(self, batch: Batch) -> bool:
        """Whether the data are so many that the usual curvature is nearly exact, and much quicker."""
        return self.has_many_rows(batch) or self.is_large_mixed

    @property
    def passes(self) -> int:
        """Through the formulas, for the usual curvature: in reverse or forward."""
        return self.low_rank.rank + 2 if self.low_rank else max(self.size, 1)

    @by_pooled_form
    def work(self, batch: Batch, passes: int | None = None, /) -> int:
        """Roughly the numbers that one evaluation of one member handles."""
        rooms = self.padding.rooms if self.padding else {}
        batch = counted[1] if self.tallies and (counted := self.stacked(batch, ())) else batch
        rows = ROWS_PER_PIECE * self.pieces_of(batch) or sum(
            rooms.get(v[0].size, v[0].size) for n, v in batch.items() if "#" not in n
        )
        return int((rows * self.weight + 8) * (passes or self.passes)) + rows * self.factors

    @cached_property
    def inner_work(self) -> float:
        """The operations of one pass on arrays larger than the rows, as templates of many samples are."""
        if self.size < FEWEST_PARAMETERS:
            return 0.0
        program, constants, rows = self.model.formulas.program, self.model.formulas.constants, self.model.rows
        nodes = (
            node for tree in (*program.roots.values(), *program.definitions.values()) for node in walk(tree)
        )
        indices = {name for node in nodes if isinstance(node, Index) for name in names(node.indices[0])}
        gathered = sum(np.size(constants[name]) for name in indices & constants.keys())
        entries = sum({id(value): np.size(value) for value in constants.values()}.values())
        return max(entries - rows * self.passes, 0) / PRODUCTS + GATHER * max(gathered - rows, 0)

    def steps_taken(self, batch: Batch) -> float:
        """The evaluations so far, in units of the usual one."""
        dearer = 1.3 if self.is_fused else 2 * self.size if self.low_rank else 4
        costs = {self.usual: 1.0, "gradient": self.gradient_cost(batch) / self.cost(batch)}
        return sum(count * costs.get(kind, dearer) for kind, count in self.evaluations.items())

    def gradient_cost(self, batch: Batch) -> float:
        return self.work(batch, GRADIENT_PASSES) + GRADIENT_PASSES * self.inner_work + 30 * self.size

    @by_pooled_form
    def cost(self, batch: Batch) -> float:
        """The operations in one step of one member's fit, the optimiser's own included."""
        second_derivatives = 1 if self.usual == "scoring" else 3
        unknowns = self.low_rank.rank if self.low_rank else self.size
        formulas = self.work(batch) * (1 + unknowns / PRODUCTS) + self.passes * self.inner_work
        return second_derivatives * formulas + 60 * self.size
