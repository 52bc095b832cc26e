"""Which picture each line of the model gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from inference.arrays import Floats
from inference.distributions.censored import Censored, Flagged
from inference.distributions.counts import Poisson
from inference.distributions.multivariate import MultivariateNormal
from inference.distributions.real import LocationScale
from inference.model.constraints import Constraints, constraints_of
from inference.model.likelihood import Line
from inference.outputs.estimate.figures import forests
from inference.outputs.estimate.figures.counts import Counts, count_figures
from inference.outputs.estimate.figures.curves import MOST_COLOURS, curve_figures, rowwise_figure
from inference.outputs.estimate.figures.effects import effect_figures, residual_figure
from inference.outputs.estimate.figures.events import Events, event_figures, projected
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.estimate.figures.matrices import matrix_figure
from inference.outputs.estimate.figures.rows import Rows
from inference.outputs.estimate.figures.survival import survival_figure
from inference.records import Figure

Picture = Literal["constraint", "counts", "events", "single", "measurements", "survival", "curve"]
MOST_LINES, MOST_SINGLES = 12, 3
# With this many rows of one distribution, a histogram shows more than the rows do.
HISTOGRAM_FROM = 20


@dataclass(frozen=True)
class Pictures:
    fit: Fit

    @cached_property
    def constraints(self) -> Constraints | None:
        """Lines count as constraints only beside others, and where each row has a parameter of its own."""
        if len(self.fit.lines) < 2:
            return None
        model, found = self.fit.model, constraints_of(self.fit.model)
        sizes = {name: np.size(model.data[name]) for name in found.lines}
        lines = {
            name: found.lines[name]
            for name in sizes
            if sizes[name] <= model.elements_read(model.lines[name]).sum()
        }
        controls = [line.name for line in self.fit.lines if self.is_control(line)]
        if set(lines) <= set(controls) or len(lines) == len(self.fit.lines):
            return None
        read = np.any([model.elements_read(model.lines[name]) for name in lines], axis=0)
        return replace(found, lines=lines, is_constrained=found.is_constrained & read)

    def is_control(self, line: Line) -> bool:
        """Whether it is one count that the user wrote, and so a bin like any other."""
        is_written = self.fit.model.compiler.study.source.origin(("model", line.name))[0] == "model"
        return is_written and isinstance(line.distribution, Poisson) and np.size(line.x) == 1

    @cached_property
    def lines(self) -> dict[Picture, list[Rows]]:
        found: dict[Picture, list[Rows]] = {}
        for line in self.fit.lines:
            found.setdefault(self.picture_of(rows := Rows(self.fit, line)), []).append(rows)
        return found

    def picture_of(self, rows: Rows) -> Picture:
        fit, line, distribution = self.fit, rows.line, rows.line.distribution
        counts, x = Counts(rows), fit.column(fit.plot.x)
        is_constraint = self.constraints and line.name in self.constraints.lines and not self.is_control(line)
        # The constraints of fixed parameters have no pulls.
        is_auxiliary = fit.model.compiler.study.source.origin(("model", line.name))[0] in (
            "channels",
            "workspace",
        )
        if (is_constraint or is_auxiliary) and not counts.channel:
            return "constraint"
        if rows.latents and any(line.name in Rows(fit, other).measured for other in fit.lines):
            return "constraint"
        is_joint = projected(rows.node) != rows.node
        if (line.name in fit.model.compiler.ragged or is_joint) and not distribution.event_ndim:
            return "events"
        if x and x != line.name and rows.is_column(x) and not counts.channel:
            return "curve"
        if counts.is_binned:
            return "counts"
        if rows.size == 1 and not distribution.event_ndim:
            return "single"
        if isinstance(distribution, Censored | Flagged):
            is_time = np.min(rows.distribution.support()[0]) >= 0 and not rows.limits[1].any()
            is_alike = isinstance(distribution, Censored) and not distribution.shape
            return (
                "survival" if is_time else "events" if is_alike and rows.size >= HISTOGRAM_FROM else "curve"
            )
        is_named = all(
            rows.is_random(name) and len(rows.levels(name)) == rows.size for name in rows.predictors
        )
        is_vector = isinstance(distribution, MultivariateNormal) and np.ndim(line.x) == 1
        if (distribution.event_ndim and not is_vector) or not is_named or not self.has_one_mean(rows):
            return "curve"
        most = forests.MOST_NAMED if distribution.shape else HISTOGRAM_FROM - 1
        is_few = (
            (is_vector or isinstance(distribution, LocationScale)) and rows.size <= most and not fit.plot.bins
        )
        return "measurements" if is_few else "curve" if is_vector or rows.latents else "events"

    def has_one_mean(self, rows: Rows) -> bool:
        """Whether the rows differ in their means only through latent values of their own."""
        model = self.fit.model
        if rows.latents:
            is_shared = not any(rows.columns_of(model.lines[name]) for name in rows.latents)
            return is_shared and not rows.is_solved and not model.series
        mean = model.compile({"": rows.location}).evaluate(np, self.fit.theta, model.data)[""]
        return not (rows.line.distribution.shape and getattr(mean, "shape", ()))

    def figures(self, errors: Floats) -> list[Figure]:
        """`errors` are those of theta."""
        fit, found = self.fit, list[Figure]()
        for picture, lines in self.lines.items():
            if picture == "counts":
                found += count_figures(fit, list(map(Counts, lines)), self.constraints)
            elif picture == "events":
                asked = [rows for rows in lines if rows.line.name == fit.column(fit.plot.x)]
                found += event_figures(fit, list(map(Events, (asked or lines)[:MOST_LINES])))
            elif picture == "single":
                found += single_figures(fit, lines)
            elif picture != "constraint":
                found += [figure for rows in lines[:MOST_LINES] for figure in line_figures(rows, picture)]
        if self.constraints and (self.constraints.is_constrained & fit.model.free).any():
            found.append(forests.pull_figure(fit, self.constraints, errors))
        return list(merged(found))


def single_figures(fit: Fit, lines: Sequence[Rows]) -> list[Figure]:
    is_located = all(isinstance(rows.line.distribution, LocationScale) for rows in lines)
    if len(lines) > 1 and is_located and len({rows.location for rows in lines}) == 1:
        return [forests.measurement_figure(fit, lines)]
    if len(lines) > MOST_SINGLES:
        return [forests.line_pull_figure(fit, lines)]
    return list(map(forests.single_figure, lines))


def line_figures(rows: Rows, picture: Picture) -> list[Figure]:
    x, by = map(rows.asked, (rows.fit.plot.x, rows.fit.plot.by))
    if picture == "measurements":
        return [forests.measurement_figure(rows.fit, [rows])]
    if picture == "survival":
        return [survival_figure(rows, by)]
    if np.ndim(rows.line.x) == 2 and not x:
        return [matrix_figure(rows), residual_figure(rows)]
    x, by = axes_of(rows, x, by)
    found = (
        curve_figures(rows, x, by) if x in rows.predictors and x else [] if x else effect_figures(rows, by)
    )
    is_simple = set(rows.predictors) <= {x} or (by is not None and found and found[0].panels[0].below)  # type: ignore[union-attr]
    if rows.fit.model.series or (found and is_simple):
        return found or [rowwise_figure(rows, x, by)]
    return [*(found or [rowwise_figure(rows, x, by)]), residual_figure(rows)]


def axes_of(rows: Rows, x: str | None, by: str | None) -> tuple[str | None, str | None]:
    """The column to draw against and the one to group by. No `x` means that several are equally wanted."""
    factors = [name for name in rows.predictors if rows.is_factor(name) and name not in (x, by)]
    numeric = [name for name in rows.predictors if not rows.is_factor(name) and name not in (x, by)]
    if x is None and not numeric and factors:
        factors.sort(key=lambda name: -len(rows.levels(name)))
        is_pair = len(factors) == 2 and not by and not any(map(rows.is_random, factors))
        if is_pair and len(rows.levels(factors[1])) <= MOST_COLOURS:
            return factors[0], factors[1]
        return factors[0] if len(factors) == 1 else None, by
    group = by or (factors[0] if len(factors) == 1 else None)
    if group and len(numeric) > 1:
        # What is constant within each group only tells the groups apart.
        levels = list(rows.levels(group).values())
        numeric = [name for name in numeric if not rows.is_constant_within(name, levels)] or numeric
    if x is None and len(numeric) == 1 and len(factors) <= (by is None):
        return numeric[0], group
    return x, group if x else by


def merged(figures: Sequence[Figure]) -> Iterator[Figure]:
    """Like figures of one panel become one figure, and every name is made distinct."""
    alike: dict[object, list[Figure]] = {}
    for figure in figures:
        alike.setdefault((figure.name, figure.caption) if len(figure.panels) == 1 else id(figure), []).append(
            figure
        )
    names: list[str] = []
    for first, *others in alike.values():
        names.append(first.name)
        number = names.count(first.name)
        first = replace(first, name=first.name if number == 1 else f"{first.name}-line-{number}")
        panels = [*first.panels, *(figure.panels[0] for figure in others)]
        yield replace(first, panels=panels, columns=2) if others else first
