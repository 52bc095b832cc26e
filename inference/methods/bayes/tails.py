"""Under an improper prior, whether the posterior's tails fall fast enough for it to exist."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.bayes.target import Target
from inference.numerics.integration.modes import Peaks, climb, guessed, shared

# In widths of the posterior, or in e-folds of a transformed parameter.
DISTANCES = np.array([1e4, 1e6])
MOST_RAYS = 200


def improper(target: Target, direction: Floats) -> OutputFailed:
    """`direction` is in units of each coordinate's width."""
    involved = np.abs(direction) > 0.3 * np.abs(direction).max()
    names = list(dict.fromkeys(target.model.layout.block_of(c).name for c in target.columns[involved]))
    listed = " and ".join(f"`{name}`" for name in names[:4])
    return OutputFailed(
        f"The posterior is improper: with an improper prior, these data do not make it fall off in {listed}, so it "
        f"has no finite integral. Give {listed} a proper prior or finite limits."
    )


@np.errstate(all="ignore")
def check_tails(target: Target, peaks: Peaks, rng: np.random.Generator, draws: Floats | None = None) -> None:
    """Fails if the mass per decade of distance stops falling along some ray, from each of several points."""
    loose = target.prior.improper[target.columns]
    if not loose.any():
        return
    peak, smooth = peaks.pick(np.arange(1)), target.smooth
    widths = np.concatenate([np.linalg.norm(peak.factor[0], axis=0), np.ones(target.size - smooth)])
    transformed = np.isfinite(target.space.least[target.columns])
    rays = [np.diag(np.where(transformed, 1.0, widths))[loose][:MOST_RAYS]]
    if loose[:smooth].sum() > 1:
        # The least determined directions, and that in which a separated logistic fit runs off.
        weakest = np.linalg.svd(peak.factor[0] / widths[:smooth])[2][:3] * widths[:smooth]
        outward = peak.x[:, :smooth] * ~transformed[:smooth]
        rays.append(np.pad(np.vstack([weakest, outward]), ((0, 0), (0, target.size - smooth))) * loose)
    if draws is not None:
        rays.append(
            (draws[rng.integers(len(draws), size=16)] - np.median(draws, axis=0)) * loose * ~transformed
        )
    directions = np.vstack([*rays, *(-ray for ray in rays)])
    directions = directions[directions.any(axis=1)]
    bases = peak.offset(0.1 * rng.standard_normal((2, smooth)))[0]
    x = bases[:, None, None] + DISTANCES[:, None, None] * directions
    near, far = (
        target.density(x.reshape(-1, target.size))[0].reshape(x.shape[:-1]) + np.log(DISTANCES)[:, None]
    ).swapaxes(0, 1)
    if (level := ((far > -np.inf) & (far > near - 0.01)).all(axis=0)).any():
        raise improper(target, directions[level.argmax()] / widths)
    # With data to spare, the likelihood falls faster than the other parameters' room can grow.
    if 1 < smooth <= 40 and (target.model.rows <= 2 * smooth + 3 or target.space.shifted):
        for column in np.flatnonzero((loose & transformed)[:smooth]):
            check_margin(target, peak, int(column))


def check_margin(target: Target, peak: Peaks, column: int) -> None:
    """The same for a scale's marginal density, with the other parameters integrated by Laplace's method."""
    order = np.array(
        [*(c for c in range(target.smooth) if c != column), column, *range(target.smooth, target.size)]
    )
    back, moving = np.argsort(order), target.smooth - 1

    def density(x: Floats) -> tuple[Floats, Floats]:
        value, gradient = target.density(x[:, back])
        return value, gradient[:, order]

    signs = np.array([1.0, -1.0])
    scales = np.linalg.norm(peak.factor[0], axis=0)[order[:moving]]
    peaks, masses = guessed(np.repeat(peak.x[:, order], 2, axis=0), np.tile(scales, (2, 1))), []
    for _ in range(6):
        x = peaks.x.copy()
        x[:, moving] += 2.5 * signs
        peaks = climb(shared(density), climb(shared(density), replace(peaks, x=x), steps=30), 1e-6, steps=10)
        masses.append(np.where(peaks.converged & peaks.resolved, peaks.log_mass, np.nan))
    if np.any((masses[-1] > masses[-2] - 0.05) & (masses[-2] > masses[-3] - 0.05)):
        raise improper(target, np.arange(target.size) == column)
