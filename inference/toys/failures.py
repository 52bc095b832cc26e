"""The rule for a toy that cannot be analysed: it is never dropped, but counts against the result.

It raises a p-value, a size or a limit, and lowers a power or a coverage. The result is `imprecise` once such
toys could move it by half its Monte Carlo error. Outcomes of an exact sum follow the same rule.
"""

import math

import numpy as np

from inference.arrays import Flags, Floats
from inference.toys.loop import Totals
from inference.toys.streams import Tally
from inference.verdicts import Verdict

UNFITTED = Verdict(
    "imprecise", "Some outcomes could not be fitted, and were counted against the result.", "unfitted"
)
FAILED_FIT = "could not be analysed, even on a retry"
# An exact sum has no error of its own, so its failures are held against this share of it.
SUM_ACCURACY = 1e-3
# The estimate from a failed fit may be this many standard deviations off.
WILDNESS = 5.0


def at_worst(values: Floats | Flags, failed: Flags, worst: float) -> Floats:
    return np.where(failed, worst, values)


def failure_tally(failed: Flags, weights: Floats | float = 1.0) -> Tally:
    """A block's failures, over the last axis. `weights` are what each toy adds to the sum in question."""
    lost = failed * weights
    return {"failed": np.count_nonzero(lost, axis=-1), "failed_weight": lost.sum(axis=-1)}


def failure_verdict(
    totals: Totals, error: float | None = None, which: int | tuple[()] = (), cause: str = FAILED_FIT
) -> Verdict:
    """`which` picks one of several results that were tallied together.

    `error` is that of the mean to which the failures add, or for an exact sum what `SUM_ACCURACY` allows.
    Without it, the toys give a mean of values that have no worst case, and each failure counts as a wild one.
    """
    error = 1 / (WILDNESS * math.sqrt(totals.toys)) if error is None else error
    matters = bool(totals.mean("failed_weight")[which] > error / 2)
    if not totals.toys or not (failed := totals["failed"][which]):
        return UNFITTED if matters else Verdict()
    note = f"{failed:,.0f} of {totals.toys:,} toys {cause}, and were counted against the result."
    return Verdict("imprecise" if matters else "ok", note, "failed_toys")
