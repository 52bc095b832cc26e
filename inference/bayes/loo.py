"""Leave-one-out prediction by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.bayes.chains import allowed_work
from inference.bayes.infer import infer
from inference.bayes.pointwise import (
    NODES,
    expected_events,
    integrated,
    line_sizes,
    pointwise_in_parts,
    private_elements,
)
from inference.bayes.sample import PosteriorRequest, PosteriorSample
from inference.bayes.target import NUMBERS_PER_SECOND, Target
from inference.errors import OutputFailed
from inference.numerics.sampling.psis import HIGHEST_K, psis
from inference.numerics.sampling.state import log_sum
from inference.records import Figure, Layer, Panel, Row, Table
from inference.toys.budget import work_limit
from inference.toys.streams import Streams, Tally
from inference.verdicts import Verdict

# Pointwise log densities in memory at once: 80 MB.
MOST_HELD = 10_000_000
FEWEST_DRAWS, MOST_DRAWS = 1000, 16_000
# Numbers handled in scoring the draws, and in integrating over latent values.
SCORING_WORK = 4e8
# A refit serves one observation, so it needs fewer draws.
REFIT_ESS = 1000
# Where over this share of the rows have a high k, others have a lower one only because the draws missed their
# tails. The second number then takes the place of HIGHEST_K.
MANY_HEAVY, STRICTER_K = 0.1, 0.5
PROCEDURE = (
    "Leave-one-out prediction used Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."
)


@dataclass
class LeaveOneOut:
    """Arrays have an entry for each observation that is predicted."""

    lines: np.ndarray
    rows: Indices
    # Where it lies among all that `pointwise` scores.
    places: Indices
    # Its log predictive density given all the data, and given the others.
    fitted: Floats
    elpd: Floats
    pareto_k: Floats
    # `psis`, `integrated` or `refit`.
    methods: np.ndarray
    # The posterior mean of the events in each `extended` line. They have log intensities above.
    expected: Mapping[str, float]
    variance: float = 0.0

    @property
    def total(self) -> float:
        return float(self.elpd.sum() - sum(self.expected.values()))

    @property
    def is_event(self) -> Flags:
        return np.isin(self.lines, list(self.expected))

    @property
    def shares(self) -> Floats:
        """Of the `total`."""
        each = ((self.lines == name, count) for name, count in self.expected.items())
        return np.asarray(self.elpd - sum(own * count / max(own.sum(), 1) for own, count in each))

    @property
    def highest_k(self) -> float:
        return STRICTER_K if np.mean(self.pareto_k > HIGHEST_K) > MANY_HEAVY else HIGHEST_K

    @property
    def unreliable(self) -> Indices:
        is_heavy = (self.pareto_k > self.highest_k) & (self.methods != "refit")
        return np.flatnonzero(is_heavy | ~np.isfinite(self.elpd))

    @property
    def verdict(self) -> Verdict:
        note = (
            f"{len(self.unreliable)} of {len(self.elpd)} observations sway the posterior too much (Pareto k "
            f"over {self.highest_k}) to be left out reliably."
        )
        return Verdict("imprecise", note) if len(self.unreliable) else Verdict()

    def summary(self, of: str = "") -> list[Row]:
        error, shapes = np.sqrt(self.variance), self.pareto_k[np.isfinite(self.pareto_k)]
        return [
            self.verdict.on(Row("elpd_loo", self.total, of, error)),
            self.verdict.on(Row("elpd_loo_se", standard_error(self.elpd, self.is_event), of)),
            self.verdict.on(Row("p_loo", np.sum(self.fitted - self.elpd), of, error)),
            Row("pareto_k_max", shapes.max() if len(shapes) else None, of),
        ]

    def table(self) -> Table:
        shapes = np.where(np.isfinite(self.pareto_k), self.pareto_k, np.nan)
        return {"line": self.lines, "row": self.rows, "elpd_loo": self.shares, "pareto_k": shapes}

    def figure(self) -> Figure:
        known = np.flatnonzero(np.isfinite(self.pareto_k))
        layers = [
            Layer("points", known + 1, self.pareto_k[known]),
            Layer("hline", y=[self.highest_k], label=f"k = {self.highest_k}"),
        ]
        caption = (
            "How far each observation sways the posterior. Above the line, it cannot be left out reliably."
        )
        return Figure("pareto", caption, [Panel(layers, "observation number", "Pareto k")])


def standard_error(terms: Floats, is_event: Flags) -> float:
    """Of their sum, over observations. The number of events scatters too, as a Poisson count."""
    rows = terms[~is_event]
    return float(np.sqrt(np.sum(terms[is_event] ** 2) + (len(rows) and len(rows) * rows.var())))


def draws_from(posterior: PosteriorSample, count: int, rng: np.random.Generator) -> Floats:
    """Thetas of equal weight. Those of chains keep their order, for the batch means."""
    if posterior.batches:
        return posterior.thetas[:: 1 + len(posterior.thetas) // count]
    return posterior.thetas[posterior.sample(rng, count)]


def variance_of_mean(values: Floats, batches: int = 32) -> float:
    return float(np.var([part.mean() for part in np.array_split(values, batches)], ddof=1) / batches)


def smoothed(logs: Floats) -> tuple[Floats, Floats]:
    """The elpd and the Pareto k of each row, from (draws, rows) log densities."""
    elpd, shapes = np.empty((2, logs.shape[1]))
    for rows in np.array_split(np.arange(len(elpd)), 1 + len(elpd) // 64):
        log_weights, shapes[rows] = psis(-logs.T[rows])
        elpd[rows] = log_sum(log_weights + logs.T[rows])
    return elpd, shapes


def leave_one_out(
    posterior: PosteriorSample, rng: np.random.Generator, kept_in: Collection[str] = ()
) -> LeaveOneOut:
    """Of every line but those `kept_in`. A row that its own latent value sways has that integrated out."""
    target = posterior.target.for_any_data()
    sizes = line_sizes(target.model, posterior.thetas[posterior.weights.argmax()])
    lines = np.repeat(list(sizes), list(sizes.values()))
    places = np.flatnonzero(~np.isin(lines, list(kept_in)))
    thetas = draws_from(posterior, int(np.clip(SCORING_WORK / len(lines), FEWEST_DRAWS, MOST_DRAWS)), rng)
    log_sums = np.full((2, len(lines)), -np.inf)
    for logs in pointwise_in_parts(target, thetas):
        log_sums = np.logaddexp(log_sums, [log_sum(logs, 0), log_sum(-logs, 0)])
    fitted, elpd = (log_sums[:, places] - np.log(len(thetas))) * [[1], [-1]]
    # Smoothing matters only where a row sways the posterior, so of very many rows those are chosen.
    swaying, calm = np.split(np.argsort(elpd - fitted, kind="stable"), [MOST_HELD // len(thetas)])
    parts = [
        (logs[:, places[swaying]], np.exp(elpd[calm] - logs[:, places[calm]]).sum(axis=1))
        for logs in pointwise_in_parts(target, thetas)
    ]
    held, influence = map(np.concatenate, zip(*parts, strict=True))
    rows = np.concatenate([np.arange(size) for size in sizes.values()])
    shapes, methods = np.full(len(places), np.nan), np.full(len(places), "psis", object)
    counts = expected_events(target, thetas)
    expected = {name: float(each.mean()) for name, each in counts.items()}
    found = LeaveOneOut(lines[places], rows[places], places, fitted, elpd, shapes, methods, expected)
    elpd[swaying], shapes[swaying] = smoothed(held)
    if (shapes[swaying] > HIGHEST_K).mean() > MANY_HEAVY:
        # Where many of those are unreliable, so may be the rest.
        shapes[calm] = np.inf
    integrate_latent_values(found, target, thetas)
    is_plain = methods[swaying] == "psis"
    influence *= (methods[calm] == "psis").any()
    influence += np.exp(elpd[swaying] - held)[:, is_plain & ~(shapes[swaying] > HIGHEST_K)].sum(axis=1)
    found.variance += variance_of_mean(influence + sum(counts.values()))
    return found


def integrate_latent_values(found: LeaveOneOut, target: Target, thetas: Floats) -> None:
    """Where a row is unreliable, all the rows that have a value of the same vector are scored without it."""
    count = max(SCORING_WORK / len(NODES) / target.full_cost, FEWEST_DRAWS)
    thetas = thetas[:: max(1, int(len(thetas) / count))]
    if not len(found.unreliable) or count * len(NODES) * target.full_cost > work_limit(NUMBERS_PER_SECOND):
        return
    for block, places, elements in private_elements(target, thetas):
        is_wanted = np.isin(places, found.places[found.methods == "psis"])
        places, elements = places[is_wanted], elements[is_wanted]
        if np.isin(places, found.places[found.unreliable]).any():
            logs = integrated(target, thetas, block, places, elements)
            is_sound = np.isfinite(logs).all(axis=0)
            rows, logs = np.searchsorted(found.places, places[is_sound]), logs[:, is_sound]
            found.elpd[rows], found.pareto_k[rows] = smoothed(logs)
            found.methods[rows] = "integrated"
            is_light = ~(found.pareto_k[rows] > HIGHEST_K)
            found.variance += variance_of_mean(np.exp(found.elpd[rows] - logs)[:, is_light].sum(axis=1))


def refit_unreliable(
    found: LeaveOneOut,
    posterior: PosteriorSample,
    target: Target,
    request: PosteriorRequest,
    streams: Streams,
) -> None:
    """Samples the posterior anew without each unreliable row, the worst first, while the budget lasts."""

    def refit(place: int, share: float, own: Streams) -> Tally:
        rng, without = own.rng("refit", place), target.without(place)
        try:
            rest = infer(without, replace(request, ess=REFIT_ESS, share=share, streams=None), rng)
        except OutputFailed:
            return {"work": without.meter.spent}
        if rest.verdict.status == "not_converged":
            return {"work": without.meter.spent}
        samples = (draws_from(each, 4 * REFIT_ESS, rng) for each in (posterior, rest))
        logs = ([part[:, place] for part in pointwise_in_parts(target, thetas)] for thetas in samples)
        return {"work": without.meter.spent, "bridge": bridged(*map(np.concatenate, logs))}

    waiting = sorted(found.unreliable.tolist(), key=lambda row: -np.nan_to_num(found.pareto_k[row]))
    left, count = allowed_work(request), 1
    while rows := waiting[:count]:
        share = request.share * left / allowed_work(request) / len(rows)
        works = [partial(refit, int(found.places[row]), share) for row in rows]
        tallies = list(streams.each(f"refits/{len(waiting)}", works))
        for row, tally in zip(rows, tallies, strict=True):
            if "bridge" in tally and tally["bridge"][1] < 1:
                found.elpd[row], found.methods[row] = tally["bridge"][0], "refit"
                found.variance += tally["bridge"][1]
        left -= (work := sum(tally["work"] for tally in tallies))
        waiting, count = waiting[count:], int(max(left, 0) / max(work, 1) * len(rows))


def bridged(with_row: Floats, without_row: Floats) -> Floats:
    """The log of a row's predictive density, and its variance, by bridge sampling (Meng and Wong 1996).

    The inputs are its log density at draws from the posteriors with and without it, whose ratio it is.
    """
    value = float(np.median(with_row))
    for _ in range(100):
        above, below = -np.logaddexp(0, value - without_row), -np.logaddexp(0, with_row - value)
        means = [log_sum(logs) - np.log(len(logs)) for logs in (above, below)]
        value += means[0] - means[1]
        if abs(means[0] - means[1]) < 1e-6:
            spreads = (variance_of_mean(np.exp(logs - means[0])) for logs in (above, below))
            return np.array([value, sum(spreads)])
    return np.array([value, np.inf])
