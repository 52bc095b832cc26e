"""R's notation for the terms of a regression (Wilkinson and Rogers 1973), with lme4's group terms."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from inference.errors import FormulaError
from inference.formula.parser import MAX_DEPTH, MAX_LENGTH, TYPOGRAPHY, parse
from inference.formula.tree import WORD, Call, Name, Node, unparse

MAX_TERMS = 3000
TOKEN = re.compile(rf"""`(?:[^`]|``)+`|"[^"]*"|'[^']*'|{WORD}(?:\.\w+)*|[0-9][0-9.]*|\|\||\*\*|\S""")
POWERS = "Write the powers out, as in `x + I(x^2)`."
# What R has and `terms` has not, and what to write instead.
REMEDIES = {
    "~": "Give the right-hand side alone. The outcome is the name of a line in `model`.",
    ".": "Name each column.",
    "%": "Write `b:a` for `b %in% a`.",
    "offset": "Add it in the model line, as in `linear(b) + log(exposure)`.",
    "scale": "Write `I((x - mean(x)) / sd(x))`.",
    "relevel": "Put the reference first in the table's `levels`.",
    "Error": "Write a group term, such as `(1 | subject)`.",
    **dict.fromkeys(("poly", "ns", "bs", "s"), POWERS),
}


@dataclass(frozen=True)
class Variable:
    """A column, a formula of columns, or a column marked as a factor."""

    label: str
    node: Node
    is_factor: bool = False


# A product of variables, in the order written. The intercept is that of none.
Term: TypeAlias = tuple[Variable, ...]


@dataclass(frozen=True)
class GroupTerm:
    effects: "Terms"
    by: Term
    is_correlated: bool

    @property
    def label(self) -> str:
        effects = [term_label(term) for term in self.effects.fixed if term]
        effects = (["0"] if () not in self.effects.fixed else [] if effects else ["1"]) + effects
        return f"({' + '.join(effects)} {'|' if self.is_correlated else '||'} {term_label(self.by)})"


@dataclass(frozen=True)
class Terms:
    fixed: tuple[Term, ...] = ()
    groups: tuple[GroupTerm, ...] = ()
    # Whether `1`, or else `0` or `- 1`, is written.
    intercept: bool | None = None

    def with_intercept(self) -> "Terms":
        """With the intercept unless it is removed, and the lower orders first."""
        first: tuple[Term, ...] = () if self.intercept is False else ((),)
        return replace(self, fixed=(*first, *sorted(self.fixed, key=len)))

    @property
    def variables(self) -> Iterator[Variable]:
        """Those that group the rows count as factors."""
        yield from (variable for term in self.fixed for variable in term)
        for group in self.groups:
            yield from group.effects.variables
            yield from (replace(variable, is_factor=True) for variable in group.by)


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term) or "Intercept"


def parts(term: Term) -> frozenset[Node]:
    """What identifies a term: `a:b` is `b:a`, but `factor(a)` is not `a`."""
    return frozenset(Call("factor", (each.node,)) if each.is_factor else each.node for each in term)


def distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    found: dict[frozenset[Variable], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MAX_TERMS:
            raise FormulaError(f"There are over {MAX_TERMS:,} terms.", "Cross fewer variables.")
    return tuple(found.values())


@lru_cache(maxsize=256)
def parse_terms(text: str) -> Terms:
    """The terms as written, with no intercept implied."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The terms have over {MAX_LENGTH:,} characters.", "Use fewer.")
    parser = TermsParser(text)
    terms = parser.sum()
    parser.expect("")
    return terms


class TermsParser:
    """Recursive descent, from the loosest operator to the tightest: `+ -`, `* /`, `:`, `^`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(TOKEN.finditer(text.translate(TYPOGRAPHY)))
        self.position = self.depth = 0

    @property
    def next(self) -> str:
        return self.tokens[self.position][0] if self.position < len(self.tokens) else ""

    def accept(self, *wanted: str) -> str:
        found = self.next if self.next in wanted else ""
        self.position += bool(found)
        return found

    def expect(self, wanted: str) -> None:
        if self.next != wanted:
            raise self.unexpected(f"`{wanted}`" if wanted else "`+`")
        self.position += 1

    def unexpected(self, wanted: str) -> FormulaError:
        remedy = "Put arithmetic inside `I(…)`, and a name with spaces between backticks."
        if "|" in self.next:
            remedy = "Put a group term in brackets, as in `(1 | g)`."
        found = f"have `{self.next}`" if self.next else "end"
        cause = f"The terms `{self.text[:120]}` {found} where {wanted} should be."
        return FormulaError(cause, REMEDIES.get(self.next, remedy))

    def sum(self) -> Terms:
        total, sign = Terms(), self.accept("+", "-") or "+"
        while sign:
            constant = self.accept("0", "1")
            part = Terms(intercept=constant == "1") if constant else self.product()
            if sign == "+":
                groups = tuple(dict.fromkeys((*total.groups, *part.groups)))
                total = replace(total, fixed=distinct((*total.fixed, *part.fixed)), groups=groups)
            else:
                removed = set(map(parts, part.fixed))
                fixed = tuple(term for term in total.fixed if parts(term) not in removed)
                groups = tuple(group for group in total.groups if group not in part.groups)
                total = replace(total, fixed=fixed, groups=groups)
            if part.intercept is not None:
                total = replace(total, intercept=part.intercept == (sign == "+"))
            sign = self.accept("+", "-")
        return total

    def product(self) -> Terms:
        left = self.interaction()
        while sign := self.accept("*", "/"):
            right = self.interaction()
            if sign == "*":
                added = (*right.fixed, *crossed(left, right).fixed)
            else:
                added = crossed(replace(left, fixed=(sum(left.fixed, ()),)), right).fixed
            left = Terms(distinct((*left.fixed, *added)))
        return left

    def interaction(self) -> Terms:
        left = self.power()
        while self.accept(":"):
            left = crossed(left, self.power())
        return left

    def power(self) -> Terms:
        base = result = self.atom()
        if self.accept("^", "**"):
            if len(base.fixed) == 1:
                name = term_label(base.fixed[0])
                raise FormulaError(f"`^` crosses terms, so it leaves `{name}` as it is.", POWERS)
            if not re.fullmatch("[1-9][0-9]?", self.next):
                raise self.unexpected("a whole number")
            for _ in range(min(int(self.accept(self.next)), len(base.fixed)) - 1):
                result = crossed(result, base)
        return result

    def atom(self) -> Terms:
        if not self.accept("("):
            return Terms(((self.variable(),),))
        self.depth += 1
        if self.depth > MAX_DEPTH // 2:
            raise FormulaError("The terms have too many brackets within each other.", "Write them out.")
        inner = self.sum()
        if bar := self.accept("|", "||"):
            effects, by = inner.with_intercept(), self.product()
            columns = all(isinstance(variable.node, Name) for term in by.fixed for variable in term)
            if not effects.fixed or effects.groups or by.groups or not columns:
                remedy = "Write `(1 | g)`, `(x | g)`, `(x || g)` or `(1 | g/h)`, where g and h are columns."
                raise FormulaError(f"A group term in `{self.text[:120]}` cannot be read.", remedy)
            inner = Terms(groups=tuple(GroupTerm(effects, term, bar == "|") for term in by.fixed))
        self.expect(")")
        self.depth -= 1
        return inner

    def variable(self) -> Variable:
        if not re.match(rf"`.|{WORD}", name := self.next):
            raise self.unexpected("a column")
        start, end = self.tokens[self.position].span()
        self.position += 1
        if not self.accept("("):
            node = parse(self.text[start:end])
            return Variable(node.name if isinstance(node, Name) else name, node)
        if name in REMEDIES:
            raise FormulaError(f"`terms` has no `{name}(…)`.", REMEDIES[name])
        level = 1
        while level and self.next:
            level += {"(": 1, ")": -1}.get(self.accept(self.next), 0)
        match node := parse(self.text[start : self.tokens[self.position - 1].end()]):
            case Call("I", (inner,), ()):
                return Variable(unparse(node), inner)
            case Call("factor" | "as.factor" | "C", (Name(column),), ()):
                return Variable(f"factor({column})", Name(column), is_factor=True)
            case Call("factor" | "as.factor" | "C"):
                remedy = "Name a formula under `data`, and order labels with the table's `levels`."
                raise FormulaError(f"`{unparse(node)}` is not the factor of one column.", remedy)
        return Variable(unparse(node), node)


def crossed(left: Terms, right: Terms) -> Terms:
    if any(side.groups or side.intercept is not None for side in (left, right)):
        raise FormulaError("A group term, `0` or `1` cannot be part of an interaction.", "Join it with `+`.")
    return Terms(distinct(a + b for a in left.fixed for b in right.fixed))
