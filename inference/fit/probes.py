"""What the likelihood itself does around a maximum: limits, runaways, ridges and unconfirmed errors."""

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.global_fit import FitResult
from inference.fit.search.multistart import Multistart
from inference.likelihood.nll import BatchedNLL, same
from inference.numerics.linear import lengths

# In standard errors, in turn: short probes suit a skewed or bent likelihood, and long ones kinks or rounding.
DISTANCES = (0.1, 0.01, 1.0, 0.001, 2.5)
# An error is confirmed if it is within a factor of two, so the fall within the square of that.
SLACK = 4.0
# An estimate whose error is this many times its size may be on its way to infinity.
SUSPECT = 10.0
PROBING_WORK, MOST_PROFILED = 2e6, 32
# A step that alone lowers the log likelihood by the first is on a ridge if a refit loses under the second.
RIDGE_STEP, RIDGE_LEVEL = 0.05, 1e-5
MOST_RIDGES = 8


def exact_unless_dear(best: FitResult) -> str:
    return best.fitter.likelihood.usual if best.fitter.likelihood.has_dear_hessian(best.batch) else "hessian"


def rise(best: FitResult, thetas: Floats) -> Floats:
    return Multistart(best.fitter, best.batch, best.space).values(thetas) - best.value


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


def ridges(best: FitResult, factor: Floats, suspects: Flags) -> tuple[list[Floats], Flags]:
    """Other fits as good as the best, and the parameters that differ in them.

    Variances that only count through their sum lie on a bent ridge, which ends on their limits. The curvature
    misses it there, or a little off its crest. So each suspect is moved, and the rest refitted.
    """
    theta, errors = best.theta, lengths(factor)
    points, moved = [], np.zeros(len(theta), bool)
    for element in np.flatnonzero(suspects & ~best.fitter.likelihood.integer)[:MOST_RIDGES]:
        if moved[element] or (point := along_ridge(best, element)) is None:
            continue
        # A parameter has moved if that matters, and is more than the fit's own tolerance.
        direction = factor[element] / (errors[element] or 1.0)
        given = lengths(factor - np.outer(factor @ direction, direction))
        put_back = np.where(np.eye(len(theta), dtype=bool), theta[:, None], point[:, None])
        moved |= (np.abs(point - theta) > 0.01 * given) & ~(rise(best, put_back) < 10 * RIDGE_LEVEL)
        moved[element] = True
        points.append(point)
    return points, moved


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
