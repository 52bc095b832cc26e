"""Rival maxima that differ in one constrained parameter, as a one-sided systematic gives.

Its effect has the same sign on both sides of its nominal value, so data that pull it one way would pull it
the other way too. The rival lies beside the fit, and the slopes there tell whether it is worth a fit.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.search.starts import constrained, measurements
from inference.likelihood.nll import BatchedNLL, same
from inference.model.constraints import constraints_of
from inference.model.formulas import DataSet
from inference.model.model import Model
from inference.model.simulate import Batch, rows_of
from inference.numerics.linear import times

# In widths of the constraint: a start nearer to the nominal value slides back.
LEAST_ACROSS = 0.6
# An effect is bent if its slopes on the two sides differ by this share of their sum, as 1 and 3 do.
BENT = 0.5
# In squared widths: data that say less than this about a direction do not pull along it measurably.
RIDGE = 0.003
# The rough gain may be short by this much log likelihood. On published workspaces, more finds no more.
MARGIN = 0.1
# In log likelihood: a forecast shows as much where the fit would only return to its own maximum.
LEAST_GAIN = 5e-3
ROUNDS = 3


@dataclass(frozen=True)
class Flips:
    """Pulls are in widths of the constraints, from the measured values."""

    # Those that are tried on their other side.
    elements: Indices
    # (2, elements, parameters): their pulls below and above the nominal value, as sums over a fit's pulls.
    # Without it, the two are taken to be opposite.
    transfer: Floats | None = None

    @classmethod
    def of_all(cls, model: Model) -> Self:
        return cls(np.flatnonzero(constrained(model)))

    @classmethod
    def of_bent(cls, fitter: Fitter, batch: Batch, theta: Floats, space: Space) -> Self:
        """For toys, which cannot try them all. The information is found one width to each side of each.

        The pulls of the straight parameters tell the data's residuals, which in turn tell any other pull.
        """
        likelihood = fitter.likelihood
        nominal, width = (values[: len(theta)] for values in measurements(likelihood.model))
        has_room = (nominal - width > space.lower[:, 0]) & (nominal + width < space.upper[:, 0])
        elements, steps = np.flatnonzero(has_room), np.diag(np.where(has_room, width, 0.0))[:, has_room]
        objective = BatchedNLL(likelihood, batch, same(len(elements))).objective(likelihood.leanest)
        if not len(elements):
            return cls(elements)

        def information(side: int) -> Floats:
            """(elements, elements): the data's own, each row with its element on that side."""
            points = np.where(has_room, nominal, theta)[:, None] + side * steps
            whole = times(objective(points, np.arange(len(elements)))[2], steps).T @ steps
            # Where the likelihood is 0 on one side, the other has no rival.
            return np.asarray(np.nan_to_num(whole - np.eye(len(elements)), posinf=0, neginf=0))

        below, above = information(-1), information(1)
        difference, total = (
            np.linalg.norm(m - np.diag(np.diag(m)), axis=1) for m in (above - below, above + below)
        )
        # Rows that are next to empty cannot show that an effect is straight.
        is_bent = (difference > BENT * total) | (total + RIDGE < BENT * np.diag(above + below))
        centre, data = np.where(has_room, nominal, theta), rows_of(batch, 0)
        for k in () if likelihood.model.has_latent else np.flatnonzero(is_bent):
            information_in_it = (above[k, k] + below[k, k]) / 2
            is_bent[k] = not moves_means_evenly(
                likelihood.model, data, centre, steps[:, k], information_in_it
            )
        straight = (above + below)[~is_bent][:, ~is_bent] / 2
        values, vectors = np.linalg.eigh((straight + straight.T) / 2)
        inverse = vectors * (values / (values**2 + RIDGE**2)) @ vectors.T
        both, bent = np.array([below, above]), np.flatnonzero(is_bent)
        rows, transfer = both[:, bent][..., ~is_bent], np.zeros((2, len(bent), len(theta)))
        transfer[..., elements[~is_bent]] = weights = rows @ inverse
        # The share of an effect that no straight parameter has is taken to pull the opposite way.
        own = both[:, bent, bent]
        unshared = (own - np.vecdot(weights, rows)) / (own + RIDGE)
        transfer[:, range(len(bent)), elements[bent]] = -np.clip(unshared, 0, 1)
        return cls(elements[bent], transfer)

    def starts(self, model: Model, batch: Batch, thetas: Floats) -> tuple[Floats, Flags]:
        """(elements, members) twice: a value on the other side, and whether a gain is likely there.

        On each side the data's log likelihood is taken to be linear, with the pull there as its slope.
        """
        nominal, width = (values[: len(thetas), None] for values in measurements(model))
        pulls = np.nan_to_num((thetas - constraints_of(model).measured_in(batch)[: len(thetas)]) / width)
        nominal, width, pull = nominal[self.elements], width[self.elements], pulls[self.elements]
        here = (thetas[self.elements] - nominal) / width
        side, measured, other = np.where(here < 0, -1.0, 1.0), here - pull, -pull
        if self.transfer is not None:
            below, above = self.transfer @ pulls
            other = np.where(side > 0, below, above)
        across = np.maximum(-side * (measured + other), LEAST_ACROSS)
        there = -side * across
        gain = other * there - (there - measured) ** 2 / 2 - (pull * here - pull**2 / 2)
        return nominal + there * width, gain > -MARGIN

    def improve(self, fits: Fits, fitter: Fitter, batch: Batch, rows: Indices, space: Space) -> None:
        """Takes each member's best flip, and then any that gains from there."""
        model, places = fitter.likelihood.model, np.flatnonzero(np.isfinite(fits.value))
        # Too few are tried to share a curvature.
        fitter = replace(fitter, shares_curvature=False)
        for _ in range(ROUNDS if len(self.elements) else 0):
            if not len(places):
                return
            values, may_gain = self.starts(model, rows_of(batch, rows[places]), fits.theta[:, places])
            own = space.among(places)
            is_inside = (values > own.lower[self.elements]) & (values < own.upper[self.elements])
            elements, some = np.nonzero(may_gain & is_inside)
            if not len(members := places[some]):
                return
            starts = fits.theta[:, members]
            starts[self.elements[elements], np.arange(len(members))] = values[elements, some]
            forecasts = fitter.fit(batch, starts, space.among(members), rows[members], steps=0).value
            hopeful = forecasts < fits.value[members] - LEAST_GAIN
            if not len(members := members[hopeful]):
                return
            rivals = fitter.fit(batch, starts[:, hopeful], space.among(members), rows[members], steps=25)
            order = np.argsort(rivals.ranks(), kind="stable")
            places, firsts = np.unique(members[order], return_index=True)
            gains = rivals.ranks()[order[firsts]] < fits.ranks()[places] - LEAST_GAIN
            fits.put(places := places[gains], rivals.pick(order[firsts][gains]))


@np.errstate(all="ignore")
def moves_means_evenly(model: Model, data: DataSet, theta: Floats, step: Floats, information: float) -> bool:
    """Whether a step of one width moves the rows' means much alike on both sides, and so has no rival.

    The means must hold most of the `information`. The constraint's own line moves by one on each side.
    """
    shifts = []
    for lines in zip(*(model.evaluated(theta + side * step, data) for side in (-1, 0, 1)), strict=True):
        means, variance = [line.distribution.mean() for line in lines], lines[1].distribution.variance()
        if variance is None or any(mean is None for mean in means):
            return False
        rows = np.broadcast_arrays(*(mean / np.sqrt(variance) for mean in means), lines[1].x)[:3]
        shifts.append(np.diff(rows, axis=0).reshape(2, -1))
    below, above = np.hstack(shifts)
    total = np.sum((above + below) ** 2) - 4
    return bool(total > 3 * information and np.sum((above - below) ** 2) < (BENT / 2) ** 2 * total)
