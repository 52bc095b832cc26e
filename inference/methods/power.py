"""Power: how often a test rejects at each truth, beside its true size and the median significance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.errors import InvalidStudy, OutputFailed
from inference.methods.checks import check_study
from inference.methods.context import Context
from inference.methods.figures.simulation import power_figures, solve_figures
from inference.methods.frequentist.asimov import asimov_data
from inference.methods.frequentist.hypotheses import asymptotic_law, closed_law, pair_of
from inference.methods.frequentist.laws import Law, critical_value
from inference.methods.frequentist.statistics import less_ties
from inference.methods.frequentist.tails import Tail, significance
from inference.methods.frequentist.toys import permitted
from inference.methods.frequentist.trial import Trial
from inference.methods.simulation.rates import PRECISION, Rate, rates
from inference.methods.simulation.rule import Rule
from inference.methods.simulation.solve import Solver
from inference.methods.simulation.subjects import null_theta, subject_of, trial_for
from inference.methods.simulation.truths import Truth, points_of, truth_at, truths_of
from inference.model.simulate import batch_of
from inference.records import Result, Row
from inference.study.outputs.base import WithToys
from inference.study.outputs.kinds import Power, Solve, Test


@dataclass(frozen=True)
class Reach:
    power: Rate
    size: Rate | None = None
    # The median significance.
    median: Tail | None = None


def run(options: Power, context: Context) -> Result:
    test = context.options(options.test, Test)
    if options.solve is not None:
        return solved(options, options.solve, context)
    truths = truths_of(options.truth, context.model(test.h1), context)
    found, how = reaches(options, context, truths)
    rows = [
        replace(row, truth=truth.shown)
        for truth, reach in zip(truths, found, strict=True)
        for row in rows_of(reach)
    ]
    procedure = f"The power is the probability that the test {options.test} rejects, and the size the same under its null. {how}"
    return Result(
        rows,
        procedure,
        figures=lambda: power_figures(
            rows, truths[0].model, None if test.threshold is not None else test.alpha
        ),
    )


def rows_of(reach: Reach) -> Iterator[Row]:
    for name, rate in (("power", reach.power), ("size", reach.size)):
        if rate is not None:
            yield rate.verdict.on(Row(name, rate.value, mc_error=rate.error, via=rate.via))
    if reach.median is not None:
        z, error = significance(reach.median)
        yield reach.median.verdict.on(Row("median_z", z, mc_error=error, via=reach.median.via))


def reaches(
    options: Power, context: Context, truths: Sequence[Truth], power_only: bool = False
) -> tuple[list[Reach], str]:
    test = context.options(options.test, Test)
    pair, via = pair_of(test, context), permitted(options.via, options)
    closed = closed_law(test, pair)
    if (
        via in ("auto", "exact")
        and closed
        and pair.pivot
        and pair.linear
        and not any(truth.from_prior for truth in truths)
    ):
        shifts = [pair.linear.shift(pair.h0, truth.theta) for truth in truths]
        if None not in shifts:
            found = [by_law(test, closed[0], pair.pivot, shift or 0.0, "exact") for shift in shifts]
            return found, f"They follow exactly from the non-central form of {pair.pivot.name}."
    trial = trial_for(test, pair, truths, context)
    if via == "asymptotic":
        law = asymptotic_law(test, pair)
        assert law is not None
        found = [by_law(test, law, law, asimov_shift(trial, truth), "asymptotic") for truth in truths]
        return (
            found,
            "They follow from the asymptotic law, shifted by the statistic of the expected data (Cowan et al. 2011).",
        )
    nulls = [[] if power_only else sizing_truths(trial, truth) for truth in truths]
    distinct = list({null.label: null for each in nulls for null in each}.values())
    every, rule = rates(
        subject_of(trial, via),
        [*truths, *distinct],
        options,
        via,
        [False] * len(truths) + [True] * len(distinct),
    )
    sizes = {null.label: rate for null, rate in zip(distinct, every[len(truths) :], strict=True)}
    found = []
    for truth, rate, each in zip(truths, every, nulls, strict=False):
        size = (
            None
            if power_only
            else max((sizes[null.label] for null in each), key=lambda rate: rate.value or 0)
        )
        found.append(
            Reach(
                rate,
                size and small_size(size, test, rule),
                None if power_only else median_tail(trial, rule, truth, rate),
            )
        )
    return found, described(every, rule)


def by_law(test: Test, calibration: Law, law: Law, shift: float, via: str) -> Reach:
    """`calibration` is the law that the test assumes, and `law` the true one."""
    critical = critical_value(calibration, math.log(test.alpha)) if test.threshold is None else test.threshold
    power, size = (Rate(math.exp(law.log_tail(max(critical, 2e-9), each)), via) for each in (shift, 0.0))
    return Reach(
        power, size, Tail(float(calibration.log_tail(critical_value(law, math.log(0.5), shift))), via)
    )


def asimov_shift(trial: Trial, truth: Truth) -> float:
    data = None if truth.from_prior else asimov_data(truth.model, truth.theta)
    if data is None:
        raise OutputFailed(
            "`via: asymptotic` needs counts or known normal errors, and fixed truths. Use `via: auto`."
        )
    root = math.sqrt(trial.statistic.finer()(batch_of(data)).values[0])
    tested = trial.pair.tested[0]
    return (
        -root if len(trial.pair.tested) == 1 and truth.theta[tested] < trial.pair.h0.lower[tested] else root
    )


def sizing_truths(trial: Trial, truth: Truth) -> list[Truth]:
    """The null, over its range, with its nuisance parameters at the truth."""
    theta = null_theta(truth, trial.pair, trial.context)
    theta = np.where(trial.pair.h0.dropped[: len(theta)], trial.thetas[0][:, 0], theta)
    theta[trial.pair.ranged] = trial.thetas[0][trial.pair.ranged, 0]
    return [truth.under(trial.pair.h0, point) for point in trial.range_points(theta).T]


def small_size(size: Rate, test: Test, rule: Rule) -> Rate:
    """Plain toys cannot see a size far under their own precision; the weighted calibration can."""
    if (
        size.via != "toys"
        or size.value is None
        or size.value * size.toys >= 10
        or not rule.samples
        or rule.via == "toys"
    ):
        return size
    sample = rule.samples[size.cell]
    tail, error = sample.at(rule.critical[:1, size.cell] + rule.subject.statistic.tie)
    return Rate(
        float(tail[0]), rule.via, float(error[0]) if rule.via != "exact" and np.isfinite(error[0]) else None
    )


def median_tail(trial: Trial, rule: Rule, truth: Truth, rate: Rate) -> Tail | None:
    """The p-value of the median statistic, under the null fit of a typical data set."""
    if rate.median is None:
        return None
    statistic, least = rule.subject.statistic, less_ties(rate.median, rule.subject.statistic)
    if closed := closed_law(trial.options, trial.pair):
        log_p = closed[0].log_tail(rate.median)
        return Tail(float(log_p[0]), rate.via, None if rate.error is None else float(log_p[1] - log_p[2]) / 2)
    if rule.samples:
        tails, errors = rule.samples[rate.cell].at(least)
        if (
            tails[2] > (1e-9 * trial.options.alpha if rule.via == "exact" else 0)
            and errors[0] < 0.15 * tails[0]
        ):
            error = math.hypot(errors[0] / tails[0], math.log(tails[1] / tails[2]) / 2)
            return Tail(min(math.log(tails[0]), 0.0), rate.via, None if rate.error is None else error)
    theta = rule.anchors[:, rate.cell] if rule.samples else null_theta(truth, trial.pair, trial.context)
    null = replace(trial.null_at(theta, f"median {truth.label}"), statistic=statistic)
    tail = null.tail(float(rate.median[0]), "auto", WithToys.model_construct(precision=0.15, max_toys=20_000))
    own = (rate.median[2] - rate.median[1]) / 2 * abs(tail.log_p) / max(abs(rate.median[0]), 1e-300)
    return (
        tail
        if rate.error is None
        else replace(tail, relative_error=math.hypot(tail.relative_error or 0.0, own))
    )


def described(found: Sequence[Rate], rule: Rule) -> str:
    toys = sum(rate.toys for rate in found)
    text = (
        f"They were measured on {toys:,} simulated experiments."
        if toys
        else "They are exact sums over the outcomes."
    )
    if rule.sums:
        weighted = ", weighted by importance" if rule.via == "importance" else ""
        text += f" Critical values were calibrated on {rule.toys.sum():,.0f} more{weighted}, and their error is included."
    if rule.cells > 1 and not rule.is_complete:
        text += f" Each experiment took the critical value of the nearest of {rule.cells} fits of the nuisance parameters."
    return text


def solved(options: Power, solve: Solve, context: Context) -> Result:
    section, _, name = solve.path.partition(".")
    test, rows, solvers = context.options(options.test, Test), [], {}
    model = context.model(test.h1)
    whole = (
        model.layout.integer[model.layout.positions[name]].all()
        if section == "truth"
        else must_be_whole(context, solve)
    )
    discrete = any(
        line.distribution.discrete for line in model.evaluated(model.example) if line.name in model.data
    )
    for point in points_of(options.truth):

        def power_at(x: float, precision: float, point: dict[str, float | str] = point) -> Rate:
            changes = {solve.path: int(x) if whole else x} if section == "data" else None
            inner = context.within(f"{point!r}/{x!r}/{precision!r}", changes)
            truth = truth_at({**point, name: x} if section == "truth" else point, inner.model(test.h1), inner)
            precise = options if options.toys else options.model_copy(update={"precision": precision})
            return reaches(precise, inner, [truth], power_only=True)[0][0].power

        low, high = (math.ceil(solve.between[0]), math.floor(solve.between[1])) if whole else solve.between
        solver = Solver(
            power_at,
            solve.power,
            low,
            high,
            bool(whole),
            discrete and section == "data",
            options.precision or PRECISION,
        )
        value, error, verdict = solver.solve()
        last = solver.rates[
            min(solver.rates, key=lambda x: abs(x - (solver.high if value is None else value)))
        ]
        rows.append(verdict.on(Row("required", value, mc_error=error, via=last.via, truth=point)))
        solvers[", ".join(f"{key} = {shown}" for key, shown in point.items())] = solver
    procedure = f"The smallest {name} was sought from which the power of the test {options.test} stays at {solve.power:g} or more."
    return Result(rows, procedure, figures=lambda: solve_figures(solvers, name, rows))


def must_be_whole(context: Context, solve: Solve) -> bool:
    """Whether the study is invalid between two whole numbers, as for a number of rows or trials."""
    try:
        return bool(
            check_study(
                context.study.with_changes({solve.path: math.floor(sum(solve.between) / 2) + 0.5}), ()
            )
        )
    except InvalidStudy:
        return True
