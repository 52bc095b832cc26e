"""Text to tree, by precedence climbing. Nothing in a formula is ever executed."""

import re
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple, TypeVar

from inference.errors import FormulaError
from inference.formula.tree import (
    PRECEDENCE,
    WORD,
    Call,
    Index,
    Lambda,
    Name,
    NewAxis,
    Node,
    Number,
    Slice,
    Text,
    children,
)

MAX_LENGTH = 100_000
MAX_DEPTH = 120

TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>{WORD}(?:\.{WORD})*)
      | (?P<quoted>`(?:[^`]|``)+`)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|[<>=!]=|[-+*/^@<>()\[\],:=])
      | (?P<end>\Z)
      | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
TYPOGRAPHY = str.maketrans("\u2212\u00d7\u201c\u201d\u2018\u2019", "-*\"\"''")
COMPARISON = PRECEDENCE["<"]
STRAY_REMEDIES = {
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`, or `gammaln(n + 1)` for the logarithm of a factorial.",
    "%": "Write a percentage as a fraction.",
    '"': "Close the quotation.",
    "'": "Close the quotation.",
}
T = TypeVar("T")


class Token(NamedTuple):
    kind: str
    text: str


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"A formula has over {MAX_LENGTH:,} characters.", "Put long lists in a data file.")
    parser = Parser(text)
    tree = parser.expression()
    parser.expect("")
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
    if level:
        raise too_deep()
    return tree


def too_deep() -> FormulaError:
    return FormulaError(f"A formula is over {MAX_DEPTH} operations deep.", "Name its parts under `define`.")


class Parser:
    def __init__(self, text: str) -> None:
        self.shown = text if len(text) <= 120 else text[:117] + "..."
        self.tokens = [self.token(match, text) for match in TOKEN.finditer(text.translate(TYPOGRAPHY))]
        self.position = 0
        self.depth = 0

    def token(self, match: re.Match[str], formula: str) -> Token:
        kind = match.lastgroup or "end"
        text = formula[slice(*match.span(kind))] if kind == "quoted" else match[kind]
        if kind == "stray":
            remedy = STRAY_REMEDIES.get(text, "Remove it.")
            raise FormulaError(f"`{text}` has no meaning in the formula `{self.shown}`.", remedy)
        if text in ("and", "or", "not"):
            kind = "symbol"
        return Token(kind, "^" if text == "**" else text)

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, text: str) -> bool:
        if found := self.next.text == text:
            self.position += 1
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`" if text else "an operator")

    def unexpected(self, wanted: str) -> FormulaError:
        kind, text = self.next
        if kind == "end":
            return FormulaError(
                f"The formula `{self.shown}` ends where {wanted} should follow.",
                "Complete it. Inside {…} or […], YAML cuts a formula at its commas: quote it.",
            )
        remedy = "Check its brackets and operators."
        if text == "=":
            remedy = "Write `==` to compare."
        elif kind in ("name", "quoted", "number") or text == "(":
            remedy = "Write `*` between factors, and `,` between arguments."
        return FormulaError(f"The formula `{self.shown}` has `{text}` where {wanted} should be.", remedy)

    def expression(self, lowest: int = 1) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise too_deep()
        left = self.operand()
        while self.next.text != "not" and (rank := self.operator_rank()) >= lowest:
            if rank == COMPARISON:
                left = self.comparisons(left)
            else:
                operator = self.take().text
                left = Call(operator, (left, self.expression(rank if operator == "^" else rank + 1)))
        self.depth -= 1
        return left

    def operator_rank(self) -> int:
        return PRECEDENCE.get(self.next.text, 0) if self.next.kind == "symbol" else 0

    def comparisons(self, left: Node) -> Node:
        """`a < b < c` is `a < b and b < c`."""
        links: list[Node] = []
        while self.operator_rank() == COMPARISON:
            operator, right = self.take().text, self.expression(COMPARISON + 1)
            if links and any(isinstance(part, Call) and part.function == "and" for part in children(left)):
                raise FormulaError("Chains of comparisons cannot be nested.", "Join them with `and`.")
            links.append(Call(operator, (left, right)))
            left = right
        return reduce(lambda a, b: Call("and", (a, b)), links)

    def operand(self) -> Node:
        if self.accept("not"):
            return Call("not", (self.expression(PRECEDENCE["not"]),))
        if self.accept("+"):
            return self.expression(PRECEDENCE["negative"])
        if self.accept("-"):
            value = self.expression(PRECEDENCE["negative"])
            return Number(-value.value) if isinstance(value, Number) else Call("negative", (value,))
        node = self.atom()
        while self.accept("["):
            node = Index(node, tuple(self.items(self.index, "]")))
        return node

    def atom(self) -> Node:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.accept("["):
            return Call("vector", tuple(self.items(self.expression, "]")))
        if self.next.kind not in ("number", "text", "name", "quoted"):
            raise self.unexpected("a value")
        kind, text = self.take()
        if kind == "number":
            return Number(float(text))
        if kind == "text":
            return Text(text[1:-1])
        if kind == "quoted":
            return Name(text[1:-1].replace("``", "`"))
        return self.call(text) if self.accept("(") else Name(text)

    def items(self, item: Callable[[], T], closing: str) -> list[T]:
        found = [item()]
        while self.accept(",") and self.next.text != closing:
            found.append(item())
        self.expect(closing)
        return found

    def index(self) -> Node:
        if self.accept("None"):
            return NewAxis()
        parts: list[Node | None] = []
        while not parts or (len(parts) < 3 and self.accept(":")):
            absent = self.next.text == ":" or (parts and self.next.text in (",", "]"))
            parts.append(None if absent else self.expression())
        return parts[0] if len(parts) == 1 and parts[0] is not None else Slice(*parts)

    def argument(self) -> tuple[str, Node]:
        if self.next.kind == "name" and self.tokens[self.position + 1].text == "=":
            keyword = self.take().text
            self.take()
            return keyword, self.expression()
        return "", self.expression()

    def call(self, function: str) -> Node:
        given = [] if self.accept(")") else self.items(self.argument, ")")
        arguments = tuple(value for keyword, value in given if not keyword)
        keywords = tuple(given[len(arguments) :])
        if "" in dict(keywords) or len(dict(keywords)) < len(keywords):
            raise FormulaError(
                f"The arguments of `{function}` in `{self.shown}` are repeated or out of order.",
                "Name each at most once, after those without a name.",
            )
        if function != "integral":
            return Call(function, arguments, keywords)
        match arguments:
            case (body, Name(variable), low, high) if not keywords:
                return Call(function, (Lambda(variable, body), low, high))
        raise FormulaError(
            f"`integral` has the wrong arguments in `{self.shown}`.",
            "Write `integral(formula, variable, low, high)`.",
        )
