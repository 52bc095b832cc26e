from pydantic import Field

from inference.study.options import VIA, FrequentistVia, WithToys, WithUnder, Work


class Terms(WithUnder, WithToys):
    """A test of each term of a regression that no other term contains."""

    via: FrequentistVia = Field("auto", description=VIA)

    rule = "test"
    answers = ("statistic", "p")

    def why_no_plot(self) -> str:
        return "An output of kind `terms` has no plot."

    def work(self) -> Work:
        return Work(seconds=6.0, fits_per_toy=3)
