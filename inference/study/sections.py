"""The sections of a study that describe the model."""

import math
from typing import Annotated, Any

from pydantic import Field, StrictBool

from inference.study.fields import (
    Duration,
    Finite,
    Formula,
    Number,
    Numbers,
    Section,
    Span,
    Sweep,
    Text,
    Whole,
)
from inference.study.limits import MAX_ELEMENTS


class Parameter(Section):
    """An unknown of the model. With no keys, it is a free real number."""

    min: Number = Field(-math.inf, description="The lowest value that is physically possible.")
    max: Number = Field(math.inf, description="The highest value that is physically possible.")
    start: Numbers | None = Field(
        None, description="A hint for the fit: one number, or one for each element."
    )
    fixed: Numbers | None = Field(None, description="Holds it at this value, or at one for each element.")
    integer: StrictBool = Field(False, description="Whether it takes whole values only.")
    size: Annotated[Whole, Field(ge=1, le=MAX_ELEMENTS)] | None = Field(
        None, description="Makes it a vector with this many elements, `theta[0]` and so on."
    )
    index: Text | None = Field(
        None, description="A column: one element for each of its labels, used as `a[county]`."
    )
    ordered: StrictBool = Field(False, description="Whether the elements are kept increasing.")
    unit: Text = Field("", description="The unit to show in tables and plots.")
    label: Text = Field("", description="The name to show in plots.")


class Hypothesis(Section):
    """The study with some changes. In `define`, `model` and `priors`, the value `remove` deletes a line."""

    fix: dict[str, Finite] = Field({}, description="Parameters, or single elements, to hold at a value.")
    range: dict[str, Span] = Field({}, description="Narrower limits, as `p: [0, 0.25]`.")
    define: dict[str, Formula] = Field({}, description="Definitions to add, replace or `remove`.")
    model: dict[str, Formula] = Field({}, description="Model lines to replace, for the same observed data.")
    priors: dict[str, Formula] = Field({}, description="Priors to add, replace or `remove`.")
    odds: Annotated[Finite, Field(gt=0)] = Field(1.0, description="Its prior weight in a `compare`.")


class Outline(Section):
    """A statistical analysis: data, a model, and what to compute."""

    title: Text = Field("", description="The heading of the report.")
    description: Text = Field("", description="Text for the top of the report.")
    seed: Whole = Field(0, description="The seed of every random number.")
    budget: Duration = Field(
        30, description="The limit on each output's work, as its rough time on one core: `90s`, `5m`, `2h`."
    )
    extends: Text | None = Field(None, description="A study file that this one changes, key by key.")
    python: Text | None = Field(None, description="A file of functions for formulas; needs `--trust`.")
    data: dict[str, Any] = Field(
        {}, description="Numbers, lists, formulas, tables, histograms and planned data."
    )
    parameters: dict[str, Any] = Field({}, description="The unknowns, with their limits.")
    define: dict[str, Formula] = Field({}, description="Named formulas, in any order.")
    model: dict[str, Formula] = Field(description="The distribution of each observed or latent name.")
    priors: dict[str, Formula] = Field({}, description="The prior of each parameter.")
    hypotheses: dict[str, Any] = Field({}, description="Named variants of the study.")
    outputs: dict[str, Any] = Field(description="What to compute, by name.")
    sweep: Sweep | None = Field(None, description="Dotted paths and the values to repeat the study at.")
