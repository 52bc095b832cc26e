"""Every method's first step: a search for modes, and checks that the posterior exists and can be reached."""

from dataclasses import replace

import numpy as np

from inference.arrays import Indices
from inference.bayes.search import ModeSearch, search
from inference.bayes.seeds import seeded_by_fit
from inference.bayes.tails import check_tails
from inference.bayes.target import Target
from inference.bayes.transform import LOG_RANGE
from inference.errors import OutputFailed
from inference.numerics.integration.modes import Peaks, climb, shared
from inference.numerics.sampling.metric import LARGEST_DENSE

# Just inside the logarithm of the largest float.
FULL_LOG_RANGE = 700.0
# A point this far below the mode in log density, about five standard deviations, still matters.
MATTERS = 12.0
# A power law's slope changes by less than this over one e-fold.
CURVED = 0.01
# A wall or a kink stops Newton's method short of convergence, but leaves it less than this to gain.
STILL_RISING = 1.0


@np.errstate(all="ignore")
def locate(target: Target, rng: np.random.Generator, effort: float = 1.0) -> tuple[Target, ModeSearch]:
    """The modes, and the target with a wider range if they need one."""
    found = search(target, rng, effort)
    if len(columns := cut_off(target, found.peaks)):
        target = with_full_range(target, columns)
        found = search(target, rng, effort)
        if len(columns := cut_off(target, found.peaks)):
            name = target.model.layout.block_of(target.columns[columns[0]]).name
            raise OutputFailed(
                f"The posterior of `{name}` runs past what floating point can hold"
                f"{', or is improper' * bool(target.prior.improper.any())}. Make its logarithm the "
                "parameter, or measure what it multiplies from a nearer origin, as in `year - 2000`."
            )
    found = seeded_by_fit(target, found, rng)
    target.confirm(found.peaks.x[0])
    check_tails(target, found.peaks, rng)
    if is_still_rising(target, found.peaks):
        raise OutputFailed(
            "The posterior rises along a thin, curved ridge, whose top was not reached. Give a positive "
            "parameter `min: 0`, or measure what it multiplies from a nearer origin, as in `year - 2000`."
        )
    return target, found


def cut_off(target: Target, peaks: Peaks) -> Indices:
    """The coordinates in which the posterior still has mass, and is no power law, where their range ends.

    Past its range the log density is continued as a straight line, which is right only if it is one there.
    """
    x, smooth = peaks.x[0], target.smooth
    least, most = (end[target.columns] for end in (target.space.least, target.space.most))
    ends, variances = np.where(x - least < most - x, least, most), peaks.widths[0] ** 2
    room = np.minimum(x - least, most - x)[:smooth]
    columns = np.flatnonzero(room < 1 + np.minimum(np.sqrt(2 * MATTERS * variances), LOG_RANGE / 2))
    if not len(columns):
        return columns
    # The other coordinates follow their regression on this one, so that the point stays on any ridge.
    distances = np.where(room > 0, (ends - x)[:smooth] / variances, 0.0)
    at_end, own = np.tile(x, (len(columns), 1)), (np.arange(len(columns)), columns)
    if not peaks.is_diagonal:
        at_end[:, :smooth] += distances[columns, None] * (peaks.factor[0].T[columns] @ peaks.factor[0])
    at_end[own] = ends[columns]
    inside = at_end.copy()
    inside[own] += np.where(ends == least, 1.0, -1.0)[columns]
    (value, slope), (_, inner_slope) = target.density(at_end), target.density(inside)
    has_mass = (value > peaks.log_density[0] - MATTERS) | (room[columns] < 1)
    return np.asarray(columns[has_mass & (np.abs(slope - inner_slope)[own] > CURVED)])


def with_full_range(target: Target, columns: Indices) -> Target:
    chosen = np.isin(np.arange(len(target.space.least)), target.columns[columns])
    # Between two limits, a coordinate measures the distance from one as a share of their width.
    width = np.nan_to_num(target.space.high - target.space.low, posinf=1.0)
    full = FULL_LOG_RANGE + np.log(np.maximum(width, 1.0))
    least, most = (
        np.where(chosen & (np.abs(end) == LOG_RANGE), np.sign(end) * full, end)
        for end in (target.space.least, target.space.most)
    )
    return replace(target, parts=target.parts._replace(space=replace(target.space, least=least, most=most)))


def is_still_rising(target: Target, peaks: Peaks) -> bool:
    """Whether the highest point found is no mode. Hierarchies and large models are left to their chains."""
    best = peaks.pick(np.argsort(-peaks.log_density)[:1])
    if (best.converged[0] and best.resolved[0]) or target.space.shifted or target.smooth > LARGEST_DENSE:
        return False
    return bool(climb(shared(target.density), best).log_density[0] > best.log_density[0] + STILL_RISING)
