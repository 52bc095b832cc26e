"""What an output's run is given: models, other outputs' options, and random numbers."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from inference.model.model import Model
from inference.model.padding import rows_may_vary
from inference.model.renumbering import point_model
from inference.outputs.expected_data import with_expected_data
from inference.study.options import Options, Under, WithAsimov
from inference.study.study import Study
from inference.toys.streams import Streams

# With more toys at each point, padded rows would cost more than a program for each size does.
MOST_PADDED_TOYS = 200_000
Made = TypeVar("Made")
Kind = TypeVar("Kind", bound=Options)


@dataclass(frozen=True)
class Context(Streams):
    study: Study
    output: str
    # The swept paths and their values here.
    point: Mapping[str, Any] = field(default_factory=dict)
    memory: dict[Hashable, Any] = field(default_factory=dict)
    # Whether small fits are made in the form that a batch of sweep points shares.
    is_pooled: bool = False

    @property
    def seed(self) -> tuple[object, ...]:
        return self.study.seed, self.output, sorted((path, str(value)) for path, value in self.point.items())

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Makes a value the first time that its key is asked for, and remembers it."""
        if key not in self.memory:
            self.memory[key] = make()
        made: Made = self.memory[key]
        return made

    def model(self, under: Under = "full") -> Model:
        def built() -> Model:
            toys = getattr(self.study.outputs.get(self.output), "toys", None) or 0
            is_padded = bool(self.point) and toys <= MOST_PADDED_TOYS and rows_may_vary(self.study)
            return point_model(self.analysed(), under, is_padded=is_padded, is_pooled=self.is_pooled)

        return self.once(("model", repr(under)), built)

    def analysed(self) -> Study:
        """The study, with expected data wherever `blind` or the output's `asimov` asks for them."""
        return self.once("analysed", lambda: with_expected_data(self.study, self.asimov))

    @property
    def asimov(self) -> Mapping[str, float] | None:
        options = self.study.outputs.get(self.output)
        return options.asimov if isinstance(options, WithAsimov) else None

    def options(self, output: str, kind: type[Kind]) -> Kind:
        options = self.study.outputs[output]
        assert isinstance(options, kind)
        return options

    def changed(self, changes: Mapping[str, Any]) -> "Context":
        """The context of the same study with some dotted paths changed."""
        return replace(self, study=self.study.with_changes(changes), memory={})
