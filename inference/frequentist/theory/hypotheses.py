"""How the two hypotheses of a test relate, and which closed forms follow. Nothing here loads JAX."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Indices
from inference.frequentist.theory.laws import Law, NormalLaw
from inference.frequentist.theory.pivots import LinearModel, linear_model
from inference.model.model import Model


@dataclass(frozen=True)
class HypothesisPair:
    h0: Model
    h1: Model
    # The study's own limits, which tell a hypothesis's range from a parameter's.
    full: Model

    @cached_property
    def same_model(self) -> bool:
        return self.h0.lines == self.h1.lines and self.h0.compiler.definitions == self.h1.compiler.definitions

    @cached_property
    def nested(self) -> bool:
        h0, h1 = self.h0, self.h1
        return self.same_model and bool(
            (((h0.lower >= h1.lower) & (h0.upper <= h1.upper)) | h0.dropped | h1.dropped).all()
        )

    @cached_property
    def searched(self) -> Flags:
        """The parameters of h1 that drop out of h0 because of what it fixes."""
        size = self.h1.layout.ordinary
        return (self.h0.dropped & self.h1.free)[:size] if self.same_model else np.zeros(size, bool)

    @cached_property
    def ranged(self) -> Indices:
        """The elements to which h0 gives a range of its own."""
        h0, full = self.h0, self.full
        if h0.layout.blocks != full.layout.blocks:
            return np.empty(0, int)
        return np.flatnonzero(h0.free & ((h0.lower != full.lower) | (h0.upper != full.upper)))

    @cached_property
    def tested(self) -> Indices:
        """The elements that h0 narrows, for nested hypotheses."""
        h0, h1 = self.h0, self.h1
        return np.flatnonzero(h1.free & ~h0.dropped & ((h0.lower != h1.lower) | (h0.upper != h1.upper)))

    @cached_property
    def linear(self) -> LinearModel | None:
        return linear_model(self.h1) if self.nested and not self.searched.any() else None

    @cached_property
    def pivot(self) -> Law | None:
        return self.linear.test_law(self.h0) if self.linear else None

    @cached_property
    def asymptotic(self) -> NormalLaw | None:
        """Wilks' law (1938), or Chernoff's (1954) when the null is on a limit. None where neither holds."""
        h0, h1 = self.h0, self.h1
        if (
            not self.nested
            or self.searched.any()
            or not len(tested := self.tested)
            or (h1.layout.integer & h1.free).any()
        ):
            return None
        no_room = np.array([h0.lower[tested] <= h1.lower[tested], h0.upper[tested] >= h1.upper[tested]])
        if len(tested) == 1:
            # Past a range with room on both sides, the estimate can leave only by the nearer one.
            is_inner_range = h0.free[tested[0]] and not no_room.any()
            below, above = np.where(no_room[:, 0] | [is_inner_range, False], 0.0, np.inf)
            return NormalLaw(1, below, above)
        if no_room.sum() > 1 or h0.free[tested].any():
            return None
        return NormalLaw(len(tested), 0.0 if no_room.any() else np.inf)
