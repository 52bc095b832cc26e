from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from inference.study.fields import Alpha, OneOrList, Text
from inference.study.options import Conflict, Options, Work


class Adjust(Options):
    """The p-values of several tests, over all sweep points, corrected for their number."""

    tests: OneOrList[Text] = Field(description="The `test` and `terms` outputs that form the family.")
    method: Literal["holm", "bonferroni", "benjamini_hochberg"] = Field(
        "holm", description="The first two control the family-wise error, the last the false discovery rate."
    )
    alpha: Alpha = Field(0.05, description="Rejects when the adjusted p-value is at most this.")

    references = {"tests": ("test", "terms")}
    reads_results = True

    def work(self) -> Work:
        return Work(only_fits=5)

    def conflicts(self) -> Iterator[Conflict]:
        yield from self.ignored(("sweep",), "on `adjust`, which takes the points of its tests")
