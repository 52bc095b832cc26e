"""Nelder and Mead's (1965) search for a batch of functions with kinks or steps, where derivatives mislead."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Flags, Floats, Indices

RESTARTS = 10


@np.errstate(all="ignore")
def search(
    function: Callable[[Floats, Indices], Floats], start: Floats, widths: Floats, tolerance: float
) -> tuple[Floats, Flags]:
    """`start` and `widths` are (size, members); a width of zero holds that coordinate.

    A member has converged when fresh simplexes, a large and a small one turned at random, find nothing lower.
    """
    x, moving = start.copy(), np.flatnonzero(widths.any(axis=1))
    members = np.arange(x.shape[1])
    value, converged = function(x, members), np.zeros(x.shape[1], bool)
    rng = np.random.default_rng(0)
    calm = np.zeros(x.shape[1], int)
    for _ in range(RESTARTS):
        if not len(going := members[~converged]):
            break
        corners = np.zeros((len(moving) + 1, len(x), 1))
        corners[1:, moving, 0] = np.linalg.qr(rng.normal(size=(len(moving),) * 2))[0]
        x[:, going], lowest = collapse(
            function, x[:, going] + corners * widths[:, going] * 0.01 ** calm[going], going, tolerance
        )
        calm[going] = np.where(value[going] - lowest < tolerance, calm[going] + 1, 0)
        converged[going] = calm[going] == 2
        value[going] = lowest
    return x, converged


def collapse(
    function: Callable[[Floats, Indices], Floats], corners: Floats, members: Indices, tolerance: float
) -> tuple[Floats, Floats]:
    """Reflects, expands and contracts the corners (corners, size, members) until their values agree.

    Returns the lowest corner of each member, and its value.
    """

    def at(points: Floats, who: Indices) -> Floats:
        return np.nan_to_num(function(points, members[who]), nan=np.inf, posinf=np.inf)

    everyone = np.arange(len(members))
    values = np.stack([at(corner, everyone) for corner in corners])
    for _ in range(100 * len(corners)):
        order = values.argsort(axis=0, kind="stable")
        values, corners = np.take_along_axis(values, order, 0), np.take_along_axis(corners, order[:, None], 0)
        if not len(who := everyone[values[-1] - values[0] > tolerance / 10]):
            break
        centre = corners[:-1, :, who].mean(axis=0)
        away = centre - corners[-1][:, who]
        best, next_worst, worst = values[0, who], values[-2, who], values[-1, who]
        reflected = at(centre + away, who)
        stretch = np.select([reflected < best, reflected < next_worst, reflected < worst], [2, 1, 0.5], -0.5)
        stretched = at(centre + stretch * away, who)
        stretch, new = np.where(stretched < reflected, stretch, 1), np.minimum(stretched, reflected)
        better = new < worst
        corners[-1][:, who[better]] = (centre + stretch * away)[:, better]
        values[-1, who[better]] = new[better]
        if len(shrunk := who[~better]):
            corners[1:, :, shrunk] = (corners[1:, :, shrunk] + corners[:1, :, shrunk]) / 2
            values[1:, shrunk] = [at(corner[:, shrunk], shrunk) for corner in corners[1:]]
    lowest = values.argmin(axis=0)
    return corners[lowest, :, everyone].T, values[lowest, everyone]
