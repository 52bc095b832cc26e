from pydantic import Field

from inference.study.options import TRUTH, Truth, WithOf, WithUnder, Work


class Fisher(WithOf, WithUnder):
    """A forecast of errors from the expected information."""

    truth: Truth = Field({}, description=TRUTH)

    rule = "estimate"
    answers = ("error",)
    answers_each_quantity = True
    needs_observations = False

    def work(self) -> Work:
        return Work(only_fits=5)
