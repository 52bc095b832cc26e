"""Counts in bins, as spectra: channels, histograms, and single counts side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.counts import Poisson
from inference.distributions.multivariate import Multinomial
from inference.formula.parser import parse
from inference.formula.tree import Call, Name, Node, Number, names, reachable, summands, unparse
from inference.model.constraints import Constraints
from inference.outputs.estimate.figures.fit import Fit, poisson_bars, spans_decades
from inference.outputs.estimate.figures.rows import Axis, Rows
from inference.outputs.estimate.figures.stacks import Spectrum, stack_figure, stacked
from inference.records import Figure
from inference.study.formulas import texts, trees
from inference.study.lowering.templates.model import Channel

MOST_PANELS, MOST_BINS = 12, 2000
# A few evenly spaced values may be a template, and not an axis.
FEWEST_FOR_AXIS, LONGEST_TEMPLATE = 6, 40
PREFIT = (
    "The data, and the model before the fit: constrained parameters have their measured values and widths, "
    "and the others their starting values. Without one, that is 1 in a channel and the estimate elsewhere."
)


@dataclass(frozen=True)
class Counts:
    rows: Rows

    @cached_property
    def channel(self) -> Channel | None:
        fit = self.rows.fit
        templates = fit.model.compiler.study.lowered.get("templates")
        every: Sequence[Channel] = templates.channels if templates else ()
        return next((each for each in every if fit.column(each.observed) == self.rows.line.name), None)

    @cached_property
    def axis(self) -> tuple[str, Floats] | None:
        """The label and the edges of its bins, where the study has them."""
        rows, data = self.rows, self.rows.fit.data
        read = [
            rows.line.name,
            *(self.data_read(self.channel) if self.channel else rows.fit.model.reads(rows.node)),
        ]
        for name in read:
            stem = name.removesuffix(".centres").removesuffix(".edges").removesuffix(".errors")
            if np.shape(edges := data.values.get(f"{stem}.edges", 0)) == (rows.size + 1,):
                return rows.fit.label(f"{stem}.centres"), np.asarray(edges)
        if not isinstance(rows.distribution, Poisson | Multinomial):
            return None
        for name in read:
            edges = data.values.get(name, np.empty(0))
            if edges.shape == (rows.size + 1,) and edges.dtype.kind == "f" and np.all(np.diff(edges) > 0):
                return "value", edges
        return self.even_axis() if not self.channel and len(self.parts) > 1 else None

    def data_read(self, channel: Channel) -> list[str]:
        """By the channel as it was written, since lowering leaves only their numbers."""
        source, formulas = self.rows.fit.model.compiler.study.source, self.rows.fit.data.formulas
        written = (source.written or source).section("channels").get(channel.name)
        return [name for node in trees(texts(written)) for name in reachable(node, formulas)]

    def even_axis(self) -> tuple[str, Floats] | None:
        rows = self.rows
        for name in rows.predictors if rows.size >= FEWEST_FOR_AXIS and not rows.is_solved else ():
            is_template = any(name in factors(term) for term in self.parts.values())
            steps = np.zeros(1) if is_template or rows.is_factor(name) else np.diff(x := rows.values(name))
            if steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0):
                return rows.fit.label(name), np.r_[x - steps[0] / 2, x[-1] + steps[0] / 2]
        return None

    @cached_property
    def parts(self) -> dict[str, Node]:
        """The samples, or the terms of the mean. Each goes by its name, or by its scaling parameter."""
        if self.channel:
            return dict(zip(self.channel.yields, map(parse, self.channel.formulas.values()), strict=True))
        model, found = self.rows.fit.model, {}
        if isinstance(self.rows.distribution, Multinomial):
            return {}
        for term in summands(self.rows.location, model.compiler.definitions):
            scales = [name for name in factors(term) if name in model.layout.positions]
            name = scales[0] if scales and not isinstance(term, Name) else unparse(term)
            name = f"constant {name}" if isinstance(term, Number) else name
            found[name if name not in found else unparse(term)] = term
        return found

    @property
    def is_binned(self) -> bool:
        rows, is_count = self.rows, isinstance(self.rows.distribution, Poisson | Multinomial)
        if np.ndim(rows.line.x) > 1 or rows.limits[0].any() or rows.size > MOST_BINS:
            return False
        if self.channel or isinstance(rows.distribution, Multinomial) or (is_count and rows.size == 1):
            return True
        if not rows.line.distribution.shape or rows.is_solved or any(map(rows.is_factor, rows.predictors)):
            return False
        # One column is an axis if it is in order or long, and otherwise a template.
        lone = rows.values(rows.predictors[0]) if len(rows.predictors) == 1 else None
        is_curve = lone is not None and (rows.size > LONGEST_TEMPLATE or np.all(np.diff(lone) > 0))
        is_sum = is_count and len(self.parts) > 1 and not is_curve
        return is_sum or (self.axis is not None and (is_count or rows.has_errors))

    def merged(self, bins: int | list[float] | None) -> Indices | None:
        """The edges that are left of those asked for. None if whole bins cannot make them."""
        size = self.rows.size
        if not isinstance(bins, list):
            return None if size % (bins or size) else np.arange(0, size + 1, size // (bins or size))
        near = np.isclose(self.edges[:, None], bins, rtol=1e-9, atol=1e-9 * np.ptp(self.edges))
        return near.argmax(axis=0) if near.any(axis=0).all() else None

    @cached_property
    def edges(self) -> Floats:
        edges = np.array(self.axis[1] if self.axis else np.arange(self.rows.size + 1) + 0.5)
        # An open bin is drawn as wide as its neighbour.
        for end, near, far in ((0, 1, 2), (-1, -2, -3)) if len(edges) > 3 else ():
            edges[end] = edges[end] if np.isfinite(edges[end]) else 2 * edges[near] - edges[far]
        return edges if np.isfinite(edges).all() else np.arange(0.5, len(edges))

    def asked_parts(self) -> dict[str, Node]:
        """Those that `stack` names, or all of its own."""
        model, stack = self.rows.fit.model, self.rows.fit.plot.stack
        if not stack:
            return self.parts
        read = () if self.channel else model.reads(self.rows.location)
        own = {name: node for label, node in self.parts.items() for name in (*factors(node), label)}
        defined = {name: Name(name) for name in read if name in model.compiler.definitions}
        return {name: node for name in stack if (node := (defined | own).get(name))}


def axis_of(rows: Rows) -> Axis:
    """What a line's rows are best shown against."""
    counts = Counts(rows)
    if np.ndim(rows.line.x) == 1 and (counts.axis or counts.is_binned):
        return Axis(counts.axis[0] if counts.axis else "bin", (counts.edges[1:] + counts.edges[:-1]) / 2)
    return rows.axis()


def factors(term: Node) -> list[str]:
    """The names that multiply a term."""
    if isinstance(term, Call) and term.function in ("*", "/"):
        return [name for part in term.arguments[: 1 + (term.function == "*")] for name in factors(part)]
    return names(term) if isinstance(term, Name) else []


def spectra_of(fit: Fit, every: Sequence[Counts]) -> list[Spectrum]:
    """Lines of one count each share the first."""
    model = fit.model
    roots = {f"{i} {name}": node for i, each in enumerate(every) for name, node in each.asked_parts().items()}
    values = model.compile(roots).evaluate(np, fit.theta, model.data)
    means = fit.means([each.rows.line.name for each in every])
    found = []
    for i, each in enumerate(every):
        rows, size = each.rows, each.rows.size
        expected = means[rows.line.name]
        parts = {name: np.broadcast_to(values[f"{i} {name}"], size) for name in each.asked_parts()}
        if not np.allclose(rest := expected[0] - sum(parts.values()), 0, atol=1e-9 * np.abs(expected).max()):
            parts[""] = rest
        kept = each.merged(fit.plot.bins if size > 1 else None)
        found.append(
            spectrum_of(
                each, expected, parts or {"": expected[0]}, np.arange(size + 1) if kept is None else kept
            )
        )
    singles = [one for one, each in zip(found, every, strict=True) if each.rows.size == 1]
    return [
        *([side_by_side(singles)] if singles else []),
        *(s for s, c in zip(found, every, strict=True) if c.rows.size > 1),
    ]


def spectrum_of(counts: Counts, expected: Floats, parts: Mapping[str, Floats], kept: Indices) -> Spectrum:
    def summed(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values[..., : kept[-1]], kept[:-1], axis=-1))

    rows, edges = counts.rows, counts.edges[kept]
    y, label = summed(np.ravel(rows.line.x)), rows.fit.label(rows.line.name)
    bars = poisson_bars(y)
    if rows.spread is not None and rows.has_errors:
        bars = y - np.sqrt(summed(rows.spread**2)), y + np.sqrt(summed(rows.spread**2))
    return Spectrum(
        edges,
        y,
        bars,
        summed(expected[0]),
        rows.fit.errors(summed(expected)),
        {name: summed(heights) for name, heights in parts.items()},
        counts.axis[0] if counts.axis else "bin",
        "events per bin"
        if counts.channel or rows.line.name + ".edges" in rows.fit.data.values
        else f"{label} per bin",
        title=counts.channel.name if counts.channel else label * (rows.size == 1),
        names=list(map(str, range(1, len(y) + 1))) if not counts.axis and len(y) == rows.size <= 12 else (),
        log_x=spans_decades(edges),
    )


def side_by_side(singles: Sequence[Spectrum]) -> Spectrum:
    every = dict.fromkeys(name for one in singles for name in one.parts)
    return Spectrum(
        np.arange(0.5, len(singles) + 1),
        np.concatenate([one.counts for one in singles]),
        (np.concatenate([one.bars[0] for one in singles]), np.concatenate([one.bars[1] for one in singles])),
        np.concatenate([one.expected for one in singles]),
        np.concatenate([one.error for one in singles]),
        {name: np.concatenate([one.parts.get(name, [0.0]) for one in singles]) for name in every},
        "",
        "events",
        names=[one.title for one in singles],
    )


def count_figures(fit: Fit, every: Sequence[Counts], constraints: Constraints | None) -> list[Figure]:
    """After the fit and, if there are channels or constraints to say what was expected, before it."""

    def spectra(at: Fit) -> list[Spectrum]:
        found = spectra_of(at, [*(c for c in every if c.rows.size == 1), *vectors[:MOST_PANELS]])
        return [replace(one, edges=one.edges - 1) if one.names else one for one in found]

    vectors = [each for each in every if each.rows.size > 1]
    rest = f" These are the first {MOST_PANELS} of {len(vectors):,}." * (len(vectors) > MOST_PANELS)
    is_open = any(each.axis and np.isinf(each.axis[1]).any() for each in every)
    rest += " An outer bin is open-ended, and is drawn as wide as its neighbour." * is_open
    figures = {"fit": ("The data, and the model at its best fit.", spectra(fit))}
    has_channels = any(each.channel for each in every)
    if constraints is not None and not fit.model.has_latent:
        model = fit.model
        unknown = np.where(np.isnan(model.start), 1.0 if has_channels else fit.theta, model.start)
        theta = np.where(constraints.is_constrained, constraints.measured, unknown)
        widths = np.where(model.free, np.nan_to_num(constraints.width), 0.0) * (len(fit.thetas) > 1)
        before = replace(
            fit, theta=np.clip(theta, model.lower, model.upper), factor=np.diag(widths)[:, widths > 0]
        )
        figures["prefit"] = (PREFIT, spectra(before))
    order = stacked(figures["fit"][1], fit.plot.stack, figures["prefit"][1] if "prefit" in figures else ())
    return [
        stack_figure(name, caption + rest, found, order, bool(fit.plot.stack))
        for name, (caption, found) in figures.items()
    ]
