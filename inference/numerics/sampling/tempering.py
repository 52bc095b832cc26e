"""From a reference distribution to a posterior by degrees, through reference^(1 - beta) posterior^beta."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.numerics.sampling.hamiltonian import Tuning, hmc
from inference.numerics.sampling.metric import Dense, triangle_of
from inference.numerics.sampling.mixture import Mixture, fit_mixture, refitted
from inference.numerics.sampling.pareto import efficiency
from inference.numerics.sampling.sampler import Sampler
from inference.numerics.sampling.state import Density, State, normalised, resample

MOST_STAGES = 300


def tempered(density: Density, reference: Mixture, beta: float) -> Density:
    def between(x: Floats) -> tuple[Floats, Floats]:
        (value, gradient), (base, slope) = density(x), reference.with_gradient(x)
        return beta * value + (1 - beta) * base, beta * gradient + (1 - beta) * slope

    return between if beta < 1 else density


def next_increment(log_ratios: Floats, room: float) -> float:
    """The rise in beta that leaves the possible points 40% effective."""
    possible = log_ratios[np.isfinite(log_ratios)]
    if efficiency(room * possible) > 0.4:
        return room
    low, high = -700.0, np.log(room)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if efficiency(np.exp(middle) * possible) > 0.4 else (low, middle)
    return float(np.exp(low))


@dataclass(frozen=True)
class Particles:
    x: Floats
    mixture: Mixture
    stages: int


@np.errstate(all="ignore")
def temper(
    density: Density, reference: Mixture, spans: Floats, count: int, rng: np.random.Generator
) -> Particles:
    """Sequential Monte Carlo with adaptive temperatures (Del Moral, Doucet and Jasra 2006)."""
    x, beta, step = reference.draw(rng, count), 0.0, 0.5
    smooth = x.shape[1] - len(spans)
    for stage in range(1, MOST_STAGES):
        log_ratios = density(x)[0] - reference.log_density(x)
        if not np.isfinite(log_ratios).any():
            raise OutputFailed("No draw from the priors makes the data possible. Narrow the priors.")
        increment = next_increment(log_ratios, 1 - beta)
        beta = 1.0 if increment == 1 - beta else beta + increment
        mixture = fit_mixture(x, increment * log_ratios, rng, most=6)
        target = tempered(density, reference, beta)
        state = State.at(target, x[resample(normalised(increment * log_ratios), count, rng)])
        sampler = local_sampler(target, state, mixture, spans, step)
        sampler.mixture, before = mixture, state.x
        for _ in range(6):
            sampler.tune_step(1, rng)
            if np.mean(np.all(sampler.state.x[:, :smooth] == before[:, :smooth], axis=1)) < 0.1 or not smooth:
                break
        x, step = sampler.state.x, sampler.tuning.step
        if beta == 1:
            return Particles(x, refitted(mixture, x, np.full(count, 1 / count), 2), stage)
    raise OutputFailed("The tempering did not reach the posterior. Narrow the priors.")


def local_sampler(density: Density, state: State, mixture: Mixture, spans: Floats, step: float) -> Sampler:
    """Short trajectories, on the scale of the mixture's heaviest part."""
    smooth, part = state.x.shape[1] - len(spans), mixture.parts[int(mixture.weights.argmax())]
    metric = Dense(part.centre[:smooth], triangle_of(part.factor[:, :smooth]))
    return Sampler(
        density, state, Tuning(metric, step, min(2.5, 8 * step)), hmc, spans, wanted_acceptance=0.7
    )


@np.errstate(all="ignore")
def anneal(
    density: Density,
    reference: Mixture,
    spans: Floats,
    count: int,
    steps: Sequence[float],
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Independent points and log weights whose mean is the integral (Neal 2001).

    There is one intermediate temperature for each step size; with none, this is importance sampling.
    """
    x, log_weights = reference.draw(rng, count), np.zeros(count)
    for done, step in enumerate([*steps, None], 1):
        value, gradient = density(x)
        base, slope = reference.with_gradient(x) if step else (reference.log_density(x), gradient)
        log_weights += (value - base) / (len(steps) + 1)
        if step:
            beta = done / (len(steps) + 1)
            state = State(x, beta * value + (1 - beta) * base, beta * gradient + (1 - beta) * slope)
            sampler = local_sampler(tempered(density, reference, beta), state, reference, spans, step)
            x = replace(sampler, mixture=None).run(1, rng).x[0]
    return x, np.fmax(log_weights, -np.inf)
