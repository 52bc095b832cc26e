"""Far tails by importance sampling: toys from a mixture of alternatives, weighted back to the null.

Beside the null, the mixture's parts lie on each ray into the tail, and at the fits of toys found there
(population Monte Carlo, Cappe et al. 2008).
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats, Indices
from inference.fit.local.fitter import Fitter, Space
from inference.frequentist.importance.cross_entropy import cross_entropy_proposal, is_thin
from inference.frequentist.importance.mixture import NULL_SHARE, ProposalMixture
from inference.frequentist.importance.search import TailProposalSearch
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic, less_ties
from inference.model.simulate import rows_of
from inference.toys.budget import affordable

# The share of the toys that the parts at fits get, and the fits that each round adds.
FITTED_SHARE, FITS_PER_ROUND = 0.55, 24
# The toys in a round: as many as this work pays for, within these limits.
ROUND_WORK, FEWEST_TOYS, MOST_TOYS = 1e8, 128, 1024
# The rounds of adaptation: at least, at least with nuisance parameters, and at most.
FEWEST_ROUNDS, NUISANCE_ROUNDS, ROUNDS = 2, 5, 8
# Toys in the tail should be worth this share of all those drawn: wanted, and at worst.
EFFICIENT, HOPELESS = 0.04, 0.015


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
        mixture = ProposalMixture(self.fitter.likelihood, np.hstack([theta[:, None], parts]), shares)
        found = adapted(mixture, search) if search.is_small else mixture
        if found is None or not (found.has_gaps or is_thin(found.thetas[:, -FITS_PER_ROUND:], search)):
            return found
        return (search.is_small and cross_entropy_proposal(search)) or replace(found, has_gaps=True)


def adapted(first: ProposalMixture, search: TailProposalSearch) -> ProposalMixture | None:
    """Adds the fits of toys in the tail, picked by weight, so that parts gather where they were lacking."""
    mixture, rng, found = first, search.rng, []
    count = affordable(ROUND_WORK, search.cost, FEWEST_TOYS, MOST_TOYS)
    fewest = NUISANCE_ROUNDS if search.null.free.any() else FEWEST_ROUNDS
    for taken in range(ROUNDS):
        batch, log_weights = mixture.draw(rng, count)
        hits = np.flatnonzero(search.statistic(batch).values >= less_ties(search.level, search.statistic))
        if not len(hits):
            return mixture if search.is_nested_ratio else None
        weights = log_weights[0, hits]
        effective = np.exp(2 * logsumexp(weights) - logsumexp(2 * weights))
        # Early weights can look even just because no toy has yet been where the parts are lacking.
        if taken >= fewest and effective > EFFICIENT * count:
            break
        picked = hits[np.argsort(-weights - rng.gumbel(size=len(hits)))[:FITS_PER_ROUND]]
        nearest = mixture.thetas[:, log_weights[:, picked].argmax(axis=0)]
        thetas = search.fitted(rows_of(batch, picked), nearest)
        # The heaviest toys lie at the edge of what is covered, so parts placed past them reach further.
        past = search.damped(2 * thetas - nearest, thetas, nearest)[:, : FITS_PER_ROUND // 4]
        found.append(search.allowed(np.hstack([thetas, past])))
        mixture = first.widened(np.hstack(found), FITTED_SHARE)
    if effective > HOPELESS * count:
        return mixture
    # A formula's tail may be made of data unlike those of any alternative, such as one wild row.
    is_ratio = isinstance(search.statistic, LikelihoodRatio)
    return replace(mixture, has_gaps=bool(search.null.free.any())) if is_ratio else None
