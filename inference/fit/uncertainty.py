"""Errors from the curvature at a maximum, and the cases in which there are none to give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.global_fit import FitResult
from inference.fit.local.fitter import FLAT
from inference.fit.probes import (
    DISTANCES,
    SUSPECT,
    is_quadratic,
    on_limits,
    ridges,
    rise,
    runaways,
    unconfirmed,
)
from inference.likelihood import kernels
from inference.likelihood.curvature import curvature_at, root_at
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.likelihood.pooled import Pool, Share
from inference.model.model import Quantity
from inference.model.simulate import Batch
from inference.model.structure import stepwise
from inference.numerics.linear import lengths
from inference.numerics.lockstep import together
from inference.numerics.whitening import ILL_CONDITIONED, Root, root_of, spectra

# A flat valley shows in the Hessian only as closely as the fit found its floor.
FLAT_IN_HESSIAN = 3e-5
# In standard errors.
PROBE = 0.2
# No conditional error is larger than the whole one, so a unit this many times larger is wrong.
MISJUDGED = 100.0


@dataclass(frozen=True)
class Uncertainty:
    # The covariance is factor @ factor.T.
    factor: Floats
    # Columns: directions that the data do not determine, in `unit`s.
    flat: Floats
    unit: Floats
    at_limit: Flags
    # Parameters whose likelihood keeps rising, or stays level, towards infinity.
    runaway: Flags
    # Parameters that were held because they have no effect on the likelihood.
    idle: Flags
    # Parameters that change the likelihood only in steps, so that it is level around their estimates.
    in_steps: Flags | None = None
    # Whether the expected information stood in for a Hessian that does not exist.
    substituted: bool = False
    # Parameters along which the likelihood was not seen to fall as their errors say.
    unconfirmed: Flags | None = None
    # Of the parameters in the fit's coordinates, where those differ. `flat` and `unit` are in the latter.
    jacobian: Floats | None = None
    # Columns: other fits on a level ridge through this one; and the parameters that move along such a ridge
    # though no `flat` direction shows it.
    ridge: Floats | None = None
    on_ridge: Flags | None = None
    # Whether it is known to come near none of the cases above, and to hold no integer.
    is_regular: bool = False

    def as_declared(self, likelihood: Likelihood, coordinates: Floats) -> "Uncertainty":
        """This uncertainty of a recentred fit, for the parameters themselves."""
        if likelihood.origins is None:
            return self
        jacobian = likelihood.origins.jacobian(coordinates[:, None])[..., 0]
        return replace(self, factor=jacobian @ self.factor, jacobian=jacobian)

    def undetermined(self, slopes: Floats) -> Flags:
        """For each row of slopes in the parameters."""
        left_open = self.idle if self.on_ridge is None else self.idle | self.on_ridge
        is_open: Flags = (np.abs(slopes) > 0) @ left_open
        if not self.flat.size and not self.runaway.any():
            return is_open
        if self.jacobian is not None:
            slopes = slopes @ self.jacobian
            slopes = slopes / np.maximum(lengths(slopes), 1e-300)[:, None]
        scaled = slopes * self.unit
        along = np.linalg.norm(scaled @ self.flat, axis=1) > 1e-4 * np.linalg.norm(scaled, axis=1)
        return np.asarray(is_open | along | (slopes[:, self.runaway] != 0).any(axis=1))


def idle_in(likelihood: Likelihood, free: Flags) -> Flags:
    return likelihood.model.idle[: len(free)] & ~free


def flatness(likelihood: Likelihood) -> float:
    return FLAT if likelihood.can_score else FLAT_IN_HESSIAN


def curvature_factor(best: FitResult, root: Root, kind: str) -> tuple[Floats, Floats]:
    """A root of the inverse curvature, and the directions in which there is no curvature to invert."""
    directions, size = root.whitened(FLAT), len(best.theta)
    count = directions.shape[1]
    basis = np.hstack([directions, np.zeros((size, size - count))])
    curvature = curvature_at(best.fitter.likelihood, best.batch, best.theta, kind, basis)[:count, :count]
    values, vectors = np.linalg.eigh(curvature if np.isfinite(curvature).all() else np.zeros((count, count)))
    curved = values > 1e-6
    level = directions @ vectors[:, ~curved] / root.unit[:, None]
    return directions @ vectors[:, curved] / np.sqrt(values[curved]), level / np.linalg.norm(level, axis=0)


def uncertainty_of(best: FitResult, kind: str = "hessian") -> Uncertainty:
    """`kind` is "hessian" or "information"."""
    likelihood = best.fitter.likelihood
    if best.recentred is not None:
        return uncertainty_of(best.recentred, kind).as_declared(likelihood, best.recentred.theta)
    free = best.space.free & ~likelihood.integer
    if (share := likelihood.share(best.batch)) and free.any() and not best.modes.stuck[0]:
        key = (share.form, free.tobytes(), likelihood.model.idle.tobytes(), kind, likelihood.usual)
        if regular := together(regular_uncertainties, key, (best, share, kind)):
            return regular
    at_limit = free & on_limits(best)
    root = confirmed(best, root_at(likelihood, best.batch, best.theta, free & ~at_limit))
    factor, level = curvature_factor(best, root, kind)
    is_misjudged = (
        level.size
        or root.flat(FLAT).size
        or (root.unit > MISJUDGED * lengths(factor))[free & ~at_limit].any()
    )
    if is_misjudged and kind == "hessian" and likelihood.can_score and not likelihood.has_information:
        # The rows' own scores miss a parameter that one row determines, since its score is then zero.
        exact = root_of(partial(curvature_at, likelihood, best.batch, best.theta, kind), free & ~at_limit)
        if not exact.flat(FLAT_IN_HESSIAN).size and not (own := curvature_factor(best, exact, kind))[1].size:
            root, (factor, level) = exact, own
    at_kink = bool(level.size or (best.modes.stuck[0] and not at_limit.any()))
    if substituted := at_kink and kind == "hessian" and likelihood.can_score:
        factor, level = curvature_factor(best, root, "scoring")
    flat = np.hstack([root.flat(FLAT), level])
    in_steps = (
        free
        & likelihood.model.layout.mask(stepwise(likelihood.model))[: len(free)]
        & (np.linalg.norm(flat, axis=1) > 0.99)
    )
    runaway = runaways(best, factor)
    doubtful = unconfirmed(best, factor, ~runaway & (np.linalg.norm(flat, axis=1) < 1e-4), at_limit)
    idle = idle_in(likelihood, best.space.free)
    found = Uncertainty(factor, flat, root.unit, at_limit, runaway, idle, in_steps, substituted, doubtful)
    return with_ridges(best, found, doubtful) if likelihood.model.has_latent else found


@np.errstate(all="ignore")
def regular_uncertainties(requests: Sequence[tuple[FitResult, Share, str]]) -> list[Uncertainty | None]:
    """For many sweep points at once. None for each that comes near any of the cases in `uncertainty_of`."""
    fits, shares, (kind, *_) = zip(*requests, strict=True)
    pool, likelihood = Pool(shares), fits[0].fitter.likelihood
    free = fits[0].space.free & ~likelihood.integer
    thetas = np.array([best.theta for best in fits]).T
    lower, upper = (np.hstack([getattr(best.space, end) for best in fits]) for end in ("lower", "upper"))
    units, usual, _ = spectra(pool.at(likelihood.usual, thetas)[2], free)
    scales, values, vectors = spectra(pool.at(kind, thetas)[2], free)
    # (points, parameters, free parameters)
    factors = np.zeros((len(fits), len(free), free.sum()))
    factors[:, free] = scales[:, free, None] * vectors / np.sqrt(values)[:, None]
    errors = lengths(factors)
    is_regular = (np.minimum(usual[:, 0], values[:, 0]) > ILL_CONDITIONED) & (
        (units < MISJUDGED * errors) & (scales < MISJUDGED * units) & (errors < SUSPECT * np.abs(thetas.T))
    )[:, free].all(axis=1)
    # Along each parameter's profile, to either side: (points, parameters, probes).
    moves = (factors[:, :, None] * (factors / errors[..., None])[:, None, free]).sum(axis=-1)
    moves = np.where(is_regular[:, None, None], DISTANCES[0] * moves, 0.0)
    probes = (thetas.T[..., None] + np.concatenate([moves, -moves], axis=-1)).swapaxes(0, 1)
    inside = np.clip(probes, lower[..., None], upper[..., None])
    found = pool.at(likelihood.usual, inside.reshape(len(free), -1))[0].reshape(len(fits), -1)
    rises = found - np.array([[best.value] for best in fits])
    is_regular &= (is_quadratic(rises, DISTANCES[0]) & (inside == probes).all(axis=0)).all(axis=1)
    flat, never = np.zeros((len(free), 0)), np.zeros(len(free), bool)
    each, idle = zip(factors, units, is_regular, strict=True), idle_in(likelihood, fits[0].space.free)
    is_plain = not (idle | likelihood.integer).any()
    regular = partial(Uncertainty, at_limit=never, runaway=never, idle=idle, is_regular=is_plain)
    return [regular(factor, flat, unit) if ok else None for factor, unit, ok in each]


def confirmed(best: FitResult, root: Root) -> Root:
    """A Hessian cannot tell a very weak direction from a flat one, but the likelihood along it can."""
    doubtful = np.flatnonzero((root.singular > FLAT) & (root.singular <= flatness(best.fitter.likelihood)))
    singular = root.singular.copy()
    if len(doubtful):
        moves = root.unit[:, None] * root.axes[doubtful].T / singular[doubtful] * PROBE
        rises = rise(best, best.theta[:, None] + np.hstack([moves, -moves])).reshape(2, -1) / (PROBE**2 / 2)
        singular[doubtful[~(np.abs(rises - 1) < 0.3).all(axis=0)]] = 0.0
    return replace(root, singular=singular)


def with_ridges(best: FitResult, found: Uncertainty, doubtful: Flags) -> Uncertainty:
    room = np.minimum(best.theta - best.space.lower[:, 0], best.space.upper[:, 0] - best.theta)
    is_flat = lengths(found.flat) > 1e-4
    suspects = found.at_limit | doubtful | (lengths(found.factor) > room) | (is_flat & np.isfinite(room))
    points, moved = ridges(best, found.factor, suspects & ~found.runaway)
    return replace(found, ridge=np.transpose(points), on_ridge=moved & ~is_flat) if points else found


def values_and_slopes(
    likelihood: Likelihood, batch: Batch, quantities: Sequence[Quantity], thetas: Floats
) -> tuple[Floats, Floats]:
    """(quantities, members) and (quantities, parameters, members). One data set may serve all members."""
    count = thetas.shape[1]
    values, slopes = np.empty((len(quantities), count)), np.zeros((len(quantities), *thetas.shape))
    derived = [i for i, quantity in enumerate(quantities) if quantity.element is None]
    for i, quantity in enumerate(quantities):
        if quantity.element is not None:
            values[i], slopes[i, quantity.element] = thetas[quantity.element], 1.0
    if derived:
        formulas = likelihood.model.values_of([quantities[i] for i in derived])
        shared = all(len(data) == 1 for data in batch.values())
        nll = BatchedNLL(likelihood, batch, same(count) if shared else np.arange(count))
        both = nll.each(kernels.values_and_slopes, formulas, thetas)
        values[derived], slopes[derived] = both[:, 0], both[:, 1:]
    return values, slopes
