"""The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial choice (Betancourt 2017).

The chains double their trajectories together; one that has turned waits for the others.
"""

from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats
from inference.numerics.sampling.hamiltonian import PhasePoint, Tuning, leapfrog
from inference.numerics.sampling.state import Density, State, Step

# Doublings of a trajectory, so at most 511 steps.
DEEPEST = 9


class Tree(NamedTuple):
    """A subtree of each chain: its ends, its chosen point, and whether it may still be extended."""

    first_momentum: Floats
    last: PhasePoint
    momentum_sum: Floats
    choice: State
    log_weight: Floats
    sound: Flags


def blend(chosen: Flags, a: PhasePoint, b: PhasePoint) -> PhasePoint:
    arrays = (np.where(chosen[:, None], x, y) for x, y in zip(a[1:], b[1:], strict=True))
    return PhasePoint(b.state.updated(chosen, a.state), *arrays)


def has_not_turned(first: Floats, last: Floats, momentum_sum: Floats) -> Flags:
    """The generalised no-U-turn criterion, for (chains, size) momenta (Betancourt 2017, A.4.2)."""
    return np.asarray((np.vecdot(first, momentum_sum) > 0) & (np.vecdot(last, momentum_sum) > 0))


def nuts(density: Density, state: State, tuning: Tuning, rng: np.random.Generator) -> Step:
    chains = len(state.x)
    start = PhasePoint.launched(state, tuning, rng)
    size = min(tuning.step, 1.0) * rng.uniform(0.8, 1.1, (chains, 1))
    accepted, tried = np.zeros(chains), np.zeros(chains)
    divergent, blocked = np.zeros(chains, bool), np.zeros(chains, bool)

    def grow(edge: PhasePoint, step: Floats, depth: int, active: Flags) -> Tree:
        if depth == 0:
            leaf = leapfrog(density, edge, tuning, step)
            log_weight = np.fmax(start.energy - leaf.energy, -np.inf)
            diverged, outside = leaf.diverged_from(start), leaf.state.log_density == -np.inf
            counted = active & (diverged | ~outside)
            accepted[counted] += np.exp(np.minimum(log_weight[counted], 0))
            tried[counted] += 1
            divergent[active & diverged] = blocked[active & outside] = True
            sound = active & ~diverged & ~outside
            return Tree(leaf.momentum, leaf, leaf.momentum, leaf.state, log_weight, sound)
        near = grow(edge, step, depth - 1, active)
        if not near.sound.any():
            return near
        far = grow(near.last, step, depth - 1, near.sound)
        log_weight = np.logaddexp(near.log_weight, far.log_weight)
        total = near.momentum_sum + far.momentum_sum
        choice = near.choice.updated(rng.random(chains) < np.exp(far.log_weight - log_weight), far.choice)
        sound = far.sound & has_not_turned(near.first_momentum, far.last.momentum, total)
        return Tree(near.first_momentum, far.last, total, choice, log_weight, sound)

    back, front, total = start, start, start.momentum
    log_weight, active = np.zeros(chains), np.ones(chains, bool)
    for depth in range(DEEPEST):
        forwards = rng.random(chains) < 0.5
        tree = grow(blend(forwards, front, back), np.where(forwards[:, None], size, -size), depth, active)
        moves = tree.sound & (rng.random(chains) < np.exp(tree.log_weight - log_weight))
        state = state.updated(moves, tree.choice)
        back, front = blend(forwards, back, tree.last), blend(forwards, tree.last, front)
        log_weight, total = np.logaddexp(log_weight, tree.log_weight), total + tree.momentum_sum
        active = tree.sound & has_not_turned(back.momentum, front.momentum, total)
        if not active.any():
            break
    return Step(state, accepted / np.maximum(tried, 1), divergent, blocked & (tried == 0), start.energy)
