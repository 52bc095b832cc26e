"""How well an estimate recovers the truth: its bias, spread and pulls, beside the Cramer-Rao bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from inference.arrays import Flags, Floats
from inference.methods.context import Context, Tally
from inference.methods.estimate import errors_of, prior_of
from inference.methods.figures.simulation import truth_panel, varied
from inference.methods.fisher import forecast
from inference.methods.fitting import kernels
from inference.methods.fitting.best import space_of
from inference.methods.fitting.surface import Likelihood, Surface
from inference.methods.fitting.uncertainty import values_and_slopes
from inference.methods.frequentist.refits import Refits
from inference.methods.frequentist.toys import Sums, effort_of, failure_verdict, sums_above
from inference.methods.rows import Verdict
from inference.methods.simulation.truths import Truth, in_model, truths_of
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, batch_of, size_of
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.outputs.kinds import Estimate, Recovery

# Of the bias, in units of the estimate's spread.
PRECISION = 0.01
PULL_EDGES = np.linspace(-5, 5, 51)
# Estimates and errors, each (quantities, toys), and which toys failed.
Estimator: TypeAlias = Callable[[Batch], tuple[Floats, Floats | None, Flags]]


def run(options: Recovery, context: Context) -> Result:
    model = context.model()
    named = context.options(options.estimate, Estimate) if options.estimate else None
    fitted = context.model(named.under[0]) if named else model
    quantities = fitted.quantities(options.of or (named.of if named else None))
    true = model.quantities([quantity.name for quantity in quantities])
    truths = truths_of(options.truth, model, context)
    rows, panels, toys = [], [], 0
    for truth in truths:
        estimator, cost = by_fit(named, fitted, quantities, truth) if named else by_formula(options, model)
        sums, edges = tallied(options, context, estimator, cost, true, truth, len(truths))
        verdict = sums.until(sums.effort.first(), lambda s: 1 / math.sqrt(s.toys) / s.effort.precision)
        verdict += failure_verdict(float(sums["failed"]), sums.toys, sums["failed"] > 1e-3 * sums.toys)
        bounds = None if truth.from_prior else cramer_rao(context, truth, true)
        for i, quantity in enumerate(quantities):
            here = [
                *summary_rows(sums["moments"][:, :, i], sums.toys, named is not None),
                *([bounds[i]] if bounds else []),
            ]
            rows += [
                verdict.on(replace(row, of=quantity.name, via=row.via or "toys", truth=truth.shown))
                for row in here
            ]
            panels += (
                histograms(sums, edges[i], i, model.label(quantity.name), named is not None)
                if len(truths) == 1 and i < 3
                else []
            )
        toys += sums.toys
    if varied(rows):
        panels = [
            truth_panel(rows, quantity, model, marks)
            for quantity, marks in (("bias", [0]), ("sd", []), ("pull_sd", [1]))
        ]
    figure = Figure(
        "recovery",
        "Estimates less the truth, and pulls: the same over each toy's own error.",
        list(filter(None, panels)),
        2,
    )
    what = f"The estimate {options.estimate}" if named else f"The estimator `{options.estimator}`"
    procedure = f"{what} was applied to {toys:,} simulated experiments. No unbiased estimator has a spread under the bound of Cramer (1946) and Rao (1945)."
    return Result(rows, procedure, figures=lambda: [figure])


def by_fit(
    options: Estimate, model: Model, quantities: Sequence[Quantity], truth: Truth
) -> tuple[Estimator, float]:
    refits, method = (
        Refits(model, quantities, in_model(truth, model)[:, None], prior_of(options, model)),
        errors_of(options, model),
    )

    def estimator(batch: Batch) -> tuple[Floats, Floats, Flags]:
        fits = refits.fit(batch)
        errors = (
            refits.resampled(batch, fits).std(axis=2, ddof=1)
            if method == "bootstrap"
            else refits.errors(batch, fits, method)
        )
        return refits.values(batch, fits.theta), errors, ~fits.converged

    return estimator, refits.cost * (refits.resamples if method == "bootstrap" else 1.5)


def by_formula(options: Recovery, model: Model) -> tuple[Estimator, float]:
    formulas, likelihood = (
        model.compile({"estimator": model.parse(options.estimator or "")}),
        Likelihood(model),
    )

    def estimator(batch: Batch) -> tuple[Floats, None, Flags]:
        thetas = model.example[: likelihood.size, None].repeat(size_of(batch), axis=1)
        values = Surface(likelihood, batch, np.arange(size_of(batch))).each(kernels.values, formulas, thetas)
        return values, None, np.isnan(values).any(axis=0)

    return estimator, 40.0 + 8 * model.rows


def tallied(
    options: Recovery,
    context: Context,
    estimator: Estimator,
    cost: float,
    true: Sequence[Quantity],
    truth: Truth,
    parts: int,
) -> tuple[Sums, Floats]:
    likelihood = Likelihood(truth.model)

    def misses(rng: np.random.Generator, count: int) -> tuple[Floats, Flags]:
        """(2, quantities, toys): each estimate less its truth, and its pull."""
        batch, thetas = truth.draw(rng, count)
        values, errors, failed = estimator(batch)
        miss = (
            values
            - values_and_slopes(likelihood, batch, true, np.broadcast_to(thetas, (len(thetas), count)))[0]
        )
        return np.array([miss, miss / (np.nan if errors is None else errors)]), failed

    looked = misses(context.rng("edges"), int(np.clip(5e6 / cost, 16, 256)))[0][0]
    centre, low, high = np.nan_to_num(np.nanquantile(looked, [0.5, 0.01, 0.99], axis=1))
    edges = np.linspace(low - 0.25 * (high - low), high + 0.25 * (high - low), 51, axis=1)
    # Moments are taken about a typical value, so that a large bias costs no digits.
    origin = np.array([centre, 0 * centre])[..., None]

    def block(rng: np.random.Generator, count: int) -> Tally:
        both, failed = misses(rng, count)
        known = ~np.isnan(both)
        powers = [np.where(known, (both - origin) ** k, 0).sum(axis=2) for k in range(5)]
        shown = [
            [sums_above(v[~np.isnan(v)], e) for v, e in zip(both[:, i], (edges[i], PULL_EDGES), strict=True)]
            for i in range(min(len(true), 3))
        ]
        return {
            "moments": np.array([*powers, origin[..., 0] * count]),
            "above": np.array(shown),
            "failed": np.count_nonzero(failed),
        }

    return Sums(context, truth.label, block, effort_of(options, cost, PRECISION, parts)), edges


def summary_rows(moments: Floats, toys: int, has_pulls: bool) -> Iterator[Row]:
    """`moments` is (6, 2): the sums of powers 0 to 4 and of the origin, for the misses and the pulls."""
    for names, (count, *sums, origins) in zip(
        (("bias", "sd"), ("pull_mean", "pull_sd"))[: 1 + has_pulls], moments.T, strict=False
    ):
        if count < 2:
            yield from (
                Row(name, None, status="unidentified", note="No toy gave this number.") for name in names
            )
            continue
        m1, m2, m3, m4 = np.array(sums) / count
        mean, variance = m1 + origins / toys, max(m2 - m1**2, 0.0)
        third, fourth = m3 - 3 * m1 * m2 + 2 * m1**3, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        rows = [
            Row(names[0], mean, mc_error=math.sqrt(variance / count)),
            Row(
                names[1],
                math.sqrt(variance * count / (count - 1)),
                mc_error=root_error(variance, fourth - variance**2, count),
            ),
        ]
        if names[0] == "bias":
            square = variance + mean**2
            rows.append(
                Row(
                    "rmse",
                    math.sqrt(square),
                    mc_error=root_error(
                        square, fourth - variance**2 + 4 * mean * third + 4 * mean**2 * variance, count
                    ),
                )
            )
        verdict = Verdict()
        if count < toys:
            verdict = Verdict(
                "boundary",
                f"{toys - count:,.0f} of {toys:,} toys gave no such number, as at a limit, and are not in it.",
            )
        if fourth > 0.05 * count * variance**2 + 3 * variance**2:
            verdict += Verdict(
                "imprecise", "A few wild toys dominate, so the mean and the spread may not exist."
            )
        yield from map(verdict.on, rows)


def root_error(mean: float, variance: float, count: float) -> float:
    """The error of the root of a mean of squares."""
    return math.sqrt(max(variance, 0) / count / (4 * mean)) if mean > 0 else 0.0


def cramer_rao(context: Context, truth: Truth, quantities: Sequence[Quantity]) -> list[Row]:
    likelihood = Likelihood(truth.model)
    found = forecast(context, likelihood, truth.theta, space_of(truth.model).free)
    slopes = values_and_slopes(likelihood, batch_of(truth.model.data), quantities, truth.theta[:, None])[1][
        ..., 0
    ]
    errors, shares = np.linalg.norm(slopes @ found.uncertainty.factor, axis=1), found.relative_errors(slopes)
    known = (errors > 0) & ~found.uncertainty.undetermined(slopes)
    return [
        Row(
            "cramer_rao",
            errors[i] if known[i] else None,
            mc_error=None if shares is None else errors[i] * shares[i],
            via="exact" if shares is None else "toys",
        )
        for i in range(len(quantities))
    ]


def histograms(sums: Sums, edges: Floats, index: int, label: str, has_pulls: bool) -> list[Panel | None]:
    misses, pulls = -np.diff(sums.mean("above")[index], axis=1)
    panels: list[Panel | None] = [
        Panel(
            [Layer("steps", edges, misses, colour=0), Layer("vline", [0], colour=-1)],
            f"{label}: estimate less truth",
            "share of toys",
        )
    ]
    if has_pulls:
        normal = np.exp(-(PULL_EDGES**2) / 2) / math.sqrt(2 * math.pi) * (PULL_EDGES[1] - PULL_EDGES[0])
        layers = [
            Layer("steps", PULL_EDGES, pulls, colour=0),
            Layer("dashed", PULL_EDGES, normal, label="unit normal", colour=-1),
        ]
        panels.append(Panel(layers, f"{label}: pull", "share of toys"))
    return panels
