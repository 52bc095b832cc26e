"""How well an estimate recovers the truth: its bias, spread and pulls, beside the Cramer-Rao bound."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from inference.fit.global_fit import space_of
from inference.frequentist.procedures.base import Procedure
from inference.frequentist.procedures.estimators import Estimates, FormulaEstimator, MaximumLikelihood
from inference.frequentist.statistics.refits import Refits
from inference.frequentist.studies.recovery import MOST_PLOTTED, PULL_EDGES, Recovered, recovery
from inference.frequentist.studies.truths import truths_of
from inference.model.model import Model, idle_behind
from inference.outputs.budgets import SIZE_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.estimate.run import error_method, prior_of
from inference.outputs.estimate.spec import Estimate
from inference.outputs.fisher.run import expected_errors
from inference.outputs.recovery.spec import Recovery
from inference.outputs.truth_panels import panels_of_each, rule, truth_panel, varied
from inference.records import NEUTRAL, Figure, Layer, Panel, Result, Row, in_grid
from inference.verdicts import Verdict


def run(options: Recovery, model: Model, context: Context) -> Result:
    named = context.options(options.estimate, Estimate) if options.estimate else None
    # Toys come from `model`, and are fitted with the estimate's own hypothesis, which may differ.
    fitted = context.model(named.under[0]) if named else model
    quantities = fitted.quantities(options.of or (named.of if named else None))
    true = model.quantities([quantity.name for quantity in quantities])
    # The bound is lower for an estimate that knows some of the parameters.
    free = space_of(fitted if fitted.lines == model.lines else model).free
    truths, toys = truths_of(options.truth, model, context, options.others), 0
    route = route_of(options, SIZE_PRECISION).shared(len(truths))
    rows: list[Row] = []
    for truth in truths:
        estimator: Procedure[Estimates]
        if named:
            theta = truth.in_model(fitted)
            refits = Refits(fitted, quantities, theta[:, None], prior_of(named, fitted, theta), named.cluster)
            estimator = MaximumLikelihood(refits, error_method(named, fitted))
        else:
            size = sum(values.size for values in truth.one_toy().values())
            estimator = FormulaEstimator(model, options.estimator or "", size)
        found = recovery(context, estimator, true, truth, route)
        bounds = [] if truth.from_prior else expected_errors(context, truth, true, free).rows
        for i, own in enumerate(found.rows):
            if named and not named.reads_priors() and (idle := idle_behind(fitted, quantities[i])):
                note = (
                    f"The data do not determine `{quantities[i].name}`, since `{idle}` has no effect on them."
                )
                own = [Verdict("unidentified", note).on(replace(r, value=None, mc_error=None)) for r in own]
            rows += [*own, *(replace(bound, quantity="cramer_rao") for bound in bounds[i : i + 1])]
        toys += found.toys

    def figures() -> list[Figure]:
        panels = against_truth(rows, model) if varied(rows) else list(histograms(found, model, bool(named)))
        columns = 3 if named and varied(rows) else 2
        pulls = ", and pulls: the same over each toy's own error" if named else ""
        return in_grid("recovery", f"Estimates less the truth{pulls}.", panels, columns)

    what = f"The estimate {options.estimate}" if named else f"The estimator `{options.estimator}`"
    procedure = (
        f"{what} was applied to {toys:,} simulated experiments. No unbiased estimator has a spread under the "
        "bound of Cramer (1946) and Rao (1945)."
    )
    return Result(rows, procedure, figures=figures)


def histograms(found: Recovered, model: Model, has_pulls: bool) -> Iterator[Panel]:
    normal = np.exp(-(PULL_EDGES**2) / 2) / math.sqrt(2 * math.pi) * (PULL_EDGES[1] - PULL_EDGES[0])
    for (row, *_), edges, (misses, pulls) in zip(found.rows, found.edges, found.histograms, strict=False):
        layers = [Layer("steps", edges, misses, colour=0), Layer("vline", [0], colour=NEUTRAL)]
        yield Panel(layers, f"estimate less truth, {model.label(row.of)}", "share of toys")
        if has_pulls:
            bell = Layer("dashed", PULL_EDGES, normal, label="unit normal", colour=NEUTRAL)
            steps = Layer("steps", PULL_EDGES, pulls, colour=0)
            yield Panel([steps, bell], f"pull of {row.of}", "share of toys")


def against_truth(rows: Sequence[Row], model: Model) -> list[Panel]:
    """A row of panels for each quantity."""
    panels = []
    for name in list(dict.fromkeys(row.of for row in rows))[:MOST_PLOTTED]:
        own = [row for row in rows if row.of == name]
        dashes = []
        if len(varied(rows)) == 1 and (bound := truth_panel(own, "cramer_rao", model)):
            dashes = [replace(bound.layers[0], mark="dashed", label="Cramer-Rao bound", colour=NEUTRAL)]
        panels += panels_of_each(own, "bias", model, rule([0])) + panels_of_each(own, "sd", model, *dashes)
        if pulls := truth_panel([replace(row, of="") for row in own], "pull_sd", model, rule([1])):
            panels.append(replace(pulls, y_label=f"pull sd of {name}") if not pulls.title else pulls)
    return panels
