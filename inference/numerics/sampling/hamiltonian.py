"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011), every chain taking as many steps as the rest."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats
from inference.numerics.sampling.metric import Metric
from inference.numerics.sampling.state import Density, State, Step, metropolis, squared

# Leapfrog steps in one trajectory.
MOST_STEPS = 256
# The error in energy that counts as a divergence, as in Stan.
DIVERGENCE = 1000.0
# Only a trajectory with a smaller chance of acceptance than this can have diverged.
NEVER = 1e-300
# A trajectory's duration, as a share of the turning time. On a normal, half gives independent draws, and a
# little more gives antithetic ones; other shapes need a wide range.
SPLIT_DURATIONS, DURATIONS = (0.58, 0.7), (0.35, 1.15)
# The share of trajectories with a third of the step, which frees a chain from a narrow place.
CAUTIOUS_SHARE = 0.08


@dataclass(frozen=True)
class Tuning:
    metric: Metric
    step: float = 0.5
    # How long a trajectory runs before it turns back: pi for a standard normal.
    turning_time: float = np.pi
    # Whether the integrator follows the standard normal exactly, and takes steps only for the remainder
    # (Shahbaba et al. 2014; Casas, Sanz-Serna and Shaw 2022).
    split: bool = False
    # While the metric is still far off, long trajectories are wasted.
    most_steps: int = 12


class PhasePoint(NamedTuple):
    """A point of a trajectory. All but the state are in the metric's coordinates."""

    state: State
    z: Floats
    momentum: Floats
    force: Floats

    @classmethod
    def launched(cls, state: State, tuning: Tuning, rng: np.random.Generator) -> "PhasePoint":
        z, force = tuning.metric.whiten(state.x), tuning.metric.pull(state.gradient)
        return cls(state, z, rng.standard_normal(z.shape), force + z if tuning.split else force)

    @property
    def energy(self) -> Floats:
        return squared(self.momentum) / 2 - self.state.log_density

    def diverged_from(self, start: "PhasePoint") -> Flags:
        """Leaving the support is no divergence, unless the momentum blew up on the way."""
        reached = self.state.log_density
        fall = np.where(reached == -np.inf, 0.0, start.state.log_density - reached)
        return ~(fall + (squared(self.momentum) - squared(start.momentum)) / 2 < DIVERGENCE)


def leapfrog(
    density: Density, phase: PhasePoint, tuning: Tuning, step: Floats | float, count: int = 1
) -> PhasePoint:
    """`count` steps of the leapfrog integrator, or of the split one. `step` is one number, or (chains, 1)."""
    (x, value, gradient), z, momentum, force = phase
    cosine, sine = (np.cos(step), np.sin(step)) if tuning.split else (step, step)
    momentum = momentum + step / 2 * force
    for left in reversed(range(count)):
        if tuning.split:
            shift, momentum = z * (cosine - 1) + momentum * sine, momentum * cosine - z * sine
        else:
            shift = step * momentum
        z, x = z + shift, x + tuning.metric.colour(shift)
        value, gradient = density(x)
        force = tuning.metric.pull(gradient)
        if tuning.split:
            force += z
        momentum += (step if left else step / 2) * force
    return PhasePoint(State(x, value, gradient), z, momentum, force)


def hmc(density: Density, state: State, tuning: Tuning, rng: np.random.Generator) -> Step:
    """One transition of each chain. Lengths and steps are jittered, so that no orbit repeats."""
    length, cautious, jitter = rng.random(3).tolist()
    shortest, longest = SPLIT_DURATIONS if tuning.split else DURATIONS
    duration = tuning.turning_time * (shortest + length * (longest - shortest))
    largest = tuning.step / 3 if cautious < CAUTIOUS_SHARE else tuning.step
    count = min(math.ceil(duration / largest), tuning.most_steps)
    start = PhasePoint.launched(state, tuning, rng)
    end = leapfrog(density, start, tuning, min(duration / count, largest) * (0.8 + 0.3 * jitter), count)
    kinetic = squared(start.momentum) / 2
    moved, acceptance, divergent, blocked, _ = metropolis(
        state, end.state, kinetic - squared(end.momentum) / 2, rng
    )
    if acceptance.min() < NEVER:
        divergent = end.diverged_from(start)
        blocked &= ~divergent
    return Step(moved, acceptance, divergent, blocked, kinetic - state.log_density)


def turning_time(density: Density, state: State, tuning: Tuning, rng: np.random.Generator) -> float:
    """The mean time before a trajectory starts back, or leaves the support (Wu, Stoehr and Robert 2018)."""
    size = min(tuning.step, 0.6)
    start = phase = PhasePoint.launched(state, tuning, rng)
    going, steps = np.ones(len(state.x), bool), 0.5
    for _ in range(MOST_STEPS):
        phase = leapfrog(density, phase, tuning, size)
        going &= np.vecdot(phase.z - start.z, phase.momentum) > 0
        going &= phase.state.log_density > -np.inf
        steps += (share := np.count_nonzero(going) / len(going))
        if share < 0.1:
            break
    return float(steps * size)
