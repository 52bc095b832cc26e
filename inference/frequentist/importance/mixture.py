"""Toys from a mixture of parameter values, with the weights that turn them into toys of any one part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.values import log_kernel_table
from inference.model.simulate import Batch, Simulator, joined
from inference.verdicts import Verdict

# The null is one of the parts, which bounds every weight (Hesterberg 1995).
NULL_SHARE = 0.1
# With up to this many parts, each keeps its own tables for drawing.
FEW_PARTS = 4
GAPS = Verdict(
    "imprecise",
    "The tail is too thin for the weighted toys to cover it, so its probability may be far too small here.",
    "gaps",
)


@dataclass(frozen=True)
class ProposalMixture:
    likelihood: Likelihood
    # One column for each part.
    thetas: Floats
    shares: Floats
    # Whether some of the tail may lie between the parts, where no toy will show it.
    has_gaps: bool = False
    # Where no gaps were found, the share of the tail that they may still hold.
    unseen: float = 0.0

    @property
    def verdict(self) -> Verdict:
        return GAPS if self.has_gaps else Verdict()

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
        return batch, self.log_weights(log_kernel_table(self.likelihood, batch, self.thetas))

    def log_weights(self, kernels: Floats) -> Floats:
        return np.asarray(kernels - logsumexp(kernels + np.log(self.shares)[:, None], axis=0))

    def cost(self, batch: Batch) -> float:
        """The operations to weight one toy: a likelihood without derivatives for each part."""
        return len(self.shares) * (self.likelihood.work(batch) / max(self.likelihood.size, 1) + 20)

    def widened(self, thetas: Floats, share: float) -> "ProposalMixture":
        """With further parts, which divide that share among them. The first part keeps its own."""
        first, rest = self.shares[0], self.shares[1:]
        rest = rest * (1 - first - share) / rest.sum()
        added = np.full(thetas.shape[1], share / thetas.shape[1])
        return ProposalMixture(self.likelihood, np.hstack([self.thetas, thetas]), np.r_[first, rest, added])
