"""The options that several output kinds share."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

# The name of a hypothesis, or the values that it fixes.
Under = str | dict[str, float]
# For each parameter the values to simulate at, or "prior".
Truth = dict[str, list[float] | Literal["prior"]]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: str
    sweep: dict[str, Any] | None = None


class WithOf(Options):
    of: list[str] | None = None


class WithUnder(Options):
    under: list[Under] = ["full"]


class WithToys(Options):
    toys: int | None = None
    precision: float | None = None
    max_toys: int | None = None
