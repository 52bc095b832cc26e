"""`b: {terms: …}` as ordinary parameters, definitions and lines.

Group effects are non-centred: effect k of each group is sd[k] * sum(L[k, j] * z[j]), where the z are latent
standard normal values, and L is the Cholesky factor of the effects' correlation matrix. L is made from the
partial correlations of a C-vine (Lewandowski, Kurowicka and Joe 2009), which may each be anything from -1
to 1. So a variance of zero, or a singular matrix, is a point on a limit like any other.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

from inference.errors import FormulaError, InvalidStudy
from inference.formula.terms import GroupTerm, Term, parse_terms, term_label
from inference.formula.tree import Call, Name, unparse
from inference.study.data.build import DataBuilder
from inference.study.extends import REMOVE
from inference.study.fields import Slip, text, tree
from inference.study.formulas import texts, written_terms
from inference.study.lowering.lowered import Lowered, Lowering
from inference.study.lowering.terms.design import Column, Design
from inference.study.predictors import Derived, Predictor, key_of
from inference.study.source import Source, mapping
from inference.study.validation import Unavailable

# Up to this many columns are a sum, which kernels fuse and cut into pieces. More compile sooner as a matrix.
MOST_SUMMED = 16
# The program grows with the cube of the number of correlated effects.
MOST_CORRELATED = 12
MOST_EFFECTS = 60
# Two forms of sqrt(1 - r^2) whose slope is finite at r = 1. The first keeps the likelihood smooth there, and
# changes a variance by under 1e-8 of itself. The second keeps the reported matrix valid to the last digit.
SMOOTH_COMPLEMENT, EXACT_COMPLEMENT = "sqrt(1 - 0.99999999 * {}^2)", "sqrt(max(1 - {}^2, 1e-100))"
SHAPING_KEYS = ("size", "index", "ordered", "integer")
MOST_NAMED = 5


def lower_terms(source: Source, read_data: Callable[[], DataBuilder]) -> Lowered:
    lowered, problems = Lowered(), []
    for name, written in written_terms(source).items():
        try:
            builder = read_data()
            inputs = (source.section("parameters")[name], *map(source.raw.get, ("model", "define")))
            inputs += (repr((builder.data.levels, builder.data.categories)), *builder.values.values())
            make = partial(lowered_predictor, name, written, builder)
            lowered.update(source.reuse(("terms", name), inputs, make))
        except Unavailable:
            problems += builder.entries.problems
        except (Slip, FormulaError) as error:
            cause = f"`parameters.{name}.terms`: {error.cause}"
            problems.append(source.problem(("parameters", name, "terms"), cause, error.remedy))
    if problems:
        raise InvalidStudy(*problems)
    call = re.compile(rf"(?<![\w.`])linear\s*\(\s*({'|'.join(map(re.escape, lowered.predictors))})\s*\)")
    sections = ("define", "model", "priors", "hypotheses", "outputs", "ode")
    used = {name for text in texts([*map(source.raw.get, sections)]) for name in call.findall(text)}
    for name in lowered.predictors.keys() - used:
        cause, remedy = (
            f"Nothing reads `linear({name})`.",
            f"Use it, as in `y: normal(linear({name}), sigma)`.",
        )
        raise InvalidStudy(source.problem(("parameters", name), cause, remedy))
    for section in sections:
        for key, value in source.section(section).items():
            changed = rewritten(value, section, lowered, call)
            if repr(changed) != repr(value):
                lowered.add(section, key, changed, (section, key))
    for key, value in source.section("priors").items():
        for name, prior in correlation_priors(key, value, lowered):
            lowered.add("priors", name, prior, ("priors", key))
    return lowered


def rewritten(value: Any, key: str, lowered: Lowered, call: re.Pattern[str]) -> Any:
    """With each `linear(b)` as the name of its definition, and the priors of a hypothesis lowered."""
    if isinstance(value, dict):
        found = {name: rewritten(item, name, lowered, call) for name, item in value.items()}
        for name, item in value.items() if key == "priors" else ():
            found.update(correlation_priors(name, item, lowered))
        return found
    if isinstance(value, list):
        return [rewritten(item, key, lowered, call) for item in value]
    # `of` holds names, and not formulas.
    return (
        call.sub(r"linear(\1)" if key == "of" else r"`linear(\1)`", value)
        if isinstance(value, str)
        else value
    )


def correlation_priors(key: str, written: Any, lowered: Lowered) -> Iterator[tuple[str, str]]:
    """The LKJ prior of a matrix is a product of those of its partial correlations, with other shapes."""
    name, _, part = key.rpartition(".")
    shapes = lowered.predictors[name].lkj_shapes if part == "cor" and name in lowered.predictors else {}
    if f"{name}.partial" not in shapes or not isinstance(written, str):
        return
    try:
        node = tree(written)
    except Slip:
        return
    if isinstance(node, Call) and node.function == "lkj" and len(node.arguments + node.keywords) == 1:
        eta = unparse(node.arguments[0] if node.arguments else node.keywords[0][1])
    elif node == Name("flat"):
        eta = "1"
    else:
        return
    yield from ((parameter, f"lkj(({eta}) + {added})") for parameter, added in shapes.items())


def lowered_predictor(name: str, written: Any, builder: DataBuilder) -> Lowered:
    keys = mapping(builder.source.section("parameters")[name])
    if clashing := [key for key in SHAPING_KEYS if key in keys]:
        raise Slip(f"The terms set the elements, so `{clashing[0]}` has no effect.", "Remove it.")
    terms = parse_terms(text(written)).with_intercept()
    maker = PredictorMaker(name, Design(name, builder), Predictor(terms))
    maker.design.check(list(dict.fromkeys(terms.variables)))
    summands = maker.coefficients(dict(keys))
    for group in terms.groups:
        summands += maker.group_effects(group)
    if not summands:
        raise Slip("No term is left.", "Add one, or keep the intercept.")
    return maker.finished(balanced_sum(summands))


@dataclass
class PredictorMaker:
    name: str
    design: Design
    predictor: Predictor
    lowered: Lowered = field(default_factory=Lowered)
    # The labels of `b.sd`, `b.cor` and `b.partial` so far, and the formula of each correlation in the last.
    scatter: dict[str, list[str]] = field(default_factory=dict)
    correlations: list[str] = field(default_factory=list)

    def add(self, section: str, name: str, value: Any) -> None:
        self.lowered.add(section, name, value, ("parameters", self.name, "terms"))

    def held_without(self, term: Term, by: Term, element: str) -> None:
        self.predictor.elements.setdefault(key_of(term, by), []).append(element)

    def coefficients(self, keys: dict[str, Any]) -> list[str]:
        """Declares `b`, and returns the summands of its part of the predictor."""
        name, columns = self.name, self.design.columns(self.predictor.terms.fixed)
        declared = {**keys, "size": len(columns)} if columns else REMOVE
        self.lowered.add("parameters", name, declared, ("parameters", name))
        if not columns:
            return []
        self.predictor.labels[name] = unique([column.label for column in columns])
        for column in columns:
            self.held_without(column.term, (), f"{name}[{column.label}]")
        self.note_aliasing(columns)
        if len(columns) <= MOST_SUMMED:
            return [column.times(f"{name}[{i}]") for i, column in enumerate(columns)]
        return [f"stack({', '.join(column.times() for column in columns)}) @ {name}"]

    def note_aliasing(self, columns: Sequence[Column]) -> None:
        sentences = []
        for column, others in self.design.aliased(columns):
            elements = [f"{self.name}[{each.label}]" for each in (column, *others)]
            shown = ", ".join(f"`{element}`" for element in elements[1 : MOST_NAMED + 1])
            more = f" and {len(others) - MOST_NAMED:,} more" if len(others) > MOST_NAMED else ""
            why = (
                f"is aliased: it is a combination of those of {shown}{more}"
                if others
                else "is 0 in every row"
            )
            sentences.append(f"The column of `{elements[0]}` {why}.")
            for element in elements:
                self.predictor.aliased.setdefault(element, sentences[-1])
        if sentences:
            more = f" So are {len(sentences) - MOST_NAMED:,} more." if len(sentences) > MOST_NAMED else ""
            remedy = "The data do not determine these coefficients: remove a term, or fix one at 0."
            self.lowered.notes.append(f"{' '.join(sentences[:MOST_NAMED])}{more} {remedy}")

    def element(self, part: str, label: str, columns: Sequence[Column], by: Term) -> str:
        """Adds an element to `b.sd`, `b.cor` or `b.partial`, and returns its formula."""
        (labels := self.scatter.setdefault(parameter := f"{self.name}.{part}", [])).append(label)
        for column in columns:
            self.held_without(column.term, by, f"{parameter}[{label}]")
        return f"{parameter}[{len(labels) - 1}]"

    def group_effects(self, group: GroupTerm) -> list[str]:
        """Declares the effects of one group term, and returns their summands."""
        name, by, predictor = self.name, term_label(group.by), self.predictor
        columns, (codes, levels) = self.design.columns(group.effects.fixed), self.design.coded(group.by)
        if len(levels) < 2:
            raise Slip(f"`{by}` has one label, so it makes no groups.", f"Remove `{group.label}`.")
        if len(columns) > (most := MOST_CORRELATED if group.is_correlated else MOST_EFFECTS):
            cause = f"`{group.label}` has {len(columns):,} effects for each group, and the limit is {most}."
            raise Slip(cause, "Write a factor's effects as `(1 | g/factor)`.")
        self.design.check_origins(group)
        first, summands = len(predictor.derived), []
        factor = cholesky_factor(len(columns), self.partial_correlations(group, columns), SMOOTH_COMPLEMENT)
        latents = [f"{name}.z{first + k + 1}" for k in range(len(columns))]
        for k, (column, latent, row) in enumerate(zip(columns, latents, factor, strict=True)):
            label, effect = f"{column.label}|{by}", f"{name}.u{first + k + 1}"
            sd = self.element("sd", label, [column], group.by)
            mixed = " + ".join(" * ".join([*entry, latents[j]]) for j, entry in row.items())
            self.add("parameters", latent, {"size": len(levels)})
            self.add("model", latent, "normal(0, 1)")
            self.add("define", effect, f"{sd} * ({mixed})")
            labels = predictor.labels[latent] = tuple(f"{label}={level}" for level in levels)
            predictor.derived.append(Derived(name, labels, effect, latent))
            summands.append(column.times(f"{effect}[{codes}]"))
        return summands

    def partial_correlations(self, group: GroupTerm, columns: Sequence[Column]) -> dict[tuple[int, int], str]:
        """Declares that of each pair of effects (j, k), given those before j. For j = 0 it is plain."""
        size, found = len(columns), {}
        for j, k in combinations(range(size), 2) if group.is_correlated else ():
            label = f"{columns[j].label}~{columns[k].label}|{term_label(group.by)}"
            part = "partial" if j else "cor"
            found[j, k] = self.element(part, label, [columns[j], columns[k]], group.by)
            self.predictor.lkj_shapes.setdefault(f"{self.name}.{part}", []).append((size - 2 - j) / 2)
        factor = cholesky_factor(size, found, EXACT_COMPLEMENT)
        for j, k in (pair for pair in found if pair[0]):
            self.correlations.append(" + ".join(" * ".join(factor[j][i] + factor[k][i]) for i in factor[j]))
        return found

    def finished(self, linear: str) -> Lowered:
        name, predictor = self.name, self.predictor
        self.add("define", f"linear({name})", linear)
        for parameter in sorted(self.scatter, key=lambda parameter: parameter != f"{name}.sd"):
            labels = predictor.labels[parameter] = unique(self.scatter[parameter])
            limits = {"min": 0} if parameter == f"{name}.sd" else {"min": -1, "max": 1}
            self.add("parameters", parameter, {"size": len(labels), **limits})
        if self.correlations:
            self.add("define", f"{name}.implied", f"[{', '.join(self.correlations)}]")
            labels = predictor.labels[f"{name}.partial"]
            predictor.derived.append(Derived(f"{name}.cor", labels, f"{name}.implied", f"{name}.partial"))
        for codes, values in self.design.arrays.items():
            self.add("data", codes, values)
        predictor.codes |= self.design.codes
        self.lowered.notes += self.design.notes
        self.lowered.predictors[name] = predictor
        return self.lowered


def cholesky_factor(
    size: int, partials: Mapping[tuple[int, int], str], complement: str
) -> list[dict[int, list[str]]]:
    """Row by row, each entry that is not 0, as the formulas whose product it is."""
    rows: list[dict[int, list[str]]] = [{} for _ in range(size)]
    # What the earlier entries of each row leave of its unit length.
    left: list[list[str]] = [[] for _ in range(size)]
    for (j, k), r in partials.items():
        rows[k][j], left[k] = [*left[k], r], [*left[k], complement.format(r)]
    return [{**row, k: left[k]} for k, row in enumerate(rows)]


def unique(labels: list[str]) -> tuple[str, ...]:
    seen: set[str] = set()
    for label in labels:
        if label in seen:
            remedy = "Keep one. A group term has an intercept unless it begins `0 +`, as in `(0 + x | g)`."
            raise Slip(f"The terms give `{label}` twice.", remedy)
        seen.add(label)
    return tuple(labels)


def balanced_sum(summands: Sequence[str]) -> str:
    """Long sums are bracketed, to stay within the limit on a formula's depth."""
    if len(summands) <= 2 * MOST_SUMMED:
        return " + ".join(summands)
    half = len(summands) // 2
    return f"({balanced_sum(summands[:half])}) + ({balanced_sum(summands[half:])})"


TERMS = Lowering(lambda source: bool(written_terms(source)), lambda source: (), lower_terms)
