"""Whether the values given to parameters are ones that they can take."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, pairwise

from inference.errors import Problem, nearest
from inference.study.data.data import Data
from inference.study.data.entries import Entries
from inference.study.document import KeyPath
from inference.study.fields import Slip
from inference.study.formulas import ParsedFormulas
from inference.study.limits import MAX_ALL_ELEMENTS, MAX_ELEMENTS
from inference.study.predictors import Predictor, derived_of, dropped_elements, labels_of
from inference.study.sections import Hypothesis, Parameter
from inference.study.source import Source, as_list, dotted
from inference.study.validation import Unavailable


@dataclass(frozen=True)
class Values:
    source: Source
    data: Data
    # Those whose every key could be read.
    parameters: Mapping[str, Parameter]
    predictors: Mapping[str, Predictor] = field(default_factory=dict)

    @cached_property
    def groups(self) -> dict[str, frozenset[str]]:
        """The labels of each parameter that has an `index`, or that `terms` made."""

        def labels(column: str) -> frozenset[str]:
            return frozenset(self.data.labels(column).tolist())

        groups = {name: frozenset(labels) for name, labels in labels_of(self.predictors).items()}
        for name, parameter in self.parameters.items():
            column = parameter.index or ""
            values = self.data.values.get(self.data.aliases.get(column, column))
            if values is not None and values.ndim == 1:
                groups[name] = self.source.reuse(("groups", name), (values,), partial(labels, column))
        return groups

    def problem(self, path: KeyPath, cause: str, remedy: str) -> Problem:
        return self.source.problem(path, f"`{dotted(path)}`: {cause}", remedy)

    def declarations(self, entries: Entries) -> Iterator[Problem]:
        for name, parameter in self.parameters.items():
            path = ("parameters", name)
            low, high = parameter.min, parameter.max
            if not low < high:
                remedy = "To hold it at a value, use `fixed`." if low == high else "Exchange or correct them."
                yield self.problem(path, f"`min`, {low:g}, is not below `max`, {high:g}.", remedy)
                continue
            if parameter.integer and math.isfinite(high - low) and math.ceil(low) > math.floor(high):
                yield self.problem(
                    path, f"No whole number lies from {low:g} to {high:g}.", "Widen the limits."
                )
            if parameter.index is not None:
                yield from self.index(name, parameter.index, entries)
            elif parameter.ordered and parameter.size is None:
                yield self.problem(
                    (*path, "ordered"), "Only a vector can be ordered.", "Add `size` or `index`."
                )
            for key, given in (("start", parameter.start), ("fixed", parameter.fixed)):
                if given is not None:
                    yield from islice(self.elements(name, given, (*path, key)), 1)
        if (count := sum(self.size(name) or 1 for name in self.parameters)) > MAX_ALL_ELEMENTS:
            cause = f"There are {count:,} elements in all, and the limit is {MAX_ALL_ELEMENTS:,}."
            yield self.problem(("parameters",), cause, "Use fewer or shorter vectors.")

    def index(self, name: str, column: str, entries: Entries) -> Iterator[Problem]:
        path = ("parameters", name, "index")
        values = self.data.values.get(self.data.aliases.get(column, column))
        if self.parameters[name].size is not None:
            yield self.problem(path, "`index` sets the size, so `size` has no effect.", "Remove one of them.")
        if values is None and (column in self.data.planned or column in self.data.formulas):
            yield self.problem(path, f"`{column}` has no values yet.", "Name a column of labels.")
        elif values is None:
            slip = entries.unknown(column)
            if not isinstance(slip, Unavailable) and column not in self.data.aliases:
                yield self.problem(path, slip.cause, slip.remedy)
        elif values.ndim != 1:
            yield self.problem(path, f"`{column}` is not a column.", "Name data with one label for each row.")
        elif len(self.groups[name]) > MAX_ELEMENTS:
            yield self.problem(path, f"`{column}` has over {MAX_ELEMENTS:,} labels.", "Use fewer groups.")

    def size(self, name: str) -> int | None:
        return len(self.groups[name]) if name in self.groups else self.parameters[name].size

    def elements(self, name: str, given: float | list[float], path: KeyPath) -> Iterator[Problem]:
        parameter, size = self.parameters[name], self.size(name)
        if isinstance(given, list) and len(given) != size and (size or parameter.index is None):
            wanted = f"has {size:,} elements" if size else "is a single number"
            remedy = "Give one value, or one for each element of a parameter with `size` or `index`."
            yield self.problem(path, f"This lists {len(given):,} values, but `{name}` {wanted}.", remedy)
        values = [value for value in as_list(given) if value is not None]
        if parameter.ordered and any(a > b for a, b in pairwise(values)):
            yield self.problem(
                path, f"`{name}` is ordered, but these values are not.", "List them from low to high."
            )
        yield from self.allowed(name, values, path)

    def named(self, name: str, path: KeyPath) -> Iterator[Problem]:
        """Checks that a name is that of a parameter, or of one of its elements."""
        whole, bracket, rest = name.partition("[")
        declared = self.source.section("parameters")
        if self.is_derived(name):
            remedy = "Name an element of its `sd` or `cor`."
            if whole.endswith(".cor"):
                remedy = f"Name the partial correlation, `{whole.removesuffix('cor')}partial[{rest}`."
            yield self.problem(path, f"`{name}` follows from other parameters.", remedy)
        elif whole not in declared:
            remedy = nearest(whole, declared) or "Declare it under `parameters`."
            if whole in self.source.section("define"):
                remedy = (
                    "It is a definition. Make it a parameter, and define one of the others in terms of it."
                )
            elif whole in self.source.section("data"):
                remedy = f"It is data: to vary it, use `sweep: {{data.{whole}: […]}}`."
            yield self.problem(path, f"`{whole}` is not a parameter.", remedy)
        elif bracket and whole in self.parameters:
            label, size = rest[:-1] if rest.endswith("]") else "?", self.size(whole)
            if whole in self.groups:
                if label not in self.groups[whole]:
                    known = [f"{whole}[{other}]" for other in sorted(self.groups[whole])[:2000]]
                    yield self.problem(path, f"`{whole}` has no element `{label}`.", nearest(name, known))
            elif size is None and self.parameters[whole].index is None:
                yield self.problem(
                    path, f"`{whole}` is a single number, with no elements.", f"Write `{whole}`."
                )
            elif size and not (
                label.isdecimal() and len(label) < 9 and str(int(label)) == label and int(label) < size
            ):
                remedy = f"Its elements run from `{whole}[0]` to `{whole}[{size - 1}]`."
                yield self.problem(path, f"There is no element `{name}`.", remedy)

    def is_derived(self, name: str) -> bool:
        return any(derived.positions(name) for derived in derived_of(self.predictors))

    def element_priors(self, formulas: ParsedFormulas) -> Iterator[Problem]:
        for hypothesis in formulas.hypotheses.values():
            for name, use in hypothesis.lines["priors"].items():
                yield from self.named(name, use.path) if "[" in name else ()

    def with_terms_dropped(self, hypothesis: Hypothesis) -> Hypothesis:
        if hypothesis.drop is None:
            return hypothesis
        fixed = dropped_elements(self.predictors, hypothesis.drop)
        if both := fixed.keys() & {*hypothesis.fix, *hypothesis.range}:
            raise Slip(f"This holds `{min(both)}` at 0, which is also given a value.", "Remove one of them.")
        return hypothesis.model_copy(update={"fix": {**hypothesis.fix, **fixed}})

    def allowed(self, name: str, values: Sequence[float], path: KeyPath) -> Iterator[Problem]:
        """Checks values against a parameter's limits, and reports the first that fails."""
        if (parameter := self.parameters.get(name.partition("[")[0])) is None:
            return
        for value in values:
            if not parameter.min <= value <= parameter.max:
                limits = f"{parameter.min:.12g} to {parameter.max:.12g}"
                cause = f"{value:.12g} is outside the limits of `{name}`, {limits}."
                yield self.problem(path, cause, "Give a value within them, or change `min` and `max`.")
                return
            if parameter.integer and value % 1 and "range" not in path[2:] and "between" not in path[2:]:
                yield self.problem(
                    path, f"`{name}` takes whole values, not {value:.12g}.", "Give a whole number."
                )
                return

    def fixes(self, fixed: Mapping[str, float], path: KeyPath) -> Iterator[Problem]:
        for name, value in fixed.items():
            yield from self.named(name, (*path, name))
            yield from self.allowed(name, [value], (*path, name))

    def hypothesis(self, hypothesis: Hypothesis, path: KeyPath) -> Iterator[Problem]:
        yield from self.fixes(hypothesis.fix, (*path, "fix"))
        try:
            self.with_terms_dropped(hypothesis)
        except Slip as slip:
            yield self.problem((*path, "drop"), slip.cause, slip.remedy)
        for name, ends in hypothesis.range.items():
            place = (*path, "range", name)
            yield from self.named(name, place)
            yield from self.allowed(name, [end for end in ends if math.isfinite(end)], place)
            if name in hypothesis.fix:
                yield self.problem(
                    place, f"`{name}` is also fixed, so its range has no effect.", "Remove one of them."
                )
