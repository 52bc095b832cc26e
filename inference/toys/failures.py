"""The rule for a toy that cannot be analysed: it is never dropped, but counts against the result.

It raises a p-value, a size or a limit, and lowers a power or a coverage. The result is `imprecise` once such
toys could move it by half its Monte Carlo error. Outcomes of an exact sum follow the same rule.
"""

import numpy as np

from inference.arrays import Flags, Floats
from inference.toys.loop import Totals
from inference.toys.streams import Tally
from inference.verdicts import Verdict

UNFITTED = Verdict(
    "imprecise", "Some outcomes could not be fitted, and were counted against the result.", "unfitted"
)
# An exact sum has no error of its own, so its failures are held against this share of it.
SUM_ACCURACY = 1e-3
# The estimate from a failed fit may be this many standard deviations off.
WILDNESS = 5.0


def at_worst(values: Floats | Flags, failed: Flags, worst: float) -> Floats:
    return np.where(failed, worst, values)


def failure_tally(failed: Flags, weights: Floats | float = 1.0) -> Tally:
    """What a block reports of its failures. `weights` are what each toy adds to the sum in question."""
    return {"failed": np.count_nonzero(failed * weights), "failed_weight": np.sum(failed * weights)}


def failure_verdict(totals: Totals, error: float) -> Verdict:
    """`error` is that of the mean to which the failures add, or of a sum what `SUM_ACCURACY` allows."""
    matters = bool(totals.mean("failed_weight") > error / 2)
    if not totals.toys or not totals["failed"]:
        return UNFITTED if matters else Verdict()
    note = f"{totals['failed']:,.0f} of {totals.toys:,} toys could not be analysed, even on a retry"
    return Verdict(
        "imprecise" if matters else "ok", f"{note}, and were counted against the result.", "failed_toys"
    )
