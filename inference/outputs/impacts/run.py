"""Pulls, impacts and the parts of an error, as in the ranking plots of the LHC's experiments."""

from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.global_fit import FitResult
from inference.fit.local.fitter import Fits
from inference.fit.maximiser import Maximiser
from inference.fit.uncertainty import Uncertainty, uncertainty_of, values_and_slopes
from inference.likelihood.nll import same
from inference.model.constraints import constraints_of
from inference.model.model import Model, Quantity
from inference.outputs.context import Context
from inference.outputs.estimate.run import value_and_error
from inference.outputs.impacts.checks import measured_quantities, members
from inference.outputs.impacts.figures import impact_figures
from inference.outputs.impacts.spec import Impacts
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.records import Result, Row
from inference.report.quantities import IMPACTS
from inference.verdicts import Verdict

# In log likelihood. A refit is then within 1e-5 standard errors of its maximum.
TOLERANCE = 1e-10
# About the Newton steps that a refit takes to get there.
STEPS = 6
# Refits are made in batches whose curvatures would have this many entries in all: 160 MB.
ROOM = 20_000_000
# A refit this much above the best fit has found another maximum.
HIGHER = 1e-3
CUT_SHORT = Verdict("boundary", "The parameter was held at its limit, which is nearer than that shift.")
STOPPED = Verdict("boundary", "A limit stops the shift. `asimov` gives the impacts at a truth away from it.")
UNSETTLED = Verdict("not_converged", "The refit did not converge. Try limits or a `start`.")
IMPOSSIBLE = Verdict("boundary", "The data are impossible with the parameter held there.")
RIVAL = Verdict("multimodal", "The refit is better than the best fit, which is thus not the only maximum.")
PROCEDURE = (
    "A pull is a parameter's estimate less its measured value, over its constraint's width. An impact is how "
    "far {0} moves in a refit with that parameter held one error from its estimate, or for a prefit impact "
    "one width. Errors are from the observed information. The statistical error of {0} holds all constrained "
    "parameters at their estimates, and a group's is what holding it removes in quadrature."
)


def run(options: Impacts, model: Model, context: Context) -> Result:
    best, constraints = observed_fit(context, model), constraints_of(model)
    (quantity,) = measured_quantities(options, model, constraints.is_constrained)
    uncertainty, size = uncertainty_of(best), len(best.theta)
    others = best.space.free & (np.arange(size) != quantity.element)
    elements = np.flatnonzero(is_constrained := others & constraints.is_constrained[:size])
    nuisances = model.quantities([model.layout.names[element] for element in elements])
    values, slopes = values_and_slopes(best.fitter.likelihood, best.batch, [quantity], best.modes.theta)
    spread = slopes[0, :, 0] @ uncertainty.factor
    estimate, error, verdict = value_and_error(
        best, uncertainty, quantity, values[0], slopes[0, :, 0], spread
    )

    def parts(held: Flags) -> tuple[float | None, float | None]:
        return (None, None) if error is None else split(spread, uncertainty.factor[held])

    systematic, statistical = parts(is_constrained)
    rows = [
        Row("estimate", estimate, quantity.name),
        Row("error", error, quantity.name),
        Row("error_statistical", statistical, quantity.name),
        Row("error_systematic", systematic, quantity.name),
        *(Row("error", parts(others & members(model, g)[:size])[0], n) for n, g in options.groups.items()),
    ]
    rows = list(map(verdict.on, rows))
    fitted = [
        value_and_error(best, uncertainty, each, best.modes.theta[i], unit, uncertainty.factor[i])
        for each, i, unit in zip(nuisances, elements, np.eye(size)[elements], strict=True)
    ]
    estimates, errors = (np.array([each[i] for each in fitted], float) for i in (0, 1))
    widths = constraints.width[elements]
    steps = np.array([errors, -errors, widths, -widths])
    refits = Refits(best, uncertainty, quantity, elements, steps if estimate is not None else np.nan * steps)
    impacts, verdicts = refits.shifts(values[0, 0])
    pulls = (estimates - constraints.measured[elements]) / widths
    columns = {"pull": pulls, "constraint": errors / widths, **dict(zip(IMPACTS, impacts, strict=True))}
    largest = np.nan_to_num(np.fmax(*np.abs(impacts[:2])), nan=-1)
    order = np.argsort(-largest.round(12), kind="stable")
    for i in order:
        own = fitted[i][2] if fitted[i][2].status != "ok" else Verdict()
        shared = own + verdict if verdict.status in ("unidentified", "multimodal") else own
        judged = [own, own, *(shared + each for each in verdicts[:, i])]
        for (name, column), each in zip(columns.items(), judged, strict=True):
            rows.append(each.on(Row(name, None if np.isnan(column[i]) else column[i], nuisances[i].name)))
    names = np.array([each.name for each in nuisances])[order]
    table = {"parameter": names, **{name: column[order] for name, column in columns.items()}}
    return Result(
        list(map(fit_verdict(context, best).on, rows)),
        PROCEDURE.format(quantity.name),
        {"ranking": table},
        lambda: impact_figures(table, model.label(quantity.name)),
    )


def split(spread: Floats, held: Floats) -> tuple[float, float]:
    """The part of an error that holding some parameters removes, and the part that is left.

    With the covariance F F^T, `spread` is the quantity's slopes times F and `held` their rows of F. Holding
    them leaves only the directions at right angles to those rows.
    """
    lengths = np.linalg.norm(held, axis=1, keepdims=True)
    directions = (held / np.where(lengths > 0, lengths, 1.0)).T
    removed = directions @ np.linalg.lstsq(directions, spread)[0]
    return float(np.linalg.norm(removed)), float(np.linalg.norm(spread - removed))


@dataclass(frozen=True)
class Refits:
    """One batch of fits, each with one of the elements held a step from its estimate."""

    best: FitResult
    uncertainty: Uncertainty
    quantity: Quantity
    elements: Indices
    # (shifts, elements); NaN where none is to be made.
    steps: Floats

    def shifts(self, estimate: float) -> tuple[Floats, np.ndarray]:
        """How far the quantity moves in each, and the verdict on that. Both are shaped like `steps`."""
        best, factor, made = self.best, self.uncertainty.factor, np.isfinite(self.steps)
        shifts, verdicts = np.full(made.shape, np.nan), np.full(made.shape, Verdict())
        if not made.any():
            return shifts, verdicts
        held, lower, upper = self.elements[np.nonzero(made)[1]], best.space.lower, best.space.upper
        wanted = best.theta[held] + self.steps[made]
        values = np.clip(wanted, lower[held, 0], upper[held, 0])
        is_held = np.arange(len(best.theta))[:, None] == held
        space = replace(
            best.space, lower=np.where(is_held, values, lower), upper=np.where(is_held, values, upper)
        )
        # The covariance foresees each refit, exactly so for a normal likelihood.
        slopes = np.nan_to_num(factor @ factor[held].T / np.sum(factor[held] ** 2, axis=1))
        starts = best.theta[:, None] + slopes * (values - best.theta[held])
        fitter = replace(best.fitter, tolerance=max(TOLERANCE, best.fitter.noise**2))
        if fitter.typical is None and fitter.likelihood.repays_compiling(best.batch, STEPS * len(held)):
            fitter = fitter.near(best.batch, best.theta, "hessian")
        parts = np.array_split(np.arange(len(held)), min(1 + starts.size * len(starts) // ROOM, len(held)))
        maximiser = Maximiser.plain(fitter, best.space)
        fits = Fits.joined(
            [maximiser(best.batch, [starts[:, some]], space.among(some), same(len(some))) for some in parts]
        )
        found = values_and_slopes(fitter.likelihood, best.batch, [self.quantity], fits.theta)[0][0]
        is_possible, element = np.isfinite(fits.value), self.quantity.element
        is_stopped = np.zeros(len(held), bool)
        if element is not None:
            on_limit = (found <= lower[element]) | (found >= upper[element])
            is_stopped = on_limit | self.uncertainty.at_limit[element]
        doubts = {
            CUT_SHORT: values != wanted,
            STOPPED: is_stopped,
            IMPOSSIBLE: ~is_possible,
            UNSETTLED: is_possible & ~fits.converged,
            RIVAL: fits.value < best.value - HIGHER,
        }
        shifts[made] = np.where(is_possible & fits.converged, found - estimate, np.nan)
        verdicts[made] = [sum((v for v, at in doubts.items() if at[i]), Verdict()) for i in range(len(held))]
        return shifts, verdicts
