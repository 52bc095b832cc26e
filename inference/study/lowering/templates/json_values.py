"""Parts of a JSON document, each of which knows its path and says what is wrong with it."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from inference.errors import nearest
from inference.formula.vectors import describe
from inference.study.fields import Slip, shown


class Json(NamedTuple):
    value: Any
    # A JSON Pointer, as patches use.
    path: str = ""

    def fault(self, cause: str, remedy: str) -> Slip:
        return Slip(f"at `{self.path or '/'}`: {cause}", remedy)

    def wrong(self, wanted: str) -> Slip:
        return self.fault(f"This is {shown(self.value)}, where {wanted} should be.", f"Give {wanted}.")

    def keys(self, known: Collection[str] = ()) -> Collection[str]:
        """With `known`, any other key is a fault."""
        if not isinstance(self.value, dict):
            raise self.wrong("a mapping")
        for key in self.value if known else ():
            if key not in known:
                raise self.fault(f"`{key}` is not a key here.", nearest(key, known))
        return self.value.keys()

    def at(self, key: str) -> "Json":
        if key not in self.keys():
            raise self.fault(f"`{key}` is missing.", "Add it.")
        return Json(self.value[key], f"{self.path}/{key}")

    def items(self, fewest: int = 1) -> Iterator["Json"]:
        if not isinstance(self.value, list):
            raise self.wrong("a list")
        if len(self.value) < fewest:
            raise self.fault("This list is empty.", "Give at least one entry.")
        return (Json(item, f"{self.path}/{i}") for i, item in enumerate(self.value))

    def named(self) -> dict[str, "Json"]:
        """The items of a list by their `name`, which must differ."""
        found: dict[str, Json] = {}
        for item in self.items():
            if (first := found.setdefault(name := item.at("name").text(), item)) is not item:
                raise item.fault(f"`{name}` is also the name of `{first.path}`.", "Rename or remove one.")
        return found

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value:
            raise self.wrong("a name")
        return self.value

    def number(self) -> float:
        if not are_finite([self.value]):
            raise self.wrong("a finite number")
        return float(self.value)

    def numbers(self, count: int | None = None, of: str = "bin") -> list[float]:
        is_sound = isinstance(self.value, list) and self.value and are_finite(self.value)
        values: list[float] = self.value if is_sound else [item.number() for item in self.items()]
        if count not in (None, len(values)):
            cause = f"This has {describe((len(values),))}, where there should be {count}."
            raise self.fault(cause, f"Give one value for each {of}.")
        return values


def are_finite(values: list[Any]) -> bool:
    with suppress(OverflowError):
        return set(map(type, values)) <= {int, float} and math.isfinite(sum(values))
    return False
