from typing import Literal

from pydantic import Field

from inference.study.fields import OneOrList, Text
from inference.study.options import VIA, Simulation


class Coverage(Simulation):
    """How often intervals hold the true value."""

    interval: OneOrList[Text] = Field(description="The `interval` outputs to study.")
    via: Literal["auto", "exact", "toys"] = Field("auto", description=VIA)

    answers = ("coverage",)
    references = {"interval": ("interval",)}
