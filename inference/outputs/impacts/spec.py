from collections.abc import Iterator

from pydantic import Field

from inference.study.fields import OneOrList, Text
from inference.study.options import Conflict, WithAsimov, WithOf, WithUnder, Work


class Impacts(WithOf, WithUnder, WithAsimov):
    """The pulls of the constrained parameters, and their shares in the error of one quantity."""

    of: OneOrList[Text] | None = Field(
        None, description="The parameter or definition that is measured; by default the one unconstrained."
    )
    groups: dict[str, OneOrList[Text]] = Field(
        {}, description='Parameters whose joint share is wanted, by name or pattern, as `jets: ["JET_*"]`.'
    )

    rule = "estimate"
    refits = False
    answers = ("error",)

    def work(self) -> Work:
        return Work(only_fits=20)

    def conflicts(self) -> Iterator[Conflict]:
        if self.of and len(self.of) > 1:
            yield "of", f"Impacts are on one quantity, not {len(self.of)}.", "Give each an output of its own."
