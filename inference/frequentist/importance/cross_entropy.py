"""Tails of which any one alternative covers only a short piece.

With a free scale, data far from the null have little scatter of their own, yet any size that the null allows.
Such a tail is reached by raising a level step by step, as in the cross-entropy method (Rubinstein 1997),
with a part at the fit of every toy that passes it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats
from inference.frequentist.importance.mixture import NULL_SHARE, ProposalMixture
from inference.frequentist.importance.search import TailProposalSearch
from inference.frequentist.statistics.base import less_ties
from inference.model.simulate import Batch, rows_of
from inference.toys.budget import affordable, work_limit

# A tail is thin where a part's toys spread the fit of a nuisance parameter this much less than the null's.
THIN = 0.55
# That is judged at this many parts, on as many toys of each as this work pays for, within these limits.
JUDGED_PARTS, JUDGING_WORK, FEWEST_TOYS, MOST_TOYS = 5, 2e7, 48, 128
# Each level keeps the highest of every few toys as a part. The parts are doubled while they leave gaps.
FEWEST_PARTS, MOST_PARTS, TOYS_PER_PART = 256, 1024, 4
# The share of the toys that the last level but one keeps.
EARLIER_SHARE = 0.25
# The share of the tail that is still missed, as measured on t tests.
UNSEEN = 0.01
# The search is given up after this many levels or this share of the limit on work.
MOST_LEVELS, WORK_SHARE = 40, 0.25
# A toy that only the null's part or its own would give, with this many times the mean weight, shows a gap.
# Gaps may hold the second number's share of the tail.
GAP, NEGLIGIBLE = 200.0, 0.004


def is_thin(parts: Floats, search: TailProposalSearch) -> bool:
    if not (free := search.null.free & ~search.fitter.likelihood.integer).any():
        return False
    count, start = affordable(JUDGING_WORK, search.cost, FEWEST_TOYS, MOST_TOYS), search.theta[:, None]
    thetas = np.hstack([start, parts[:, np.linspace(1, parts.shape[1] - 1, JUDGED_PARTS).astype(int)]])
    fits = search.fitter.fit(search.drawn(thetas, count), start, search.null).theta[free]
    low, high = np.quantile(fits.reshape(len(fits), -1, count), [0.1, 0.9], axis=2)
    # Fits that pile up on a limit, as those of a small variance do, spread less for that reason alone.
    is_inside = (low[:, 0] > search.null.lower[free, 0]) & (high[:, 0] < search.null.upper[free, 0])
    widths = (high - low)[is_inside]
    return bool((np.median(widths[:, 1:], axis=1) < THIN * widths[:, 0]).any())


def cross_entropy_proposal(search: TailProposalSearch) -> ProposalMixture | None:
    """None if no affordable number of parts leaves the tail without gaps."""
    null, target = search.theta[:, None], float(less_ties(search.level, search.statistic))
    mixture, size, spent = search.mixture(null, np.ones(1)), FEWEST_PARTS, 0.0
    for _ in range(MOST_LEVELS):
        spent += TOYS_PER_PART * size * (search.cost + mixture.cost(search.null_toy))
        if size > MOST_PARTS or spent > WORK_SHARE * work_limit():
            return None
        batch, log_weights = mixture.draw(search.rng, TOYS_PER_PART * size)
        values = np.nan_to_num(search.statistic(batch).values, nan=-np.inf)
        level = min(target, np.sort(values)[-size])
        hits = search.rng.permutation(np.flatnonzero(values >= level))[:size]
        nearest = mixture.thetas[:, log_weights[:, hits].argmax(axis=0)]
        toys, masses = rows_of(batch, hits), log_weights[0, hits]
        thetas = np.hstack([null, search.allowed(search.fitted(toys, nearest))])
        shares = np.exp(masses - logsumexp(masses))
        found = search.mixture(thetas, np.r_[NULL_SHARE, (1 - NULL_SHARE) * (shares + 1 / size) / 2])
        log_tail = logsumexp(masses) + np.log(np.mean(values >= level) / size)
        if shares @ in_gaps(found, toys, log_tail) > NEGLIGIBLE:
            size *= 2
        elif level == target:
            # The parts of the level before are wider, and reach further.
            earlier = np.full(len(mixture.shares), EARLIER_SHARE / len(mixture.shares))
            return replace(found.widened(mixture.thetas, earlier), unseen=UNSEEN)
        else:
            mixture = found
    return None


def in_gaps(mixture: ProposalMixture, toys: Batch, log_tail: float) -> Floats:
    """For the toy behind each part: whether the other parts miss it, as in the estimate of Good (1953)."""
    kernels = mixture.log_kernels(toys)
    np.fill_diagonal(kernels[1:], -np.inf)
    return np.asarray(mixture.log_weights(kernels)[0] > log_tail + np.log(GAP), float)
