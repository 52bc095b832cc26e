"""What the checks of one output are given."""

from inference.errors import Problem
from inference.outputs.context import Context


class Checker(Context):
    def problem(self, key: str | tuple[str, ...], cause: str, remedy: str) -> Problem:
        """Placed at one of the output's keys, or at a path below it."""
        keys = (key,) if isinstance(key, str) else key
        return self.study.problem(("outputs", self.output, *keys), cause, remedy)
