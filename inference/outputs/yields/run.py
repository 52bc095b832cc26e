"""Yields before and after the fit, with errors propagated through their gradients."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from inference.arrays import Flags, Floats
from inference.distributions.multivariate import MultivariateNormal
from inference.fit.uncertainty import Uncertainty, uncertainty_of
from inference.likelihood import kernels
from inference.likelihood.nll import BatchedNLL, same
from inference.model.constraints import constraints_of
from inference.model.model import Model
from inference.outputs.context import Context
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.outputs.yields.channels import channels_of
from inference.outputs.yields.figures import yield_figures
from inference.outputs.yields.spec import Yields
from inference.records import Result, Row
from inference.verdicts import Verdict

QUANTITIES = ("prefit", "prefit_error", "postfit", "postfit_error")
PROCEDURE = (
    "Before the fit, constrained parameters have their measured values, and the errors of their "
    "constraints. After it, the covariance is from the observed information. Errors are propagated "
    "through the gradients, and so include the correlations between bins and between samples."
)
UNDETERMINED = Verdict("unidentified", "The data do not determine this yield.")
UNCONFIRMED = Verdict("imprecise", "The likelihood does not fall as the curvature behind this error says.")


@dataclass(frozen=True)
class Propagation:
    names: list[str]
    widths: Floats
    # Between the constraints' measurements, if any are correlated.
    correlations: Floats | None
    uncertainty: Uncertainty
    # The parameters that were taken as 1 before the fit, for want of any other value.
    assumed: Flags

    def numbers(self, both: Floats) -> Floats:
        """(QUANTITIES, yields), from (yields, value and slopes, before and after)."""
        moves = both[:, 1:, 0] * self.widths
        before = np.sqrt(np.vecdot(moves, moves if self.correlations is None else moves @ self.correlations))
        after = np.linalg.norm(both[:, 1:, 1] @ self.uncertainty.factor, axis=1)
        is_open = self.uncertainty.undetermined(both[:, 1:, 1])
        return np.array([both[:, 0, 0], before, *np.where(is_open, np.nan, [both[:, 0, 1], after])])

    def rows(self, name: str, both: Floats) -> Iterator[Row]:
        """Of the sum over the bins."""
        total, uncertainty = both.sum(axis=0), self.uncertainty
        numbers, before, after = self.numbers(total[None])[:, 0], Verdict(), Verdict()
        if (assumed := self.assumed & (total[1:, 0] != 0)).any():
            before = Verdict(note=f"Before the fit, `{self.names[assumed.argmax()]}` is 1: see `prefit`.")
        if np.isnan(numbers[2]):
            after = UNDETERMINED
        elif (limited := uncertainty.at_limit & (total[1:, 1] != 0)).any():
            after = Verdict("boundary", f"The error holds `{self.names[limited.argmax()]}` at its limit.")
        elif uncertainty.unconfirmed is not None and uncertainty.unconfirmed[total[1:, 1] != 0].any():
            after = UNCONFIRMED
        for quantity, value, verdict in zip(QUANTITIES, numbers, (before, before, after, after), strict=True):
            yield verdict.on(Row(quantity, None if np.isnan(value) else value, name))


def correlations_in(model: Model, theta: Floats) -> Floats | None:
    """Of the measured values, from the `mvnormal` constraints. None if there are no such."""
    constraints, found = constraints_of(model), None
    for name, (elements, weights) in constraints.lines.items():
        line = model.distribution_of(name, theta, model.data)
        if isinstance(line, MultivariateNormal):
            rows = np.kron(np.eye(len(elements) // len(line.factor)), line.factor)
            factor = np.zeros((len(theta), len(elements)))
            np.add.at(factor, elements, np.nan_to_num(weights / constraints.width[elements])[:, None] * rows)
            found = factor @ factor.T + (0.0 if found is None else found)
            np.fill_diagonal(found, 1.0)
    return found


def run(options: Yields, model: Model, context: Context) -> Result:
    best, constraints, channels = (
        observed_fit(context, model),
        constraints_of(model),
        channels_of(model, options.of),
    )
    nominal = np.where(constraints.is_constrained, constraints.measured, model.start)
    for name, value in options.prefit.items():
        nominal[model.layout.positions[name]] = value
    prefit = np.clip(np.nan_to_num(nominal, nan=1.0), model.lower, model.upper)
    widths = np.where(model.free, np.nan_to_num(constraints.width), 0.0)
    propagation = Propagation(
        model.layout.names,
        widths,
        correlations_in(model, prefit),
        uncertainty_of(best),
        model.free & np.isnan(nominal),
    )

    formulas = model.compile({name: node for channel in channels for name, node in channel.yields.items()})
    sizes = {name: np.size(value) for name, value in formulas.evaluate(np, prefit, model.data).items()}
    nll = BatchedNLL(best.fitter.likelihood, best.batch, same(2))
    every = nll.each(kernels.values_and_slopes, formulas, np.c_[prefit, best.theta])
    spans = dict(zip(sizes, pairwise(np.cumsum([0, *sizes.values()])), strict=True))
    rows: list[Row] = []
    tables = []
    for channel in channels:
        counts = np.ravel(model.data[channel.observed]) if channel.observed else np.empty(0)
        for name in channel.yields:
            both = every[slice(*spans[name])]
            both = np.broadcast_to(both, (len(counts) or len(both), *both.shape[1:]))
            rows += propagation.rows(name, both)
            is_total = len(counts) and name == list(channel.yields)[-1]
            rows += [Row("observed", counts.sum(), name)] if is_total else []
            labels = {"channel": channel.name, "sample": name.removeprefix(f"{channel.name}.")}
            tables.append(
                {
                    **{key: np.full(len(both), label) for key, label in labels.items()},
                    "bin": np.arange(len(both)),
                    **dict(zip(QUANTITIES, propagation.numbers(both), strict=True)),
                    "observed": counts if is_total else np.full(len(both), np.nan),
                }
            )
    table = {key: np.concatenate([part[key] for part in tables]) for key in tables[0]}
    rows = list(map(fit_verdict(context, best).on, rows))
    return Result(rows, PROCEDURE, {"bins": table}, lambda: yield_figures(table, model, channels))
