"""Pictures of a posterior: beside its prior and likelihood, in pairs, and the chains that found it."""

from collections.abc import Iterator, Sequence

import numpy as np

from inference.arrays import Floats
from inference.bayes.sample import PosteriorSample, values_at
from inference.numerics.integration.marginal import MarginalDistribution
from inference.numerics.sampling.diagnostics import autocorrelation
from inference.records import NEUTRAL, Figure, Layer, Panel

MOST_MARGINALS, MOST_TRACES, MOST_PAIRED = 9, 3, 4
# Traces are of consecutive draws, since thinning would hide slow mixing.
TRACED = 500


def plotted(posterior: PosteriorSample) -> list[int]:
    """The quantities that vary. Scalars come first: in a hierarchy they say more than any one element."""
    varying = [i for i, row in enumerate(posterior.values) if np.isfinite(row).all() and np.ptp(row) > 0]
    return sorted(varying, key=lambda i: posterior.quantities[i].name != posterior.quantities[i].parent)


def posterior_figures(posterior: PosteriorSample, shown: Sequence[int], prior: Floats | None) -> list[Figure]:
    """`prior` holds draws of the quantities shown, where their priors have no formula of their own."""
    figures = [marginals_figure(posterior, shown[:MOST_MARGINALS], prior)]
    if len(shown) > 1:
        figures.append(corner(posterior, shown[:MOST_PAIRED]))
    if posterior.chains:
        slowest = sorted(shown, key=lambda i: posterior.effective(i))[:MOST_TRACES]
        figures.append(chains_figure(posterior, sorted(slowest)))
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


def density_layer(posterior: PosteriorSample, index: int, marginal: MarginalDistribution) -> Layer:
    smooth = not posterior.batches and not marginal.is_discrete
    edges = edges_of(marginal, 200 if smooth else 40)
    density = heights(posterior.values[index], posterior.weights, edges)
    x = (edges[1:] + edges[:-1]) / 2 if smooth else edges
    return Layer("line" if smooth else "steps", x, density, label="posterior", colour=0)


def marginals_figure(posterior: PosteriorSample, shown: Sequence[int], drawn: Floats | None) -> Figure:
    panels = []
    for place, index in enumerate(shown):
        marginal = posterior.marginal(index)
        layer = density_layer(posterior, index, marginal)
        factors = factor_layers(posterior, index, marginal, layer, None if drawn is None else drawn[place])
        panels.append(Panel([layer, *factors], label(posterior, index), "density"))
    caption = (
        "The posterior of each quantity, with its prior and the likelihood (posterior over prior, the "
        "other parameters averaged out). The likelihood and any improper prior are scaled to fit."
    )
    return Figure("posterior", caption, panels, min(len(panels), 3))


def has_own_prior(posterior: PosteriorSample, index: int) -> bool:
    """Whether the quantity is a parameter whose prior depends on no other parameter."""
    quantity, prior = posterior.quantities[index], posterior.target.prior
    if quantity.element is None or quantity.parent not in posterior.target.model.priors:
        return False
    block = posterior.target.model.layout.block_of(quantity.element)
    read = posterior.target.model.reads(posterior.target.model.priors[quantity.parent])
    return not block.ordered and not (set(read) - {block.name}) & set(prior.names(prior.varies))


def factor_layers(
    posterior: PosteriorSample, index: int, marginal: MarginalDistribution, layer: Layer, drawn: Floats | None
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
        coarse = np.linspace(x[0] - (x[1] - x[0]) / 2, x[-1] + (x[1] - x[0]) / 2, min(len(x), 20) + 1)
        counts = heights(drawn[np.isfinite(drawn)], None, coarse)
        if counts.sum() * np.diff(coarse)[0] * len(drawn) < 1000:
            return
        shape = np.interp(x, (coarse[1:] + coarse[:-1]) / 2, counts)
        shape[(x < np.nanmin(drawn)) | (x > np.nanmax(drawn))] = np.nan
    else:
        return
    is_known = (shape > 0) & ((density > 0.02 * density.max()) | (not posterior.batches))
    likelihood = np.where(is_known, density / shape, np.nan)
    if posterior.batches and not marginal.is_discrete:
        # A ratio of two histograms is noisy, so its logarithm is smoothed.
        known = likelihood > 0
        weights = np.exp(-0.5 * (np.subtract.outer(np.arange(len(x)), np.flatnonzero(known)) / 1.2) ** 2)
        smoothed = np.exp(weights @ np.log(likelihood[known]) / weights.sum(axis=1))
        likelihood = np.where(known, smoothed, np.nan)
    yield Layer("dashed", x, np.where(shape < 2 * density.max(), shape, np.nan), label="prior", colour=1)
    scaled = likelihood / np.fmax.reduce(likelihood) * 0.9 * density.max()
    yield Layer("dashed", x, scaled, label="likelihood", colour=NEUTRAL)


def corner(posterior: PosteriorSample, shown: Sequence[int]) -> Figure:
    edges = {i: edges_of(posterior.marginal(i), 24 if posterior.batches else 48) for i in shown}
    panels: list[Panel | None] = []
    for row in shown[1:]:
        for column in shown[:-1]:
            if shown.index(column) >= shown.index(row):
                panels.append(None)
                continue
            pair = posterior.values[row], posterior.values[column]
            masses = np.histogram2d(*pair, [edges[row], edges[column]], weights=posterior.weights)[0]
            x, y = ((edges[i][1:] + edges[i][:-1]) / 2 for i in (column, row))
            image = Layer("image", x, y, z=masses / masses.max())
            panels.append(Panel([image], label(posterior, column), label(posterior, row)))
    return Figure("corner", "The joint posterior of each pair, relative to its peak.", panels, len(shown) - 1)


def chains_figure(posterior: PosteriorSample, shown: Sequence[int]) -> Figure:
    assert posterior.chains
    draws, chains = posterior.chains.run.acceptance.shape
    warmup = posterior.chains.warmup()
    early = np.zeros((len(shown), 0))
    if len(warmup):
        quantities = [posterior.quantities[i] for i in shown]
        early = values_at(posterior.target, quantities, warmup.reshape(-1, warmup.shape[-1]))
    panels: list[Panel | None] = []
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
        ranks = (
            np.searchsorted(marginal.values, series) + np.searchsorted(marginal.values, series, "right")
        ) / 2
        tenths = np.linspace(0, 1, 11)
        groups = np.array_split(ranks / (series.size + 1), min(chains, 4))
        layers = [
            Layer("line", tenths[1:] - 0.05, heights(group.ravel(), None, tenths) - 1, colour=c)
            for c, group in enumerate(groups)
        ]
        panels.append(Panel([*layers, Layer("hline", y=[0.0])], "rank", "excess over uniform", name))
        correlation = autocorrelation(series[None] / np.ptp(series))[0, : max(min(draws // 2, 50), 2)]
        curve = Layer("line", np.arange(len(correlation)), correlation, colour=0)
        panels.append(Panel([curve], "lag", "autocorrelation", name))
        halves = zip(("first half", "second half"), np.array_split(series, 2, axis=1), strict=True)
        layers = [
            Layer("steps", edges, heights(h.ravel(), None, edges), label=n, colour=4 + c)
            for c, (n, h) in enumerate(halves)
        ]
        panels.append(Panel(layers, name, "density"))
    caption = (
        "The slowest quantities. From the left: the start of four chains, the warm-up shaded; ranks in "
        "four groups of chains, which should be flat; the autocorrelation; and the first half of the draws "
        "against the second."
    )
    return Figure("chains", caption, panels, 4)
