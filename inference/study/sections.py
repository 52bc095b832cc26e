"""The sections of a study that describe the model."""

import math
from typing import Annotated, Any

from pydantic import Field, PlainValidator, StrictBool, ValidationInfo, WithJsonSchema

from inference.study import fields
from inference.study.fields import (
    Duration,
    Finite,
    Formula,
    Number,
    Numbers,
    OneOrList,
    Section,
    Span,
    Sweep,
    Text,
    Whole,
)
from inference.study.limits import MAX_ELEMENTS
from inference.study.ode import Ode
from inference.study.plot import PlotStyle
from inference.study.source import as_list

HELD = fields.either(fields.NUMBER, fields.array_of({"type": ["number", "string", "null"]}))


def held(value: Any, info: ValidationInfo) -> float | list[Any]:
    if not isinstance(value, list) or all(item is None for item in value):
        return fields.numbers(value, info)
    return [None if item is None else fields.finite(fields.number(item, info)) for item in value]


class Parameter(Section):
    """An unknown of the model. With no keys, it is a free real number."""

    min: Number = Field(-math.inf, description="The lowest value that is physically possible.")
    max: Number = Field(math.inf, description="The highest value that is physically possible.")
    start: Numbers | None = Field(
        None, description="A hint for the fit: one number, or one for each element."
    )
    fixed: Annotated[float | list[Any], PlainValidator(held), WithJsonSchema(HELD)] | None = Field(
        None, description="Holds it at this value, or at one for each element; `null` leaves an element free."
    )
    integer: StrictBool = Field(False, description="Whether it takes whole values only.")
    size: Annotated[Whole, Field(ge=1, le=MAX_ELEMENTS)] | None = Field(
        None, description="Makes it a vector with this many elements, `theta[0]` and so on."
    )
    index: Text | None = Field(
        None, description="A column: one element for each of its labels, used as `a[county]`."
    )
    terms: Text | None = Field(
        None, description="A regression in R's notation: the coefficients of `linear(b)`, and group effects."
    )
    ordered: StrictBool = Field(False, description="Whether the elements are kept increasing.")
    unit: Text = Field("", description="The unit to show in tables and plots.")
    label: Text = Field("", description="The name to show in plots.")

    @property
    def is_fixed(self) -> bool:
        """Whether every element is."""
        return None not in as_list(self.fixed)


class Hypothesis(Section):
    """The study with some changes. In `define`, `model` and `priors`, the value `remove` deletes a line."""

    fix: dict[str, Finite] = Field({}, description="Parameters, or single elements, to hold at a value.")
    drop: OneOrList[Text] | None = Field(None, description="The terms of a regression to leave out.")
    range: dict[str, Span] = Field({}, description="Narrower limits, as `p: [0, 0.25]`.")
    define: dict[str, Formula] = Field({}, description="Definitions to add, replace or `remove`.")
    model: dict[str, Formula] = Field({}, description="Model lines to replace, for the same observed data.")
    priors: dict[str, Formula] = Field({}, description="Priors to add, replace or `remove`.")
    odds: Annotated[Finite, Field(gt=0)] = Field(1.0, description="Its prior weight in a `compare`.")


class Blind(Section):
    """Data that are replaced by their expectation. Nothing printed or stored depends on their real values."""

    observed: OneOrList[Text] = Field(description="The data or the channels to hide.")
    truth: dict[str, Finite] = Field(
        {}, description="Where to take the expectation. Other parameters are fitted to the remaining lines."
    )


class Outline(Section):
    """A statistical analysis: data, a model, and what to compute."""

    title: Text = Field("", description="The heading of the report.")
    description: Text = Field("", description="Text for the top of the report.")
    seed: Whole = Field(0, description="The seed of every random number.")
    budget: Duration = Field(
        30, description="The limit on each output's work, as its rough time on one core: `90s`, `5m`, `2h`."
    )
    extends: OneOrList[Text] | None = Field(
        None, description="A study file that this one changes key by key, or a list of them to combine."
    )
    python: Text | None = Field(None, description="A file of functions for formulas; needs `--trust`.")
    data: dict[str, Any] = Field(
        {}, description="Numbers, lists, formulas, tables, histograms and planned data."
    )
    parameters: dict[str, Any] = Field({}, description="The unknowns, with their limits.")
    define: dict[str, Formula] = Field({}, description="Named formulas, in any order.")
    channels: Any = Field(None, description="Binned counts as sums of samples, with their uncertainties.")
    workspace: Any = Field(None, description="A pyhf workspace, or a list of them, in place of `channels`.")
    ode: Ode | None = Field(None, description="Differential equations, whose states formulas may read.")
    model: dict[str, Formula] = Field(description="The distribution of each observed or latent name.")
    priors: dict[str, Formula] = Field({}, description="The prior of each parameter.")
    blind: Blind | None = Field(None, description="Hides some of the observed data.")
    hypotheses: dict[str, Any] = Field({}, description="Named variants of the study.")
    outputs: dict[str, Any] = Field(description="What to compute, by name.")
    plot: PlotStyle | None = Field(None, description="The style, width and formats of the figures.")
    sweep: Sweep | None = Field(None, description="Dotted paths and the values to repeat the study at.")
