"""The `ode` section: its keys, and where its formulas are."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from inference.study.document import KeyPath
from inference.study.fields import Formula, Section, Text
from inference.study.source import Source, mapping


class Addition(Section):
    """Jumps of a state, such as doses."""

    at: Formula = Field(description="The time of the jump, or a list of times.")
    amount: Formula = Field(description="The size of every jump, or a list with one for each time.")


class State(Section):
    """A quantity that changes with time. Formulas read its value at each row's time."""

    initial: Formula = Field(description="Its value at `start`.")
    rate: Formula = Field(description="Its derivative in time, which may read the states and the time.")
    add: Addition | None = Field(None, description="Makes it jump. A row at that time sees it before.")

    @property
    def formulas(self) -> tuple[str, ...]:
        return (self.initial, self.rate, *((self.add.at, self.add.amount) if self.add else ()))


class Ode(Section):
    """A system of ordinary differential equations."""

    time: Text = Field(description="The data that hold each row's time.")
    by: Text | None = Field(None, description="A column: the system is solved once for each of its labels.")
    start: Formula = Field("0", description="The time at which `initial` holds.")
    states: dict[str, State] = Field(description="Each state, by name.")


def state_names(source: Source) -> list[str]:
    return list(mapping(source.section("ode").get("states")))


def ode_formulas(source: Source) -> Iterator[tuple[KeyPath, Any]]:
    """Of a section that is not yet validated."""
    written = source.section("ode")
    places: list[tuple[KeyPath, Any, tuple[str, ...]]] = [(("ode",), written, ("time", "by", "start"))]
    for name, state in mapping(written.get("states")).items():
        places.append((("ode", "states", name), state, ("initial", "rate")))
        places.append((("ode", "states", name, "add"), mapping(state).get("add"), ("at", "amount")))
    for path, keys, wanted in places:
        yield from (((*path, key), keys[key]) for key in wanted if mapping(keys).get(key) is not None)
