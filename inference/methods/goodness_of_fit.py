"""Whether the model describes the data: a distance between them, calibrated by toys that are each refitted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import kolmogorov, ndtri

from inference.arrays import Floats
from inference.distributions.base import Distribution
from inference.methods.context import Context
from inference.methods.figures.fit import residual_panel
from inference.methods.figures.test import distribution_figure
from inference.methods.fitting.best import Best
from inference.methods.fitting.maximiser import Maximiser
from inference.methods.fitting.uncertainty import uncertainty_of
from inference.methods.frequentist import residuals
from inference.methods.frequentist.laws import NormalLaw
from inference.methods.frequentist.pivots import linear_model
from inference.methods.frequentist.refits import Refits
from inference.methods.frequentist.statistics import Scores, finer
from inference.methods.frequentist.tails import Null, Tail
from inference.methods.frequentist.toys import permitted
from inference.methods.rows import under_each
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.model import Model
from inference.model.simulate import Batch, Simulator, size_of
from inference.records import Figure, Result, Row
from inference.study.outputs.kinds import GoodnessOfFit

NAMES = {
    "deviance": "the deviance",
    "pearson": "Pearson's chi-square",
    "ks": "the Kolmogorov-Smirnov distance of the rows' cdf values from uniform",
    "anderson_darling": "the Anderson-Darling (1954) distance of the rows' cdf values from uniform",
}
# A row's cdf is averaged over this many quantiles of the latent parameters.
LATENT_QUANTILES = 9


@dataclass(frozen=True)
class Distance:
    name: str
    maximiser: Maximiser
    start: Floats

    @property
    def model(self) -> Model:
        return self.maximiser.fitter.likelihood.model

    @property
    def tie(self) -> float:
        # Only the deviance is level at the fit; the others move with the fit's own small error.
        tolerance = self.maximiser.fitter.tolerance
        return (
            10 * tolerance + 1e-9
            if self.name == "deviance"
            else math.sqrt(tolerance) * (self.name == "pearson" or 0.1)
        )

    def __call__(self, batch: Batch) -> Scores:
        fits = self.maximiser(batch, [self.start])
        values = self.at(batch, fits.theta)
        if self.name == "deviance":
            # The fit's value looks ahead to the very maximum.
            values -= 2 * (-self.maximiser.fitter.likelihood.log_kernels_each(batch, fits.theta) - fits.value)
        return Scores(values, ~fits.converged | np.isnan(values), fits)

    def at(self, batch: Batch, thetas: Floats) -> Floats:
        rows = np.hstack(
            [values.reshape(size_of(batch), -1) for values in self.by_row(batch, thetas).values()]
        )
        return (
            np.nansum(rows, axis=1)
            if self.name in residuals.BY_COUNTS
            else residuals.distance_from_uniform(rows, self.name)
        )

    def by_row(self, batch: Batch, thetas: Floats) -> dict[str, Floats]:
        def term(distribution: Distribution, x: Floats) -> Floats:
            if self.name in residuals.BY_COUNTS:
                return (
                    residuals.deviances(distribution, x)
                    if self.name == "deviance"
                    else residuals.pulls(distribution, x) ** 2
                )
            return residuals.cdf_values(distribution, x)

        simulator, count, totals = Simulator(self.model, thetas.T), size_of(batch), {}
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
        return self.maximiser.cost(batch) + per_row * sum(values[0].size for values in batch.values())

    def finer(self) -> "Distance":
        return replace(self, maximiser=finer(self.maximiser))


def run(options: GoodnessOfFit, context: Context) -> Result:
    return under_each(options, context, lambda model, context: goodness(options, model, context))


def goodness(options: GoodnessOfFit, model: Model, context: Context) -> Result:
    name = options.statistic or ("anderson_darling" if residuals.blindness(model) else "deviance")
    best = observed_fit(context, model)
    distance = Distance(name, Refits(model, (), best.modes.theta).maximiser, best.theta[:, None])
    observed = float(distance.at(best.batch, best.theta[:, None])[0])
    dof = degrees_of_freedom(best) if name in residuals.BY_COUNTS else None
    law = NormalLaw(dof) if dof else None
    log_asymptotic = float(law.log_tail(observed)) if law else asymptotic_ks(name, best, observed)
    via, linear = permitted(options.via, options), linear_model(model)
    if dof == 0:
        note = "The model has as many parameters as the data have rows, so its fit cannot be judged."
        return Result(
            [
                Row("statistic", observed, method=name),
                Row("dof", 0, method=name),
                Row("p", None, status="unidentified", note=note, method=name),
            ]
        )
    if via in ("auto", "exact") and law and linear and linear.unlimited(np.empty(0, int)):
        tail = Tail(
            float(law.log_tail(observed)),
            "exact",
            how="the chi-square distribution, which is exact for this linear model",
        )
    elif via == "asymptotic":
        tail = Tail(
            math.nan if log_asymptotic is None else log_asymptotic, via, how="its asymptotic distribution"
        )
    else:
        tail = Null(context, "null", distance, best.fitter.likelihood, best.theta).tail(
            observed, via, options, law=law
        )
    rows = [
        Row("statistic", observed),
        Row("dof", dof),
        tail.verdict.on(Row("p", tail.p, mc_error=tail.relative_error and tail.relative_error * tail.p)),
        Row("p_asymptotic", None if log_asymptotic is None else math.exp(log_asymptotic)),
    ]
    verdict = fit_verdict(context, best)
    refitted = "" if tail.curve is None else ", each refitted"
    return Result(
        [verdict.on(replace(row, method=name, via=tail.via)) for row in rows],
        f"The fit was judged by {NAMES[name]}. The p-value is from {tail.how}{refitted}.",
        figures=lambda: [pulls_figure(distance, best), distribution_figure(observed, tail, law)],
    )


def degrees_of_freedom(best: Best) -> int:
    rows = sum(map(residuals.free_rows, best.fitter.likelihood.model.evaluated(best.theta)))
    return max(rows - int(best.space.free.sum()) + uncertainty_of(best).flat.shape[1], 0)


def asymptotic_ks(name: str, best: Best, observed: float) -> float | None:
    """Kolmogorov's law with Stephens' (1970) correction. It holds only if nothing was fitted."""
    model = best.fitter.likelihood.model
    if (
        name != "ks"
        or model.free.any()
        or any(line.distribution.discrete for line in model.evaluated(best.theta))
    ):
        return None
    root = math.sqrt(model.rows)
    return float(np.log(kolmogorov((root + 0.12 + 0.11 / root) * observed)))


def pulls_figure(distance: Distance, best: Best) -> Figure:
    values = replace(distance, name="ks").by_row(best.batch, best.theta[:, None])
    panels = [
        residual_panel(distance.model, name, ndtri(np.clip(u[0], 1e-16, 1 - 1e-16)))
        for name, u in list(values.items())[:6]
    ]
    caption = "Each row's pull: its place in its fitted distribution, in sigmas. They should scatter about zero by one."
    return Figure("pulls", caption, panels, min(len(panels), 2))
