"""A sampler and its warm-up: step, trajectory length and metric are tuned on all chains together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from inference.arrays import Flags, Floats
from inference.numerics.sampling.hamiltonian import MOST_STEPS, Tuning, hmc, turning_time
from inference.numerics.sampling.mixture import StudentMixture
from inference.numerics.sampling.moves import (
    independence_metropolis,
    integer_metropolis,
    random_walk_metropolis,
)
from inference.numerics.sampling.nuts import nuts
from inference.numerics.sampling.state import Density, Move, State, Step, squared
from inference.numerics.sampling.trace import Trace

Kernel: TypeAlias = Callable[[Density, State, Tuning, np.random.Generator], Step]
KERNELS: dict[str, Kernel] = {"mcmc": hmc, "nuts": nuts, "metropolis": random_walk_metropolis}
# Iterations of each window of the warm-up, for 32 chains. The last comes again while the fit still moves.
WINDOWS = (5, 6, 9, 14)
MOST_WINDOWS = 40
# Windows grow with the root of the dimension, up to this factor: gradients fit a large metric from few draws.
MOST_STRETCH = 3.5
# Numbers kept of each window's points, once it has been tuned on.
MOST_VISITED = 1_000_000
# A metric that changes by less than this factor from one window to the next has settled.
SETTLED = 2
# With more of the proposals outside the support, walls shape the posterior and gradients misjudge its width.
WALLED = 0.03
# The split integrator pays while the mean square of the force that a normal leaves is under a + b * size.
NEARLY_NORMAL = (0.3, 0.05)


@dataclass
class Sampler:
    """Chains in lock-step, and their moves. Integers come last, one for each of the `spans`."""

    density: Density
    state: State
    tuning: Tuning
    kernel: Kernel | None = hmc
    spans: Floats = field(default_factory=lambda: np.zeros(0))
    # Where there is one, each iteration also proposes a jump to anywhere in it.
    mixture: StudentMixture | None = None
    tries: int = 1
    # A further move, which then gives the acceptance rate, and the coordinates that it leaves to the walk.
    own: Move | None = None
    left: Flags = field(default_factory=lambda: np.zeros(0, bool))
    wanted_acceptance: float = 0.85
    # Whether the warm-up must end, however far it has come.
    is_out_of_work: Callable[[], bool] = lambda: False
    iterations: int = 0

    @property
    def smooth(self) -> int:
        return len(self.state.x.T) - len(self.spans)

    def restricted(self) -> tuple[Density, State]:
        """The density and state of the continuous coordinates, with the whole numbers held."""
        if not len(self.spans):
            return self.density, self.state
        size, (x, value, gradient) = self.smooth, self.state

        def density(moving: Floats) -> tuple[Floats, Floats]:
            value, gradient = self.density(np.hstack([moving, x[:, size:]]))
            return value, gradient[:, :size]

        return density, State(x[:, :size], value, gradient[:, :size])

    def advance(self, rng: np.random.Generator) -> tuple[Step, Step]:
        """One iteration of every move. Returns the transition to tune on, and the one to report."""
        steps, kernel, spans = [], self.kernel, self.spans
        self.iterations += 1
        if self.own:
            kernel = kernel and partial(random_walk_metropolis, moving=self.left[: self.smooth])
            spans = spans * self.left[self.smooth :]
        if kernel and self.smooth:
            held = self.state.x[:, self.smooth :]
            steps.append(kernel(*self.restricted(), self.tuning, rng))
            x, value, gradient = self.state = steps[0].state
            if held.size:
                self.state = State(np.hstack([x, held]), value, np.hstack([gradient, 0 * held]))
        if len(spans) and spans.any():
            steps.append(integer_metropolis(self.density, self.state, spans, rng))
            self.state = steps[-1].state
        if self.mixture:
            jump = independence_metropolis(self.density, self.state, self.mixture, rng, self.tries)
            self.state = jump.state
        if self.own:
            steps.append(self.own(self.state, rng))
            self.state = steps[-1].state
        return steps[0], steps[-1 if self.own else 0]

    @np.errstate(all="ignore")
    def run(self, count: int, rng: np.random.Generator, thin: int = 1) -> Trace:
        """`count` draws of every chain, `thin` steps apart."""
        run = Trace.empty(count, *self.state.x.shape)
        for i in range(count):
            for _ in range(thin):
                step = self.advance(rng)[1]
                run.divergent[i] |= step.divergent
            run.x[i], run.log_density[i] = self.state.x, self.state.log_density
            run.acceptance[i], run.energy[i] = step.acceptance, step.energy
        return run

    @np.errstate(all="ignore")
    def tune_step(self, count: int, rng: np.random.Generator) -> tuple[State, float]:
        """Adapts the step size over `count` iterations, by stochastic approximation.

        Returns the states visited, (iterations, chains, …), and the share of proposals outside the support.
        """
        states, blocked, log_steps = [], 0.0, []
        wanted, largest = self.wanted_acceptance, 0.7 * self.tuning.turning_time
        if self.kernel is random_walk_metropolis:
            # Its best rate falls from 0.44 towards 0.23 (Gelman, Roberts and Gilks 1996).
            wanted, largest = 0.25 + 0.19 / max(self.smooth, 1), np.inf
        for i in range(count):
            step = self.advance(rng)[0]
            states.append(self.state)
            free = len(step.blocked) - int(np.count_nonzero(step.blocked))
            blocked += 1 - free / len(step.blocked)
            rate = float(step.acceptance @ ~step.blocked) / free if free else 0.0
            # Robbins and Monro (1951), on a scale that makes each wanted rate as quick to reach.
            miss = min(max((rate - wanted) / (1 - wanted), -4), 1)
            gain = 0.4 * min(1.0, free / 16 + 0.3) / math.sqrt(1 + i / 4)
            log_steps.append(min(math.log(self.tuning.step) + gain * miss, math.log(largest)))
            self.tuning = replace(self.tuning, step=math.exp(max(log_steps[-1], -50)))
            if i >= WINDOWS[0] and self.is_out_of_work():
                count = i + 1
                break
        self.tuning = replace(self.tuning, step=math.exp(max(float(np.mean(log_steps[count // 2 :])), -50)))
        return State(*map(np.array, zip(*states, strict=True))), blocked / count

    @np.errstate(all="ignore")
    def tune_metric(self, seen: State, blocked: float, rng: np.random.Generator) -> float:
        """Refits the mass matrix to the states seen, and chooses the integrator and its turning time.

        Returns the factor by which the metric changed, in a typical direction or along a coordinate.
        """
        size, old = self.smooth, self.tuning
        x, gradient = (a.reshape(-1, a.shape[-1])[:, :size] for a in (seen.x, seen.gradient))
        if not size or len(x) < 4:
            return 1.0
        if self.mixture:
            # Each draw is measured from its own mode, or the metric would span the gaps between them.
            owners = self.mixture.log_terms(seen.x.reshape(len(x), -1)).argmax(axis=0)
            x = x - np.array([part.centre[:size] for part in self.mixture.parts])[owners]
        walls = blocked > WALLED or not gradient.std(axis=0).all()
        try:
            metric = old.metric.fitted(x, None if walls else gradient)
            probe = rng.standard_normal((16, size))
            ratios = np.sqrt(squared(old.metric.colour(probe).T) / squared(metric.colour(probe).T))
            moved = np.sqrt(squared(metric.whiten(metric.centre + old.metric.colour(probe))).mean() / size)
        except np.linalg.LinAlgError:
            return np.inf
        change = float(np.exp(np.abs(np.log([*ratios, moved])).max()))
        if not np.isfinite(change):
            return np.inf
        remainder = float(np.mean(squared(metric.pull(gradient) + metric.whiten(x))))
        is_nearly_normal = remainder < NEARLY_NORMAL[0] + NEARLY_NORMAL[1] * size
        split = is_nearly_normal and self.kernel is hmc and not (walls or self.mixture)
        step, most_steps = old.step, MOST_STEPS
        if change >= SETTLED:
            step, most_steps = max(step, 0.5 / size**0.25 if step > 0.01 else 5 * step), 24
        self.tuning = Tuning(metric, step, np.pi if split else old.turning_time, split, most_steps)
        if self.kernel is hmc and not split and change < 2 * SETTLED:
            time = turning_time(*self.restricted(), self.tuning, rng)
            # Where there are jumps, they cover the long distances.
            time = min(time, 3.5, 12 * step) if self.mixture else time
            self.tuning = replace(self.tuning, turning_time=time)
        return change

    def warm_up(self, rng: np.random.Generator, length: int | None = None, patience: float = 1.0) -> Floats:
        """Windows that tune step and metric in turn. Returns (iterations, chains, coordinates) visited.

        Without a length, it goes on until metric and density have settled.
        """
        chains, visited, level = len(self.state.x), [self.state.x[None]], -np.inf
        stretch = (
            patience * max(1.0, (32 / chains) ** 0.7) * min((1 + self.smooth / 100) ** 0.5, MOST_STRETCH)
        )
        stretch *= 4 + 2 * self.smooth if self.kernel is random_walk_metropolis or self.own else 1
        windows = fixed_windows(length) if length is not None else [round(w * stretch) for w in WINDOWS]
        for number, count in enumerate(windows):
            seen, blocked = self.tune_step(count, rng)
            visited.append(thinned_to(MOST_VISITED, seen.x))
            if length is not None and number == len(windows) - 1:
                break
            change = self.tune_metric(State(*(a[len(a) // 4 :] for a in seen)), blocked, rng)
            recent = seen.log_density[len(seen.x) // 2 :]
            rising, level = np.median(recent) - level > 1 + 0.7 * np.sqrt(self.smooth), np.median(recent)
            lagging = self.kernel is not None and self.restart_stuck_chains(seen, rng)
            is_unsettled = change > SETTLED or rising or lagging
            if self.is_out_of_work():
                break
            if is_unsettled and length is None and number == len(windows) - 1 < MOST_WINDOWS:
                windows.append(count)
        if length is None:
            visited.append(thinned_to(MOST_VISITED, self.tune_step(round(10 * stretch), rng)[0].x))
        return np.concatenate(visited)

    def restart_stuck_chains(self, seen: State, rng: np.random.Generator) -> bool:
        """Chains that are stuck, or stranded far below the others, restart from where the others are."""
        best = seen.log_density[len(seen.x) // 2 :].max(axis=0)
        lost = best < np.quantile(best, 0.75) - 30 - 3 * self.state.x.shape[1]
        stuck = np.all(seen.x == seen.x[0], axis=(0, 2))
        lost |= stuck & (len(seen.x) > 8) & (np.mean(stuck | lost) < 0.5)
        if lost.any():
            others = rng.choice(np.flatnonzero(~lost), len(lost))
            self.state = self.state.updated(lost, self.state.pick(others))
        return bool(lost.any())


def thinned_to(numbers: int, x: Floats) -> Floats:
    """Evenly spaced iterations that hold about that many numbers, or fewer."""
    return x[:: 1 + x.size // numbers].copy()


def fixed_windows(length: int) -> list[int]:
    """Lengths that roughly double, as Stan's do. The last tunes the step alone."""
    ends = np.unique(np.rint(length * np.array([0, 0.04, 0.1, 0.2, 0.4, 0.85, 1])).astype(int))
    return list(map(int, np.diff(ends)))
