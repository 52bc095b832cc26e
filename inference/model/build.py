"""Study and hypothesis to Model."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.distributions.base import Distribution
from inference.errors import FormulaError, InvalidStudy, nearest
from inference.formula.observables import lines_of, observables
from inference.formula.parser import parse
from inference.formula.recurrence import in_same_row
from inference.formula.tree import Call, Node, Number, reachable, resolved, unparse, walk
from inference.model.angles import on_turn_of
from inference.model.compiler import Compiler, canonical
from inference.model.degenerate import allowing_no_spread
from inference.model.element_priors import with_elements_joined
from inference.model.flags import flag_columns, with_flags_as_data
from inference.model.formulas import ROW_WEIGHTS
from inference.model.influence import Influence
from inference.model.layout import Layout, make_layout
from inference.model.model import Model, example_theta
from inference.model.ode.lowering import with_states
from inference.model.prior_terms import refuse_spike
from inference.model.ragged import ragged_source
from inference.model.series import Series, line_cycles, with_lengths, without_cycles
from inference.study.formulas import OF_CATEGORIES
from inference.study.options import Under
from inference.study.sections import Hypothesis
from inference.study.source import as_list
from inference.study.study import Study

FULL = Hypothesis.model_construct()


def hypothesis_of(study: Study, under: Under) -> Hypothesis:
    if not isinstance(under, str):
        return FULL.model_copy(update={"fix": dict(under)})
    return FULL if under == "full" else study.hypotheses[under]


def name_of(under: Under) -> str:
    return under if isinstance(under, str) else ", ".join(f"{k}={v:.12g}" for k, v in under.items())


@contextmanager
def located(study: Study, *path: str) -> Iterator[None]:
    """Places a formula's error at the key that holds the formula."""
    try:
        yield
    except FormulaError as error:
        raise InvalidStudy(study.problem(path, error.cause, error.remedy)) from None


def place_of(study: Study, under: Under, section: str, name: str) -> tuple[str, ...]:
    """The key, as the user wrote it, that gives this line under this hypothesis."""
    own = getattr(hypothesis_of(study, under), section)
    for path, keys in ((("hypotheses", str(under), section), own), ((section,), getattr(study, section))):
        for key in (name,) if name in keys else keys:
            if name in (study.data.aliases.get(one, one) for one in (key, *observables(key))):
                return (*path, key)
    return (section,)


def section_of(study: Study, under: Under, section: str) -> dict[str, Node]:
    aliases = study.data.aliases
    layers = (getattr(study, section), getattr(hypothesis_of(study, under), section))
    written = {aliases.get(key, key): text for layer in layers for key, text in layer.items()}
    trees = {}
    for key, text in written.items():
        if text == "remove":
            continue
        with located(study, *place_of(study, under, section, key)):
            parts = {key: parse(text)}
            if len(observables(key)) > 1:
                defined = {**study.define, **hypothesis_of(study, under).define}
                parts = lines_of(key, parts[key], {n: parse(t) for n, t in defined.items() if t != "remove"})
            for name, node in ((aliases.get(one, one), node) for one, node in parts.items()):
                trees[name] = canonical(node, study, "" if section == "define" else name)
    return trees


def build_model(study: Study, under: Under = "full") -> Model:
    hypothesis = hypothesis_of(study, under)
    lines = section_of(study, under, "model")
    layout = make_layout(study, [name for name in lines if name in study.parameters])
    lower, upper = limits(study, under, layout)
    start = layout.spread(study, "start")
    theta = example_theta(lower, upper, start, layout)

    compiler, written, rows = with_definitions(study, under, layout, lines, theta)

    def at_line(name: str) -> AbstractContextManager[None]:
        return located(study, *place_of(study, under, "model", name))

    cycles = line_cycles(written, lines, rows)
    looped = [[name for name in cycle if name in lines] for cycle in cycles]
    lines = {name: lines[name] for name in in_order(study, under, lines, written, looped)}
    data: dict[str, Array] = {}
    for name in (name for cycle in looped for name in cycle if name not in study.parameters):
        with at_line(name):
            data[name] = series_values(study, name, rows)
    # Each line is settled before those that read it, since planned data take their shape from it.
    compiler = replace(compiler, examples={**compiler.examples, **data})
    as_written = dict(lines)
    for name in lines:
        with at_line(name):
            lines[name], compiler = settled(name, lines[name], compiler, theta, data)

    series: dict[str, Series] = {}
    for cycle, own in zip(cycles, looped, strict=True):
        with at_line(own[0]):
            members = {
                name: with_lengths(tree, rows) for name, tree in (written | lines).items() if name in cycle
            }
            series |= dict.fromkeys(own, Series.of(members, lines))
    compiled = compiler.formulas(lines, at_line)
    scope = compiled.scope(np, theta, data)
    for name, root in compiled.program.roots.items():
        with at_line(name):
            as_distribution(name, lines[name], scope.evaluate(root))

    with located(study, "priors"):
        priors = with_elements_joined(section_of(study, under, "priors"), layout)

    return Model(
        name=name_of(under),
        compiler=compiler,
        lines=lines,
        formulas=compiled,
        data=data,
        planned=bool(lines.keys() - study.data.values.keys() - study.parameters.keys() - study.data.hidden),
        lower=lower,
        upper=upper,
        start=start,
        dropped=without_effect(lines, compiler, lower, upper),
        priors=priors,
        odds=hypothesis.odds,
        series=series,
        flag_columns=flag_columns(as_written, compiler),
    )


def with_definitions(
    study: Study, under: Under, layout: Layout, lines: dict[str, Node], theta: Floats
) -> tuple[Compiler, dict[str, Node], dict[str, int]]:
    """A compiler that knows the parameters and definitions, but no observations yet; the definitions with
    their cycles still in them; and the lines' `row_counts`.
    """
    formulas = {n: canonical(f, study) for n, f in study.data.formulas.items() if n not in lines}
    follow_toys = {n: f for n, f in formulas.items() if set(reachable(f, formulas)) & set(lines)}
    written = {**follow_toys, **section_of(study, under, "define")}
    rows = row_counts(study, layout, lines, written)
    with located(study, "define"):
        definitions, recurrences = without_cycles(written, lines, rows)
    parameters = {block.name: block.of(theta) for block in layout.blocks}
    compiler = Compiler(study, layout, definitions, parameters, {}, recurrences)
    if study.ode is not None:
        compiler = with_states(compiler, lines, theta, widest_limits(study, layout), partial(located, study))
        written = {**compiler.definitions, **written}
    return compiler, written, rows


def settled(
    name: str, node: Node, compiler: Compiler, theta: Floats, data: dict[str, Array]
) -> tuple[Node, Compiler]:
    """A line in its final form, and the compiler that knows its observations, which join `data`."""
    study = compiler.study
    if name in study.parameters:
        return allowing_no_spread(within_limits(name, node, compiler, theta, data)), compiler
    if name not in data:
        data[name] = observation(name, node, compiler, theta, data)
    if (weights := name + ROW_WEIGHTS) in study.data.values:
        data[weights] = study.data.values[weights]
    if name in study.data.expected and isinstance(node, Call) and node.function == "poisson":
        # Expected counts are not whole.
        node = replace(node, function="continuous_poisson")
    if name in study.data.values:
        node = on_turn_of(name, data[name], node, compiler.definitions)
    node = with_flags_as_data(name, node, compiler, data)
    is_extended = isinstance(node, Call) and node.function == "extended"
    source = name if is_extended else ragged_source(node, compiler.ragged, compiler.definitions)
    ragged = {**compiler.ragged, name: source} if source else compiler.ragged
    return node, replace(compiler, examples={**compiler.examples, **data}, ragged=ragged)


def limits(study: Study, under: Under, layout: Layout) -> tuple[Floats, Floats]:
    fixed = layout.spread(study, "fixed")
    lower, upper = (np.where(np.isnan(fixed), layout.spread(study, end), fixed) for end in ("min", "max"))
    hypothesis = hypothesis_of(study, under)
    for name, (low, high) in {**hypothesis.range, **{n: (v, v) for n, v in hypothesis.fix.items()}}.items():
        place = ("hypotheses", under) if isinstance(under, str) else ("outputs",)
        if name not in layout.positions:
            remedy = nearest(name, layout.positions)
            raise InvalidStudy(study.problem(place, f"There is no parameter `{name}`.", remedy))
        where = layout.positions[name]
        if where[0] >= layout.ordinary:
            cause = f"`{name}` is latent, so a hypothesis cannot fix or limit it."
            raise InvalidStudy(study.problem(place, cause, "Fix the parameters of its line in `model`."))
        declared = study.parameters[layout.block_of(where[0]).name]
        lower[where], upper[where] = max(low, declared.min), min(high, declared.max)
    return np.where(layout.integer, np.ceil(lower), lower), np.where(layout.integer, np.floor(upper), upper)


def widest_limits(study: Study, layout: Layout) -> tuple[Floats, Floats]:
    """With the values that any hypothesis or truth gives a fixed parameter, since they may share a model."""
    lower, upper = limits(study, "full", layout)
    settings: list[Any] = [each for one in study.hypotheses.values() for each in (one.fix, one.range)]
    for options in study.outputs.values():
        for key in (*options.hypothesis_keys, "truth", "asimov"):
            settings += as_list(getattr(options, key, None))
        if solve := getattr(options, "solve", None):
            settings.append({solve.path.removeprefix("truth."): solve.between})
    for name, values in (item for each in settings if isinstance(each, Mapping) for item in each.items()):
        if name in layout.positions and not isinstance(values, str):
            where = layout.positions[name]
            declared = study.parameters[layout.block_of(where[0]).name]
            lower[where] = np.minimum(lower[where], max(np.min(values), declared.min))
            upper[where] = np.maximum(upper[where], min(np.max(values), declared.max))
    return lower, upper


def row_counts(
    study: Study, layout: Layout, lines: Mapping[str, Node], definitions: Mapping[str, Node]
) -> dict[str, int]:
    """Of each line that is a vector. A planned one without a number has those of a column that it reads."""
    known = {name: len(values) for name, values in study.data.values.items() if values.ndim == 1}
    known |= {block.name: block.size for block in layout.blocks if block.size}
    known |= {name: count for name, count in study.data.planned.items() if count}
    for name in study.data.planned.keys() & lines.keys() - known.keys():
        if read := [known[n] for n in reachable(lines[name], definitions) if n in known]:
            known[name] = max(read)
    return {name: known[name] for name in lines if name in known}


def series_values(study: Study, name: str, rows: Mapping[str, int]) -> Array:
    if name not in rows or (name in study.data.values and study.data.values[name].dtype.kind != "f"):
        remedy = f"Give a column of numbers, or the rows to plan for, as in `{name}: {{planned: 100}}`."
        raise FormulaError(f"`{name}` reads itself through `lag`, so it needs a number in each row.", remedy)
    return study.data.values[name] if name in study.data.values else np.ones(rows[name])


def in_order(
    study: Study,
    under: Under,
    lines: Mapping[str, Node],
    defined: Mapping[str, Node],
    looped: list[list[str]],
) -> list[str]:
    """The lines of one of the `looped` cycles are drawn together, after all else that any of them reads."""
    now = {name: in_same_row(tree) for name, tree in {**defined, **lines}.items()} if looped else {}

    def read_by(name: str) -> list[str]:
        # A line may ask for its own length, and a density is written in its own name.
        cycle = next((cycle for cycle in looped if name in cycle), [name])
        read = [other for each in cycle for other in reachable(lines[each], defined) if other not in cycle]
        read += reachable(now[name], {n: now[n] for n in defined}) if len(cycle) > 1 else []
        return [other for other in read if other in lines and other != name]

    try:
        return list(TopologicalSorter({name: read_by(name) for name in lines}).static_order())
    except CycleError as error:
        cycle = error.args[1]
        cause = f"The lines of {' and '.join(f'`{name}`' for name in cycle[1:])} read each other."
        remedy = "Give each observed name a distribution that reads only earlier ones."
        raise InvalidStudy(study.problem(place_of(study, under, "model", cycle[0]), cause, remedy)) from None


def distribution_of(
    name: str, node: Node, compiler: Compiler, theta: Floats, data: Mapping[str, Array]
) -> Distribution:
    return as_distribution(name, node, compiler.formulas({name: node}).evaluate(np, theta, data)[name])


def as_distribution(name: str, node: Node, value: object) -> Distribution:
    if not isinstance(value, Distribution):
        raise FormulaError(
            f"The line of `{name}` is `{unparse(node)}`, which is not a distribution.",
            "Say how the data scatter, as in `normal(mean, sigma)` or `poisson(mean)`.",
        )
    return value


def observation(name: str, node: Node, compiler: Compiler, theta: Floats, data: Mapping[str, Array]) -> Array:
    """The observed values, or ones of the planned shape."""
    given = compiler.study.data
    if name in given.values:
        if given.values[name].dtype.kind != "f":
            raise FormulaError(
                f"`{name}` is text, so it cannot have a distribution.",
                f'Model a formula of it, such as `{name} == "yes"`, given a name under `data`. For '
                "`bernoulli` or `ordered_logistic`, list its labels in order in its table's `levels`.",
            )
        line = resolved(node, compiler.definitions)
        if name in given.numbers and not (isinstance(line, Call) and line.function in OF_CATEGORIES):
            raise FormulaError(
                f"`{name}` has `levels` and another line that counts them, but this one takes its numbers.",
                "Give it the same kind of distribution under every hypothesis.",
            )
        is_extended = isinstance(node, Call) and node.function == "extended"
        if given.values[name].size:
            return np.atleast_1d(given.values[name]) if is_extended else given.values[name]
        if is_extended or ragged_source(node, compiler.ragged, compiler.definitions):
            # As in a toy with no events: one row of padding.
            return np.full(1, np.nan)
        raise FormulaError(
            f"`{name}` holds no values, which only the events of an `extended` line may.",
            "Give some, loosen `where`, or write `planned` for data not yet observed.",
        )
    rows = given.planned.get(name)
    if isinstance(node, Call) and node.function == "extended":
        if rows is not None:
            raise FormulaError("`extended` draws the number of events.", f"Write `{name}: planned`.")
        return np.ones(1)
    if rows is not None:
        compiler = replace(compiler, examples={**compiler.examples, name: np.ones(rows)})
    distribution = distribution_of(name, node, compiler, theta, {**data, name: np.ones(rows or 1)})
    shape = distribution.shape
    by_row = len(shape) > distribution.event_ndim and shape[0] == rows
    return np.ones(
        shape if rows is None or by_row else (rows, *shape[len(shape) - distribution.event_ndim :])
    )


def within_limits(
    name: str, node: Node, compiler: Compiler, theta: Floats, data: Mapping[str, Array]
) -> Node:
    """A latent parameter's distribution, cut to the parameter's limits."""
    declared = compiler.study.parameters[name]
    distribution = distribution_of(name, node, compiler, theta, data)
    refuse_spike(name, distribution)
    low, high = distribution.support()
    if np.all(low >= declared.min) and np.all(high <= declared.max):
        return node
    return Call("truncated", (node, Number(declared.min), Number(declared.max)))


def limited(model: Model, lower: Floats, upper: Floats) -> Model:
    """The model within other limits, where other parameters may drop out."""
    theta = example_theta(lower, upper, model.start, model.layout)
    examples = {**model.compiler.examples, **{block.name: block.of(theta) for block in model.layout.blocks}}
    dropped = without_effect(model.lines, replace(model.compiler, examples=examples), lower, upper)
    return replace(model, lower=lower, upper=upper, dropped=dropped)


def fixing(model: Model, elements: Indices | Flags, values: Floats | float) -> Model:
    lower, upper = model.lower.copy(), model.upper.copy()
    lower[elements] = upper[elements] = values
    return limited(model, lower, upper)


def influence_of(compiler: Compiler, lower: Floats, upper: Floats) -> Influence:
    fixed = {block.name for block in compiler.layout.blocks if (lower == upper)[block.span].all()}
    parameters, is_zero = compiler.study.parameters, (lower == 0) & (upper == 0)
    plain = (b for b in compiler.layout.blocks if b.size and b.name not in fixed and not b.ordered)
    vectors = {block.name: is_zero[block.span] for block in plain if parameters[block.name].index is None}
    return Influence(compiler.known, set(compiler.examples) - fixed, vectors)


def without_effect(lines: Mapping[str, Node], compiler: Compiler, lower: Floats, upper: Floats) -> Flags:
    influence, layout = influence_of(compiler, lower, upper), compiler.layout
    live = set(lines).union(*map(influence.on, lines.values()))
    idle = influence.varying - {name.partition("[")[0] for name in live}
    dropped = layout.mask([block.name for block in layout.blocks if block.name in idle])
    if influence.vectors.keys() - live - idle:
        # Such a vector is read only element by element, and some of those may be in terms that vanish.
        nodes = (node for tree in (*lines.values(), *compiler.definitions.values()) for node in walk(tree))
        for name, place in filter(None, map(influence.element, nodes)):
            own = layout.positions[name][place]
            dropped[own] |= lower[own] < upper[own] and live.isdisjoint([name, f"{name}[{place}]"])
    return dropped
