"""Power against size for one or more tests, on the same toys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.procedures.test import PreparedTest
from inference.frequentist.sampling.toys import Sums, effort_of, failure_verdict, sums_above
from inference.frequentist.statistics.base import Statistic, less_ties
from inference.frequentist.studies.rate import PRECISION
from inference.frequentist.studies.trials import null_theta, trial_for
from inference.frequentist.studies.truths import Truth, simulated_under, truths_of
from inference.frequentist.theory.hypotheses import pair_of
from inference.methods.context import Context
from inference.methods.figures.simulation import Curve, roc_figures
from inference.records import Result, Row, Table
from inference.study.outputs.kinds import Roc, Test
from inference.toys.streams import Tally

# Enough for a false-alarm rate of a thousandth to show.
LEAST_TOYS = 20_000


def run(options: Roc, context: Context) -> Result:
    truths = truths_of(options.truth, context.model(simulated_under(options, context.study)), context)
    tests = {name: context.options(name, Test) for name in options.test}
    rows: list[Row] = []
    curves: list[Curve] = []
    toys = 0
    for truth in truths:
        inner = context.within(truth.label)
        trials = {
            name: trial_for(test, pair_of(test, context), [truth], inner) for name, test in tests.items()
        }
        ranking = Ranking(inner, truth, trials)
        sums = Sums(inner, "toys", ranking.block, effort_of(options, ranking.cost, PRECISION, len(truths)))
        verdict = sums.until(
            sums.effort.first(LEAST_TOYS), lambda s: auc_errors(s).max() / s.effort.precision
        )
        rows += map(verdict.on, ranking.rows(sums))
        curves += ranking.curves(sums)
        toys += 2 * sums.toys
    procedure = (
        f"Each test's statistic was computed on the same {toys:,} simulated experiments, half of them "
        "under its null. The area under its curve is the chance that it ranks a true signal above a null "
        "experiment, ties counting half (Hanley and McNeil 1982)."
    )
    return Result(rows, procedure, {"curves": table_of(curves)}, lambda: roc_figures(curves))


@dataclass(frozen=True)
class Ranking:
    """The tests' statistics under one truth and under their nulls."""

    context: Context
    truth: Truth
    trials: dict[str, PreparedTest]

    @cached_property
    def nulls(self) -> list[Truth]:
        pairs = [trial.pair for trial in self.trials.values()]
        return [self.truth.under(p.h0, null_theta(self.truth, p, self.context), p.ranged) for p in pairs]

    @property
    def statistics(self) -> list[Statistic]:
        return [trial.statistic for trial in self.trials.values()]

    @cached_property
    def cost(self) -> float:
        return 2 * sum(trial.null_at(trial.thetas[0][:, 0]).cost for trial in self.trials.values())

    def values(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """(tests, 2, toys) for the null and the truth, and how many toys each test failed on."""
        signal, seed = self.truth.draw(rng, count)[0], rng.integers(2**63)
        values, failed = [], []
        for statistic, null in zip(self.statistics, self.nulls, strict=True):
            scores = statistic(null.draw(np.random.default_rng(seed), count)[0]), statistic(signal)
            values.append(
                [
                    np.where(s.failed, worst, s.values)
                    for s, worst in zip(scores, (np.inf, -np.inf), strict=True)
                ]
            )
            failed.append(sum(np.count_nonzero(s.failed) for s in scores))
        return np.array(values), np.array(failed)

    @cached_property
    def edges(self) -> list[Floats]:
        """Each test's thresholds: over both distributions, and on into the null's tail."""
        looked = self.values(self.context.rng("edges"), int(np.clip(2e7 / self.cost, 32, 512)))[0]
        found = []
        for statistic, values in zip(self.statistics, np.nan_to_num(looked, posinf=0, neginf=0), strict=True):
            near, far = np.quantile(values[0], [0.9, 1.0])
            bulk = np.quantile(values, np.linspace(0, 1, 201), method="lower")
            found.append(
                np.unique(less_ties(np.r_[bulk, np.linspace(near, 3 * far - 2 * near, 60)], statistic))
            )
        return found

    def block(self, rng: np.random.Generator, count: int) -> Tally:
        values, failed = self.values(rng, count)
        each = zip(self.statistics, values, strict=True)
        both = np.array([[places(signal, null, s), places(null, signal, s)] for s, (null, signal) in each])
        tally = {"places": both.sum(axis=2), "places_squared": (both**2).sum(axis=2), "failed": failed}
        for name, edges, pair in zip(self.trials, self.edges, values, strict=True):
            tally[f"above {name}"] = np.array([sums_above(one, edges) for one in pair])
        return tally

    def rows(self, sums: Sums) -> Iterator[Row]:
        each = zip(self.trials, sums.mean("places")[:, 0], auc_errors(sums), sums["failed"], strict=True)
        for name, auc, error, failed in each:
            verdict = failure_verdict(failed, 2 * sums.toys, failed > error * sums.toys)
            yield verdict.on(Row("auc", auc, name, error, via="toys", truth=self.truth.shown))

    def curves(self, sums: Sums) -> Iterator[Curve]:
        for name in self.trials:
            points = np.unique(np.c_[[1.0, 1.0], sums.mean(f"above {name}")], axis=1)
            yield Curve(name, self.truth.shown, points[0, ::-1], points[1, ::-1], sums.toys)


def places(these: Floats, among: Floats, statistic: Statistic) -> Floats:
    """The share of `among` that each value beats, ties counting half."""
    ranked, slack = np.sort(among), np.nan_to_num(these - less_ties(these, statistic))
    beaten = np.searchsorted(ranked, these - slack) + np.searchsorted(ranked, these + slack, side="right")
    return beaten / (2 * len(among))


def auc_errors(sums: Sums) -> Floats:
    """DeLong et al. 1988."""
    return np.asarray(np.maximum(np.linalg.norm(sums.error("places"), axis=1), 1 / sums.toys))


def table_of(curves: Sequence[Curve]) -> Table:
    points = [
        {
            "test": curve.test,
            **{f"truth.{key}": x for key, x in curve.truth.items()},
            "size": size,
            "power": power,
        }
        for curve in curves
        for size, power in zip(curve.sizes.tolist(), curve.powers.tolist(), strict=True)
    ]
    return {column: [point[column] for point in points] for column in points[0]}
