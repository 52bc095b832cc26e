"""What an output hands to the pipeline and the report: rows, tables, figures and draws."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

Values: TypeAlias = "NDArray[Any] | Sequence[Any]"
Table: TypeAlias = Mapping[str, Values]
# The label and the unit of each name that has either.
Labels: TypeAlias = Mapping[str, Sequence[str]]

# The `colour` of data and guides, which belong to no series.
NEUTRAL = -1

# In order of gravity.
Status = Literal[
    "ok", "boundary", "multimodal", "unidentified", "empty", "imprecise", "not_converged", "failed"
]


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Layer:
    """One series of a panel.

    line, dashed: y against x. points: markers, with bars from low to high if given. band: low to high
    against x. steps: a histogram with bin edges x and heights y. bars: heights y at the values or labels x.
    vline: a rule at each x. hline: a rule at each y. span: shading from x[0] to x[1].
    hbars: lengths x at the labels y. area: the inside of the outlines x, y, which NaNs separate.
    image: z[row, column] over the centres y and x. Layers with one `colour` number share a colour.
    """

    mark: Literal[
        "line",
        "dashed",
        "points",
        "band",
        "steps",
        "bars",
        "hbars",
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


@dataclass(frozen=True)
class Panel:
    layers: Sequence[Layer]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class Figure:
    """A plot as numbers, which the report draws. Panels fill rows of `columns`; None leaves a gap."""

    name: str
    caption: str
    panels: Sequence[Panel | None]
    columns: int = 1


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


def label_slot(name: str) -> str:
    """Stands in a figure's text for a name's label and unit, so that changing those computes nothing."""
    return f"\ue000{name}\ue001"


def with_labels(result: Result, labels: Labels) -> Result:
    """The result with the slots in its figures filled."""

    def label(slot: re.Match[str]) -> str:
        name, bracket, element = slot[1].partition("[")
        text, unit = labels.get(name, ("", ""))
        return f"{text or name}{bracket}{element}" + (f" ({unit})" if unit else "")

    def filled(part: Any) -> Any:
        texts = {key: value for key, value in vars(part).items() if isinstance(value, str)}
        changes: dict[str, Any] = {k: re.sub("\ue000([^\ue001]*)\ue001", label, v) for k, v in texts.items()}
        for key in vars(part).keys() & {"panels", "layers"}:
            changes[key] = [inner and filled(inner) for inner in getattr(part, key)]
        return replace(part, **changes)

    return replace(result, figures=lambda: [filled(figure) for figure in result.figures()])
