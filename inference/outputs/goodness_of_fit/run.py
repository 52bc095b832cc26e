"""Whether the model describes the data: a distance between them, calibrated by refitted toys."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.frequentist.procedures.goodness import judge_fit
from inference.frequentist.statistics.distance import Distance
from inference.model.model import Model
from inference.outputs.budgets import P_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.goodness_of_fit.figures import pull_figures
from inference.outputs.goodness_of_fit.spec import GoodnessOfFit
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.outputs.test.figures import distribution_figure
from inference.records import Result, Row
from inference.verdicts import Verdict

NAMES = {
    "deviance": "the deviance (Nelder and Wedderburn 1972)",
    "pearson": "Pearson's (1900) chi-square",
    "ks": "the Kolmogorov-Smirnov (Kolmogorov 1933) distance of the rows' cdf values from uniform",
    "anderson_darling": "the Anderson-Darling (1954) distance of the rows' cdf values from uniform",
    "trend": "the trend of the residuals along the predictors (Fan and Huang 2001)",
}
AXIS_NAMES = {
    "deviance": "deviance",
    "pearson": "Pearson's χ²",
    "ks": "Kolmogorov-Smirnov distance",
    "anderson_darling": "Anderson-Darling distance",
    "trend": "trend statistic",
}
SATURATED = Verdict(
    "unidentified", "The model has as many parameters as the data have rows, so its fit cannot be judged."
)


def run(options: GoodnessOfFit, model: Model, context: Context) -> Result:
    best = observed_fit(context, model)
    found = judge_fit(context, best, options.statistic, route_of(options, P_PRECISION))
    test, p, name = found.test, found.p, found.test.distance.name
    rows = [Row("statistic", found.statistic), Row("dof", test.dof)]
    if p is None:
        rows += [SATURATED.on(Row("p", None)), Row("p_asymptotic", None)]
        return Result([replace(row, method=name, via="exact") for row in rows], SATURATED.note)
    rows.append(p.verdict.on(Row("p", p.p, mc_error=p.relative_error and p.relative_error * p.p)))
    rows.append(Row("p_asymptotic", math.exp(test.law.log_tail(found.statistic)) if test.law else None))
    also = f", and by {NAMES['trend']}" if test.distance.trend and name != "trend" else ""
    procedure = f"The fit was judged by {NAMES[name]}{also}. The p-value is from {p.how}."
    if p.curve is not None and best.space.free.any():
        procedure += " The data sets were those of the best fit, and each was fitted anew."
    verdict = fit_verdict(context, best)
    return Result(
        [verdict.on(replace(row, method=name, via=p.via)) for row in rows],
        procedure,
        figures=lambda: [
            *pull_figures(Fit.of_data(test.distance.model), pulls(test.distance, best)),
            distribution_figure(
                AXIS_NAMES[name] + " or trend" * bool(also), found.combined, p, test.law, test.pivot
            ),
        ],
    )


def pulls(distance: Distance, best: FitResult) -> dict[str, Floats]:
    """For each line, the normal quantile of each row's place in its fitted distribution."""
    values = replace(distance, name="ks").by_row(best.batch, best.theta[:, None])
    return {name: ndtri(np.clip(u[0], 1e-16, 1 - 1e-16)) for name, u in values.items()}
