"""Toys from a mixture of parameter values, with the weights that turn them into toys of any one part."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.importance.invariance import Invariance
from inference.frequentist.importance.products import ProductTable
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.values import log_kernel_table, table_cost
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
    invariance: Invariance | None = None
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
        # A line that reads latent values is drawn by a compiled program, which wants one number of toys.
        if len(counts) <= FEW_PARTS and not self.likelihood.model.has_latent:
            parts = zip(self.simulators, rng.spawn(len(counts)), counts, strict=True)
            batch = joined([simulator.draw(own, n) for simulator, own, n in parts if n])
        else:
            batch = Simulator(self.likelihood.model, self.thetas.T.repeat(counts, axis=0)).draw(rng, count)
        batch = self.invariance.moved(batch, rng) if self.invariance else batch
        return batch, self.log_weights(self.log_kernels(batch))

    @cached_property
    def products(self) -> ProductTable | None:
        return None if self.invariance else ProductTable.of(self.likelihood.model, self.thetas)

    def log_kernels(self, batch: Batch) -> Floats:
        """(parts, toys), up to a term of the toy alone."""
        if self.products:
            return self.products(batch)
        if self.invariance:
            return self.invariance.log_kernels(batch, self.thetas)
        return log_kernel_table(self.likelihood, batch, self.thetas)

    def log_weights(self, kernels: Floats) -> Floats:
        relative = kernels - kernels.max(axis=0)
        return np.asarray(relative - np.log(self.shares @ np.exp(relative)))

    def cost(self, batch: Batch) -> float:
        """The operations to weight one toy: a likelihood without derivatives for each part."""
        each = self.products.operations if self.products else table_cost(self.likelihood, batch, self.thetas)
        return len(self.shares) * each

    def widened(self, thetas: Floats, added: Floats) -> "ProposalMixture":
        """With further parts, of those shares. The first part keeps its own."""
        first, rest = self.shares[0], self.shares[1:]
        rest = rest * (1 - first - added.sum()) / rest.sum()
        return replace(self, thetas=np.hstack([self.thetas, thetas]), shares=np.r_[first, rest, added])
