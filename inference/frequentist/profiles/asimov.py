"""The statistic of a typical data set (Cowan et al. 2011), which scales the asymptotic formulas."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from inference.arrays import Floats
from inference.distributions.counts import Binomial, Poisson
from inference.distributions.multivariate import MultivariateNormal
from inference.distributions.real import Normal
from inference.fit.global_fit import best_fit
from inference.frequentist.profiles.branches import may_branch
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.frequentist.profiles.profile import Profile
from inference.model.formulas import DataSet
from inference.model.linear import Degree, free_names, normal_parts
from inference.model.model import Model
from inference.model.simulate import Simulator
from inference.toys.streams import Streams

# Medians are found at distances in this ratio, and interpolated where slopes differ by under this share.
LADDER, STEADY = 1.4, 0.15
# The expected statistic at the top of the band of a 95% limit is 3.7 squared.
BAND_HEIGHT = 16.0


def asimov_data(model: Model, theta: Floats) -> DataSet | None:
    """The expected data, where the log likelihood is linear in them and a fit to them returns theta."""
    if model.has_latent or model.reads_observed or model.compiler.ragged:
        return None
    degree, data = Degree(free_names(model), model.compiler.definitions), {}
    for line in model.evaluated(theta):
        parts = normal_parts(model.lines[line.name], model)
        known_spread = (
            isinstance(line.distribution, Normal | MultivariateNormal)
            and parts is not None
            and not degree.of(parts[2])
        )
        if not known_spread and not isinstance(line.distribution, Poisson | Binomial):
            return None
        data[line.name] = np.broadcast_to(
            np.asarray(line.distribution.mean(), float), np.shape(line.x)
        ).copy()
    return data


def typical_statistic(
    streams: Streams, poi: ParameterOfInterest, theta: Floats
) -> tuple[Callable[[float], float], float | None]:
    """The median likelihood ratio against each value when theta is true, and the error of its root."""
    if (data := asimov_data(poi.model, theta)) is not None:
        profile = Profile(best_fit(poi.model, data=data, hints=theta[:, None]), poi.quantity)
        if may_branch(profile.maximiser, poi.held(profile.estimate)):
            profile.scan(BAND_HEIGHT)
        return lambda value: float(profile.q(value)[0]), None
    toys = int(np.clip(1e6 / poi.model.rows, 64, 2048))
    batch = Simulator(poi.model, theta).draw(streams.rng("typical"), toys)
    truth = float(poi.estimates(batch, np.zeros(1, int), theta[:, None])[0])
    ratios = {side: poi.ratio(truth, theta, theta[:, None], side, streams.rng("tuning")) for side in (-1, 1)}

    @cache
    def median(value: float) -> float:
        ratio = ratios[1 if value > truth else -1].moved(poi.held(value), theta[:, None])
        return max(float(np.nanmedian(ratio(batch).values)), 0.0)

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
