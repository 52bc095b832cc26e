"""Credible intervals: equal tails, one side, centred on the mode, or of highest density."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from inference.arrays import Floats
from inference.bayes.batched import Integrator, each_distinct
from inference.bayes.infer import infer, target_for
from inference.bayes.sample import PosteriorRequest, PosteriorSample, values_at
from inference.bayes.summaries import undefined
from inference.bayes.wanted import wanted
from inference.model.model import Model
from inference.model.simulate import Batch, rows_of, size_of
from inference.numerics.integration.marginal import MarginalDistribution, Pieces
from inference.outputs.context import Context
from inference.outputs.interval.spec import Interval
from inference.outputs.posterior.figures import density_layer, label
from inference.records import Figure, Layer, Panel, Result, Row, in_grid
from inference.verdicts import Verdict

# The Monte Carlo error of an end, as a share of the width; and the draws that must lie beyond it.
PRECISION = 0.01
LEAST_BEYOND = 25
RESAMPLINGS = 24
MOST_PIECES = 6
AT_LIMIT = Verdict("boundary", "The interval reaches the limit of the parameter or of its prior.")
WORDS = {
    "credible": "Limits are quantiles of the marginal posterior.",
    "hdi": "The intervals are the shortest sets with the stated posterior probability (Hyndman 1996).",
    "mode_centred": (
        "The intervals reach equally far on both sides of the marginal posterior's mode, within the limits."
    ),
}


def credible_set(marginal: MarginalDistribution, method: str, side: str, level: float) -> Pieces:
    if method == "hdi":
        return marginal.highest_density(level)
    if method == "mode_centred":
        mode = marginal.mode()
        distance = MarginalDistribution.of(
            np.abs(marginal.values - mode), marginal.weights, marginal.effective
        )
        reach = float(distance.quantile(level))
        return [(max(mode - reach, marginal.low), min(mode + reach, marginal.high))]
    tail = (1 - level) / (2 if side == "both" else 1)
    lower, upper = marginal.quantile(np.array([tail, 1 - tail]))
    return [(marginal.low if side == "upper" else lower, marginal.high if side == "lower" else upper)]


def end_errors(
    posterior: PosteriorSample,
    marginal: MarginalDistribution,
    options: Interval,
    level: float,
    ends: Floats,
    rng: np.random.Generator,
) -> Floats:
    """The Monte Carlo error of (pieces, 2) ends, by a bootstrap of batches of draws.

    Where the pieces differ, each end is matched to its nearest.
    """
    found = []
    for factors in posterior.bootstrap(rng, RESAMPLINGS):
        again = np.array(credible_set(marginal.reweighted(factors), options.method, options.side, level))
        found.append(np.nan_to_num(np.abs(again[:, None] - ends)).min(axis=0))
    return np.asarray(np.sqrt(np.mean(np.square(found), axis=0)))


def rows_and_shortfalls(
    posterior: PosteriorSample, options: Interval, rng: np.random.Generator
) -> Iterator[tuple[Row, float]]:
    """Each row, and how many times as many draws it needs."""
    sides = ("lower", "upper") if options.side == "both" else (options.side,)
    for index, quantity in enumerate(posterior.quantities):
        if verdict := undefined(posterior, index):
            for level, side in product(options.level, sides):
                yield verdict.on(Row(side, None, quantity.name, level=level)), 0.0
            continue
        marginal = posterior.marginal(index)
        shape = posterior.shape_verdict(marginal)
        for level in options.level:
            ends = np.array(credible_set(marginal, options.method, options.side, level))
            errors = end_errors(posterior, marginal, options, level, ends, rng) if posterior.batches else None
            width = np.ptp(marginal.quantile(np.array([0.025, 0.975]))) if len(sides) == 1 else np.ptp(ends)
            for piece, side in product(range(len(ends)), sides):
                value, error, need = ends[piece, int(side == "upper")], None, 0.0
                if errors is not None:
                    error = errors[piece, int(side == "upper")]
                    need = 0.0 if marginal.is_discrete else (error / (PRECISION * width)) ** 2
                    need = max(need, LEAST_BEYOND / (min(level, 1 - level) * marginal.effective))
                number = piece + 1 if len(ends) > 1 else None
                row = Row(side, value, quantity.name, error, level=level, piece=number)
                if value in (marginal.low, marginal.high) and marginal.low < marginal.high:
                    row = AT_LIMIT.on(row)
                yield shape.on(row), need


def credible_intervals(options: Interval, model: Model, context: Context) -> Result:
    def shortfall(posterior: PosteriorSample) -> float:
        # A few quantities stand for many, which would otherwise be resampled at every round.
        some = replace(posterior, quantities=posterior.quantities[:12])
        needs = (need for _, need in rows_and_shortfalls(some, options, context.rng("errors")))
        return max(needs, default=0.0)

    request = PosteriorRequest(
        wanted(model, options.of, options.via), options.via, options.ess, streams=context, values_only=True
    )
    if "ess" not in options.model_fields_set:
        request = replace(request, shortfall=shortfall)
    posterior, rows = infer(target_for(model, request), request, context.rng("posterior")), []
    for row, _ in rows_and_shortfalls(posterior, options, context.rng("errors")):
        index = [quantity.name for quantity in posterior.quantities].index(row.of)
        if (1 - (row.level or 0)) * posterior.effective(index) < LEAST_BEYOND / 3:
            row = Verdict("imprecise", "Too few draws lie beyond this end to place it. Raise `ess`.").on(row)
        rows.append(posterior.verdict.on(replace(row, method=options.method, via=posterior.via)))
    procedure = f"{posterior.procedure} {WORDS[options.method]}"
    return Result(rows, procedure, figures=lambda: figures(posterior, rows))


def figures(posterior: PosteriorSample, rows: list[Row]) -> list[Figure]:
    panels = []
    for index, quantity in enumerate(posterior.quantities[:9]):
        own = [row for row in rows if row.of == quantity.name and row.value is not None]
        if own and np.ptp(posterior.values[index]) > 0:
            layers = [density_layer(posterior, index, posterior.marginal(index))]
            for colour, level in enumerate(dict.fromkeys(row.level or 0 for row in own), 1):
                ends = [row.value for row in own if row.level == level]
                layers.append(Layer("vline", ends, label=f"{100 * level:.6g}%", colour=colour))
            panels.append(Panel(layers, label(posterior, index), "density"))
    levels = " and ".join(dict.fromkeys(f"{100 * (row.level or 0):.6g}%" for row in rows))
    return in_grid("interval", f"The marginal posterior, and the ends of the {levels} interval.", panels, 3)


def prepare_pieces(options: Interval, context: Context) -> Callable[[Batch], Floats]:
    """A function from a batch of toys to their credible intervals, for `coverage`.

    Its result is (toys, quantities, levels, pieces, 2), padded with NaN. A toy that fails, or has over
    MOST_PIECES, is all NaN.
    """
    model = context.model(options.under[0])
    quantities = model.quantities(options.of)
    target = target_for(model, PosteriorRequest(quantities))
    fineness = (4 if target.smooth == 1 else 1) * (1 if options.method == "credible" else 4)
    integrator = Integrator.of(target, context.rng("nodes"), fineness)

    def of_each(batch: Batch) -> Floats:
        ends = np.full((size_of(batch), len(quantities), len(options.level), MOST_PIECES, 2), np.nan)
        for lot in integrator.posteriors(batch, vary=target.smooth > 1):
            for toy, points, logs in zip(lot.toys.tolist(), lot.x, lot.log_weights, strict=True):
                if not (kept := logs > logs.max() - 25).any():
                    continue
                own, weights = integrator.target.given(rows_of(batch, toy)), np.exp(logs[kept] - logs.max())
                values = values_at(own, quantities, own.thetas(points[kept]))
                posterior = PosteriorSample(own, points, weights, values, quantities, "", "")
                for index in range(len(quantities)):
                    marginal = replace(posterior.marginal(index), effective=2.0 * len(weights))
                    for k, level in enumerate(options.level):
                        pieces = credible_set(marginal, options.method, options.side, level)
                        if len(pieces) <= MOST_PIECES:
                            ends[toy, index, k, : len(pieces)] = pieces
        return ends

    return each_distinct(of_each)
