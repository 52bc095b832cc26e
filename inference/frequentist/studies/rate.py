"""What a study of rejection rates is asked, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from inference.arrays import Floats
from inference.frequentist.procedures.decisions import Subject
from inference.frequentist.sampling.toys import Effort, effort_of, permitted
from inference.frequentist.studies.truths import Truth
from inference.study.outputs.base import WithToys
from inference.verdicts import Verdict

PRECISION = 0.003
CELLS = 16


@dataclass(frozen=True)
class Request:
    subject: Subject
    # Where rejecting is right, and where it is wrong. A toy that fails counts as the wrong decision.
    signals: Sequence[Truth]
    nulls: Sequence[Truth]
    options: WithToys
    asked_via: str
    # How many such requests share the limit on work.
    parts: float = 1
    cells: int = CELLS

    @property
    def truths(self) -> list[Truth]:
        return [*self.signals, *self.nulls]

    @property
    def via(self) -> str:
        return permitted(self.asked_via, self.options)

    def effort(self, simulations: int, extra_cost: float = 0.0) -> Effort:
        """For one of the truths' simulations, or of the cells'. Where there are both, each kind has half."""
        shared = self.parts * simulations * (1 if self.subject.closed else 2)
        return effort_of(self.options, self.subject.cost + extra_cost, PRECISION, shared)


@dataclass(frozen=True)
class Middle:
    """The median experiment. Arrays hold a median, then its bounds one error either way."""

    statistic: Floats
    # The fit under the null of data with such a statistic.
    fit: Floats
    # Ln p, each data set's by its own calibration; None where the calibration does not reach so far.
    log_p: Floats | None = None
    # The calibration's error on ln p.
    log_p_error: float = 0.0


@dataclass(frozen=True)
class Rate:
    value: float | None
    via: str
    error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    middle: Middle | None = None
    toys: int = 0
    # The operations spent on it and on its critical values, where they were counted.
    work: float = 0.0
