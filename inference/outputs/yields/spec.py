from collections.abc import Iterator

from pydantic import Field

from inference.errors import Problem
from inference.study.document import KeyPath
from inference.study.fields import Finite, OneOrList, Text
from inference.study.options import WithAsimov, WithUnder, Work
from inference.study.values import Values


class Yields(WithUnder, WithAsimov):
    """The expected counts of each channel and sample, before and after the fit, with errors."""

    of: OneOrList[Text] | None = Field(
        None, description="The definitions to tabulate; by default each line of counts, and its terms."
    )
    prefit: dict[str, Finite] = Field(
        {}, description="The values of unconstrained parameters before the fit; by default `start`, or 1."
    )

    rule = "estimate"
    refits = False
    defaults_to_poi = False
    answers = ("postfit",)

    def work(self) -> Work:
        return Work(only_fits=2)

    def problems(self, values: Values, path: KeyPath) -> Iterator[Problem]:
        yield from values.fixes(self.prefit, (*path, "prefit"))
