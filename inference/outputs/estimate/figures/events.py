"""Values that share one distribution, or events: a histogram of each observable, over its components."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.base import Distribution
from inference.distributions.batch import map_leaves, of_rows
from inference.distributions.bins import bin_shares
from inference.distributions.mixture import Mixture, ZeroInflated
from inference.distributions.truncated import Truncated
from inference.formula.features import roles_of
from inference.formula.observables import MIXTURES
from inference.formula.tree import Call, Name, Node, map_children, unparse
from inference.outputs.estimate.figures.counts import factors
from inference.outputs.estimate.figures.fit import Fit, poisson_bars, spans_decades
from inference.outputs.estimate.figures.points import thinned
from inference.outputs.estimate.figures.rows import Rows
from inference.outputs.estimate.figures.stacks import Spectrum, stack_figure, stacked
from inference.records import Figure, unit_slot

# The points of a curve, and the events over which one that differs between them is averaged.
FINE, MOST_AVERAGED = 400, 100
ROUND_COUNTS = (6, 8, 10, 12, 15, 20, 30, 40, 60)
MOST_DISCRETE = 60


def projected(node: Node) -> Node:
    """An observable's distribution with the others integrated out."""
    if isinstance(node, Call) and node.function == "given others":
        return projected(node.arguments[0])
    return map_children(node, projected) if getattr(node, "function", "") in MIXTURES else node


@dataclass(frozen=True)
class Events:
    rows: Rows

    @cached_property
    def values(self) -> Floats:
        values = np.ravel(self.rows.line.x)
        return np.asarray(values[~np.isnan(values)])

    @cached_property
    def weights(self) -> Floats:
        """What each of the values counts for, which is 1 but in expected data."""
        line = self.rows.line
        return np.asarray(line.masked(np.ones(np.shape(line.x)))[~np.isnan(line.x)])

    @cached_property
    def typical(self) -> Indices:
        """The places of a sample of the values, in which each counts the same."""
        if not self.rows.fit.model.is_weighted or not len(self.values):
            return np.arange(len(self.values))
        total = (sums := np.cumsum(self.weights))[-1]
        count = min(math.ceil(total), len(sums))
        return np.asarray(sums.searchsorted((np.arange(count) + 0.5) * total / count))

    @property
    def is_extended(self) -> bool:
        """Whether the weights of its components are their expected numbers."""
        is_mixed = getattr(self.rows.node, "function", "") in MIXTURES
        is_joint = (
            getattr(self.rows.node, "function", "") == "extended"
            or projected(self.rows.node) != self.rows.node
        )
        return is_mixed and is_joint and self.rows.line.name in self.rows.fit.model.compiler.ragged

    @cached_property
    def names(self) -> list[str]:
        """A component goes by its yield, or else by its distribution."""
        node = projected(self.rows.node)
        node = roles_of(node)["dist"] if isinstance(node, Call) and node.function == "truncated" else node
        if not (isinstance(node, Call) and node.function in MIXTURES):
            return [""]
        found: list[str] = []
        for number, (weight, part) in enumerate(
            zip(node.arguments[::2], node.arguments[1::2], strict=True), 1
        ):
            while isinstance(part, Call) and "dist" in roles_of(part):
                part = roles_of(part)["dist"]
            name = getattr(part, "function", "component").replace("_", " ")
            name = (
                (factors(weight) or [unparse(weight)])[0]
                if self.is_extended or isinstance(weight, Name)
                else name
            )
            found.append(name if name not in found else f"{name} {number}")
        return found

    @cached_property
    def distributions(self) -> list[Distribution]:
        """With each `density` as its table, since an integral for every edge can take minutes."""
        fit = self.rows.fit
        formulas = fit.model.compile({"": projected(self.rows.node)})
        found = (formulas.evaluate(np, theta, fit.model.data)[""] for theta in fit.thetas)
        return [map_leaves(each, lambda leaf, axes: leaf) for each in found]

    @cached_property
    def edges(self) -> Floats:
        values, distribution, asked = (
            self.values[self.typical],
            self.distributions[0],
            self.rows.fit.plot.bins,
        )
        if isinstance(asked, list):
            return np.array(asked)
        first, last = np.min(distribution.support()[0]), np.max(distribution.support()[1])
        spanned = (
            values
            if len(values) > 1 and np.ptp(values)
            else np.r_[values, np.ravel(distribution.quantile(np.array([[0.001], [0.999]])))]
        )
        low, near, far, high = np.quantile(spanned, [0, 0.02, 0.98, 1])
        is_log = spans_decades(spanned) and np.median(spanned) < 0.02 * high and not distribution.discrete
        if not is_log and far > near:
            low, high = max(low, near - (far - near)), min(high, far + (far - near))
        low, high = self.rows.fit.plot.range.get("x", (low, high)) if asked else (low, high)
        if distribution.discrete:
            step = math.ceil((high - low + 1) / (asked or MOST_DISCRETE))
            return np.arange(np.floor(low) - 0.5, high + step, step)
        count = asked or min(ROUND_COUNTS, key=lambda n: abs(math.log(n / (1 + 2.2 * len(values) ** 0.38))))
        if is_log and low > 0:
            return np.geomspace(low, high * (1 + 1e-9), count + 1)
        if asked and "x" in self.rows.fit.plot.range:
            return np.linspace(low, high, count + 1)
        if last - first < 1.5 * (high - low):
            return np.linspace(first, last, count + 1)
        if asked:
            return np.linspace(low, high, count + 1)
        rough = (high - low or 1) / count
        steps = 10 ** math.floor(math.log10(rough)) * np.array([1, 2, 2.5, 5, 10])
        step = steps[np.abs(np.log(steps / rough)).argmin()]
        start = first if low - first < step else math.floor(low / step) * step
        return np.asarray(start + step * np.arange(math.floor((high - start) / step) + 2))

    def expected(self, distribution: Distribution, edges: Floats) -> Floats:
        """(components, bins)"""
        if distribution.shape:
            distribution = of_rows(distribution, thinned(self.typical, MOST_AVERAGED), self.rows.size)

        def shares(part: Distribution, weight: Floats, edges: Floats) -> Floats:
            if not part.shape:
                return np.asarray(np.mean(weight) * bin_shares(part, edges))
            return np.asarray(np.mean(weight * np.diff(part.cdf(edges[:, None]), axis=0), axis=1))

        whole = distribution.inner if isinstance(distribution, Truncated) else distribution
        if not isinstance(whole, Mixture) or isinstance(whole, ZeroInflated) or len(self.names) == 1:
            return float(self.weights.sum()) * shares(distribution, np.ones(()), edges)[None]
        weighted = list(zip(whole.parts, whole.shares(), strict=True))
        total = np.asarray(np.mean(whole.total()) if self.is_extended else self.weights.sum())
        if whole is not distribution:
            ends = np.array([np.min(distribution.support()[0]), np.max(distribution.support()[1])])
            total, edges = total / sum(shares(*each, ends) for each in weighted), np.clip(edges, *ends)
        return np.asarray(total * np.array([shares(*each, edges) for each in weighted]))

    def counts(self, edges: Floats) -> Floats:
        """A node of a grid of events is spread as far as its neighbours, lest the bins show the grid."""
        if (self.weights == 1).all() or self.distributions[0].discrete:
            return np.histogram(self.values, edges, weights=self.weights)[0]
        nodes, places = np.unique(self.values, return_inverse=True)
        sums = np.cumsum(weights := np.bincount(places, self.weights))
        return np.asarray(np.diff(np.interp(edges, nodes, sums - weights / 2, 0, sums[-1])))

    def spectrum(self) -> Spectrum:
        edges, best, fit = self.edges, self.distributions[0], self.rows.fit
        counts, widths = self.counts(edges), np.diff(edges)
        pieces = 1 if best.discrete or np.ptp(widths) > 1e-6 * widths[0] else math.ceil(FINE / len(counts))
        fine = np.linspace(edges[0], edges[-1], pieces * len(counts) + 1) if pieces > 1 else edges
        x, heights = None, pieces * self.expected(best, fine)
        if pieces > 1:
            x, heights = (
                np.r_[fine[0], (fine[1:] + fine[:-1]) / 2, fine[-1]],
                np.pad(heights, ((0, 0), (1, 1)), "edge"),
            )
        noun = "events" if self.rows.line.name in fit.model.compiler.ragged else "count"
        categories = fit.data.categories.get(self.rows.line.name, ())
        expected = [self.expected(each, edges).sum(axis=0) for each in self.distributions]
        return Spectrum(
            edges,
            counts,
            poisson_bars(counts),
            expected[0],
            fit.errors(expected),
            dict(zip(self.names, heights, strict=False)),
            fit.label(self.rows.line.name),
            noun
            if best.discrete and widths[0] == 1
            else f"{noun} per bin"
            + f" of {widths[0]:.3g}{unit_slot(fit.label(self.rows.line.name))}" * (pieces > 1),
            x,
            names=categories if edges[0] == -0.5 and len(counts) == len(categories) else (),
            log_x=spans_decades(edges),
        )


def event_figures(fit: Fit, every: Sequence[Events]) -> list[Figure]:
    spectra = [each.spectrum() for each in every]
    caption = "A histogram of the data, and the model at its best fit."
    outside = sum(
        round(each.weights.sum() - one.counts.sum()) for each, one in zip(every, spectra, strict=True)
    )
    caption += f" Values beyond the axis: {outside:,}." * bool(outside)
    order = stacked(spectra, fit.plot.stack)
    return [stack_figure("fit", caption, spectra, order, bool(fit.plot.stack))]
