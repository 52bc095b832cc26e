"""The sections of a study that describe the model."""

import math

from pydantic import BaseModel


class Parameter(BaseModel):
    min: float = -math.inf
    max: float = math.inf
    start: float | list[float] | None = None
    fixed: float | list[float] | None = None
    integer: bool = False
    size: int | None = None
    index: str | None = None
    ordered: bool = False
    unit: str = ""
    label: str = ""


class Hypothesis(BaseModel):
    """Changes to the study. In `define`, `model` and `priors`, the value "remove" deletes a line."""

    fix: dict[str, float] = {}
    range: dict[str, tuple[float, float]] = {}
    define: dict[str, str] = {}
    model: dict[str, str] = {}
    priors: dict[str, str] = {}
    odds: float = 1.0
