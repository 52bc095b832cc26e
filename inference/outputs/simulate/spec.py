from pydantic import Field

from inference.study.options import TRUTH, Count, Truth, WithUnder, Work


class Simulate(WithUnder):
    """Simulated data sets, as tables that `data` can read."""

    truth: Truth = Field({}, description=TRUTH)
    toys: Count = Field(1, description="The number of data sets.")

    needs_observations = False

    def work(self) -> Work:
        return Work(seconds=0.1, fits_per_toy=1, will_simulate=False)

    def fits_model(self) -> bool:
        return False
