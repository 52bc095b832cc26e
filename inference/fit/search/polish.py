"""From rough local maxima to the few that matter, each found as closely as rounding allows."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.fit.local.fitter import FINE_TOLERANCE, Fits
from inference.fit.search.grids import over_integers
from inference.fit.search.multistart import Multistart
from inference.fit.search.race import FORGOTTEN
from inference.likelihood.nll import BatchedNLL, same
from inference.model.model import Model

MOST_MODES = 8
TIE = 1e-6
# In log likelihood: the last digits of a maximum so far behind are not worth the slowest means.
FAR_BEHIND = 10.0
# The EDM that polishing aims at, and the one that it must reach.
LAST_DIGITS, POLISHED, POLISHING_STEPS = 1e-17, 1e-8, 12
SLOW_STEPS = 1500
NOISY_STEPS = CLOSING_STEPS = 32
# A ten-thousandth of a standard error.
MANY_ROWS_TOLERANCE = 5e-9


def finished(search: Multistart, fits: Fits, hinted: list[int]) -> Fits:
    """Gives many more steps to the unconverged fits that may yet win, as in a long, curved valley."""
    order = np.argsort(fits.value, kind="stable")[:6]
    contenders = order[fits.value[order] < fits.value[fits.converged].min(initial=np.inf) - 1e-3]
    slow = np.array([i for i in dict.fromkeys([*hinted, *contenders]) if not fits.converged[i]], int)
    if len(slow):
        steps = int(np.clip(1e9 / (len(slow) * search.fitter.likelihood.cost(search.batch)), 50, SLOW_STEPS))
        fits.put(slow, search.fit(fits.theta[:, slow], steps=steps, quorum=0.6))
    return fits


def distinct(search: Multistart, fits: Fits, preferred: list[int], scale: float = 1.0) -> Fits:
    """One fit for each separate maximum. Of equal ones, the most like `start` leads.

    `scale` is how much a sample of the rows enlarges differences in log likelihood.
    """
    if len(fits.value) == 1:
        return fits.pick(same(1))
    lowest, noise = fits.value.min(), 10 * search.fitter.noise
    tied = fits.value < lowest + TIE + noise + 1e-12 * abs(lowest)
    places = np.full(len(tied), len(preferred))
    places[preferred] = range(len(preferred))
    # The first key counts least, and only makes the choice among mirror images the same on any machine.
    keys = (
        *fits.theta[:1],
        (fits.theta < 0).sum(axis=0),
        places,
        disorder(search.model.start, fits.theta),
        ~fits.converged,
    )
    ranked = np.lexsort((*keys, np.where(tied, lowest, fits.value)))
    # A mixture's spike on one point must not hide its proper maxima, however far below they lie.
    may_spike = not search.fitter.likelihood.has_information
    proper = (
        i
        for i in ranked
        if fits.converged[i] and not (may_spike and collapsed(search.model, fits.theta[:, i]))
    )
    cutoff = next((fits.value[i] for i in proper), np.inf) + FORGOTTEN * scale
    order = [i for i in ranked if i == ranked[0] or (fits.converged[i] and fits.value[i] < cutoff)]
    kept: list[int] = []
    while order and len(kept) < MOST_MODES:
        kept.append(leader := order.pop(0))
        here = fits.theta[:, [leader]]
        is_close = np.isclose(fits.theta, here, rtol=1e-9, atol=0)
        order = [i for i in order if not is_close[:, i].all()]
        if order:
            between = [(1 - share) * here + share * fits.theta[:, order] for share in (0.5, 0.15)]
            ridges = search.values(np.hstack(between)).reshape(2, -1).max(axis=0)
            order = [
                i
                for i, ridge in zip(order, ridges, strict=True)
                if ridge > fits.value[i] + 1e-2 * scale + noise
            ]
    return fits.pick(np.array(kept))


def disorder(start: Floats, thetas: Floats) -> Floats:
    """How many signs, and orders of two parameters, differ from the start's: it tells which term is which."""
    given = np.flatnonzero(~np.isnan(start[: len(thetas)]))
    values, wanted = np.pad(thetas[given], ((0, 1), (0, 0))), np.r_[start[given], 0.0]
    order = np.sign(wanted[:, None] - wanted)
    return np.array([np.count_nonzero((column[:, None] - column) * order < 0) for column in values.T])


def polished(search: Multistart, fits: Fits) -> Fits:
    """The fits taken to the last digits by Newton steps with the exact Hessian, and integers searched beside
    them.
    """
    batch, rows = search.batch, same(len(fits.value))
    likelihood = search.fitter.likelihood
    tolerance = MANY_ROWS_TOLERANCE if likelihood.has_dear_hessian(batch) else FINE_TOLERANCE
    fitter = replace(search.fitter, tolerance=max(tolerance, search.fitter.noise**2))
    if (
        not fits.converged.all()
        or fitter.noise
        or fitter.root
        or likelihood.has_dear_hessian(batch)
        or likelihood.integer.any()
    ):
        fits = over_integers(
            fitter, batch, rows, fitter.fit(batch, fits.theta, search.space, rows), search.space
        )
    if likelihood.has_dear_hessian(batch):
        return fits
    if fitter.noise:
        return averaged(replace(search, fitter=fitter), fits)
    # Scoring closes in slowly, and cannot tell a saddle from a maximum.
    space = search.space.holding(likelihood.integer, fits.theta[likelihood.integer])
    descent, x = fitter.descent(BatchedNLL(likelihood, batch, rows), fits.theta, space)
    if likelihood.low_rank:
        # Its Hessians cost hundreds of these steps, after which one is enough.
        x = replace(descent, tolerance=1e-19).quickly(x, CLOSING_STEPS).x
    found = descent.newton(x, tolerance=LAST_DIGITS, steps=POLISHING_STEPS)
    found.converged, found.stuck[:] = found.edm < POLISHED, False
    if fits.converged.all():
        found = descent.retry(found, x, worth_simplex=fits.value < fits.value.min() + FAR_BEHIND)
    theta = np.clip(descent.nll.theta(found.x), space.lower, space.upper)
    better = np.flatnonzero(found.converged & (found.estimate < fits.value + TIE))
    fits.put(better, Fits(theta, found.estimate, found.converged, found.stuck | fits.stuck).pick(better))
    return fits


def averaged(search: Multistart, fits: Fits) -> Fits:
    """Where rounding moves the maximum about, the mean of many steps lies closer to it than any one."""
    fitter, thetas = replace(search.fitter, tolerance=LAST_DIGITS), [fits.theta]
    for _ in range(NOISY_STEPS):
        thetas.append(
            fitter.fit(search.batch, thetas[-1], search.space, same(len(fits.value)), steps=1).theta
        )
    centre = thetas[-1] + np.mean(np.array(thetas[2:]) - thetas[-1], axis=0)
    return Fits(centre, fits.value, fits.converged, np.zeros(len(fits.value), bool))


def without_runaways(search: Multistart, fits: Fits) -> tuple[Fits, str]:
    """The proper maxima, and a caution. Fails if the likelihood is unbounded, unless only by a mixture's
    spike.
    """
    model, space = search.model, search.space
    sound = fits.converged & np.array([not collapsed(model, theta) for theta in fits.theta.T])
    if sound[0]:
        return fits.pick(np.flatnonzero(sound)), ""
    theta, names = fits.theta[space.free, 0], np.array(model.layout.names[: len(space.free)])[space.free]
    near = np.minimum(theta - space.lower[space.free, 0], space.upper[space.free, 0] - theta)
    culprit = (
        f" as `{names[near.argmin()]}` nears its limit" if near.min() < 1e-6 * np.abs(theta).max() else ""
    )
    if sound.any() and not search.fitter.likelihood.has_information:
        caution = f"The likelihood also rises without bound{culprit}; this is its highest proper maximum."
        return fits.pick(np.flatnonzero(sound)), caution
    where = ", ".join(f"{name} = {value:.4g}" for name, value in zip(names[:12], theta, strict=False))
    raise OutputFailed(
        f"The likelihood has no maximum that could be found: it still rises{culprit}, at {where}. "
        "If the model can pass through every point, fix or limit its scatter."
    )


def collapsed(model: Model, theta: Floats) -> bool:
    """Whether a continuous distribution has shrunk to the rounding of its data."""
    if model.has_latent or model.rows > 50_000 or not model.free.any():
        return False
    with np.errstate(all="ignore"):
        return any(line.has_collapsed() for line in model.evaluated(theta))
