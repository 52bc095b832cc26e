"""How well an estimate recovers the truth: its bias, spread and pulls, beside the Cramer-Rao bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats
from inference.frequentist.sampling.toys import Sums, effort_of, failure_verdict, sums_above
from inference.frequentist.statistics.refits import Refits
from inference.frequentist.studies.truths import Truth, in_model, truths_of
from inference.methods.context import Context
from inference.methods.estimate import errors_of, prior_of
from inference.methods.figures.simulation import panels_of_each, rule, truth_panel, varied
from inference.methods.fisher import expected_errors
from inference.methods.fitting.best import space_of
from inference.methods.fitting.likelihood import Likelihood
from inference.methods.fitting.uncertainty import values_and_slopes
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, size_of
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.outputs.kinds import Estimate, Recovery
from inference.toys.moments import Moments, power_sums
from inference.toys.streams import Tally

# Of the bias, in units of the estimate's spread.
PRECISION = 0.01
PULL_EDGES = np.linspace(-5, 5, 51)
MOST_PLOTTED = 3


@dataclass(frozen=True)
class Estimator:
    # Estimates and their errors, each (quantities, toys), and which toys failed.
    apply: Callable[[Batch], tuple[Floats, Floats, Flags]]
    cost: float
    has_errors: bool


def run(options: Recovery, context: Context) -> Result:
    model = context.model()
    named = context.options(options.estimate, Estimate) if options.estimate else None
    fitted = context.model(named.under[0]) if named else model
    quantities = fitted.quantities(options.of or (named.of if named else None))
    true = model.quantities([quantity.name for quantity in quantities])
    # The bound is lower for an estimate that knows some of the parameters.
    free = space_of(fitted if fitted.lines == model.lines else model).free
    truths, toys = truths_of(options.truth, model, context), 0
    rows: list[Row] = []
    for truth in truths:
        estimator = by_fit(named, fitted, quantities, truth) if named else by_formula(options, truth)
        misses = Misses(context, truth, true, estimator)
        sums = Sums(
            context, truth.label, misses.block, effort_of(options, estimator.cost, PRECISION, len(truths))
        )
        verdict = sums.until(sums.effort.first(), lambda s: 1 / math.sqrt(s.toys) / s.effort.precision)
        verdict += failure_verdict(float(sums["failed"]), sums.toys, bool(sums.mean("failed") > 1e-3))
        bounds = [] if truth.from_prior else expected_errors(context, truth, true, free).rows
        for i in range(len(true)):
            rows += map(verdict.on, misses.rows(sums, i))
            rows += [replace(bound, quantity="cramer_rao") for bound in bounds[i : i + 1]]
        toys += sums.toys

    def figures() -> list[Figure]:
        panels = against_truth(rows, model) if varied(rows) else list(misses.histograms(sums))
        columns = 3 if named and varied(rows) else 2
        caption = "Estimates less the truth" + (
            ", and pulls: the same over each toy's own error." if named else "."
        )
        return [Figure("recovery", caption, panels, min(len(panels), columns))] if panels else []

    what = f"The estimate {options.estimate}" if named else f"The estimator `{options.estimator}`"
    procedure = (
        f"{what} was applied to {toys:,} simulated experiments. No unbiased estimator has a spread under the "
        "bound of Cramer (1946) and Rao (1945)."
    )
    return Result(rows, procedure, figures=figures)


def by_fit(options: Estimate, model: Model, quantities: Sequence[Quantity], truth: Truth) -> Estimator:
    refits = Refits(model, quantities, in_model(truth, model)[:, None], prior_of(options, model))
    method = errors_of(options, model)

    def apply(batch: Batch) -> tuple[Floats, Floats, Flags]:
        fits = refits.fit(batch)
        if method == "bootstrap":
            errors = refits.resampled(batch, fits).std(axis=2, ddof=1)
        else:
            errors = refits.errors(batch, fits, method)
        return refits.values(batch, fits.theta), np.where(errors > 0, errors, np.nan), ~fits.converged

    return Estimator(apply, refits.cost * (refits.resamples if method == "bootstrap" else 1.5), True)


def by_formula(options: Recovery, truth: Truth) -> Estimator:
    model, rows = truth.model, sum(values.size for values in truth.one_toy().values())
    formulas, likelihood = (
        model.compile({"estimator": model.parse(options.estimator or "")}),
        Likelihood(model),
    )

    def apply(batch: Batch) -> tuple[Floats, Floats, Flags]:
        values = likelihood.values_of(formulas, batch)
        return values, np.full_like(values, np.nan), np.zeros(size_of(batch), bool)

    return Estimator(apply, 40.0 + 8 * rows, False)


@dataclass(frozen=True)
class Misses:
    """How far an estimator falls from the truth in toys."""

    context: Context
    truth: Truth
    quantities: Sequence[Quantity]
    estimator: Estimator

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.truth.model)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Flags]:
        """Each estimate less its truth, its pull, and which toys failed."""
        batch, thetas = self.truth.draw(rng, count)
        values, errors, failed = self.estimator.apply(batch)
        thetas = np.broadcast_to(thetas, (len(thetas), count))
        misses = values - values_and_slopes(self.likelihood, batch, self.quantities, thetas)[0]
        return misses, misses / errors, failed

    @cached_property
    def edges(self) -> Floats:
        """(quantities, edges) for the histograms, from a first look."""
        looked = self.draw(self.context.rng("edges"), int(np.clip(5e6 / self.estimator.cost, 16, 256)))[0]
        low, high = np.quantile(np.nan_to_num(looked, posinf=0, neginf=0), [0.01, 0.99], axis=1)
        margin = np.where(high > low, 0.25 * (high - low), 1.0)
        return np.linspace(low - margin, high + margin, len(PULL_EDGES), axis=1)

    @property
    def origins(self) -> Floats:
        """Moments are taken about these, so that a large bias costs no digits."""
        return np.asarray(self.edges.mean(axis=1))

    def block(self, rng: np.random.Generator, count: int) -> Tally:
        misses, pulls, failed = self.draw(rng, count)
        above = [
            [sums_above(miss[~np.isnan(miss)], edges), sums_above(pull[~np.isnan(pull)], PULL_EDGES)]
            for miss, pull, edges in zip(misses, pulls, self.edges[:MOST_PLOTTED], strict=False)
        ]
        return {
            "misses": power_sums(misses - self.origins[:, None]),
            "pulls": power_sums(pulls),
            "above": np.array(above),
            "failed": np.count_nonzero(failed),
        }

    def rows(self, sums: Sums, i: int) -> list[Row]:
        rows = Moments.of(sums["misses"][:, i], self.origins[i]).rows(("bias", "sd", "rmse"), sums.toys)
        if self.estimator.has_errors:
            rows += Moments.of(sums["pulls"][:, i]).rows(("pull_mean", "pull_sd"), sums.toys)
        return [replace(row, of=self.quantities[i].name, via="toys", truth=self.truth.shown) for row in rows]

    def histograms(self, sums: Sums) -> Iterator[Panel]:
        normal = np.exp(-(PULL_EDGES**2) / 2) / math.sqrt(2 * math.pi) * (PULL_EDGES[1] - PULL_EDGES[0])
        shares = -np.diff(sums.mean("above"), axis=2)
        for quantity, edges, (misses, pulls) in zip(self.quantities, self.edges, shares, strict=False):
            layers = [Layer("steps", edges, misses, colour=0), Layer("vline", [0], colour=-1)]
            yield Panel(
                layers, f"estimate less truth, {self.truth.model.label(quantity.name)}", "share of toys"
            )
            if self.estimator.has_errors:
                bell = Layer("dashed", PULL_EDGES, normal, label="unit normal", colour=-1)
                layers = [Layer("steps", PULL_EDGES, pulls, colour=0), bell]
                yield Panel(layers, f"pull of {quantity.name}", "share of toys")


def against_truth(rows: Sequence[Row], model: Model) -> list[Panel]:
    """A row of panels for each quantity."""
    panels = []
    for name in list(dict.fromkeys(row.of for row in rows))[:MOST_PLOTTED]:
        own = [row for row in rows if row.of == name]
        bound = truth_panel(own, "cramer_rao", model) if len(varied(rows)) == 1 else None
        dashes = (
            [replace(bound.layers[0], mark="dashed", label="Cramer-Rao bound", colour=-1)] if bound else []
        )
        panels += panels_of_each(own, "bias", model, rule([0])) + panels_of_each(own, "sd", model, *dashes)
        if pulls := truth_panel([replace(row, of="") for row in own], "pull_sd", model, rule([1])):
            panels.append(replace(pulls, y_label=f"pull sd of {name}") if not pulls.title else pulls)
    return list(filter(None, panels))
