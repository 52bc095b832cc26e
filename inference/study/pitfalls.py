"""The ways in which YAML reads something other than what was meant, and what to say about each."""

import re
from typing import Any

import yaml

from inference.errors import Problem
from inference.study.limits import MAX_NESTING

QUOTE = (
    "Put a formula or text in quotes if it starts with a bracket or a symbol, holds `: `, "
    'or stands inside {…} or […] and holds commas or brackets: quote it as in "normal(x[0], 1)".'
)
TAG_REMEDY = "Remove the tag, or quote text that starts with `!`."
NUMBER_REMEDY = "Write numbers with a decimal point and no thousands separator, and a space after each comma."
COLON_REMEDY = "Put a space after each colon, as in `min: 0`."
TOO_DEEP = f"The YAML is nested over {MAX_NESTING} levels deep.", "Check its brackets and indentation."
UNSPACED_COLON = re.compile(r"(?:^|[{,])\s*[\w.]+:[^\s]")
THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}(?:\.[0-9]*)?")


def cut_formula(text: str) -> tuple[str, str] | None:
    if text.count("(") <= text.count(")"):
        return None
    return f"YAML cut `{text}` at a comma or bracket, because it stands inside {{…}} or […].", QUOTE


def lone_key(key: str) -> tuple[str, str] | None:
    """What a key with no value inside {…} was meant to be, where it cannot be a name."""
    if ":" in key or "=" in key:
        return f"YAML read `{key}` as a key with no value.", COLON_REMEDY
    if key[:1].isdigit():
        return f"YAML cut a value at its comma, and read `{key}` as a key.", NUMBER_REMEDY
    if not re.fullmatch(r"[\w.]+", key):
        return f"YAML cut a value at its comma, and read `{key}` as a key.", QUOTE
    return None


class Commas:
    """Watches the numbers of a list for commas that belong inside them: `[1,234, 2,345]`, `[2,1, 3,9]`."""

    def __init__(self) -> None:
        self.last: Any = None
        self.run = 0
        self.spaced = False
        self.thousands: tuple[Any, str] | None = None
        self.padded = False
        self.pairs: list[tuple[Any, str]] = []
        self.only_pairs = True

    def see(self, event: Any) -> None:
        last, self.last = self.last, event
        if last is None:
            return
        start, end = event.start_mark, last.end_mark
        if start.index - end.index > 1:
            self.spaced = self.spaced or start.line == end.line
            self.run = 0
            return
        self.run += 1
        joined = f"{last.value},{event.value}"
        if THOUSANDS.fullmatch(joined):
            self.thousands = self.thousands or (event, joined)
            self.padded = self.padded or event.value.startswith("0")
        if self.run > 1 or "." in joined or not event.value[:1].isdigit():
            self.only_pairs = False
        elif len(self.pairs) < 2:
            self.pairs.append((event, joined))

    def slip(self) -> tuple[Any, str, str] | None:
        if self.thousands and (self.spaced or self.padded):
            event, joined = self.thousands
        elif self.spaced and self.only_pairs and len(self.pairs) > 1:
            event, joined = self.pairs[0]
        else:
            return None
        return event, f"`{joined}` in this list could be one number or two.", NUMBER_REMEDY


def syntax_problem(error: Exception, content: bytes | str, file: str) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return Problem("This is not UTF-8 text, or holds control characters.", "Save it as UTF-8.", file)
    if "nesting" in str(error.problem):
        return Problem(*TOO_DEEP, file, error.problem_mark.line + 1)
    lines = (content if isinstance(content, str) else content.decode(errors="replace")).splitlines()
    mark, context = error.problem_mark, error.context or ""
    unclosed = mark.line >= len(lines) or "simple key" in context or "quoted" in context or "flow" in context
    line = error.context_mark.line if unclosed and error.context_mark else mark.line
    text = lines[line] if line < len(lines) else ""
    if text.lstrip(" ").startswith("\t"):
        remedy = "Indent with spaces, not tabs."
    elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
        remedy = "Put text with backslashes in single quotes."
    elif "quoted" in context:
        remedy = "Close the quotation."
    elif "simple key" in context or any(map(UNSPACED_COLON.search, lines[max(line - 1, 0) : line + 1])):
        remedy = COLON_REMEDY
    elif "flow" in context:
        remedy = f"Close every bracket, and put commas between items. {QUOTE}"
    else:
        remedy = f"Indent the keys of one mapping alike. {QUOTE}"
    shown = f" in `{text.strip()[:80]}`" if text.strip() else ""
    return Problem(f"This is not valid YAML: {error.problem}{shown}.", remedy, file, line + 1, "syntax")
