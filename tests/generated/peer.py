"""A study's right answers, found with SciPy from a log likelihood that owes nothing to ours."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import optimize, stats


@dataclass(frozen=True)
class Problem:
    """A study without outputs. Its parameters are in the order of `truth`; the first is the one tested."""

    study: dict
    truth: tuple
    # Takes each parameter as a column (points, 1), and gives the terms (points, rows), with all constants.
    terms: Callable
    # False if the curvature at the maximum gives no error, as at a kink or an edge.
    smooth: bool = True
    # Whether equally high maxima are the same model, as with a phase a whole turn on.
    repeats: bool = False
    # Further keys for the `estimate` output.
    fit: dict = field(default_factory=dict)

    @property
    def names(self):
        return list(self.study["parameters"])

    @cached_property
    def limits(self):
        given = [keys or {} for keys in self.study["parameters"].values()]
        return np.array([(keys.get("min", -np.inf), keys.get("max", np.inf)) for keys in given]).T

    @np.errstate(all="ignore")
    def log_likelihood(self, thetas):
        """For one point, or for points shaped (..., parameters)."""
        points = np.reshape(thetas, (-1, len(self.truth)))
        values = self.terms(*points.T[:, :, None]).sum(axis=1)
        inside = ((points >= self.limits[0]) & (points <= self.limits[1])).all(axis=1)
        return np.where(inside & (values < np.inf), values, -np.inf).reshape(np.shape(thetas)[:-1])


def unit_steps(problem, theta):
    """For each parameter, about the step that moves the log likelihood by 1 on its gentler side."""
    ladder = 10.0 ** np.arange(-12, 3, 0.5)[:, None] * np.where(theta == 0, 1, np.abs(theta))
    moved = theta + np.array([1, -1])[:, None, None, None] * ladder[:, :, None] * np.eye(len(theta))
    change = np.abs(problem.log_likelihood(moved) - problem.log_likelihood(theta)).min(axis=0)
    return ladder[(change > 1).argmax(axis=0) - 1, np.arange(len(theta))]


def climb(problem, start, axes):
    """The local maximum along the columns of `axes`, by Nelder and Mead's simplex."""
    size = axes.shape[1]
    if not size:
        return start
    found = optimize.minimize(
        lambda u: min(-problem.log_likelihood(start + axes @ u), 1e300),
        np.zeros(size),
        method="Nelder-Mead",
        options={"initial_simplex": np.eye(size + 1, size, -1), "xatol": 1e-3, "fatol": 1e-7},
    )
    return start + axes @ found.x


def whitening(problem, theta, axes, step):
    """Axes along which the curvature is 1, from central differences along the given ones; or None."""
    moves = step * axes.T
    corners = [theta + i * moves[:, None] + j * moves for i, j in ((1, 1), (1, -1), (-1, 1), (-1, -1))]
    with np.errstate(invalid="ignore"):
        curvature = np.tensordot([-1, 1, 1, -1], problem.log_likelihood(np.array(corners)), 1) / (4 * step**2)
    if not np.isfinite(curvature).all():
        return None
    values, vectors = np.linalg.eigh(curvature)
    return axes @ vectors / np.sqrt(values) if values[0] > 1e-9 else None


@dataclass(frozen=True)
class Maximum:
    problem: Problem
    theta: np.ndarray

    @classmethod
    def near(cls, problem, start):
        start = np.array(start, float)
        rough = cls(problem, climb(problem, start, np.diag(unit_steps(problem, start))))
        # A simplex stops short on a thin ridge.
        again = climb(problem, rough.theta, 0.01 * rough.directions)
        return cls(problem, again)

    @cached_property
    def value(self):
        return float(self.problem.log_likelihood(self.theta))

    @cached_property
    def axes(self):
        """A square root of the covariance; None unless two sizes of step agree on it."""
        found = [np.diag(unit_steps(self.problem, self.theta))]
        for step in (0.02, 0.01, 0.003) if self.problem.smooth else (1.0, 1.0):
            found.append(whitening(self.problem, self.theta, found[-1], step))
            if found[-1] is None:
                return None
        first, second = (np.linalg.norm(axes, axis=1) for axes in found[-2:])
        return (
            found[-1]
            if np.allclose(first, second, rtol=2e-3 if self.problem.smooth else 0.2, atol=0)
            else None
        )

    @property
    def directions(self):
        return np.diag(unit_steps(self.problem, self.theta)) if self.axes is None else self.axes

    @property
    def errors(self):
        return np.linalg.norm(self.directions, axis=1)

    @cached_property
    def is_ordinary(self):
        """Whether the likelihood is roughly a parabola, which falls by 4.5 at three errors."""
        if self.axes is None:
            return False
        moves = np.vstack([self.axes.T, self.axes @ self.axes.T / self.errors[:, None]])
        falls = self.value - self.problem.log_likelihood(self.theta + 3 * np.vstack([moves, -moves]))
        return bool(((falls > 1.5) & (falls < 80)).all())

    def statistic(self, value):
        """Twice the fall of the profile likelihood, with the first parameter held at that value."""
        covariance = self.axes @ self.axes.T
        slope = covariance[0] / covariance[0, 0]
        start = self.theta + slope * (value - self.theta[0])
        free = self.axes @ np.linalg.svd(self.axes[:1] / self.errors[0])[2][1:].T
        start[0], free[0] = value, 0
        return 2 * (self.value - float(self.problem.log_likelihood(climb(self.problem, start, free))))

    def posterior(self, centres, widths):
        """Means and sds under normal priors, as (2, parameters), and their errors.

        By importance sampling from scrambled Sobol points of Student's t, refitted after each round.
        """
        mean, root, found = self.theta, 2 * self.axes, []
        for seed in range(6):
            z = stats.t.ppf(stats.qmc.Sobol(len(centres), seed=seed).random(1024), 3)
            thetas = mean + z @ root.T
            logs = self.problem.log_likelihood(thetas) - self.value
            logs += (stats.norm.logpdf((thetas - centres) / widths) - stats.t.logpdf(z, 3)).sum(axis=1)
            weights = np.exp(logs) / np.exp(logs).sum()
            mean = mean + root @ (weights @ z)
            root = root @ np.linalg.cholesky(np.atleast_2d(np.cov(z.T, aweights=weights, ddof=0)))
            found.append([mean, np.linalg.norm(root, axis=1)])
            root = 1.5 * root
        return np.mean(found[1:], axis=0), stats.sem(found[1:], axis=0)
