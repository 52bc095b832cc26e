from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from inference.errors import Problem
from inference.outputs.interval.spec import LEVEL, AnyVia, WithMethod
from inference.study.document import KeyPath
from inference.study.fields import Level, OneOrList
from inference.study.options import ESS, VIA, Conflict, Count
from inference.study.values import Values


class Region(WithMethod):
    """A confidence or credible region for two quantities."""

    method: Literal["neyman", "profile", "hdi"] = Field("neyman", description="`hdi` is Bayesian.")
    level: OneOrList[Level] = Field([0.95], description=LEVEL)
    via: AnyVia = Field("auto", description=VIA)
    ess: Count = Field(4000, description=ESS)

    answers = ("area",)

    def problems(self, values: Values, path: KeyPath) -> Iterator[Problem]:
        match self.of:
            case [name] if name in values.parameters and values.size(name) != 2:
                yield values.problem((*path, "of"), "A region is of two quantities.", "Write `of: [a, b]`.")

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.of and len(self.of) > 2:
            yield "of", f"A region is of two quantities, not {len(self.of)}.", "Write `of: [a, b]`."
