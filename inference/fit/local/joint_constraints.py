"""The fits of many sweep points that hold definitions at values, as the members of one `constrained`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.constraints import constrained
from inference.fit.local.descent import Descent
from inference.likelihood.calls import unpacked
from inference.likelihood.nll import BatchedNLL
from inference.likelihood.pooled import Pool, Share, for_owners, form_of, is_small, stacked
from inference.model.formulas import Formulas
from inference.numerics.lockstep import together
from inference.numerics.newton import Minimum, Objective

# Each with the values at which it is held.
Definitions = Sequence[tuple[Formulas, Floats]]


class Request(NamedTuple):
    descent: Descent
    share: Share
    x: Floats
    definitions: Definitions
    steps: int | None


def constrained_jointly(descent: Descent, x: Floats, definitions: Definitions, steps: int | None) -> Minimum:
    """As `constrained`. A point that would need any fallback is fitted again by itself."""
    nll, formulas = descent.nll, [each for each, _ in definitions]
    share = nll.share(descent.usual) if nll.basis is None and not descent.extras else None
    if share and all(is_small(each, x.shape[1]) and not nll.reads_data(each) for each in formulas):
        kind = (share.form, descent.usual, descent.tolerance, descent.noise, steps, *map(form_of, formulas))
        found, evaluations = together(_constrained, kind, Request(descent, share, x, definitions, steps))
        nll.likelihood.evaluations[descent.usual] += evaluations
        if found is not None:
            return found
    return constrained(descent, x, definitions, steps)


@dataclass(frozen=True, kw_only=True)
class JointNLL(BatchedNLL):
    """Its `rows` are places in the arrays below, which cover the members of all the points."""

    pool: Pool
    owners: Indices
    data_sets: Indices
    evaluations: Indices
    needs_fallback: Flags

    def share(self, curvature: str) -> None:
        return None

    def objective(self, curvature: str, push: float = 0.0, on_theta: bool = False) -> Objective:
        def found(x: Floats, members: Indices) -> tuple[Floats, Floats, Floats]:
            self.evaluations[places := self.rows[members]] += 1
            return unpacked(
                self.pool.packed(curvature, x, self.owners[places], self.data_sets[places]), len(x)
            )

        return found

    def quantity(self, formulas: Formulas) -> Objective:
        """Of formulas that are `stacked`."""
        kernel, owners = self.quantity_kernel, self.owners[self.rows]
        return lambda x, members: unpacked(for_owners(kernel, formulas, x, owners[members]), len(x))


@dataclass(frozen=True)
class JointDescent(Descent):
    nll: JointNLL

    def retry(
        self, found: Minimum, start: Floats, wanted: Flags | bool = True, worth_simplex: Flags | bool = True
    ) -> Minimum:
        """Ends the members that would need it."""
        unsettled = wanted & ~found.converged & np.isfinite(found.value)
        self.nll.needs_fallback[self.nll.rows[unsettled]], found.value[unsettled] = True, np.inf
        return found


def _constrained(requests: Sequence[Request]) -> list[tuple[Minimum | None, int]]:
    descents, shares, starts, held, (steps, *_) = zip(*requests, strict=True)
    first, counts = descents[0], [x.shape[1] for x in starts]
    places = np.arange(sum(counts))
    nll = JointNLL(
        first.nll.likelihood,
        {},
        places,
        pool=Pool(shares),
        owners=np.arange(len(counts)).repeat(counts),
        data_sets=np.concatenate([descent.nll.rows for descent in descents]),
        evaluations=np.zeros(len(places), int),
        needs_fallback=np.zeros(len(places), bool),
    )
    lower, upper = (np.hstack([getattr(descent, end) for descent in descents]) for end in ("lower", "upper"))
    definitions = []
    for alike in zip(*held, strict=True):
        formulas, targets = zip(*alike, strict=True)
        definitions.append((stacked(formulas), np.concatenate([*map(np.resize, targets, counts)])))
    joint = replace(JointDescent(**vars(first)), nll=nll, lower=lower, upper=upper)
    found, spans = (
        constrained(joint, np.hstack(starts), definitions, steps),
        pairwise(np.cumsum([0, *counts])),
    )
    return [
        (None if nll.needs_fallback[a:b].any() else found.pick(places[a:b]), int(nll.evaluations[a:b].sum()))
        for a, b in spans
    ]
