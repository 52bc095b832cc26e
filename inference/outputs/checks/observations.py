"""Each line of the model against its data: shapes, arguments that are never valid, impossible values."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.mixture import Extended
from inference.errors import FormulaError, InvalidStudy, Problem
from inference.fit.search.starts import candidates
from inference.formula.tree import (
    Call,
    Name,
    Node,
    Number,
    children,
    map_children,
    reachable,
    resolved,
    unparse,
)
from inference.model.build import build_model, place_of
from inference.model.likelihood import Line
from inference.model.model import Model, by_form
from inference.model.ragged import extended_lines
from inference.model.side_by_side import broadcasts, measured
from inference.outputs.context import Context
from inference.study.formulas import OF_CATEGORIES
from inference.study.options import Under
from inference.study.study import Study

NUMBERS_TO_TRY = 2_000_000
LONG = 100_000
POSSIBLE = "a theta at which the data were possible"


@np.errstate(all="ignore")
def check_model(context: Context) -> list[Problem]:
    """Checks the study's model against the data, and that of each hypothesis with lines of its own."""
    study, problems = context.study, []
    for under in ["full", *(name for name, h in study.hypotheses.items() if h.model or h.define)]:
        try:
            problems += check_lines(study, under, context.model(under), context.model())
        except InvalidStudy as error:
            problems += error.problems
    return problems


def check_lines(study: Study, under: Under, model: Model, full: Model) -> list[Problem]:
    if (observed := set(model.lines) & set(model.data)) != set(full.lines) & set(full.data):
        cause = f"`{under}` does not model the same data as the study: it has {', '.join(sorted(observed))}."
        return [study.problem(("hypotheses", str(under)), cause, "Give it a line for each observed name.")]
    if not observed:
        remedy = "Add one, as `y: normal(mu, 1)`."
        return [study.problem(("model",), "No line of `model` is for data.", remedy)]
    try:
        faults = all_shape_faults(model, tuple(study.data.formulas.items()))
        is_possible = not faults and is_possible_at_a_glance(model)
    except FormulaError:
        # The full build says where.
        build_model(study, under)
        raise
    faults = faults or [*padding_faults(model), *negative_yields(model)]
    if not faults and not is_possible:
        faults = list(value_faults(model))
    return [study.problem(place_of(study, under, "model", name), *fault) for name, *fault in faults]


@by_form
def all_shape_faults(model: Model, derived: Hashable) -> list[tuple[str, ...]]:
    """`derived` stands for the formulas of data, which are no part of a model's form."""
    lines = model.evaluated(model.example)
    return [(line.name, *fault) for line in lines for fault in shape_faults(model, line)]


def shape_faults(model: Model, line: Line) -> Iterator[tuple[str, str]]:
    """(message, hint) if a line reads its own data, counts data twice, or has another shape than they."""
    node, distribution = model.lines[line.name], line.distribution
    if (
        line.name not in model.series
        and isinstance(node, Call)
        and line.name in model.reads(without_own_use(node))
    ):
        yield (
            f"The distribution of `{line.name}` reads `{line.name}` itself, so it could not be simulated.",
            "Put what it needs, such as error bars, under `data` as numbers or a column of their own.",
        )
    derived = model.compiler.study.data.formulas
    for source in reachable(derived[line.name], derived) if line.name in derived else ():
        if source in model.lines and line.name not in model.reads(model.lines[source]):
            yield (
                f"`{line.name}` is computed from `{source}`, and both have a line, "
                "so the same data would count twice.",
                "Keep one of the two lines.",
            )
    given, implied = np.shape(line.x), distribution.shape
    fits = given[len(given) - len(implied) :] == implied or (
        len(given) == len(implied) > 1 and np.broadcast_shapes(given, implied) == given
    )
    # A multivariate distribution with arguments of length one takes its length from the data.
    stretches = distribution.event_ndim and implied[-1:] == (1,)
    if not fits and not stretches and not (model.planned and line.name in model.compiler.ragged):
        vectors = [f"`{name}`" for name in model.reads(node) if shape_of(model, name) not in ((), given)]
        yield (
            f"`{line.name}` has {described(given)}, but `{unparse(node)}` describes {described(implied)}.",
            f"Check the length of {', '.join(vectors)}." if vectors else "Make the lengths agree.",
        )


def padding_faults(model: Model) -> Iterator[tuple[str, str, str]]:
    """(line, message, hint) for each line whose likelihood changes when its events are padded with NaN.

    Toys pad their events to one length, which a formula that couples the events must not see.
    """
    ragged = model.compiler.ragged
    if all(name == source for name, source in ragged.items()):
        return
    # A few distinct events of each kind.
    events = {
        line.name: line.distribution.parts[0].sample(np.random.default_rng(0), (5,))
        for line in model.evaluated(model.example)
        if isinstance(line.distribution, Extended) and not line.distribution.event_ndim
    }
    few = {name: events.get(name, np.ones(5)) for name, source in ragged.items() if source in events}
    padded = {name: np.r_[values, np.full(3, np.nan)] for name, values in few.items()}
    with suppress(FormulaError, ValueError):
        both = (model.evaluated(model.example, {**model.data, **data}) for data in (few, padded))
        for plain, roomy in zip(*both, strict=True):
            if not np.isclose(plain.log_kernel(), roomy.log_kernel(), rtol=1e-9, equal_nan=True):
                yield (
                    plain.name,
                    f"The line of `{plain.name}` mixes events whose number is random, in a way that toys "
                    "cannot follow.",
                    "Combine the events with `sum`, `mean`, `sd`, `min`, `max` or `len` in the formula.",
                )


def negative_yields(model: Model) -> Iterator[tuple[str, str, str]]:
    """(line, message, hint) for a yield whose `min` promises negative values, which it can never take."""
    for name in extended_lines(model.lines):
        for part in getattr(model.lines[name], "arguments", ())[::2]:
            own = model.layout.positions.get(part.name) if isinstance(part, Name) else None
            if own is not None and -math.inf < model.lower[own].min() < 0:
                yield (
                    name,
                    f"`{unparse(part)}` has a negative `min`, but the yields of `extended` stop at 0.",
                    "Write `min: 0`, or fit a histogram with `binned`, in which a signal may be negative.",
                )


def without_own_use(node: Node) -> Node:
    """The tree less the parts that may name the line's own data."""
    if isinstance(node, Call) and node.function == "len":
        return Number(0.0)
    if isinstance(node, Call):
        node = Call(node.function, node.arguments, tuple((k, v) for k, v in node.keywords if k != "recorded"))
    return map_children(node, without_own_use) if children(node) else node


def shape_of(model: Model, name: str) -> tuple[int, ...]:
    known = model.compiler.known
    return np.shape(known.values[name]) if name in known.values else ()


def described(shape: tuple[int, ...]) -> str:
    if not shape:
        return "a single value"
    return f"{' by '.join(map(str, shape))} value{'s' * (shape != (1,))}"


def is_possible_at_a_glance(model: Model) -> bool:
    """At the example, or where the data of an earlier sweep point were possible. Most models pass."""
    if not broadcasts(model):
        return passes_on_a_sample(model, model.evaluated(model.example))
    earlier = model.facts.get(POSSIBLE)
    theta = model.example if earlier is None else earlier.clip(model.lower, model.upper)
    return bool(measured(all_possible, model, theta)[0])


def all_possible(lines: Sequence[Line]) -> list[Array]:
    rows = [(line.distribution.allowed() & (line.log_kernels() > -np.inf)).all(line.axis) for line in lines]
    return [np.all(rows, axis=0)]


def passes_on_a_sample(model: Model, lines: list[Line]) -> bool:
    """A shortcut for long lists of like, continuous events: only the extremes and a sample are tried."""
    long = [line for line in lines if np.size(line.x) > LONG]
    if not long or model.reads_observed or len(lines) < len(model.data):
        return False
    if any(line.distribution.shape or line.distribution.discrete or np.ndim(line.x) > 1 for line in long):
        return False
    sample = {line.name: np.r_[line.x.min(), line.x.max(), line.x[:: line.x.size // 1000]] for line in long}
    return math.isfinite(model.log_likelihood(model.example, {**model.data, **sample}))


def trial_thetas(model: Model) -> Iterator[Floats]:
    yield model.example
    count = int(np.clip(NUMBERS_TO_TRY // (model.rows + len(model.lower)), 8, 300))
    yield from candidates(model, np.random.default_rng(0), count)[1:]
    for extreme in (-1e30, 0.0, 1e-30, 1e30):
        yield np.clip(extreme, model.lower, model.upper)


def value_faults(model: Model) -> Iterator[tuple[str, str, str]]:
    """Rows that are undefined or impossible at every theta tried. Most models pass at the first."""
    lines = model.evaluated(model.example)
    given = {} if model.planned else model.compiler.study.data.values
    undefined: dict[str, Any] = {line.name: np.True_ for line in lines}
    impossible: dict[str, Any] = {line.name: np.bool_(line.name in given) for line in lines}
    for theta in trial_thetas(model):
        for line in model.evaluated(theta):
            undefined[line.name] = undefined[line.name] & ~line.distribution.allowed()
            if impossible[line.name].any():
                impossible[line.name] = impossible[line.name] & ~(line.log_kernels() > -np.inf)
        if not any(rows.any() for rows in (*undefined.values(), *impossible.values())):
            model.facts[POSSIBLE] = theta
            return
    for line in lines:
        if undefined[line.name].any():
            yield line.name, *why_undefined(model, line, int(undefined[line.name].argmax()))
        elif impossible[line.name].any():
            yield line.name, *why_impossible(model, line, int(impossible[line.name].argmax()))


def at_row(model: Model, line: Line, row: int) -> str:
    return f" ({model.compiler.study.data.place(line.name, row)})" if np.ndim(line.x) == 1 else ""


def why_undefined(model: Model, line: Line, row: int) -> tuple[str, str]:
    broken = [c for c in line.distribution.conditions() if not np.all(c.holds)]
    condition = next((c for c in broken if np.size(c.slack) > row and not np.ravel(c.holds)[row]), broken[0])
    where = at_row(model, line, int(np.argmin(condition.holds))) if np.ndim(condition.slack) else ""
    return (
        f"`{unparse(model.lines[line.name])}` is undefined for `{line.name}`{where}, "
        f"whatever the parameters: {condition.requirement}.",
        "Correct that value, or leave the row out with `where`.",
    )


def why_impossible(model: Model, line: Line, row: int) -> tuple[str, str]:
    value = np.ravel(line.x)[row]
    shown = f" = {value:.15g}" if not line.distribution.event_ndim else ""
    remedy = "Correct the value, or choose a distribution, or limits on the parameters, that allow it."
    if line.distribution.discrete and np.any(line.x % 1 if line.distribution.event_ndim else value % 1):
        remedy = "Counts must be whole. Use `continuous_poisson`, or for sums of weights `normal`."
    node, data = resolved(model.lines[line.name], model.compiler.definitions), model.compiler.study.data
    if line.name in data.categories:
        shown = f" = {data.categories[line.name][int(value)]}"
        remedy = f"Give the distribution a category for each of its {len(data.categories[line.name])} labels."
    elif isinstance(node, Call) and node.function in OF_CATEGORIES:
        labels = ", ".join(f"{x:.15g}" for x in np.unique(line.x)[:12])
        remedy = (
            f"`{node.function}` counts from 0. Correct the value, or list the values in order in their "
            f"table, as in `levels: {{{data.spelling(line.name)}: [{labels}]}}`."
        )
    return (
        f"`{line.name}`{shown}{at_row(model, line, row)} is impossible under "
        f"`{unparse(model.lines[line.name])}`, whatever the parameters.",
        remedy,
    )
