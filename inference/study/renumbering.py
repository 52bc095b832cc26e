"""The study at a sweep point, from that at an earlier point which differs from it only in some data."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inference.copies import altered
from inference.study.changes import split
from inference.study.data.inline import numbers
from inference.study.source import Source, mapping
from inference.study.study import Study
from inference.study.sweep import Point

# Validation reads the names in these sections, but takes no value for them.
UNEVALUATED = ("title", "description", "define", "model", "priors", "sweep")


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
        """The numbers under `data` that only the model reads, so that any others are as valid."""
        study, raw = self.study, self.study.source.raw
        reads_labels = "lag" in words_in([study.model, study.define, raw.get("hypotheses")])
        if study.source.written or study.blind or study.data.sets_sizes or reads_labels:
            return set()
        entries, values = study.source.section("data"), study.data.values
        plain = {name for name, value in entries.items() if name in values and numbers(value) is not None}
        outputs = [{**mapping(keys), "sweep": None} for keys in raw["outputs"].values()]
        rest = [value for key, value in raw.items() if key not in (*UNEVALUATED, "data", "outputs")]
        read = words_in([rest, outputs, [value for name, value in entries.items() if name not in plain]])
        return {name for name in plain - read if name.isidentifier() and name not in study.data.categories}

    def renumbered(self, point: Point, source: Source) -> Study | None:
        """What `build_study` would make of the source, if that is quick to tell."""
        if point.keys() != self.point.keys():
            return None
        data, values = self.study.data, {}
        for path, value in point.items():
            if repr(value) != repr(self.point[path]):
                section, name, *_ = (*split(path), "")
                name = name.partition("[")[0]
                if section != "data" or name not in self.unread:
                    return None
                array = numbers(source.raw["data"].get(name))
                if array is None or array.shape != data.values[name].shape:
                    return None
                values[name] = array
        return altered(self.study, data=altered(data, values={**data.values, **values}), source=source)
