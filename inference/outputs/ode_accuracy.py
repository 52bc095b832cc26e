"""Checks the solver of `ode` against a stricter solve, and tightens it until they agree.

The check is made about the best fit to the observed data, and on a toy about each truth of an output.
A prediction is checked too, since it may reach past the data's times.
"""

from collections.abc import Callable, Iterator, Mapping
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
from inference.fit.global_fit import space_of
from inference.fit.local.fitter import FLAT
from inference.formula.functions import shown
from inference.formula.tree import quoted
from inference.frequentist.studies.truths import Truth, left_out, points_of, truth_at
from inference.likelihood.curvature import root_at
from inference.likelihood.likelihood import MOST_PER_CALL, MOST_WITHOUT_TOYS, Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.model.build import hypothesis_of
from inference.model.formulas import DataSet
from inference.model.model import Model
from inference.model.ode.system import MOST_EFFORT, System, limits
from inference.model.predictive import Predictive
from inference.model.simulate import batch_of, rows_of
from inference.model.work import solver_of, underestimate
from inference.outputs.context import Context
from inference.outputs.predict import checks as predictions
from inference.outputs.predict.spec import Predict
from inference.outputs.soundness import observed_fit, with_latent
from inference.study.options import Options, Under
from inference.study.source import as_list
from inference.study.study import Study

# In log likelihood: the agreement that is sought, that which will do in the end, and how far down it counts.
SOUGHT, NEEDED, RELEVANT = 1e-4, 1e-2, 20.0
# In standard errors: how far the probes lie, and the step of a difference.
PROBE, STEP, MOST_AXES = 2.0, 0.02, 7
# In place of a standard error, as a share of the value.
IDLE_MOVE = 1e-2
# A prediction nearer to 0 than this share of the data's rows is judged as if it were so large.
NEAR_ZERO = 1e-3
# Of a grid of truths, so many are checked, at even steps from the first to the last.
MOST_TRUTHS = 8
# Minus the log density of a model at (points, coordinates), and its gradient.
Height = Callable[[Model, Floats], tuple[Floats, Floats]]


class Site(NamedTuple):
    """A place to check."""

    name: str
    data: DataSet
    # With the latent values.
    theta: Floats
    # The place, and then points on either side of it along some axes, in the coordinates of `height`.
    probes: Floats
    height: Height
    # For the methods: how many points of the search had no solution.
    tried: str = ""

    def heights(self, model: Model, points: Floats) -> tuple[Floats, Floats]:
        return self.height(replace(model, data=self.data), points)

    def gap(self, *models: Model) -> float:
        """The most by which stricter solves move the height. `models` are by rising effort."""
        here, near, far = (self.heights(model, self.probes)[0] for model in models)
        there = np.where(np.isfinite(far), far, near)
        is_relevant = np.fmin(here, there) < np.fmin(here, there)[0] + RELEVANT
        return float(np.nan_to_num(np.abs(here - there), nan=np.inf)[is_relevant].max(initial=0))


def with_accurate_solver(context: Context) -> tuple[Context, str]:
    """The context in which to compute an output, and sentences on the solver for its methods."""
    sentences: list[str] = []
    budget = least = context.study.budget
    named = hypotheses_of(context.study, context.output)
    own = [under for under in named if has_own_formulas(context.study, under)]
    for under in ("full", *own):
        nested = [each for each in named if each not in own] if under == "full" else []
        context, sentence = accurate_under(with_budget(context, budget), under, nested)
        sentences.append(sentence if under == "full" or not sentence else f"Under `{under}`: {sentence}")
        least = context.study.budget if under == "full" else min(least, context.study.budget)
    return with_budget(context, least), " ".join(filter(None, sentences))


def hypotheses_of(study: Study, output: str) -> list[Under]:
    """Those that an output names, or an output that it studies."""
    options = study.outputs[output]
    found = [under for key in options.hypothesis_keys for under in as_list(getattr(options, key))]
    for other in (name for key in options.references for name in as_list(getattr(options, key))):
        found += hypotheses_of(study, other) if other in study.outputs.keys() - {output} else []
    return [under for place, under in enumerate(found) if under and under not in found[:place]]


def has_own_formulas(study: Study, under: Under) -> bool:
    return bool((hypothesis := hypothesis_of(study, under)).define or hypothesis.model)


def with_budget(context: Context, budget: float) -> Context:
    return replace(context, study=replace(context.study, budget=budget))


def at_effort(context: Context, effort: int) -> Context:
    return replace(context, study=replace(context.study, ode_effort=effort), memory={})


def accurate_under(context: Context, under: Under, nested: list[Under]) -> tuple[Context, str]:
    """`nested` are the hypotheses with the same formulas, which may fix what a truth leaves out."""
    options, model = context.study.outputs[context.output], context.model(under)
    if (solver := solver_of(model)) is None:
        return context, ""
    if solver.system.form != "general":
        return context, "The differential equations are linear, and were solved by the matrix exponential."
    effort = context.study.ode_effort
    method = (
        "The differential equations were solved by DOP853 or, where they were stiff, by Rodas5P (Steinebach "
        f"2023), to a relative tolerance of {limits(effort, 0)[0]:.0e}."
    )
    stricter, may_tighten = at_effort(context, effort + 1), effort + 1 < MOST_EFFORT
    is_fitted = not model.planned and (options.is_bayesian() or options.fits_model())
    if is_fitted and may_tighten and needs_more_steps(context, stricter, under):
        return accurate_under(stricter, under, nested)
    sites = list(at_truths(context, [model, *map(context.model, nested)]))
    # The output itself says why there is no peak, if it needs one.
    with suppress(OutputFailed):
        sites += [(at_mode if options.is_bayesian() else at_best_fit)(context, model)] if is_fitted else []
    if not sites:
        return context, method
    # Where the rows' times set the steps, the next effort may take just the same ones.
    models = [
        each.model(under) for each in (context, stricter, at_effort(context, min(effort + 2, MOST_EFFORT)))
    ]
    gap, worst = max((site.gap(*models), site.name) for site in sites)
    miss = 0.0
    if isinstance(options, Predict) and (nested or under in options.under):
        miss = prediction_gap(options, sites[-1].theta, models)
    if max(gap, miss) > SOUGHT and may_tighten:
        return accurate_under(stricter, under, nested)
    if gap > NEEDED:
        raise OutputFailed(
            f"The differential equations cannot be solved accurately near {worst}, as happens if they "
            "are chaotic or very long. Take shorter stretches, each with its own `initial`, through `by`."
        )
    if miss > NEEDED:
        raise OutputFailed(
            "The differential equations cannot be solved accurately out to the times that are predicted, as "
            "happens if they are chaotic. Give earlier times under `at`."
        )
    for site in sites if options.fits_model() else ():
        check_slopes(solver.system, model, site)
    # The budget rests on a guess of the steps that a solve takes, and now they are known.
    budget = context.study.budget / max(underestimate(model, site.theta) for site in sites)
    where = " and ".join(dict.fromkeys(site.name for site in sites))
    checked = f"About {where}, a stricter solve moved the log likelihood by under {max(gap * 2, SOUGHT):.1g}."
    return with_budget(context, budget), f"{method} {checked}{sites[-1].tried}"


def prediction_gap(options: Predict, theta: Floats, models: list[Model]) -> float:
    """The largest relative change in a prediction under stricter solves. `models` are by rising effort."""
    model, name = models[0], predictions.target_of(options, models[0])
    here, near, far = (Predictive(predictions.rows_of(options, m)).moments(theta[None])[0] for m in models)
    there = np.where(np.isfinite(far), far, near)
    old = model.compile({name: model.parse(quoted(name))}).evaluate(np, theta, model.data)[name]
    shares = np.abs(here - there) / np.fmax(np.abs(there), NEAR_ZERO * np.abs(old).max())
    # The output itself marks a row that has no value at any effort.
    return float(np.nan_to_num(shares, nan=np.inf)[np.isfinite(there) & (here != there)].max(initial=0))


def needs_more_steps(context: Context, stricter: Context, under: Under) -> bool:
    """Whether only the next effort solves the equations at the parameters' `start`."""
    options, model = context.study.outputs[context.output], context.model(under)
    if np.isnan(model.start).all():
        return False
    height: Height
    if options.is_bayesian():
        height, start = posterior_height, Target.of(model).inwards(model.example[None])
    else:
        height, start = likelihood_height(options), model.example[None, : model.layout.ordinary]
    is_solved = (np.isfinite(height(each.model(under), start)[0]).all() for each in (context, stricter))
    return not next(is_solved) and bool(next(is_solved))


def around(centre: Floats, axes: Floats) -> Floats:
    moves = PROBE * axes.T[:MOST_AXES]
    return np.vstack([centre, centre + moves, centre - moves])


def within_errors(likelihood: Likelihood, theta: Floats) -> Floats:
    """Probes along the axes of the curvature."""
    space = space_of(likelihood.model)
    is_inside = (theta > space.lower[:, 0]) & (theta < space.upper[:, 0]) & ~likelihood.integer
    axes = root_at(likelihood, batch_of(likelihood.model.data), theta, is_inside).whitened(FLAT)
    return around(theta, axes).clip(space.lower.T, space.upper.T)


def at_best_fit(context: Context, model: Model) -> Site:
    best = observed_fit(context, model)
    likelihood = (best.recentred or best).fitter.likelihood
    undefined, tried = likelihood.undefined.total(), likelihood.evaluations.total()
    sentence = (
        f" Of the {tried:,} points tried, {undefined:,} had no solution or no likelihood, and were left out."
    )
    probes, theta = within_errors(best.fitter.likelihood, best.theta), with_latent(model, best.theta)
    height = likelihood_height(context.study.outputs[context.output])
    return Site("the best fit", model.data, theta, probes, height, sentence * bool(undefined))


def at_mode(context: Context, model: Model) -> Site:
    target = usual_target(model)
    peaks = search_ahead(target, 4 if can_integrate(target) else 1).peaks.dense()
    axes = np.pad(peaks.factor[0], ((0, target.size - target.smooth), (0, 0)))
    theta = target.thetas(peaks.x[:1])[0]
    return Site("the best fit", model.data, theta, around(peaks.x[0], axes), posterior_height)


def at_truths(context: Context, models: list[Model]) -> Iterator[Site]:
    """Those that need no fit to complete them. Each stands on a toy, as if that had been observed."""
    options, truths = context.study.outputs[context.output], dict[bytes, Truth]()
    for model in models:
        for point in true_points(options, model):
            if model.layout.positions.keys() >= point.keys() and not left_out(model, point):
                truth = truth_at(point, model, context, "fit")
                truths.setdefault(truth.theta.tobytes(), truth)
    for truth in truths.values():
        # The output itself says why no toy can be drawn.
        with suppress(OutputFailed):
            model = replace(truth.model, data=rows_of(truth.one_toy(), 0))
            whole = np.r_[truth.theta, model.example[len(truth.theta) :]]
            if options.kind == "simulate":
                yield Site("the truth", model.data, whole, whole[None], simulated_height)
            else:
                probes = within_errors(likelihood_of(options, model), truth.theta)
                yield Site("the truth", model.data, whole, probes, likelihood_height(options))


def true_points(options: Options, model: Model) -> list[dict[str, float | str]]:
    written: Mapping[str, list[float] | str] | None = getattr(options, "truth", None)
    if options.kind == "calibration":
        written = {b.name: "prior" for b in model.layout.blocks if not b.latent and model.free[b.span].any()}
    if written is None:
        return []
    if (solve := getattr(options, "solve", None)) and solve.path.startswith("truth."):
        written = {**written, solve.path.removeprefix("truth."): solve.between}
    points = points_of(written)
    return [points[i] for i in np.unique(np.linspace(0, len(points) - 1, MOST_TRUTHS).astype(int))]


def likelihood_of(options: Options, model: Model) -> Likelihood:
    """With the program that the output's fits compile."""
    return Likelihood(model, widest=MOST_PER_CALL if options.refits else MOST_WITHOUT_TOYS)


def likelihood_height(options: Options) -> Height:
    def height(model: Model, thetas: Floats) -> tuple[Floats, Floats]:
        likelihood = likelihood_of(options, model)
        nll = BatchedNLL(likelihood, batch_of(model.data), same(len(thetas)))
        values, gradients, _ = nll.objective(likelihood.usual)(thetas.T, np.arange(len(thetas)))
        return values, gradients.T

    return height


def simulated_height(model: Model, thetas: Floats) -> tuple[Floats, Floats]:
    """By the solver that draws toys, and without a gradient."""
    return -np.array([model.log_likelihood(theta) for theta in thetas]), np.zeros_like(thetas)


def usual_target(model: Model) -> Target:
    """With the width that a posterior's calls have by default, so that one program serves both."""
    target = Target.of(model)
    return replace(
        target, width=target.widest if can_integrate(target) else chain_count(target, PosteriorRequest())
    )


def posterior_height(model: Model, x: Floats) -> tuple[Floats, Floats]:
    values, gradients = usual_target(model).density(x)
    return -values, -gradients


def check_slopes(system: System, model: Model, site: Site) -> None:
    """Where a rate jumps at a time that the solver does not know, the derivatives miss that time's share."""
    if site.height is simulated_height or not system.unplaced:
        return
    moves = (site.probes[1:] - site.probes[0]) / PROBE
    if site.height is not posterior_height:
        # A parameter that only moves a jump has no curvature, and so lies along no axis.
        is_idle = (model.free & ~model.layout.integer)[: moves.shape[1]] & ~moves.any(axis=0)
        moves = np.vstack([moves, np.diag(IDLE_MOVE * np.abs(site.probes[0]))[is_idle]])
    if not len(moves):
        return
    points = site.probes[0] + np.vstack([(1 + side * STEP) * moves for side in (-1, 0, 1)])
    values, gradients = site.heights(model, points)
    before, middle, after = np.split(values, 3)
    slopes = (np.split(gradients, 3)[1] * moves).sum(axis=1)
    misses = np.abs((after - before) / (2 * STEP) - slopes) > 0.02 * np.maximum(np.abs(slopes), 1)
    if misses[np.isfinite(before + middle + after)].any():
        raise OutputFailed(
            f"A rate jumps at {shown(system.unplaced[-1])}, at a time that moves with the parameters, so the "
            "errors would be wrong. Smooth the jump with `logistic`, or compare the time itself with a "
            "parameter."
        )
