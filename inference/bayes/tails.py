"""Under an improper prior, whether the posterior's tails fall fast enough for it to exist."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.convergence import MOST_NAMED
from inference.bayes.search import LARGEST_SQUARE, density_among
from inference.bayes.target import Target
from inference.errors import OutputFailed
from inference.numerics.integration.modes import Peaks, climb, guessed, polished, shared
from inference.numerics.sampling.metric import LARGEST_DENSE
from inference.numerics.sampling.state import Density

# In widths of the posterior, or in e-folds of a transformed parameter.
DISTANCES = np.array([1e4, 1e6])
MOST_RAYS, CONES = 200, 16
# Further below the peak than this, a slope is lost in rounding.
DEEPEST = 1e9
# A ridge this many times longer than it is wide is level, as far as rounding can tell.
LONGEST = 1e11
# From this ratio, the length may be rounding. It is if the density keeps within LEVEL of the peak's for FAR
# lengths, where a normal's log would fall by 5,000 and a Cauchy's by 9.
SUSPECT, FAR, LEVEL = 1e7, 100, 3
# A ridge this many times longer than it is wide is followed along its crest.
THIN = 30


def improper(target: Target, direction: Floats) -> OutputFailed:
    """The failure, which names the parameters that `direction`, in widths of each coordinate, moves most."""
    layout, space = target.model.layout, target.space
    involved = np.abs(direction) > 0.3 * np.abs(direction).max()
    # Below an upper limit alone, the coordinate is the log of the distance from it.
    rises = (direction > 0) != (np.isfinite(space.high) & np.isinf(space.low))[target.columns]
    moves: dict[str, str] = {}
    for column, is_rising in zip(target.columns[involved], rises[involved], strict=True):
        name = layout.names[column] if involved.sum() <= MOST_NAMED else layout.block_of(column).name
        way = "rises" if is_rising else "falls"
        moves[name] = way if moves.get(name, way) == way else "moves"
    shown = list(moves)[:MOST_NAMED]
    return OutputFailed(
        "The posterior is improper: with an improper prior, these data do not make it fall off as "
        f"{' and '.join(f'`{name}` {moves[name]}' for name in shown)}, so it has no finite integral. Give "
        f"{' and '.join(f'`{name}`' for name in shown)} a proper prior or finite limits."
    )


@np.errstate(all="ignore")
def check_tails(target: Target, peaks: Peaks, rng: np.random.Generator, draws: Floats | None = None) -> None:
    """Fails if the mass per decade of distance stops falling along some ray, from each of several points."""
    loose = target.prior.improper[target.columns]
    if not loose.any():
        return
    peak, smooth = peaks.pick(np.arange(1)), target.smooth
    widths = np.concatenate([peak.widths[0], np.ones(target.size - smooth)])
    transformed = np.isfinite(target.space.least[target.columns])
    along_axes = np.flatnonzero(loose)[:MOST_RAYS, None] == np.arange(target.size)
    rays = [along_axes * np.where(transformed, 1.0, widths)]
    ridges: list[int] = []
    endless = None
    columns, part = np.arange(smooth), peak
    if smooth > LARGEST_DENSE:
        # The search took no curvatures. A level line can only lie among the coordinates without a prior.
        columns = np.flatnonzero((loose & ~transformed)[:smooth])[:LARGEST_SQUARE]
        part = peak_among(target, peak, columns) if len(columns) > 1 else peak
    if loose[columns].sum() > 1:
        # The least determined directions, and that in which a separated logistic fit runs off.
        widths[columns] = part.widths[0]
        _, lengths, axes = np.linalg.svd(part.factor[0] / widths[columns])
        oblique = np.zeros((len(axes[:3]) + 1, target.size))
        oblique[:, columns] = np.vstack([axes[:3] * widths[columns], part.x[:, : len(columns)]])
        if lengths[0] > THIN * lengths[-1] and not transformed[along := columns[np.abs(axes[0]).argmax()]]:
            ridges = [int(along)] if loose[along] else []
        factor = lengths[:, None] * axes * widths[columns]
        is_suspect = lengths[0] > SUSPECT * lengths[-1]
        if lengths[0] > LONGEST * lengths[-1] or (
            is_suspect
            and is_level(target, peak, part, columns, factor[0], factor[lengths < SUSPECT * lengths[-1]])
        ):
            # Rounding along such a line also moves the scales a little.
            endless = oblique[0] / widths * (~transformed | (widths > THIN))
        rays.append(oblique * (loose & ~transformed))
    if draws is not None:
        offsets = draws[rng.integers(len(draws), size=16)] - np.median(draws, axis=0)
        rays.append(offsets * loose * ~transformed)
    # A random ray stands for a cone, whose room grows as a power of the distance.
    is_open = loose & ~transformed & (np.arange(target.size) < smooth)
    cones = np.random.default_rng(0).standard_normal((CONES * (is_open.sum() > 1), target.size))
    directions = np.vstack([*rays, *(-ray for ray in rays)])
    directions = directions[directions.any(axis=1)]
    powers = np.repeat([1, is_open.sum()], [len(directions), len(cones)])
    directions = np.vstack([directions, cones * widths * is_open])
    directions /= np.abs(directions / np.where(transformed, 1.0, widths)).max(axis=1, keepdims=True)
    shifts = peak.offset(0.1 * rng.standard_normal((2, smooth)))[0] - peak.x
    # On a plateau the widths are huge, and such a step could cross to the far side of the peak.
    bases = peak.x + shifts / np.abs(shifts * transformed).max(axis=1, keepdims=True, initial=1.0)
    x = bases[:, None, None] + DISTANCES[:, None, None] * directions
    log_densities = target.density(x.reshape(-1, target.size))[0].reshape(x.shape[:-1])
    near, far = (log_densities + np.outer(np.log(DISTANCES), powers)).swapaxes(0, 1)
    if (level := ((far > peak.log_density - DEEPEST) & (far > near - 0.01)).all(axis=0)).any():
        raise improper(target, directions[level.argmax()] / widths)
    # Rays go first: on a plateau the widths are mostly rounding, and would blame the wrong parameters.
    if endless is not None:
        raise improper(target, endless)
    # With data to spare, the likelihood falls faster than the other parameters' room can grow.
    scarce = (target.model.rows <= 2 * smooth + 3 or bool(target.space.shifted)) | (widths > 3)
    if 1 < target.size <= 40:
        for column in np.flatnonzero(loose & (transformed & scarce | (np.arange(target.size) >= smooth))):
            check_margin(target, peak, int(column))
        for along in ridges:
            check_ridge(target, peak, along)


def is_level(
    target: Target, peak: Peaks, part: Peaks, columns: Indices, along: Floats, across: Floats
) -> bool:
    """Whether the crest is still high FAR out along an axis, after Newton's steps along the axes `across`."""
    x = np.repeat(peak.x, 2, axis=0)
    x[:, columns] = part.x[:, : len(columns)] + FAR * np.array([along, -along])
    for _ in range(5):
        x[:, columns] += target.density(x)[1][:, columns] @ across.T @ across
    return bool(target.density(x)[0].max() > part.log_density[0] - LEVEL)


def check_tails_from_draws(target: Target, x: Floats, rng: np.random.Generator) -> None:
    """`check_tails` from the middle of (points, coordinates), for coordinates that the search did not see."""
    middle = np.median(x, axis=0, keepdims=True)
    widths = np.median(np.abs(x - middle), axis=0, keepdims=True)[:, : target.smooth]
    if target.smooth <= LARGEST_DENSE and widths.all():
        check_tails(target, replace(guessed(middle, widths), log_density=target.density(middle)[0]), rng)


def peak_among(target: Target, peak: Peaks, columns: Indices) -> Peaks:
    """The mode in those coordinates alone, with the others held."""
    density = density_among(target.density, peak.x[0], columns)
    found = polished(shared(density), guessed(peak.x[:, columns], peak.widths[:, columns]))
    return found if found.resolved[0] else polished(shared(density), found)


def density_holding(target: Target, column: int) -> tuple[Density, Indices]:
    """The density in an order of coordinates in which a climb does not move this one; and that order."""
    moving = [c for c in range(target.smooth) if c != column]
    order = np.array([*moving, *(c for c in range(target.size) if c not in moving)])
    back = np.argsort(order)

    def density(x: Floats) -> tuple[Floats, Floats]:
        value, gradient = target.density(x[:, back])
        return value, gradient[:, order]

    return density, order


def check_ridge(target: Target, peak: Peaks, column: int) -> None:
    """Fails if a thin ridge, which a straight ray soon leaves, keeps its height for thousands of widths."""
    (density, order), place = density_holding(target, column), target.smooth - 1
    covariance = peak.factor[0].T @ peak.factor[0]
    step = np.pad(covariance[column] / np.sqrt(covariance[column, column]), (0, len(target.spans)))[order]
    across = np.linalg.norm(np.linalg.inv(peak.factor[0]), axis=1)[order[:place]] ** -1
    origin = peak.x[:, order]
    crests = guessed(origin + 1e-3 * np.array([step, -step]), np.tile(across, (2, 1)))
    for _ in range(8):
        crests = climb(shared(density), crests, 1e-8, steps=30)
        crests = crests.pick(np.flatnonzero(crests.log_density > peak.log_density - 3))
        if not len(crests.x):
            return
        crests = replace(crests, x=origin + 10 * (crests.x - origin))
    correlations = covariance[column] / np.sqrt(covariance[column, column] * np.diag(covariance))
    side = np.sign((crests.x[0] - origin[0]) @ step)
    raise improper(target, np.pad(side * correlations, (0, len(target.spans))))


def check_margin(target: Target, peak: Peaks, column: int) -> None:
    """Fails if the marginal of a scale or an integer stops falling, by Laplace's method for the rest."""
    (density, order), is_whole = density_holding(target, column), column >= target.smooth
    back = np.argsort(order)
    scales = np.linalg.norm(peak.factor[0], axis=0)[order[: target.smooth - (not is_whole)]]
    peaks, masses = guessed(np.repeat(peak.x[:, order], 2, axis=0), np.tile(scales, (2, 1))), []
    origin = peak.x[0, column]
    for decade in 2.5 * np.arange(1, 7):
        x, distance = peaks.x.copy(), (1 + abs(origin)) * np.exp(decade) if is_whole else decade
        x[:, back[column]] = origin + np.array([distance, -distance])
        peaks = climb(shared(density), climb(shared(density), replace(peaks, x=x), steps=30), 1e-6, steps=10)
        masses.append(np.where(peaks.converged & peaks.resolved, peaks.log_mass + decade * is_whole, np.nan))
    rises = np.diff(masses[-3:], axis=0)
    if np.any(stays := np.all(rises > -0.05, axis=0)):
        raise improper(target, (1.0 if stays[0] else -1.0) * (np.arange(target.size) == column))
