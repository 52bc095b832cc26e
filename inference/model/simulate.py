"""Simulating: data sets drawn from the model, each line after those that it reads."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.base import Distribution
from inference.distributions.batch import leaves, with_leaves
from inference.distributions.censored import Flagged
from inference.distributions.mixture import Extended
from inference.errors import OutputFailed
from inference.model.formulas import ROW_WEIGHTS, DataSet, Formulas
from inference.model.model import Model
from inference.model.series import Series
from inference.model.stacking.anonymous import anonymous
from inference.model.stacking.kinds import FEWEST_LINES

# Data sets by name, with a leading axis of toys.
Batch: TypeAlias = dict[str, Floats]


def batch_of(data: DataSet) -> Batch:
    """One data set as a batch, so that real data go through the same code as toys."""
    return {name: np.asarray(values)[None] for name, values in data.items()}


def size_of(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def rows_of(batch: Batch, chosen: Any) -> Batch:
    return {name: values[chosen] for name, values in batch.items()}


def joined(batches: Sequence[Batch]) -> Batch:
    """Batches end to end, padded alike where their numbers of events differ."""
    longest = {name: max(np.shape(b[name])[1:2] for b in batches) for name in batches[0]}
    return {
        n: np.concatenate([padded(b[n], *room) if room else b[n] for b in batches])
        for n, room in longest.items()
    }


def capacity(events: float) -> int:
    """Room for that many events, from few enough sizes that toys seldom need a new program."""
    step = max(32, 2 ** int(np.log2(max(events, 1)) - 3))
    return int(max(np.ceil(events / step), 1) * step)


class Simulator:
    """Draws toys at one theta, or at a theta for each toy. Latent parameters are drawn anew."""

    def __init__(self, model: Model, theta: Floats) -> None:
        self.model = model
        self.theta = theta[..., : model.layout.ordinary]
        first = self.theta.reshape(-1, self.theta.shape[-1])[0] if self.theta.size else self.theta.reshape(0)
        self.first = np.concatenate([first, model.example[len(first) :]])
        self.lines = {line.name: line for line in model.evaluated(self.first)}
        self.series_inputs: dict[tuple[str, ...], Formulas] = {}
        # A line that is alike in all toys keeps its distribution, and with it any tables for drawing.
        drawn = set(model.lines)
        self.alike = {
            name
            for name, node in model.formulas.program.roots.items()
            if theta.ndim == 1 and not (set(model.formulas.reads(node)) - {name}) & drawn
        }

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        return self.draw_with_latent(rng, count)[0]

    def draw_with_latent(
        self, rng: np.random.Generator, count: int, given: Batch | None = None
    ) -> tuple[Batch, Batch]:
        """The data, and the latent values behind them. `given` are latent values to keep."""
        drawn = dict(given or {})
        for name, line in self.lines.items():
            if name not in drawn:
                with np.errstate(all="ignore"):
                    if name in self.model.series:
                        drawn |= self.draw_series(self.model.series[name], rng, count, drawn)
                    else:
                        drawn |= self.draw_line(name, line.distribution, rng, count, drawn)
        data = {name: values for name, values in drawn.items() if name in self.model.data}
        return data, {name: values for name, values in drawn.items() if name not in data}

    def draw_line(
        self, name: str, first: Distribution, rng: np.random.Generator, count: int, drawn: Batch
    ) -> Batch:
        source = self.model.compiler.ragged.get(name)
        shape = (count, *np.shape(self.lines[name].x)) if source in (None, name) else drawn[source].shape
        distribution = first if name in self.alike else self.given(name, drawn, shape)
        if not np.all(distribution.allowed()):
            raise OutputFailed(self.undefined(name, distribution))
        if isinstance(distribution, Flagged):
            values, flags = distribution.sample_flagged(rng, shape)
            return {name: values, **{f"{name}#{side}": flag for side, flag in flags.items()}}
        values = distribution.sample(rng, shape)
        if isinstance(distribution, Extended):
            expected = float(np.max(distribution.mean_count()))
            return {name: padded(values, capacity(max(values.shape[1], expected + 4.5 * np.sqrt(expected))))}
        if name not in self.model.data and self.model.compiler.study.parameters[name].ordered:
            return {name: np.sort(values, axis=1)}
        if source is not None:
            return {name: np.where(np.isnan(drawn[source]), np.nan, values)}
        return {name: values}

    def draw_series(self, series: Series, rng: np.random.Generator, count: int, drawn: Batch) -> Batch:
        if series.lines not in self.series_inputs:
            self.series_inputs[series.lines] = self.model.compile(series.inputs)
        thetas = np.broadcast_to(self.theta, (count, self.theta.shape[-1]))
        rest = self.undrawn(drawn)
        inputs = compiled_roots()(self.series_inputs[series.lines], thetas, drawn, rest)
        rows = np.size(self.lines[series.lines[0]].x)
        return dict(zip(series.lines, series.draw(inputs, rng, (count, rows)), strict=True))

    def given(self, name: str, drawn: Batch, shape: tuple[int, ...]) -> Distribution:
        """A line's distribution in each toy, given that toy's values of other lines."""
        thetas = np.broadcast_to(self.theta, (shape[0], self.theta.shape[-1]))
        rest = self.undrawn(drawn)
        line = replace(self.model.formulas, program=self.model.formulas.program.only(name))
        first = self.lines[name].distribution
        if self.model.compiler.ragged:
            first = line.evaluate(np, self.first, {**rest, **rows_of(drawn, 0)})[name]
        elif len(self.lines) >= FEWEST_LINES and not self.model.formulas.program.integrates:
            line, aliases = anonymous(self.model.formulas, name)
            blocks = (b for b in self.model.layout.blocks if b.name in aliases and not b.latent)
            drawn = {**drawn, **{block.name: block.of(thetas.T).T for block in blocks}}
            drawn, rest = ({new: d[old] for old, new in aliases.items() if old in d} for d in (drawn, rest))
        return distribution_in_each(line, first, thetas, drawn, rest, shape)

    def undrawn(self, drawn: Batch) -> DataSet:
        return {n: v for n, v in self.model.data.items() if n not in drawn and not n.endswith(ROW_WEIGHTS)}

    def undefined(self, name: str, distribution: Distribution) -> str:
        broken = next(c.requirement for c in distribution.conditions() if not np.all(c.holds))
        values = zip(self.model.layout.names[:8], self.first, strict=False)
        where = ", ".join(f"{parameter} = {value:.6g}" for parameter, value in values)
        return f"Toys cannot be drawn at or near {where}: for `{name}`, {broken}."


def distribution_in_each(
    line: Formulas, first: Distribution, thetas: Floats, drawn: Batch, rest: DataSet, shape: tuple[int, ...]
) -> Distribution:
    """The distribution of a line's one root at each theta, given that toy's data. `first` is one like it."""
    (varying,) = compiled_roots()(line, thetas, drawn, rest).values()
    if any(leaf is None for leaf in varying):
        varying = [
            own[None] if leaf is None else leaf for leaf, own in zip(varying, leaves(first), strict=True)
        ]
    return with_leaves(first, varying, shape)


def padded(events: Floats, room: int) -> Floats:
    return np.pad(
        events, [(0, 0), (0, room - events.shape[1]), *[(0, 0)] * (events.ndim - 2)], constant_values=np.nan
    )


def simulate_each(model: Model, thetas: Floats, rng: np.random.Generator) -> Batch:
    """One data set for each theta. Latent values are kept if the thetas have them, and else drawn."""
    blocks = [block for block in model.layout.blocks if block.latent and block.offset < thetas.shape[1]]
    given = {block.name: block.of(thetas.T).T for block in blocks}
    return Simulator(model, thetas).draw_with_latent(rng, len(thetas), given)[0]


@cache
def compiled_roots() -> Any:
    """Each root in each toy. A distribution is given as its leaves, with None for a constant matrix."""
    from inference.model.traced import jax, jnp

    def roots(formulas: Formulas, theta: Array, drawn: DataSet, rest: DataSet) -> dict[str, Any]:
        shared = {id(value) for value in formulas.constants.values() if value.ndim > 1}
        return {
            name: [None if id(leaf) in shared else leaf for leaf in leaves(value)]
            if isinstance(value, Distribution)
            else value
            for name, value in formulas.evaluate(jnp, theta, {**rest, **drawn}).items()
        }

    return jax.jit(jax.vmap(roots, (None, 0, 0, None)))
