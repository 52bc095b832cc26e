"""Maxima over what no gradient can find: integer parameters, and the position of a peak."""

import itertools
from dataclasses import dataclass

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.descent import SCORING_STEPS
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.search.starts import constrained
from inference.likelihood.likelihood import Likelihood
from inference.model.build import fixing
from inference.model.layout import Block
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.model.structure import stepwise

# An integer parameter with up to this many values has each of them tried.
ALL_VALUES = 2000
MEMBERS_AT_ONCE = 16_384
MOST_ROUNDS = 60
# After its first steps, a fit is taken to gain less than this in log likelihood.
IN_REACH = 1.0
# Points on a grid of one, two, and more positions, from coarse to fine.
GRID_POINTS = ((24, 48, 96, 192, 384, 768), (8, 12, 18, 27, 40), (4, 6, 9))


@dataclass(frozen=True)
class Screen:
    """Ranks the points of a grid after a few steps, and finishes only the most promising."""

    steps: int
    kept: int


def over_grid(
    fitter: Fitter,
    batch: Batch,
    rows: Indices,
    start: Floats,
    space: Space,
    elements: Indices,
    grid: Floats,
    screen: Screen | None = None,
) -> Fits:
    """The best fit of each member from the points of a grid, shaped (elements, points, 1 or members).

    Continuous elements are held at their point at first, and then set free.
    """
    points, count = grid.shape[1], len(rows)
    start = np.broadcast_to(start, (len(start), count))
    grid = np.broadcast_to(grid, (*grid.shape[:2], count))
    if count > (most := max(1, MEMBERS_AT_ONCE // points)):
        parts = [np.arange(first, min(first + most, count)) for first in range(0, count, most)]
        return Fits.joined(
            [
                over_grid(fitter, batch, rows[p], start[:, p], space.among(p), elements, grid[..., p], screen)
                for p in parts
            ]
        )
    owner = np.tile(np.arange(count), points)
    held = space.among(owner).holding(elements, grid.reshape(len(elements), -1))
    screened = screen is not None and points > screen.kept
    continuous = not fitter.likelihood.integer[elements].all()
    if not screened and not continuous:
        return contest(fitter, batch, start[:, owner], held, rows, owner).lowest_of(points)
    fits = fitter.fit(
        batch, start[:, owner], held, rows[owner], screen.steps if screen and screened else SCORING_STEPS
    )
    kept = min(points, screen.kept if screen else 12)
    values = fits.value.reshape(points, count)
    chosen = (most_promising(values, kept, continuous) * count + np.arange(count)).ravel()
    fits, owner = fits.pick(chosen), owner[chosen]
    if screened and continuous:
        fits = fitter.fit(batch, fits.theta, held.among(chosen), rows[owner], steps=3)
    # Setting a position free gains only a part of what its peak has gained over the rest of the grid.
    lowest = fits.value.reshape(kept, count).min(axis=0)
    margin = (
        0.25 + 0.4 * np.maximum(np.median(values, axis=0) - lowest, 0) if screened and continuous else np.inf
    )
    contenders = np.flatnonzero(~(fits.value.reshape(kept, count) > lowest + margin))
    fits.value[:] = np.inf
    owner = owner[contenders]
    fits.put(contenders, contest(fitter, batch, fits.theta[:, contenders], space.among(owner), rows, owner))
    return fits.lowest_of(kept)


def contest(
    fitter: Fitter, batch: Batch, starts: Floats, space: Space, rows: Indices, owner: Indices
) -> Fits:
    """Fits from several starts for each data set (`owner`). A slow one is finished only if it might still
    win.
    """
    fits = fitter.fit(batch, starts, space, rows[owner], SCORING_STEPS)
    lowest = np.full(len(rows), np.inf)
    np.minimum.at(lowest, owner[fits.converged], fits.value[fits.converged])
    slow = np.flatnonzero(~fits.converged & np.isfinite(fits.value) & (fits.value < lowest[owner] + IN_REACH))
    if len(slow):
        fits.put(slow, fitter.fit(batch, fits.theta[:, slow], space.among(slow), rows[owner[slow]]))
    return fits


def most_promising(values: Floats, kept: int, continuous: bool) -> Indices:
    """(kept, members): the places of the lowest values (points, members), separate dips first if
    `continuous`.
    """
    if continuous:
        # Neighbours on one slope lead to the same maximum, so separate dips go first.
        padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
        values = values + 1e3 * ((values > padded[:-2]) | (values >= padded[2:]))
    return np.argsort(values, axis=0, kind="stable")[:kept]


def over_integers(
    fitter: Fitter,
    batch: Batch,
    rows: Indices,
    fits: Fits,
    space: Space,
    screen: Screen | None = None,
    start: Floats | None = None,
) -> Fits:
    """Moves one integer parameter at a time, refitting the continuous ones, until none gains."""
    if not fitter.likelihood.integer.any():
        return fits
    elements = np.flatnonzero(fitter.likelihood.integer & space.free)
    lower, upper = space.lower.min(axis=1), space.upper.max(axis=1)
    spans = upper[elements] - lower[elements] + 1
    if len(elements) and spans.prod() <= ALL_VALUES:
        grid = product([np.arange(lower[e], upper[e] + 1) for e in elements])
        fits.improve(
            over_grid(
                fitter, batch, rows, fits.theta if start is None else start, space, elements, grid, screen
            )
        )
        return fits
    going = np.arange(len(rows) if len(elements) else 0)
    for _ in range(MOST_ROUNDS):
        if not len(going):
            return fits
        before = fits.value[going]
        for element, span in zip(elements, spans, strict=True):
            theta = fits.theta[:, going]
            if span <= ALL_VALUES:
                values = np.arange(lower[element], upper[element] + 1)[:, None]
            else:
                jumps = 3.0 ** np.arange(int(np.log(np.abs(theta[element]).max() + 1) / np.log(3)) + 3)
                values = np.clip(
                    theta[element] + np.r_[-jumps, jumps][:, None], lower[element], upper[element]
                )
            moved = over_grid(
                fitter,
                batch,
                rows[going],
                theta,
                space.among(going),
                np.array([element]),
                values[None],
                screen,
            )
            fits.improve(moved, going)
        going = going[fits.value[going] < before - 1e-9]
    fits.converged[going] = False
    return fits


def product(axes: list[Floats]) -> Floats:
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])[..., None]


def grids_over(space: Space, positions: Indices) -> list[Floats]:
    """Grids (positions, points, 1) between the limits of those elements, from coarse to fine."""

    def axis(low: float, high: float, points: int) -> Floats:
        # Over decades, a feature is as likely to be narrow in proportion as narrow outright.
        if low > 0 and high > 30 * low:
            return np.sort(
                np.r_[np.geomspace(low, high, points // 2), np.linspace(low, high, points // 2 + 2)[1:-1]]
            )
        return np.linspace(low, high, points)

    limits = list(zip(space.lower.min(axis=1)[positions], space.upper.max(axis=1)[positions], strict=True))
    sizes = GRID_POINTS[min(len(positions), 3) - 1] if len(positions) else ()
    grids = [product([axis(*pair, n) for pair in limits]) for n in sizes if n ** len(limits) <= 20_000]
    return grids or ([product([axis(*pair, 2) for pair in limits[:12]])] if 0 < len(limits) <= 12 else [])


def search_positions(model: Model, space: Space) -> Indices:
    """Continuous parameters with two limits that no gradient leads to their maximum.

    They act in steps or, like a peak's position, lose their effect when another parameter is zero.
    """
    size = model.layout.ordinary
    found = np.zeros(size, bool)
    if not len(wanted := searchable(model, space, ~found)):
        return wanted
    wanted = wanted[~constrained(model)[wanted]]
    if model.has_latent and (mixed := Likelihood(model).mixed):
        # Such as correlations, which `Descent.past_idle` looks after.
        wanted = wanted[~model.layout.mask(mixed.predictor.spreads - set(stepwise(model)))[wanted]]
        if not len(wanted):
            return wanted
    may_vanish = (model.lower <= 0) & (model.upper >= 0)
    blocks = [b for b in model.layout.blocks if len(wanted) and not b.latent and may_vanish[b.span].all()]
    for block in suspects(model, blocks, wanted):
        found |= dropped_without(model, [block])[:size]
    return searchable(model, space, found | model.layout.mask(stepwise(model))[:size])


def dropped_without(model: Model, blocks: list[Block]) -> Flags:
    return fixing(model, model.layout.mask([block.name for block in blocks]), 0.0).dropped


def suspects(model: Model, blocks: list[Block], elements: Indices) -> list[Block]:
    """The blocks at whose zero one of the elements may lose its effect, by group testing (Dorfman 1943).

    They are set to zero together, by each binary digit of their places, which parts any two of them.
    """
    digits = len(blocks).bit_length()
    if len(blocks) <= 4 * digits:
        return blocks
    possible = np.ones((len(blocks), len(elements)), bool)
    for digit, side in itertools.product(range(digits), (0, 1)):
        chosen = (np.arange(len(blocks)) >> digit) % 2 == side
        group = list(itertools.compress(blocks, chosen))
        is_zeroed = model.layout.mask([block.name for block in group])
        possible[chosen] &= (dropped_without(model, group) | is_zeroed)[elements]
    # A block's own elements are zero whenever it is.
    possible &= [~model.layout.mask([block.name])[elements] for block in blocks]
    return [blocks[place] for place in np.flatnonzero(possible.any(axis=1))]


def searchable(model: Model, space: Space, chosen: Flags) -> Indices:
    limited = np.asarray(np.isfinite(space.upper - space.lower).all(axis=1))
    return np.flatnonzero(chosen & limited & space.free & ~model.layout.integer[: len(limited)])
