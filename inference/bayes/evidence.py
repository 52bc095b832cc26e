"""The evidence of a model: by quadrature, by tempering and importance sampling, or by Laplace's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inference.arrays import Floats
from inference.bayes.chains import MOST_TO_JUMP, by_chains, too_dear
from inference.bayes.infer import by_quadrature, numerically, quadrature_verdict, quadrature_words
from inference.bayes.kernels import PosteriorTerms
from inference.bayes.laplace import approximate
from inference.bayes.locate import locate
from inference.bayes.multimodal import MOST_DIMENSIONS, can_explore, explore
from inference.bayes.quadrature import can_integrate
from inference.bayes.sample import PosteriorRequest
from inference.bayes.search import ModeSearch
from inference.bayes.target import NUMBERS_PER_SECOND, Target
from inference.bayes.transform import build_transform
from inference.errors import OutputFailed
from inference.model.model import Model
from inference.model.priors import build_prior
from inference.numerics.sampling.mixture import StudentMixture, fit_mixture, refitted
from inference.numerics.sampling.psis import are_reliable, pareto_k, relative_ess
from inference.numerics.sampling.state import State, log_sum, normalised, resample
from inference.numerics.sampling.tempering import annealed_importance_sampling, local_sampler
from inference.toys.budget import work_limit
from inference.verdicts import Verdict

# The default error of a log evidence: 2% in a Bayes factor.
PRECISION = 0.02
# Weights less efficient than this are mended by annealing.
LEAST_EFFICIENCY = 0.04
# Up to this Pareto k, the tripled variance of `error_of` covers the error.
HIGHEST_FINAL_K = 0.9
# Draws to which a mixture is fitted.
KEPT_POINTS = 20_000
# Importance sampling draws at least seven blocks of this many points.
SMALLEST_BLOCK = 512
SMC = (
    "Evidence was found by tempered sequential Monte Carlo (Del Moral et al. 2006) or, for hierarchies and "
    "large models, Markov chains, followed by importance sampling from a mixture of t distributions fitted "
    "to their points, annealed where its weights were uneven (Neal 2001). The error is that of the "
    "independent weights. Where the budget does not pay for tempering, the mixture lies at the modes."
)
LAPLACE = (
    "Evidence was approximated by Laplace's method (Tierney and Kadane 1986), in coordinates that remove "
    "the limits. The error given is its distance from an importance-sampling estimate."
)


@dataclass(frozen=True)
class Evidence:
    log_value: float
    error: float | None
    via: str
    procedure: str
    verdict: Verdict
    target: Target
    # (points, coordinates) of the target, and their log weights.
    points: Callable[[], tuple[Floats, Floats]]

    def posterior(self) -> tuple[Floats, Floats]:
        """(points, elements) thetas, and their weights."""
        x, log_weights = self.points()
        return self.target.thetas(x), normalised(log_weights)


def evidence(model: Model, via: str, precision: float, rng: np.random.Generator) -> Evidence:
    """The marginal likelihood, in which an improper prior is given the constant 1."""
    target = Target.of(model).widened()
    found = integral_of(target, via, precision, rng)
    constant, error = log_prior_mass(model, rng)
    total = found.error if error is None else float(np.hypot(found.error or 0.0, error))
    return replace(found, log_value=found.log_value + target.log_constant - constant, error=total)


def log_prior_mass(model: Model, rng: np.random.Generator) -> tuple[float, float | None]:
    """The integral of the proper priors that were given without their constant, and its error."""
    prior = build_prior(model)
    if not prior.unnormalised.any():
        return 0.0, None
    # The Jeffreys prior may read any other parameter, so they are all normalised together.
    together = prior.unnormalised[prior.jeffreys].any()
    prior = build_prior(model, only=prior.names(prior.varies if together else prior.unnormalised))
    # An improper prior among those that they read is held at one value, since it adds only a constant.
    if prior.improper.any():
        lower, upper = (np.where(prior.improper, model.example, end) for end in (model.lower, model.upper))
        model = replace(model, lower=lower, upper=upper)
        prior = build_prior(model, only=prior.names(prior.varies & ~prior.improper))
    target = Target(model, PosteriorTerms(build_transform(model, prior), prior, None)).widened()
    found = integral_of(target, "auto", 0.003, rng)
    if found.verdict.status != "ok" and not (found.error or np.inf) < PRECISION / 2:
        raise OutputFailed(
            "The constant that normalises the priors could not be found. Give them as distributions; "
            "for shares of a whole, draw each as a `beta` share of what the earlier ones leave."
        )
    return found.log_value, found.error


@numerically()
def integral_of(target: Target, via: str, precision: float, rng: np.random.Generator) -> Evidence:
    """The integral of the target's density, which lacks `target.log_constant`."""
    if not target.size:
        value = target.model.log_likelihood(target.model.example) - target.log_constant
        via = "quadrature" if via == "auto" else via
        return Evidence(value, None, via, "", Verdict(), target, lambda: (np.zeros((1, 0)), np.zeros(1)))
    if via == "laplace":
        return by_laplace(*locate(target, rng, 2), rng)
    is_small = via == "quadrature" or (via == "auto" and can_integrate(target))
    target, found = locate(target, rng, 4 if is_small else 3)
    if is_small and (integral := by_quadrature(target, found, via)):
        words = f"Evidence was {quadrature_words(target)}"
        verdict, points = quadrature_verdict(integral) + found.verdict, partial(integral.points, 0.1)
        return Evidence(integral.log_integral, None, "quadrature", words, verdict, target, points)
    if (budgets := 7 * SMALLEST_BLOCK * target.cost / work_limit(NUMBERS_PER_SECOND)) > 1:
        raise too_dear("Importance weights", 2 * budgets)
    before = target.meter.spent
    target, mixture, verdict = proposal_for(target, found, rng)
    # Neither a prior's own constant nor an evidence that lacks some modes is worth the full work.
    effort = max(1.0, PRECISION / precision) if target.parts.lines and found.verdict.status == "ok" else 0.1
    work = effort * max(work_limit(NUMBERS_PER_SECOND) - (target.meter.spent - before), 0.0)
    x, logs, steadiness = importance_weights(target, mixture, precision, work, rng)
    value, verdict = float(log_sum(logs) - np.log(len(logs))), verdict + steadiness + found.verdict
    return Evidence(value, error_of(logs), "smc", SMC, verdict, target, lambda: (x, logs[: len(x)]))


def by_laplace(target: Target, found: ModeSearch, rng: np.random.Generator) -> Evidence:
    normal = approximate(target, found, rng, 16_000)
    error, points = normal.error, (normal.x, normal.log_ratios)
    verdict = found.verdict
    if not (error < 0.1 and normal.has_even_weights):
        note = f"Laplace's approximation is off by about {error:.1g} here. Use `via: auto`."
        verdict = Verdict("imprecise", note) + verdict
    return Evidence(normal.log_integral, error, "laplace", LAPLACE, verdict, target, lambda: points)


def error_of(log_weights: Floats) -> float:
    """The standard error of the log of the mean weight.

    Above a Pareto k of 1/2, a sample shows too little of the weights' variance, so it is tripled.
    """
    spread = max(1 / relative_ess(log_weights) - 1, 0)
    heavy = spread > 1 and pareto_k(normalised(log_weights)) > 0.5
    return float(np.sqrt(spread * (3 if heavy else 1) / len(log_weights)))


def proposal_for(
    target: Target, found: ModeSearch, rng: np.random.Generator
) -> tuple[Target, StudentMixture, Verdict]:
    """A mixture to importance-sample from, the target in its coordinates, and any doubt about it."""
    if target.size <= MOST_TO_JUMP and not target.space.shifted:
        return target, explore(target, found, rng)[1] if can_explore(target) else found.mixture(), Verdict()
    # Chains also find the coordinates in which a hierarchy is most nearly normal.
    posterior = by_chains(target, found, PosteriorRequest(via="mcmc", ess=max(4000, 40 * target.size)), rng)
    assert posterior.chains
    x = posterior.chains.coordinates.whole.x.reshape(-1, target.size)
    x = x[:: 1 + len(x) // max(KEPT_POINTS, 200 * target.size)]
    verdict = posterior.verdict if posterior.verdict.status == "not_converged" else Verdict()
    return posterior.target.widened(), fit_mixture(x, np.zeros(len(x)), rng, most=4), verdict


def importance_weights(
    target: Target, mixture: StudentMixture, precision: float, work: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Verdict]:
    """Importance sampling until the log evidence has that precision, annealed if the weights are uneven.

    Returns the first (points, coordinates) and all the log weights. None of them had a part in choosing the
    proposal, so their mean is unbiased.
    """
    crowding = 4 * target.size * max(len(mixture.parts) - 32, 0)
    allowed = work / (target.cost + target.size**2 / 4 + 100 + crowding)
    block = int(np.clip(allowed / 40, SMALLEST_BLOCK, 4096))
    steps: list[float] = []

    def draw(count: int) -> tuple[Floats, Floats]:
        return annealed_importance_sampling(target.density, mixture, target.spans, count, steps, rng)

    x, log_weights = draw(2 * block)
    effective = len(x) * relative_ess(log_weights)
    if target.size > MOST_DIMENSIONS and 30 * target.size**2 < effective < 0.6 * len(x):
        mixture = refitted(mixture, x, normalised(log_weights), 4).joined(mixture, 0.2)
    mixture = mixture.joined(mixture.widened(1 + 3 / target.size**0.5), 0.05)
    x, log_weights = draw(block)
    while (
        not are_reliable(log_weights, LEAST_EFFICIENCY * (3 if steps else 1))
        and 80 * (len(steps) + 1) * 1024 < allowed
    ):
        state = State.at(target.density, x[resample(normalised(log_weights), 64, rng)])
        sampler = local_sampler(target.density, state, mixture, target.spans, steps[0] if steps else 0.5)
        sampler.tune_step(12, rng)
        steps = [sampler.tuning.step] * max(6, 3 * len(steps))
        x, log_weights = draw(block := 1024)
    blocks = [draw(block) for _ in range(2 if steps else 4)]
    x, logs = np.concatenate([b[0] for b in blocks]), np.concatenate([b[1] for b in blocks])
    most = allowed / (1 + 6 * len(steps))
    while (excess := error_of(logs) / precision) > 1 and len(logs) < most:
        more = min(len(logs) * min(1.2 * excess**2 - 1, 3), most - len(logs))
        logs = np.concatenate([logs, *(draw(block)[1] for _ in range(int(more // block) + 1))])
    verdict = Verdict() if excess <= 1 else Verdict("imprecise", "The budget ran out before the precision.")
    if not are_reliable(logs, 0.0, HIGHEST_FINAL_K):
        note = "A few weights dominate the evidence, so its error may be understated."
        verdict = Verdict("imprecise", note)
    return x, logs, verdict
