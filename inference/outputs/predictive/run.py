"""`predictive`: data replicated from the posterior or the prior (Gelman, Meng and Stern 1996)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.infer import infer
from inference.bayes.loo import PROCEDURE, leave_one_out
from inference.bayes.sample import PosteriorRequest
from inference.bayes.target import Target
from inference.model.model import Model
from inference.model.prior_draws import draw_prior
from inference.model.simulate import simulate_each
from inference.model.traced import jax, jnp
from inference.outputs.compare.checks import auxiliary_lines
from inference.outputs.context import Context
from inference.outputs.predictive.figures import data_figures, statistic_panel
from inference.outputs.predictive.spec import Predictive
from inference.records import Figure, Result, Row
from inference.toys.budget import Budget, affordable, work_limit
from inference.toys.failures import at_worst, failure_tally, failure_verdict
from inference.toys.loop import Totals, ToyLoop
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# The default error, relative to the smaller of p and 1 - p.
PRECISION = 0.05
# Numbers drawn in one block, and by default in all.
# The rows in a block of replicates, and those that are drawn and judged in a second.
BLOCK_ROWS, ROWS_PER_SECOND = 1_000_000, 3.4e6
TIE = 1e-10
UNDEFINED = Verdict("failed", "The statistic is undefined in every replicate.")

each_toy = jax.jit(jax.vmap(lambda formulas, data, theta: formulas.vector(jnp, theta, data), (None, 0, 0)))
# Draws so many thetas, each with the number of its batch of MCMC draws, for the batch-means error.
Source = Callable[[np.random.Generator, int], tuple[Floats, Indices]]


def run(options: Predictive, model: Model, context: Context) -> Result:
    read = [name for text in options.statistics.values() for name in model.reads(model.parse(text))]
    target = Target.of(model, read)
    if options.source == "prior":

        def from_prior(rng: np.random.Generator, count: int) -> tuple[Floats, Indices]:
            names = target.prior.names(target.prior.varies)
            return draw_prior(target.prior, rng, count, names, model.example), np.zeros(count, int)

        result = replicate(options, context, target, from_prior, 1)
        return replace(result, rows=[replace(row, method="prior", via="toys") for row in result.rows])
    request = PosteriorRequest(via=options.via, ess=options.ess, streams=context)
    posterior = infer(target, request, context.rng("posterior"))

    def from_posterior(rng: np.random.Generator, count: int) -> tuple[Floats, Indices]:
        chosen = posterior.sample(rng, count)
        return posterior.thetas[chosen], chosen * posterior.batches // len(posterior.thetas)

    checks = replicate(options, context, target, from_posterior, max(posterior.batches, 1))
    # A template's nuisance parameters have nothing but their constraints to hold them.
    kept_in = auxiliary_lines([model]) if context.study.lowered.get("templates") else ()
    loo = leave_one_out(posterior, context.rng("loo"), kept_in)
    rows = [
        posterior.verdict.on(replace(row, method="posterior", via=posterior.via))
        for row in (*checks.rows, *loo.summary())
    ]
    procedure = f"{posterior.procedure} {checks.procedure} {PROCEDURE}"
    if model.series.keys() & model.data.keys():
        procedure += (
            " Each row of a series was predicted from those before it, with parameters from all the others."
        )
    return Result(rows, procedure, {"pointwise": loo.table()}, lambda: [*checks.figures(), loo.figure()])


def replicate(options: Predictive, context: Context, target: Target, source: Source, batches: int) -> Result:
    model, names = target.model, list(options.statistics)
    size = int(np.clip(BLOCK_ROWS / max(model.rows, 1), 8, 4000))
    thetas = source(context.rng("shown"), size)[0]
    shown = simulate_each(model, thetas, context.rng("shown", 1))
    if not names:
        return Result([], "", figures=lambda: data_figures(model, shown))
    formulas = model.compile({name: model.parse(text) for name, text in options.statistics.items()})

    def block(rng: np.random.Generator, count: int) -> Tally:
        thetas, owners = source(rng, count)
        replicated = np.asarray(each_toy(formulas, simulate_each(model, thetas, rng), thetas))
        observed = target.values(formulas, thetas)
        hits = replicated >= observed - TIE * np.abs(np.nan_to_num(observed, posinf=0, neginf=0))
        failed = np.isnan(replicated) | np.isnan(observed)
        return failure_tally(failed.T) | {
            "hits": np.array([np.bincount(owners, one, batches) for one in at_worst(hits, failed, 1).T]),
            "drawn": np.bincount(owners, minlength=batches),
        }

    def excesses(totals: Totals) -> Floats:
        p, binomial, _ = shares(totals["hits"], totals["drawn"])
        return binomial / (options.precision or PRECISION * np.maximum(np.minimum(p, 1 - p), 1 / totals.toys))

    most = options.max_toys or affordable(work_limit(ROWS_PER_SECOND), max(model.rows, 1), 1000, 400_000)
    loop = ToyLoop(context, "toys", block, Budget(PRECISION, options.toys, most, block_size=size))
    loop.until(lambda totals: float(np.fmax.reduce(excesses(totals), initial=0.0)), 8000)
    (p, _, error), excess, toys = shares(loop["hits"], loop["drawn"]), excesses(loop), loop.toys

    rows = []
    for k, name in enumerate(names):
        verdict = failure_verdict(loop, error[k], k, "gave an undefined statistic")
        if p[k] == 0 or (excess[k] > 1 and not options.toys and p[k] < 0.5):
            verdict += Verdict("imprecise", f"Few or none of {toys:,} replicates reached the observed value.")
        is_lost = loop["failed"][k] == toys
        rows.append(
            UNDEFINED.on(Row("p", None, name)) if is_lost else verdict.on(Row("p", p[k], name, error[k]))
        )

    def figures() -> list[Figure]:
        replicated, observed = np.asarray(each_toy(formulas, shown, thetas)), target.values(formulas, thetas)
        panels = [statistic_panel(*both) for both in zip(names[:9], replicated.T, observed.T, strict=False)]
        caption = "Each statistic over the replicated data sets, and its observed value."
        return [Figure("statistics", caption, panels, min(len(panels), 3)), *data_figures(model, shown)]

    procedure = (
        f"Each p-value is the share of {toys:,} data sets, replicated from the {options.source}, whose "
        "statistic is at least the observed one (Gelman, Meng and Stern 1996)."
    )
    return Result(rows, procedure, figures=figures)


def shares(hits: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """Each p, its binomial error, and its error with that of the chains, from sums by batch.

    `hits` is (statistics, batches), and `counts` has the replicates from each batch.
    """
    total, batches = counts.sum(), len(counts)
    p = hits.sum(axis=1) / total
    binomial = np.sqrt(np.maximum(p * (1 - p), 1 / total) / total)
    between = np.sqrt(((hits - p[:, None] * counts) ** 2).sum(axis=1) * batches / max(batches - 1, 1)) / total
    return p, binomial, np.maximum(binomial, between)
