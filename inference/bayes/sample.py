"""A posterior as weighted points, however they were found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.target import Target
from inference.model.model import Quantity
from inference.numerics.integration.marginal import MarginalDistribution
from inference.numerics.integration.modes import Peaks
from inference.numerics.sampling.diagnostics import Diagnostics
from inference.numerics.sampling.running import RunningSummary
from inference.numerics.sampling.state import normalised, resample
from inference.numerics.sampling.trace import ThinnedTrace, Trace
from inference.toys.streams import Streams
from inference.verdicts import Verdict

# Numbers worked on at once: 32 MB.
AT_ONCE = 4_000_000
# A shrunk effect has a spike beside its bump, so in a hierarchy only a dip to a tenth separates modes.
SHRINKAGE_DIP = np.log(10)


@dataclass(frozen=True)
class PosteriorRequest:
    """What is wanted of a posterior."""

    quantities: Sequence[Quantity] = ()
    via: str = "auto"
    ess: int = 4000
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    proposal: dict[str, str] | None = None
    # How many times as many draws the caller's own precision still needs.
    shortfall: Callable[["PosteriorSample"], float] | None = None
    # The share of the usual search and of the usual points, for the many posteriors of a simulation study.
    effort: float = 1.0
    # The threshold of Vehtari et al. (2021).
    r_hat: float = 1.01
    # Its share of the budget.
    share: float = 1.0
    # Through which a long run is saved and shared. None within work that is itself a block.
    streams: Streams | None = None
    # Whether only the quantities' values are read. A long run then keeps more of them, and no thetas.
    values_only: bool = False


@dataclass(frozen=True)
class Chains:
    # Its points are thetas.
    run: Trace
    # The draws in the target's coordinates.
    coordinates: ThinnedTrace
    # The thetas of the first few chains during the warm-up, shaped (iterations, chains, elements).
    warmup: Callable[[], Floats]
    # Of the quantities wanted, then of the other parameters.
    diagnostics: Diagnostics
    # Iterations from one draw of `run` to the next.
    thin: int
    # Of all the chains together.
    iterations: int
    divergences: int
    # Of every draw, where `run` holds only some. Its quantities are those of `diagnostics`.
    running: RunningSummary | None


class FaintModes(NamedTuple):
    # Each mode's share of the mass, by Laplace's method, and the (quantities, modes) values there.
    shares: Floats
    values: Floats


@dataclass(frozen=True)
class PosteriorSample:
    """A posterior as (points, elements) thetas with weights: draws, or the nodes of a quadrature.

    Draws come chain after chain, so that each stretch of them is an independent batch.
    """

    target: Target
    thetas: Floats
    weights: Floats
    # (quantities, points)
    values: Floats
    quantities: Sequence[Quantity]
    via: str
    procedure: str
    verdict: Verdict = field(default_factory=Verdict)
    # How many batches of equal length the points form; 0 if they hold no randomness.
    batches: int = 0
    chains: Chains | None = None
    separated: bool = False
    # The modes with too little mass for the points to weigh them.
    faint: FaintModes | None = None

    def effective(self, index: int) -> float:
        """The bulk ESS of that quantity; infinite for a quadrature."""
        if self.chains is None:
            return float(len(self.weights)) if self.batches else np.inf
        bulk = np.nan_to_num(self.chains.diagnostics.ess_bulk[index], nan=np.inf)
        return float(np.clip(bulk, 1, len(self.weights)))

    def marginal(self, index: int) -> MarginalDistribution:
        element = self.quantities[index].element
        ends = [] if element is None else [float(end[element]) for end in self.target.space.limits]
        return MarginalDistribution.of(self.values[index], self.weights, self.effective(index), *ends)

    def error_of_mean(self, values: Floats) -> float | None:
        """The Monte Carlo standard error of the mean of (points,) values, by batch means."""
        if not self.batches:
            return None
        return float(np.std(self.by_batch(values), ddof=1) / np.sqrt(self.batches))

    def by_batch(self, values: Floats) -> Floats:
        lengths = np.diff(self.firsts, append=len(self.weights))
        return np.asarray(np.add.reduceat(values, self.firsts, axis=-1) / lengths)

    @cached_property
    def firsts(self) -> Indices:
        return np.arange(self.batches) * len(self.weights) // self.batches

    def bootstrap(self, rng: np.random.Generator, count: int) -> Floats:
        """(count, points): factors on the weights that mimic other runs, by resampling the batches."""
        picks = rng.multinomial(self.batches, np.full(self.batches, 1 / self.batches), count)
        return np.repeat(1.0 * picks, np.diff(self.firsts, append=len(self.weights)), axis=1)

    def sample(self, rng: np.random.Generator, count: int) -> Indices:
        """The positions of that many points of equal weight."""
        return resample(self.weights, count, rng)

    def shape_verdict(self, marginal: MarginalDistribution) -> Verdict:
        """`multimodal` if the search found separate modes and this marginal shows them."""
        least = SHRINKAGE_DIP if self.target.space.shifted else 0.0
        if not self.separated or marginal.is_discrete or not (valleys := marginal.valleys(least)):
            return Verdict()
        shares = ", ".join(f"{share:.1%}" for share in np.diff([0, *valleys, 1])[:8])
        return Verdict("multimodal", f"The posterior has separate modes, which hold {shares} of it.")


def stretches(points: Floats) -> list[slice]:
    """Slices of the first axis, each of which is small enough to be copied freely."""
    length = max(1, AT_ONCE // max(points[:1].size, 1))
    return [slice(first, first + length) for first in range(0, len(points), length)]


def values_at(target: Target, quantities: Sequence[Quantity], thetas: Floats) -> Floats:
    """(quantities, points) values at (points, elements) thetas."""
    derived = [i for i, quantity in enumerate(quantities) if quantity.element is None]
    first = (quantities[0].element or 0) if quantities else 0
    if thetas.flags.f_contiguous and all(q.element == first + i for i, q in enumerate(quantities)):
        return thetas.T[first : first + len(quantities)]
    values = np.empty((len(quantities), len(thetas)))
    for i, quantity in enumerate(quantities):
        if quantity.element is not None:
            values[i] = thetas[:, quantity.element]
    if derived:
        formulas = target.model.values_of([quantities[i] for i in derived])
        for some in stretches(thetas):
            values[derived, some] = target.values(formulas, thetas[some]).T
    return values


def faint_modes(
    target: Target, peaks: Peaks, quantities: Sequence[Quantity], least: float
) -> FaintModes | None:
    """The modes with under the share `least` of the mass. None if there is none but the first peak."""
    shares = normalised(peaks.log_mass)
    if not (faint := shares < least)[1:].any():
        return None
    return FaintModes(shares[faint], values_at(target, quantities, target.thetas(peaks.x[faint])))
