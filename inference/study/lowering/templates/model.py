"""A template model in HistFactory's terms, whichever way it was written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from inference.arrays import Floats
from inference.study.document import KeyPath

# The names of generated data and definitions begin with this.
PREFIX = "templates"
Kind = Literal["normfactor", "lumi", "normsys", "histosys", "staterror", "shapesys", "shapefactor"]


class Modifier(NamedTuple):
    kind: Kind
    # That of its parameter.
    name: str
    # (down, up) for `normsys` and `histosys`; each bin's error for `staterror` and `shapesys`.
    data: Any = None
    # Where it is written, if the study's own keys hold it.
    origin: KeyPath = ()


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    nominal: Floats
    modifiers: tuple[Modifier, ...]
    # Formulas that multiply it, by the key that holds each.
    times: Mapping[KeyPath, str] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        modifiers: dict[str, list[str]] = {}
        for kind, name, *_ in self.modifiers:
            modifiers.setdefault(kind, []).append(name)
        times = list(self.times.values())
        return {"name": self.name, "nominal": self.nominal.sum(), "times": times, "modifiers": modifiers}

    @cached_property
    def shapes(self) -> tuple[list[str], Floats]:
        """The names of its `histosys`, and their shifts at -1 and +1: (2, names, bins). Patches share it."""
        own = [modifier for modifier in self.modifiers if modifier.kind == "histosys"]
        varied = np.reshape([modifier.data for modifier in own], (len(own), 2, len(self.nominal)))
        return [modifier.name for modifier in own], varied.swapaxes(0, 1) - self.nominal


def rows_of_shapes(samples: Iterable[Sample]) -> dict[str, int]:
    """A row for each `histosys` of the samples, in the order of their names."""
    return {name: row for row, name in enumerate(sorted({n for sample in samples for n in sample.shapes[0]}))}


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    # The name of its observed counts, which is also that of its line.
    observed: str
    # Their values; None if they are planned.
    counts: Floats | None
    samples: tuple[Sample, ...]
    origin: KeyPath
    # Whether it is one number and not a vector.
    is_scalar: bool = False
    # Where its bins begin among those of all the channels.
    offset: int = 0

    @cached_property
    def bins(self) -> int:
        return len(self.samples[0].nominal)

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.bins)

    @property
    def index(self) -> str:
        """`span`, as a formula writes it."""
        return str(self.offset) if self.is_scalar else f"{self.span.start}:{self.span.stop}"

    @property
    def nominal(self) -> Floats:
        total: Floats = np.sum([sample.nominal for sample in self.samples], axis=0)
        return total

    @cached_property
    def parameters(self) -> frozenset[str]:
        """Those of its modifiers."""
        return frozenset(modifier.name for sample in self.samples for modifier in sample.modifiers)

    def can_turn_negative(self) -> bool:
        """Whether one `histosys`, at -1 or +1, takes a bin's total below 0."""
        rows, nominal = rows_of_shapes(self.samples), self.nominal
        totals = np.tile(nominal, (2, len(rows), 1))
        for names, shifts in (sample.shapes for sample in self.samples):
            totals[:, [rows[name] for name in names]] += shifts
        return bool((totals < -1e-12 * nominal.max()).any())

    @property
    def total(self) -> str:
        """The name of the definition that holds its expected counts."""
        return f"{self.name}.total"

    @property
    def yields(self) -> dict[str, str]:
        """The name of each sample's definition."""
        return {s.name: f"{self.name}.{'total_' if s.name == 'total' else s.name}" for s in self.samples}

    @property
    def formulas(self) -> dict[str, str]:
        """Of each sample's yield, by the name of its definition."""
        return {
            name: f"{PREFIX}.yields[{row}, {self.index}]" for row, name in enumerate(self.yields.values())
        }


@dataclass(frozen=True)
class Templates:
    """What `Study.lowered["templates"]` holds."""

    channels: tuple[Channel, ...]
    # How many parameters have each constraint, "normal" or "poisson", or "none". Each element counts.
    constraints: Mapping[str, int]
    # The parameters of interest that workspaces name, and use.
    poi: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        """As plain values, for `inference check` and the report."""
        channels = [
            {"name": c.name, "bins": c.bins, "samples": [sample.summary() for sample in c.samples]}
            for c in self.channels
        ]
        return {"channels": channels, "constraints": dict(self.constraints), "poi": self.poi}
