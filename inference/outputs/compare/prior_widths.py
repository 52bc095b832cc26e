"""How a Bayes factor moves with the width of a prior, found by reweighting the posterior."""

from collections.abc import Iterator, Sequence

import numpy as np

from inference.arrays import Floats
from inference.bayes.evidence import Evidence
from inference.bayes.target import Target
from inference.model.model import Model
from inference.model.prior_draws import draw_prior
from inference.model.prior_terms import parents_of
from inference.model.priors import build_prior

# The factors by which a prior's width is multiplied.
FACTORS = np.logspace(-1.5, 1.5, 25)


def bayes_factor_curves(
    models: Sequence[Model], found: Sequence[Evidence], rng: np.random.Generator
) -> Iterator[tuple[str, Floats]]:
    """A label, and the log Bayes factor at each of FACTORS, for each prior that is stretched."""
    for model, own in zip(models[1:], found[1:], strict=True):
        log_factor = own.log_value - found[0].log_value
        # A wider prior under the first hypothesis moves the factor the other way.
        sides = (1, model, models[0], own), (-1, models[0], model, found[0])
        for sign, stretched, other, evidence in sides:
            for name, change in log_evidence_changes(stretched, other, evidence, rng):
                yield (
                    f"{model.name} over {models[0].name}: prior of {name} in {stretched.name}",
                    log_factor + sign * change,
                )


def log_evidence_changes(
    model: Model, other: Model, evidence: Evidence, rng: np.random.Generator
) -> Iterator[tuple[str, Floats]]:
    """For each prior that stands alone and that `other` lacks, the change of log evidence at each of FACTORS.

    The posterior's points are reweighted by the ratio of the stretched prior to the given one. It is NaN
    where one point would hold over 2% of the weight.
    """
    target, theirs = Target.of(model), build_prior(other)
    prior = target.prior
    names = [
        name
        for name in prior.names(prior.varies & ~prior.improper & ~prior.unnormalised & ~model.layout.integer)
        if name in model.priors and not parents_of(model, name)
        if name not in theirs.names(theirs.varies) or model.priors[name] != other.priors.get(name)
    ]
    if not names:
        return
    thetas, weights = evidence.posterior()
    thetas, weights = thetas[weights > 1e-12], weights[weights > 1e-12]
    for name in names[:3]:
        alone, span = build_prior(model, only=[name]), model.layout.positions[name]
        drawn = draw_prior(alone, rng, max(2000, 200_000 // len(thetas[0])), [name], thetas[0])[:, span]
        low, high, first, last = (end[span] for end in (model.lower, model.upper, *target.space.limits))
        pivot = np.where(np.isfinite(low) & (low == first) & np.isinf(high), low, np.median(drawn, axis=0))
        pivot = np.where(other.lower[span] == other.upper[span], other.lower[span], pivot)
        pivot = np.where(prior.varies[span], pivot, thetas[0, span])
        # Where the prior's own edge cuts the posterior, nothing is known of what lies beyond it.
        margin = 0.02 * np.ptp(drawn, axis=0)
        at_edge = (first > low) & (first != pivot) & (thetas[:, span] < first + margin)
        at_edge |= (last < high) & (last != pivot) & (thetas[:, span] > last - margin)
        base, curve = target.log_priors(alone, thetas), np.full(len(FACTORS), np.nan)
        for k, factor in enumerate(FACTORS):
            moved = thetas.copy()
            moved[:, span] = pivot + (thetas[:, span] - pivot) / factor
            ratios = weights * np.exp(target.log_priors(alone, moved) - base)
            inside = np.abs(np.clip(spread := pivot + (drawn - pivot) * factor, low, high) - spread) == 0
            kept = inside.mean(axis=0)[prior.varies[span]]
            is_past_edge = factor > 1 and weights @ at_edge.any(axis=1) >= 1e-3
            if ratios.max() < 0.02 * ratios.sum() and kept.min() > 0.05 and not is_past_edge:
                curve[k] = np.log(ratios.sum()) - np.log(factor * kept).sum()
        yield name, curve
