"""Faults of a model that show only at its best fit, and that would make every output wrong."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from inference.arrays import Array
from inference.distributions.signature import Trait
from inference.errors import OutputFailed
from inference.formula.functions import has
from inference.formula.tree import Call, Name, Node, called, calls_in, names, reachable, unparse
from inference.model.compiler import canonical
from inference.model.flags import formulas_in, spelt_out
from inference.model.model import Model, by_form
from inference.outputs.context import Context
from inference.verdicts import Verdict

if TYPE_CHECKING:
    from inference.fit.global_fit import FitResult

MOST_CUT = 0.01
# How far the integral over latent parameters may move an estimate, in its standard errors.
MOST_SHIFT = 0.05
# The variance of a weighted histogram over its total, at which errors are 5% too small.
MOST_EXCESS = 1.1
ROWS_TO_DRAW = 200_000
Sources = dict[str, tuple[str, Callable[..., Array]]]


def observed_fit(context: Context, model: Model) -> "FitResult":
    from inference.fit.global_fit import best_fit

    options = context.study.outputs[context.output]
    for_toys = options.refits and getattr(options, "via", "") != "asymptotic"
    return context.once(("fit", model), lambda: best_fit(model, for_toys=for_toys))


def check_soundness(context: Context) -> None:
    model = context.model()
    if not model.planned:
        check_cuts(context, model)
        check_integrals(context, model)


def check_cuts(context: Context, model: Model) -> None:
    """Fails if a `where` on observed data would cut rows that the model gives: that biases a fit."""
    data = context.study.data
    for table, cut in data.filters.items():
        # A condition on other columns alone only chooses which rows there are.
        conditions = conditions_of(canonical(cut, context.study))
        sources = sources_of_lines(model, {name for part in conditions for name in model.reads(part)})
        parts = [part for part in conditions if set(model.reads(part)) & {*model.lines, *sources}]
        read = {name for part in parts for name in model.reads(part)}
        cut_lines = [name for name in model.lines if name in read] + [line for line, _ in sources.values()]
        if not cut_lines:
            continue
        from inference.model.simulate import Simulator, rows_of

        toys = int(np.clip(ROWS_TO_DRAW // model.rows, 1, 300))
        batch = Simulator(model, observed_fit(context, model).theta).draw(np.random.default_rng(0), toys)
        batch |= {column: inverse(batch[line]) for column, (line, inverse) in sources.items()}
        drawn = ~np.isnan(batch[cut_lines[0]])
        # Where the number of events is random, the table's other columns are recycled to match it.
        others = [n for n in read - set(batch) if n.startswith(f"{table}.") and np.ndim(data.values[n]) == 1]
        columns = {name: np.resize(data.values[name], drawn.shape[1]) for name in others}
        scopes = (model.compiler.known.where(columns | rows_of(batch, toy)) for toy in range(toys))
        kept = np.array([np.all([scope.evaluate(part) != 0 for part in parts], axis=0) for scope in scopes])
        if (share := np.sum(drawn.reshape(kept.shape) & ~kept) / max(drawn.sum(), 1)) > MOST_CUT:
            raise OutputFailed(
                f"`where: {unparse(cut)}` on `{table}` would cut {share:.0%} of the rows that the model "
                f"gives, so estimates would be biased. Wrap the distribution of `{cut_lines[0]}` in "
                "`truncated(…, low, high)`."
            )


@np.errstate(all="ignore")
def sources_of_lines(model: Model, columns: set[str]) -> Sources:
    """Of those columns, each that a line's data are a monotone formula of: that line, and the inverse."""
    values, formulas = model.compiler.study.data.values, formulas_in(model.compiler, ())
    found: Sources = {}
    for line in (name for name in model.lines if name in formulas and name in model.data):
        read = [
            n for n in reachable(formulas[line], formulas) if n not in formulas and np.ndim(values.get(n, 0))
        ]
        if len(read) != 1 or (column := read[0]) not in columns or values[column].dtype.kind != "f":
            continue
        seen, sizes = values[column], np.geomspace(1e-12, 1e12, 2001)
        grid = np.unique(np.r_[seen.min() - sizes, seen.min() * sizes, seen, seen.max() + sizes])
        formula = spelt_out(formulas[line], formulas, {column: Name(column)})
        if not all(has(node, Trait.ELEMENTWISE) for node in calls_in(formula) if column in names(node)):
            continue
        images = model.compiler.known.where({column: grid}).evaluate(formula)
        # A square or a reciprocal is monotone on the data's side of zero.
        for kept in (np.isfinite(images), np.isfinite(images) & (grid * seen[0] > 0)):
            if kept.any() and ((steps := np.diff(images[kept])) >= 0).all() != (steps <= 0).all():
                way = slice(None, None, 1 if steps.max() > 0 else -1)
                found[column] = line, partial(np.interp, xp=images[kept][way], fp=grid[kept][way])
                break
    return found


def conditions_of(node: Node) -> list[Node]:
    """The parts that `and` joins."""
    if isinstance(node, Call) and node.function == "and":
        return [condition for part in node.arguments for condition in conditions_of(part)]
    return [node]


def check_integrals(context: Context, model: Model) -> None:
    """Fails if a numerical integral in the model, or in a reported definition, is inaccurate at the fit."""
    of = getattr(context.study.outputs[context.output], "of", None) or ()
    asked = [name.partition("[")[0] for name in of]
    reported: dict[str, Node] = {name: Name(name) for name in asked if name in model.compiler.definitions}
    if has_integrals(model, *reported.values()):
        from inference.distributions.quadrature.integrate import checked_integrals

        theta = with_latent(model, observed_fit(context, model).theta)
        with checked_integrals() as accuracy_warnings:
            model.compile(model.lines)
            model.log_likelihood(theta)
            model.compile(reported).evaluate(np, theta, model.data)
        if accuracy_warnings:
            raise OutputFailed(accuracy_warnings[0])


@by_form
def has_integrals(model: Model, *others: Node) -> bool:
    """In the lines, or in those other formulas."""
    definitions, roots = model.compiler.definitions, [*model.lines.values(), *others]
    trees = roots + [definitions[name] for root in roots for name in model.reads(root) if name in definitions]
    return any(called(tree) & {"integral", "density"} for tree in trees)


def with_latent(model: Model, theta: np.ndarray) -> np.ndarray:
    """The fitted parameters, completed with the most probable latent values."""
    if not model.has_latent:
        return theta
    from inference.model.latent import modes

    return np.asarray(modes(model, theta))


def weights_verdict(model: Model) -> Verdict:
    """A histogram of weights that is scored as counts, though it scatters more than they would."""
    values = model.compiler.study.data.values
    for name, line in model.lines.items():
        errors = f"{name}.errors"
        if (
            errors not in values
            or "poisson" not in getattr(line, "function", "")
            or errors in model.reads(line)
        ):
            continue
        if (excess := np.sum(values[errors] ** 2) / np.sum(model.data[name])) > MOST_EXCESS:
            note = (
                f"By its weights, `{name}` scatters {np.sqrt(excess):.2g} times as much as counts would, so "
                f"errors and p-values are too small. Write `{name}: normal(mean, {errors})`."
            )
            return Verdict("imprecise", note)
    return Verdict()


def fit_verdict(context: Context, best: "FitResult") -> Verdict:
    """The doubts that apply to every number from this fit: other maxima, and the latent integral's error."""
    verdict = Verdict("multimodal" if best.caution else "ok", f"{best.caution} {best.note}".strip())
    model = best.fitter.likelihood.model
    if model.has_latent:
        from inference.model.latent import accuracy

        found = context.once(
            ("accuracy", model), lambda: accuracy(model, best.theta, np.random.default_rng(0))
        )
        verdict += Verdict("ok" if found.error < MOST_SHIFT else "imprecise", found.note)
    return verdict
