"""The statistic of a typical data set (Cowan et al. 2011), which scales the asymptotic formulas."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.frequentist.profiles.branches import may_branch
from inference.frequentist.profiles.profile import Profile
from inference.model.asimov import asimov_data
from inference.model.simulate import Simulator, batch_of, rows_of, size_of
from inference.toys.budget import affordable, work_limit
from inference.toys.streams import Streams

# Medians are found at distances in this ratio, and interpolated where slopes differ by under this share.
LADDER, STEADY = 1.4, 0.15
# The expected statistic at the top of the band of a 95% limit is 3.7 squared.
BAND_HEIGHT = 16.0
# Of the budget, for one statistic of every toy. An interval takes about five times that.
SHARE = 0.02


def typical_statistic(
    streams: Streams, observed: Profile, theta: Floats, values: Floats | None
) -> tuple[Callable[[float], float], float | None]:
    """The median likelihood ratio against a value when theta is true, and the error of its root.

    `values` are the only ones that will be asked for, if they are known.
    """
    poi = observed.poi
    if (data := asimov_data(poi.model, theta, with_events=True)) is not None:
        # No value fits expected data better than their truth, so there is nothing to search for.
        batch = batch_of(data)
        fit = poi.fitter.fit(
            batch, theta[:, None], poi.space.holding(poi.space.free, theta[poi.space.free, None])
        )
        best = FitResult(poi.fitter, batch, poi.space, fit)
        profile = Profile(best, poi.quantity, observed.uncertainty)
        if values is not None:
            profile.settle(values)
        elif may_branch(profile.maximiser, poi.held(profile.estimate)):
            profile.scan(BAND_HEIGHT)
        return lambda value: float(profile.q(value)[0]), None
    batch = Simulator(poi.model, theta).draw(
        streams.rng("typical"), affordable(1e6, poi.model.rows, 64, 2048)
    )
    truth = float(poi.estimates(batch, np.zeros(1, int), theta[:, None])[0])
    ratios = {side: poi.ratio(truth, theta, theta[:, None], side, streams.rng("tuning")) for side in (-1, 1)}
    toys = affordable(SHARE * work_limit(), ratios[1].cost(batch), 64, size_of(batch))
    batch = rows_of(batch, slice(toys))
    free = ratios[1].alternative(batch, [theta[:, None]])

    @cache
    def median(value: float) -> float:
        ratio = ratios[1 if value > truth else -1].moved(poi.held(value), theta[:, None])
        found = ratio.compare(
            batch, np.arange(toys), ratio.null(batch, [ratio.start]), free, ratio.null.space
        )
        return max(float(np.nanmedian(found.values)), 0.0)

    def interpolated(value: float) -> float:
        """The root of the median is nearly in proportion to the distance, so a few medians give the rest."""
        if poi.is_integer or not 0 < abs(value - truth) < math.inf:
            return median(value)
        rung, share = divmod(math.log(abs(value - truth), LADDER), 1)
        distances = math.copysign(1, value - truth) * LADDER ** np.array([rung, rung + 1])
        if not min(poi.limits) < truth + distances[1] < max(poi.limits):
            return median(value)
        near, far = (math.sqrt(median(truth + distance)) / abs(distance) for distance in distances)
        is_steady = abs(near - far) < STEADY * near < math.inf
        return float((near + share * (far - near)) * (value - truth)) ** 2 if is_steady else median(value)

    return interpolated, math.sqrt(math.pi / 2 / toys)
