"""Hypotheses in every way that they can be written: named or in place, in full or as the values they fix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inference.study.document import KeyPath
from inference.study.sections import Hypothesis
from inference.study.source import Source, as_list, mapping


@dataclass(frozen=True)
class Variants:
    # Each hypothesis in its full form, with the place where it is written.
    hypotheses: dict[str, tuple[KeyPath, Any]]
    # The outputs, with a name in place of each hypothesis that they cannot hold themselves.
    outputs: dict[str, Any]


def find_variants(source: Source, hypothesis_keys: Sequence[str]) -> Variants:
    parameters = source.section("parameters")
    found: dict[str, tuple[KeyPath, Any]] = {}

    def in_full(written: Any) -> Any:
        is_mapping = isinstance(written, dict) and written
        if is_mapping and "drop" in written and "drop" not in parameters:
            rest = {key: value for key, value in written.items() if key != "drop"}
            return {"drop": written["drop"], **in_full(rest)}
        if is_mapping and all(fixes(key, value, parameters) for key, value in written.items()):
            return {"fix": written}
        return {} if written is None else written

    def named(written: Any, path: KeyPath) -> Any:
        if not isinstance(written, dict) or not written:
            return written
        is_short = not any(isinstance(value, dict) for value in written.values())
        drops = "drop" in written and "drop" not in parameters
        full = in_full(written) if drops else {"fix": written} if is_short else written
        if full.keys() == {"fix"} and path[-1] != "hypotheses":
            return full["fix"]
        found[name := label(full)] = (path, full)
        return name

    for name, written in source.section("hypotheses").items():
        found[name] = (("hypotheses", name), in_full(written))
    outputs = dict(source.section("outputs"))
    for output, options in outputs.items():
        for key in hypothesis_keys:
            value = mapping(options).get(key)
            if any(isinstance(item, dict) for item in as_list(value)):
                items = [named(item, ("outputs", output, key)) for item in as_list(value)]
                outputs[output] = {**outputs[output], key: items if isinstance(value, list) else items[0]}
    return Variants(found, outputs)


def fixes(key: str, value: Any, parameters: Mapping[str, Any]) -> bool:
    """Whether a key of a hypothesis is short for `fix`: it names a parameter, and is not used as our own."""
    is_own_key = key in Hypothesis.model_fields and (isinstance(value, dict) or key == "odds")
    return key.partition("[")[0] in parameters and not is_own_key


def label(hypothesis: Mapping[str, Any]) -> str:
    signs = {"fix": "=", "define": "=", "range": " in "}
    changes = [
        f"{name}{signs.get(key, ' ~ ')}{value}"
        for key, lines in hypothesis.items()
        for name, value in mapping(lines).items()
    ]
    if "drop" in hypothesis:
        changes.insert(0, f"without {' + '.join(map(str, as_list(hypothesis['drop'])))}")
    return ", ".join(changes) or "unchanged"
