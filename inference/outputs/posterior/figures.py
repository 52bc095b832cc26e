"""Pictures of a posterior: beside its prior and likelihood, in pairs, and the chains that found it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.bayes.sample import PosteriorSample, values_at
from inference.numerics.integration.marginal import MarginalDistribution
from inference.numerics.sampling.diagnostics import autocorrelation
from inference.records import NEUTRAL, Figure, Layer, Panel, label_slot

MOST_MARGINALS, MOST_TRACES, MOST_PAIRED = 12, 3, 4
# Traces are of consecutive draws, since thinning would hide slow mixing.
TRACED = 500
CONTOURS = (0.68, 0.95)
# Where the density is under this share of its peak, draws are too few for a smooth likelihood.
THINNEST = 0.08


def plotted(posterior: PosteriorSample) -> list[int]:
    """The quantities that vary. Scalars come first: in a hierarchy they say more than any one element."""
    varying = [i for i, row in enumerate(posterior.values) if np.isfinite(row).all() and np.ptp(row) > 0]
    return sorted(varying, key=lambda i: posterior.quantities[i].name != posterior.quantities[i].parent)


def posterior_figures(posterior: PosteriorSample, shown: Sequence[int], prior: Floats | None) -> list[Figure]:
    """`prior` holds draws of the quantities shown, where their priors have no formula of their own."""
    figures = [marginals_figure(posterior, shown, prior)]
    if len(shown) > 1:
        figures.append(corner(posterior, shown[:MOST_PAIRED]))
    if posterior.chains:
        slowest = sorted(shown, key=lambda i: posterior.effective(i))[:MOST_TRACES]
        figures += chain_figures(posterior, sorted(slowest))
    return figures


def label(posterior: PosteriorSample, index: int) -> str:
    return posterior.target.model.label(posterior.quantities[index].name)


def edges_of(marginal: MarginalDistribution, bins: int) -> Floats:
    """Bin edges over the bulk of the distribution. Whole numbers lie in the middle of their bins."""
    low, high = marginal.quantile(np.array([0.002, 0.998]))
    if marginal.is_discrete and not np.any(marginal.values % 1):
        low, high = (marginal.values[0], marginal.values[-1]) if low == high else (low, high)
        width = np.ceil((high - low + 1) / (2 * bins))
        return np.arange(low - 0.5, high + width, width)
    first, last = marginal.quantile(np.array([0.05, 0.95]))
    room = 1.5 * (last - first) or high - low or 1.0
    low, high = max(low, first - room), min(high, last + room)
    margin = 0.1 * (high - low) or room
    # Draws that pile up at an end show a limit, even where none is declared.
    least, most = max(marginal.low, marginal.values[0]), min(marginal.high, marginal.values[-1])
    return np.linspace(max(low - margin, least), min(high + margin, most), bins + 1)


def heights(values: Floats, weights: Floats | None, edges: Floats) -> Floats:
    """A density over bins of equal width, normalised over all the values."""
    shares = (values - edges[0]) / (edges[-1] - edges[0]) * (1 - 1e-12)
    places = np.clip(np.floor(shares * (len(edges) - 1)), -1, len(edges) - 1).astype(int) + 1
    masses = np.bincount(places, weights, len(edges) + 1)
    return np.asarray(masses[1:-1] / masses.sum() / np.diff(edges))


def smoother(bins: int, width: float) -> Floats:
    """The matrix of a Gaussian kernel that many bins wide. Reflection at the ends keeps the mass."""
    at = np.arange(bins) + 0.5
    images = (np.subtract.outer(at, image) for image in (at, -at, 2 * bins - at))
    kernel = np.sum([np.exp(-0.5 * (gaps / width) ** 2) for gaps in images], axis=0)
    return np.asarray(kernel / kernel.sum(axis=0))


def bandwidth(posterior: PosteriorSample, index: int, marginal: MarginalDistribution, edges: Floats) -> float:
    """In bins, by Silverman's rule. The narrowest quarter bounds the spread, so that peaks stay apart."""
    quantiles = marginal.quantile(np.linspace(0.025, 0.975, 20))
    # A normal's narrowest quarter is 0.64 of its sigma, and its middle half 1.35.
    spread = min(3 * np.min(quantiles[5:] - quantiles[:-5]) / 0.64, (quantiles[14] - quantiles[4]) / 1.35)
    draws = np.fmax(posterior.effective(index), 100) if posterior.batches else np.inf
    return float(np.clip(spread * draws**-0.2 / (edges[1] - edges[0]), 0.7, len(edges) / 20))


def density_layer(posterior: PosteriorSample, index: int, marginal: MarginalDistribution) -> Layer:
    edges = edges_of(marginal, 40 if marginal.is_discrete else 200)
    density = heights(posterior.values[index], posterior.weights, edges)
    if marginal.is_discrete:
        return Layer("steps", edges, density, label="posterior", colour=0)
    if posterior.batches:
        density = smoother(len(density), bandwidth(posterior, index, marginal, edges)) @ density
    return Layer("line", (edges[1:] + edges[:-1]) / 2, density, label="posterior", colour=0)


def marginals_figure(posterior: PosteriorSample, shown: Sequence[int], drawn: Floats | None) -> Figure:
    panels = []
    for place, index in enumerate(shown[:MOST_MARGINALS]):
        layer = density_layer(posterior, index, posterior.marginal(index))
        factors = factor_layers(posterior, index, layer, None if drawn is None else drawn[place])
        panels.append(Panel([layer, *factors], label(posterior, index), "density"))
    caption = (
        "The posterior of each quantity (solid), with its prior (dashed) and the likelihood: the posterior "
        "over the prior. The likelihood and any improper prior are scaled to fit."
    )
    caption += f" These are the first {MOST_MARGINALS} of {len(shown):,}." * (len(shown) > MOST_MARGINALS)
    return Figure("posterior", caption, panels, 2 if len(panels) == 4 else min(len(panels), 3))


def has_own_prior(posterior: PosteriorSample, index: int) -> bool:
    """Whether the quantity is a parameter whose prior depends on no other parameter."""
    quantity, prior = posterior.quantities[index], posterior.target.prior
    if quantity.element is None or quantity.parent not in posterior.target.model.priors:
        return False
    block = posterior.target.model.layout.block_of(quantity.element)
    read = posterior.target.model.reads(posterior.target.model.priors[quantity.parent])
    return not block.ordered and not (set(read) - {block.name}) & set(prior.names(prior.varies))


def factor_layers(
    posterior: PosteriorSample, index: int, layer: Layer, drawn: Floats | None
) -> Iterator[Layer]:
    """The prior, from its formula or else from draws, and the likelihood as the posterior over it."""
    target, element, density = posterior.target, posterior.quantities[index].element, np.asarray(layer.y)
    x = np.asarray(layer.x)
    x = x if layer.mark == "line" else (x[1:] + x[:-1]) / 2
    if element is not None and has_own_prior(posterior, index):
        prior = target.prior
        block = target.model.layout.block_of(element)
        thetas = np.repeat(posterior.thetas[[posterior.weights.argmax()]], len(x), axis=0)
        thetas[:, element] = np.rint(x) if block.integer else x
        if element in prior.jeffreys:
            logs = target.log_priors(prior, thetas)
        else:
            term = prior.formulas.program.roots[block.name]
            alone = prior._replace(varies=np.arange(len(prior.varies)) == element)
            scopes = (prior.formulas.scope(np, theta, target.model.data) for theta in thetas)
            logs = np.array(
                [alone.log_term(np, block, s.evaluate(term), t) for s, t in zip(scopes, thetas, strict=True)]
            )
        shape = np.exp(logs)
        if (prior.improper | prior.unnormalised)[element]:
            shape = np.exp(logs - logs[density.argmax()]) * density.max() / 4
    elif drawn is not None and len(x) > 1:
        edges = np.linspace(x[0] - (x[1] - x[0]) / 2, x[-1] + (x[1] - x[0]) / 2, len(x) + 1)
        counts = heights(drawn[np.isfinite(drawn)], None, edges)
        if counts.sum() * np.diff(edges)[0] * len(drawn) < 1000:
            return
        shape = smoother(len(x), len(x) / 25) @ counts
        shape[(x < np.nanmin(drawn)) | (x > np.nanmax(drawn))] = np.nan
    else:
        return
    is_known = (shape > 0) & ((density > THINNEST * density.max()) | (not posterior.batches))
    likelihood = np.where(is_known, density / shape, np.nan)
    yield Layer("dashed", x, np.where(shape < 2 * density.max(), shape, np.nan), label="prior", colour=1)
    scaled = likelihood / np.fmax.reduce(likelihood) * 0.9 * density.max()
    yield Layer("dashed", x, scaled, label="likelihood", colour=NEUTRAL)


def corner(posterior: PosteriorSample, shown: Sequence[int]) -> Figure:
    marginals = {i: posterior.marginal(i) for i in shown}
    edges = {i: edges_of(marginals[i], 24 if marginals[i].is_discrete else 64) for i in shown}
    panels: list[Panel | None] = []
    for place, row in enumerate(shown):
        for column in shown[:place]:
            layer = joint_layer(posterior, {i: (marginals[i], edges[i]) for i in (row, column)})
            ends = {"x_range": edges[column][[0, -1]].tolist(), "y_range": edges[row][[0, -1]].tolist()}
            panels.append(Panel([layer], label(posterior, column), label(posterior, row), **ends))
        own = replace(density_layer(posterior, row, marginals[row]), label="")
        ends = {"x_range": edges[row][[0, -1]].tolist(), "y_range": [0, 1.05 * np.max(own.y)]}
        panels += [Panel([own], label(posterior, row), **ends), *[None] * (len(shown) - place - 1)]
    caption = (
        "The joint posterior of each pair, and on the diagonal that of each quantity. The contours hold 68% "
        "and 95% of the probability, where its density is highest."
    )
    return Figure("corner", caption, panels, len(shown), shares_axes=True)


def joint_layer(posterior: PosteriorSample, axes: dict[int, tuple[MarginalDistribution, Floats]]) -> Layer:
    """Of y and x. Each cell has the probability of all the cells that are denser than it."""
    edges = [edges for _, edges in axes.values()]
    weights = posterior.weights / posterior.weights.sum()
    masses = np.histogramdd([posterior.values[i] for i in axes], edges, weights=weights)[0]
    for index, (marginal, own) in axes.items():
        width = 0.1 if marginal.is_discrete else 1.4 * bandwidth(posterior, index, marginal, own)
        masses = (smoother(len(own) - 1, width) @ masses).T
    order = np.argsort(-masses, axis=None)
    enclosed = np.empty(masses.size)
    enclosed[order] = np.cumsum(masses.ravel()[order]) - masses.ravel()[order] / 2
    # Mass beyond the axes is in no cell, and the outer cells reach the axes' ends.
    z = np.pad(np.where(masses > 0, enclosed.reshape(masses.shape), 1), 1, "edge")
    y, x = (np.r_[own[0], (own[1:] + own[:-1]) / 2, own[-1]] for own in edges)
    return Layer("contour", x, y, z=z, colour=0, levels=CONTOURS)


def chain_figures(posterior: PosteriorSample, shown: Sequence[int]) -> list[Figure]:
    assert posterior.chains
    draws, chains = posterior.chains.run.acceptance.shape
    warmup = posterior.chains.warmup()
    early = np.zeros((len(shown), 0))
    if len(warmup):
        quantities = [posterior.quantities[i] for i in shown]
        early = values_at(posterior.target, quantities, warmup.reshape(-1, warmup.shape[-1]))
    panels, correlations = [], []
    for place, index in enumerate(shown):
        name, series = label(posterior, index), posterior.values[index].reshape(chains, draws)
        marginal = posterior.marginal(index)
        edges = edges_of(marginal, 20)
        # The first steps of a warm-up may lie far outside the posterior.
        before = early[place].reshape(len(warmup), min(chains, 4)).T
        before = np.where(np.abs(before - edges.mean()) < 2 * np.ptp(edges), before, np.nan)
        before = before[:, -TRACED // 2 :]
        whole = np.hstack([before, series[:4, :TRACED]])
        steps = np.arange(whole.shape[1]) - before.shape[1]
        traces = [Layer("line", steps, trace, colour=c) for c, trace in enumerate(whole)]
        panels.append(Panel([Layer("span", [steps[0], 0], label="warm-up"), *traces], "iteration", name))
        ranks = np.empty(series.shape)
        sides = (np.searchsorted(marginal.values, marginal.values, side) for side in ("left", "right"))
        ranks.flat[marginal.order] = sum(sides) / 2
        tenths = np.linspace(0, 1, 11)
        groups = np.array_split(ranks / (series.size + 1), min(chains, 4))
        shares = np.array([heights(group.ravel(), None, tenths) for group in groups])
        layers = [
            Layer("line", tenths.repeat(2)[1:-1], own.repeat(2), colour=c) for c, own in enumerate(shares)
        ]
        short = label_slot(posterior.quantities[index].name, has_unit=False)
        ends = (min(0.5, shares.min()), max(1.5, 1.05 * shares.max()))
        panels.append(Panel([*layers, Layer("hline", y=[1.0])], f"rank of {short}", "density", y_range=ends))
        correlation = autocorrelation(series[None] / np.ptp(series))[0, : max(min(draws // 2, 50), 2)]
        correlations.append(
            Layer("dashed" if place else "line", np.arange(len(correlation)), correlation, label=short)
        )
    caption = (
        "For the slowest quantities: the start of four chains, and the ranks of the draws in four groups of "
        "chains, which should be flat."
    )
    lags = Panel([*correlations, Layer("hline", y=[0.0])], "lag (draws)", "autocorrelation")
    return [
        Figure("chains", caption, panels, 2),
        Figure("autocorrelation", "The autocorrelation of the slowest quantities.", [lags], overlays=False),
    ]
