"""Whether the model describes the data: a distance between them, calibrated by refitted toys."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from inference.arrays import Floats
from inference.distributions.base import Distribution
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.statistics.base import StatisticValues, finer
from inference.frequentist.statistics.refits import Refits
from inference.frequentist.statistics.trends import Predictor, Trend, predictors_of
from inference.frequentist.theory import residuals
from inference.frequentist.theory.laws import KolmogorovLaw, Law, NormalLaw
from inference.frequentist.theory.pivots import linear_model
from inference.methods.context import Context
from inference.methods.figures.fit import residual_panel
from inference.methods.figures.test import distribution_figure
from inference.methods.fitting.best import Best
from inference.methods.fitting.maximiser import Maximiser
from inference.methods.fitting.uncertainty import uncertainty_of
from inference.methods.rows import under_each
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.model import Model
from inference.model.simulate import Batch, Simulator, size_of
from inference.records import Figure, Result, Row
from inference.study.outputs.kinds import GoodnessOfFit
from inference.verdicts import Verdict

NAMES = {
    "deviance": "the deviance (Nelder and Wedderburn 1972)",
    "pearson": "Pearson's (1900) chi-square",
    "ks": "the Kolmogorov-Smirnov (Kolmogorov 1933) distance of the rows' cdf values from uniform",
    "anderson_darling": "the Anderson-Darling (1954) distance of the rows' cdf values from uniform",
    "trend": "the trend of the residuals along the predictors (Fan and Huang 2001)",
}
# What each statistic needs of a row.
Term = Callable[[Distribution, Floats], Floats]
TERMS: dict[str, Term] = {
    "deviance": residuals.deviances,
    "pearson": lambda distribution, x: residuals.pulls(distribution, x) ** 2,
    "ks": residuals.cdf_values,
    "trend": residuals.cdf_values,
    "anderson_darling": residuals.cdf_values,
}
SATURATED = Verdict(
    "unidentified", "The model has as many parameters as the data have rows, so its fit cannot be judged."
)
# A row's cdf is averaged over this many quantiles of the latent parameters.
LATENT_QUANTILES = 9
# The operations for the toys that put a trend on the scale of the distance.
PILOT_WORK = 4e7


@dataclass(frozen=True)
class Distance:
    name: str
    maximiser: Maximiser
    start: Floats
    trend: Trend | None = None

    @property
    def model(self) -> Model:
        return self.maximiser.fitter.likelihood.model

    @property
    def tie(self) -> float:
        # Only the deviance is level at the fit; the others move with the fit's own small error.
        tolerance = self.maximiser.fitter.tolerance
        if self.name == "deviance":
            return 10 * tolerance + 1e-9
        slopes = {"pearson": 1.0, "ks": 0.1 / math.sqrt(max(self.model.rows, 1))}
        return math.sqrt(tolerance) * slopes.get(self.name, 0.1)

    def __call__(self, batch: Batch) -> StatisticValues:
        fits = self.maximiser(batch, [self.start])
        terms = self.by_row(batch, fits.theta)
        values = self.of(terms)
        if self.name == "deviance":
            # The fit's value looks ahead to the very maximum.
            values -= 2 * (-self.maximiser.fitter.likelihood.log_kernels_each(batch, fits.theta) - fits.value)
        if self.trend is not None:
            values = np.maximum(
                values, self.trend(batch, self.residuals(batch, fits.theta, terms)).max(axis=0)
            )
        return StatisticValues(values, ~fits.converged | np.isnan(values), fits)

    def of(self, terms: Batch) -> Floats:
        rows = np.hstack([values.reshape(len(values), -1) for values in terms.values()])
        if self.name == "trend":
            return np.full(len(rows), -np.inf)
        return (
            np.nansum(rows, axis=1)
            if self.name in residuals.BY_COUNTS
            else residuals.distance_from_uniform(rows, self.name)
        )

    def residuals(self, batch: Batch, thetas: Floats, terms: Batch) -> Batch:
        """Of mean zero under the model."""
        if self.name in residuals.BY_COUNTS:
            return self.by_row(batch, thetas, residuals.pulls)
        return {name: values - 0.5 for name, values in terms.items()}

    def with_trend(self, predictors: list[Predictor], rng: np.random.Generator) -> "Distance":
        simulator = Simulator(self.model, self.start[:, 0])
        batch = simulator.draw(rng, int(np.clip(PILOT_WORK / self.cost(simulator.draw(rng, 1)), 50, 400)))
        terms = self.by_row(batch, thetas := self.maximiser(batch, [self.start]).theta)
        trend = Trend.scaled(
            predictors,
            batch,
            self.residuals(batch, thetas, terms),
            None if self.name == "trend" else self.of(terms),
        )
        return replace(self, trend=trend)

    def by_row(self, batch: Batch, thetas: Floats, term: Term | None = None) -> Batch:
        term = term or TERMS[self.name]
        simulator, count = Simulator(self.model, thetas.T), size_of(batch)
        totals: dict[str, Floats] = {}
        shares = (np.arange(LATENT_QUANTILES) + 0.5) / LATENT_QUANTILES if self.model.has_latent else [0.5]
        for share in shares:
            known = dict(batch)
            for name, line in simulator.lines.items():
                shape = batch[name].shape if name in batch else (count, *np.shape(line.x))
                distribution = simulator.given(name, known, shape)
                if name in batch:
                    totals[name] = totals.get(name, 0.0) + term(distribution, batch[name]) / len(shares)
                else:
                    known[name] = distribution.quantile(np.full(shape, share))
        return totals

    def cost(self, batch: Batch) -> float:
        per_row = (
            6 if self.name in residuals.BY_COUNTS else 60 * (LATENT_QUANTILES if self.model.has_latent else 1)
        )
        per_row += 0 if self.trend is None else 6 * len(self.trend.predictors)
        return self.maximiser.cost(batch) + per_row * sum(values[0].size for values in batch.values())

    def finer(self) -> "Distance":
        return replace(self, maximiser=finer(self.maximiser))


def run(options: GoodnessOfFit, context: Context) -> Result:
    return under_each(options, context, lambda model, context: goodness(options, model, context))


def goodness(options: GoodnessOfFit, model: Model, context: Context) -> Result:
    name = options.statistic or ("anderson_darling" if residuals.blindness(model) else "deviance")
    best = observed_fit(context, model)
    distance = Distance(name, Refits(model, (), best.modes.theta).maximiser, best.theta[:, None])
    observed = float(distance.of(terms := distance.by_row(best.batch, best.theta[:, None]))[0])
    dof = degrees_of_freedom(best) if name in residuals.BY_COUNTS else None
    if dof == 0:
        rows = [
            Row("statistic", observed),
            Row("dof", dof),
            SATURATED.on(Row("p", None)),
            Row("p_asymptotic", None),
        ]
        return Result([replace(row, method=name, via="exact") for row in rows], SATURATED.note)
    law = NormalLaw(dof) if dof else kolmogorov_law(name, model)
    linear = linear_model(model) if dof else None
    pivot = law if linear and linear.unlimited() else None
    level, along = observed, ""
    is_plain = options.statistic or pivot or options.via in ("exact", "asymptotic")
    if predictors := [] if is_plain else predictors_of(model, best.theta):
        if residuals.is_binary(model):
            # The distance of such rows is all but set by the fit, and would only drown the trend.
            distance, observed = replace(distance, name=(name := "trend")), -math.inf
        distance = distance.with_trend(predictors, context.rng("trend"))
        assert distance.trend is not None
        trends = distance.trend(best.batch, distance.residuals(best.batch, best.theta[:, None], terms))[:, 0]
        if trends.max() > observed:
            level, strongest = float(trends.max()), predictors[trends.argmax()]
            name_shown = f"`{strongest.name}`" if " " not in strongest.name else strongest.name
            along = f"What counts most against the fit is a trend of `{strongest.line}` along {name_shown}."
    null = Null(context, "null", distance, best.fitter.likelihood, best.theta)
    tail = null.tail(level, options.via, options, law=None if predictors else law, pivot=pivot)
    if tail.p < 0.05:
        tail = replace(tail, verdict=tail.verdict + Verdict(note=along))
    rows = [
        Row("statistic", level if name == "trend" else observed),
        Row("dof", dof),
        tail.verdict.on(Row("p", tail.p, mc_error=tail.relative_error and tail.relative_error * tail.p)),
        Row("p_asymptotic", math.exp(law.log_tail(observed)) if law else None),
    ]
    also = f", and by {NAMES['trend']}" if predictors and name != "trend" else ""
    procedure = f"The fit was judged by {NAMES[name]}{also}. The p-value is from {tail.how}."
    if tail.curve is not None and best.space.free.any():
        procedure += " The data sets were those of the best fit, and each was fitted anew."
    verdict = fit_verdict(context, best)
    return Result(
        [verdict.on(replace(row, method=name, via=tail.via)) for row in rows],
        procedure,
        figures=lambda: [pulls_figure(distance, best), distribution_figure(level, tail, law, pivot)],
    )


def degrees_of_freedom(best: Best) -> int:
    rows = sum(map(residuals.free_rows, best.fitter.likelihood.model.evaluated(best.theta)))
    return max(rows - int(best.space.free.sum()) + uncertainty_of(best).flat.shape[1], 0)


def kolmogorov_law(name: str, model: Model) -> Law | None:
    return KolmogorovLaw(model.rows) if name == "ks" and residuals.has_kolmogorov_law(model) else None


def pulls_figure(distance: Distance, best: Best) -> Figure:
    values = replace(distance, name="ks").by_row(best.batch, best.theta[:, None])
    panels = [
        residual_panel(distance.model, name, ndtri(np.clip(u[0], 1e-16, 1 - 1e-16)))
        for name, u in list(values.items())[:6]
    ]
    caption = "Each row's pull: its place in its fitted distribution, in sigmas. They should be about 0 ± 1."
    return Figure("pulls", caption, panels, min(len(panels), 2))
