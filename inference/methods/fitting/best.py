"""The global maximum for one data set: many dispersed starts in one batch, the best of them polished."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inference.arrays import Floats, Indices
from inference.errors import OutputFailed
from inference.methods.fitting.fitter import FINE_TOLERANCE, Fits, Fitter, Space
from inference.methods.fitting.scan import over_integers
from inference.methods.fitting.starts import candidates
from inference.methods.fitting.surface import Likelihood, Surface
from inference.model.formulas import DataSet
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of
from inference.numerics.whitening import Root, root_of

# Numbers handled in scoring the candidates, which sets how many there are.
SEARCH_WORK = 20_000_000
# Maxima further below the best than this, in log likelihood, are forgotten.
FORGOTTEN = 15.0
MOST_MODES = 8
TIE = 1e-6


class Impossible(OutputFailed):
    """No parameter value allows the data."""


@dataclass(frozen=True, eq=False)
class Best:
    # Ready for toys like these data.
    fitter: Fitter
    batch: Batch
    space: Space
    # Separate maxima, the highest first.
    modes: Fits
    # Something that the user should know about the maximum.
    caution: str = ""

    @property
    def theta(self) -> Floats:
        return self.modes.theta[:, 0]

    @property
    def value(self) -> float:
        return float(self.modes.value[0])

    @property
    def log_likelihood(self) -> float:
        """With all constants, and without any prior."""
        likelihood = self.fitter.likelihood
        if likelihood.marginal is None:
            return likelihood.model.log_likelihood(self.theta, {n: v[0] for n, v in self.batch.items()})
        if likelihood.prior is None:
            return -self.value
        return float(likelihood.log_kernels(self.batch, self.theta[:, None])[0, 0])


def space_of(model: Model, prior: Any = None) -> Space:
    """A parameter that only a prior reads is free too, when there is one."""
    size, idle = (
        model.layout.ordinary,
        model.dropped if prior is None else model.dropped & ~np.asarray(prior.varies),
    )
    lower, upper = (np.where(idle, model.example, end)[:size, None] for end in (model.lower, model.upper))
    return Space(lower, upper)


def best_fit(
    model: Model, prior: Any = None, data: DataSet | None = None, hints: Floats | None = None
) -> Best:
    """`hints` are further starts, shaped (parameters, starts). Raises OutputFailed if there is no maximum."""
    model = model if data is None else replace(model, data=data)
    search = Search(Fitter(Likelihood(model, prior), 1e-7), batch_of(model.data), space_of(model, prior))
    fits = search.explore(hints)
    return search.settle(fits)


@dataclass(frozen=True)
class Search:
    fitter: Fitter
    batch: Batch
    space: Space

    @property
    def model(self) -> Model:
        return self.fitter.likelihood.model

    def fit(self, starts: Floats, steps: int | None = None, quorum: float = 1.0) -> Fits:
        return self.fitter.fit(self.batch, starts, self.space, same(starts.shape[1]), steps, quorum)

    def values(self, thetas: Floats) -> Floats:
        likelihood = self.fitter.likelihood
        if likelihood.marginal is not None and likelihood.prior is None:
            # Only here do derivatives cost more than compiling a program without them.
            return -likelihood.log_kernels(self.batch, thetas)[:, 0]
        surface = Surface(likelihood, self.batch, same(thetas.shape[1]))
        curvature = "scoring" if self.fitter.likelihood.can_score else "hessian"
        values = surface.objective(curvature)(thetas, np.arange(thetas.shape[1]))[0]
        return np.where(np.isnan(values), np.inf, values)

    def guesses(self, rng: np.random.Generator, count: int) -> Floats:
        return candidates(self.model, rng, count).T[: self.fitter.likelihood.size]

    def explore(self, hints: Floats | None) -> Fits:
        """Local maxima from many starts. The first comes from the user's own."""
        likelihood, rng = self.fitter.likelihood, np.random.default_rng(0)
        work = likelihood.work(self.batch) * max(1, likelihood.size / 16)
        count = int(np.clip(SEARCH_WORK / work, 24, 512))
        if not self.space.free.any():
            return self.fit(self.space.lower, steps=0)
        found: list[Fits] = []
        for attempt in range(8):
            starts = self.promising(rng, count * (4 if attempt else 1), first=not attempt)
            if hints is not None and not attempt:
                starts = np.hstack([starts, hints])
            found.append(self.fit(starts, steps=100, quorum=0.5))
            fits = Fits.joined(found)
            agreeing = fits.converged & (fits.value < fits.value.min() + 1e-3)
            # A maximum that few starts reach hints at others that none did.
            if agreeing.sum() >= min(4, starts.shape[1] // 2 + 1) or (
                attempt >= 2 and np.isfinite(fits.value).any()
            ):
                return fits
        raise Impossible(
            "No parameter values were found at which the data are possible. "
            "Check the model and the limits, or give each parameter a `start`."
        )

    def promising(self, rng: np.random.Generator, count: int, first: bool) -> Floats:
        """The best candidates, a few of them improved, and as many again that are merely possible."""
        thetas = self.guesses(rng, count)
        values = self.values(thetas)
        wanted = max(2, count // 20)
        ranked = np.argsort(values[1:], kind="stable") + 1
        possible = np.flatnonzero(np.isfinite(values))
        others = rng.permutation(np.setdiff1d(possible, ranked[:wanted]))[: wanted - 1]
        hinted = ~np.isnan(self.model.start[: len(thetas)])
        leaders = thetas[:, [0, *ranked[: wanted // 4]]]
        improved = self.by_coordinates(leaders, rng, min(count, 48), hinted)
        return np.hstack([improved[:, 0 if first else 1 :], thetas[:, ranked[:wanted]], thetas[:, others]])

    def by_coordinates(self, thetas: Floats, rng: np.random.Generator, tries: int, kept: Any) -> Floats:
        """Tries other values, and other orders of magnitude, for one parameter at a time."""
        blocks = [
            b for b in self.model.layout.blocks if not b.latent and (self.space.free & ~kept)[b.span].any()
        ]
        size, count = thetas.shape
        guesses = self.guesses(rng, tries)
        factors = 10.0 ** np.resize(
            [0, 1, -1, 2, -2, 4, -4, 7, -7, 11, -11, 16, -16, 22, -22, 29, -29], tries // 3 + 1
        )
        for block in blocks[:24]:
            trials = np.repeat(thetas[:, None], tries + len(factors), axis=1)
            trials[block.span, : len(factors)] *= 1 if block.integer else factors[:, None]
            trials[block.span, len(factors) :] = guesses[block.span, :, None]
            trials = np.clip(trials.reshape(size, -1), self.space.lower, self.space.upper)
            values = self.values(trials).reshape(-1, count)
            # A gain too small to matter would only send a parameter to where it has no effect.
            values[0] -= 0.5
            thetas = trials[:, values.argmin(axis=0) * count + np.arange(count)]
        return thetas

    def settle(self, fits: Fits) -> Best:
        order = np.argsort(fits.value, kind="stable")
        hinted = [0] if not np.isnan(self.model.start).all() and np.isfinite(fits.value[0]) else []
        unfinished = order[:6][~fits.converged[order[:6]]]
        if len(slow := np.union1d(unfinished, [i for i in hinted if not fits.converged[i]]).astype(int)):
            fits.put(slow, self.fit(fits.theta[:, slow], steps=1500, quorum=0.6))
        fits = self.distinct(fits, hinted)
        if not np.isfinite(fits.value[0]):
            raise Impossible("The data are impossible at the parameter values that are fixed.")
        search = self.conditioned(fits.theta[:, 0])
        fits = search.polished(fits)
        search = self.conditioned(fits.theta[:, 0])
        if search.fitter.root is not None:
            fits = search.polished(fits)
        fits, caution = search.without_runaways(search.distinct(fits, [0]))
        return Best(replace(search.fitter, tolerance=Fitter.tolerance), self.batch, self.space, fits, caution)

    def polished(self, fits: Fits) -> Fits:
        fitter = replace(self.fitter, tolerance=FINE_TOLERANCE)
        rows = same(len(fits.value))
        fits = over_integers(
            fitter, self.batch, rows, fitter.fit(self.batch, fits.theta, self.space, rows), self.space
        )
        # Scoring closes in slowly, and cannot tell a saddle from a maximum.
        space = self.space.holding(fitter.likelihood.integer, fits.theta[fitter.likelihood.integer])
        descent, x = fitter.descent(Surface(fitter.likelihood, self.batch, rows), fits.theta, space)
        found = descent.newton(x, tolerance=1e-17, steps=12)
        found.converged = found.remaining < 1e-8
        found = descent.retry(found, x) if fits.converged.all() else found
        theta = np.clip(descent.surface.theta(found.x), space.lower, space.upper)
        better = np.flatnonzero(found.converged & (found.estimate < fits.value + TIE))
        rough = found.stuck & (found.remaining > 1e-8) | fits.stuck
        fits.put(better, Fits(theta, found.estimate, found.converged, rough).pick(better))
        return fits

    def root_at(self, theta: Floats) -> Root:
        return root_at(
            self.fitter.likelihood, self.batch, theta, self.space.free & ~self.fitter.likelihood.integer
        )

    def conditioned(self, theta: Floats) -> "Search":
        root = self.root_at(theta)
        return (
            replace(self, fitter=replace(self.fitter, root=root, centre=theta))
            if root.ill_conditioned
            else self
        )

    def distinct(self, fits: Fits, preferred: list[int]) -> Fits:
        """One fit for each separate maximum. Of equal ones, the user's own start or the most positive leads."""
        lowest = fits.value.min()
        tied = fits.value < lowest + TIE + 1e-12 * abs(lowest)
        keys = ((fits.theta < 0).sum(axis=0), ~np.isin(np.arange(len(tied)), preferred), ~fits.converged)
        order = np.lexsort((fits.value, *keys, np.where(tied, lowest, fits.value)))
        best_finished = fits.value[fits.converged].min(initial=np.inf)
        order = [
            i
            for i in order
            if i == order[0] or (fits.converged[i] and fits.value[i] < best_finished + FORGOTTEN)
        ]
        kept: list[int] = []
        while order and len(kept) < MOST_MODES:
            kept.append(leader := order.pop(0))
            if order:
                between = [
                    (1 - share) * fits.theta[:, [leader]] + share * fits.theta[:, order]
                    for share in (0.5, 0.15)
                ]
                values = self.values(np.hstack(between)).reshape(2, -1).max(axis=0)
                order = [i for i, value in zip(order, values, strict=True) if value > fits.value[i] + 1e-2]
        return fits.pick(np.array(kept))

    def without_runaways(self, fits: Fits) -> tuple[Fits, str]:
        """Fails where the likelihood has no maximum, unless that is only a mixture's spike on one point."""
        sound = fits.converged & np.array([not collapsed(self.model, theta) for theta in fits.theta.T])
        if sound[0]:
            return fits.pick(np.flatnonzero(sound)), ""
        theta = fits.theta[:, 0]
        names = [n for n, free in zip(self.model.layout.names, self.space.free, strict=False) if free]
        near = np.minimum(theta - self.space.lower[:, 0], self.space.upper[:, 0] - theta)[self.space.free]
        where = ", ".join(
            f"{name} = {value:.4g}" for name, value in zip(names[:12], theta[self.space.free], strict=False)
        )
        culprit = (
            f" as `{names[near.argmin()]}` nears its limit" if near.min() < 1e-6 * np.abs(theta).max() else ""
        )
        if sound.any() and any(
            line.distribution.information() is None for line in self.model.evaluated(self.model.example)
        ):
            caution = f"The likelihood also rises without bound{culprit}; this is its highest proper maximum."
            return fits.pick(np.flatnonzero(sound)), caution
        raise OutputFailed(
            f"The likelihood has no maximum that could be found: it still rises{culprit}, at {where}. "
            "If the model can pass through every point, fix or limit its scatter."
        )


def fitter_at(model: Model, theta: Floats, toy: Batch, prior: Any = None) -> Fitter:
    """A fitter for toys like this one, which was drawn at theta."""
    search = Search(Fitter(Likelihood(model, prior)), toy, space_of(model, prior))
    return search.conditioned(theta).fitter


def same(count: int) -> Indices:
    """Rows that give every member the one data set."""
    return np.zeros(count, int)


def root_at(likelihood: Likelihood, batch: Batch, theta: Floats, free: Any) -> Root:
    kind = "scoring" if likelihood.can_score else "hessian"
    return root_of(lambda basis: curvature_at(likelihood, batch, theta, kind, basis), free)


def curvature_at(
    likelihood: Likelihood,
    batch: Batch,
    theta: Floats,
    kind: str,
    basis: Floats | None = None,
    push: float = 0.0,
) -> Floats:
    """Along the columns of the basis, if there is one."""
    surface = Surface(likelihood, batch, same(1), basis)
    curvature = surface.objective(kind, push, on_theta=True)(theta[:, None], same(1))[2][..., 0]
    return (curvature + curvature.T) / 2


def collapsed(model: Model, theta: Floats) -> bool:
    """Whether a continuous distribution has shrunk to the rounding of its data."""
    if model.has_latent:
        return False
    for line in model.evaluated(theta):
        if not line.distribution.discrete and not line.distribution.event_ndim and np.size(line.x) < 100_000:
            with np.errstate(all="ignore"):
                if np.any(line.log_densities() + np.log(np.nanmax(np.abs(line.x)) * 2e-15 + 1e-140) > -1):
                    return True
    return False
