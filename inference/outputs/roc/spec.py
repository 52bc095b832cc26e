from collections.abc import Mapping

from pydantic import Field

from inference.outputs.test.spec import Test
from inference.study.fields import OneOrList, Text
from inference.study.options import Options, Simulation, Under


class Roc(Simulation):
    """Power against size, for one or more tests."""

    test: OneOrList[Text] = Field(description="The `test` outputs to study.")

    rule = "power"
    answers = ("auc",)
    references = {"test": ("test",)}

    def simulated_under(self, outputs: Mapping[str, Options]) -> Under:
        """The hypothesis of the truth: the tests' alternative if they share one, else the full study."""
        first, *others = (test.h1 for name in self.test if isinstance(test := outputs[name], Test))
        return first if all(h1 == first for h1 in others) else "full"
