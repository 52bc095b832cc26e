"""The hypotheses that hold one quantity, or two, at each of their values. Intervals invert their tests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.maximiser import Maximiser, trial_batch
from inference.fit.search.grids import search_positions
from inference.fit.search.starts import candidates
from inference.formula.tree import Call, Name, Node, Number, resolved
from inference.frequentist.statistics.base import LikelihoodRatio, tuning_toys
from inference.likelihood import kernels
from inference.likelihood.nll import BatchedNLL
from inference.model.formulas import Formulas
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch


class Link(NamedTuple):
    inverse: Callable[[Floats], Floats]
    low: float
    high: float


LINKS = {
    "logistic": Link(lambda p: np.clip(np.log(p) - np.log1p(-p), -700, 40), 0.0, 1.0),
    "exp": Link(lambda x: np.maximum(np.log(x), -700), 0.0, np.inf),
    "tanh": Link(lambda x: np.clip(np.arctanh(x), -20, 20), -1.0, 1.0),
}
# An angle is held just short of its ends, where it jumps by a turn.
ANGLE = Link(lambda x: np.clip(x, 1e-5 - np.pi, np.pi - 1e-5), -np.pi, np.pi)


@dataclass(frozen=True)
class ParameterOfInterest:
    """A parameter or a definition, and the means to hold it at a value in a fit."""

    fitter: Fitter
    space: Space
    quantity: Quantity

    @property
    def model(self) -> Model:
        return self.fitter.likelihood.model

    @cached_property
    def formulas(self) -> Formulas:
        return self.model.values_of([self.quantity])

    @property
    def is_angle(self) -> bool:
        """Whether its two limits are one direction."""
        return (
            getattr(resolved(self.quantity.node, self.model.compiler.definitions), "function", "")
            == "arctan2"
        )

    @cached_property
    def unwrapped(self) -> tuple[Formulas, Link]:
        """A definition that levels off is held through its argument, on which a fit keeps its grip."""
        node = resolved(self.quantity.node, self.model.compiler.definitions)
        if isinstance(node, Call) and node.function in LINKS:
            return self.model.compile_as_observed({"argument": node.arguments[0]}), LINKS[node.function]
        if self.is_angle:
            return self.formulas, ANGLE
        return self.formulas, Link(np.asarray, -np.inf, np.inf)

    @cached_property
    def fraction(self) -> tuple[Node, Node] | None:
        """The numerator and denominator of a ratio whose denominator is never negative."""
        model = self.model
        above, below = factors(self.quantity.node, model.compiler.definitions)
        if self.quantity.element is not None or not below:
            return None
        numerator, denominator = (reduce(lambda a, b: Call("*", (a, b)), nodes) for nodes in (above, below))
        formulas = model.compile({"denominator": denominator})
        thetas = candidates(model, np.random.default_rng(0), 32)
        values = np.concatenate([formulas.vector(np, theta, model.data) for theta in thetas])
        return (numerator, denominator) if len(values) == len(thetas) and (values >= 0).all() else None

    @cached_property
    def positions(self) -> Indices:
        return search_positions(self.model, self.space)

    @property
    def limits(self) -> tuple[float, float]:
        if (element := self.quantity.element) is None:
            return self.unwrapped[1].low, self.unwrapped[1].high
        return float(self.space.lower[element, 0]), float(self.space.upper[element, 0])

    @property
    def is_integer(self) -> bool:
        element = self.quantity.element
        return element is not None and bool(self.fitter.likelihood.integer[element])

    def held(self, values: Floats | float, space: Space | None = None) -> Space:
        values, space = np.atleast_1d(np.asarray(values, float)), space or self.space
        if self.quantity.element is None:
            formulas, link = self.unwrapped
            return replace(space, definitions=(*space.definitions, (formulas, link.inverse(values))))
        return space.holding(np.array([self.quantity.element]), values[None])

    def held_for_toys(self, value: float) -> Space:
        """A ratio is cleared of its denominator, so that a toy whose fit is 0 / 0 can be fitted too.

        That would let 0 / 0 pass for values that the ratio never takes, so real data use `held`.
        """
        if self.fraction is None:
            return self.held(value)
        numerator, denominator = self.fraction
        # As a sum the value is a constant of the program, which is then compiled only once.
        constant = Call("+", (Number(float(value)), Number(0.0)))
        miss = Call("-", (numerator, Call("*", (constant, denominator))))
        return replace(
            self.space, definitions=((self.model.compile_as_observed({"miss": miss}), np.zeros(1)),)
        )

    def estimates(self, batch: Batch, rows: Indices, thetas: Floats) -> Floats:
        if self.quantity.element is not None:
            return np.asarray(thetas[self.quantity.element])
        nll = BatchedNLL(self.fitter.likelihood, batch, rows)
        return np.asarray(nll.each(kernels.values, self.formulas, thetas)[0])

    def tuned_ratio(
        self, held: Space, theta: Floats, anchors: Floats, rng: np.random.Generator
    ) -> LikelihoodRatio:
        """The ratio against `held`, with fits tuned on toys at theta. `anchors` are the known maxima."""
        model, fitter, positions, start = self.model, self.fitter, self.positions, theta[:, None]
        batch = trial_batch(tuning_toys(model, theta, rng), fitter)
        null = Maximiser.plain(fitter, held).tuned(
            batch, start, np.hstack([start, anchors[:, 1:]]), positions[held.free[positions]]
        )
        # A toy's maximum may be near any of the real data's, and the held fit is near only one of them.
        rivals = np.hstack([anchors[:, :1], anchors]) if anchors.shape[1] > 1 else anchors
        alternative = Maximiser.plain(fitter, self.space).tuned(
            batch, null(batch, [start]).theta, rivals, positions
        )
        return LikelihoodRatio(null, alternative, start)

    def ratio(
        self, value: float, theta: Floats, anchors: Floats, outward: int, rng: np.random.Generator
    ) -> LikelihoodRatio:
        """The statistic for toys drawn at theta. Estimates on an `outward` side count for the value."""
        ratio = self.tuned_ratio(self.held_for_toys(value), theta, anchors, rng)

        def is_against(batch: Batch, rows: Indices, fits: Fits, space: Space) -> Flags:
            if self.quantity.element is not None:
                return np.asarray(outward * (space.lower - fits.theta)[self.quantity.element] > 0)
            formulas, held = space.definitions[-1]
            nll = BatchedNLL(self.fitter.likelihood, batch, rows)
            return np.asarray(outward * (held - nll.each(kernels.values, formulas, fits.theta)[0]) > 0)

        return replace(ratio, is_against=is_against) if outward else ratio


def factors(node: Node, definitions: Mapping[str, Node]) -> tuple[list[Node], list[Node]]:
    """The factors of a formula's numerator, and those of its denominator."""
    if isinstance(node, Name) and node.name in definitions:
        return factors(definitions[node.name], definitions)
    if not isinstance(node, Call) or node.function not in ("*", "/"):
        return [node], []
    left, right = (factors(part, definitions) for part in node.arguments)
    above, below = right if node.function == "*" else right[::-1]
    return left[0] + above, left[1] + below
