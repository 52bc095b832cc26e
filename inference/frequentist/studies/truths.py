"""The parameter values at which a study simulates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from inference.arrays import Floats, Indices
from inference.errors import OutputFailed
from inference.model.build import fixing, limited
from inference.model.constraints import constraints_of
from inference.model.linear import fitted_scale
from inference.model.model import Model
from inference.model.prior_draws import draw_prior
from inference.model.simulate import Batch, Simulator
from inference.toys.streams import Streams

# Validation reads this file, so whatever loads JAX is imported late.
if TYPE_CHECKING:
    from inference.likelihood.likelihood import Likelihood
    from inference.model.priors import Prior


@dataclass(frozen=True, eq=False)
class Truth:
    model: Model
    # The values given, as the `truth.<name>` columns show them.
    shown: Mapping[str, float | str]
    # For parameters drawn from their priors, a typical draw.
    theta: Floats

    @property
    def label(self) -> str:
        return repr(dict(self.shown))

    @cached_property
    def from_prior(self) -> list[str]:
        return [name for name, value in self.shown.items() if value == "prior"]

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.model, self.theta)

    def one_toy(self) -> Batch:
        """Fails if the model is undefined at this truth."""
        return self.simulator.draw(np.random.default_rng(0), 1)

    @cached_property
    def prior(self) -> "Prior":
        from inference.model.priors import build_prior

        return build_prior(self.model)

    @cached_property
    def likelihood(self) -> "Likelihood":
        from inference.likelihood.likelihood import Likelihood

        return Likelihood(self.model)

    def thetas(self, rng: np.random.Generator, count: int) -> Floats:
        """(parameters, count), or one column if none is drawn from its prior."""
        if not self.from_prior:
            return self.theta[:, None]
        whole = np.r_[self.theta, self.model.example[len(self.theta) :]]
        return draw_prior(self.prior, rng, count, self.from_prior, whole).T[: len(self.theta)]

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
        """Toys, and the thetas behind them."""
        thetas = self.thetas(rng, count)
        simulator = Simulator(self.model, thetas.T) if self.from_prior else self.simulator
        return simulator.draw(rng, count), thetas

    def at(self, theta: Floats) -> "Truth":
        """The truth at one theta, with nothing left to draw from the prior."""
        return Truth(self.model, {"#": repr(theta.tolist())}, theta)

    def in_model(self, other: Model) -> Floats:
        """Theta, as nearly as another hypothesis allows it."""
        theta, size = other.example, other.layout.ordinary
        for name, value in zip(self.model.layout.names, self.theta, strict=False):
            theta[other.layout.positions[name]] = value
        return np.asarray(np.clip(theta, other.lower, other.upper)[:size])

    def under(self, null: Model, theta: Floats, held: Indices) -> "Truth":
        """The null at theta. Nuisance parameters that this truth draws are still drawn, unless `held`."""
        free = null.free_except(held)
        positions = null.layout.positions
        drawn = [name for name in self.from_prior if name in positions and free[positions[name]].all()]
        return Truth(null, {**dict.fromkeys(drawn, "prior"), "#": repr(theta.tolist())}, theta)


def points_of(written: Mapping[str, Sequence[float] | str]) -> list[dict[str, float | str]]:
    axes: list[Sequence[float | str]] = [
        ["prior"] if isinstance(values, str) else values for values in written.values()
    ]
    return [dict(zip(written, values, strict=True)) for values in product(*axes)]


def given(model: Model, point: Mapping[str, float | str]) -> Model:
    """The model with the numbers of a truth fixed."""
    lower, upper = model.lower.copy(), model.upper.copy()
    for name, value in point.items():
        if not isinstance(value, str):
            lower[model.layout.positions[name]] = upper[model.layout.positions[name]] = value
    return limited(model, lower, upper)


def as_measured(model: Model, point: Mapping[str, float | str]) -> Model:
    """As `given`. If data are planned, constrained parameters that it leaves out are fixed as measured."""
    fixed = given(model, point)
    if not model.planned:
        return fixed
    measured = np.clip(constraints_of(model).measured, fixed.lower, fixed.upper)
    return fixing(fixed, known := np.isfinite(measured), measured[known])


def left_out(model: Model, point: Mapping[str, float | str]) -> list[str]:
    """The elements that matter at this truth, but that it does not give."""
    missing = (as_measured(model, point).free & ~model.layout.mask(list(point)))[: model.layout.ordinary]
    return [model.layout.names[i] for i in np.flatnonzero(missing)]


def pilot_estimates(model: Model) -> Floats:
    """The best fit. But a least-squares scatter is put on n - p degrees of freedom if the fit shrinks it by
    over half its own error, as a coefficient for each pair does.
    """
    from inference.fit.global_fit import best_fit
    from inference.fit.uncertainty import uncertainty_of
    from inference.frequentist.statistics.refits import least_squares_factor

    theta = (best := best_fit(model)).theta.copy()
    if (scale := fitted_scale(model)) is not None:
        factor = least_squares_factor(model, uncertainty_of(best).factor.shape[1])
        if factor - 1 > factor / math.sqrt(8 * model.rows):
            theta[scale] = min(theta[scale] * factor, model.upper[scale])
    return theta


def truth_at(point: Mapping[str, float | str], model: Model, streams: Streams, others: str) -> Truth:
    """What is left out takes its best fit to the observed data: given the rest, unless `others` is "fit"."""
    fixed, size = as_measured(model, point), model.layout.ordinary
    theta = fixed.example[:size]
    if left_out(model, point):
        from inference.fit.global_fit import best_fit

        try:
            theta = pilot_estimates(model) if others == "fit" else best_fit(fixed).theta
            theta = np.where(fixed.lower[:size] == fixed.upper[:size], fixed.lower[:size], theta)
        except OutputFailed as error:
            raise OutputFailed(
                f"Give a `truth` for every parameter: those left out could not be fitted. {error}"
            ) from None
    truth = Truth(model, point, theta)
    if not truth.from_prior:
        return truth
    draws = truth.thetas(streams.rng("typical truth"), 65)
    ranks = draws.argsort(axis=1).argsort(axis=1)
    return Truth(model, point, draws[:, np.abs(ranks - 32).sum(axis=0).argmin()])


def truths_of(
    written: Mapping[str, Sequence[float] | str], model: Model, streams: Streams, others: str
) -> list[Truth]:
    return [truth_at(point, model, streams, others) for point in points_of(written)]
