"""How often a rule rejects at each of some truths: by a sum over outcomes if they are few, else by toys."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.procedures.critical_values import CriticalValues, extremes
from inference.frequentist.sampling.outcomes import DEPTH, UNFITTED, outcomes_at
from inference.frequentist.sampling.via import most_outcomes
from inference.frequentist.studies.rate import Middle, Rate, Request
from inference.frequentist.studies.toy_rates import ToyRates
from inference.methods.fitting.likelihood import Likelihood
from inference.model.simulate import rows_of
from inference.verdicts import Verdict

# The most fits of nuisance parameters that get an exact calibration each.
MOST_DISTINCT = 1000
# Outcomes times truths.
MOST_WEIGHTS = 5_000_000
NO_SUM = (
    "`via: exact` needs fixed truths and few enough outcomes to sum or, for a power, a linear model with "
    "normal errors. Use `via: auto`."
)


def rates(request: Request) -> tuple[list[Rate], CriticalValues]:
    """One rate for each signal, then for each null."""
    if request.via in ("auto", "exact") and (found := summed_rates(request)) is not None:
        return found
    if request.via == "exact":
        raise OutputFailed(NO_SUM)
    return ToyRates.prepare(request).run()


def summed_rates(request: Request) -> tuple[list[Rate], CriticalValues] | None:
    subject, truths = request.subject, request.truths
    if any(truth.from_prior for truth in truths) or not (subject.closed or subject.may_sum):
        return None
    model, thetas = truths[0].model, [truth.theta for truth in truths]
    if any(truth.model.formulas.program != model.formulas.program for truth in truths):
        return None
    most = min(most_outcomes(request.via, max(10, request.parts) * subject.cost), MOST_WEIGHTS // len(truths))
    # A size is wanted to many digits, however small alpha is.
    depth = DEPTH - np.log(subject.alpha) / 2
    if (outcomes := outcomes_at(model, extremes(np.stack(thetas, axis=1)), most, depth)) is None:
        return None
    # Hypotheses may share a program and differ in its constants, so each truth has its own weights.
    likelihoods = {truth.model: Likelihood(truth.model) for truth in truths}
    weights = np.exp([outcomes.log_probabilities(likelihoods[t.model], t.theta[:, None])[0] for t in truths])
    likely = weights.max(axis=0) > min(1e-13, 1e-7 * subject.alpha)
    fine = replace(subject, statistic=subject.statistic.finer())
    scores = fine.scores(rows_of(outcomes.batch, likely))
    rule = CriticalValues.over(fine, scores.fits, MOST_DISTINCT // 2)
    if subject.closed is not None:
        rule.close()
    elif not rule.is_complete or not rule.sum_exactly(request.parts):
        return None
    cells = rule.cells_of(scores)
    rejected = rule.rejects(scores, cells)[0]
    tails = rule.tails(scores.values, cells)[0] if rule.samples else None
    found = []
    for place, chances in enumerate(weights[:, likely]):
        share = float(chances @ np.where(scores.failed, place >= len(request.signals), rejected))
        typical = median_place(scores.values, chances)
        middle = Middle(np.full(3, scores.values[typical]), scores.fits[:, typical])
        if tails is not None and (p := tails[median_place(-tails, chances)]) > 1e-5 * subject.alpha:
            middle = replace(middle, log_p=np.full(3, np.log(p)))
        verdict = UNFITTED if chances @ scores.failed > 1e-7 else Verdict()
        found.append(Rate(min(share, 1.0), "exact", None, verdict, middle))
    return found, rule


def median_place(values: Floats, chances: Floats) -> int:
    order = np.argsort(values, kind="stable")
    return int(order[np.argmax(np.cumsum(chances[order]) >= 0.5)])
