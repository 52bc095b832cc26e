"""A likelihood scan: twice the fall in log likelihood at each value, with the other parameters refitted."""

from functools import partial

import numpy as np

from inference.arrays import Floats
from inference.fit.uncertainty import uncertainty_of
from inference.frequentist.intervals.inversion import UNDETERMINED, UNSETTLED, scanned_profile
from inference.frequentist.profiles.profile import Profile
from inference.model.model import Model
from inference.outputs.context import Context
from inference.outputs.scan.figures import scan_figures
from inference.outputs.scan.spec import Scan
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.records import Result, Row
from inference.verdicts import Verdict

# Three sigmas.
HEIGHT = 9.0
PROCEDURE = "At each value, the other parameters were refitted. q is twice the fall in log likelihood."


def run(options: Scan, model: Model, context: Context) -> Result:
    best, rows, curves = observed_fit(context, model), [], {}
    errors = uncertainty_of(best)
    table: dict[str, list[object]] = {"of": [], "value": [], "q": [], "status": []}
    for quantity in model.quantities(options.of):
        profile = scanned_profile(best, quantity, HEIGHT, errors)
        low, high = options.range or default_range(profile)
        x = np.linspace(low, high, options.points)
        x = np.unique(np.round(x)) if profile.poi.is_integer else x
        fits = profile.fits(x)
        if profile.higher_maximum() is not None:
            profile = scanned_profile(best, quantity, HEIGHT, errors, x)
            fits = profile.fits(x)
        is_sound = fits.converged | np.isinf(fits.value)
        q = np.where(is_sound, profile.q(x), np.nan)
        verdict = fit_verdict(context, profile.best) + (Verdict() if is_sound.all() else UNSETTLED)
        if profile.is_level(-1) and profile.is_level(1):
            verdict += UNDETERMINED
        estimate = None if verdict.status == "unidentified" else profile.estimate
        rows.append(verdict.on(Row("estimate", estimate, quantity.name)))
        own = (
            [quantity.name] * len(x),
            x.tolist(),
            q.tolist(),
            np.where(is_sound, "ok", "not_converged").tolist(),
        )
        for column, values in zip(table.values(), own, strict=True):
            column += values
        curves[model.label(quantity.name)] = x, q
    return Result(rows, PROCEDURE, {"scan": table}, partial(scan_figures, curves))


def default_range(profile: Profile) -> Floats:
    """To where the profile passes HEIGHT. On a side where it never does, as far as on the other."""
    (x, q), estimate = profile.points(), profile.estimate
    ends = []
    for side in (-1, 1):
        own = (side * (x - estimate) >= 0) & np.isfinite(q)
        distances, heights = np.abs(x[own] - estimate)[::side], np.sqrt(q[own])[::side]
        is_open = np.isinf(profile.edges.get(side, 0.0))
        last = np.flatnonzero(heights**2 <= HEIGHT)[-1]
        near = slice(last, last + 2)
        ends.append(np.nan if is_open else np.interp(HEIGHT**0.5, heights[near], distances[near]))
    reach = np.nan_to_num(ends, nan=np.nanmax([*ends, 3 * profile.error]))
    return np.asarray(estimate + np.array([-1, 1]) * reach)
