"""Errors from the curvature at a maximum, and the cases in which there are none to give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.global_fit import FitResult
from inference.fit.local.fitter import FLAT
from inference.fit.search.multistart import Multistart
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
# In standard errors, in turn: short probes suit a skewed or bent likelihood, and long ones kinks or rounding.
DISTANCES = (0.1, 0.01, 1.0, 0.001, 2.5)
# An error is confirmed if it is within a factor of two, so the fall within the square of that.
SLACK = 4.0
# No conditional error is larger than the whole one, so a unit this many times larger is wrong.
MISJUDGED = 100.0
# An estimate whose error is this many times its size may be on its way to infinity.
SUSPECT = 10.0
PROBING_WORK, MOST_PROFILED = 2e6, 32
# A step that alone lowers the log likelihood by the first is on a ridge if a refit loses under the second.
RIDGE_STEP, RIDGE_LEVEL = 0.05, 1e-5
MOST_RIDGES = 8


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
        key = (share.form, free.tobytes(), kind, likelihood.usual)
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
    return [Uncertainty(factor, flat, unit, never, never, idle) if ok else None for factor, unit, ok in each]


def is_quadratic(rises: Floats, distance: float) -> Flags:
    """Whether the NLL rises about as it should, that many standard errors from its minimum."""
    ratio = rises / (distance**2 / 2)
    return np.asarray((ratio > 1 / SLACK) & (ratio < SLACK))


@np.errstate(invalid="ignore")
def on_limits(best: FitResult) -> Flags:
    """Parameters on a stated limit, or that cannot move a little to one side because the model ends there."""
    likelihood, theta = best.fitter.likelihood, best.theta
    lower, upper = best.space.lower[:, 0], best.space.upper[:, 0]
    objective = BatchedNLL(likelihood, best.batch, same(1)).objective(exact_unless_dear(best))
    _, gradient, curvature = (part[..., 0] for part in objective(theta[:, None], same(1)))
    bend = np.abs(np.diag(curvature))
    nudge = np.nan_to_num(1e-3 / np.sqrt(bend), posinf=0.0)
    # The second kind of limit is approached but never reached, as by a rate that must stay positive.
    room = np.where(gradient > 0, theta - lower, upper - theta)
    found = (
        (theta <= lower)
        | (theta >= upper)
        | ((room * bend < np.abs(gradient)) & (room * np.abs(gradient) < 1e-6))
    )
    for element in np.flatnonzero(~found & (np.minimum(theta - lower, upper - theta) < nudge)):
        moved = theta.copy()
        moved[element] = (
            lower[element] if theta[element] - lower[element] < nudge[element] else upper[element]
        )
        found[element] = rise(best, moved[:, None])[0] < 1e-5
    if best.modes.stuck[0]:
        step = np.diag(np.where(nudge > 0, nudge, 1e-6 * np.maximum(np.abs(theta), 1)))
        found |= ~np.isfinite(rise(best, theta[:, None] + step) + rise(best, theta[:, None] - step))
    return np.asarray(found)


def confirmed(best: FitResult, root: Root) -> Root:
    """A Hessian cannot tell a very weak direction from a flat one, but the likelihood along it can."""
    doubtful = np.flatnonzero((root.singular > FLAT) & (root.singular <= flatness(best.fitter.likelihood)))
    singular = root.singular.copy()
    if len(doubtful):
        moves = root.unit[:, None] * root.axes[doubtful].T / singular[doubtful] * PROBE
        rises = rise(best, best.theta[:, None] + np.hstack([moves, -moves])).reshape(2, -1) / (PROBE**2 / 2)
        singular[doubtful[~(np.abs(rises - 1) < 0.3).all(axis=0)]] = 0.0
    return replace(root, singular=singular)


def exact_unless_dear(best: FitResult) -> str:
    return best.fitter.likelihood.usual if best.fitter.likelihood.has_dear_hessian(best.batch) else "hessian"


def rise(best: FitResult, thetas: Floats) -> Floats:
    return Multistart(best.fitter, best.batch, best.space).values(thetas) - best.value


def runaways(best: FitResult, factor: Floats) -> Flags:
    """One error away, the log likelihood should have fallen by about a half.

    Along a level valley it falls far less if that is straight, and far sooner if it bends.
    """
    errors, theta = np.linalg.norm(factor, axis=1), best.theta
    found = np.zeros(len(theta), bool)
    suspects = np.flatnonzero(errors > SUSPECT * np.abs(theta))
    suspects = suspects[np.argsort(-np.abs(theta[suspects]))][:32]
    if len(suspects):
        moves = factor @ factor[suspects].T / errors[suspects]
        probes = theta[:, None] + np.hstack([share * moves for share in (1, -1, 1e-3, -1e-3)])
        inside = best.space.contains(probes)
        far, near = np.where(inside, rise(best, probes), np.inf).reshape(2, 2, -1).min(axis=1)
        found[suspects] = (far < 1e-3) | (near > 0.1)
    return found


def with_ridges(best: FitResult, found: Uncertainty, doubtful: Flags) -> Uncertainty:
    """Variances that only count through their sum lie on a bent ridge, which ends on their limits.

    The curvature misses it there, or a little off its crest. So each suspect is moved, and the rest refitted.
    """
    theta, space, errors = best.theta, best.space, lengths(found.factor)
    room = np.minimum(theta - space.lower[:, 0], space.upper[:, 0] - theta)
    is_flat = lengths(found.flat) > 1e-4
    suspects = (found.at_limit | doubtful | (errors > room) | (is_flat & np.isfinite(room))) & ~found.runaway
    points, moved = [], np.zeros(len(theta), bool)
    for element in np.flatnonzero(suspects & ~best.fitter.likelihood.integer)[:MOST_RIDGES]:
        if moved[element] or (point := along_ridge(best, element)) is None:
            continue
        # A parameter has moved if that matters, and is more than the fit's own tolerance.
        direction = found.factor[element] / (errors[element] or 1.0)
        given = lengths(found.factor - np.outer(found.factor @ direction, direction))
        put_back = np.where(np.eye(len(theta), dtype=bool), theta[:, None], point[:, None])
        moved |= (np.abs(point - theta) > 0.01 * given) & ~(rise(best, put_back) < 10 * RIDGE_LEVEL)
        moved[element] = True
        points.append(point)
    return replace(found, ridge=np.transpose(points), on_ridge=moved & ~is_flat) if points else found


def along_ridge(best: FitResult, element: int) -> Floats | None:
    """A fit as good as the best, with another value of that element."""
    theta, space, held = best.theta, best.space, np.arange(len(best.theta)) == element

    def stepped(logs: Floats) -> Floats:
        return theta[:, None] + np.outer(held, [1, -1] * np.exp(logs))

    def first_level(starts: Floats) -> Floats | None:
        fits = best.fitter.fit(best.batch, starts, space.holding(held, starts[held]), same(len(starts.T)), 40)
        is_level = np.abs(rise(best, fits.theta)) < RIDGE_LEVEL
        return fits.theta[:, is_level.argmax()] if is_level.any() else None

    # On each side, the shortest step that matters. A tenth of the value tells a ridge from a narrow valley.
    short = np.full(2, np.log(max(abs(theta[element]) / 10, 1e-12)))
    long = short + 50
    for _ in range(9):
        thetas = stepped(middle := (short + long) / 2)
        rises = rise(best, np.clip(thetas, space.lower, space.upper))
        is_short = space.contains(thetas) & (rises < RIDGE_STEP)
        short, long = np.where(is_short, middle, short), np.where(is_short, long, middle)
    thetas = np.clip(stepped(long), space.lower, space.upper)
    rises, is_far = rise(best, thetas), np.abs(thetas[element] - theta[element]) > abs(theta[element]) / 11
    thetas = thetas[:, is_far & np.isfinite(rises) & (rises > RIDGE_STEP / 10)]
    if not thetas.size or (near := first_level(thetas)) is None:
        return None
    # Some parameters start to move only further along.
    further = near[:, None] + np.outer(held * (near - theta), [15, 7, 3, 1])
    far = first_level(np.clip(further, space.lower, space.upper))
    return near if far is None else far


def unconfirmed(best: FitResult, factor: Floats, wanted: Flags, at_limit: Flags) -> Flags:
    """Of the wanted parameters, those along which the likelihood does not fall on both sides as it should.

    Straight probes are tried first, and where the valley bends, the profile. Where a probe for each
    parameter is too dear, a few in random directions stand for them all.
    """
    errors, space = np.linalg.norm(factor, axis=1), best.space
    found: Flags = wanted & (errors > 0)
    elements = np.flatnonzero(found)
    moves = factor @ (factor[elements] / errors[elements, None]).T

    def falls(thetas: Floats, rises: Floats, distance: float) -> Flags:
        outside = ~space.contains(thetas).reshape(2, -1)
        agrees = is_quadratic(rises, distance).reshape(2, -1)
        return np.asarray((outside | agrees).all(axis=0) & ~outside.all(axis=0))

    def by_probes(moves: Floats) -> Flags:
        seen = np.zeros(moves.shape[1], bool)
        for distance in DISTANCES:
            if len(left := np.flatnonzero(~seen)):
                thetas = best.theta[:, None] + distance * np.hstack([moves[:, left], -moves[:, left]])
                seen[left] = falls(thetas, rise(best, np.clip(thetas, space.lower, space.upper)), distance)
        return seen

    affordable = max(int(PROBING_WORK / best.fitter.likelihood.cost(best.batch)), 1)
    if affordable < len(elements):
        mixed = np.random.default_rng(0).normal(size=(factor.shape[1], affordable))
        if by_probes(factor @ (mixed / np.linalg.norm(mixed, axis=0))).all():
            return np.zeros(len(found), bool)
    found[elements[by_probes(moves)]] = False
    for element in np.flatnonzero(found)[:MOST_PROFILED]:
        thetas = np.repeat(best.theta[:, None], 2, axis=1)
        thetas[element] += errors[element] * np.array([0.5, -0.5])
        held = at_limit | (np.arange(len(found)) == element)
        fits = best.fitter.fit(
            best.batch,
            thetas,
            space.holding(held, np.clip(thetas, space.lower, space.upper)[held]),
            same(2),
            40,
        )
        found[element] = not falls(thetas, fits.value - best.value, 0.5)[0]
    return found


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
