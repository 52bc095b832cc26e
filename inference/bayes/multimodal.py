"""A posterior with several modes: tempering finds them, and a mixture is fitted until it covers them all."""

import numpy as np

from inference.arrays import Floats
from inference.bayes.search import ModeSearch, broad
from inference.bayes.target import NUMBERS_PER_SECOND, Target
from inference.numerics.sampling.metric import Dense
from inference.numerics.sampling.mixture import StudentMixture, fit_mixture, refitted
from inference.numerics.sampling.state import normalised, resample
from inference.numerics.sampling.tempering import annealed_importance_sampling, tempered_smc
from inference.toys.budget import work_limit

# Numbers handled in scoring the particles once.
WORK = 4e6
# In few dimensions, a draw with this many times the mean weight marks a mode that the mixture lacks.
HEAVY, MOST_DIMENSIONS, MOST_ROUNDS, MOST_ADDED = 12, 8, 6, 8
# So many modes are the highest of a multitude, as over the frequency of a weak wave.
CROWD = 32
# How often each particle is scored in all, roughly.
SCORINGS = 150


def particle_count(target: Target, effort: float) -> int:
    least = 25 * target.size
    return int(np.clip(effort * WORK / target.cost, max(256, least), max(1024 * effort, least)))


def can_explore(target: Target, effort: float = 1.0) -> bool:
    """Whether the budget pays for tempering. If not, the modes that the search found must serve."""
    return SCORINGS * particle_count(target, effort) * target.cost < work_limit(NUMBERS_PER_SECOND)


def explore(
    target: Target, found: ModeSearch, rng: np.random.Generator, effort: float = 1.0
) -> tuple[Floats, StudentMixture]:
    """(points, coordinates) in each mode in proportion to its mass, and a mixture that fits them.

    Tempered SMC is followed by population Monte Carlo (Cappe et al. 2008), which adds a component wherever
    one weight is heavy.
    """
    count, reference = particle_count(target, effort), broad(target, found, rng)
    points, fitted = tempered_smc(target.density, reference, target.spans, count, rng)
    # Tempering may pass by a narrow mode that Newton's method found, and the other way round.
    mixture = fitted.joined(found.mixture(), 0.3)
    is_small = target.size <= MOST_DIMENSIONS
    for done in range(MOST_ROUNDS):
        proposal = mixture.joined(reference, 0.2) if is_small else mixture
        x, log_weights = annealed_importance_sampling(
            target.density, proposal, target.spans, count * (4 if done < 2 else 16), [], rng
        )
        weights = normalised(log_weights)
        if not is_small and not 1 / (weights @ weights) > 15 * (target.size + 2):
            break
        points = x[resample(weights, count, rng)]
        # Capping the weights keeps a few draws from pulling a part out of its mode.
        capped = np.minimum(weights, HEAVY / len(x)) if is_small else weights
        mixture = refitted(mixture, x, capped / capped.sum(), 3)
        heavy = np.argsort(-weights, kind="stable")[:MOST_ADDED]
        heavy = heavy[weights[heavy] > HEAVY / len(x)] if is_small else heavy[:0]
        if len(heavy):
            shape = found.mixture().parts[0].factor
            added = StudentMixture(weights[heavy], [Dense(centre, 1.3 * shape) for centre in x[heavy]])
            mixture = mixture.joined(added, float(np.clip(2 * weights[heavy].sum(), 0.05, 0.5)))
        elif done:
            break
    mixture = mixture.joined(found.mixture(), 0.05)
    if len(centres := found.peaks.x) > CROWD:
        # EM drops the light modes, and more like them lie unfound wherever these do.
        between = fit_mixture(centres, np.zeros(len(centres)), rng, most=1)
        mixture = mixture.joined(found.mixture().joined(between, 0.5), 0.55)
    return points, mixture.joined(reference if is_small else fitted.widened(1.5), 0.1)
