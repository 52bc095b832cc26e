"""Counts over their stacked components, with a panel of ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.records import NEUTRAL, Figure, Layer, Panel, label_slot

MOST_COMPONENTS = 9
OTHER = "other"
# The ratio of the fullest bin to the emptiest past which the axis is logarithmic; and that for regions
# side by side, whose make-up matters more than any shape.
LOG_FROM, REGIONS_LOG_FROM = 200, 12


@dataclass(frozen=True)
class Spectrum:
    edges: Floats
    # The data, and the two ends of their error bars.
    counts: Floats
    bars: tuple[Floats, Floats]
    # The model's total in each bin, and its standard error.
    expected: Floats
    error: Floats
    # The heights of the components along `x`, by name. Without an `x`, one for each bin.
    parts: Mapping[str, Floats]
    x_label: str
    y_label: str
    x: Floats | None = None
    title: str = ""
    names: Sequence[str] = ()
    log_x: bool = False


def stacked(
    spectra: Sequence[Spectrum], asked: Sequence[str] | None, prefit: Sequence[Spectrum] = ()
) -> list[str]:
    """The components that get colours, which are those that stand out somewhere.

    The largest after the fit come first, so peaks and excluded signals come last.
    """
    if asked:
        return list(asked)
    totals: dict[str, float] = {}
    shares: dict[str, float] = {}
    for place, spectrum in enumerate([*spectra, *prefit]):
        whole = np.maximum(sum(map(np.abs, spectrum.parts.values())), 1e-300)
        for name, heights in spectrum.parts.items():
            usual = np.mean(heights) if spectrum.x is None else np.median(heights)
            totals[name] = totals.get(name, 0) + usual * len(spectrum.counts) * (place < len(spectra))
            shares[name] = max(shares.get(name, 0), np.max(np.abs(heights) / whole))
    kept = sorted(totals, key=lambda name: -shares[name])[:MOST_COMPONENTS]
    return sorted(kept, key=lambda name: -totals[name]) if len(totals) > 1 else []


def stack_figure(
    name: str, caption: str, spectra: Sequence[Spectrum], order: Sequence[str], is_asked: bool
) -> Figure:
    panels = [stack_panel(spectrum, order, is_asked) for spectrum in spectra]
    caption += " Hatching shows one standard error of the total." * any(
        spectrum.error.any() for spectrum in spectra
    )
    caption += " Bars are 68% intervals, and Poisson's for counts. Below: the data over the model."
    return Figure(name, caption, panels, min(len(panels), 3 if len(panels) > 4 else 2), overlays=False)


def stack_panel(spectrum: Spectrum, order: Sequence[str], is_asked: bool) -> Panel:
    edges, expected, error = spectrum.edges, spectrum.expected, spectrum.error
    centres = np.sqrt(edges[1:] * edges[:-1]) if spectrum.log_x else (edges[1:] + edges[:-1]) / 2
    steps, relative = np.repeat(edges, 2)[1:-1], np.nan_to_num(error / np.abs(expected), posinf=0)
    x, parts, share = spectrum.x, spectrum.parts, np.repeat(relative, 2)
    if x is None:
        x, parts, spread = steps, {name: np.repeat(heights, 2) for name, heights in parts.items()}, share
    else:
        spread = np.interp(x, centres, relative)
    total, filled = np.sum(list(parts.values()), axis=0), expected[expected > 0]
    span = filled.max() / max(np.quantile(filled, 0.2, method="lower"), 1) if len(filled) else 0
    log_y = span > (LOG_FROM if spectrum.x_label else REGIONS_LOG_FROM) and total.min() >= 0
    shown = [name for name in order if name in parts and parts[name].any()]
    rest = total - sum(parts[name] for name in shown)
    pieces = [(label_slot(name, has_unit=False), order.index(name), parts[name]) for name in shown]
    if np.any(np.abs(rest) > 1e-9 * np.abs(total)):
        pieces.append((OTHER if order else "", len(order), rest))
    layers, base = [], np.zeros(len(x))
    # Over decades, only what lies at the bottom shows its shape.
    for label, colour, heights in pieces[::-1] if log_y and span > LOG_FROM and not is_asked else pieces:
        layers.append(Layer("fill", x, low=base, high=(base := base + heights), label=label, colour=colour))
    strip = [Layer("hline", y=[1.0], colour=NEUTRAL)]
    if error.any():
        low, high = np.maximum(total * (1 - spread), np.minimum(total, 0)), total * (1 + spread)
        layers.append(Layer("hatched", x, low=low, high=high, label="uncertainty", colour=NEUTRAL))
        strip.append(Layer("hatched", steps, low=1 - share, high=1 + share, colour=NEUTRAL))
    layers.append(Layer("line", x, total, label="model", colour=NEUTRAL))
    layers.append(Layer("points", centres, spectrum.counts, *spectrum.bars, label="data", colour=NEUTRAL))
    ratio, low, high = (
        np.where(expected > 0, v / expected, np.nan) for v in (spectrum.counts, *spectrum.bars)
    )
    strip.append(Layer("points", centres, ratio, low, high, colour=NEUTRAL))
    # Bins that expect next to nothing have ratios of any size.
    telling = np.nan_to_num(np.abs(np.r_[low, high] - 1))[np.tile(expected >= min(2, np.median(expected)), 2)]
    reach = 1.1 * max(telling.max(initial=0), np.median(relative)) or 1
    lowest = max(np.fmin.reduce(ratio - 0.1 * reach, initial=1 - reach), 0)
    below: Panel | None = Panel(strip, y_label="data / model", y_range=(lowest, min(1 + reach, 5)))
    below = None if np.isnan(spectrum.counts).all() else below
    top = np.nanmax(np.r_[spectrum.bars[1], total])
    ends = (0.3 * min(max(filled.min(), 1), np.quantile(filled, 0.9)), 2 * top) if log_y else ()
    return Panel(
        layers,
        spectrum.x_label,
        spectrum.y_label,
        spectrum.title,
        spectrum.log_x,
        bool(log_y),
        y_range=ends,
        x_names=spectrum.names,
        below=below,
    )
