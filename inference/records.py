"""What an output hands to the pipeline and the report: rows, tables, figures and draws."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from inference.copies import altered

if TYPE_CHECKING:
    from numpy.typing import NDArray

Values: TypeAlias = "NDArray[Any] | Sequence[Any]"
Table: TypeAlias = Mapping[str, Values]
# The label and the unit of each name that has either.
Labels: TypeAlias = Mapping[str, Sequence[str]]

# The `colour` of data and guides, which belong to no series.
NEUTRAL = -1
# The marks that guide the eye, and show no data.
GUIDES = ("vline", "hline", "span")

# In order of gravity.
Status = Literal[
    "ok", "boundary", "multimodal", "unidentified", "empty", "imprecise", "not_converged", "failed"
]


# Never modified, but not frozen: that would be a tenth of the time of a sweep of small fits.
@dataclass
class Row:
    """One number of summary.csv. The pipeline adds the output's name and kind, and the sweep point."""

    quantity: str
    value: float | None
    of: str = ""
    mc_error: float | None = None
    status: Status = "ok"
    note: str = ""
    method: str = ""
    via: str = ""
    level: float | None = None
    piece: int | None = None
    under: str = ""
    truth: Mapping[str, float | str] = field(default_factory=dict)
    # The settings of a new row that is predicted.
    at: Mapping[str, float | str] = field(default_factory=dict)

    def but(self, **changes: Any) -> "Row":
        return altered(self, **changes)


@dataclass(frozen=True)
class Layer:
    """One series of a panel.

    line, dashed: y against x. points: markers, with bars from low to high if given. band: low to high
    against x. steps: a histogram with bin edges x and heights y. bars: heights y at the values or labels x.
    vline: a rule at each x. hline: a rule at each y. span: shading from x[0] to x[1].
    hbars: lengths x at the labels y. hpoints: points whose bars run along x. fill: a solid band, for stacks.
    hatched: a band through which colours show. ticks, dashes: short marks at x, y, upright or level.
    area: the inside of the outlines x, y, which NaNs separate. image: z[row, column] over the centres y
    and x; any `levels` are the ends of its scale. contour: where that z is under each of the `levels`.
    Layers with one `colour` number share a colour.
    """

    mark: Literal[
        "line",
        "dashed",
        "points",
        "band",
        "hatched",
        "ticks",
        "dashes",
        "steps",
        "bars",
        "hbars",
        "hpoints",
        "fill",
        "contour",
        "area",
        "vline",
        "hline",
        "span",
        "image",
    ]
    x: Values = ()
    y: Values = ()
    low: Values = ()
    high: Values = ()
    z: Values = ()
    label: str = ""
    colour: int | None = None
    levels: Sequence[float] = ()


@dataclass(frozen=True)
class Panel:
    layers: Sequence[Layer]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    # The ends of an axis, where they are not to follow the layers.
    x_range: Sequence[float] = ()
    y_range: Sequence[float] = ()
    # What an axis shows at 0, 1, 2, … in place of numbers.
    x_names: Sequence[str] = ()
    y_names: Sequence[str] = ()
    # A strip under it with the same x axis, as for residuals.
    below: "Panel | None" = None


@dataclass(frozen=True)
class Figure:
    """A plot as numbers, which the report draws. Panels fill rows of `columns`; None leaves a gap."""

    name: str
    caption: str
    panels: Sequence[Panel | None]
    columns: int = 1
    # Whether only the outer panels label their axes, which the others share.
    shares_axes: bool = False
    # Whether the figures of several hypotheses can be drawn as one.
    overlays: bool = True
    # By hypothesis, the numbers from which `plot` can have it drawn another way.
    sources: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def in_grid(name: str, caption: str, panels: Sequence[Panel | None], columns: int = 2) -> list[Figure]:
    """One figure of at most so many columns, or none if there are no panels."""
    return [Figure(name, caption, panels, min(len(panels), columns))] if panels else []


@dataclass(frozen=True)
class Draws:
    """Posterior draws shaped (chain, draw, …), with the dimension name and labels of each vector."""

    posterior: Mapping[str, Values]
    sample_stats: Mapping[str, Values] = field(default_factory=dict)
    dimensions: Mapping[str, tuple[str, Values]] = field(default_factory=dict)
    log_prior: Mapping[str, Values] = field(default_factory=dict)
    # By line, for each observation, at one draw in `log_likelihood_step`.
    log_likelihood: Mapping[str, Values] = field(default_factory=dict)
    log_likelihood_step: int = 1


@dataclass(frozen=True)
class Result:
    """Everything that one output found at one sweep point."""

    rows: Sequence[Row]
    # A methods paragraph: what was really done, with its citation.
    procedure: str = ""
    tables: Mapping[str, Table] = field(default_factory=dict)
    # Deferred, since sweeps and scripts seldom look at them.
    figures: Callable[[], Sequence[Figure]] = tuple
    draws: Draws | None = None
    # With a list in `under`, `draws` are the first hypothesis's, and these the others', by name.
    other_draws: Mapping[str, Draws | None] = field(default_factory=dict)


def label_slot(name: str, has_unit: bool = True) -> str:
    """Stands in a figure's text for a name's label and unit, so that changing those computes nothing."""
    return f"\ue000{name}\ue001" if has_unit else f"\ue000{name}\ue002"


def unit_slot(label: str, bracketed: bool = False) -> str:
    """Stands for the unit of a `label_slot` after a space, if it has one."""
    end = "\ue004" if bracketed else "\ue003"
    return label[:-1] + end if re.fullmatch("\ue000[^\ue000]*\ue001", label) else ""


def as_shown(result: Result, labels: Labels, plot: Mapping[str, Any] | None) -> Result:
    """The result with the slots in its figures filled, and with the frames that `plot` asks for."""

    def label(slot: re.Match[str]) -> str:
        name, bracket, element = slot[1].partition("[")
        text, unit = labels.get(name, ("", ""))
        text = f"{text or name}{bracket}{element}" if slot[2] in "\ue001\ue002" else ""
        return text + (
            "" if not unit or slot[2] == "\ue002" else f" {unit}" if slot[2] == "\ue003" else f" ({unit})"
        )

    def filled(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub("\ue000([^\ue001-\ue004]*)([\ue001-\ue004])", label, value)
        if isinstance(value, Figure | Panel | Layer):
            return replace(value, **{key: filled(inner) for key, inner in vars(value).items()})
        if getattr(getattr(value, "dtype", None), "kind", "") == "U":
            value = value.tolist()
        is_nested = isinstance(value, list | tuple) and not isinstance(next(iter(value), 0), int | float)
        return list(map(filled, value)) if is_nested else value

    return replace(result, figures=lambda: framed(filled(result.figures()), plot))


def framed(figures: Sequence[Figure], plot: Mapping[str, Any] | None) -> list[Figure]:
    """With the `log`, `range` and `labels` of `plot`.

    They are for the axes of the first figure, and for those of later ones that have the same label.
    """
    if not (plot and figures):
        return list(figures)
    first = [panel for panel in figures[0].panels if panel]

    def changed(panel: Panel) -> Panel:
        changes: dict[str, Any] = {}
        for axis in "xy":
            named = {getattr(main, f"{axis}_label") for main in first} - {""}
            if getattr(panel, f"{axis}_label") not in named and not any(panel is main for main in first):
                continue
            if plot["log"] is not None:
                changes[f"log_{axis}"] = axis in plot["log"]
            if axis in plot["range"]:
                changes[f"{axis}_range"] = plot["range"][axis]
            # A panel of names has no quantity to call by the label.
            if axis in plot["labels"] and (getattr(panel, f"{axis}_label") or not named):
                changes[f"{axis}_label"] = plot["labels"][axis]
        return replace(panel, **changes)

    found = [replace(each, panels=[panel and changed(panel) for panel in each.panels]) for each in figures]
    notes = dict.fromkeys(_log_note(panel, axis) for panel in first for axis in plot["log"] or ())
    return [replace(found[0], caption=found[0].caption + "".join(notes)), *found[1:]]


def _log_note(panel: Panel, axis: str) -> str:
    """What a logarithmic axis cannot show."""
    values = [value for layer in panel.layers if layer.mark not in GUIDES for value in getattr(layer, axis)]
    if getattr(panel, f"{axis}_names") or any(isinstance(value, str) for value in values):
        return " An axis of labels cannot be logarithmic."
    signs = {(value > 0, value >= 0) for value in values if value is not None and not math.isnan(value)}
    if (True, True) in signs and len(signs) > 1:
        return " Values of 0 or less are off the logarithmic axis."
    return " Values of 0 are off the logarithmic axis." * ((False, True) in signs)
