"""What every sampler shares. Chains lie along the first axis, so one call scores them all."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from inference.arrays import Flags, Floats, Indices

# The log density of each row, and its gradient: -inf and 0 where there is none.
Density: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


class State(NamedTuple):
    x: Floats
    log_density: Floats
    gradient: Floats

    @classmethod
    def at(cls, density: Density, x: Floats) -> "State":
        return cls(x, *density(x))

    def pick(self, rows: Indices) -> "State":
        return State(self.x[rows], self.log_density[rows], self.gradient[rows])

    def updated(self, chosen: Flags, other: "State") -> "State":
        return State(
            np.where(chosen[:, None], other.x, self.x),
            np.where(chosen, other.log_density, self.log_density),
            np.where(chosen[:, None], other.gradient, self.gradient),
        )


class Step(NamedTuple):
    """One transition of each chain."""

    state: State
    acceptance: Floats
    divergent: Flags
    # The proposal was outside the support, which a smaller step of the integrator would not mend.
    blocked: Flags
    # The Hamiltonian of the trajectory, for the moves that have one.
    energy: Floats | float = np.nan


Move: TypeAlias = Callable[[State, np.random.Generator], Step]


def metropolis(state: State, proposal: State, log_hastings: Floats | float, rng: np.random.Generator) -> Step:
    """Accepts or rejects each proposal (Metropolis et al. 1953; Hastings 1970)."""
    log_ratio = proposal.log_density - state.log_density + log_hastings
    acceptance = np.exp(np.minimum(np.fmax(log_ratio, -700), 0))
    moved = state.updated(rng.random(len(acceptance)) < acceptance, proposal)
    return Step(moved, acceptance, np.zeros(len(acceptance), bool), proposal.log_density == -np.inf)


def squared(rows: Floats) -> Floats:
    lengths: Floats = np.vecdot(rows, rows)
    return lengths


def log_sum(logs: Floats, axis: int = -1) -> Floats:
    top = np.max(logs, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis))


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Systematic resampling (Kitagawa 1996), in random order."""
    sums = np.cumsum(weights)
    return rng.permutation(np.searchsorted(sums, (np.arange(count) + rng.random()) / count * sums[-1]))
