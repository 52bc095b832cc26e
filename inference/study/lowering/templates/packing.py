"""Channels as a few arrays and formulas, whose number does not grow with the samples or the modifiers.

The yields are one matrix: a column for each bin of each channel, and a row for each of a channel's samples.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from inference.arrays import Floats
from inference.formula.histfactory import norm_coefficients, shape_basis
from inference.formula.tree import quoted
from inference.study.lowering.lowered import Lowered
from inference.study.lowering.templates.model import PREFIX, Channel, Sample, rows_of_shapes
from inference.study.lowering.templates.parameters import Nuisance

# The number of `normsys` parameters is rounded up to this, so that like signal models share a program.
NORM_PADDING = 4
# More names than this could pass the limit on a formula's length.
MOST_JOINED = 500


class Packer:
    """`scalars` are the study's own parameters that multiply a sample."""

    def __init__(
        self, channels: Sequence[Channel], parameters: Mapping[str, Nuisance], scalars: Sequence[str]
    ) -> None:
        self.channels, self.parameters, self.lowered = channels, parameters, Lowered()
        self.origin, self.scalars = channels[0].origin[:1], scalars
        sizes = dict.fromkeys(scalars, 1) | {name: len(one.start) for name, one in parameters.items()}
        self.size = sum(sizes.values())
        self.offsets = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.shape = max(len(channel.samples) for channel in channels), channels[-1].span.stop
        self.vector = self.joined("parameters", list(sizes)) if sizes else ""

    def data(self, name: str, values: Any) -> str:
        self.lowered.add("data", name := f"{PREFIX}.{name}", np.asarray(values, float), self.origin)
        return name

    def define(self, name: str, formula: str) -> str:
        self.lowered.add("define", name := f"{PREFIX}.{name}", formula, self.origin)
        return name

    def joined(self, name: str, parts: Sequence[str]) -> str:
        """Defines a vector of parameters end to end."""
        if len(parts) > MOST_JOINED:
            starts = range(0, len(parts), MOST_JOINED)
            parts = [self.joined(f"{name}{i}", parts[i : i + MOST_JOINED]) for i in starts]
        return self.define(name, f"concatenate({', '.join(map(quoted, parts))})")

    def gathered(self, name: str, positions: Any) -> str:
        return f"{self.vector}[{self.data(f'{name}_positions', positions)}]"

    def samples(self) -> Iterator[tuple[Channel, Sample, tuple[int, slice]]]:
        """Each with its place in the matrix of yields."""
        for channel in self.channels:
            for row, sample in enumerate(channel.samples):
                yield channel, sample, (row, channel.span)

    def add_channels(self, mentions: Collection[str]) -> None:
        """Samples get definitions only if a text in `mentions` may read one.

        The patches of a set name their signals differently, and would otherwise share no checks or analyses.
        """
        yields = self.define("yields", " * ".join([self.shifted(), *self.norms(), *self.factors()]))
        totals = self.define("totals", f"sum({yields}, axis=0)")
        for channel in self.channels:
            if any(f"{channel.name}." in text for text in mentions):
                for name, formula in channel.formulas.items():
                    self.lowered.add("define", name, formula, channel.origin)
            self.lowered.add("define", channel.total, f"{totals}[{channel.index}]", channel.origin)
            is_whole = channel.counts is None or not np.any(channel.counts % 1)
            line = f"{'poisson' if is_whole else 'continuous_poisson'}({quoted(channel.total)})"
            self.lowered.add("model", channel.observed, line, channel.origin)

    def shifted(self) -> str:
        """The nominal counts with every `histosys` applied."""
        rows = rows_of_shapes(sample for _, sample, _ in self.samples())
        nominal, shifts = np.zeros(self.shape), np.zeros((2, len(rows), *self.shape))
        for _, sample, (row, span) in self.samples():
            nominal[row, span] = sample.nominal
            shifts[:, [rows[name] for name in sample.shapes[0]], row, span] = sample.shapes[1]
        name = self.data("nominal", nominal)
        if not rows:
            return name
        alpha = self.gathered("shape", [self.offsets[name] for name in rows])
        return f"({name} + histosys({alpha}, {self.data('shape_basis', shape_basis(*shifts))}))"

    def norms(self) -> list[str]:
        """The product of each sample's `normsys`, spread over its bins."""
        lists = [[m for m in sample.modifiers if m.kind == "normsys"] for _, sample, _ in self.samples()]
        rows = {name: row for row, name in enumerate(sorted({m.name for own in lists for m in own}))}
        if not rows:
            return []
        positions = [*(self.offsets[name] for name in rows), *[0] * (-len(rows) % NORM_PADDING)]
        factors, owners = np.ones((len(positions), len(lists), 2)), np.zeros(self.shape)
        for column, (own, (_, _, place)) in enumerate(zip(lists, self.samples(), strict=True)):
            owners[place] = column
            if own:
                factors[[rows[modifier.name] for modifier in own], column] = [m.data for m in own]
        coefficients = self.data("norm_coefficients", norm_coefficients(factors[..., 0], factors[..., 1]))
        return [f"normsys({self.gathered('norm', positions)}, {coefficients})[{self.data('owners', owners)}]"]

    def factors(self) -> list[str]:
        """Layers of what multiplies the yields as it is, gathered from (1, parameters, formulas)."""
        parts, end = ["1", *filter(None, [self.vector])], 1 + self.size
        starts: dict[tuple[str, tuple[str, ...]], int] = {}
        layers: list[Floats] = []
        for channel, sample, place in self.samples():
            bins, own = np.arange(channel.bins), []
            for kind, name, *_ in sample.modifiers:
                if kind not in ("normsys", "histosys"):
                    own.append(1 + self.offsets[name] + self.elements(name, channel))
            formulas = tuple(sample.times.values())
            if set(formulas) <= set(self.scalars):
                own += [1 + self.offsets[formula] + 0 * bins for formula in formulas]
            else:
                if (channel.name, formulas) not in starts:
                    parts.append(self.product(channel, sample))
                    starts[channel.name, formulas], end = end, end + channel.bins
                own.append(starts[channel.name, formulas] + bins)
            layers += [np.zeros(self.shape) for _ in own[len(layers) :]]
            for layer, positions in zip(layers, own, strict=False):
                layer[place] = positions
        vector = self.define("factors", f"concatenate({', '.join(parts)})") if layers else ""
        return [f"{vector}[{self.data(f'factor_positions{i}', layer)}]" for i, layer in enumerate(layers)]

    def product(self, channel: Channel, sample: Sample) -> str:
        """One formula, so that a signal's shape is seen to drop out where its strength is 0."""
        names = [f"{channel.name}.{sample.name}.{origin[-1]}" for origin in sample.times]
        for name, (origin, formula) in zip(names, sample.times.items(), strict=True):
            self.lowered.add("define", name, formula, origin)
        self.lowered.add("data", ones := f"{channel.name}.each_bin", np.ones(channel.bins), origin)
        return " * ".join(map(quoted, [*names, ones]))

    def elements(self, name: str, channel: Channel) -> Any:
        """Which element of a parameter acts on each bin."""
        parameter = self.parameters[name]
        first = parameter.offsets[channel.name] if parameter.offsets else 0
        return first + np.arange(channel.bins) * parameter.is_vector

    def add_constraints(self) -> None:
        """One line for the normal constraints and one for the Poisson ones, each reading only its own."""
        lines = {"normal": "normal({mean}, {scale})", "poisson": "continuous_poisson({scale} * {mean})"}
        for distribution, line in lines.items():
            chosen = {name: one for name, one in self.parameters.items() if one.constraint == distribution}
            if chosen:
                measured = np.hstack([one.measured for one in chosen.values()])
                scale = self.data(
                    f"{distribution}_scales", np.hstack([one.scales for one in chosen.values()])
                )
                name, mean = f"auxiliary.{distribution}", self.joined(distribution, list(chosen))
                self.lowered.add("data", name, measured, self.origin)
                self.lowered.add("model", name, line.format(mean=mean, scale=scale), self.origin)
