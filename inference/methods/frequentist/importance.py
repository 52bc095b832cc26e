"""Far tails by importance sampling: toys from a mixture of alternatives, weighted back to the null.

The null is one of the mixture's parts, which bounds every weight (Hesterberg 1995).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats, Indices
from inference.methods.fitting.fitter import Fitter, Space
from inference.methods.fitting.scan import product
from inference.methods.fitting.surface import Likelihood
from inference.methods.frequentist.statistics import LikelihoodRatio, Statistic
from inference.model.simulate import Batch, Simulator, joined, size_of

NULL_SHARE = 0.1
# With up to this many parts, each keeps its own tables for drawing.
FEW_PARTS = 4
MOST_PARTS = 256
TOYS_PER_PART = 8
ROUNDS = 5


@dataclass(frozen=True)
class Mixture:
    likelihood: Likelihood
    # One column for each part.
    thetas: Floats
    shares: Floats

    @cached_property
    def simulators(self) -> list[Simulator]:
        return [Simulator(self.likelihood.model, theta) for theta in self.thetas.T]

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
        """Toys, and (parts, toys): ln of the weights that make them toys of each part alone."""
        counts = rng.multinomial(count, self.shares)
        if len(counts) <= FEW_PARTS:
            parts = zip(self.simulators, rng.spawn(len(counts)), counts, strict=True)
            batch = joined([simulator.draw(own, n) for simulator, own, n in parts if n])
        else:
            batch = Simulator(self.likelihood.model, self.thetas.T.repeat(counts, axis=0)).draw(rng, count)
        kernels = self.likelihood.log_kernels(batch, self.thetas)
        return batch, kernels - logsumexp(kernels + np.log(self.shares)[:, None], axis=0)

    def cost(self, batch: Batch) -> float:
        return len(self.shares) * (self.likelihood.work(batch) / max(self.likelihood.size, 1) + 20)


@dataclass(frozen=True)
class Alternatives:
    """The family in which to look for data like those in the tail."""

    fitter: Fitter
    null: Space
    wider: Space
    # Parameters that have no effect under the null. Every value of theirs needs a part near it.
    positions: Indices

    def mixture(
        self, statistic: Statistic, theta: Floats, level: float, rng: np.random.Generator
    ) -> Mixture | None:
        """Parts that each give statistics around `level`; None if no such alternatives are found."""
        model = self.fitter.likelihood.model
        origins, directions = self.directions(theta, rng)
        if not directions.size:
            return None
        plain = statistic(Simulator(model, theta).draw(rng, 128)).values
        is_ratio = isinstance(statistic, LikelihoodRatio)
        base = 0.0 if is_ratio else float(np.median(plain))

        def height(values: Floats | float) -> Floats:
            rise = np.maximum(np.asarray(values) - base, 0)
            return np.asarray(np.sqrt(rise) if is_ratio else rise)

        lengths = np.full(directions.shape[1], max(float(np.sqrt(max(level, 1))), 1.0) if is_ratio else 3.0)
        each = max(TOYS_PER_PART, 128 // len(lengths))
        for taken in range(ROUNDS):
            thetas = self.allowed(theta, origins, directions * lengths)
            toys = Simulator(model, thetas.T.repeat(each, axis=0)).draw(rng, len(lengths) * each)
            scores = statistic(toys)
            reached = np.median(height(scores.values).reshape(len(lengths), -1), axis=1) / height(level)
            near = np.abs(reached - 1) * np.sqrt(max(level, 1) if is_ratio else 9) < 1.2
            if (
                (near.mean() > 0.9 and taken > 1)
                or (near.mean() > 0.9 and each == TOYS_PER_PART)
                or taken == ROUNDS - 1
            ):
                break
            lengths = lengths * np.clip(1 / np.nan_to_num(reached), 0.25, 3) ** (1 if is_ratio else 0.7)
            if each > TOYS_PER_PART and self.null.free.any():
                # The tail's toys look like the null in their nuisance parameters, so the parts' toys should too.
                fits = scores.null or self.fitter.fit(toys, theta[:, None], self.null)
                drift = np.median(fits.theta.reshape(len(theta), len(lengths), each), axis=2) - theta[:, None]
                origins = origins - drift * self.null.free[:, None]
        useful = reached > 0.5
        if not useful.any():
            return None
        shares = np.r_[NULL_SHARE, np.full(useful.sum(), (1 - NULL_SHARE) / useful.sum())]
        return Mixture(self.fitter.likelihood, np.hstack([theta[:, None], thetas[:, useful]]), shares)

    def directions(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Where the parts start from, and the moves from there that null toys make to gain one sigma."""
        freed = max(int((self.wider.free & ~self.null.free).sum()) - len(self.positions), 1)
        points = self.grid()
        per_point = max(1, min(2 if freed == 1 else 48 * (freed - 1), MOST_PARTS // points.shape[1]) // 2)
        tries = 8 if freed == 1 else max(8, 2 * per_point)
        batch = Simulator(self.fitter.likelihood.model, theta).draw(rng, tries * points.shape[1])
        where = points.repeat(tries, axis=1)
        null = self.fitter.fit(batch, theta[:, None], self.null)
        wider = self.fitter.fit(batch, null.theta, self.wider.holding(self.positions, where))
        gain = np.nan_to_num(2 * (null.value - wider.value), posinf=0.0) * wider.converged
        ranked = np.argsort(-gain.reshape(-1, tries), axis=1, kind="stable")[:, :per_point]
        chosen = (ranked + np.arange(0, size_of(batch), tries)[:, None]).ravel()
        chosen = chosen[gain[chosen] > 1e-3]
        origins = theta[:, None].repeat(len(chosen), axis=1)
        origins[self.positions] = where[:, chosen]
        moves = (wider.theta - null.theta)[:, chosen] / np.sqrt(gain[chosen])
        moves[self.positions] = 0.0
        mirrored = (
            (origins - 1e-3 * moves >= self.wider.lower) & (origins - 1e-3 * moves <= self.wider.upper)
        ).all(axis=0)
        return np.hstack([origins, origins[:, mirrored]]), np.hstack([moves, -moves[:, mirrored]])

    def grid(self) -> Floats:
        if not len(self.positions):
            return np.empty((0, 1))
        most = max(
            2, int((MOST_PARTS // 2 if len(self.positions) == 1 else MOST_PARTS) ** (1 / len(self.positions)))
        )
        axes = [np.linspace(self.wider.lower[e, 0], self.wider.upper[e, 0], most) for e in self.positions]
        integer = self.fitter.likelihood.integer
        return product(
            [np.unique(np.round(a)) if integer[e] else a for e, a in zip(self.positions, axes, strict=True)]
        )[..., 0]

    def allowed(self, theta: Floats, origins: Floats, moves: Floats) -> Floats:
        """The parts, drawn back towards theta where they would leave the model."""
        likelihood = self.fitter.likelihood
        toy = Simulator(likelihood.model, theta).draw(np.random.default_rng(0), 1)
        home = theta[:, None].repeat(origins.shape[1], axis=1)
        home[self.positions] = origins[self.positions]
        moves = origins + moves - home
        for _ in range(40):
            thetas = np.clip(home + moves, self.wider.lower, self.wider.upper)
            if not (outside := np.isinf(likelihood.log_kernels(toy, thetas)[:, 0])).any():
                return thetas
            moves = np.where(outside, 0.8 * moves, moves)
        return np.where(outside, home, thetas)
