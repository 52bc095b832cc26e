"""The keys of `plot`, which change pictures and never a number."""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from inference.study import fields
from inference.study.fields import OneOrList, Section, Slip, Span, Text
from inference.study.source import as_list

INCHES = {"in": 1.0, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
# In centimetres: from half a journal's column to a poster's.
NARROWEST, WIDEST = 4, 50
MOST_BINS = 1000
STYLE_FILE = ".mplstyle"
# The keys that change what is drawn, and not only its frame.
CONTENT_KEYS = ("x", "by", "bins", "stack")
Axis = Literal["x", "y"]
ONE_OR_BOTH = WithJsonSchema(fields.either({"enum": ["x", "y"]}, fields.array_of({"enum": ["x", "y"]})))


def inches(value: Any) -> float:
    if not (found := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(in|cm|mm|pt)\s*", str(value))):
        raise Slip("This needs a length with its unit.", "Write it as `8.6cm`, `86mm`, `3.4in` or `246pt`.")
    length = float(found[1]) * INCHES[found[2]]
    if not NARROWEST <= round(length * 2.54, 6) <= WIDEST:
        raise Slip(
            f"{found[0]} is not from {NARROWEST} to {WIDEST} cm.", "Give the width of a column or page."
        )
    return length


def bins(value: Any, info: ValidationInfo) -> int | list[float]:
    if not isinstance(value, list):
        if 1 <= (count := fields.whole(value, info)) <= MOST_BINS:
            return count
    elif 2 <= len(value) <= MOST_BINS + 1:
        edges = [fields.finite(fields.number(edge, info)) for edge in value]
        if all(low < high for low, high in pairwise(edges)):
            return edges
    raise Slip(f"This needs from 1 to {MOST_BINS:,} bins.", "Give their number, or their increasing edges.")


Bins = Annotated[
    int | list[float],
    PlainValidator(bins),
    WithJsonSchema(fields.either(fields.NUMBER, fields.array_of(fields.NUMBER))),
]


class Plot(Section):
    """How one output is drawn."""

    x: Text | None = Field(None, description="The column, observable or swept path to plot against.")
    by: Text | None = Field(None, description="A column or swept path: a colour or a panel for each label.")
    log: Annotated[list[Axis], BeforeValidator(as_list), ONE_OR_BOTH] | None = Field(
        None, description="The logarithmic axes, as `[x, y]`. With `[]` there are none."
    )
    range: dict[Axis, Span] = Field({}, description="The ends of the axes, as `{x: [low, high]}`.")
    bins: Bins | None = Field(None, description="The number of bins, or their edges.")
    stack: OneOrList[Text] | None = Field(None, description="The components to stack, from the bottom up.")
    labels: dict[Axis, Text] = Field({}, description="The axes' labels, as `{x: '$m$ (GeV)'}`.")

    @property
    def content(self) -> dict[str, Any]:
        return {key: value for key in CONTENT_KEYS if (value := getattr(self, key)) is not None}

    def less(self, swept: Collection[str]) -> "Plot":
        """Without the keys that name swept paths, which are for the plot of the sweep."""
        return self.model_copy(update={key: None for key in ("x", "by") if getattr(self, key) in swept})


class PlotStyle(Section):
    """The look of every plot."""

    style: Text | None = Field(
        None, description="A style that comes with matplotlib, or a `.mplstyle` file beside the study."
    )
    width: Annotated[float, PlainValidator(inches), WithJsonSchema({"type": "string"})] | None = Field(
        None, description="The width of each figure, as `8.6cm`, `86mm`, `3.4in` or `246pt`."
    )
    formats: OneOrList[Literal["pdf", "svg", "png"]] = Field(
        ["pdf", "png"], description="The files to write of each figure."
    )
