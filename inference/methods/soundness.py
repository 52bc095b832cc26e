"""Faults of a model that show only at its best fit, and that would make every output wrong."""

from typing import TYPE_CHECKING

import numpy as np

from inference.errors import OutputFailed
from inference.formula.tree import Call, Name, unparse, walk
from inference.methods.context import Context
from inference.methods.rows import Verdict
from inference.model.model import Model

if TYPE_CHECKING:
    from inference.methods.fitting.best import Best

MOST_CUT = 0.01
# How far the integral over latent parameters may move an estimate, in its standard errors.
MOST_SHIFT = 0.05
ROWS_TO_DRAW = 200_000


def observed_fit(context: Context, model: Model) -> "Best":
    from inference.methods.fitting.best import best_fit

    for_toys = context.study.outputs[context.output].kind != "estimate"
    return context.once(("fit", model), lambda: best_fit(model, for_toys=for_toys))


def check_soundness(context: Context) -> None:
    model = context.model()
    if not model.planned:
        check_cuts(context, model)
        check_integrals(context, model)


def check_cuts(context: Context, model: Model) -> None:
    """A `where` on observed data is part of how they arose, so the model must know of it."""
    for table, cut in context.study.data.filters.items():
        if not (cut_lines := [name for name in model.reads(cut) if name in model.lines]):
            continue
        from inference.model.simulate import Simulator, rows_of

        toys = int(np.clip(ROWS_TO_DRAW // model.rows, 1, 300))
        batch = Simulator(model, observed_fit(context, model).theta).draw(np.random.default_rng(0), toys)
        formulas = model.compile({"kept": cut})
        kept = np.array([formulas.vector(np, model.example, rows_of(batch, toy)) for toy in range(toys)])
        drawn = ~np.isnan(batch[cut_lines[0]]).reshape(kept.shape)
        if (share := np.mean(kept[drawn] == 0)) > MOST_CUT:
            raise OutputFailed(
                f"`where: {unparse(cut)}` on `{table}` would cut {share:.0%} of the rows that the model "
                f"gives, so estimates would be biased. Wrap the distribution of `{cut_lines[0]}` in "
                "`truncated(…, low, high)`."
            )


def check_integrals(context: Context, model: Model) -> None:
    read = dict.fromkeys(name for line in model.lines.values() for name in model.reads(line))
    trees = [*model.lines.values(), *(model.compiler.definitions.get(name, Name(name)) for name in read)]
    calls = {node.function for tree in trees for node in walk(tree) if isinstance(node, Call)}
    if calls & {"integral", "density"}:
        from inference.distributions.quadrature.integrate import checked_integrals

        theta = with_latent(model, observed_fit(context, model).theta)
        with checked_integrals() as doubts:
            model.compile(model.lines)
            model.log_likelihood(theta)
        if doubts:
            raise OutputFailed(doubts[0])


def with_latent(model: Model, theta: np.ndarray) -> np.ndarray:
    """Theta, completed with the most probable latent values."""
    if not model.has_latent:
        return theta
    from inference.model.latent import modes

    return np.asarray(modes(model, theta))


def fit_verdict(context: Context, best: "Best") -> Verdict:
    """What every number that rests on this fit should say."""
    verdict = Verdict("multimodal", best.caution) if best.caution else Verdict()
    model = best.fitter.likelihood.model
    if model.has_latent:
        from inference.model.latent import accuracy

        found = context.once(
            ("accuracy", model), lambda: accuracy(model, best.theta, np.random.default_rng(0))
        )
        verdict += Verdict("ok" if found.error < MOST_SHIFT else "imprecise", found.note)
    return verdict
