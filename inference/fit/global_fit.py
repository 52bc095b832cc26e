"""The global maximum of the likelihood for one data set."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inference.arrays import Array, Floats
from inference.errors import OutputFailed
from inference.fit.diagnostics import check_range, out_of_range, poor_fit
from inference.fit.local.fitter import TOY_TOLERANCE, Fits, Fitter, Space
from inference.fit.periodic.maxima import periodic_maxima, with_phases_wrapped, with_usual_signs
from inference.fit.search.flips import Flips
from inference.fit.search.multistart import Maxima, Multistart
from inference.fit.search.polish import collapsed, distinct, finished, polished, without_runaways
from inference.fit.search.race import FORGOTTEN
from inference.fit.search.regular import regular_maximum
from inference.likelihood.fixed_rules import convolutions
from inference.likelihood.guard import FOR_VALUES
from inference.likelihood.likelihood import MOST_PER_CALL, MOST_WITHOUT_TOYS, Likelihood
from inference.likelihood.nll import same
from inference.likelihood.values import is_faithful, log_kernel_table
from inference.model.formulas import DataSet
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.model.side_by_side import measured
from inference.model.simulate import Batch, batch_of

ROUGH_TOLERANCE = 1e-7
# Floating point ends at 1e308, and second derivatives need some of that room.
MOST_DECADES = 290


class Impossible(OutputFailed):
    """No parameter value allows the data."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """The global maximum for one data set, with its rivals."""

    # Ready for toys like these data.
    fitter: Fitter
    batch: Batch
    space: Space
    # Separate maxima, the highest first.
    modes: Fits
    # Why this may not be the highest maximum, and anything else that the user should know about it.
    caution: str = ""
    note: str = ""
    # Whether the search itself may have missed a higher maximum.
    is_doubtful: bool = False
    # The same maximum in the coordinates of the likelihood's `origins`, if it was found in those.
    recentred: "FitResult | None" = None
    # The terms of the log likelihood that no parameter affects, if they are known already.
    log_base: float | None = None

    @property
    def theta(self) -> Floats:
        return self.modes.theta[:, 0]

    @property
    def value(self) -> float:
        return float(self.modes.value[0])

    @property
    def log_likelihood(self) -> float:
        """With all constants, and without any prior. For REML it is the restricted one."""
        likelihood = self.fitter.likelihood
        kernel = (
            -self.value
            if likelihood.stacked_prior is None
            else log_kernel_table(likelihood, self.batch, self.theta[:, None])[0, 0]
        )
        if self.log_base is not None:
            return kernel + self.log_base
        with np.errstate(all="ignore"):
            lines = [] if likelihood.model.has_latent else likelihood.model.evaluated(self.theta)
            return float(kernel + sum(line.log_base() for line in lines))


def space_of(model: Model, prior: Any = None) -> Space:
    """The limits of a fit. A parameter without effect is held, unless the prior reads it."""
    idle = model.dropped if prior is None else model.dropped & ~np.asarray(prior.varies)
    lower, upper = (
        np.where(idle, model.example, end)[: model.layout.ordinary, None]
        for end in (model.lower, model.upper)
    )
    return Space(lower, upper)


def best_fit(
    model: Model,
    prior: Any = None,
    data: DataSet | None = None,
    hints: Floats | None = None,
    for_toys: bool = True,
) -> FitResult:
    """The maximum likelihood fit, or with a prior the MAP fit. Raises OutputFailed if there is no maximum.

    `hints` are further starts, shaped (parameters, starts). `for_toys` compiles for the large batches of toys
    to come.
    """
    model = model if data is None else replace(model, data=data)
    likelihood = Likelihood(model, prior, MOST_PER_CALL if for_toys else MOST_WITHOUT_TOYS)
    if hints is None and (best := regular_fit(likelihood)):
        return best
    # Where no fixed rule resolves a convolution, its kernel finds the data impossible.
    with suppress(*[Impossible] if likelihood.is_fused and convolutions(model.formulas) else []):
        best = maximum_of(likelihood, hints)
        fitted = best.recentred or best
        if is_faithful(fitted.fitter.likelihood, best.batch, fitted.theta):
            return best
    return maximum_of(Likelihood(model, prior, likelihood.widest, may_fuse=False), hints)


def regular_fit(likelihood: Likelihood) -> FitResult | None:
    """For a sweep point: the maximum that is found with those of other points, if NumPy confirms it."""
    if not likelihood.may_pool or likelihood.origins is not None:
        return None
    model = likelihood.model
    search = Multistart(Fitter(likelihood, ROUGH_TOLERANCE), batch_of(model.data), space_of(model))
    if (fits := regular_maximum(search)) is None:
        return None
    kernel, base, collapses = measured(totals, model, fits.theta[:, 0])
    if collapses or not math.isclose(fits.value[0], -kernel, rel_tol=FOR_VALUES, abs_tol=FOR_VALUES):
        return None
    return FitResult(Fitter(likelihood), search.batch, search.space, fits, log_base=float(base))


def totals(lines: Sequence[Line]) -> list[Array]:
    return [sum(map(each, lines)) for each in (Line.log_kernel, Line.log_base, Line.has_collapsed)]


def maximum_of(likelihood: Likelihood, hints: Floats | None) -> FitResult:
    """Searches for local maxima, keeps the distinct ones, polishes them, and checks that the highest is a
    real one.
    """
    if likelihood.origins is not None:
        return recentred_maximum(likelihood, hints)
    model = likelihood.model
    search = Multistart(
        Fitter(likelihood, ROUGH_TOLERANCE), batch_of(model.data), space_of(model, likelihood.prior)
    )
    found = (
        periodic_maxima(search, hints) or from_a_sample(search, hints) or search.by_gradients().explore(hints)
    )
    if not np.isfinite((fits := found.fits).value).any():
        raise Impossible(
            "No parameter values were found at which the data are possible. "
            "Check the model, its limits and what is fixed, or give each parameter a `start`."
        )
    hinted = np.flatnonzero(np.isfinite(fits.value[:2]) & ~np.isnan(model.start).all()).tolist()
    if not fits.converged[[int(fits.value.argmin()), *hinted]].all():
        search = search.with_noise_at(fits.theta[:, fits.value.argmin()])
        search = replace(
            search, fitter=replace(search.fitter, tolerance=max(ROUGH_TOLERANCE, search.fitter.noise**2))
        )
        fits = finished(search, fits, hinted)
    if search.constrained.any():
        Flips.of_all(model).improve(flipped := fits.best, search.fitter, search.batch, same(1), search.space)
        fits = Fits.joined([fits, flipped]) if flipped.value[0] < fits.value.min() else fits
    fits, sign_note = with_usual_signs(search, with_phases_wrapped(search, fits))
    fits = distinct(search, fits, hinted)
    for _ in range(2):
        # Axes that suit a mixture's spike would lose its proper maxima.
        proper = (theta for theta in fits.theta.T[:-1] if not collapsed(model, theta))
        settled = search.conditioned(next(proper, fits.theta[:, -1]))
        fits = polished(settled, fits)
        if settled.fitter.root is None:
            break
    fits = distinct(settled, fits, [0])
    check_range(model, fits.theta[:, 0], bool(fits.stuck[0] or not fits.converged[0]))
    fits, spike = without_runaways(settled, fits)
    doubt = found.doubt or (poor_fit(model, fits.theta[:, 0]) if found.are_many else "")
    settled = settled.by_gradients(fits.theta[:, 0], "hessian")
    fitter = replace(settled.fitter, tolerance=max(TOY_TOLERANCE, settled.fitter.noise**2))
    caution, note = f"{spike} {doubt}".strip(), f"{found.note} {sign_note}".strip()
    return FitResult(fitter, search.batch, search.space, fits, caution, note, bool(found.doubt))


def recentred_maximum(likelihood: Likelihood, hints: Floats | None) -> FitResult:
    """`maximum_of` in the coordinates of the likelihood's `origins`, turned back into the declared
    parameters.
    """
    origins, space = likelihood.origins, space_of(likelihood.model)
    assert origins is not None
    best = maximum_of(likelihood.recentred, None if hints is None else origins.moved(hints, 1))
    modes = replace(best.modes, theta=origins.moved(best.modes.theta, -1))
    with np.errstate(all="ignore"):
        decades = np.abs(np.log10(np.abs([modes.theta[:, 0], modes.theta[:, 0] / best.theta]))).max(axis=0)
    if (lost := origins.shifted & (best.theta != 0) & ~(decades < MOST_DECADES)).any():
        raise out_of_range(likelihood.model.layout.names[int(lost.argmax())])
    if not (inside := space.contains(modes.theta))[0]:
        return maximum_of(likelihood.as_declared, np.clip(modes.theta, space.lower, space.upper))
    fitter, modes = replace(best.fitter, likelihood=likelihood), modes.pick(np.flatnonzero(inside))
    return replace(best, fitter=fitter, space=space, modes=modes, recentred=best)


def from_a_sample(search: Multistart, hints: Floats | None) -> Maxima | None:
    """For many rows: the maximum on as few of them as leave no doubt about where it lies."""
    likelihood = search.fitter.likelihood
    total, pieces = likelihood.pieces_of(search.batch), 1
    while 3 * pieces < total:
        # A sample stands for all the rows, so its differences in log likelihood are that much enlarged.
        scale, sample = total / pieces, replace(likelihood, sampled=pieces)
        rough = replace(search, fitter=replace(search.fitter, likelihood=sample, tolerance=1e-5 * scale))
        fits = (found := rough.explore(hints)).fits
        if fits.converged[fits.value.argmin()]:
            modes = distinct(rough, fits, [0], scale)
            lower = fits.value[fits.converged] - fits.value.min()
            # Maxima of just the same height are one, seen in a mirror.
            if not ((lower > 1e-2 * scale) & (lower < FORGOTTEN * scale)).any() and np.isfinite(
                search.values(modes.theta[:, :1])[0]
            ):
                return replace(found, fits=modes)
            hints = modes.theta
        pieces *= 8
    return None


def fitter_at(model: Model, theta: Floats, toy: Batch, prior: Any = None) -> Fitter:
    """A fitter for toys like this one, which was drawn at theta."""
    working, coordinates = (likelihood := Likelihood(model, prior)).fitted_at(theta)
    if not is_faithful(working, toy, coordinates):
        working, coordinates = (likelihood := Likelihood(model, prior, may_fuse=False)).fitted_at(theta)
    search = Multistart(Fitter(working), toy, space_of(working.model, prior))
    return replace(search.conditioned(coordinates).by_gradients(coordinates).fitter, likelihood=likelihood)
