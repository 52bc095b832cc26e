"""Changes to a study by dotted path, from `--set`, a sweep or `solve`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from inference.copies import altered
from inference.errors import InvalidStudy, Problem, nearest
from inference.study.document import KeyPath, read_document, scalar
from inference.study.extends import removes
from inference.study.limits import MAX_NESTING
from inference.study.objects import from_python
from inference.study.source import Place, Source, dotted

# The mappings whose own keys may hold dots: `model.runs.y`, `sweep.data.n`.
DOTTED_KEYS = re.compile(
    r"model|sweep|hypotheses\.[^.]+\.model|outputs\.[^.]+\.sweep|data\.[^.]+\.(only|columns)"
)
NAMED_SECTIONS = ("data", "parameters", "hypotheses", "outputs")


def parse_change(text: str) -> tuple[str, Any]:
    """The path and the value of `path=value`."""
    path, equals, value = text.partition("=")
    if not equals or not path.strip():
        remedy = "Write `--set path=value`, as in `--set data.n=3`."
        raise InvalidStudy(Problem(f"`{text}` is not a change.", remedy, "--set"))
    return path.strip(), parse_value(value, f"--set {path.strip()}")


def parse_value(text: str, place: str) -> Any:
    """A value as YAML reads it, except that a formula or a title needs no quotes."""
    text = text.strip()
    if not text.startswith(("[", "{", '"', "'")):
        return scalar(text)
    try:
        document = read_document(text, place)
    except InvalidStudy as error:
        if text.startswith("[") and error.problems[-1].code == "syntax":
            return text
        raise
    if document.problems:
        raise InvalidStudy(*document.problems)
    return document.value


def with_changes(source: Source, changes: Mapping[str, Any], places: Mapping[str, Place] = {}) -> Source:
    raw, changed, added, problems = source.raw, dict(source.changed), list(source.added), []
    for path, value in changes.items():
        place = places.get(path, (f"--set {path}", None))
        try:
            keys, exists = locate(raw, path)
            value = from_python(value, keys)
            if removes(keys, value, exists) and not exists:
                raise LookupError(f"There is no `{path}` to remove.", "Check the path.")
        except LookupError as error:
            problems.append(Problem(error.args[0], error.args[1], *place))
            continue
        raw = replaced(raw, keys, value, removes(keys, value, exists))
        changed[keys] = place
        added += [] if exists else [keys]
    if problems:
        raise InvalidStudy(*problems)
    return altered(source, raw=raw, changed=changed, added=tuple(added))


@lru_cache(maxsize=1024)
def split(path: str) -> tuple[str, ...]:
    """At the dots, except those inside brackets: `a[St. Louis]` is one key."""
    return tuple(re.split(r"\.(?![^\[]*\])", path))


def locate(raw: Any, path: str) -> tuple[KeyPath, bool]:
    """The keys that a dotted path stands for, and whether the study has a value there."""
    parts, node, exists = list(split(path)), raw, True
    keys: list[str | int] = []
    if "" in parts or len(parts) > MAX_NESTING or parts[0] == "extends":
        raise LookupError(f"`{path}` is not a path that can be changed.", "Write one such as `data.n`.")
    # Templates declare parameters of their own. A misspelt one is refused as unused.
    has_templates = "channels" in raw or "workspace" in raw
    while parts:
        if isinstance(node, list | np.ndarray):
            if not re.fullmatch(r"[0-9]{1,9}", position := parts.pop(0)) or int(position) >= len(node):
                cause = f"`{dotted(tuple(keys))}` is a list of {len(node)}, with no `{position}`."
                raise LookupError(cause, "Change the whole list, or one position, counted from 0.")
            keys.append(int(position))
            node = node[int(position)]
        elif isinstance(node, dict) or node is None:
            key = next_key(node or {}, parts, tuple(keys), keys == ["parameters"] and has_templates)
            keys.append(key)
            exists = key in (node or {})
            node = (node or {}).get(key)
        else:
            cause = f"`{dotted(tuple(keys))}` is a single value, with no `{parts[0]}` inside it."
            raise LookupError(cause, f"Change `{dotted(tuple(keys))}` as a whole.")
    return tuple(keys), exists


def next_key(node: Mapping[str, Any], parts: list[str], keys: KeyPath, creates_parameter: bool) -> str:
    """Takes from the front of `parts` the next key of a mapping."""
    if keys and keys[-1] in ("model", "sweep", "only", "columns") and DOTTED_KEYS.fullmatch(dotted(keys)):
        length = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in node), len(parts))
        parts[:length] = [".".join(parts[:length])]
    key = parts.pop(0)
    if key in node:
        return key
    element = re.fullmatch(r"(.+?)\[([0-9]+)\](.*)", key)
    if element and isinstance(node.get(element[1]), list | np.ndarray):
        parts[:0] = [element[2], *re.findall(r"[^\[\]]+", element[3])]
        return element[1]
    creates = parts in ([], ["kind"], ["file"], ["matrix"], ["planned"], ["histogram"])
    if len(keys) == 1 and not creates_parameter and keys[0] in NAMED_SECTIONS and not creates:
        raise LookupError(f"There is no `{key}` under `{keys[0]}`.", nearest(key, node))
    return key


def replaced(node: Any, keys: KeyPath, value: Any, delete: bool) -> Any:
    copy = node.tolist() if isinstance(node, np.ndarray) else {} if node is None else node.copy()
    if len(keys) > 1:
        inner = copy.get(keys[0]) if isinstance(copy, dict) else copy[keys[0]]
        copy[keys[0]] = replaced(inner, keys[1:], value, delete)
    elif delete:
        del copy[keys[0]]
    else:
        copy[keys[0]] = value
    return copy
