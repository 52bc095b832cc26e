from collections.abc import Iterator

from pydantic import Field

from inference.study.fields import Formula, Text
from inference.study.options import Conflict, Simulation, WithOf


class Recovery(Simulation, WithOf):
    """The bias, spread and pulls of an estimate."""

    estimate: Text | None = Field(None, description="The `estimate` output to study.")
    estimator: Formula | None = Field(None, description="Instead, a formula of the data that estimates `of`.")

    answers = ("bias",)
    references = {"estimate": ("estimate",)}
    formulas = {"estimator": "statistic"}

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if (self.estimate is None) == (self.estimator is None):
            remedy = "Name an `estimate` output, or give an `estimator` formula with `of`."
            yield "estimator", "A `recovery` takes exactly one of `estimate` and `estimator`.", remedy
        elif self.estimator is not None and self.of is None:
            yield "estimator", "An `estimator` needs `of`.", "Add `of` with the quantity that it estimates."
