"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011), every chain taking as many steps as the rest."""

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


def leapfrog(density: Density, phase: PhasePoint, tuning: Tuning, step: Floats, count: int = 1) -> PhasePoint:
    """`count` steps of the leapfrog integrator, or of the split one. `step` is (chains, 1)."""
    state, z, momentum, force = phase
    half = step / 2
    cosine, sine = (np.cos(step), np.sin(step)) if tuning.split else (half, half)
    for _ in range(count):
        momentum = momentum + half * force
        if tuning.split:
            shift, momentum = z * (cosine - 1) + momentum * sine, momentum * cosine - z * sine
        else:
            shift = step * momentum
        z = z + shift
        state = State.at(density, state.x + tuning.metric.colour(shift))
        force = tuning.metric.pull(state.gradient)
        if tuning.split:
            force += z
        momentum += half * force
    return PhasePoint(state, z, momentum, force)


def hmc(density: Density, state: State, tuning: Tuning, rng: np.random.Generator) -> Step:
    """One transition of each chain. Lengths and steps are jittered, so that no orbit repeats."""
    length, cautious = rng.random(2)
    duration = tuning.turning_time * np.interp(length, (0, 1), SPLIT_DURATIONS if tuning.split else DURATIONS)
    largest = tuning.step / 3 if cautious < CAUTIOUS_SHARE else tuning.step
    count = int(min(np.ceil(duration / largest), tuning.most_steps))
    step = min(duration / count, largest) * rng.uniform(0.8, 1.1, (len(state.x), 1))
    start = PhasePoint.launched(state, tuning, rng)
    end = leapfrog(density, start, tuning, step, count)
    taken = metropolis(state, end.state, (squared(start.momentum) - squared(end.momentum)) / 2, rng)
    divergent = end.diverged_from(start)
    return Step(taken.state, taken.acceptance, divergent, taken.blocked & ~divergent, start.energy)


def turning_time(density: Density, state: State, tuning: Tuning, rng: np.random.Generator) -> float:
    """The mean time before a trajectory starts back, or leaves the support (Wu, Stoehr and Robert 2018)."""
    size = min(tuning.step, 0.6)
    start = phase = PhasePoint.launched(state, tuning, rng)
    step, going = np.full((len(state.x), 1), size), np.ones(len(state.x), bool)
    steps = 0.5
    for _ in range(MOST_STEPS):
        phase = leapfrog(density, phase, tuning, step)
        going &= np.einsum("ci,ci->c", phase.z - start.z, phase.momentum) > 0
        going &= phase.state.log_density > -np.inf
        steps += going.mean()
        if going.mean() < 0.1:
            break
    return float(steps * size)
