"""A study as it was written, to one that has only ordinary data, parameters, definitions and lines."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from inference.errors import InvalidStudy, Problem
from inference.study.data.build import DataBuilder
from inference.study.extends import REMOVE
from inference.study.lowering.lowered import Lowered, Lowering
from inference.study.lowering.templates.section import TEMPLATES
from inference.study.lowering.terms.section import TERMS
from inference.study.source import Source, dotted

LOWERINGS: tuple[Lowering, ...] = (TEMPLATES, TERMS)


def lower(source: Source, read_data: Callable[[frozenset[str]], DataBuilder]) -> tuple[Source, Lowered]:
    """`read_data` builds the study's data, with some further names in use."""
    used = [lowering for lowering in LOWERINGS if lowering.applies(source)]
    lowered = Lowered(reads=frozenset(name for lowering in used for name in lowering.reads(source)))
    if not used:
        return source, lowered
    data = cache(partial(read_data, lowered.reads))
    for lowering in used:
        lowered.update(lowering.lower(source, data))
    if problems := list(clashes(source, lowered)):
        raise InvalidStudy(*problems)
    sections: dict[str, dict[str, Any]] = {}
    for (section, name), entry in lowered.entries.items():
        sections.setdefault(section, {})[name] = entry.value
    raw = {**source.raw, **{name: merged(source, name, added) for name, added in sections.items()}}
    origins = {key: entry.origin for key, entry in lowered.entries.items()}
    return replace(source, raw=raw, written=source, origins=origins), lowered


def clashes(source: Source, lowered: Lowered) -> Iterator[Problem]:
    for key, (_, origin) in lowered.entries.items():
        if key[1] in source.section(key[0]) and origin[:2] != key:
            cause = f"`{dotted(origin)}` already makes `{key[1]}` under `{key[0]}`."
            yield source.problem(key, cause, "Rename or remove one of them.")


def merged(source: Source, section: str, added: Mapping[str, Any]) -> Any:
    """The same object while its content stays the same, so that later steps are reused."""
    written = source.raw.get(section)
    if written is not None and not isinstance(written, dict):
        return written  # Validation refuses it.

    def merge() -> dict[str, Any]:
        removed = {name for name, value in added.items() if isinstance(value, str) and value == REMOVE}
        return {name: value for name, value in {**(written or {}), **added}.items() if name not in removed}

    return merge() if section == "data" else source.reuse(("lowered", section), (written, repr(added)), merge)
