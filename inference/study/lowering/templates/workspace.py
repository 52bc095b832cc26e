"""A pyhf workspace's JSON to channels, and the settings of its measurement."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, get_args

import numpy as np

from inference.arrays import Floats
from inference.errors import nearest
from inference.study.document import KeyPath
from inference.study.fields import Slip
from inference.study.lowering.templates.json_values import Json
from inference.study.lowering.templates.model import Channel, Kind, Modifier, Sample
from inference.study.lowering.templates.parameters import Nuisance

KINDS: tuple[Kind, ...] = get_args(Kind)
SETTINGS = ("name", "inits", "bounds", "fixed", "auxdata", "sigmas", "factors")
# By the identity of its JSON, which is kept with it: each sample, for the next patch that leaves it alone.
ReadSamples: TypeAlias = dict[int, tuple[Any, Sample]]


@dataclass(frozen=True, eq=False)
class Workspace:
    channels: tuple[Channel, ...]
    poi: str
    # Each parameter's entry in the measurement, and the list of them.
    settings: Mapping[str, Json]
    listed: Json
    samples: ReadSamples

    @classmethod
    def read(
        cls, document: Json, measurement: str | None, origin: KeyPath, earlier: ReadSamples
    ) -> "Workspace":
        if "patches" in document.keys():  # noqa: SIM118 - it is no dict
            raise Slip("is a patch set.", "Give it as `patch`, and the background's workspace as `file`.")
        observations, channels = document.at("observations").named(), []
        read: ReadSamples = {}
        for name, channel in document.at("channels").named().items():
            if name not in observations:
                remedy = f"Add them under its name. {nearest(name, observations)}"
                raise document.at("observations").fault(f"The channel `{name}` has no counts here.", remedy)
            counts = np.array((observed := observations[name].at("data")).numbers(), float)
            if counts.min() < 0:
                raise observed.fault(
                    f"The count {counts.min():g} is negative.", "Give the numbers of events."
                )
            samples = channel.at("samples").named().values()
            bins = len(next(iter(samples)).at("data").numbers())
            for sample in samples:
                sample.at("data").numbers(bins)
                key = id(sample.value)
                read[key] = earlier.get(key) or (sample.value, read_sample(sample))
            observed.numbers(bins)
            channels.append(Channel(name, name, counts, tuple(read[id(s.value)][1] for s in samples), origin))
        config = pick(document.at("measurements").named(), measurement).at("config")
        listed = config.at("parameters")
        settings = listed.named() if listed.value != [] else {}
        poi = config.at("poi").text() if config.at("poi").value else ""
        return cls(tuple(channels), poi, settings, listed, read)

    def renamed(self, names: Mapping[str, str]) -> "Workspace":
        def new(name: str) -> str:
            return names.get(name, name)

        def sample(old: Sample) -> Sample:
            return replace(old, modifiers=tuple(one._replace(name=new(one.name)) for one in old.modifiers))

        channels = tuple(
            replace(c, name=new(c.name), samples=tuple(map(sample, c.samples))) for c in self.channels
        )
        settings = {new(name): entry for name, entry in self.settings.items()}
        return replace(self, channels=channels, poi=new(self.poi), settings=settings)

    def configured(self, name: str, parameter: Nuisance) -> Nuisance:
        """The parameter with what the measurement says of it."""
        entry, size = self.settings.get(name), len(parameter.start)
        keys = () if entry is None else entry.keys(SETTINGS)
        if parameter.kind == "lumi" and "sigmas" not in keys:
            remedy = f'Add `{{"name": "{name}", "auxdata": [1], "sigmas": [0.02]}}`, with its own error.'
            raise self.listed.fault(f"`{name}` has no `sigmas` here.", remedy)
        if entry is None:
            return parameter
        scales = {"normal": "sigmas", "poisson": "factors", None: ""}[parameter.constraint]
        fields = {"inits": "start"} | ({"auxdata": "measured", scales: "scales"} if scales else {})
        changes: dict[str, Any] = {}
        for key in (key for key in keys if key not in ("name", "fixed", "bounds")):
            if key not in fields:
                raise entry.at(key).fault(f"A `{parameter.kind}` has no `{key}`.", "Remove it.")
            changes[fields[key]] = values = np.array(entry.at(key).numbers(size, "element"), float)
            if key == scales and values.min() <= 0:
                remedy = 'Give any positive number and, to hold it, `"fixed": true`.'
                raise entry.at(key).fault(f"{values.min():g} is not above 0.", remedy)
        if "fixed" in keys:
            if not isinstance(is_fixed := entry.at("fixed").value, bool):
                raise entry.at("fixed").wrong("`true` or `false`")
            changes["fixed"] = parameter.fixed | is_fixed
        if "bounds" in keys:
            lowest = min(pair.numbers(2, "end")[0] for pair in entry.at("bounds").items())
            changes["is_positive"] = lowest >= 0 if parameter.is_positive else lowest == 0
        parameter = replace(parameter, **changes)
        if parameter.is_positive and parameter.start.min() < 0:
            raise entry.fault(f"`{name}` starts below 0, which is its limit.", "Change `inits` or `bounds`.")
        return parameter


def pick(measurements: Mapping[str, Json], name: str | None) -> Json:
    if name is None and len(measurements) > 1:
        raise Slip(
            f"has {len(measurements)} measurements.", f"Add `measurement`. {nearest('', measurements)}"
        )
    if name is not None and name not in measurements:
        raise Slip(f"has no measurement `{name}`.", nearest(name, measurements))
    return measurements[name or next(iter(measurements))]


def read_sample(sample: Json) -> Sample:
    nominal = np.array(sample.at("data").numbers(), float)
    found: dict[tuple[str, str], Modifier] = {}
    for item in sample.at("modifiers").items(0):
        kind, name = item.at("type").value, item.at("name").text()
        if kind not in KINDS:
            raise item.at("type").fault(f"`{kind}` is not a kind of modifier.", nearest(str(kind), KINDS))
        modifier = Modifier(kind, name, modifier_data(kind, item, nominal))
        if found.setdefault((kind, name), modifier) != modifier:
            raise item.fault(f"The sample has another `{kind}` named `{name}`.", "Rename or remove one.")
    return Sample(sample.at("name").text(), nominal, tuple(found.values()))


def modifier_data(kind: Kind, modifier: Json, nominal: Floats) -> Any:
    bins = len(nominal)
    if kind == "histosys":
        data = modifier.at("data")
        return data.at("lo_data").numbers(bins), data.at("hi_data").numbers(bins)
    if kind == "normsys":
        data = modifier.at("data")
        if min(pair := (data.at("lo").number(), data.at("hi").number())) <= 0:
            remedy = "Give a small positive factor, or use a `histosys`."
            raise data.fault(f"The factor {min(pair):g} is not above 0.", remedy)
        return pair
    if kind in ("staterror", "shapesys"):
        errors = (data := modifier.at("data")).numbers(bins)
        # Workspaces made from relative errors have negative ones where the count is negative.
        if (lowest := np.min(errors, where=nominal > 0, initial=0)) < 0:
            raise data.fault(f"The error {lowest:g} is negative.", "Give each bin's standard deviation.")
        return errors
    return None
