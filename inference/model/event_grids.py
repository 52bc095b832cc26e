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

# By the number of observables: the edges of panels at each component's quantiles, and those at even steps.
# With two components there are 2,000 to 100,000 events.
EDGES = {1: (101, 500), 2: (17, 16), 3: (9, 2)}
NODES = 3
# In sigmas: the tails that are left out, and those that the even steps span.
OUTERMOST, SPANNED = 6.0, 3.0
# A rule that misses this much of the probability has met a jump or a pole.
MOST_MISSED = 0.01
# An event with a smaller share of the weight is left out.
NEGLIGIBLE = 1e-11
MOST_COUNTS, MOST_EVENTS = 3000, 2_000_000
# In sigmas of a normal peak: panels this wide give its area to 3e-5, wherever it lies.
RESOLVING = 1.25


def components(distribution: Distribution) -> Iterator[Distribution]:
    """Those of no weight too, since a fit may give them some."""
    if isinstance(distribution, Mixture):
        for part in distribution.parts:
            yield from components(part)
    else:
        yield distribution


def quantiles(distribution: Distribution, *sigmas: float) -> list[Floats]:
    """For each component, (sigmas, rows or 1)."""
    from scipy.special import ndtr

    return [part.quantile(ndtr(sigmas)[:, None]) for part in components(distribution)]


def even_edges(distribution: Distribution, nudged: Distribution, count: int, room: int) -> Floats:
    """A fit or a hypothesis may move a peak to wherever the others have events, so it is resolved there too.

    `nudged` is the distribution at slightly other parameters, which shows the peaks that can move.
    """
    marks = quantiles(distribution, -SPANNED, -1, 0, 1, SPANNED)
    edges, step = np.linspace(np.hstack(marks).min(), np.hstack(marks).max(), count, retstep=True)
    for i, (moved,) in enumerate(quantiles(nudged, 0) if marks[1:] and not distribution.discrete else ()):
        width = RESOLVING * np.median(marks[i][3] - marks[i][1]) / 2
        if width < step and not np.allclose(moved, marks[i][2], 0, 1e-9 * width):
            others = np.hstack(marks[:i] + marks[i + 1 :])
            if np.ptp(others) * NODES > room * width:
                raise OutputFailed(
                    "A peak that can move is too narrow for a grid of expected events. "
                    "Fix its position, narrow the window, or count the events in a `histogram`."
                )
            edges = np.r_[edges, np.arange(others.min(), others.max(), width)]
    return np.asarray(edges)[:, None]


@np.errstate(all="ignore")
def rule_for(
    distribution: Distribution, nudged: Distribution, observables: int, room: int
) -> tuple[Floats, Floats]:
    """Values and their probabilities, each (nodes, rows of the distribution or 1)."""
    count, even = EDGES[observables]
    parts = quantiles(distribution, *np.linspace(-OUTERMOST, OUTERMOST, count))
    parts.append(even_edges(distribution, nudged, even, room))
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
    weights, size = np.ones(1), np.where(theta == 0, 1.0, np.abs(theta))
    room = np.where(model.upper - theta > theta - model.lower, model.upper, model.lower) - theta
    thetas = theta, theta + 1e-3 * np.clip(room, -size, size) * ~model.layout.integer
    for name in names:
        distribution, nudged = (model.distribution_of(name, at, {**data, **events}) for at in thetas)
        if isinstance(distribution, Extended) and isinstance(nudged, Extended):
            if not (weights := np.ravel(distribution.mean_count())).any():
                return {key: np.full(1, np.nan) for key in names}
            distribution, nudged = distribution.one_event(), nudged.one_event()
        # A `density` is read from its table, since an integral for each quantile would take minutes.
        distribution, nudged = (map_leaves(one, lambda leaf, axes: leaf) for one in (distribution, nudged))
        # Each later observable has at least so many nodes.
        later = (NODES * sum(EDGES[len(names)])) ** (len(names) - 1 - len(events))
        x, shares = rule_for(distribution, nudged, len(names), MOST_EVENTS // (len(weights) * later))
        if not np.abs(shares.sum(axis=0) - 1).mean() < MOST_MISSED:
            raise OutputFailed(f"No grid of events follows `{name}` at the truth. Count it in a `histogram`.")
        weights = weights * shares / shares.sum(axis=0)
        is_kept = weights > NEGLIGIBLE * weights.sum()
        events = {key: np.broadcast_to(v, weights.shape)[is_kept] for key, v in {**events, name: x}.items()}
        weights = weights[is_kept]
    return events | {name + ROW_WEIGHTS: weights for name in names}
