"""Power against size for one or more tests, on the same toys."""

import math
from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats
from inference.methods.context import Context, Tally
from inference.methods.frequentist.hypotheses import pair_of
from inference.methods.frequentist.statistics import Statistic, less_ties
from inference.methods.frequentist.toys import Sums, effort_of, failure_verdict, sums_above
from inference.methods.simulation.subjects import null_theta, trial_for
from inference.methods.simulation.truths import Truth, truths_of
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.outputs.kinds import Roc, Test

PRECISION = 0.003
# Enough for a false-alarm rate of a thousandth to show.
LEAST_TOYS = 20_000
MOST_PANELS = 6


def run(options: Roc, context: Context) -> Result:
    tests = [context.options(name, Test) for name in options.test]
    truths = truths_of(options.truth, context.model(), context)
    trials = [
        trial_for(test, pair_of(test, context), truths, context.within(name))
        for name, test in zip(options.test, tests, strict=True)
    ]
    rows, panels, total = [], [], 0
    table: dict[str, list[object]] = {
        "test": [],
        **{f"truth.{name}": [] for name in options.truth},
        "size": [],
        "power": [],
    }
    for truth in truths:
        layers = []
        for colour, (name, trial) in enumerate(zip(options.test, trials, strict=True)):
            null = truth.under(trial.pair.h0, null_theta(truth, trial.pair, context))
            sums = tallied(options, context, name, trial.statistic, (null, truth), len(truths) * len(tests))
            verdict = sums.until(sums.effort.first(LEAST_TOYS), lambda s: auc_error(s) / s.effort.precision)
            verdict += failure_verdict(
                failed := float(sums["failed"]), 2 * sums.toys, failed > auc_error(sums) * sums.toys
            )
            rows.append(
                verdict.on(
                    Row(
                        "auc",
                        float(sums.mean("places")[0]),
                        name,
                        auc_error(sums),
                        via="toys",
                        truth=truth.shown,
                    )
                )
            )
            size, power = (np.r_[1.0, curve] for curve in sums.mean("above"))
            shown = size * sums.toys >= 10
            layers.append(Layer("line", size[shown], power[shown], label=name, colour=colour))
            columns = {
                "test": name,
                **{f"truth.{key}": value for key, value in truth.shown.items()},
                "size": size,
                "power": power,
            }
            for key, values in columns.items():
                table[key] += np.broadcast_to(values, size.shape).tolist()
            total += 2 * sums.toys
        chance = np.geomspace(max(min(layer.x[-1] for layer in layers), 1e-9), 1, 40)
        title = ", ".join(f"{key} = {value}" for key, value in truth.shown.items())
        panels.append(
            Panel(
                [*layers, Layer("dashed", chance, chance, label="chance", colour=-1)],
                "false-alarm rate",
                "power",
                title,
                log_x=True,
            )
        )
    figure = Figure(
        "roc",
        "The power of each test against its false-alarm rate. Higher is better.",
        panels[:MOST_PANELS],
        min(len(panels), 2),
    )
    procedure = (
        f"Each test's statistic was computed on the same simulated experiments, {total:,} analyses in all. The area under "
        "its curve is the chance that it ranks a true signal above a null experiment, ties counting half (Hanley and McNeil 1982)."
    )
    return Result(rows, procedure, {"curves": table}, lambda: [figure])


def tallied(
    options: Roc, context: Context, name: str, statistic: Statistic, truths: Sequence[Truth], parts: int
) -> Sums:
    """`truths` are the null and the alternative."""

    def values(rng: np.random.Generator, count: int) -> tuple[list[Floats], int]:
        scores = [
            statistic(truth.draw(own, count)[0]) for truth, own in zip(truths, rng.spawn(2), strict=True)
        ]
        ranked = [
            np.where(s.failed, worst, s.values) for s, worst in zip(scores, (np.inf, -np.inf), strict=True)
        ]
        return ranked, sum(np.count_nonzero(s.failed) for s in scores)

    cost = 2 * statistic.cost(truths[1].draw(np.random.default_rng(0), 1)[0])
    effort = effort_of(options, cost, PRECISION, parts)
    looked = np.concatenate(values(context.rng("edges"), int(np.clip(1e7 / cost, 32, 512)))[0])
    edges = np.unique(
        less_ties(np.quantile(looked[np.isfinite(looked)], np.linspace(0, 1, 201), method="lower"), statistic)
    )

    def places(these: Floats, among: Floats) -> Floats:
        """The share of `among` that each value beats."""
        ranked, slack = np.sort(among), np.nan_to_num(these - less_ties(these, statistic))
        return (
            np.searchsorted(ranked, these - slack) + np.searchsorted(ranked, these + slack, side="right")
        ) / (2 * len(among))

    def block(rng: np.random.Generator, count: int) -> Tally:
        (null, signal), failed = values(rng, count)
        both = np.array([places(signal, null), places(null, signal)])
        above = np.array([sums_above(each, edges) for each in (null, signal)])
        return {
            "places": both.sum(axis=1),
            "places_squared": (both**2).sum(axis=1),
            "above": above,
            "failed": failed,
        }

    return Sums(context, f"{name}/{truths[1].label}", block, effort, stream=truths[1].label)


def auc_error(sums: Sums) -> float:
    """DeLong et al. 1988."""
    return max(math.hypot(*sums.error("places")), 1 / sums.toys)
