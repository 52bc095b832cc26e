"""Intervals for the mean of new rows, and for a new observation, that count the errors of the parameters.

A linear model with normal errors has exact ones, from Student's t. In any other, each toy is refitted, and
gives (new value - its prediction) / (the error of that prediction), whose quantiles take the place of
Student's (Beran 1990; Hall and Maiti 2006). A value with limits is first taken to a log or logit scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from inference.arrays import Flags, Floats
from inference.fit.global_fit import FitResult
from inference.fit.probes import rise
from inference.fit.uncertainty import Uncertainty
from inference.frequentist.statistics.refits import Refits, least_squares_factor
from inference.frequentist.theory.pivots import LinearModel
from inference.model.model import with_idle_moved
from inference.model.predictive import Limits, Prediction, Predictive, tail_shares
from inference.model.simulate import Batch, Simulator, size_of
from inference.model.work import solver_work
from inference.toys.budget import Budget
from inference.toys.failures import failure_tally, failure_verdict
from inference.toys.loop import Totals, ToyLoop
from inference.toys.streams import Streams, Tally
from inference.verdicts import Verdict

# Of finite differences, in standard errors.
STEP = 1e-3
# For a mean with no closed form.
POINTS = 4096
# The operations for one value of a predictive distribution, and for a call that serves a single toy.
VALUE_COST, CALL_COST = 40, 1e5
# A probability of 0 or 1 has no logit.
NEAREST_END = 1e-15
# Fits on one ridge give a prediction to this share of its scatter, if it is determined.
ALIKE = 0.005
# The rises in a scale that are tried, in its errors or, where it has none, in its own units.
SCALES = np.geomspace(1e-9, 1e9, 256)


def exact_prediction(
    new: Predictive, linear: LinearModel, best: FitResult, levels: Sequence[float]
) -> Prediction:
    theta, moves = best.theta.copy(), np.zeros((linear.rank, len(best.theta)))
    moves[:, linear.elements] = linear.factor.T
    if linear.scale is not None:
        theta[linear.scale] *= least_squares_factor(linear.model, linear.rank + 1)
        moves *= theta[linear.scale]
    (mean, *moved), (variance, *_) = new.moments(np.vstack([theta, theta + moves]))
    squared = np.sum((np.reshape(moved, (-1, len(mean))) - mean) ** 2, axis=0)
    t = stdtrit(linear.residual or np.inf, tail_shares(levels))[..., None]
    return Prediction(
        mean, Limits(mean + t * np.sqrt(squared)), Limits(mean + t * np.sqrt(squared + variance))
    )


def undetermined(new: Predictive, theta: Floats, uncertainty: Uncertainty) -> Flags:
    """The rows whose prediction moves along a direction that the data leave open."""
    model, size = new.rows.model, len(uncertainty.unit)
    lost = np.zeros(len(new.rows.points), bool)
    if model.idle.any():
        for here, there in new.moments(np.vstack([theta, with_idle_moved(model, theta)])):
            lost |= np.abs(there - here) > 1e-12 * np.abs(here)
    if uncertainty.ridge is not None:
        lost |= varies_along(new, np.vstack([theta[:size], uncertainty.ridge.T]))
        uncertainty = replace(uncertainty, on_ridge=None)
    if not uncertainty.flat.size and not uncertainty.runaway.any():
        return lost
    steps = 1e-6 * np.maximum(np.abs(theta[:size]), uncertainty.unit) * model.free[:size]
    steps = np.where(theta[:size] + steps > model.upper[:size], -steps, steps)
    centre, *moved = new.moments(np.vstack([theta, theta + steps[:, None] * np.eye(size, len(theta))]))[0]
    return lost | uncertainty.undetermined((moved - centre).T / np.where(steps, steps, np.inf))


def varies_along(new: Predictive, thetas: Floats) -> Flags:
    """The rows whose mean or scatter differs between some fits that are as good as each other."""
    if new.rows.reads_latent:
        from inference.model.latent import modes

        thetas = np.array([modes(new.rows.model, theta) for theta in thetas])
    means, variances = new.moments(thetas, POINTS)
    scatters = np.sqrt(variances)
    scale = scatters.max(axis=0) if new.rows.is_observation else np.abs(means).max(axis=0)
    return np.asarray(np.ptp([means, scatters], axis=1).max(axis=0) > ALIKE * scale)


@dataclass(frozen=True)
class Link:
    """Takes the values between two limits to the whole line."""

    low: Floats
    high: Floats

    @cached_property
    def ends(self) -> int:
        return int(np.isfinite(self.low).all()) * (1 + int(np.isfinite(self.high).all()))

    def __call__(self, x: Floats) -> Floats:
        if self.ends == 2:
            return np.asarray(
                logit(np.clip((x - self.low) / (self.high - self.low), NEAREST_END, 1 - NEAREST_END))
            )
        return np.log(np.maximum(x - self.low, 1e-300)) if self.ends else x

    def inverse(self, y: Floats) -> Floats:
        if self.ends == 2:
            return np.asarray(self.low + (self.high - self.low) * expit(y))
        return self.low + np.exp(y) if self.ends else y

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Roughly, on the whole line. They are exact for a lognormal."""
        if self.ends == 2:
            return self(mean), variance * (1 / (mean - self.low) + 1 / (self.high - mean)) ** 2
        if not self.ends:
            return mean, variance
        squared = np.log1p(variance / (mean - self.low) ** 2)
        return self(mean) - squared / 2, squared


IDENTITY = Link(np.array(-np.inf), np.array(np.inf))


def off_zero(best: FitResult, factor: Floats) -> Floats:
    """The fit, with each poorly measured scale where it times the likelihood peaks (Chung et al. 2013).

    A variance of latent values is often fitted as 0, and toys drawn there would never show what it may be.
    """
    theta, space, errors = best.theta.copy(), best.space, np.linalg.norm(factor, axis=1)
    is_scale = (space.lower[:, 0] == 0) & np.isinf(space.upper[:, 0]) & space.free
    for element in np.flatnonzero(is_scale & ((errors == 0) | (5 * errors > theta))):
        thetas = best.theta[:, None].repeat(len(SCALES), axis=1)
        thetas[element] += SCALES * (errors[element] or 1.0)
        theta[element] = thetas[element, np.nanargmin(rise(best, thetas) - np.log(thetas[element]))]
    return theta


@dataclass
class CalibratedPrediction:
    streams: Streams
    new: Predictive
    best: FitResult
    # The fit, with latent values if the new rows read any; and a root of the covariance of the rest.
    theta: Floats
    factor: Floats
    # How toys find theirs.
    errors: str
    # The rows that the data do not determine, which must neither fail a toy nor ask for more.
    lost: Flags

    def __post_init__(self) -> None:
        self.model = self.new.rows.model
        self.truth = off_zero(self.best, self.factor) if self.model.has_latent else self.best.theta
        self.refits = Refits(self.model, (), np.c_[self.truth, self.best.modes.theta[:, 1:]])
        self.simulator = Simulator(self.model, self.truth)
        self.reads_latent = self.new.rows.reads_latent
        self.support = self.new.fixed_support(self.nearby(self.theta[None], self.factor[None], 1.0))
        self.mean_link = Link(*self.support)
        self.link = IDENTITY if self.new.is_discrete else self.mean_link

    def nearby(self, thetas: Floats, factors: Floats, step: float) -> Floats:
        """(count * (1 + directions), elements): each theta, and a step along each of its directions."""
        size = thetas.shape[1]
        moves = np.pad(np.nan_to_num(factors), ((0, 0), (0, size - factors.shape[1]), (1, 0))).swapaxes(1, 2)
        moved = (thetas[:, None] + step * moves).reshape(-1, size)
        return np.asarray(np.clip(moved, self.model.lower[:size], self.model.upper[:size]))

    def predicted(self, batch: Batch, thetas: Floats, factors: Floats, points: int | None = None) -> Floats:
        """(2, 2, count, rows): of the mean and of an observation, a centre and a width on its link."""
        moments = self.new.moments(self.with_modes(batch, self.nearby(thetas, factors, STEP)), points)
        mean, variance = moments.reshape(2, len(thetas), -1, len(self.new.rows.points))
        centre, squared = self.link.moments(mean, variance)

        def with_width(values: Floats, scatter: Floats | float) -> list[Floats]:
            return [values[:, 0], np.sqrt(np.sum((values - values[:, :1]) ** 2, axis=1) / STEP**2 + scatter)]

        # The error of a group's own effect has no cheap form, and grows with the scatter of its rows.
        own = (
            variance[:, 0] if self.new.rows.is_observation and not self.mean_link.ends else 1.0
        ) * self.reads_latent
        return np.array([with_width(self.mean_link(mean), own), with_width(centre, squared[:, 0])])

    def with_modes(self, batch: Batch, thetas: Floats) -> Floats:
        """Each data set has an equal run of the thetas, which gain its latent values if the rows read any."""
        if not self.reads_latent:
            return thetas
        from inference.model.latent import Members, modes_of_each

        rows = np.arange(size_of(batch)).repeat(len(thetas) // size_of(batch))
        return modes_of_each(self.model, self.best.fitter.likelihood.mixed, Members(thetas.T, batch, rows))

    def block(self, rng: np.random.Generator, count: int) -> Tally:
        batch, latent = self.simulator.draw_with_latent(rng, count)
        fits, truths = (
            self.refits.fit(batch),
            np.tile(np.r_[self.truth, self.theta[len(self.truth) :]], (count, 1)),
        )
        for name, values in latent.items() if self.reads_latent else ():
            truths[:, self.model.layout.positions[name]] = values.reshape(count, -1)
        factors = self.refits.factors(batch, fits, self.errors)
        centres, widths = self.predicted(batch, fits.theta.T, factors).swapaxes(0, 1)
        true = self.mean_link(self.new.moments(truths)[0]), self.link(self.new.draws(truths, rng))
        # A prediction that no parameter moves has only its rounding to miss by.
        is_hit = np.isclose(true, centres, rtol=1e-9 * (widths == 0), atol=0)
        pivots = np.where(is_hit | self.lost, 0.0, (true - centres) / widths).swapaxes(0, 1)
        failed = ~fits.converged | np.isnan(pivots).any(axis=(1, 2))
        return {"pivots": np.where(failed[:, None, None], np.nan, pivots), **failure_tally(failed)}

    def limits(self, totals: Totals, shares: Floats, fitted: Floats) -> list[Limits]:
        """A toy that failed counts in both tails. An error is a quarter of the span of 2 binomial errors."""
        pivots, margin = np.sort(totals["pivots"], axis=0), 2 * np.sqrt(shares * (1 - shares) / totals.toys)
        failed, found = int(totals["failed"]), []
        pivots = np.concatenate(
            [
                np.full_like(pivots[:1], -np.inf),
                pivots[: totals.toys - failed],
                np.full_like(pivots[:1], np.inf),
            ]
        )
        ranks = np.round(np.array([shares, shares - margin, shares + margin]) * (totals.toys + 1)) - [
            failed,
            0,
        ]
        quantiles = pivots[np.clip(ranks, 0, len(pivots) - 1).astype(int)]
        if self.model.is_discrete:
            # With few counts, large estimates get large errors, and the toys' quantiles fall short.
            sides = np.array([-1, 1])[:, None]
            quantiles[..., 0, :] = sides * np.maximum(
                sides * quantiles[..., 0, :], np.abs(ndtri(shares))[..., None]
            )
        for i, (link, (centre, width)) in enumerate(zip((self.mean_link, self.link), fitted, strict=True)):
            ends = link.inverse(centre + width * quantiles[..., i, :])
            value, low, high = np.clip(np.round(ends) if i and self.new.is_discrete else ends, *self.support)
            found.append(Limits(value, np.where(low == high, 0.0, (high - low) / 4)))
        return found

    def run(self, levels: Sequence[float], budget: Budget) -> Prediction:
        shares, at = tail_shares(levels), (self.best.batch, self.best.theta[None], self.factor[None])
        fitted = np.array([self.predicted(*at, POINTS)[0, :, 0], self.predicted(*at)[1, :, 0]])
        # Whole numbers cannot be made more precise than their steps.
        wanted = 1 + (self.new.rows.is_observation and not self.new.is_discrete)

        def excess(totals: Totals) -> float:
            each = self.limits(totals, shares, fitted)[:wanted]
            ratios = [errors / np.diff(values, axis=1) for values, errors in each if errors is not None]
            worst = np.nan_to_num(ratios, nan=0.0, posinf=np.inf)[..., ~self.lost].max(initial=0.0)
            return float(worst) / budget.precision

        values = (self.factor.shape[1] + 3) * len(self.new.rule(None)[1]) * len(self.new.rows.points)
        solves = (self.factor.shape[1] + 3) * solver_work(self.model)
        cost = self.refits.cost_with_errors + VALUE_COST * values + solves
        if self.reads_latent:
            likelihood = self.best.fitter.likelihood
            one = likelihood.cost(self.best.batch) + (0 if likelihood.mixed else CALL_COST)
            cost += (self.factor.shape[1] + 1) * one
        loop = ToyLoop(self.streams, "prediction", self.block, budget.at_cost(cost), kept=("pivots",))
        verdict = loop.until(excess, max(1000, 20 / shares.min()))
        verdict += failure_verdict(loop, float(np.sqrt(shares.min() / loop.toys)))
        if (loop.toys + 1) * shares.min() < 1:
            verdict += Verdict("imprecise", "There are too few toys for this level.")
        mean = np.where(
            self.new.has_mean(self.theta), self.new.moments(self.theta[None], POINTS)[0, 0], np.nan
        )
        of_mean, of_observation = self.limits(loop, shares, fitted)
        return Prediction(mean, of_mean, of_observation, verdict, loop.toys)
