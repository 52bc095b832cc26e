"""The study at a sweep point, from that at an earlier point which differs from it only in numbers."""

import re
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inference.copies import altered
from inference.study.changes import split
from inference.study.data.inline import numbers
from inference.study.sections import Parameter
from inference.study.source import Source, mapping
from inference.study.study import Study
from inference.study.sweep import Point

# Validation reads the names in these sections, but takes no value for them.
UNEVALUATED = ("title", "description", "define", "model", "priors", "sweep")
# The keys of these sections declare names, and read none.
NAMING = ("data", "parameters", "outputs")


def words_in(value: Any) -> set[str]:
    """In its keys and texts."""
    if isinstance(value, dict | list):
        return set[str]().union(*map(words_in, [*value, *mapping(value).values()]))
    return set(re.findall(r"\w+", value)) if isinstance(value, str) else set()


@dataclass(frozen=True)
class BuiltPoint:
    """A point whose study was built in full."""

    point: Point
    study: Study

    @cached_property
    def unread(self) -> set[str]:
        """The data and the fixed values that only the model reads, so that any others are as valid."""
        study, raw = self.study, self.study.source.raw
        reads_labels = "lag" in words_in([study.model, study.define, raw.get("hypotheses")])
        if study.source.written or study.blind or study.data.sets_sizes or reads_labels:
            return set()
        entries, values = study.source.section("data"), study.data.values
        plain = {name for name, value in entries.items() if name in values and numbers(value) is not None}
        held = {name for name, parameter in study.parameters.items() if is_held_number(parameter)}
        outputs = [{**mapping(keys), "sweep": None} for keys in raw["outputs"].values()]
        rest = [value for key, value in raw.items() if key not in (*UNEVALUATED, *NAMING)]
        formulas = [value for name, value in entries.items() if name not in plain]
        read = words_in([rest, outputs, formulas, [*study.source.section("parameters").values()]])
        return {n for n in (plain | held) - read if n.isidentifier() and n not in study.data.categories}

    def renumbered(self, point: Point, source: Source) -> Study | None:
        """What `build_study` would make of the source, if that is quick to tell."""
        if point.keys() != self.point.keys():
            return None
        data, parameters, values = self.study.data, self.study.parameters, {}
        for path, value in point.items():
            if repr(value) == repr(self.point[path]):
                continue
            section, name, *keys = (*split(path), "")
            if (name := name.partition("[")[0]) not in self.unread:
                return None
            if section == "data" and name in data.values:
                array = numbers(source.raw["data"].get(name))
                if array is None or array.shape != data.values[name].shape:
                    return None
                values[name] = array
            elif (section, *keys) == ("parameters", "fixed", "") and allows(parameters[name], value):
                parameters = {**parameters, name: parameters[name].model_copy(update={"fixed": float(value)})}
            else:
                return None
        data = altered(data, values={**data.values, **values})
        return altered(self.study, data=data, parameters=parameters, source=source)


def is_held_number(parameter: Parameter) -> bool:
    return isinstance(parameter.fixed, float) and not (parameter.size or parameter.index or parameter.integer)


def allows(parameter: Parameter, value: Any) -> bool:
    return (
        type(value) in (int, float)
        and abs(value) < sys.float_info.max
        and parameter.min <= value <= parameter.max
    )
