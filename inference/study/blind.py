"""A blind study without the hidden values that are written in it, and the checks of `blind` itself."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from inference.errors import Problem, nearest
from inference.formula.observables import observables
from inference.formula.tree import names
from inference.study.changes import replaced
from inference.study.data.data import Data
from inference.study.data.hiding import hidden_events, hidden_names, spellings
from inference.study.document import KeyPath
from inference.study.formulas import texts, trees
from inference.study.sections import Blind
from inference.study.source import Source, mapping
from inference.study.values import Values


def written_values(source: Source) -> Iterator[tuple[KeyPath, Any]]:
    """The keys of the study that hold hidden values, with what takes their place: zeros, or no events."""
    data, events = source.section("data"), hidden_events(source)
    for name in hidden_names(source):
        found: dict[KeyPath, Any] = {
            ("data", name): data.get(name),
            ("channels", name, "observed"): mapping(source.section("channels").get(name)).get("observed"),
        }
        for table, keys in data.items():
            if (columns := mapping(mapping(keys).get("table"))) and (name not in data or name == table):
                column = name.removeprefix(f"{table}.")
                meant = headers_meant(mapping(keys.get("columns")).get(column, column), list(columns))
                for header in columns if meant and name in events else meant:
                    found["data", table, "table", header] = columns[header]
        for path, value in found.items():
            is_formula = len(path) < 4 and any(map(names, trees(texts(value))))
            if value is not None and not isinstance(value, dict) and not is_formula:
                yield path, [] if name in events else zeros_like(value)


def headers_meant(name: Any, headers: list[Any]) -> list[Any]:
    """As a table finds them: whatever their case, spacing or unit, or by position."""
    from inference.tables.columns import tidy
    from inference.tables.names import places_of, positional

    places = places_of(tidy(str(name)), [tidy(str(header)) for header in headers])
    return [h for i, h in enumerate(headers) if i in places or (not places and positional(i) == name)]


def zeros_like(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("["):
        return [0] * (value.count(",") + 1)
    return list(map(zeros_like, value)) if isinstance(value, list | np.ndarray) else 0


def without_hidden_values(source: Source) -> Source:
    """So that no stored copy, digest or message can hold them."""
    raw = source.raw
    for path, value in written_values(source):
        raw = replaced(raw, path, value, delete=False)
    return source if raw is source.raw else replace(source, raw=raw)


def blind_problems(blind: Blind, values: Values, model: Mapping[str, Any]) -> Iterator[Problem]:
    data = values.data
    observed = {
        data.aliases.get(name, name) for key in model for name in observables(key)
    } - values.parameters.keys()
    for name in blind.observed:
        if not (meant := observed & {data.aliases.get(n, n) for n in spellings(values.source, name)}):
            cause = f"`{name}` is neither a channel nor data with a line in `model`."
            yield values.problem(("blind", "observed"), cause, nearest(name, sorted(observed)))
        elif not meant & data.hidden:
            cause = f"`{name}` has no values to hide."
            yield values.problem(("blind", "observed"), cause, "For planned data, give an output `asimov`.")
    for first, *others in ([data.aliases.get(name, name) for name in observables(key)] for key in model):
        if first in data.hidden and data.planned[first] is None and (shown := set(others) - data.hidden):
            cause = f"`{min(shown)}` would show how many events `{first}` has."
            yield values.problem(("blind", "observed"), cause, "List it here too.")
    yield from values.fixes(blind.truth, ("blind", "truth"))


def blind_note(blind: Blind, data: Data) -> str:
    hidden = ", ".join(f"`{name}`" for name in sorted(data.hidden))
    truth = ", ".join(f"{name} = {value:.12g}" for name, value in blind.truth.items())
    return (
        f"This analysis is blind. In place of {hidden}, it uses what is expected"
        f"{truth and f' at {truth},'} given the other data."
    )
