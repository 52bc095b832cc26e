"""`posterior`: summaries, diagnostics and draws."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.infer import infer, target_for
from inference.bayes.kernels import log_likelihoods
from inference.bayes.pointwise import pointwise_in_parts
from inference.bayes.sample import PosteriorRequest, PosteriorSample, values_at
from inference.bayes.summaries import (
    from_all_draws,
    moment_rows,
    quantile_with_error,
    sensitivity_row,
    undefined,
)
from inference.bayes.wanted import wanted
from inference.errors import OutputFailed
from inference.model.model import Model
from inference.model.prior_draws import draw_prior
from inference.numerics.sampling.running import QUANTILES
from inference.outputs.context import Context
from inference.outputs.posterior.draws import draws_of
from inference.outputs.posterior.figures import MOST_MARGINALS, has_own_prior, plotted, posterior_figures
from inference.outputs.posterior.spec import Posterior
from inference.records import Figure, Result, Row

# The numbers that are drawn at once, for the plot of a prior.
PRIOR_NUMBERS = 2_000_000


def run(options: Posterior, model: Model, context: Context) -> Result:
    request = replace(request_of(options, model), streams=context)
    target = target_for(model, request)
    with ThreadPoolExecutor(1) as helper:
        # With a solver or an integral, the program for `draws.nc` is slow, so it compiles meanwhile.
        if model.formulas.program.integrates and not context.point:
            helper.submit(list, pointwise_in_parts(target, model.example[None]))
        posterior = infer(target, request, context.rng("posterior"))
    log_prior = posterior.target.log_priors(posterior.target.prior, posterior.thetas)
    rows = [
        posterior.verdict.on(replace(row, via=posterior.via))
        for row in rows_of(posterior, log_prior, context.rng("sensitivity"))
    ]
    draws = None
    if posterior.target.size:
        draws = draws_of(
            posterior, log_prior, context.rng("draws"), options.ess, is_swept=bool(context.point)
        )

    def figures() -> list[Figure]:
        if not (shown := plotted(posterior)):
            return []
        prior = prior_draws(posterior, shown[:MOST_MARGINALS], context.rng("figures"))
        return posterior_figures(posterior, shown, prior)

    return Result(rows, posterior.procedure, {}, figures, draws)


def request_of(options: Posterior, model: Model) -> PosteriorRequest:
    return PosteriorRequest(
        wanted(model, options.of, options.via),
        options.via,
        options.ess,
        options.chains,
        options.draws,
        options.warmup,
        options.proposal,
    )


def rows_of(posterior: PosteriorSample, logs: Floats, rng: np.random.Generator) -> Iterator[Row]:
    target = posterior.target
    log_prior = np.where(
        np.isfinite(logs) & (posterior.weights > 1e-30), logs - logs[posterior.weights.argmax()], 0.0
    )

    @cache
    def some_likelihoods() -> tuple[Indices, Floats]:
        chosen = posterior.sample(rng, int(np.clip(2e8 / target.cost, 500, 8000)))
        parts, data = target.padded
        return chosen, target.over(log_likelihoods, parts, posterior.thetas[chosen], target.cost, data)

    running = posterior.chains and posterior.chains.running and posterior.chains.running.estimates()
    for index, quantity in enumerate(posterior.quantities):
        if verdict := undefined(posterior, index):
            yield from (verdict.on(Row(name, None, quantity.name)) for name in ("mean", "sd", *QUANTILES))
            continue
        marginal = posterior.marginal(index)
        rows = list(moment_rows(posterior, index, marginal))
        for name, p in QUANTILES.items():
            value, error = quantile_with_error(posterior, index, marginal, p)
            rows.append(Row(name, value, quantity.name, error))
        if running:
            rows = [from_all_draws(r, marginal, *(part[index] for part in running[r.quantity])) for r in rows]
        yield from map(posterior.shape_verdict(marginal).on, rows)
        for name in ("ess_bulk", "ess_tail", "r_hat") if posterior.chains else ():
            assert posterior.chains
            value = getattr(posterior.chains.diagnostics, name)[index]
            constant = "It has the same value in every draw." if np.isnan(value) else ""
            yield Row(name, None if constant else value, quantity.name, note=constant)
        yield sensitivity_row(posterior, index, marginal, log_prior, some_likelihoods)
    if posterior.chains:
        acceptance = posterior.chains.run.acceptance.T.ravel()
        yield Row("acceptance", acceptance.mean(), mc_error=posterior.error_of_mean(acceptance))
        yield Row("divergences", posterior.chains.divergences)


def prior_draws(posterior: PosteriorSample, shown: Sequence[int], rng: np.random.Generator) -> Floats | None:
    target, prior = posterior.target, posterior.target.prior
    if all(has_own_prior(posterior, index) for index in shown) or (prior.improper | prior.unnormalised).any():
        return None
    with suppress(OutputFailed):
        count = int(np.clip(PRIOR_NUMBERS // (target.size + target.prior_cost), 2000, 40_000))
        parts, quantities = -(-count * target.size // PRIOR_NUMBERS), [posterior.quantities[i] for i in shown]
        names, theta = prior.names(prior.varies), posterior.thetas[0]
        draws = (draw_prior(prior, rng, max(count // parts, 1), names, theta) for _ in range(parts))
        return np.hstack([values_at(target, quantities, thetas) for thetas in draws])
    return None
