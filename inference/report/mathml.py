"""Formulas as MathML, which browsers typeset with no script or download."""

import unicodedata
from collections.abc import Iterable

from markupsafe import Markup

from inference.formula.parser import parse
from inference.formula.tree import PRECEDENCE, Call, Index, Lambda, Name, Node, Number, Text, unparse
from inference.report import rounding
from inference.report.outputs import shorten

# The characters of an equation that fit a phone's line.
ONE_LINE = 36
LONGEST = 1500
OWN_NOTATION = ("vector", "sqrt", "abs", "integral")
ATOM = max(PRECEDENCE.values()) + 1
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
)
GREEK = {
    spelling(name): unicodedata.lookup(f"GREEK {case} LETTER {name.replace('lambda', 'lamda')}")
    for name in GREEK_NAMES.split()
    for spelling, case in ((str.lower, "SMALL"), (str.title, "CAPITAL"))
}
SIGNS = {
    "-": rounding.MINUS,
    "*": "⋅",
    "<=": "≤",
    ">=": "≥",
    "==": "=",
    "!=": "≠",
    "negative": rounding.MINUS,
}


def equation(name: str, relation: str, formula: str) -> Markup:
    """`name ~ formula` or `name = formula`."""
    if len(formula) > LONGEST:
        pieces = [_tag("mtext", shorten(formula, 60))]
    else:
        tree = parse(formula)
        pieces = _pieces(tree) if len(name + formula) > ONE_LINE else [_math(tree)]
    sign = _tag("mo", "\N{TILDE OPERATOR}" if relation == "~" else relation)
    pieces = _after(_row(_name(name), sign), len(name), pieces)
    return Markup().join(Markup('<math displaystyle="true">{}</math>').format(piece) for piece in pieces)


def _pieces(node: Node, outer: int = 0) -> list[Markup]:
    """The node in parts between which a line may break, as browsers break none within one."""
    if outer and len(unparse(node)) <= ONE_LINE:
        return [_math(node, outer)]
    match node:
        case Call("+" | "-" | "*" as operator, (left, right)):
            sign, rank = (
                Markup('<mo form="infix">{}</mo>').format(SIGNS.get(operator, operator)),
                PRECEDENCE[operator],
            )
            first, *rest = _pieces(right, rank + 1)
            pieces = [
                *_pieces(left, rank * (operator == "*" and not _is_signed(left))),
                _row(sign, first),
                *rest,
            ]
            return _enclosed("(", pieces) if rank < outer else pieces
        case Call(function, (_, *_) as arguments, keywords) if function not in (*PRECEDENCE, *OWN_NOTATION):
            groups = [*map(_pieces, arguments), *([_keyword(*each)] for each in keywords)]
            for group in groups[:-1]:
                group[-1] = _row(group[-1], _tag("mo", ","))
            return _enclosed(f"{function}(", [piece for group in groups for piece in group])
    return [_math(node, outer)]


def _keyword(name: str, value: Node) -> Markup:
    """A comparison is bracketed, to keep its sign apart from the keyword's."""
    return _row(_tag("mtext", name), _tag("mo", "="), _math(value, PRECEDENCE["+"]))


def _is_signed(left: Node) -> bool:
    """A leading minus needs no brackets."""
    return (isinstance(left, Call) and left.function == "negative") or isinstance(left, Number)


def _enclosed(opening: str, pieces: list[Markup]) -> list[Markup]:
    pieces[-1] = _row(pieces[-1], _tag("mtext", ")"))
    return _after(_tag("mtext", opening), len(opening), pieces)


def _after(start: Markup, length: int, pieces: list[Markup]) -> list[Markup]:
    """A long start may have a line to itself."""
    return [start, *pieces] if length > ONE_LINE / 3 else [_row(start, pieces[0]), *pieces[1:]]


def _tag(tag: str, *parts: str) -> Markup:
    """Parts that are not Markup already are escaped."""
    return Markup("<{0}>{1}</{0}>").format(tag, Markup().join(parts))


def _row(*parts: str) -> Markup:
    return _tag("mrow", *parts)


def _fenced(inner: Markup, brackets: str = "()") -> Markup:
    # Without a mathematics font, stretching only distorts a bracket.
    fence = Markup('<mo stretchy="{}">{}</mo>')
    tall = "true" if "<mfrac>" in inner else "false"
    return _row(fence.format(tall, brackets[0]), inner, fence.format(tall, brackets[1]))


def _commas(parts: Iterable[Markup]) -> Markup:
    return _row(_tag("mo", ",").join(parts))


def _name(name: str) -> Markup:
    if name == "inf":
        return _tag("mi", "∞")
    stem, _, suffix = name.partition("_")
    if not suffix:
        stem = name.rstrip("0123456789")
        suffix = name[len(stem) :]
    if suffix and "." not in name and (stem in GREEK or len(stem) == 1):
        return _tag("msub", _name(stem), _tag("mn" if suffix.isdigit() else "mi", GREEK.get(suffix, suffix)))
    return _tag("mi", GREEK.get(name, name))


def _math(node: Node, outer: int = 0) -> Markup:
    """The node, in brackets if it binds less tightly than `outer`."""
    match node:
        case Number(value):
            text = rounding.typeset(rounding.brief(value, 15))
            loose = (value < 0 and outer > PRECEDENCE["+"]) or (rounding.TIMES in text and outer >= ATOM)
            return _fenced(_tag("mn", text)) if loose else _tag("mn", text)
        case Text(value):
            return _tag("mtext", f"“{value}”")
        case Name(name):
            return _name(name)
        case Index(target, indices):
            return _tag("msub", _math(target, ATOM), _commas(map(_math, indices)))
        case Call(operator, operands) if operator in PRECEDENCE:
            inner = _operation(operator, operands)
            # A fraction binds as tightly as a power, and a leading minus as loosely as a sum.
            rank = PRECEDENCE[{"/": "^", "negative": "+"}.get(operator, operator)]
            return _fenced(inner) if rank < outer else inner
        case Call("vector", items):
            return _fenced(_commas(map(_math, items)), "[]")
        case Call("sqrt", (inner,)):
            return _tag("msqrt", _math(inner))
        case Call("abs", (inner,)):
            return _fenced(_math(inner), "||")
        case Call("integral", (Lambda(variable, body), low, high)):
            sign = _tag("msubsup", _tag("mo", "∫"), _math(low), _math(high))
            step = Markup('<mspace width="0.2em"></mspace><mi mathvariant="normal">d</mi>')
            whole = _row(sign, _math(body, PRECEDENCE["*"]), step, _name(variable))
            return _fenced(whole) if outer >= ATOM else whole
        case Call(function, arguments, keywords):
            named = (_keyword(*each) for each in keywords)
            return _row(_tag("mtext", function), _fenced(_commas([*map(_math, arguments), *named])))
    return _tag("mtext", unparse(node))


def _operation(operator: str, operands: tuple[Node, ...]) -> Markup:
    rank, sign = PRECEDENCE[operator], _tag("mo", SIGNS.get(operator, operator))
    if operator.isalpha() and operator != "negative":
        sign = Markup('<mo lspace="0.3em" rspace="0.3em">{}</mo>').format(operator)
    if len(operands) == 1:
        return _row(sign, _math(operands[0], min(rank, PRECEDENCE["*"])))
    left, right = operands
    if operator == "/":
        return _tag("mfrac", _math(left), _math(right))
    if operator == "^":
        return _tag("msup", _math(left, ATOM), _math(right))
    # Comparisons do not associate.
    return _row(
        _math(left, 0 if _is_signed(left) else rank + (rank == PRECEDENCE["<"])), sign, _math(right, rank + 1)
    )
