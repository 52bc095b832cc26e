"""What a parameter with `terms` was lowered to, for the names, hypotheses and outputs that speak of terms."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

from inference.errors import FormulaError, nearest
from inference.formula.terms import GroupTerm, Term, Terms, parse_terms, parts, term_label
from inference.formula.tree import Index, Name, Node, Number
from inference.study.fields import Slip

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Derived:
    """A definition that is reported, element by element, in place of a parameter that only serves the fit."""

    # Its elements are named `parent[label]`.
    parent: str
    labels: Labels
    definition: str
    parameter: str

    def positions(self, name: str) -> list[int]:
        """The elements that a name stands for. `b[Days|Subject]` is the effect in every group."""
        parent, _, label = name.removesuffix("]").partition("[")
        if parent != self.parent or "|" not in label:
            return []
        return [i for i, own in enumerate(self.labels) if own == label or own.startswith(f"{label}=")]


@dataclass(frozen=True)
class Codes:
    """Generated data that hold each row's position among the `levels`: the labels of those columns."""

    columns: tuple[str, ...]
    levels: tuple[Labels, ...]


@dataclass
class Predictor:
    terms: Terms
    # The labels of the elements of each parameter that it made.
    labels: dict[str, Labels] = field(default_factory=dict)
    derived: list[Derived] = field(default_factory=list)
    codes: dict[str, Codes] = field(default_factory=dict)
    # By the labels of a term's variables and of its grouping: the elements that are 0 without it.
    elements: dict[tuple[frozenset[object], frozenset[object]], list[str]] = field(default_factory=dict)
    # For each coefficient that the design does not determine, a sentence that says why.
    aliased: dict[str, str] = field(default_factory=dict)
    # For `b.cor` and `b.partial`: what each element adds to the shape of an LKJ prior on its matrix.
    lkj_shapes: dict[str, list[float]] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """Of the vectors whose elements it labels."""
        return {*self.labels, *(derived.parent for derived in self.derived)}

    def held(self, term: Term, by: Term = ()) -> list[str]:
        """`a` stands for `factor(a)` too, and the reverse, unless the terms have both."""
        if found := self.elements.get(key_of(term, by)):
            return found
        every = chain(self.terms.fixed, *(group.effects.fixed for group in self.terms.groups))
        alike = (each for each in every if {v.node for v in each} == {v.node for v in term})
        return next(filter(None, (self.elements.get(key_of(each, by)) for each in alike)), [])

    def outermost(self, free: Container[str] | None = None) -> dict[str, list[str]]:
        """Of the terms with `free` elements, those that no other contains. A group term loses one effect."""
        every: list[tuple[Term, Term]] = [(term, ()) for term in self.terms.fixed if term]
        every += [(term, group.by) for group in self.terms.groups for term in group.effects.fixed]
        held = {each: [name for name in self.held(*each) if free is None or name in free] for each in every}
        present = [(parts(term), by) for term, by in every if held[term, by]]
        return {
            label_of(term, by): held[term, by]
            for term, by in every
            if held[term, by] and not any(by == among and parts(term) < other for other, among in present)
        }


def key_of(term: Term, by: Term) -> tuple[frozenset[object], frozenset[object]]:
    """What groups the rows is a factor, however it is written."""
    return parts(term), frozenset(variable.node for variable in by)


def label_of(term: Term, by: Term) -> str:
    return GroupTerm(Terms((term,)), by, True).label if by else term_label(term)


def labels_of(predictors: Mapping[str, Predictor]) -> dict[str, Labels]:
    return {name: labels for each in predictors.values() for name, labels in each.labels.items()}


def coded_labels(predictors: Mapping[str, Predictor]) -> dict[str, Codes]:
    return {name: codes for each in predictors.values() for name, codes in each.codes.items()}


def derived_of(predictors: Mapping[str, Predictor]) -> list[Derived]:
    return [derived for each in predictors.values() for derived in each.derived]


def element_of(predictors: Mapping[str, Predictor], name: str, label: str) -> Node:
    """The tree of `b["tension=M"]`."""
    vectors = [(name, labels_of(predictors).get(name, ()))]
    vectors += [(each.definition, each.labels) for each in derived_of(predictors) if each.parent == name]
    for vector, labels in vectors:
        if label in labels:
            return Index(Name(vector), (Number(float(labels.index(label))),))
    known = [each for _, labels in vectors for each in labels[:1000]]
    raise FormulaError(f"`{name}` has no element `{label}`.", nearest(label, known))


def droppable(predictors: Mapping[str, Predictor], free: Container[str]) -> dict[str, list[str]]:
    """The outermost terms, as `b[term]` where there are several predictors, each with its elements."""
    return {
        term if len(predictors) == 1 else f"{name}[{term}]": elements
        for name, predictor in predictors.items()
        for term, elements in predictor.outermost(free).items()
    }


def dropped_elements(predictors: Mapping[str, Predictor], written: Iterable[str]) -> dict[str, float]:
    """What `drop` fixes. `b[term]` says whose term is meant."""
    if not predictors:
        raise Slip("No parameter has `terms` to drop.", "Fix a parameter instead, as in `{s: 0}`.")
    fixed: dict[str, float] = {}
    for text in written:
        owned = re.fullmatch(r"(\w+)\[(.*)\]", text)
        owners, text = ([owned[1]], owned[2]) if owned and owned[1] in predictors else ([*predictors], text)
        try:
            terms = parse_terms(text)
        except FormulaError as error:
            raise Slip(error.cause, error.remedy) from None
        wanted: list[tuple[Term, Term]] = [((), ())] if terms.intercept else []
        wanted += [(() if parts(term) == {Name("Intercept")} else term, ()) for term in terms.fixed]
        wanted += [(term, group.by) for group in terms.groups for term in group.effects.fixed]
        for term, by in wanted:
            label = label_of(term, by)
            found = [name for name in owners if predictors[name].held(term, by)]
            if len(found) > 1:
                cause = f"Both `{found[0]}` and `{found[1]}` have the term `{label}`."
                raise Slip(cause, f'Say which is meant, as in `"{found[0]}[{label}]"`.')
            if not found:
                known = [term_label(each) for name in owners for each in predictors[name].terms.fixed]
                known += [term for name in owners for term in predictors[name].outermost()]
                raise Slip(f"There is no term `{label}` with a coefficient to drop.", nearest(label, known))
            fixed |= dict.fromkeys(predictors[found[0]].held(term, by), 0.0)
    return fixed
