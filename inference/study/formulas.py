"""Every formula of a study outside `data`, and the names that they need from it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from inference.errors import FormulaError, InvalidStudy, Problem
from inference.formula.lags import is_lag
from inference.formula.observables import lines_of, observables
from inference.formula.recurrence import in_same_row
from inference.formula.terms import Terms, parse_terms
from inference.formula.tree import (
    Call,
    Index,
    Lambda,
    Name,
    Node,
    Number,
    Text,
    children,
    names,
    reachable,
    walk,
)
from inference.study.document import KeyPath
from inference.study.fields import Slip, formula_text, tree
from inference.study.limits import MAX_DEFINITION_DEPTH
from inference.study.ode import ode_formulas, state_names
from inference.study.source import Source, as_list, mapping
from inference.study.variants import Variants

Role = Literal["define", "model", "priors", "statistic", "check", "proposal", "number", "ode", "state"]
LINE_ROLES: tuple[Role, ...] = ("define", "model", "priors")
NAMED_STATISTICS = ("likelihood_ratio", "bayes_factor")
# The distributions whose values may be written as labels.
OF_CATEGORIES = ("categorical", "ordered_logistic", "bernoulli")
BARE_PRIORS = ("flat", "jeffreys", "log_uniform")


@dataclass(frozen=True)
class OutputKeys:
    """What the keys of outputs hold, over all kinds, for reading a study that is not yet validated."""

    references: tuple[str, ...]
    hypotheses: tuple[str, ...]
    formulas: Mapping[str, Role]
    # Each kind's own formula keys, and the words that may stand in place of a formula.
    by_kind: Mapping[str, tuple[Mapping[str, Role], tuple[str, ...]]]
    # The keys whose text is never a formula for a number.
    text: set[str]


@dataclass(frozen=True)
class Use:
    """One formula: where it is written, what it is for, and its tree."""

    path: KeyPath
    role: Role
    node: Node


@dataclass(frozen=True)
class Reading:
    """How names are read, which decides whether a column is taken as numbers or as text."""

    as_numbers: frozenset[str] = frozenset()
    as_text: frozenset[str] = frozenset()
    # As the `by=` of a lag.
    as_labels: frozenset[str] = frozenset()


@dataclass
class ParsedHypothesis:
    """The parsed `define`, `model` and `priors` of the study under one hypothesis."""

    lines: dict[Role, dict[str, Use]]
    # What each definition reads in the end, once those inside it are spelt out.
    leaves: dict[str, set[str]] = field(default_factory=dict)
    # The formulas that are evaluated by themselves, and so may not read the variable of an integral.
    roots: list[Use] = field(default_factory=list)

    def free(self, node: Node) -> set[str]:
        """The names that a formula reads, with definitions expanded and integration variables left out."""
        if isinstance(node, Name):
            return self.leaves.get(node.name, {node.name})
        found = set[str]().union(*map(self.free, children(node)))
        return found - {node.variable} if isinstance(node, Lambda) else found

    def distribution(self, name: str) -> str:
        """The outermost function of a line. Definitions may still form a cycle here."""
        node, left = self.lines["model"][name].node, dict(self.lines["define"])
        while isinstance(node, Name) and node.name in left:
            node = left.pop(node.name).node
        return node.function if isinstance(node, Call) else ""


@dataclass(frozen=True)
class ParsedFormulas:
    uses: list[Use]
    hypotheses: dict[str, ParsedHypothesis]
    # The names that must be data, if they are not parameters.
    wanted: frozenset[str]
    indexed: frozenset[str]
    # The names in any output's `of`, and those in any formula.
    asked: frozenset[str]
    named: frozenset[str]
    reading: Reading
    # Whether every formula could be read, so that what none of them names is really unused.
    complete: bool
    problems: list[Problem]
    # The names that `terms` read; those of them, or of an `index`, that group the rows; and each observed
    # name with a distribution of categories.
    in_terms: frozenset[str]
    grouping: frozenset[str]
    categorical: tuple[tuple[str, str], ...]

    @property
    def has_events(self) -> bool:
        """Whether a line is `extended`, so that data may have no rows. The model then checks which do."""
        return any(isinstance(use.node, Call) and use.node.function == "extended" for use in self.uses)

    @property
    def has_numbers_from_data(self) -> bool:
        return any(use.role == "number" and names(use.node) for use in self.uses)


def find_formulas(source: Source, variants: Variants, output_keys: OutputKeys) -> ParsedFormulas:
    uses: list[Use] = []
    unreadable: list[KeyPath] = []

    def read(path: KeyPath, role: Role, value: Any) -> Use:
        """A formula that cannot be read, or a bare prior such as `flat`, keeps its line but names nothing."""
        if not (role == "priors" and value in BARE_PRIORS):
            try:
                uses.append(Use(path, role, tree(formula_text(value))))
                return uses[-1]
            except Slip:
                unreadable.append(path)
        return Use(path, role, Number(0))

    def changed(
        base: Mapping[Role, dict[str, Use]], path: KeyPath, keys: Mapping[str, Any]
    ) -> ParsedHypothesis:
        lines = {role: dict(base.get(role, {})) for role in LINE_ROLES}
        for role in LINE_ROLES:
            for name, value in mapping(keys.get(role)).items():
                if value == "remove":
                    lines[role].pop(name, None)
                else:
                    lines[role][name] = read((*path, role, name), role, value)
        return ParsedHypothesis(lines)

    hypotheses = {"full": (full := changed({}, (), source.raw))}
    for name, (path, keys) in variants.hypotheses.items():
        if any(role in mapping(keys) for role in LINE_ROLES):
            hypotheses.setdefault(name, changed(full.lines, path, keys))
    problems = [problem for each in hypotheses.values() for problem in split_lines(each, source)]
    full.roots += [read(*formula) for formula in output_formulas(variants.outputs, output_keys)]
    equations = [read(path, "ode", text) for path, text in ode_formulas(source)]
    for hypothesis in hypotheses.values() if equations else ():
        add_states(hypothesis, state_names(source), equations)
    uses += number_formulas(source, variants, output_keys)
    problems += [problem for each in hypotheses.values() for problem in expand_definitions(each, source)]
    read_by_any = {name for use in uses for name in names(use.node)}
    of = texts([mapping(options).get("of") for options in variants.outputs.values()])
    asked = {name.partition("[")[0] for name in of}
    wanted = {name for use in uses if use.role == "number" for name in names(use.node)}
    for hypothesis in hypotheses.values():
        lines = hypothesis.lines["define"].items()
        alone = [use for name, use in lines if name in asked or name not in read_by_any]
        alone = [use for use in alone if hypothesis is full or use.path[0] != "define"]
        model, priors = hypothesis.lines["model"], hypothesis.lines["priors"]
        hypothesis.roots += [*alone, *model.values(), *priors.values()]
        wanted.update(model, *(hypothesis.free(use.node) for use in hypothesis.roots))
    indexed = set(texts([mapping(keys).get("index") for keys in source.section("parameters").values()]))
    indexed.update(texts(source.section("ode").get("by")))
    times = [Call("+", (use.node,)) for use in equations if use.path[-1] != "by"]
    terms = list(readable_terms(source))
    variables = [variable for each in terms for variable in each.variables]
    in_terms = {name for variable in variables for name in names(variable.node)}
    groups = (variable for each in terms for group in each.groups for variable in group.by)
    grouping = indexed.union(*(names(variable.node) for variable in groups))
    indexed.update(*(names(variable.node) for variable in variables if variable.is_factor))
    indexed.update(texts([mapping(options).get("cluster") for options in variants.outputs.values()]))
    modelled = [name for each in hypotheses.values() for name in each.lines["model"]]
    categorical = [
        (name, line)
        for each in hypotheses.values()
        for name in each.lines["model"]
        if (line := each.distribution(name)) in OF_CATEGORIES
    ]
    labelled = {name for name, line in categorical if line != "bernoulli"}
    observed: list[Node] = [Call("+", (Name(name),)) for name in modelled if name not in labelled]
    observed += [variable.node for variable in variables]
    reading = how_read([*(use.node for use in uses), *observed, *times])
    return ParsedFormulas(
        uses,
        hypotheses,
        frozenset(wanted | indexed | in_terms),
        frozenset(indexed),
        frozenset(asked),
        frozenset(read_by_any),
        reading,
        not unreadable,
        problems,
        frozenset(in_terms),
        frozenset(grouping),
        tuple(categorical),
    )


def split_lines(hypothesis: ParsedHypothesis, source: Source) -> Iterator[Problem]:
    """Gives each of a line's several observables a line of its own."""
    written, lines = hypothesis.lines["model"], dict[str, Use]()
    if all(len(observables(key)) == 1 for key in written):
        return
    definitions = {name: use.node for name, use in hypothesis.lines["define"].items()}
    for key, use in written.items():
        parts: Mapping[str, Node] = dict.fromkeys(observables(key), Number(0))
        try:
            parts = parts if use.node == Number(0) else lines_of(key, use.node, definitions)
        except FormulaError as error:
            raise InvalidStudy(source.problem(use.path, error.cause, error.remedy)) from None
        for name, node in parts.items():
            if name in lines and lines[name].path[:-1] == use.path[:-1]:
                yield source.problem(use.path, f"`{name}` has two lines.", "Keep one.")
            lines[name] = Use(use.path, use.role, node)
    hypothesis.lines["model"] = lines


def add_states(hypothesis: ParsedHypothesis, states: list[str], equations: list[Use]) -> None:
    """To the checks, a state is a definition that reads whatever its system does."""
    definitions = {name: use.node for name, use in hypothesis.lines["define"].items()}
    read = reachable(Call("ode", tuple(use.node for use in equations)), definitions)
    node = Call("ode", tuple(Name(name) for name in read if name not in definitions and name not in states))
    hypothesis.lines["define"].update({name: Use(("ode", "states", name), "state", node) for name in states})
    hypothesis.roots += equations


def written_terms(source: Source) -> dict[str, Any]:
    """The `terms` of each parameter that has them."""
    parameters = (source.written or source).section("parameters")
    return {name: keys["terms"] for name, keys in parameters.items() if "terms" in mapping(keys)}


def readable_terms(source: Source) -> Iterator[Terms]:
    for written in written_terms(source).values():
        with suppress(FormulaError):
            yield parse_terms(str(written))


def output_formulas(outputs: Mapping[str, Any], keys: OutputKeys) -> Iterator[tuple[KeyPath, Role, Any]]:
    for output, written in outputs.items():
        options = mapping(written)
        roles, keywords = keys.by_kind.get(str(options.get("kind")), (keys.formulas, ()))
        for key, role in roles.items():
            path, value = ("outputs", output, key), options.get(key)
            if role != "statistic":
                yield from (((*path, name), role, text) for name, text in mapping(value).items())
            elif value is not None and value not in keywords:
                yield path, role, value


def number_formulas(source: Source, variants: Variants, output_keys: OutputKeys) -> list[Use]:
    """The formulas that stand for numbers. Whoever evaluates one reports what is wrong with it."""
    values = [source.raw.get("seed")]
    for keys in source.section("parameters").values():
        values += [mapping(keys).get(key) for key in ("min", "max", "start", "fixed", "size")]
    for _, keys in variants.hypotheses.values():
        values += [mapping(keys).get(key) for key in ("fix", "range", "odds")]
    for options in variants.outputs.values():
        for key, value in mapping(options).items():
            if key in output_keys.hypotheses:
                values += [item for item in as_list(value) if isinstance(item, dict)]
            elif key not in output_keys.text:
                values += [{**value, "for": None} if isinstance(value, dict) else value]
    return [Use((), "number", node) for node in trees(text for text in texts(values) if text != "prior")]


def texts(value: Any) -> Iterator[str]:
    """Every string in a nested value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)


def trees(formulas: Iterable[str]) -> list[Node]:
    found = []
    for formula in formulas:
        with suppress(Slip):
            found.append(tree(formula))
    return found


def expand_definitions(hypothesis: ParsedHypothesis, source: Source) -> Iterator[Problem]:
    """Fills in `hypothesis.leaves`, and reports definitions that form a cycle or nest too deeply."""
    definitions = hypothesis.lines["define"]
    graph = {
        name: [n for n in names(in_same_row(use.node)) if n in definitions]
        for name, use in definitions.items()
    }
    order, cycles = topological_order(graph)
    for cycle in cycles:
        yield source.problem(
            definitions[cycle[0]].path,
            cycle_message(cycle),
            "Write one of them without the others, or read the row before with `lag`.",
        )
    depths: dict[str, int] = {}
    hypothesis.leaves.update({name: set() for name in definitions})
    for name in order:
        depths[name] = depth(definitions[name].node, depths)
        if depths[name] > MAX_DEFINITION_DEPTH:
            cause = (
                f"`{name}` is over {MAX_DEFINITION_DEPTH} operations deep, with the definitions inside it."
            )
            remedy = "Use vectors, `sum` or `cumsum`."
            raise InvalidStudy(source.problem(definitions[name].path, cause, remedy))
        hypothesis.leaves[name] = hypothesis.free(definitions[name].node)
    # Through `lag`, a definition may read a later one.
    is_growing = any(is_lag(node) for use in definitions.values() for node in walk(use.node))
    while is_growing:
        before = dict(hypothesis.leaves)
        hypothesis.leaves.update({name: hypothesis.free(definitions[name].node) for name in order})
        is_growing = before != hypothesis.leaves


def depth(node: Node, depths: Mapping[str, int]) -> int:
    if isinstance(node, Name):
        return 1 + depths.get(node.name, 0)
    return 1 + max((depth(child, depths) for child in children(node)), default=0)


def topological_order(graph: Mapping[str, Iterable[str]]) -> tuple[list[str], list[list[str]]]:
    """The names, each after those that it reads, and the cycles that had to be broken for that."""
    graph = dict(graph)
    cycles: list[list[str]] = []
    while len(cycles) < 10:
        try:
            return list(TopologicalSorter(graph).static_order()), cycles
        except CycleError as error:
            cycles.append(error.args[1][::-1])
            graph.update(dict.fromkeys(cycles[-1], ()))
    return [], cycles


def cycle_message(cycle: list[str]) -> str:
    """The cause of a problem, for a cycle of names."""
    if len(cycle) == 2:
        return f"`{cycle[0]}` is written in terms of itself."
    steps = [f"`{name}`" for name in cycle] if len(cycle) < 12 else [f"`{cycle[0]}`", f"`{cycle[1]}`", "…"]
    return f"These depend on each other in a cycle: {' -> '.join(steps)}."


def how_read(nodes: Iterable[Node]) -> Reading:
    """Which names are used as numbers and which as text. Counts, indices and `a == b` settle neither."""
    numbers, text, labels = set(), set(), set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        pending += (parts := children(node))
        read = {part.name for part in parts if isinstance(part, Name)}
        match node:
            case Call("==" | "!=") if any(isinstance(part, Text) for part in parts):
                text |= read
            case Call("==" | "!=") if not any(isinstance(part, Number) for part in parts):
                pass
            case Index() | Call("len"):
                pass
            case Call("lag", _, keywords):
                labels |= {part.name for key, part in keywords if key == "by" and isinstance(part, Name)}
                numbers |= {
                    part.name for part in parts if isinstance(part, Name) and ("by", part) not in keywords
                }
            case _:
                numbers |= read
    return Reading(frozenset(numbers), frozenset(text), frozenset(labels))
