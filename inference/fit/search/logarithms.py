"""The search for the rates of differential equations, which span decades, in their logarithms."""

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.fitter import Fitter, Space
from inference.likelihood.evaluators import Derivatives
from inference.likelihood.nll import BatchedNLL, same
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.model.work import solver_of
from inference.numerics.linear import diagonal
from inference.numerics.newton import minimise

# Limits in this ratio or more say that not even the order of magnitude is known.
WIDE = 1e3
# The longest step of a logarithm that has a slope but no curvature. Longer ones strand a fit on a plateau.
LONGEST_STEP = 3.0
# A plateau is neared at a constant pace in logarithms, so plain steps end each fit.
TOLERANCE, PLAIN_STEPS = 1e-4, 8
# The jumps of a rough solver's log likelihood.
NOISE = 1e-3


def logarithmic(model: Model, space: Space) -> Flags:
    """The free elements that cannot be negative, in a model with `ode`."""
    applies = solver_of(model) is not None and not space.definitions
    return space.free & (space.lower >= 0).all(axis=1) & ~model.layout.integer[: len(space.lower)] & applies


def over_decades(thetas: Floats, model: Model, space: Space, rng: np.random.Generator) -> Floats:
    """Guesses (parameters, count), with those between wide limits spread evenly in their logarithms."""
    lower, upper = space.lower[:, 0], space.upper[:, 0]
    wide = logarithmic(model, space) & (lower > 0) & (upper >= WIDE * lower) & (upper < np.inf)
    if wide.any():
        spread = np.exp(rng.uniform(np.log(lower[wide]), np.log(upper[wide]), (thetas.shape[1], wide.sum())))
        is_hinted = ~np.isnan(model.start[: len(wide)][wide]) & (np.arange(len(spread)) % 3 == 0)[:, None]
        thetas[wide] = np.where(is_hinted.T, thetas[wide], spread.T)
    return thetas


@np.errstate(all="ignore")
def descended(
    fitter: Fitter, batch: Batch, starts: Floats, space: Space, steps: int, quorum: float
) -> Floats:
    """Where trust-region steps in the logarithms lead from each start."""
    likelihood = fitter.likelihood.for_search
    starts = np.clip(starts, space.lower, space.upper)
    space = space.holding(likelihood.integer, starts[likelihood.integer])
    is_log = logarithmic(likelihood.model, space)[:, None] & (starts > 0)
    plain = BatchedNLL(likelihood, batch, same(starts.shape[1])).objective(likelihood.usual)

    def theta_at(x: Floats, members: Indices) -> Floats:
        return np.where(is_log[:, members], np.exp(x), x).clip(
            space.lower[:, members], space.upper[:, members]
        )

    def objective(x: Floats, members: Indices) -> Derivatives:
        value, gradient, curvature = plain(theta := theta_at(x, members), members)
        slope = np.where(is_log[:, members], theta, 1.0)
        gradient, curvature = gradient * slope, curvature * slope * slope[:, None]
        diagonal(curvature)[...] += is_log[:, members] * np.abs(gradient) / LONGEST_STEP
        return value, gradient, curvature

    x, lower, upper = (np.where(is_log, np.log(each), each) for each in (starts, space.lower, space.upper))
    found = minimise(objective, x, lower, upper, TOLERANCE, steps, quorum, NOISE)
    return theta_at(found.x, np.arange(starts.shape[1]))
