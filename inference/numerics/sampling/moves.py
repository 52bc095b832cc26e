"""Moves that need no gradient: a random walk, hops of whole numbers, and jumps between modes."""

import numpy as np

from inference.arrays import Flags, Floats
from inference.numerics.sampling.hamiltonian import Tuning
from inference.numerics.sampling.mixture import StudentMixture
from inference.numerics.sampling.state import Density, State, Step, log_sum, metropolis


def random_walk_metropolis(
    density: Density, state: State, tuning: Tuning, rng: np.random.Generator, moving: Flags | bool = True
) -> Step:
    """A normal step in the metric's shape, of the `moving` coordinates (Metropolis et al. 1953)."""
    shift = tuning.metric.colour(tuning.step * rng.standard_normal(state.x.shape))
    taken = metropolis(state, State.at(density, state.x + shift * moving), 0.0, rng)
    return taken._replace(blocked=taken.divergent)


def independence_metropolis(
    density: Density, state: State, mixture: StudentMixture, rng: np.random.Generator, tries: int = 1
) -> Step:
    """The independence sampler (Tierney 1994), with several tries (Liu, Liang and Wong 2000).

    Each mode gets its own mass, whatever weight the mixture gives it.
    """
    chains = len(state.x)
    offered = State.at(density, mixture.draw(rng, tries * chains))
    logs = mixture.log_density(np.vstack([state.x, offered.x])).reshape(-1, chains)
    logs = np.vstack([state.log_density, offered.log_density.reshape(tries, chains)]) - logs
    chosen = (logs[1:] + rng.gumbel(size=(tries, chains))).argmax(axis=0)
    proposal = offered.pick(chosen * chains + np.arange(chains))
    others = np.where(np.arange(tries + 1)[:, None] == chosen + 1, -np.inf, logs)
    log_ratio = log_sum(logs[1:], axis=0) - log_sum(others, axis=0)
    return metropolis(state, proposal, log_ratio + state.log_density - proposal.log_density, rng)


def integer_metropolis(density: Density, state: State, spans: Floats, rng: np.random.Generator) -> Step:
    """A Metropolis step of each integer in turn, of log-uniform length up to its span."""
    chains, size = state.x.shape
    steps = []
    for column in np.tile(size - len(spans) + np.flatnonzero(spans), max(1, 3 // len(spans))):
        x = state.x.copy()
        length = np.floor((spans[column - size] + 1) ** rng.random(chains))
        # The fraction is drawn afresh, since the density is the same all over a whole number's cell.
        x[:, column] = np.rint(x[:, column]) + rng.uniform(-0.5, 0.5, chains)
        state = state._replace(x=x.copy())
        x[:, column] += length * rng.choice([-1, 1], chains)
        steps.append(metropolis(state, State.at(density, x), 0.0, rng))
        state = steps[-1].state
    return steps[-1]._replace(acceptance=np.mean([step.acceptance for step in steps], axis=0))
