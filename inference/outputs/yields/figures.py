"""The yields of each channel, stacked, before and after the fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from inference.model.model import Model
from inference.outputs.estimate.figures.counts import Counts
from inference.outputs.estimate.figures.fit import Fit, poisson_bars, spans_decades
from inference.outputs.estimate.figures.rows import Rows
from inference.outputs.estimate.figures.stacks import Spectrum, stack_figure, stacked
from inference.outputs.yields.channels import Channel
from inference.records import Figure

MOST_CHANNELS, MOST_NUMBERED = 12, 12
WHEN = {"postfit": "after", "prefit": "before"}


def yield_figures(table: Mapping[str, np.ndarray], model: Model, channels: Sequence[Channel]) -> list[Figure]:
    data = Fit.of_data(model)
    lines = {line.name: Counts(Rows(data, line)) for line in data.lines if np.ndim(line.x) == 1}

    def on_axis(channel: Channel, fit: str) -> Spectrum:
        found, counts = spectrum(table, channel.name, fit), lines.get(channel.observed or "")
        if counts is None or counts.axis is None:
            return found
        return replace(
            found, edges=counts.edges, x_label=counts.axis[0], names=(), log_x=spans_decades(counts.edges)
        )

    spectra = {fit: [on_axis(channel, fit) for channel in channels[:MOST_CHANNELS]] for fit in WHEN}
    order = stacked([*spectra["postfit"], *spectra["prefit"]], None)
    rest = f" The first {MOST_CHANNELS} channels are shown." * (len(channels) > MOST_CHANNELS)
    return [
        stack_figure(fit, f"The yields {when} the fit.{rest}", spectra[fit], order, is_asked=False)
        for fit, when in WHEN.items()
    ]


def spectrum(table: Mapping[str, np.ndarray], channel: str, fit: str) -> Spectrum:
    """A channel's total is its last sample."""
    own = table["channel"] == channel
    samples = {name: own & (table["sample"] == name) for name in dict.fromkeys(table["sample"][own].tolist())}
    total = samples.pop(next(reversed(samples)))
    counts, expected = table["observed"][total], np.nan_to_num(table[fit][total])
    return Spectrum(
        np.arange(len(counts) + 1, dtype=float) + (0.5 if len(counts) > MOST_NUMBERED else -0.5),
        counts,
        poisson_bars(counts),
        expected,
        np.nan_to_num(table[f"{fit}_error"][total]),
        {name: np.nan_to_num(table[fit][rows]) for name, rows in samples.items()} or {"": expected},
        "bin" * (len(counts) > 1),
        "yield",
        title=channel,
        names=[str(number + 1) * (len(counts) > 1) for number in range(len(counts))]
        * (len(counts) <= MOST_NUMBERED),
    )
