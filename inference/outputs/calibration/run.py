"""`calibration`: simulation-based calibration (Talts et al. 2018)."""

from dataclasses import replace
from functools import partial

import numpy as np

from inference.arrays import Floats, special
from inference.bayes.chains import chain_count, require_calls
from inference.bayes.infer import infer, target_for
from inference.bayes.quadrature import can_integrate
from inference.bayes.sample import PosteriorSample, values_at
from inference.bayes.target import NUMBERS_PER_SECOND
from inference.errors import OutputFailed
from inference.model.model import Model
from inference.model.prior_draws import draw_prior
from inference.model.simulate import Batch, joined, rows_of, simulate_each
from inference.outputs.calibration.spec import Calibration
from inference.outputs.compute import under_each
from inference.outputs.context import Context
from inference.outputs.posterior.run import request_of
from inference.outputs.posterior.spec import Posterior
from inference.records import NEUTRAL, Figure, Layer, Panel, Result, Row, in_grid
from inference.toys.budget import WORK_PER_SECOND, Budget, require, work_limit
from inference.toys.failures import failure_tally, failure_verdict
from inference.toys.loop import ToyLoop
from inference.toys.streams import Tally
from inference.verdicts import Verdict

BLOCK = 10
# By default: the most toys for a quadrature and for chains, and the fewest while the budget allows.
USUAL_TOYS, USUAL_WITH_CHAINS, ENOUGH_TOYS = 400, 200, 100
# The share of the budget that toys beyond ENOUGH_TOYS may take.
USUAL_SHARE = 0.3
# What a toy takes beside scoring points, timed on a counting experiment.
TOY_WORK = 0.01 * WORK_PER_SECOND
# A rank needs few draws, but independent ones.
ESS, RANKED_AMONG = 400, 99
# What 32 chains give at that ESS, once converged: 1 + chains / ESS.
R_HAT = 1.08
# The share of the usual search and points that each toy gets.
EFFORT = 0.25
# With fewer, the smooth test's statistic is not yet a chi-square.
FEWEST_TOYS = 30
# The smooth test's terms: bias, width, skew and tails.
ORDER = 4
# The p, after a Bonferroni correction, below which a note says so.
MISCALIBRATED = 0.001
NOT_UNIFORM = "The ranks are not uniform: this posterior is biased, or too narrow or wide."
GRID = np.linspace(0, 1, 51)


def run(options: Calibration, model: Model, context: Context) -> Result:
    named = context.options(options.posterior, Posterior)
    return under_each(named, context, partial(calibrate, options, named))


def calibrate(options: Calibration, named: Posterior, model: Model, context: Context) -> Result:
    request = replace(request_of(named, model), ess=min(named.ess, ESS), effort=EFFORT, r_hat=R_HAT)
    request = replace(request, share=EFFORT if options.toys else 1 / FEWEST_TOYS)
    target, quantities = target_for(model, request), request.quantities
    via = ("quadrature" if can_integrate(target) else "mcmc") if request.via == "auto" else request.via
    toys = options.toys or (USUAL_TOYS if via in ("quadrature", "laplace") else USUAL_WITH_CHAINS)
    if via not in ("quadrature", "laplace"):
        require_calls(replace(target, width=chain_count(target, request)), request)

    def experiments(rng: np.random.Generator, count: int) -> tuple[Floats, Batch]:
        truths = draw_prior(target.prior, rng, count, target.prior.names(target.prior.varies), model.example)
        return truths, simulate_each(model, truths, rng)

    # Events are padded to the longest of many toys, since each further length would be compiled.
    pilots = range(ENOUGH_TOYS // BLOCK if model.compiler.ragged else 0)
    longest = [rows_of(experiments(context.rng("room", k), BLOCK)[1], [0]) for k in pilots]

    def block(rng: np.random.Generator, count: int) -> Tally:
        truths, batch = experiments(rng, count)
        batch = joined([batch, *longest])
        ranks, doubtful = np.full((count, len(quantities)), np.nan), 0
        before = target.meter.spent
        for toy, truth in enumerate(truths):
            own = target.given(rows_of(batch, toy))
            try:
                posterior = infer(own, request, rng)
            except OutputFailed:
                continue
            ranks[toy] = ranks_in(posterior, values_at(own, quantities, truth[None]), rng)
            doubtful += posterior.verdict.status == "not_converged"
        tally = {"ranks": ranks, "doubtful": doubtful, "work": target.meter.spent - before}
        return tally | failure_tally(np.isnan(ranks).any(axis=1))

    loop = ToyLoop(context, "ranks", block, Budget(1.0, toys, block_size=BLOCK), kept=("ranks",))
    if not options.toys:
        cost = TOY_WORK + float(loop.run_to(BLOCK).mean("work")) * WORK_PER_SECOND / NUMBERS_PER_SECOND
        require(FEWEST_TOYS * cost)
        affordable = work_limit() / cost
        toys = min(int(max(USUAL_SHARE * affordable, min(affordable, ENOUGH_TOYS))) // BLOCK * BLOCK, toys)
    ranks = loop.run_to(toys)["ranks"]
    ranks = ranks[~np.isnan(ranks).any(axis=1)]
    if len(ranks) < 0.9 * toys:
        raise OutputFailed(
            f"The posterior could not be found in {toys - len(ranks)} of {toys} toys. Narrow the priors."
        )
    verdict = failure_verdict(loop, cause="gave no posterior")
    if toys < FEWEST_TOYS:
        verdict += Verdict("imprecise", f"There are ranks from only {len(ranks)} toys.")
    if doubtful := int(loop["doubtful"]):
        note = f"The chains did not converge in {doubtful} of {toys} toys, which are counted as they are."
        verdict += Verdict(note=note)
    rows = []
    for quantity, column in zip(quantities, ranks.T, strict=True):
        p = neyman_smooth_test(column, toys)
        note = NOT_UNIFORM if p * len(quantities) < MISCALIBRATED else ""
        rows.append(verdict.on(Row("p", p, quantity.name, note=note, via=via)))
    procedure = (
        f"True values were drawn from the prior {toys} times, data simulated from each, and the posterior "
        f"found as in `{options.posterior}` (Talts et al. 2018). The ranks of the true values were tested "
        f"for uniformity with Neyman's (1937) smooth test of order {ORDER}."
    )
    names = [quantity.name for quantity in quantities]
    worst = np.sort(np.argsort([row.value or 0.0 for row in rows], kind="stable")[:9])
    tables = {"ranks": dict(zip(names, ranks.T, strict=True))}
    labels, band = [names[k] for k in worst], simultaneous_band(len(ranks), context.rng("band"))
    return Result(rows, procedure, tables, lambda: ecdf_figures(labels, ranks[:, worst], band))


def ranks_in(posterior: PosteriorSample, truth: Floats, rng: np.random.Generator) -> Floats:
    """(quantities,) ranks of (quantities, 1) true values: uniform on (0, 1) if the posterior is right.

    Ties are broken at random.
    """
    values, weights, jitter = posterior.values, posterior.weights, rng.random(len(truth))
    if not posterior.batches:
        return np.asarray((values < truth) @ weights + jitter * ((values == truth) @ weights))
    draws = values[:, np.linspace(0, len(weights) - 1, min(RANKED_AMONG, len(weights))).astype(int)]
    below, tied = (draws < truth).sum(axis=1), (draws == truth).sum(axis=1)
    return np.asarray((below + jitter * (tied + 1)) / (draws.shape[1] + 1))


def neyman_smooth_test(ranks: Floats, toys: int) -> float:
    """The p-value of Neyman's smooth test, whose first two terms are a posterior's bias and its width.

    A toy that gave no rank still counts among the `toys`, which raises p.
    """
    terms = np.polynomial.legendre.legvander(2 * ranks - 1, ORDER)[:, 1:].sum(axis=0)
    return float(special(np).chdtrc(ORDER, terms**2 @ (2 * np.arange(1, ORDER + 1) + 1) / toys))


def simultaneous_band(count: int, rng: np.random.Generator) -> Floats:
    """Half-widths on GRID that hold a whole uniform ECDF 95% of the time (Sailynoja et al. 2022)."""
    spread = np.sqrt(GRID * (1 - GRID) / count)
    fair = np.cumsum(rng.multinomial(count, np.diff(GRID), 2000), axis=1)[:, :-1] / count
    return np.asarray(np.quantile(np.abs((fair - GRID[1:-1]) / spread[1:-1]).max(axis=1), 0.95) * spread)


def ecdf_figures(labels: list[str], ranks: Floats, half_widths: Floats) -> list[Figure]:
    band = Layer("band", GRID, low=-half_widths, high=half_widths, label="95% if calibrated", colour=NEUTRAL)
    panels = []
    for label, column in zip(labels, ranks.T, strict=True):
        excess = Layer("line", GRID, (column[:, None] <= GRID).mean(axis=0) - GRID)
        panels.append(Panel([band, excess], f"rank of {label}", "ECDF less uniform"))
    return in_grid("ranks", "The distribution of the true values' ranks, against the uniform one.", panels, 3)
