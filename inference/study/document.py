"""YAML text to plain values, with 1.2 scalars and the line of every key. No tag is ever constructed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import yaml

from inference.errors import InvalidStudy, Problem
from inference.study import pitfalls
from inference.study.limits import MAX_ALIASED_VALUES, MAX_KEYS, MAX_NESTING, MAX_PROBLEMS

# The keys and list positions that lead to a value.
KeyPath: TypeAlias = tuple[str | int, ...]

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
NUMBER = re.compile(
    r"([-+]?[0-9]{1,100})|([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100})"
)
WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), float("nan")),
    **{f"{sign}.{word}": float(sign + word) for sign in ("", "+", "-") for word in ("inf", "Inf", "INF")},
}


@dataclass(frozen=True)
class Document:
    value: Any
    lines: dict[KeyPath, int]
    # Slips that did not stop the reading, so that they can be reported together with later ones.
    problems: list[Problem]


def scalar(text: str) -> Any:
    """What unquoted text means in the core schema of YAML 1.2."""
    if match := NUMBER.fullmatch(text):
        return int(text) if match[1] else float(text) if match[2] else int(text, 0)
    return WORDS.get(text, text)


def line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def read_document(content: bytes | str, file: str) -> Document:
    reader = Reader(yaml.parse(content, LOADER), file)
    try:
        return Document(reader.document(), reader.lines, reader.problems)
    except (yaml.YAMLError, UnicodeError) as error:
        raise InvalidStudy(*reader.problems, pitfalls.syntax_problem(error, content, file)) from None


@dataclass
class Reader:
    """Builds values from the parser's events, so that a limit is met before the rest is even scanned."""

    events: Iterator[Any]
    file: str
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # For each anchor: its value, how many values that holds, and how deep they go.
    anchors: dict[str, tuple[Any, int, int]] = field(default_factory=dict)
    count: int = 0
    aliased: int = 0
    deepest: int = 0

    def report(self, event: Any, cause: str, remedy: str, is_cut: bool = False) -> None:
        self.problems.append(Problem(cause, remedy, self.file, line_of(event), "cut" if is_cut else ""))
        if len(self.problems) >= MAX_PROBLEMS:
            raise InvalidStudy(*self.problems)

    def refusal(self, event: Any, cause: str, remedy: str) -> InvalidStudy:
        self.report(event, cause, remedy)
        return InvalidStudy(*self.problems)

    def document(self) -> Any:
        values: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                values.append(self.value(next(self.events), (), in_flow=False))
                if len(values) > 1 and values[-1] is not None:
                    raise self.refusal(event, "A second YAML document starts here.", "Remove the `---`.")
        return values[0] if values else None

    def value(self, event: Any, path: KeyPath, in_flow: bool) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, len(path))
        if event.tag:
            raise self.refusal(event, f"YAML tags such as `{event.tag}` are not read.", pitfalls.TAG_REMEDY)
        outer_count, outer_deepest, self.deepest = self.count, self.deepest, 0
        self.reach(event, len(path))
        if isinstance(event, yaml.ScalarEvent):
            value = self.leaf(event, in_flow)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(event, path)
        else:
            value = self.mapping(event, path)
        self.count += 1
        if event.anchor:
            self.anchors[event.anchor] = (value, self.count - outer_count, self.deepest - len(path))
        self.deepest = max(self.deepest, outer_deepest)
        return value

    def reach(self, event: Any, depth: int) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > MAX_NESTING:
            raise self.refusal(event, *pitfalls.TOO_DEEP)

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            cause = f"The alias `*{event.anchor}` names no complete value above it."
            raise self.refusal(event, cause, f"Mark a value with `&{event.anchor}`, or quote the text.")
        value, count, height = self.anchors[event.anchor]
        self.count += count
        self.aliased += count
        self.reach(event, depth + height)
        if self.aliased > MAX_ALIASED_VALUES:
            cause = f"The aliases expand to over {MAX_ALIASED_VALUES:,} values."
            raise self.refusal(event, cause, "Name repeated data once under `data`, and use that name.")
        return value

    def leaf(self, event: Any, in_flow: bool) -> Any:
        self.count += len(event.value) // 20
        if event.style:
            return event.value
        if in_flow and (slip := pitfalls.cut_formula(event.value)):
            self.report(event, *slip, is_cut=True)
        return scalar(event.value)

    def sequence(self, start: Any, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        commas = pitfalls.Commas()
        for event in self.events:
            if type(event) is yaml.ScalarEvent and not (event.style or event.tag or event.anchor):
                # Long lists of numbers take this short way.
                item = scalar(event.value)
                if type(item) is not str:
                    commas.see(event)
                    items.append(item)
                    continue
            elif isinstance(event, yaml.SequenceEndEvent):
                break
            items.append(self.value(event, (*path, len(items)), start.flow_style))
        self.count += len(items)
        if slip := commas.slip():
            self.report(*slip)
        return items

    def mapping(self, start: Any, path: KeyPath) -> dict[str, Any]:
        found: dict[str, Any] = {}
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent) or key.tag:
                raise self.refusal(key, "A key here is not plain text.", pitfalls.QUOTE)
            if len(self.lines) >= MAX_KEYS:
                cause = f"The study has over {MAX_KEYS:,} keys."
                raise self.refusal(key, cause, "Use vectors, or a data file.")
            name, event = key.value, next(self.events)
            if name in found:
                cause = f"The key `{name}` is repeated: it is also on line {self.lines[*path, name]}."
                self.report(key, cause, "Keep one of them, or merge them.")
            self.lines[*path, name] = line_of(key)
            self.count += len(name) // 20
            value = self.value(event, (*path, name), start.flow_style)
            lone = start.flow_style and value is None and not key.style
            if lone and (slip := pitfalls.lone_key(name)):
                if not self.problems or self.problems[-1].line != line_of(key):
                    self.report(key, *slip, is_cut=True)
            else:
                found[name] = value
        return self.merged(start, found) if "<<" in found else found

    def merged(self, start: Any, found: dict[str, Any]) -> dict[str, Any]:
        """`<<: *defaults` supplies the keys that a mapping lacks."""
        defaults = found.pop("<<")
        for mapping in defaults if isinstance(defaults, list) else [defaults]:
            if not isinstance(mapping, dict):
                raise self.refusal(start, "`<<` merges mappings only.", "Give it the alias of a mapping.")
            found = {**mapping, **found}
        return found
