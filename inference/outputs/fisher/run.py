"""Forecasts of errors from the expected information (Fisher 1925), on observed or planned data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.global_fit import space_of
from inference.fit.local.fitter import FLAT
from inference.fit.uncertainty import FLAT_IN_HESSIAN, Uncertainty, idle_in, values_and_slopes
from inference.frequentist.studies.truths import Truth, truths_of
from inference.likelihood.curvature import curvature_at
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL
from inference.model.model import Model, Quantity
from inference.model.simulate import Simulator, batch_of
from inference.numerics.linear import lengths
from inference.numerics.whitening import root_of
from inference.outputs.context import Context
from inference.outputs.correlations import correlation_rows, correlations
from inference.outputs.fisher.figures import ellipse_figures
from inference.outputs.fisher.spec import Fisher
from inference.outputs.truth_panels import panels_of_each, varied
from inference.records import Figure, Result, Row, in_grid
from inference.verdicts import Verdict

# Without a closed form, the information is averaged over toys with this many rows in all.
ROWS = 1_000_000
GROUPS = 16
# The most numbers in the curvatures of one group.
MOST_HELD = 4_000_000
# A mean score this many of its errors from zero shows that the parameters move the data's limits.
IRREGULAR = 8
IRREGULAR_NOTE = (
    "The limits of the data depend on a parameter, so the information says nothing of the errors."
)


@dataclass(frozen=True)
class Forecast:
    uncertainty: Uncertainty
    # The information of each group of toys, along the columns of the factor; None for a closed form.
    groups: Floats | None = None
    # Whether the score has a mean of zero, as the theory of Fisher, Cramer and Rao needs.
    is_regular: bool = True

    def relative_errors(self, slopes: Floats) -> Floats | None:
        """The Monte Carlo error of each forecast error, over that error."""
        if self.groups is None:
            return None
        along = slopes @ self.uncertainty.factor
        along /= lengths(along)[:, None]
        each = np.einsum("qi,ijg,qj->qg", along, self.groups, along)
        return np.asarray(np.nan_to_num(each.std(axis=1, ddof=1) / (2 * np.sqrt(GROUPS))))


def forecast(context: Context, likelihood: Likelihood, theta: Floats, free: Flags) -> Forecast:
    """The covariance from the Fisher information at theta: in closed form, or else averaged over toys."""
    if likelihood.origins is not None:
        recentred, coordinates = likelihood.fitted_at(theta)
        found = forecast(context, recentred, coordinates, free)
        return replace(found, uncertainty=found.uncertainty.as_declared(likelihood, coordinates))
    model, free, size = likelihood.model, free & ~likelihood.integer, len(theta)
    nothing, idle = np.zeros(size, bool), idle_in(likelihood, free)
    if likelihood.has_information and not model.reads_observed:
        data = batch_of(model.data)
        root = root_of(lambda basis: curvature_at(likelihood, data, theta, "information", basis), free)
        return Forecast(Uncertainty(root.whitened(FLAT), root.flat(FLAT), root.unit, nothing, nothing, idle))
    simulator, rng = Simulator(model, theta), context.rng("information")
    affordable = ROWS * size / likelihood.work(simulator.draw(rng, 1)) / GROUPS
    each = int(np.clip(min(affordable, MOST_HELD / size**2), 4, 8000))
    toys, members = simulator.draw(rng, GROUPS * each), np.arange(GROUPS * each)
    kind, least = ("hessian", FLAT_IN_HESSIAN) if model.has_latent else ("information", FLAT)

    def means_along(basis: Floats | None) -> tuple[Floats, Floats]:
        """Each group's mean score and mean curvature."""
        objective = BatchedNLL(likelihood, toys, members, basis).objective(kind, on_theta=True)
        groups = (
            objective(theta[:, None].repeat(each, axis=1), group) for group in np.split(members, GROUPS)
        )
        scores, curvatures = zip(*((s.mean(axis=-1), c.mean(axis=-1)) for _, s, c in groups), strict=True)
        return np.stack(scores, axis=-1), np.stack(curvatures, axis=-1)

    root = root_of(lambda basis: means_along(basis)[1].mean(axis=2), free)
    rank = (factor := root.whitened(least)).shape[1]
    scores, groups = means_along(np.pad(factor, ((0, 0), (0, size - rank))))
    is_regular = not (np.abs(scores[:rank].mean(axis=1)) * np.sqrt(GROUPS * each) > IRREGULAR).any()
    uncertainty = Uncertainty(factor, root.flat(least), root.unit, nothing, nothing, idle)
    return Forecast(uncertainty, groups[:rank, :rank], is_regular)


@dataclass(frozen=True)
class Expected:
    """A forecast for some quantities. The inner products of the rows of `spread` are their covariances."""

    rows: list[Row]
    values: Floats
    spread: Floats
    relative_errors: Floats | None


def expected_errors(context: Context, truth: Truth, quantities: Sequence[Quantity], free: Flags) -> Expected:
    likelihood = Likelihood(truth.model)
    found = forecast(context, likelihood, truth.theta, free)
    values, slopes = values_and_slopes(
        likelihood, batch_of(truth.model.data), quantities, truth.theta[:, None]
    )
    slopes = slopes[..., 0]
    spread, shares = slopes @ found.uncertainty.factor, found.relative_errors(slopes)
    errors = np.where(found.uncertainty.undetermined(slopes), 0.0, lengths(spread))
    rows = []
    for i, quantity in enumerate(quantities):
        row = Row("error", None, quantity.name, via="exact" if shares is None else "toys", truth=truth.shown)
        note = ""
        if quantity.element is not None and likelihood.integer[quantity.element]:
            note = f"`{quantity.name}` is a whole number, for which the information is not defined."
        elif not found.is_regular:
            note = IRREGULAR_NOTE
        elif not errors[i] > 0:
            note = f"Such data hold no information on `{quantity.name}` here."
        else:
            row = replace(row, value=errors[i], mc_error=None if shares is None else errors[i] * shares[i])
        rows.append(Verdict("unidentified", note).on(row) if note else row)
    return Expected(rows, values[:, 0], spread, shares)


def run(options: Fisher, model: Model, context: Context) -> Result:
    quantities, rows = model.quantities(options.of), []
    for truth in truths_of(options.truth, model, context, options.others):
        truth.one_toy()
        found = expected_errors(context, truth, quantities, space_of(model).free)
        known = np.array([row.value is not None for row in found.rows])
        names = [row.of for row in found.rows if row.value is not None]
        error = None if found.relative_errors is None else float(found.relative_errors.max())
        pairs = correlation_rows(names, correlations(found.spread[known]), error)
        rows += [*found.rows, *(replace(row, via=found.rows[0].via, truth=truth.shown) for row in pairs)]

    def figures() -> list[Figure]:
        if not varied(rows):
            return ellipse_figures(names, found.values[known], found.spread[known], model)
        return in_grid("error", "The forecast errors.", panels_of_each(rows, "error", model))

    procedure = "Errors are forecast from the expected information at the true values (Fisher 1925)."
    return Result(rows, procedure, figures=figures)
