"""Leave-one-out prediction by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Array, Floats
from inference.bayes.kernels import compiled
from inference.bayes.sample import PosteriorSample
from inference.distributions.logs import LOG_ROOT_2PI
from inference.distributions.multivariate import MultivariateNormal, inverse_factor
from inference.model.formulas import DataSet, Formulas
from inference.model.likelihood import Line, lines
from inference.model.traced import jnp
from inference.numerics.sampling.psis import HIGHEST_K, psis
from inference.numerics.sampling.state import log_sum
from inference.records import Figure, Layer, Panel, Result, Row
from inference.verdicts import Verdict

# Pointwise log densities in memory at once: 80 MB.
MOST_HELD = 10_000_000
PROCEDURE = (
    "Leave-one-out prediction used Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."
)


def conditional_log_densities(line: Line) -> Array:
    """Each observation's log density; for one correlated vector, given the others (Burkner et al. 2021)."""
    distribution, xp = line.distribution, line.distribution.xp
    if not isinstance(distribution, MultivariateNormal) or line.x.ndim > 1:
        return xp.ravel(line.log_densities()) + distribution.log_count_term() / line.x.size
    inverse = inverse_factor(xp, distribution.factor)
    precision, pull = xp.sum(inverse**2, axis=0), inverse.T @ (inverse @ (line.x - distribution.mu))
    return xp.log(precision) / 2 - pull**2 / precision / 2 - LOG_ROOT_2PI


@compiled
def pointwise(formulas: Formulas, data: DataSet, theta: Array) -> Array:
    return jnp.concatenate(
        [conditional_log_densities(line) for line in lines(jnp, formulas, theta, data) if line.name in data]
    )


def leave_one_out(posterior: PosteriorSample, rng: np.random.Generator) -> Result:
    """PSIS-LOO: elpd, its standard error, the effective number of parameters, and each Pareto k."""
    target, model = posterior.target.for_any_data(), posterior.target.model
    typical = posterior.thetas[posterior.weights.argmax()]
    observed = [line for line in model.evaluated(typical) if line.name in model.data]
    sizes = [len(conditional_log_densities(line)) for line in observed]
    count = int(np.clip(4e8 / sum(sizes), 1000, 16_000))
    if posterior.batches:
        thetas = posterior.thetas[:: 1 + len(posterior.thetas) // count]
    else:
        thetas = posterior.thetas[posterior.sample(rng, count)]

    def blocks() -> Iterator[Floats]:
        step = target.widest * max(1, MOST_HELD // 4 // (target.widest * sum(sizes)))
        for first in range(0, len(thetas), step):
            yield target.over(pointwise, model.formulas, thetas[first : first + step])

    log_sums = np.full((2, sum(sizes)), -np.inf)
    for logs in blocks():
        log_sums = np.logaddexp(log_sums, [log_sum(logs, 0), log_sum(-logs, 0)])
    log_means = log_sums - np.log(len(thetas))
    fitted, elpd = log_means[0], -log_means[1]
    # Smoothing matters only where a row sways the posterior, so of very many rows those are chosen.
    swaying = np.sort(np.argsort(elpd - fitted, kind="stable")[: MOST_HELD // len(thetas)])
    parts = [(logs[:, swaying], np.exp(elpd - logs).sum(axis=1)) for logs in blocks()]
    held, influence = map(np.concatenate, zip(*parts, strict=True))
    shapes = np.full(len(elpd), np.nan)
    for rows in np.array_split(np.arange(len(swaying)), 1 + len(swaying) // 64):
        log_weights, shapes[swaying[rows]] = psis(-held.T[rows])
        elpd[swaying[rows]] = log_sum(log_weights + held.T[rows])
    batch_means = [part.mean() for part in np.array_split(influence, posterior.batches or 64)]
    error = np.std(batch_means, ddof=1) / np.sqrt(len(batch_means))
    heavy = int(np.sum((shapes > HIGHEST_K) | ~np.isfinite(elpd)))
    note = (
        f"{heavy} of {len(elpd)} observations sway the posterior too much (Pareto k over {HIGHEST_K}) "
        "to be left out reliably."
    )
    verdict = Verdict("imprecise", note) if heavy else Verdict()
    shapes[np.isinf(shapes)] = np.nan
    rows_found = [
        verdict.on(Row("elpd_loo", elpd.sum(), mc_error=error)),
        verdict.on(Row("elpd_loo_se", np.sqrt(len(elpd)) * elpd.std())),
        verdict.on(Row("p_loo", np.sum(fitted - elpd), mc_error=error)),
        Row("pareto_k_max", None if np.isnan(shapes).all() else np.nanmax(shapes)),
    ]
    table = {
        "line": np.repeat([line.name for line in observed], sizes),
        "row": np.concatenate([np.arange(size) for size in sizes]),
        "elpd_loo": elpd,
        "pareto_k": shapes,
    }
    layers = [Layer("points", swaying, shapes[swaying]), Layer("hline", y=[HIGHEST_K])]
    caption = "How far each observation sways the posterior. Above the line, it cannot be left out reliably."
    figure = Figure("pareto", caption, [Panel(layers, "observation", "Pareto k")])
    return Result(rows_found, PROCEDURE, {"pointwise": table}, lambda: [figure])
