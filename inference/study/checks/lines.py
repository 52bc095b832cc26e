"""Whether the lines of `model` and `priors`, and an output's formulas, are about the right things."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from inference.errors import Problem, nearest
from inference.formula.recurrence import in_same_row
from inference.formula.tree import Call, Lambda, Name, Node, children
from inference.study.data.data import Data
from inference.study.data.entries import Entries
from inference.study.formulas import (
    LINE_ROLES,
    ParsedHypothesis,
    Use,
    cycle_message,
    topological_order,
    trees,
)
from inference.study.source import Source, dotted, mapping
from inference.study.validation import Unavailable
from inference.study.variants import Variants


@dataclass(frozen=True)
class Lines:
    entries: Entries
    data: Data
    hypothesis: ParsedHypothesis

    @property
    def source(self) -> Source:
        return self.entries.source

    @property
    def parameters(self) -> Collection[str]:
        return self.source.section("parameters")

    def name(self, written: str) -> str:
        return self.data.aliases.get(written, written)

    @cached_property
    def observed(self) -> set[str]:
        return {self.name(key) for key in self.hypothesis.lines["model"] if key not in self.parameters}

    def reads(self, node: Node, part: Callable[[Node], Node] = lambda node: node) -> set[str]:
        """The names that a formula reads, through definitions and derived data. `len(x)` reads none."""
        observed, found, pending = self.observed, set(), list(value_names(part(node)))
        while pending:
            if (name := self.name(pending.pop())) in found:
                continue
            found.add(name)
            if name in self.hypothesis.lines["define"]:
                pending += value_names(part(self.hypothesis.lines["define"][name].node))
            elif name in self.data.formulas and name not in observed:
                pending += value_names(part(self.data.formulas[name]))
        return found

    def model(self, known: Collection[str]) -> Iterator[Problem]:
        yield from self.frozen_columns()
        seen: dict[tuple[str | int, ...], str] = {}
        for key, use in self.hypothesis.lines["model"].items():
            if key in self.hypothesis.lines["define"]:
                remedy = "Move it to `data` if it is a formula of data; only data and parameters have lines."
                yield self.source.problem(
                    use.path, f"`{key}` is a definition, so it cannot be observed.", remedy
                )
            elif key not in known:
                if not isinstance(slip := self.entries.unknown(key, tuple(self.parameters)), Unavailable):
                    yield self.source.problem(use.path, f"`{dotted(use.path)}`: {slip.cause}", slip.remedy)
            elif (other := seen.setdefault((*use.path[:-1], self.name(key)), key)) != key:
                yield self.source.problem(
                    use.path, f"`{key}` and `{other}` are the same data.", "Keep one line."
                )
            elif self.name(key) in self.reads(use.node, in_same_row) and not self.is_bound(key):
                remedy = (
                    "Write its errors in terms of the prediction, or give them as separate data. "
                    "In a series, `lag` reads the row before, and its first value must not read the series."
                )
                cause = f"The distribution of `{key}` depends on `{key}` itself, so it cannot be simulated."
                yield self.source.problem(use.path, cause, remedy)

    def frozen_columns(self) -> Iterator[Problem]:
        """A formula in a `table` is worked out once, so it cannot follow what toys draw."""
        for table, entry in self.source.section("data").items():
            for header, column in mapping(mapping(entry).get("table")).items():
                read = map(value_names, trees([column] if isinstance(column, str) else []))
                if drawn := [
                    name for name in sorted(set[str]().union(*read)) if f"{table}.{name}" in self.observed
                ]:
                    cause = f"Column `{header}` reads `{drawn[0]}`, which toys draw anew."
                    remedy = f"Give `{header}` an entry of its own under `data`, which then follows the toys."
                    yield self.source.problem(("data", table, "table", header), cause, remedy)

    def is_bound(self, key: str) -> bool:
        """Whether a line reads its own name only as the variable of an integral."""
        free = self.hypothesis.free(self.hypothesis.lines["model"][key].node)
        return not any(self.name(key) in self.reads(Name(name)) for name in free)

    def priors(self) -> Iterator[Problem]:
        priors, model = self.hypothesis.lines["priors"], self.hypothesis.lines["model"]
        for key, use in priors.items():
            if (name := key.partition("[")[0]) not in self.parameters:
                remedy = nearest(name, [other for other in self.parameters if other not in model])
                yield self.source.problem(use.path, f"`{name}` has a prior, but is not a parameter.", remedy)
            elif name in model and len(model[name].path) <= len(use.path):
                cause = f"`{name}` has a line in `model`, which already serves as its prior."
                yield self.source.problem(use.path, cause, "Keep one of the two.")
        graph = {name: self.reads(use.node) & priors.keys() for name, use in priors.items()}
        for cycle in topological_order(graph)[1]:
            remedy = "A prior may use other parameters, and its own name only inside `density`."
            yield self.source.problem(priors[cycle[0]].path, f"Priors: {cycle_message(cycle)}", remedy)

    def planned(self) -> Iterator[Problem]:
        for name in self.data.planned.keys() - self.observed - self.data.hidden:
            cause = f"`{name}` is planned, but has no line in `model` to be drawn from."
            yield self.source.problem(("data", name), cause, "Add that line, or give it values.")

    def same_data(self, full: "Lines", path: tuple[str | int, ...]) -> Iterator[Problem]:
        for name in sorted(self.observed ^ full.observed):
            cause = f"`{name}` has a line either under this hypothesis or in the study, but not in both."
            yield self.source.problem(
                (*path, "model"), cause, "All hypotheses must model the same observed data."
            )

    def statistic(self, use: Use, known: Collection[str]) -> Iterator[Problem]:
        read, written = self.reads(use.node), self.source.section("parameters")
        free = sorted(name for name in read & set(written) if mapping(written[name]).get("fixed") is None)
        is_known = self.hypothesis.free(use.node) | self.observed <= {*known, "pi", "inf"}
        if free:
            cause = f"`{dotted(use.path)}` depends on the parameter `{free[0]}`."
            yield self.source.problem(use.path, cause, "Write it as a formula of the data alone.")
        elif not read & self.observed and is_known:
            cause = f"`{dotted(use.path)}` reads no observed data, so it is the same in every toy."
            yield self.source.problem(
                use.path, cause, f"Use a name with a line in `model`. {nearest('', self.observed)}"
            )


def value_names(node: Node) -> set[str]:
    match node:
        case Name(name):
            return {name}
        case Call("len"):
            return set()
        case Call("density", (_, *limits), keywords):
            # Its shape is written in the line's own name, which is no cycle.
            return set[str]().union(*map(value_names, (*limits, *dict(keywords).values())))
        case Lambda(variable, body):
            return value_names(body) - {variable}
    return set[str]().union(*map(value_names, children(node)))


def removals(source: Source, variants: Variants) -> Iterator[Problem]:
    for path, keys in variants.hypotheses.values():
        for role in LINE_ROLES:
            for name, value in mapping(mapping(keys).get(role)).items():
                if value == "remove" and name not in source.section(role):
                    remedy = nearest(name, source.section(role)) or "Delete this line."
                    yield source.problem(
                        (*path, role, name), f"There is no `{role}.{name}` to remove.", remedy
                    )
