from inference.study.options import WithOf, WithTruth, WithUnder, Work


class Fisher(WithOf, WithUnder, WithTruth):
    """A forecast of errors from the expected information."""

    rule = "estimate"
    answers = ("error",)
    answers_each_quantity = True
    needs_observations = False

    def work(self) -> Work:
        return Work(only_fits=5)
