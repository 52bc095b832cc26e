"""The maxima of many sweep points at once, where a glance finds them and nothing about them is unusual.

These are the steps of `Multistart.at_a_glance` and `polished`, on arrays of points. A point that comes near
any special case gets no answer here, and takes the whole search by itself.
"""

from collections.abc import Sequence

import numpy as np

from inference.fit.diagnostics import HUGE
from inference.fit.local.fitter import Fits
from inference.fit.search import race
from inference.fit.search.multistart import Multistart
from inference.fit.search.polish import LAST_DIGITS, POLISHED, POLISHING_STEPS, TIE
from inference.fit.search.starts import candidates_for_each
from inference.likelihood.pooled import Pool, Share
from inference.model.structure import saturates
from inference.numerics.linear import diagonal
from inference.numerics.lockstep import together
from inference.numerics.whitening import ILL_CONDITIONED, spectra


def regular_maximum(search: Multistart) -> Fits | None:
    likelihood, model, free = search.fitter.likelihood, search.model, search.space.free
    if not (share := likelihood.share(search.batch)) or not free.any() or likelihood.integer.any():
        return None
    is_concave = likelihood.has_one_maximum
    if search.constrained.any() or not (is_concave or (np.isnan(model.start).all() and search.may_race)):
        return None
    kind = (share.form, free.tobytes(), likelihood.usual, is_concave, saturates(model))
    return together(_maxima, kind, (search, share))


@np.errstate(all="ignore")
def _maxima(requests: Sequence[tuple[Multistart, Share]]) -> list[Fits | None]:
    searches, shares = zip(*requests, strict=True)
    pool, fitter, free, points = Pool(shares), searches[0].fitter, searches[0].space.free, len(searches)
    models, usual = [search.model for search in searches], fitter.likelihood.usual
    limits = [np.hstack([getattr(search.space, end) for search in searches]) for end in ("lower", "upper")]
    if fitter.likelihood.has_one_maximum:
        starts = np.transpose([model.example for model in models])
        rough = pool.minimise(usual, starts, *limits, tolerance=fitter.tolerance, steps=race.RACE_STEPS)
        is_regular = rough.converged
    else:
        looks = np.moveaxis(candidates_for_each(models, race.FIRST_LOOK)[0], -1, 0)
        thetas = np.clip(looks, limits[0][..., None], limits[1][..., None])
        values = pool.at(usual, thetas.reshape(len(free), -1))[0].reshape(points, -1)
        starts = np.take_along_axis(thetas, race.starters(values)[None], axis=-1).reshape(len(free), -1)
        options = {"tolerance": race.RACE_TOLERANCE, "steps": race.RACE_STEPS, **race.race_manner(models[0])}
        rough = pool.minimise(usual, starts, *limits, **options)
        first, is_regular = race.winners(
            rough.estimate.reshape(points, -1), rough.converged.reshape(points, -1)
        )
        rough = rough.pick(first + race.RACING * np.arange(points))
    # The others are held, so that they cost no steps.
    lower, upper = (np.where(is_regular, end, rough.x) for end in limits)
    found = pool.minimise("hessian", rough.x, lower, upper, tolerance=LAST_DIGITS, steps=POLISHING_STEPS)
    curvatures, sizes = pool.at(usual, found.x)[2], np.abs(found.x)
    is_odd = (
        race.is_level(diagonal(curvatures), found.x) | (sizes > HUGE) | ((sizes < 1 / HUGE) & (sizes > 0))
    )
    value = found.value - found.edm
    is_regular = (
        is_regular
        & (found.edm < POLISHED)
        & (value < rough.estimate + TIE)
        & (spectra(curvatures, free)[1][:, 0] > ILL_CONDITIONED)
        & ~is_odd[free].any(axis=0)
    )
    each = zip(found.x.T[..., None].copy(), value[:, None], is_regular, strict=True)
    return [Fits(x, nll, np.ones(1, bool), np.zeros(1, bool)) if ok else None for x, nll, ok in each]
