"""The columns of a design matrix, each as a formula of the data, coded as R's `model.matrix` codes them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Floats
from inference.formula.functions import check_call
from inference.formula.scope import CONSTANTS, Scope
from inference.formula.terms import GroupTerm, Term, Variable, parts, term_label
from inference.formula.tree import PRECEDENCE, Call, Name, Node, Text, names, quoted, reachable, unparse, walk
from inference.study.data.build import DataBuilder
from inference.study.data.entries import substituted
from inference.study.data.levels import level_codes
from inference.study.fields import Slip, tree
from inference.study.predictors import Codes

MAX_COLUMNS = 3000
# Aliasing is sought in designs of up to this many values, which takes about a second.
LARGEST_SEARCHED = 10_000_000
# A column is aliased if those before it leave this share of its length. Rounding leaves about 1e-15.
ALIASED = 1e-11
# The most standard deviations that a correlated slope's covariate may lie from zero. The correlation is then
# within 1e-6 of 1, and the predictor's smoothing of that limit adds a hundredth of the slopes' variance.
FARTHEST = 1000


class Column(NamedTuple):
    label: str
    term: Term
    # The formulas whose product it is.
    factors: tuple[str, ...]

    def times(self, coefficient: str = "") -> str:
        return " * ".join(filter(None, (coefficient, *self.factors))) or "1"


@dataclass
class Design:
    """Makes the columns of one parameter's terms, and the codes of the labels that they read."""

    name: str
    builder: DataBuilder
    codes: dict[str, Codes] = field(default_factory=dict)
    arrays: dict[str, Floats] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def spelt(self, name: str) -> str:
        return self.builder.data.aliases.get(name, name)

    def is_drawn(self, name: str) -> bool:
        """Whether toys draw it anew."""
        data, lines = self.builder.data, self.builder.source.section("model")
        return not {*map(self.spelt, lines)}.isdisjoint(reachable(Name(self.spelt(name)), data.formulas))

    def check(self, variables: Sequence[Variable]) -> None:
        """Whether each is known, and has one finite value for each of the same rows."""
        data, entries, source = self.builder.data, self.builder.entries, self.builder.source
        lengths: dict[int, str] = {}
        for variable in variables:
            for call in (node for node in walk(variable.node) if isinstance(node, Call)):
                check_call(call, self.builder.functions)
            read = [self.spelt(name) for name in names(variable.node) if name not in CONSTANTS]
            for name in read:
                is_known = name in data.values or name in data.planned or entries.is_taken(name)
                if name in entries.failed or not is_known:
                    raise entries.unknown(name)
            if isinstance(variable.node, Name) and read[:1] and read[0] in source.section("parameters"):
                raise Slip(f"`{variable.label}` is a parameter.", "Each term gets its coefficient unasked.")
            if all(name in data.values for name in read):
                lengths.setdefault(len(self.values(variable)), variable.label)
            elif variable.is_factor:
                raise Slip(f"`{unparse(variable.node)}` has no labels yet.", "Name a column of the data.")
        if len(lengths) > 1:
            (a, first), (b, second), *_ = lengths.items()
            raise Slip(f"`{first}` has {a:,} values and `{second}` has {b:,}.", "Use columns of one table.")

    def values(self, variable: Variable) -> Any:
        values = self.builder.evaluate(self.builder.entries.resolved(variable.node))
        if values.ndim != 1:
            raise Slip(f"`{variable.label}` is not a column.", "Give it one value for each row.")
        if values.dtype.kind == "U" and not isinstance(variable.node, Name):
            raise Slip(f"`{variable.label}` is text.", "Name it under `data`, and use that name.")
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            place = self.builder.data.place(names(variable.node)[0], int(finite.argmin()))
            raise Slip(f"`{variable.label}` is not finite at {place}.", "Leave such rows out with `where`.")
        return values

    def check_origins(self, group: GroupTerm) -> None:
        """Whether the correlations of its slopes can be told from 1."""
        terms = group.effects.fixed if group.is_correlated and len(group.effects.fixed) > 1 else ()
        for variable in (variable for term in terms for variable in term):
            read = {self.spelt(name) for name in names(variable.node) if name not in CONSTANTS}
            if self.is_factor(variable) or not read <= self.builder.data.values.keys():
                continue
            if 0 < FARTHEST * (values := self.values(variable)).std() < abs(values.mean()):
                cause = f"`{variable.label}` is so far from 0 that the effects of `{group.label}` are alike."
                raise Slip(cause, f"Centre it, as in `I({unparse(variable.node)} - {values.mean():.10g})`.")

    def is_factor(self, variable: Variable) -> bool:
        data = self.builder.data
        name = self.spelt(variable.node.name) if isinstance(variable.node, Name) else ""
        is_text = name in data.values and data.values[name].dtype.kind == "U"
        return variable.is_factor or is_text or name in data.levels or name in data.categories

    def coded(self, term: Term) -> tuple[str, list[str]]:
        """The name of the codes of some columns' combined labels, and those labels."""
        columns = tuple(self.spelt(name) for variable in term for name in names(variable.node))
        if drawn := [name for name in columns if self.is_drawn(name)]:
            raise Slip(f"`{drawn[0]}` is observed, so toys would change its labels.", "Use constant labels.")
        name = next((name for name, codes in self.codes.items() if codes.columns == columns), None)
        if name is None:
            name = f"{self.name}.codes{len(self.codes) + 1}"
            levels, self.arrays[name] = level_codes(self.builder.data, columns)
            self.codes[name] = Codes(columns, levels)
        return name, [":".join(level) for level in self.codes[name].levels]

    def indicators(self, variable: Variable) -> list[tuple[str, str]]:
        """For each level of a factor, its label and the formula that is 1 in its rows."""
        data, (written,) = self.builder.data, names(variable.node)
        name = self.spelt(written)
        if self.is_drawn(name) and data.values[name].dtype.kind == "f":
            levels, codes = level_codes(data, (name,))
            firsts = self.builder.values[name][np.unique(codes, return_index=True)[1]].tolist()
            tests = [
                (label, f"{quoted(written)} == {unparse(Text(x)) if isinstance(x, str) else repr(x)}")
                for (label,), x in zip(levels, firsts, strict=True)
            ]
        else:
            coded, labels = self.coded((variable,))
            tests = [(label, f"{coded} == {code}") for code, label in enumerate(labels)]
        if len(tests) == 1:
            self.notes[f"`{written}` has the one label `{tests[0][0]}`, so it has no contrasts."] = None
        elif name in data.levels and data.levels[name][0] != tests[0][0]:
            absent = f"No row of `{written}` is `{data.levels[name][0]}`"
            self.notes[f"{absent}, so its reference is `{tests[0][0]}`."] = None
        return [(f"{written}={label}", f"({test})") for label, test in tests]

    def columns(self, terms: Sequence[Term]) -> list[Column]:
        """Treatment contrasts, by the rule of Chambers and Hastie (1992, section 2.4.1).

        A factor loses its reference level in a term if the rest of that term lies within an earlier one.
        With no intercept, the first factor keeps it.
        """
        found: list[Column] = []
        earlier: list[frozenset[Node]] = [frozenset()]
        spans_constant = () in terms
        for term in terms:
            choices, factors, whole = [], [v for v in term if self.is_factor(v)], 0
            for variable in term:
                if variable not in factors:
                    choices.append([(variable.label, formula_of(variable.node))])
                    continue
                rest = parts(term) - parts((variable,))
                is_contrast = spans_constant and any(rest <= other for other in earlier)
                choices.append(self.indicators(variable)[is_contrast:])
                spans_constant, whole = True, whole + (not is_contrast)
            if len(found) + math.prod(map(len, choices)) > MAX_COLUMNS:
                cause = f"With `{term_label(term)}` there are over {MAX_COLUMNS:,} coefficients."
                raise Slip(cause, "Make a factor of many labels a group term, as in `(1 | g)`.")
            # The first variable changes fastest.
            cells = [cell[::-1] for cell in product(*choices[::-1])]
            if whole == len(factors) > 1 and parts(term) - parts(tuple(factors)) in map(parts, terms):
                # All the cells of `a:b` add up to the intercept. R gives the last no coefficient.
                cells.pop()
            for cell in cells:
                label = ":".join(label for label, _ in cell) or "Intercept"
                found.append(Column(label, term, tuple(formula for _, formula in cell)))
            earlier.append(parts(term))
        return found

    def aliased(self, columns: Sequence[Column]) -> Iterator[tuple[Column, list[Column]]]:
        """Each column that is a combination of earlier ones, with those."""
        data = self.builder.data
        values = {**self.builder.values, **self.arrays}
        values |= {name: values[column] for name, column in data.aliases.items() if column in values}
        trees = {column: tree(column.times()) for column in columns}
        known = [column for column in columns if values.keys() >= set(names(trees[column]))]
        rows = max((np.size(values[name]) for column in known for name in names(trees[column])), default=0)
        if not 0 < rows * len(known) <= LARGEST_SEARCHED:
            return
        scope = Scope(np, values, functions=self.builder.functions)
        matrix = np.array([np.broadcast_to(scope.evaluate(trees[column]), rows) for column in known], float)
        for index, others in dependent_columns(matrix.T):
            yield known[index], [known[other] for other in others]


def formula_of(node: Node) -> str:
    """As a factor of a product."""
    return unparse(substituted(node, {name: Name(quoted(name)) for name in names(node)}), PRECEDENCE["^"])


def dependent_columns(matrix: Floats) -> Iterator[tuple[int, list[int]]]:
    """Each column in the span of the independent ones before it, with those of them that it needs."""
    lengths = np.linalg.norm(matrix, axis=0)
    triangle = np.asarray(np.linalg.qr(matrix / np.where(lengths > 0, lengths, 1), mode="r"))
    basis, kept = np.zeros((len(triangle), 0)), []
    for index, column in enumerate(triangle.T):
        left = column - basis @ (basis.T @ column)
        left -= basis @ (basis.T @ left)
        if (length := np.linalg.norm(left)) > ALIASED:
            basis = np.c_[basis, left / length]
            kept.append(index)
        else:
            weights = np.linalg.solve(basis.T @ triangle[:, kept], basis.T @ column)
            yield index, [other for other, weight in zip(kept, weights, strict=True) if abs(weight) > 1e-7]
