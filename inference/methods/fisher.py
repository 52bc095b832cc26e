"""Forecasts of errors from the expected information (Fisher 1925), on observed or planned data."""

from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats
from inference.methods.context import Context
from inference.methods.estimate import correlation_rows, correlations
from inference.methods.figures.simulation import against_truth
from inference.methods.fitting.best import space_of
from inference.methods.fitting.curvature import curvature_at
from inference.methods.fitting.fitter import FLAT
from inference.methods.fitting.surface import Likelihood, Surface
from inference.methods.fitting.uncertainty import FLAT_IN_HESSIAN, Uncertainty, values_and_slopes
from inference.methods.rows import under_each
from inference.methods.simulation.truths import truths_of
from inference.model.model import Model
from inference.model.simulate import Simulator, batch_of
from inference.numerics.whitening import root_of
from inference.records import Result, Row
from inference.study.outputs.kinds import Fisher

# Without a closed form, the information is averaged over toys with this many rows in all.
ROWS = 1_000_000
GROUPS = 16


@dataclass(frozen=True)
class Forecast:
    uncertainty: Uncertainty
    # The information of each group of toys, along the columns of the factor; None for a closed form.
    groups: Floats | None = None

    def relative_errors(self, slopes: Floats) -> Floats | None:
        """The Monte Carlo error of each forecast error, over that error."""
        if self.groups is None:
            return None
        along = slopes @ self.uncertainty.factor
        along /= np.linalg.norm(along, axis=1, keepdims=True)
        each = np.einsum("qi,ijg,qj->qg", along, self.groups, along)
        return np.nan_to_num(each.std(axis=1, ddof=1) / (2 * np.sqrt(GROUPS)))


def forecast(context: Context, likelihood: Likelihood, theta: Floats, free: Flags) -> Forecast:
    model, free = likelihood.model, free & ~likelihood.integer
    nothing = np.zeros(len(theta), bool)
    if likelihood.has_information and not model.reads_observed:
        root = root_of(
            lambda basis: curvature_at(likelihood, batch_of(model.data), theta, "information", basis), free
        )
        return Forecast(Uncertainty(root.whitened(FLAT), root.flat(FLAT), root.unit, nothing, nothing))
    simulator, rng = Simulator(model, theta), context.rng("information")
    each = int(np.clip(ROWS * likelihood.size / likelihood.work(simulator.draw(rng, 1)) / GROUPS, 4, 8000))
    toys, members = simulator.draw(rng, GROUPS * each), np.arange(GROUPS * each)

    def groups_along(basis: Floats | None) -> Floats:
        kind = "hessian" if model.has_latent else "information"
        objective = Surface(likelihood, toys, members, basis).objective(kind, on_theta=True)
        curvatures = objective(theta[:, None].repeat(len(members), axis=1), members)[2]
        return np.asarray(curvatures.reshape(len(theta), len(theta), GROUPS, each).mean(axis=3))

    root = root_of(lambda basis: groups_along(basis).mean(axis=2), free)
    least = FLAT_IN_HESSIAN if model.has_latent else FLAT
    rank = (factor := root.whitened(least)).shape[1]
    groups = groups_along(np.pad(factor, ((0, 0), (0, len(theta) - rank))))[:rank, :rank]
    return Forecast(Uncertainty(factor, root.flat(least), root.unit, nothing, nothing), groups)


def run(options: Fisher, context: Context) -> Result:
    return under_each(options, context, lambda model, context: forecasts(options, model, context))


def forecasts(options: Fisher, model: Model, context: Context) -> Result:
    likelihood, quantities, rows = Likelihood(model), model.quantities(options.of), []
    for truth in truths_of(options.truth, model, context):
        truth.check()
        found = forecast(context, likelihood, truth.theta, space_of(model).free)
        slopes = values_and_slopes(likelihood, batch_of(model.data), quantities, truth.theta[:, None])[1][
            ..., 0
        ]
        spread, shares = slopes @ found.uncertainty.factor, found.relative_errors(slopes)
        errors = np.where(found.uncertainty.undetermined(slopes), 0.0, np.linalg.norm(spread, axis=1))
        here = [
            Row("error", error, quantity.name, None if shares is None else error * shares[i])
            if error
            else Row(
                "error",
                None,
                quantity.name,
                status="unidentified",
                note=f"Such data hold no information on `{quantity.name}` here.",
            )
            for i, (quantity, error) in enumerate(zip(quantities, errors, strict=True))
        ]
        names = [quantity.name for quantity, error in zip(quantities, errors, strict=True) if error]
        here += correlation_rows(
            names, correlations(spread[errors > 0]), None if shares is None else float(shares.max())
        )
        rows += [replace(row, via="exact" if shares is None else "toys", truth=truth.shown) for row in here]
    procedure = "Errors are forecast as the inverse of the expected Fisher information at the true values (Fisher 1925)."
    return Result(
        rows, procedure, figures=lambda: against_truth(rows, "error", model, "The forecast errors.")
    )
