"""Adaptive quadrature in one or two dimensions, summed over slices such as the values of an integer.

Each slice is measured from its own peak, as z = sinh(t), and is cut into boxes of Gauss-Lobatto nodes.
A box is halved while its polynomial has not converged, or while there are signs of mass between its nodes.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product

import numpy as np
from numpy.polynomial import legendre

from inference.arrays import Floats, Indices
from inference.numerics.integration.modes import Columns, Peaks
from inference.numerics.sampling.state import Density, State, log_sum

ORDER = 9
NODES = np.concatenate([[-1], legendre.Legendre.basis(ORDER - 1).deriv().roots().real, [1]])
TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))
# The first boxes reach 1e15 widths from the peak.
EDGES = np.array([-35, -12, -5, -2.2, 0, 2.2, 5, 12, 35])
# Where the tolerance is this many times wider, fewer first boxes leave less to be done in all.
ROUGH, ROUGH_EDGES = 10, np.array([-35, -6, -2.2, 2.2, 6, 35])
# A ridge between nodes is bisected this often, out to t = 11, which is 30,000 widths from the peak.
BISECTIONS, FARTHEST_RIDGE = 16, 11.0
# By dimension: the relative error of the integral, and the points that summaries are made from.
TOLERANCE = {1: 1e-8, 2: 2e-5}
FINE_POINTS = {1: 60_000, 2: 200_000}
FIBONACCI = np.array([21, 34, 55, 89, 144, 233, 377, 610, 987, 1597, 2584, 4181, 6765, 10946, 17711, 28657])


@dataclass(frozen=True)
class Boxes(Columns):
    owner: Indices
    middle: Floats
    half: Floats
    # The log of the density in t, at each node.
    values: Floats
    log_mass: Floats
    # The log of the error that is put down to each axis.
    log_error: Floats


def fibonacci_lattice(rank: int) -> Floats:
    """(FIBONACCI[rank], 2) points that fill the unit square evenly, and each axis in equal steps."""
    count = FIBONACCI[rank]
    return np.asarray((np.arange(count)[:, None] * [1, FIBONACCI[rank - 1]] % count + 0.5) / count)


@cache
def to_coefficients(size: int) -> Floats:
    """From the values at a box's nodes to their Legendre series."""
    return TO_COEFFICIENTS if size == 1 else np.asarray(np.kron(TO_COEFFICIENTS, TO_COEFFICIENTS))


def by_rows(axes: list[Floats]) -> Floats:
    """From each axis's weights on its nodes to the weights on a box's nodes, point by point."""
    return axes[0] if len(axes) == 1 else (axes[0][:, :, None] * axes[1][:, None]).reshape(len(axes[0]), -1)


@lru_cache(maxsize=24)
def interpolation(rank: int, size: int) -> tuple[Floats, Floats, Floats]:
    """A Fibonacci lattice in a box, and its (points, nodes) weights by polynomials and by straight lines."""
    lattice = 2 * fibonacci_lattice(rank)[:, :size] - 1
    curved = by_rows([legendre.legvander(t, ORDER - 1) @ TO_COEFFICIENTS for t in lattice.T])
    straight = by_rows([np.stack([np.interp(t, NODES, hat) for hat in np.eye(ORDER)], 1) for t in lattice.T])
    return lattice, curved, straight


def roughness(values: Floats, size: int) -> Floats:
    """(boxes, axes): the size of the two highest Legendre coefficients along each axis."""
    terms = np.abs(values @ to_coefficients(size).T).reshape(-1, *[ORDER] * size)
    return np.stack(
        [np.moveaxis(terms, 1 + a, 1)[:, -2:].reshape(len(terms), -1).max(axis=1) for a in range(size)], 1
    )


class Cubature:
    """The integral of a density over its slices, as `log_integral` with its relative `error`.

    `seeds` are points of known density, each in the slice `owners`, that the nodes must not overlook.
    `leeway` multiplies the tolerance.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        density: Density,
        slices: Peaks,
        seeds: State,
        owners: Indices,
        most_points: int,
        leeway: float = 1.0,
    ) -> None:
        self.density, self.slices, self.size = density, slices, slices.factor.shape[-1]
        self.log_volume = np.linalg.slogdet(slices.factor)[1]
        self.top = slices.log_density.max()
        shift = (seeds.x - slices.x[owners])[:, None, : self.size]
        self.seeds = owners, np.arcsinh(shift @ np.linalg.inv(slices.factor)[owners])[:, 0], seeds.log_density
        edges = EDGES if leeway < ROUGH else ROUGH_EDGES
        cells = np.array(list(product(range(len(edges) - 1), repeat=self.size)))
        middle, half = (
            np.tile(a[cells] / 2, (len(slices.x), 1)) for a in (edges[1:] + edges[:-1], np.diff(edges))
        )
        boxes = self.measured(np.repeat(np.arange(len(slices.x)), len(cells)), middle, half)
        spent, tolerance = 0, leeway * TOLERANCE[self.size]
        while True:
            self.log_integral = float(log_sum(boxes.log_mass))
            errors = np.exp(np.minimum(boxes.log_error.max(axis=1) - self.log_integral, 100))
            self.error = float(errors.sum())
            # A box as thin as rounding cannot be halved.
            errors[boxes.half[np.arange(len(errors)), boxes.log_error.argmax(axis=1)] < 1e-13] = 0
            room = (most_points - spent) // (2 * ORDER**self.size)
            if not errors.sum() > tolerance or room < 1:
                break
            # The fewest boxes that leave under half of the tolerance in the rest.
            order = np.argsort(errors, kind="stable")
            left = np.cumsum(errors[order]) < max(tolerance / 2, 1e-3 * min(errors.sum(), 1))
            left[: max(len(order) - room, 0)] = True
            boxes = boxes.pick(order[left]).joined(self.halved(boxes.pick(order[~left])))
            spent += 2 * ORDER**self.size * int(np.sum(~left))
        self.boxes = boxes.pick(boxes.log_mass > self.log_integral - 500)

    def points(self, owner: Indices, t: Floats) -> Floats:
        return self.slices.pick(owner).offset(np.sinh(t))

    def halved(self, boxes: Boxes) -> Boxes:
        along = np.arange(self.size) == boxes.log_error.argmax(axis=1)[:, None]
        half = np.where(along, boxes.half / 2, boxes.half)
        middles = np.concatenate([boxes.middle - along * half, boxes.middle + along * half])
        return self.measured(np.tile(boxes.owner, 2), middles, np.tile(half, (2, 1)))

    def measured(self, owner: Indices, middle: Floats, half: Floats) -> Boxes:
        """Boxes with those (boxes, axes) centres and half-widths in t, with their masses and errors."""
        t = middle[:, None] + half[:, None] * np.array(list(product(NODES, repeat=self.size)))
        x = self.points(owner, t)
        flat, gradient = self.density(x.reshape(-1, x.shape[-1]))
        logs = flat.reshape(t.shape[:2])
        log_stretch = np.log(np.cosh(t)).sum(axis=-1) + self.log_volume[owner, None]
        values = logs + log_stretch
        top = np.where(np.isfinite(values.max(axis=1)), values.max(axis=1), 0.0)
        heights, log_size = np.exp(values - top[:, None]), np.log(2 * half).sum(axis=1)
        log_mass = np.log(heights @ to_coefficients(self.size)[0]) + top + log_size
        log_error = np.log(roughness(heights, self.size)) + (top + log_size)[:, None]
        slopes = gradient.reshape(x.shape)[..., : self.size] @ self.slices.factor[owner].mT
        unseen = np.maximum(self.ridges(owner, t, logs, slopes), self.missed_seeds(owner, middle, half, logs))
        unseen = np.minimum(unseen, self.top) + (log_stretch.min(axis=1) + log_size)[:, None]
        return Boxes(owner, middle, half, values, log_mass, np.maximum(log_error, unseen))

    def ridges(self, owner: Indices, t: Floats, logs: Floats, slopes: Floats) -> Floats:
        """For each axis, the height of any crest that crosses a box's edge well above the nodes beside it."""
        places = np.arange(ORDER**self.size).reshape([ORDER] * self.size)
        found = np.full((len(logs), self.size), -np.inf)
        for axis in range(self.size):
            lines = np.moveaxis(places, axis, -1).reshape(-1, ORDER)[:: ORDER - 1]
            pairs = np.stack([lines[:, :-1].ravel(), lines[:, 1:].ravel()], axis=1)
            rise, fall = np.moveaxis(slopes[:, pairs, axis] * [1, -1], -1, 0)
            boxes, which = np.nonzero((rise >= 0) & (fall >= 0) & (rise + fall > 0))
            ends = boxes[:, None], pairs[which]
            crest = self.crests(owner[boxes], axis, t[ends], logs[ends], slopes[ends][..., axis])
            np.maximum.at(found[:, axis], boxes, np.where(crest > logs[ends].max(axis=1) + 2, crest, -np.inf))
        return found

    def crests(self, owner: Indices, axis: int, t: Floats, logs: Floats, slopes: Floats) -> Floats:
        """Bisects each bracket until the parabolas from its two ends agree on the height between them."""
        found: Floats = logs.max(axis=1)
        left = np.arange(len(owner))
        for _ in range(BISECTIONS):
            reach = np.diff(np.sinh(t[left, :, axis])) / np.abs(slopes[left]).sum(axis=1, keepdims=True) / 2
            low, high = np.sort(logs[left] + slopes[left] ** 2 * reach).T
            settled = high - low < 0.5 + 0.1 * np.maximum(self.top - high, 0)
            found[left] = np.where(settled, low, logs[left].max(axis=1))
            # Beyond the reach of any ridge that matters, a bracket need not be followed.
            if not len(left := left[~settled & (np.abs(t[left]).min(axis=1).max(axis=1) < FARTHEST_RIDGE)]):
                break
            middle = t[left].mean(axis=1)
            value, gradient = self.density(self.points(owner[left], middle[:, None])[:, 0])
            slope = np.einsum("ni,ni->n", gradient[:, : self.size], self.slices.factor[owner[left], axis])
            side = np.where(slope == 0, logs[left].argmin(axis=1), slope < 0)
            t[left, side], logs[left, side], slopes[left, side] = middle, value, slope
        return found

    def missed_seeds(self, owner: Indices, middle: Floats, half: Floats, logs: Floats) -> Floats:
        """The height of any seed well above all of its box's nodes, put down to the longest axis."""
        owners, t, heights = self.seeds
        boxes, seeds = np.nonzero((owner[:, None] == owners) & (heights > logs.max(axis=1)[:, None] + 1))
        inside = np.all(np.abs(t[seeds] - middle[boxes]) <= half[boxes] * (1 + 1e-9), axis=1)
        found = np.full(len(owner), -np.inf)
        np.maximum.at(found, boxes[inside], heights[seeds[inside]])
        return np.where(half == half.max(axis=1, keepdims=True), found[:, None], -np.inf)

    @np.errstate(all="ignore")
    def fine(self, share: float = 1.0) -> tuple[Floats, Floats]:
        """Many more points, with log weights from the boxes' polynomials, so that quantiles are smooth."""
        boxes = self.boxes
        wanted = np.exp((boxes.log_mass - self.log_integral) / 2)
        wanted *= share * FINE_POINTS[self.size] / wanted.sum()
        ranks = np.clip(np.searchsorted(FIBONACCI, wanted), 1, len(FIBONACCI) - 1)
        parts = [self.filled(boxes.pick(ranks == rank), rank) for rank in np.unique(ranks)]
        x, log_weights = map(np.concatenate, zip(*parts, strict=True))
        return x[log_weights > -np.inf], log_weights[log_weights > -np.inf] - self.log_integral

    def filled(self, boxes: Boxes, rank: int) -> tuple[Floats, Floats]:
        """A Fibonacci lattice in each box, with log weights interpolated from its nodes."""
        lattice, curved, straight = interpolation(int(rank), self.size)
        top = boxes.values.max(axis=1, keepdims=True)
        logs = np.maximum(boxes.values - top, -1e100)
        # A tail is close to a polynomial only in its logarithm.
        by_logs = roughness(logs, self.size).max(axis=1) < 1e-3
        values = logs @ curved.T
        # Elsewhere, the ripples of a polynomial must not put mass where the nodes show none.
        rippled = np.log(np.maximum(np.exp(logs[~by_logs]) @ curved.T, 1e-300))
        values[~by_logs] = np.minimum(rippled, logs[~by_logs] @ straight.T + 3)
        values += top + np.log(2 * boxes.half).sum(axis=1, keepdims=True) - np.log(len(lattice))
        scaled = ~by_logs | (boxes.log_error.max(axis=1) < boxes.log_mass - 5)
        values += np.where(scaled, np.minimum(boxes.log_mass - log_sum(values), 5), 0.0)[:, None]
        x = self.points(boxes.owner, boxes.middle[:, None] + boxes.half[:, None] * lattice)
        return x.reshape(-1, x.shape[-1]), values.ravel()
