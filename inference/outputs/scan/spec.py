import math
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from inference.study.fields import Span, Whole
from inference.study.options import Conflict, WithAsimov, WithOf, WithUnder, Work


class Scan(WithOf, WithUnder, WithAsimov):
    """The profile likelihood of each quantity on a grid, as a table and a plot."""

    range: Span | None = Field(
        None, description="The values to scan, as `[low, high]`; by default out to three sigmas."
    )
    points: Annotated[Whole, Field(ge=2, le=10_000)] = Field(41, description="How many, evenly spaced.")

    rule = "interval"
    refits = False
    answers = ("estimate",)
    answers_each_quantity = True

    def work(self) -> Work:
        return Work(only_fits=20)

    def conflicts(self) -> Iterator[Conflict]:
        if self.range and not 0 < self.range[1] - self.range[0] < math.inf:
            yield "range", "The range to scan has no finite length.", "Give two different numbers."
