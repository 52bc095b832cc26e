"""From a reference distribution to a posterior by degrees, through reference^(1 - beta) posterior^beta."""

from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.numerics.sampling.hamiltonian import Tuning, hmc
from inference.numerics.sampling.metric import Dense, triangle_of
from inference.numerics.sampling.mixture import StudentMixture, fit_mixture, refitted
from inference.numerics.sampling.psis import relative_ess
from inference.numerics.sampling.sampler import Sampler
from inference.numerics.sampling.state import Density, State, normalised, resample

MOST_STAGES = 300
# The relative ESS that each rise in beta leaves; a little under the usual half, for fewer stages.
KEPT_ESS = 0.4


def tempered(density: Density, reference: StudentMixture, beta: float) -> Density:
    def between(x: Floats) -> tuple[Floats, Floats]:
        (value, gradient), (base, slope) = density(x), reference.with_gradient(x)
        return beta * value + (1 - beta) * base, beta * gradient + (1 - beta) * slope

    return between if beta < 1 else density


def next_increment(log_ratios: Floats, room: float) -> float:
    """The rise in beta, at most `room`, that leaves the possible points KEPT_ESS, by bisection."""
    possible = log_ratios[np.isfinite(log_ratios)]
    if relative_ess(room * possible) > KEPT_ESS:
        return room
    low, high = -700.0, np.log(room)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if relative_ess(np.exp(middle) * possible) > KEPT_ESS else (low, middle)
    return float(np.exp(low))


@np.errstate(all="ignore")
def tempered_smc(
    density: Density, reference: StudentMixture, spans: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, StudentMixture]:
    """Sequential Monte Carlo with adaptive temperatures (Del Moral, Doucet and Jasra 2006).

    Returns the (count, coordinates) particles, and a mixture fitted to them.
    """
    x, beta, step = reference.draw(rng, count), 0.0, 0.5
    smooth = x.shape[1] - len(spans)
    for _ in range(MOST_STAGES):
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
            return x, refitted(mixture, x, np.full(count, 1 / count), 2)
    raise OutputFailed("The tempering did not reach the posterior. Narrow the priors.")


def local_sampler(
    density: Density, state: State, mixture: StudentMixture, spans: Floats, step: float
) -> Sampler:
    """HMC with short trajectories, on the scale of the mixture's heaviest component."""
    smooth, part = state.x.shape[1] - len(spans), mixture.parts[int(mixture.weights.argmax())]
    metric = Dense(part.centre[:smooth], triangle_of(part.factor[:, :smooth]))
    tuning = Tuning(metric, step, turning_time=min(2.5, 8 * step))
    return Sampler(density, state, tuning, hmc, spans, wanted_acceptance=0.7)


@np.errstate(all="ignore")
def annealed_importance_sampling(
    density: Density,
    reference: StudentMixture,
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
            x = sampler.run(1, rng).x[0]
    return x, np.fmax(log_weights, -np.inf)
