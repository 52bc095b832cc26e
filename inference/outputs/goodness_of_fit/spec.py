from typing import Literal

from pydantic import Field

from inference.study.options import VIA, WithToys, WithUnder, Work


class GoodnessOfFit(WithUnder, WithToys):
    """Whether the model describes the data."""

    statistic: Literal["deviance", "pearson", "ks", "anderson_darling"] | None = Field(
        None, description="By default `deviance`, or `anderson_darling` where that is blind."
    )
    via: Literal["auto", "exact", "toys", "asymptotic"] = Field("auto", description=VIA)

    rule = "test"
    answers = ("statistic", "p")

    @property
    def weighs_each_event(self) -> bool:
        return True

    def work(self) -> Work:
        return Work(seconds=2.0, fits_per_toy=1)
