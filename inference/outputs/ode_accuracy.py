"""Checks the solver of `ode` against a stricter solve at the best fit, and tightens it until they agree."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inference.arrays import Floats
from inference.bayes.chains import chain_count
from inference.bayes.quadrature import can_integrate
from inference.bayes.sample import PosteriorRequest
from inference.bayes.search import search_ahead
from inference.bayes.target import Target
from inference.errors import OutputFailed
from inference.fit.local.fitter import FLAT
from inference.formula.functions import shown
from inference.formula.tree import names
from inference.likelihood.curvature import root_at
from inference.likelihood.likelihood import MOST_PER_CALL, MOST_WITHOUT_TOYS, Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.model.model import Model
from inference.model.ode.breaks import Breaks
from inference.model.ode.system import MOST_EFFORT, System, limits
from inference.model.simulate import batch_of
from inference.model.work import solver_of, underestimate
from inference.outputs.context import Context
from inference.outputs.registry import specs
from inference.outputs.soundness import observed_fit, with_latent
from inference.study.formulas import texts
from inference.study.study import Study

# In log likelihood: the agreement that is sought, that which will do in the end, and how far down it counts.
SOUGHT, NEEDED, RELEVANT = 1e-4, 1e-2, 20.0
# In standard errors: how far the probes lie, and the step of a difference.
PROBE, STEP, MOST_AXES = 2.0, 0.02, 7
# Minus the log density of a model at (points, coordinates), and its gradient.
Height = Callable[[Model, Floats], tuple[Floats, Floats]]


class Peak(NamedTuple):
    theta: Floats
    # The peak, and then points on either side of it along some axes.
    probes: Floats
    tried: str = ""


def with_accurate_solver(context: Context) -> tuple[Context, str]:
    """The context in which to compute an output, and sentences on the solver for its methods."""
    sentences: list[str] = []
    budget = least = context.study.budget
    for under in ("full", *hypotheses_with_own_formulas(context.study, context.output)):
        context, sentence = accurate_under(with_budget(context, budget), under)
        sentences.append(sentence if under == "full" or not sentence else f"Under `{under}`: {sentence}")
        least = context.study.budget if under == "full" else min(least, context.study.budget)
    return with_budget(context, least), " ".join(filter(None, sentences))


def hypotheses_with_own_formulas(study: Study, output: str) -> list[str]:
    """Of those that an output names, or an output that it studies."""
    options = study.outputs[output]

    def named(keys: Iterable[str]) -> list[str]:
        return list(texts([getattr(options, key, None) for key in keys]))

    found = [
        name
        for name in named(specs().output_keys.hypotheses)
        if name in study.hypotheses and (study.hypotheses[name].define or study.hypotheses[name].model)
    ]
    for other in named(options.references):
        found += (
            hypotheses_with_own_formulas(study, other) if other in study.outputs.keys() - {output} else []
        )
    return list(dict.fromkeys(found))


def with_budget(context: Context, budget: float) -> Context:
    return replace(context, study=replace(context.study, budget=budget))


def accurate_under(context: Context, under: str) -> tuple[Context, str]:
    options, model = context.study.outputs[context.output], context.model(under)
    if (solver := solver_of(model)) is None:
        return context, ""
    if solver.system.form != "general":
        return context, "The differential equations are linear, and were solved by the matrix exponential."
    effort, is_bayesian = context.study.ode_effort, options.is_bayesian()
    method = (
        "The differential equations were solved by DOP853 or, where they were stiff, by Rodas5P (Steinebach "
        f"2023), to a relative tolerance of {limits(effort, 0)[0]:.0e}."
    )
    if model.planned and options.kind != "simulate":
        check_planned_steps(solver.system)
    if model.planned or not (is_bayesian or options.fits_model()):
        return context, method
    stricter = at_effort(context, effort + 1)
    height = posterior_height if is_bayesian else likelihood_height(options.refits)
    if effort + 1 < MOST_EFFORT and not np.isnan(model.start).all():
        start = model.example[None]
        start = Target.of(model).inwards(start) if is_bayesian else start[:, : model.layout.ordinary]
        if not np.isfinite(height(model, start)[0]) and np.isfinite(height(stricter.model(under), start)[0]):
            return accurate_under(stricter, under)
    peak = None
    # The output itself says why there is no peak, if it needs one.
    with suppress(OutputFailed):
        peak = posterior_peak(model) if is_bayesian else likelihood_peak(context, model)
    if peak is None:
        return context, method
    # Where the rows' times set the steps, the next effort may take just the same ones.
    strictest = at_effort(context, min(effort + 2, MOST_EFFORT))
    here, near, far = (height(each.model(under), peak.probes)[0] for each in (context, stricter, strictest))
    there = np.where(np.isfinite(far), far, near)
    gap = np.nan_to_num(np.abs(here - there), nan=np.inf)[np.fmin(here, there) < here[0] + RELEVANT].max()
    if gap > SOUGHT and effort + 1 < MOST_EFFORT:
        return accurate_under(stricter, under)
    if gap > NEEDED:
        raise OutputFailed(
            "The differential equations cannot be solved accurately near the best fit, as happens if they "
            "are chaotic or very long. Fit shorter stretches, each with its own `initial`, through `by`."
        )
    if not is_bayesian:
        check_slopes(solver.system, model, height, peak.probes)
    # The budget rests on a guess of the steps that a solve takes, and now they are known.
    budget = context.study.budget / underestimate(model, peak.theta)
    checked = (
        f"About the best fit, a stricter solve moved the log likelihood by under {max(gap * 2, SOUGHT):.1g}."
    )
    return with_budget(context, budget), f"{method} {checked}{peak.tried}"


def at_effort(context: Context, effort: int) -> Context:
    return replace(context, study=replace(context.study, ode_effort=effort), memory={})


def around(centre: Floats, axes: Floats) -> Floats:
    moves = PROBE * axes.T[:MOST_AXES]
    return np.vstack([centre, centre + moves, centre - moves])


def likelihood_peak(context: Context, model: Model) -> Peak:
    best = observed_fit(context, model)
    likelihood = (best.recentred or best).fitter.likelihood
    undefined, tried = likelihood.undefined.total(), likelihood.evaluations.total()
    sentence = (
        f" Of the {tried:,} points tried, {undefined:,} had no solution or no likelihood, and were left out."
    )
    likelihood, space = best.fitter.likelihood, best.space
    is_inside = (best.theta > space.lower[:, 0]) & (best.theta < space.upper[:, 0]) & ~likelihood.integer
    axes = root_at(likelihood, best.batch, best.theta, is_inside).whitened(FLAT)
    probes = around(best.theta, axes).clip(space.lower.T, space.upper.T)
    return Peak(with_latent(model, best.theta), probes, sentence * bool(undefined))


def likelihood_height(for_toys: bool) -> Height:
    """By the program that the fit compiles."""

    def height(model: Model, thetas: Floats) -> tuple[Floats, Floats]:
        likelihood = Likelihood(model, widest=MOST_PER_CALL if for_toys else MOST_WITHOUT_TOYS)
        objective = BatchedNLL(likelihood, batch_of(model.data), same(len(thetas))).objective(
            likelihood.usual
        )
        values, gradients, _ = objective(thetas.T, np.arange(len(thetas)))
        return values, gradients.T

    return height


def usual_target(model: Model) -> Target:
    """With the width of a posterior's calls by default, so that one program serves both."""
    target = Target.of(model)
    return (
        target.widened()
        if can_integrate(target)
        else replace(target, width=chain_count(target, PosteriorRequest()))
    )


def posterior_peak(model: Model) -> Peak:
    target = usual_target(model)
    peaks = search_ahead(target, 4 if can_integrate(target) else 1).peaks.dense()
    axes = np.pad(peaks.factor[0], ((0, target.size - target.smooth), (0, 0)))
    return Peak(target.thetas(peaks.x[:1])[0], around(peaks.x[0], axes))


def posterior_height(model: Model, x: Floats) -> tuple[Floats, Floats]:
    values, gradients = usual_target(model).density(x)
    return -values, -gradients


def check_planned_steps(system: System) -> None:
    """With no data to fit, nothing tells a jump that a state sets off from a harmless kink."""
    for step in Breaks(system.time, system.states).other_steps(system.rates):
        if not set(names(step)).isdisjoint(system.states):
            raise OutputFailed(
                f"A rate may jump at {shown(step)}, at a time that moves with the parameters, so the errors "
                "would be wrong. Smooth a jump with `logistic`, and write a kink with `max` or `min`."
            )


def check_slopes(system: System, model: Model, height: Height, probes: Floats) -> None:
    """Where a rate jumps at a time that the solver does not know, the derivatives miss that time's share."""
    if not (steps := Breaks(system.time, system.states).other_steps(system.rates)):
        return
    moves = (probes[1:] - probes[0]) / PROBE
    values, gradients = height(
        model, probes[0] + np.vstack([(1 + side * STEP) * moves for side in (-1, 0, 1)])
    )
    before, middle, after = np.split(values, 3)
    slopes = (np.split(gradients, 3)[1] * moves).sum(axis=1)
    misses = np.abs((after - before) / (2 * STEP) - slopes) > 0.02 * np.maximum(np.abs(slopes), 1)
    if misses[np.isfinite(before + middle + after)].any():
        raise OutputFailed(
            f"A rate jumps at {shown(steps[-1])}, at a time that moves with the parameters, so the errors "
            "would be wrong. Smooth the jump with `logistic`, or compare the time itself with a parameter."
        )
