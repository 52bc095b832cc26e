"""`posterior`: summaries, diagnostics and draws."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from inference.arrays import Floats, Indices
from inference.methods.bayes.belief import Belief, Request
from inference.methods.bayes.figures import posterior_figures
from inference.methods.bayes.infer import infer, target_for
from inference.methods.bayes.kernels import likelihoods
from inference.methods.bayes.summaries import (
    QUANTILES,
    moment_rows,
    quantile_with_error,
    sensitivity_row,
    undefined,
)
from inference.methods.bayes.wanted import wanted
from inference.methods.context import Context
from inference.methods.rows import under_each
from inference.model.model import Model
from inference.records import Draws, Result, Row
from inference.study.outputs.kinds import Posterior


def run(options: Posterior, context: Context) -> Result:
    def under(model: Model, context: Context) -> Result:
        request = request_of(options, model)
        belief = infer(target_for(model, request), request, context.rng("posterior"))
        rows = [
            belief.verdict.on(replace(row, via=belief.via))
            for row in rows_of(belief, context.rng("sensitivity"))
        ]
        draws = draws_of(belief, context.rng("draws"), options.ess) if belief.target.size else None
        return Result(
            rows, belief.procedure, {}, lambda: posterior_figures(belief, context.rng("figures")), draws
        )

    return under_each(options, context, under)


def request_of(options: Posterior, model: Model) -> Request:
    return Request(
        wanted(model, options),
        options.via,
        options.ess,
        options.chains,
        options.draws,
        options.warmup,
        options.proposal,
    )


def rows_of(belief: Belief, rng: np.random.Generator) -> Iterator[Row]:
    target = belief.target

    logs = target.log_priors(target.prior, belief.thetas)
    log_prior = np.where(
        np.isfinite(logs) & (belief.weights > 1e-30), logs - logs[belief.weights.argmax()], 0.0
    )

    @cache
    def some_likelihoods() -> tuple[Indices, Floats]:
        chosen = belief.sample(rng, int(np.clip(2e8 / target.cost, 500, 8000)))
        return chosen, target.over(likelihoods, target.parts, belief.thetas[chosen], target.cost)

    for index, quantity in enumerate(belief.quantities):
        if verdict := undefined(belief, index):
            yield from (verdict.on(Row(name, None, quantity.name)) for name in ("mean", "sd", *QUANTILES))
            continue
        marginal = belief.marginal(index)
        rows = list(moment_rows(belief, index, marginal))
        for name, p in QUANTILES.items():
            value, error = quantile_with_error(belief, index, marginal, p)
            rows.append(Row(name, value, quantity.name, error))
        yield from map(belief.shape_verdict(marginal).on, rows)
        for name in ("ess_bulk", "ess_tail", "r_hat") if belief.chains else ():
            assert belief.chains
            value = getattr(belief.chains.diagnostics, name)[index]
            constant = "It has the same value in every draw." if np.isnan(value) else ""
            yield Row(name, None if constant else value, quantity.name, note=constant)
        yield sensitivity_row(belief, index, marginal, log_prior, some_likelihoods)
    if belief.chains:
        acceptance = belief.chains.run.acceptance.T.ravel()
        yield Row("acceptance", acceptance.mean(), mc_error=belief.error_of_mean(acceptance))
        yield Row("divergences", belief.chains.run.divergent.sum())


def draws_of(belief: Belief, rng: np.random.Generator, count: int) -> Draws:
    """Every parameter that varies, and the definitions asked for. A quadrature's points are resampled."""
    layout, thetas, values, stats = belief.target.model.layout, belief.thetas, belief.values, {}
    if belief.chains:
        run = belief.chains.run
        shape = run.acceptance.T.shape
        stats = {"lp": run.log_density.T, "acceptance_rate": run.acceptance.T, "diverging": run.divergent.T}
    else:
        shape = (4, max(count // 4, 1))
        chosen = belief.sample(rng, shape[0] * shape[1])
        thetas, values = thetas[chosen], values[:, chosen]
    posterior, dimensions = {}, {}
    for block in (block for block in layout.blocks if belief.target.prior.varies[block.span].any()):
        drawn = block.of(thetas.T).T.reshape(*shape, *([block.size] if block.size else []))
        posterior[block.name] = drawn.astype(np.int64) if block.integer else drawn
        if block.size:
            dimensions[block.name] = (f"{block.name}_element", layout.labels[block.name])
    for parent in dict.fromkeys(q.parent for q in belief.quantities if q.element is None):
        members = [i for i, quantity in enumerate(belief.quantities) if quantity.parent == parent]
        labels = tuple(belief.quantities[i].name[len(parent) + 1 : -1] for i in members)
        is_scalar = belief.quantities[members[0]].name == parent
        posterior[parent] = values[members].T.reshape(shape if is_scalar else (*shape, -1))
        dimensions |= {} if is_scalar else {parent: (f"{parent}_element", labels)}
    return Draws(posterior, stats, dimensions)
