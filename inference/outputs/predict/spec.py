import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from inference.study import fields
from inference.study.fields import Level, OneOrList, Slip, Text
from inference.study.options import ESS, TOY_KEYS, Conflict, Count, WithToys, WithUnder, Work
from inference.study.source import as_list

MOST_POINTS = 2000


def settings(value: Any, info: ValidationInfo) -> list[float | str]:
    """A grid, or labels. A bare word is a label, and a formula has brackets."""
    items = as_list(value)
    if any(isinstance(item, str | bool) for item in items):
        try:
            if all(
                not isinstance(item, bool) and (not isinstance(item, str) or "(" in item) for item in items
            ):
                return [*fields.distinct(fields.grid(value, info))]
        except Slip:
            pass
        return [
            *fields.distinct(
                [float(item) if item is True or item is False else fields.text(item) for item in items]
            )
        ]
    return [*fields.distinct(fields.grid(value, info))]


SETTINGS = fields.either(
    fields.NUMBER, fields.array_of({"type": ["number", "string", "boolean"]}), fields.SPACED
)
Settings = Annotated[list[float | str], PlainValidator(settings), WithJsonSchema(SETTINGS)]


class Predict(WithUnder, WithToys):
    """The mean of new rows, and where a new observation will lie."""

    target: Text | None = Field(
        None,
        alias="of",
        description="An observed name, a latent one or a definition; by default the only observed one.",
    )
    at: dict[str, Settings] = Field(
        {}, description="A grid or labels for each column. A group that is left out is a new one."
    )
    level: OneOrList[Level] = Field([0.95], description="A level such as `0.9` or `90%`, or a list of them.")
    source: Literal["fit", "posterior"] = Field(
        "fit", alias="from", description="What the prediction rests on."
    )
    ess: Count = Field(4000, description=ESS)

    rule = "interval"
    answers = ("mean", "lower", "upper")

    def is_bayesian(self) -> bool:
        return self.source == "posterior"

    def work(self) -> Work:
        return Work(sampler_runs=int(self.is_bayesian()), seconds=5.0, fits_per_toy=2)

    def why_no_plot(self) -> str:
        return "" if self.at else "Without `at`, a prediction has no plot."

    def conflicts(self) -> Iterator[Conflict]:
        if self.is_bayesian():
            yield from self.ignored(TOY_KEYS, "with `from: posterior`", ", or set `ess`")
        else:
            yield from super().conflicts()
            yield from self.ignored(("ess",), "with `from: fit`")
        if (count := math.prod(map(len, self.at.values()))) > MOST_POINTS:
            yield "at", f"This is {count:,} new rows; the limit is {MOST_POINTS:,}.", "Use coarser grids."
