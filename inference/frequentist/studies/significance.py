"""The significance that the median experiment would report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inference.frequentist.procedures.critical_values import CriticalValues
from inference.frequentist.procedures.test import PreparedTest
from inference.frequentist.sampling.toys import Effort, effort_of
from inference.frequentist.studies.rate import Middle, Rate
from inference.frequentist.studies.trials import null_theta
from inference.frequentist.studies.truths import Truth
from inference.frequentist.theory.hypotheses import asymptotic_law, closed_law
from inference.frequentist.theory.laws import z_of
from inference.methods.context import Context
from inference.records import Row
from inference.study.outputs.base import WithToys
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# Of the median experiment's p-value; in z this is some 0.02.
MEDIAN_PRECISION = 0.07


def median_rows(
    trial: PreparedTest, rule: CriticalValues, truths: Sequence[Truth], powers: Sequence[Rate], parts: float
) -> list[Row]:
    closed = closed_law(trial.options, trial.pair)
    far = {
        truth: partial(own_tail, trial, rule, truth, power.middle, parts)
        for truth, power in zip(truths, powers, strict=False)
        if power.middle and power.middle.log_p is None and not closed
    }
    tails = dict(zip(far, trial.context.each("medians", [*far.values()]), strict=True))
    rows = []
    for truth, power in zip(truths, powers, strict=False):
        if (middle := power.middle) is None:
            rows.append((Verdict("imprecise") + power.verdict).on(Row("median_z", None, via=power.via)))
        elif tail := tails.get(truth):
            middle = replace(middle, log_p=tail["log_p"], log_p_error=float(tail["error"]))
            row = row_of(middle, tail["via"] if power.via == "exact" else power.via)
            rows.append(Verdict(tail["status"], tail["note"]).on(row))
        else:
            middle = replace(middle, log_p=closed[0].log_tail(middle.statistic)) if closed else middle
            rows.append(row_of(middle, power.via))
    return rows


def row_of(middle: Middle, via: str) -> Row:
    assert middle.log_p is not None
    z, low, high = np.maximum(z_of(middle.log_p), 0.0)
    less, more = np.maximum(z_of(middle.log_p[0] + np.array([1, -1]) * middle.log_p_error), 0.0)
    error = None if via == "exact" else math.hypot(high - low, more - less) / 2
    return Row("median_z", z, mc_error=error, via=via)


def own_tail(
    trial: PreparedTest, rule: CriticalValues, truth: Truth, middle: Middle, parts: float, context: Context
) -> Tally:
    """Past the calibration's reach, the median statistic is tested as real data would be."""
    subject = rule.subject
    theta = np.where(subject.nuisance, middle.fit, null_theta(truth, trial.pair, trial.context))
    null = replace(
        trial.null_at(theta, f"median {truth.label}"), statistic=subject.statistic, context=context
    )
    most = effort_of(WithToys.model_construct(kind="test"), null.cost, MEDIAN_PRECISION, parts).most
    options = WithToys.model_construct(kind="test", precision=MEDIAN_PRECISION, max_toys=most)
    tail = null.tail(
        float(middle.statistic[0]), "auto", options, law=asymptotic_law(trial.options, trial.pair)
    )
    # Ln p is nearly in proportion to a likelihood ratio, and to the square of other statistics.
    base = 0.0 if trial.options.statistic == "likelihood_ratio" else np.nanmedian(null.scores(256, "base"))
    growth = (middle.statistic - base) / (middle.statistic[0] - base or 1.0)
    log_p = tail.log_p * np.abs(np.r_[1.0, growth[1:]]) ** (1 if base == 0 else 2)
    # A fifth of p is a few hundredths of z, so falling short of the precision by itself does no harm.
    is_short = tail.verdict == Effort(MEDIAN_PRECISION, most, 1, False).verdict(math.inf)
    verdict = Verdict() if is_short and (tail.relative_error or 0) < 0.2 else tail.verdict
    return {
        "log_p": log_p,
        "error": tail.relative_error or 0.0,
        "via": tail.via,
        "status": verdict.status,
        "note": verdict.note,
    }
