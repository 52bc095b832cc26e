"""What a fit sees of a model with latent parameters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inference.arrays import Array
from inference.model.formulas import DataSet, Formulas
from inference.model.latent import laplace, quadrature
from inference.model.latent.edges import Edge, find_edges, off_edges
from inference.model.latent.integrand import LatentIntegrand
from inference.model.latent.plan import LatentPlan, plan_of
from inference.model.latent.rules import MOST_NODES_IN_FIT, Ladder, ladder_for
from inference.model.model import Model
from inference.model.traced import jax


@dataclass(frozen=True)
class Marginal:
    """The marginal likelihood, as an argument of jitted functions. Equal plans share compiled code."""

    plan: LatentPlan
    edges: tuple[Edge, ...]
    arrays: dict[str, Any]
    # None for Laplace's method.
    ladder: Ladder | None

    @property
    def cost(self) -> float:
        """Roughly how many plain evaluations one of these takes."""
        plan = self.plan
        if plan.by_laplace:
            return 8.0 * (plan.slots + plan.shared + 1)
        nodes = min((4 if plan.all_normal else 24) ** plan.slots, MOST_NODES_IN_FIT)
        return float(4 * nodes * np.prod(plan.ranges))

    def rough(self) -> "Marginal":
        """With the smallest rule alone, to rank starting values. It shares this one's compiled code."""
        if self.ladder is None:
            return self
        return replace(self, ladder=self.ladder._replace(last=self.ladder.first))

    def integrand(self, formulas: Formulas, data: DataSet) -> LatentIntegrand:
        return LatentIntegrand(self.plan, self.arrays, formulas, data)

    def log_kernel(self, formulas: Formulas, theta: Array, data: DataSet) -> Array:
        """The log likelihood of the ordinary parameters, with all constants. It has two derivatives."""
        integrand = self.integrand(formulas, data)
        theta = off_edges(integrand, self.edges, theta)
        if self.ladder is None:
            return laplace.log_likelihood(integrand, theta)
        return quadrature.log_likelihood(integrand, self.ladder, theta)


jax.tree_util.register_dataclass(Marginal, data_fields=["arrays", "ladder"], meta_fields=["plan", "edges"])


def marginal_of(model: Model) -> Marginal:
    """Raises OutputFailed where the latent parameters cannot be integrated out."""
    plan, arrays = plan_of(model)
    ladder = None if plan.by_laplace else ladder_for(plan.slots, plan.rows, plan.heavy)
    return Marginal(plan, tuple(find_edges(model, plan)), arrays, ladder)


@jax.jit
def survey(
    marginal: Marginal, formulas: Formulas, theta: Array, data: DataSet
) -> tuple[Array, Any, Any, Any]:
    """The log likelihood, the latent values at the mode, the rule used or else Laplace's peak, and the
    mode's coordinates and integers.
    """
    integrand = marginal.integrand(formulas, data)
    theta = off_edges(integrand, marginal.edges, theta)
    if marginal.ladder is None:
        peak = laplace.peak_of(integrand, theta)
        value = laplace.approximation(integrand, theta, peak.z, peak.curvature)
        return value, integrand.joint(theta, peak.z).values, peak, (peak.z, None)
    logs, cases = quadrature.integrate(integrand, marginal.ladder, theta)
    joint = integrand.joint(theta, *quadrature.likeliest(cases))
    return logs.sum() + joint.log_constant, joint.values, cases.rule.max(), quadrature.likeliest(cases)
