"""Bootstrap errors for `estimate`."""

from collections.abc import Sequence

from inference.arrays import Floats
from inference.frequentist.procedures import bootstrap
from inference.methods.context import Context
from inference.methods.designs import SIZE_PRECISION, budget_of
from inference.methods.fitting.best import Best
from inference.model.model import Quantity
from inference.study.outputs.base import WithToys
from inference.verdicts import Verdict


def bootstrap_spread(
    options: WithToys, context: Context, best: Best, quantities: Sequence[Quantity]
) -> tuple[Floats, Floats, Verdict]:
    return bootstrap.bootstrap_spread(context, budget_of(options, SIZE_PRECISION), best, quantities)
