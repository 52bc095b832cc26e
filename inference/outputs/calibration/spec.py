from pydantic import Field

from inference.study.fields import Text
from inference.study.options import Count, Options, Work


class Calibration(Options):
    """Whether a posterior ranks true values uniformly, with the truths drawn from the prior."""

    posterior: Text = Field(description="The `posterior` output to study.")
    toys: Count | None = Field(None, description="The number of simulated experiments.")

    references = {"posterior": ("posterior",)}
    needs_observations = False

    def work(self) -> Work:
        return Work(toy_posteriors=self.toys or 200, will_simulate=True)

    def is_bayesian(self) -> bool:
        return True
