"""A posterior by whichever method is asked for, or suits it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.bayes.chains import by_chains, chain_count
from inference.bayes.laplace import approximate
from inference.bayes.locate import locate
from inference.bayes.quadrature import PosteriorIntegral, can_integrate, integrate
from inference.bayes.sample import PosteriorRequest, PosteriorSample, faint_modes, values_at
from inference.bayes.search import ModeSearch
from inference.bayes.target import Target
from inference.bayes.wanted import read_by
from inference.errors import OutputFailed
from inference.model.model import Model
from inference.numerics.sampling.state import normalised
from inference.verdicts import Verdict


def quadrature_words(target: Target) -> str:
    ways = []
    if target.smooth:
        ways.append("by adaptive Gauss-Lobatto quadrature about the modes found by a global search")
    if len(target.spans):
        ways.append("by a sum over the whole-number parameters")
    return f"integrated {', and '.join(ways)}."


def target_for(model: Model, request: PosteriorRequest) -> Target:
    return Target.of(model, read_by(model, request.quantities), plain=bool(request.proposal))


def by_quadrature(
    target: Target, found: ModeSearch, via: str, effort: float = 1.0
) -> PosteriorIntegral | None:
    """No integral if `auto` should turn to another method."""
    integral = integrate(target, found, effort)
    if integral is None and via == "quadrature":
        raise OutputFailed("The whole-number parameters spread over too many values to sum. Use `via: mcmc`.")
    return integral if integral and (integral.is_sound or via == "quadrature") else None


def quadrature_verdict(integral: PosteriorIntegral) -> Verdict:
    note = f"The quadrature may be off by {integral.error:.1g} of the posterior's mass. Try `via: smc`."
    return Verdict() if integral.is_sound else Verdict("imprecise", note)


@contextmanager
def numerically() -> Iterator[None]:
    """Silences floating-point warnings, and turns a singular matrix into a failed output."""
    try:
        with np.errstate(all="ignore"):
            yield
    except np.linalg.LinAlgError:
        raise OutputFailed(
            "The posterior is too thin in some direction to be told from rounding. "
            "Check that the data determine each parameter, or give narrower priors."
        ) from None


@numerically()
def infer(target: Target, request: PosteriorRequest, rng: np.random.Generator) -> PosteriorSample:
    """The posterior: by quadrature in up to two continuous dimensions, and otherwise by chains."""

    def weighted(x: Floats, log_weights: Floats, via: str, procedure: str) -> PosteriorSample:
        thetas, quantities = target.thetas(x), request.quantities
        values = values_at(target, quantities, thetas)
        return PosteriorSample(target, thetas, normalised(log_weights), values, quantities, via, procedure)

    if not target.size:
        return weighted(np.zeros((1, 0)), np.zeros(1), "quadrature", "No parameter is free.")
    tuned_by_hand = request.chains or request.draws or request.warmup is not None
    if request.via == "quadrature" or (request.via == "auto" and can_integrate(target) and not tuned_by_hand):
        target, found = locate(target.widened(), rng, 4 * request.effort)
        if integral := by_quadrature(target, found, request.via, request.effort):
            words = f"The posterior was {quadrature_words(target)}"
            return replace(
                weighted(*integral.points(request.effort**2), "quadrature", words),
                verdict=quadrature_verdict(integral) + found.verdict,
                separated=True,
                faint=faint_modes(target, found.peaks, request.quantities, 10 * integral.error),
            )
        return by_chains(target, found, replace(request, via="smc"), rng)
    if request.via == "laplace":
        target, found = locate(target.widened(), rng)
        laplace = approximate(target, found, rng, max(4 * request.ess, 16_000))
        posterior = weighted(laplace.x, np.zeros(len(laplace.x)), "laplace", laplace.procedure)
        return replace(posterior, verdict=laplace.verdict_on(posterior.values) + found.verdict, batches=32)
    target = replace(target, width=chain_count(target, request))
    return by_chains(*locate(target, rng, request.effort), request, rng)
