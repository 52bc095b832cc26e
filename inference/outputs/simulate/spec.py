from pydantic import Field

from inference.study.options import Count, WithTruth, WithUnder, Work


class Simulate(WithUnder, WithTruth):
    """Simulated data sets, as tables that `data` can read."""

    toys: Count = Field(1, description="The number of data sets.")

    needs_observations = False

    def work(self) -> Work:
        return Work(seconds=0.1, fits_per_toy=1, will_simulate=False)

    def fits_model(self) -> bool:
        return False
