"""How far the integration may have moved a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Array, Floats, special
from inference.model.formulas import DataSet, Formulas
from inference.model.latent.edges import off_edges
from inference.model.latent.group_quadrature import GroupQuadrature
from inference.model.latent.marginal import Marginal, marginal_of, survey
from inference.model.latent.peak import Peak
from inference.model.latent.routes import accurate_mixed, is_resolved
from inference.model.latent.rules import Ladder
from inference.model.latent.sparse_laplace import SparseLaplace
from inference.model.model import Model
from inference.model.simulate import batch_of
from inference.model.traced import jax, jnp, on_device

# An error in the log likelihood that is too small to ask how it varies.
HARMLESS = 1e-4
# Each costs two more checks.
MOST_PARAMETERS_VARIED = 12
# Rows times nodes, or draws, that the check may spend on one theta.
WORK = 30_000_000
DRAWS_AT_ONCE = 32
# With this many rows, the groups are so many that the noise of few draws averages out.
MANY_ROWS = 50_000
# As `MOST_PRECISION`, for any route: rounding changes a curvature by about 1e-16 times this.
MOST_RESOLVED = 1e12
ROUNDED = (
    "The latent values vary about a million times more than the data leave them uncertain, so rounding "
    "affects the errors. Make them ordinary parameters, such as the coefficients of a factor."
)


@dataclass(frozen=True)
class Accuracy:
    method: str
    # How much the log likelihood's error changes within one standard error of the fit. That is about the
    # shift of an estimate, in standard errors.
    error: float
    note: str


def accuracy(model: Model, theta: Floats, rng: np.random.Generator) -> Accuracy:
    """Checks the integration about a best fit, against a finer rule or by importance sampling."""
    theta = np.asarray(theta[: model.layout.ordinary], float)
    mixed, batch = accurate_mixed(model, theta), batch_of(model.data)
    ladder = None
    if isinstance(mixed, GroupQuadrature):
        ladder, rows = mixed.ladder, model.rows
        rule = max((rule.position for rule in mixed.at(theta, batch).parts[2]), default=0)

        def value(point: Floats, finer: Ladder | None = None) -> float:
            return -float(replace(mixed, ladder=finer or mixed.ladder).at(point, batch).value[0])

    elif isinstance(mixed, SparseLaplace):
        errors = sampled_sparsely(model, mixed, theta, rng)
    elif mixed is not None:
        return Accuracy("closed form", 0.0, "Latent values were integrated out in closed form.")
    elif len(theta) and not is_resolved(model, theta, MOST_RESOLVED):
        return Accuracy("laplace", np.inf, ROUNDED)
    elif not (check := Check(model, on_device(marginal_of(model)))).marginal.plan.size:
        return Accuracy("sum", 0.0, "The latent integers were summed over exactly.")
    elif (ladder := check.marginal.ladder) is None:
        errors = check.by_sampling([theta, *neighbours(model, check.value, theta)], rng)
    else:
        value, rule, rows = check.value, int(check.at(theta)[2]), check.marginal.plan.rows
    method, how, against = "laplace", "Laplace's method", "Importance sampling"
    if ladder is not None:
        finer = finer_than(ladder, rule, rows)
        errors = np.array([value(theta, finer) - value(theta)])
        if not abs(errors[0]) < HARMLESS:
            errors = np.r_[
                errors, [value(one, finer) - value(one) for one in neighbours(model, value, theta)]
            ]
        nodes = int(np.asarray(ladder.sizes)[rule])
        method, how, against = "quadrature", f"adaptive quadrature with {nodes:,} nodes", "A finer rule"
    changes = errors[1:] - errors[0] if len(errors) > 1 else errors
    error = float(np.nan_to_num(np.abs(changes).max(), nan=np.inf, posinf=np.inf))
    effect = (
        f"moves the estimates by about {error:.1g} standard errors, and the log likelihood by {errors[0]:.2g}"
        if max(error, abs(errors[0])) > 10 * HARMLESS
        else "agrees"
    )
    return Accuracy(method, error, f"Latent values were integrated out by {how}. {against} {effect}.")


def finer_than(ladder: Ladder, rule: int, rows: int) -> Ladder:
    affordable = int((ladder.sizes * rows <= WORK).sum()) - 1
    chosen = np.int64(max(rule + 1, affordable))
    return ladder._replace(first=chosen, last=chosen)


@jax.jit
def log_weights(
    marginal: Marginal,
    formulas: Formulas,
    data: DataSet,
    theta: Array,
    peak: Peak,
    draws: tuple[Array, Array],
) -> Array:
    """For each group, the log mean ratio of its integrand to Laplace's normal approximation.

    `draws` are standard normals: (draws, slots, groups), used with both signs, and one for each shared value.
    """
    integrand, (local, shared) = marginal.integrand(formulas, data), draws
    theta = off_edges(integrand, marginal.edges, theta)

    def log_ratio(draw: Array) -> Array:
        logs = integrand.logs(theta, peak.z + peak.curvature.spread(draw, shared))
        return logs - peak.logs + (draw**2).sum(axis=0) / 2

    logs = jax.vmap(log_ratio)(jnp.concatenate([local, -local]))
    return jax.nn.logsumexp(logs, axis=0) - np.log(len(logs)) + (shared**2).sum() / 2 / logs.shape[1]


@dataclass(frozen=True)
class Check:
    model: Model
    marginal: Marginal

    def at(self, theta: Floats, ladder: Ladder | None = None) -> tuple[Array, ...]:
        marginal = self.marginal if ladder is None else replace(self.marginal, ladder=on_device(ladder))
        return tuple(survey(marginal, self.model.formulas, theta, self.model.data))

    def value(self, point: Floats, finer: Ladder | None = None) -> float:
        return float(self.at(point, finer)[0])

    def by_sampling(self, thetas: list[Floats], rng: np.random.Generator) -> Floats:
        """The log likelihood by importance sampling less Laplace's, at each theta.

        The same draws serve every theta, so that their noise cancels from the differences.
        """
        plan, model, log_sum = self.marginal.plan, self.model, special(np).logsumexp
        peaks, found = [self.at(theta)[2] for theta in thetas], []
        for _ in range(shared_draws(plan.rows)):
            shared = rng.standard_normal(plan.shared)
            for sign in (1, -1):
                draws = rng.standard_normal((DRAWS_AT_ONCE // 2, plan.slots, plan.groups)), sign * shared
                places = zip(thetas, peaks, strict=True)
                found.append(
                    [log_weights(self.marginal, model.formulas, model.data, *p, draws) for p in places]
                )
        # Groups are independent only once the shared values are given.
        logs = np.array(found).sum(axis=2, keepdims=True) if plan.shared else np.array(found)
        return np.asarray((log_sum(logs, axis=0) - np.log(len(logs))).sum(axis=1))


def sampled_sparsely(model: Model, mixed: SparseLaplace, theta: Floats, rng: np.random.Generator) -> Floats:
    """As `Check.by_sampling`, at theta and its neighbours."""
    design, batch, log_sum = mixed.predictor.design, batch_of(model.data), special(np).logsumexp
    local, *shared = (factor.slots * factor.groups * design.clusters for factor in design.factors)
    seed, errors = rng.integers(2**32), []
    for point in (theta, *neighbours(model, lambda there: -float(mixed.at(there, batch).value[0]), theta)):
        log_ratios, rng, logs = mixed.sampler(point, batch), np.random.default_rng(seed), []
        for _ in range(shared_draws(design.matrix.shape[0])):
            common = rng.standard_normal((sum(shared), 1, 1)).repeat(DRAWS_AT_ONCE, axis=1)
            for sign in (1, -1):
                own = rng.standard_normal((local, DRAWS_AT_ONCE // 2, 1))
                ratios = log_ratios(np.hstack([own, -own]), sign * common)
                logs.append((log_sum(ratios, axis=2) - np.log(DRAWS_AT_ONCE)).sum(axis=0))
        errors.append((log_sum(logs, axis=0) - np.log(len(logs))).sum())
    return np.array(errors)


def shared_draws(rows: int) -> int:
    """Each is used with both signs, and with DRAWS_AT_ONCE of the other values."""
    return int(np.clip(WORK / rows / DRAWS_AT_ONCE / 8, 2 if rows > MANY_ROWS else 8, 64))


def neighbours(model: Model, value: Callable[[Floats], float], theta: Floats) -> list[Floats]:
    """Points along each parameter, on either side, where the log likelihood is about 1/2 lower."""
    best = value(theta)
    free = np.flatnonzero((model.free & ~model.layout.integer)[: len(theta)]).tolist()
    # Scalars come first, since the scales of the latent lines are what an approximation moves most.
    free = sorted(free, key=lambda i: model.layout.block_of(i).size or 0)[:MOST_PARAMETERS_VARIED]
    found = []
    for i in free:
        for limit in (model.lower[i], model.upper[i]):
            along = np.sign(limit - theta[i]) * (np.arange(len(theta)) == i)

            def fall(distance: float, along: Floats = along) -> float:
                return best - value(theta + distance * along)

            if distance := distance_to_half(fall, 0.1 * abs(theta[i]) or 1.0, abs(limit - theta[i])):
                found.append(theta + distance * along)
    return found


def distance_to_half(fall: Callable[[float], float], distance: float, room: float) -> float:
    """Roughly where the fall is 1/2, or the furthest point found before that."""
    inside, outside = 0.0, np.inf
    for _ in range(20 if room else 0):
        distance = min(distance, 0.99 * room)
        height = fall(distance)
        if 0.25 < abs(height) < 1 or (abs(height) < 1 and distance == 0.99 * room):
            return distance
        inside, outside = (distance, outside) if abs(height) < 1 else (inside, distance)
        distance *= np.sqrt(0.5 / np.clip(np.nan_to_num(abs(height), nan=1e4), 1e-6, 1e6))
        distance = distance if inside < distance < outside else np.sqrt(inside * outside)
    return inside
