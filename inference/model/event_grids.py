"""Asimov events: the nodes of a quadrature rule, each weighted by the number of events expected there."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.polynomial.legendre import leggauss

from inference.arrays import Array, Floats
from inference.distributions.base import Distribution
from inference.distributions.batch import map_leaves
from inference.distributions.mixture import Extended, Mixture
from inference.errors import OutputFailed
from inference.model.formulas import ROW_WEIGHTS, DataSet
from inference.model.model import Model

# By the number of observables: the edges of panels at each component's quantiles, and those at even steps,
# which resolve a peak wherever a fit moves it. With two components there are 2,000 to 100,000 events.
EDGES = {1: (101, 500), 2: (17, 16), 3: (9, 2)}
NODES = 3
# In sigmas: the tails that are left out, and those that the even steps span.
OUTERMOST, SPANNED = 6.0, 3.0
# A rule that misses this much of the probability has met a jump or a pole.
MOST_MISSED = 0.01
# An event with a smaller share of the weight is left out.
NEGLIGIBLE = 1e-11
MOST_COUNTS = 3000


def components(distribution: Distribution) -> Iterator[Distribution]:
    """Those of no weight too, since a fit may give them some."""
    if isinstance(distribution, Mixture):
        for part in distribution.parts:
            yield from components(part)
    else:
        yield distribution


@np.errstate(all="ignore")
def rule_for(distribution: Distribution, observables: int) -> tuple[Floats, Floats]:
    """Values and their probabilities, each (nodes, rows of the distribution or 1)."""
    from scipy.special import ndtr

    def quantiles(sigmas: Floats) -> list[Floats]:
        return [part.quantile(ndtr(sigmas)[:, None]) for part in components(distribution)]

    count, even = EDGES[observables]
    spanned = np.hstack(quantiles(np.array([-SPANNED, SPANNED])))
    parts = [*quantiles(np.linspace(-OUTERMOST, OUTERMOST, count))]
    parts.append(np.linspace(spanned.min(), spanned.max(), even)[:, None])
    width = max(part.shape[1] for part in parts)
    edges = np.sort(np.vstack([np.broadcast_to(part, (len(part), width)) for part in parts]), axis=0)
    if distribution.discrete:
        steps: Floats
        x, steps = (
            np.arange(edges.min(), min(edges.max(), edges.min() + MOST_COUNTS) + 1)[:, None],
            np.ones(1),
        )
    else:
        (nodes, weights), half = leggauss(NODES), np.diff(edges, axis=0)[:, None] / 2
        x = (edges[:-1, None] + half * (1 + nodes[:, None])).reshape(-1, width)
        steps = (half * weights[:, None]).reshape(-1, width)
    shares = np.where(steps > 0, np.exp(distribution.log_density(x)) * steps, 0.0)
    return np.broadcast_to(x, shares.shape), shares


def weighted_events(model: Model, theta: Floats, names: Sequence[str], data: DataSet) -> dict[str, Array]:
    """For the observables of one `extended` line, that line first: their values, and their weights."""
    events: dict[str, Floats] = {}
    weights = np.ones(1)
    for name in names:
        distribution = model.distribution_of(name, theta, {**data, **events})
        if isinstance(distribution, Extended):
            if not (weights := np.ravel(distribution.mean_count())).any():
                return {key: np.full(1, np.nan) for key in names}
            distribution = distribution.one_event()
        # A `density` is read from its table, since an integral for each quantile would take minutes.
        x, shares = rule_for(map_leaves(distribution, lambda leaf, axes: leaf), len(names))
        if not np.abs(shares.sum(axis=0) - 1).mean() < MOST_MISSED:
            raise OutputFailed(f"No grid of events follows `{name}` at the truth. Count it in a `histogram`.")
        weights = weights * shares / shares.sum(axis=0)
        is_kept = weights > NEGLIGIBLE * weights.sum()
        events = {key: np.broadcast_to(v, weights.shape)[is_kept] for key, v in {**events, name: x}.items()}
        weights = weights[is_kept]
    return events | {name + ROW_WEIGHTS: weights for name in names}
