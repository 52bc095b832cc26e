"""The parameters that modifiers stand for, with their auxiliary measurements, as pyhf sets them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from inference.arrays import Flags, Floats
from inference.study.document import KeyPath
from inference.study.fields import Slip
from inference.study.lowering.templates.model import Channel, Kind

# These two may share a parameter, which has a unit normal constraint.
SHIFTS = ("normsys", "histosys")
BY_BIN = ("staterror", "shapesys", "shapefactor")


@dataclass(frozen=True)
class Nuisance:
    """A modifier's parameter. Each array has one value for each element."""

    kind: Kind
    origin: KeyPath
    start: Floats
    fixed: Flags
    is_positive: bool = True
    constraint: Literal["normal", "poisson"] | None = None
    measured: Floats = field(default_factory=partial(np.zeros, 0))
    # A normal constraint's sigma, or what multiplies the parameter in a Poisson's mean.
    scales: Floats = field(default_factory=partial(np.zeros, 0))
    # Where each channel's bins begin among the elements of a `staterror`.
    offsets: Mapping[str, int] | None = None

    @property
    def is_vector(self) -> bool:
        return self.kind in BY_BIN

    def meaning(self) -> list[Any]:
        """All that affects the results, which the start of a free element does not."""
        arrays = (self.fixed, self.start[self.fixed], self.measured, self.scales)
        return [self.is_positive, *(array.tolist() for array in arrays)]

    def declaration(self) -> dict[str, Any]:
        """Its keys under `parameters`."""
        start = self.start.tolist()
        fixed = [value if is_fixed else None for value, is_fixed in zip(start, self.fixed, strict=True)]
        keys: dict[str, Any] = {"size": len(start)} if self.is_vector else {}
        keys["start"] = start if len(set(start)) > 1 else start[0]
        if self.is_positive:
            keys["min"] = 0
        if self.fixed.any():
            keys["fixed"] = keys["start"] if self.fixed.all() else fixed
        return keys


class Conflict(Slip):
    """Modifiers of one name that cannot share a parameter."""

    def __init__(self, origin: KeyPath, cause: str) -> None:
        super().__init__(cause, "Give one of them another name.")
        self.origin = origin


def find_parameters(channels: Iterable[Channel]) -> dict[str, Nuisance]:
    """By name, in an order that does not depend on that of the samples."""
    found: dict[str, Nuisance] = {}
    first: dict[str, tuple[Kind, str, int]] = {}
    # The nominal counts and the errors of the samples that share each `staterror`, by channel.
    shared: dict[str, dict[str, list[tuple[Floats, Floats]]]] = defaultdict(dict)
    for channel in channels:
        for sample in channel.samples:
            place = f"{channel.name}.{sample.name}", channel.bins
            for kind, name, data, own in sample.modifiers:
                if kind in SHIFTS and name in found and found[name].kind in SHIFTS:
                    continue
                origin = own or channel.origin
                if kind == "staterror":
                    shared[name].setdefault(channel.name, []).append((sample.nominal, np.array(data)))
                here = kind, *place
                if name not in found:
                    found[name], first[name] = parameter(kind, sample.nominal, data, origin), here
                elif cause := conflict(name, first[name], here):
                    raise Conflict(origin, cause)
    found |= {name: with_errors(found[name], by_channel) for name, by_channel in shared.items()}
    return dict(sorted(found.items(), key=lambda pair: (pair[1].constraint is not None, pair[0])))


def conflict(name: str, first: tuple[Kind, str, int], second: tuple[Kind, str, int]) -> str:
    (kind, sample, bins), (other_kind, other, other_bins) = first, second
    if kind != other_kind:
        return f"`{name}` is a `{kind}` of `{sample}`, but a `{other_kind}` of `{other}`."
    if kind == "shapesys":
        return f"The `shapesys` `{name}` belongs to `{sample}`, so `{other}` cannot share it."
    if kind == "shapefactor" and bins != other_bins:
        return f"The `shapefactor` `{name}` has {bins} bins in `{sample}`, but {other_bins} in `{other}`."
    return ""


def parameter(kind: Kind, nominal: Floats, data: Any, origin: KeyPath) -> Nuisance:
    if kind in SHIFTS:
        return Nuisance(
            kind, origin, np.zeros(1), np.zeros(1, bool), False, "normal", np.zeros(1), np.ones(1)
        )
    ones = np.ones(len(nominal) if kind in BY_BIN else 1)
    free = Nuisance(kind, origin, ones, ones == 0)
    if kind == "shapesys":
        # A bin with no counts or no error has nothing to constrain.
        is_used = (nominal > 0) & (np.array(data) > 0)
        counts = np.divide(nominal, data, out=ones.copy(), where=is_used) ** 2
        return replace(free, fixed=~is_used, constraint="poisson", measured=counts, scales=counts)
    return replace(free, constraint="normal", measured=ones) if kind in ("lumi", "staterror") else free


def with_errors(staterror: Nuisance, by_channel: Mapping[str, list[tuple[Floats, Floats]]]) -> Nuisance:
    """Barlow and Beeston's one factor for each bin, whose width is the relative error of the samples' sum."""
    channels = sorted(by_channel)
    totals = [sum(nominal for nominal, _ in by_channel[name]) for name in channels]
    errors = np.sqrt(np.hstack([sum(error**2 for _, error in by_channel[name]) for name in channels]))
    total = np.hstack(totals)
    is_used, ones = (total > 0) & (errors > 0), np.ones(len(total))
    widths = np.divide(errors, total, out=ones.copy(), where=is_used)
    offsets = dict(zip(channels, np.cumsum([0, *map(np.size, totals)]).tolist(), strict=False))
    return replace(staterror, start=ones, fixed=~is_used, measured=ones, scales=widths, offsets=offsets)
