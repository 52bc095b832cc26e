"""Rival conditional maxima, which a fit that follows one branch of a profile would never meet."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.fit.local.fitter import Fits, Space
from inference.fit.maximiser import Maximiser
from inference.fit.search.flips import Flips
from inference.fit.search.starts import constrained, seeded_candidates
from inference.likelihood.nll import same
from inference.model.simulate import Batch
from inference.model.structure import is_tame

# The operations for one step of all the tries, which set how many each point gets.
SEARCH_WORK, FEWEST_TRIES, MOST_TRIES = 2e7, 3, 32
# In log likelihood: maxima this close are one, and one this far behind will not overtake the leader nearby.
SAME, BEHIND = 1e-3, 6.0
MOST_BRANCHES = 6
# Constrained parameters are guessed near their maxima, so each try may change many of them, and few will do.
TRIES_IF_CONSTRAINED = 6
# Free parameters that differ by less than this share have only followed the constrained ones.
ALIKE = 0.5


def may_branch(maximiser: Maximiser, held: Space) -> bool:
    likelihood = maximiser.fitter.likelihood
    if held.free.sum() <= len(held.definitions):
        return False
    return bool(held.definitions) or not (likelihood.has_one_maximum or is_tame(likelihood.model))


def with_branches(
    maximiser: Maximiser, batch: Batch, held: Space, fits: Fits, is_scan: bool = True
) -> Maximiser:
    """The maximiser, with a further start on each branch that it misses. Itself if there is none.

    `fits` are its fits of one data set at a few points, which `held` holds. Each is restarted with some
    parameters guessed afresh or mirrored (basin hopping, Wales and Doye 1997), and with each flip.
    Unless `is_scan`, they are the only points that matter.
    """
    if not may_branch(maximiser, held):
        return maximiser
    fitter = replace(maximiser.fitter, tolerance=max(SAME / 100, maximiser.fitter.noise**2))
    points = len(fits.value)
    tries = int(np.clip(SEARCH_WORK / fitter.likelihood.cost(batch) / points, FEWEST_TRIES, MOST_TRIES))
    if (is_measured := constrained(fitter.likelihood.model)).any():
        tries = min(tries, TRIES_IF_CONSTRAINED + 2 * int((held.free & ~is_measured).sum()))
    own = fits.theta[:, owner := np.tile(np.arange(points), tries)]
    guesses, rng = seeded_candidates(fitter.likelihood.model, len(owner))
    guesses = np.where(rng.random(len(owner)) < 1 / 3, -own, guesses.T[: len(own)])
    changed = rng.random(own.shape) < min(max(2 / held.free.sum(), 3 / tries), 0.8)
    starts = np.where(changed, guesses, own)
    found = fitter.fit(batch, starts, held.among(owner), same(len(owner)), steps=25, quorum=0.8)
    flipped = fits.pick(np.arange(points))
    Flips.of_all(fitter.likelihood.model).improve(flipped, fitter, batch, same(points), held)
    found, owner = Fits.joined([found, flipped]), np.r_[owner, :points]
    behind = np.where(found.converged & ~found.stuck, found.value - fits.value[owner], np.inf)
    if not is_scan and is_measured.any():
        # A lower maximum in the constrained parameters changes nothing here, and toys find it by flips.
        is_alike = np.isclose(found.theta, fits.theta[:, owner], rtol=ALIKE, atol=0)[~is_measured].all(axis=0)
        behind[is_alike & (behind > 0)] = np.inf
    reached, known = fits.value[None], maximiser.starts

    def values_from(start: Floats) -> Floats:
        return fitter.fit(batch, start[:, None], held, same(points), steps=25).value

    rivals = [i for i in np.argsort(behind) if abs(behind[i]) > SAME and behind[i] < BEHIND]
    for start in known.T if rivals else ():
        reached = np.vstack([reached, values_from(start)])
    for i in rivals:
        is_new = (np.abs(reached[:, owner[i]] - found.value[i]) > SAME).all()
        if is_new and known.shape[1] < maximiser.starts.shape[1] + MOST_BRANCHES:
            known = np.hstack([known, found.theta[:, [i]]])
            reached = np.vstack([reached, values_from(found.theta[:, i])])
    if known is maximiser.starts:
        return maximiser
    # The branch that was being followed must not be lost where a rival takes over.
    return replace(
        maximiser, starts=known if maximiser.starts.size else np.hstack([fits.theta[:, :1], known])
    )
