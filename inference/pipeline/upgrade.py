"""A study that version 0.1.0 recorded, with the upgrade steps taken that its author no longer can."""

from collections.abc import Mapping
from typing import Any

from inference.formula.tree import Name, calls_in
from inference.study.data.spellings import similar_sets
from inference.study.formulas import trees
from inference.study.source import mapping

# These had no effect on a `predictive` with no `statistics`.
_TOY_KEYS = ("toys", "precision", "max_toys")


def upgraded(study: Mapping[str, Any]) -> dict[str, Any]:
    data, outputs = mapping(study.get("data")), mapping(study.get("outputs"))
    return {
        **study,
        **({"data": {name: _labels_kept_apart(name, data) for name in data}} if data else {}),
        **({"parameters": _yields_from_zero(study)} if study.get("parameters") else {}),
        "outputs": {name: _without_idle_keys(mapping(options)) for name, options in outputs.items()},
    }


def _labels_kept_apart(name: str, data: Mapping[str, Any]) -> Any:
    entry = data[name]
    # A list of the names of other data is a vector.
    is_labels = isinstance(entry, list) and all(isinstance(x, str) and x not in data for x in entry)
    if is_labels and similar_sets(set(entry)):
        entry = {"table": {name: entry}}
    return {"similar_labels": "keep", **entry} if mapping(entry).keys() & {"file", "table"} else entry


def _yields_from_zero(study: Mapping[str, Any]) -> dict[str, Any]:
    """The yields of `extended` stopped there, whatever their `min`."""
    sections = [study, *map(mapping, mapping(study.get("hypotheses")).values())]
    lines = trees([line for section in sections for line in mapping(section.get("model")).values()])
    yields = [
        part for node in calls_in(*lines) if node.function == "extended" for part in node.arguments[::2]
    ]

    def raised(name: str, keys: Any) -> Any:
        least = mapping(keys).get("min")
        is_negative = isinstance(least, int | float) and least < 0
        return {**keys, "min": 0} if is_negative and Name(name) in yields else keys

    return {name: raised(name, keys) for name, keys in study["parameters"].items()}


def _without_idle_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    is_idle = options.get("kind") == "predictive" and not options.get("statistics")
    return {key: value for key, value in options.items() if not (is_idle and key in _TOY_KEYS)}
