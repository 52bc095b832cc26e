"""The forms of an entry of `data` that are written as mappings."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from inference.study.fields import (
    FORMULA,
    NUMBER,
    Formula,
    Numbers,
    Section,
    Span,
    Text,
    Whole,
    array_of,
    either,
    formula_text,
)
from inference.study.limits import MAX_PLANNED_ROWS
from inference.tables.options import ReadOptions


class Rows(Section):
    columns: dict[str, Text] = Field({}, description='Names for awkward headers, as `z: "Redshift (CMB)"`.')
    where: Formula | None = Field(None, description="Keeps the rows for which this formula holds.")
    only: dict[str, Text] = Field(
        {}, description="Keeps the rows with this label in a column, as `site: Oslo`."
    )
    levels: dict[str, list[Text]] = Field(
        {}, description="The labels of a column in order, with the reference first, as `dose: [low, high]`."
    )
    repeat: Text | None = Field(None, description="A column of counts: each row stands for that many.")
    similar_labels: Literal["keep", "merge"] | None = Field(
        None, description="Whether labels such as `Oslo`, `OSLO` and `Oslo.` stay apart or become one."
    )
    missing: Literal["error", "drop"] = Field(
        "error", description="What to do with a row that lacks a value in a column in use."
    )
    missing_labels: Literal["keep", "drop"] | None = Field(
        None, description="Whether labels such as `NA`, `NaN` and `.` are real, or their rows are left out."
    )
    gaps: Literal["error", "span"] = Field(
        "error", description="What to do where `lag` would read across rows that are left out."
    )


class FileTable(ReadOptions, Rows):
    """A table in a file. Under the key `runs`, its column `x` is `runs.x`, or plain `x`."""

    file: Text = Field(description="The file, from the folder of the study.")


class InlineTable(Rows):
    """A table written in the study, or given as a DataFrame."""

    table: Annotated[
        dict[str, Any],
        WithJsonSchema({"type": "object", "additionalProperties": {"type": ["array", "string"]}}),
    ] = Field(description="The values of each column, or a formula for them.")


class Matrix(ReadOptions, Section):
    """A matrix in a file."""

    matrix: Text = Field(description="The file, from the folder of the study.")
    rows: Text | None = Field(None, description="A table: keeps the rows and columns that it keeps.")


class Histogram(Section):
    """Counts in bins. Under the key `n`, `n.edges` and `n.centres` exist too, and perhaps `n.errors`."""

    histogram: Annotated[str, PlainValidator(formula_text), WithJsonSchema(FORMULA)] = Field(
        description="The values to count or, with `file`, the histogram's path within it."
    )
    file: Text | None = Field(None, description="A ROOT file that holds the histogram, with its bins.")
    bins: Annotated[Numbers, WithJsonSchema(either(NUMBER, array_of(NUMBER)))] | None = Field(
        None, description="The number of equal bins, or a list of the edges. Required without `file`."
    )
    range: Span | None = Field(None, description="The ends of equal bins, as `[low, high]`.")
    weights: Formula | None = Field(None, description="What each value counts for, which may be negative.")


class Planned(Section):
    """Data not yet observed. The word `planned` alone takes its shape from the model line."""

    planned: Annotated[Whole, Field(ge=1, le=MAX_PLANNED_ROWS)] = Field(
        description="The number of independent rows."
    )


# Each form by the key that marks it. The first that an entry has decides.
FORMS: dict[str, type[Section]] = {
    "histogram": Histogram,
    "file": FileTable,
    "table": InlineTable,
    "matrix": Matrix,
    "planned": Planned,
}
