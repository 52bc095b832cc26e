"""The yields of each channel, stacked, before and after the fit."""

from collections.abc import Mapping

import numpy as np

from inference.outputs.estimate.figures.fit import poisson_bars
from inference.outputs.estimate.figures.stacks import Spectrum, stack_figure, stacked
from inference.records import Figure

MOST_CHANNELS, MOST_NUMBERED = 12, 12
WHEN = {"postfit": "after", "prefit": "before"}


def yield_figures(table: Mapping[str, np.ndarray]) -> list[Figure]:
    channels = list(dict.fromkeys(table["channel"].tolist()))
    spectra = {fit: [spectrum(table, channel, fit) for channel in channels[:MOST_CHANNELS]] for fit in WHEN}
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
        "bin",
        "yield",
        title=channel,
        names=[str(number + 1) for number in range(len(counts))] * (len(counts) <= MOST_NUMBERED),
    )
