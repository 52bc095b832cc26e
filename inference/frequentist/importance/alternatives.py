"""Far tails by importance sampling: toys from a mixture of alternatives, weighted back to the null.

Beside the null, the mixture's parts lie on each ray into the tail, and at the fits of toys found there
(population Monte Carlo, Cappe et al. 2008).
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from inference.arrays import Floats, Indices
from inference.fit.local.fitter import Fitter, Space
from inference.frequentist.importance.cross_entropy import cross_entropy_proposal, is_thin
from inference.frequentist.importance.mixture import NULL_SHARE, ProposalMixture
from inference.frequentist.importance.search import TailProposalSearch
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic, less_ties
from inference.likelihood.values import table_cost
from inference.model.simulate import rows_of
from inference.toys.budget import affordable

# The toys' share of the parts at fits. The fits that a round adds, and at most if weights are cheap.
FITTED_SHARE, FITS_PER_ROUND, MOST_FITS = 0.55, 24, 96
# The toys in a round: as many as this work pays for, within these limits.
ROUND_WORK, FEWEST_TOYS, MOST_TOYS = 1e8, 128, 1024
# The rounds of adaptation: at least, at least with nuisance parameters, and at most.
FEWEST_ROUNDS, NUISANCE_ROUNDS, ROUNDS = 2, 5, 8
# Toys in the tail should be worth this share of all those drawn: wanted, and at worst.
EFFICIENT, HOPELESS = 0.04, 0.015
# A likelihood ratio's weights fall by e over 2, so few count where it scatters widely, as a variance's does.
# In adapting, they are made to fall over this share of its interquartile range, if that is more.
WINDOW = 0.15
# Where nothing is searched for, the null keeps this share, so a poor part costs at most four times the toys.
PLAIN_SHARE = 0.25


@dataclass(frozen=True)
class Alternatives:
    """The family in which to look for data like those in the tail."""

    fitter: Fitter
    null: Space
    wider: Space
    # Parameters that have no effect under the null. Every value of theirs needs a part near it.
    positions: Indices = field(default_factory=lambda: np.empty(0, int))

    def mixture(
        self, statistic: Statistic, theta: Floats, level: float, rng: np.random.Generator
    ) -> ProposalMixture | None:
        """Parts that each give statistics around `level`; None if none are found that cover the tail."""
        spaces = self.null, self.wider
        search = TailProposalSearch(self.fitter, *spaces, self.positions, statistic, theta, level, rng)
        if (parts := search.parts()) is None:
            return None
        shares = np.r_[NULL_SHARE, np.full(parts.shape[1], (1 - NULL_SHARE) / parts.shape[1])]
        mixture = search.mixture(np.hstack([theta[:, None], parts]), shares)
        found = adapted(mixture, search) if search.is_small else mixture
        if found is None or not (found.has_gaps or is_thin(found.thetas[:, -FITS_PER_ROUND:], search)):
            return found
        return (search.is_small and cross_entropy_proposal(search)) or replace(found, has_gaps=True)

    def plain_mixture(
        self, statistic: Statistic, theta: Floats, alpha: float, rng: np.random.Generator
    ) -> ProposalMixture | None:
        """For a near tail of one freed parameter: a part on each side, with no search."""
        search = TailProposalSearch(
            self.fitter, self.null, self.wider, self.positions, statistic, theta, 0, rng
        )
        if (
            not search.is_nested_ratio
            or len(self.positions)
            or (self.wider.free & ~self.null.free).sum() != 1
        ):
            return None
        origins, directions = search.directions(np.empty((0, 1)))
        if not (sides := directions.shape[1]):
            return None
        parts = search.allowed(search.damped(origins - ndtri(alpha / sides) * directions, origins, origins))
        shares = np.r_[PLAIN_SHARE, np.full(sides, (1 - PLAIN_SHARE) / sides)]
        return ProposalMixture(self.fitter.likelihood, np.c_[theta, parts], shares)


def adapted(first: ProposalMixture, search: TailProposalSearch) -> ProposalMixture | None:
    """Adds the fits of toys in the tail, picked by weight, so that parts gather where they were lacking."""
    mixture, rng, found, shares = first, search.rng, [], []
    each = table_cost(first.likelihood, search.null_toy, first.thetas)
    fits = affordable(search.cost / ROUNDS, each, FITS_PER_ROUND, MOST_FITS)
    count = affordable(ROUND_WORK, search.cost, FEWEST_TOYS, MOST_TOYS)
    fewest = NUISANCE_ROUNDS if search.null.free.any() else FEWEST_ROUNDS
    for taken in range(ROUNDS):
        batch, log_weights = mixture.draw(rng, count)
        values = search.statistic(batch).values
        hits = np.flatnonzero(values >= less_ties(search.level, search.statistic))
        if not len(hits):
            return mixture if search.is_nested_ratio else None
        weights = log_weights[0, hits]
        if search.is_nested_ratio:
            spread = np.ptp(np.quantile(np.nan_to_num(values), [0.25, 0.75]))
            weights = weights + (values[hits] - search.level) * (1 / 2 - 1 / max(WINDOW * spread, 2))
        effective = np.exp(2 * logsumexp(weights) - logsumexp(2 * weights))
        # Early weights can look even just because no toy has yet been where the parts are lacking.
        if taken >= fewest and effective > EFFICIENT * count:
            break
        order = np.argsort(-weights - rng.gumbel(size=len(hits)))[:fits]
        picked, masses = hits[order], softmax(weights[order]) + 1 / len(order)
        nearest = mixture.thetas[:, log_weights[:, picked].argmax(axis=0)]
        thetas = search.fitted(rows_of(batch, picked), nearest)
        # The heaviest toys lie at the edge of what is covered, so parts placed past them reach further.
        past = search.damped(2 * thetas - nearest, thetas, nearest)[:, : fits // 4]
        found.append(search.allowed(np.hstack([thetas, past])))
        shares.append(np.r_[masses, masses[: fits // 4]])
        mixture = first.widened(np.hstack(found), FITTED_SHARE * np.hstack(shares) / np.hstack(shares).sum())
    if effective > HOPELESS * count:
        return mixture
    # A formula's tail may be made of data unlike those of any alternative, such as one wild row.
    is_ratio = isinstance(search.statistic, LikelihoodRatio)
    return replace(mixture, has_gaps=bool(search.null.free.any())) if is_ratio else None
