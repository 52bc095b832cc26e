"""Proposals for a statistic that does not change with the data's location and scale, in normal mixed models.

A toy from an alternative keeps only the direction of its residuals, and takes a location and a scale from the
null. Its weight is a ratio of the densities of that direction. Otherwise few toys of a large variance would
have a mean and a size that the null allows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth
from scipy.special import logsumexp

from inference.arrays import Floats
from inference.fit.local.fitter import Space
from inference.frequentist.statistics.base import Statistic
from inference.likelihood.likelihood import Likelihood
from inference.model.latent.closed_form import ByCrossProducts, Forms
from inference.model.latent.elimination import inverse_factors
from inference.model.latent.mixed import Members, dot
from inference.model.simulate import Batch, Simulator, size_of

# Invariance is tried on this many toys. Most of their statistics must stay this close, as their fits allow.
TRIAL_TOYS, UNCHANGED = 32, 1e-3


@dataclass(frozen=True)
class Invariance:
    mixed: ByCrossProducts
    # The null.
    theta: Floats
    # Columns: the changes of the mean's coefficients that leave the statistic as it is.
    shifts: Floats
    has_scale: bool

    @property
    def dimensions(self) -> int:
        """Of the residuals."""
        return len(self.mixed.fixed.scale) - len(self.shifts.T)

    def whitened(self, forms: Forms) -> Floats:
        """(thetas, shifts, columns): the shifts, made orthonormal under each V^-1."""
        return np.asarray(inverse_factors(self.shifts.T @ forms.gram @ self.shifts) @ self.shifts.T)

    def moved(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """The toys with a location and a scale that are drawn from the null."""
        fixed, (null,) = self.mixed.fixed, self.mixed.forms(self.theta[:, None], batch)
        (shifts,) = self.whitened(null)
        location, matrix = shifts @ null.pulls[0], fixed.scale[:, None] * fixed.matrix
        mean, columns = fixed.offset[:, None] + matrix @ null.coefficients[0], matrix @ shifts.T
        residuals = self.mixed.observed(batch) - mean - columns @ location
        if self.has_scale:
            squares = null.squares[0] - dot(location, location)
            residuals *= np.sqrt(rng.chisquare(self.dimensions, size_of(batch)) / squares)
        return self.mixed.as_batch(mean + columns @ rng.standard_normal(location.shape) + residuals)

    def log_kernels(self, batch: Batch, thetas: Floats) -> Floats:
        """(thetas, toys): the log density of each toy's direction, less a term of the toy alone."""
        (null,), found = self.mixed.forms(self.theta[:, None], batch), []
        for forms in self.mixed.forms(thetas, batch):
            shifts, offset = self.whitened(forms), forms.coefficients - null.coefficients
            location = shifts @ forms.pulls
            squares = forms.squares - np.einsum("tsn,tsn->tn", location, location)
            value = -squares / 2
            if self.has_scale:
                # Products under V^-1, without the shifts, of this mean and the toy, less the null's mean.
                offset = (offset - shifts.mT @ shifts @ forms.gram @ offset).mT
                own = (offset @ forms.gram @ offset.mT)[:, 0]
                shared = (offset @ forms.pulls)[:, 0] + own
                length = np.sqrt(squares + 2 * shared - own)
                value = self.log_radial(shared / length) - self.dimensions * np.log(length) - own / 2
            found.append(value - forms.constant + np.linalg.slogdet(shifts @ self.shifts)[1][:, None])
        return np.asarray(np.nan_to_num(np.vstack(found), nan=-np.inf))

    def log_radial(self, b: Floats) -> Floats:
        """Ln of the integral of c^(k - 1) exp(b c - c^2 / 2) over c > 0, for k dimensions."""
        k = self.dimensions
        root = np.sqrt(b * b + 4 * k)
        peak = np.where(b > 0, (root + b) / 2, 2 * k / (root - b))
        bend = peak * peak + k
        laplace = k * np.log(peak) + peak * (b - peak / 2) - np.log(bend) / 2
        return np.asarray(laplace + np.interp(k / bend, *self.corrections))

    @cached_property
    def corrections(self) -> tuple[Floats, Floats]:
        """To Laplace's method in ln c, by k over the curvature. They are from the trapezoid rule."""
        k, shares = self.dimensions, np.linspace(1e-6, 1, 65)
        bend = k / shares
        steps = np.arange(-30, 10, 0.2)[:, None] / np.sqrt(bend)
        logs = k * (steps - np.expm1(steps)) - (bend - k) * np.expm1(steps) ** 2 / 2
        return shares, logsumexp(logs, axis=0)


def invariance_of(
    likelihood: Likelihood, statistic: Statistic, theta: Floats, null: Space, rng: np.random.Generator
) -> Invariance | None:
    """Found by trial. The weights are right for any statistic, so a wrong guess would only waste toys."""
    if not isinstance(mixed := likelihood.mixed, ByCrossProducts):
        return None
    toys = Simulator(likelihood.model, theta).draw(rng, TRIAL_TOYS)
    slopes = mixed.natural(Members(theta[:, None], toys, np.zeros(1, int)), np.eye(len(theta)))[1][..., 0]
    spreads, means = np.split(slopes[:, null.free], [len(mixed.predictor.design.loadings) + 1])
    means = means[:, ~spreads.any(axis=0) & means.any(axis=0)]
    shifts = orth(means / np.linalg.norm(means, axis=0)) if means.size else means[:, :0]
    values = statistic(toys).values
    for has_scale in (True, False) if shifts.size else (True,):
        found = Invariance(mixed, theta, shifts, has_scale)
        if found.dimensions:
            changes = np.abs(statistic(found.moved(toys, rng)).values - values)
            if np.mean(changes < UNCHANGED) > 0.9:
                return found
    return None
