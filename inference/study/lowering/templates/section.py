"""The lowering of `channels` and `workspace`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inference.arrays import Floats
from inference.errors import InvalidStudy, Problem
from inference.formula.tree import quoted
from inference.study.data.build import DataBuilder
from inference.study.data.hiding import hidden_names, withheld
from inference.study.fields import NumberContext, Slip, number
from inference.study.formulas import texts
from inference.study.limits import MAX_TEMPLATE_VALUES
from inference.study.lowering.lowered import Lowered, Lowering
from inference.study.lowering.templates.channels import ChannelReader, names_read
from inference.study.lowering.templates.files import WorkspaceFiles
from inference.study.lowering.templates.model import Channel, Templates
from inference.study.lowering.templates.packing import Packer
from inference.study.lowering.templates.parameters import Conflict, Nuisance, find_parameters
from inference.study.source import Source, dotted, mapping
from inference.study.validation import Unavailable


def lower_templates(source: Source, data: Callable[[], DataBuilder]) -> Lowered:
    if source.raw.get("channels") is not None or source.section("data"):
        return lowered_anew(source, data)
    inputs = tuple(map(source.raw.get, ("workspace", "parameters", "priors", "model", "blind")))
    return source.reuse("templates", (*inputs, mentions(source)), partial(lowered_anew, source, data))


def mentions(source: Source) -> frozenset[str]:
    """The study's own texts that may name a sample's yield."""
    sections = [keys for name, keys in source.raw.items() if name not in ("data", "workspace", "sweep")]
    found = [*texts(sections), *map(str, source.section("define"))]
    return frozenset(text.replace("``", "`") for text in found if "." in text)


def read_channels(
    source: Source, files: Sequence[WorkspaceFiles], data: Callable[[], DataBuilder], lowered: Lowered
) -> Iterator[Channel]:
    channels = [channel for one in files for channel in one.workspace().channels]
    used = {name for channel in channels for name in channel.parameters}
    reader = ChannelReader(source, data, lowered)
    for channel in channels:
        # Counts go by the name of their channel, unless a parameter has it.
        name = f"{channel.name}.observed" if channel.name in used else channel.name
        counts = channel.counts
        if name in source.section("data"):
            lowered.add("data", name, source.section("data")[name], ("data", name))
            counts = reader.observed(name, quoted(name), ("data", name))[1]
        elif name in hidden_names(source):
            lowered.add("data", name, np.zeros(channel.bins), channel.origin)
            counts = None
        else:
            lowered.add("data", name, counts, channel.origin)
        yield replace(channel, observed=name, counts=counts)
    if source.raw.get("channels") is not None:
        yield from reader.read()


def lowered_anew(source: Source, data: Callable[[], DataBuilder]) -> Lowered:
    lowered, files = Lowered(), WorkspaceFiles.of(source)
    channels: list[Channel] = []
    for channel in read_channels(source, files, data, lowered):
        channels.append(replace(channel, offset=channels[-1].span.stop if channels else 0))
    if problems := list(channel_problems(source, channels)):
        raise InvalidStudy(*problems)
    parameters = configured_parameters(source, channels, files)
    declare(source, parameters, data, lowered)
    packer = Packer(channels, parameters, own_scalars(source, channels, parameters))
    packer.add_channels(mentions(source))
    packer.add_constraints()
    constraints = Counter[str](one.constraint or "none" for one in parameters.values() for _ in one.start)
    lowered.update(packer.lowered)
    named = tuple(dict.fromkeys(poi for one in files if (poi := one.workspace().poi)))
    used = tuple(poi for poi in named if poi in parameters)
    lowered.poi = used or named
    lowered.descriptions["templates"] = Templates(tuple(channels), constraints, used)
    for one in files:
        is_blind = any(f"{c.name}.observed" in hidden_names(source) for c in one.workspace().channels)
        lowered.files += map(withheld, one.records()) if is_blind else one.records()
    lowered.notes += notes(channels)
    return lowered


def configured_parameters(
    source: Source, channels: Sequence[Channel], files: Sequence[WorkspaceFiles]
) -> dict[str, Nuisance]:
    """With the settings of each workspace that uses them, which must agree on all but hints."""
    try:
        defaults = find_parameters(channels)
    except Conflict as conflict:
        raise InvalidStudy(source.problem(conflict.origin, conflict.cause, conflict.remedy)) from None
    found: dict[str, Nuisance] = {}
    for one in files:
        workspace = one.workspace()
        for name in sorted({name for channel in workspace.channels for name in channel.parameters}):
            with one.reporting():
                parameter = workspace.configured(name, defaults[name])
            if found.setdefault(name, parameter).meaning() != parameter.meaning():
                cause = f"Two workspaces limit, fix or constrain `{name}` differently."
                raise one.refusal("file", cause, f"Make them agree, or add `rename: {{{name}: …}}` to one.")
    return defaults | found


def declare(
    source: Source, parameters: Mapping[str, Nuisance], data: Callable[[], DataBuilder], lowered: Lowered
) -> None:
    """The keys that the study gives a parameter replace those that it has by default."""
    written, priors = source.section("parameters"), {**source.section("priors"), **source.section("model")}
    for name, parameter in parameters.items():
        keys, origin = parameter.declaration(), parameter.origin
        if name in written:
            origin, own = ("parameters", name), written[name]
            for key in sorted({"size", "index"} & mapping(own).keys()):
                cause = f"`{name}` takes its size from its `{parameter.kind}`."
                raise InvalidStudy(source.problem((*origin, key), cause, f"Remove `{key}`."))
            if not lies_within(parameter.start, mapping(own), data):
                del keys["start"]
            keys = {**keys, **(own or {})} if own is None or isinstance(own, dict) else own
        lowered.add("parameters", name, keys, origin)
        if parameter.constraint and name not in priors:
            # The constraint is in the likelihood, so a flat prior leaves it to act as the prior.
            lowered.add("priors", name, "flat", parameter.origin)


def lies_within(start: Floats, keys: Mapping[str, Any], data: Callable[[], DataBuilder]) -> bool:
    """Whether the study's own limits allow a start. Validation reports a limit that is no number."""
    context: Any = NumberContext(lambda text: data().constant(text))
    try:
        low, high = number(keys.get("min", -np.inf), context), number(keys.get("max", np.inf), context)
    except (Slip, Unavailable):
        return False
    return bool(low <= start.min() and start.max() <= high)


def own_scalars(source: Source, channels: Sequence[Channel], parameters: Mapping[str, Nuisance]) -> list[str]:
    """The study's scalar parameters that are all of a `times`."""
    formulas = {text for channel in channels for sample in channel.samples for text in sample.times.values()}
    return [
        name
        for name, keys in source.section("parameters").items()
        if name in formulas and name not in parameters and not {"size", "index"} & mapping(keys).keys()
    ]


def channel_problems(source: Source, channels: Sequence[Channel]) -> Iterator[Problem]:
    names: dict[str, Channel] = {}
    lines: dict[str, Channel] = {}
    for channel in channels:
        name, origin = channel.name, channel.origin
        if (other := names.setdefault(name, channel)) is not channel:
            cause = f"Both `{dotted(other.origin)}` and `{dotted(origin)}` have a channel `{name}`."
            yield source.problem(origin, cause, f"Add `rename: {{{name}: …}}` to a workspace.")
        elif (other := lines.setdefault(channel.observed, channel)) is not channel:
            cause = f"The channels `{other.name}` and `{name}` both observe `{channel.observed}`."
            yield source.problem(origin, cause, "Give each its own counts, or put all the samples in one.")
        for awkward in sorted(one for one in (name, *channel.parameters) if "[" in one):
            cause = f"The name `{awkward}` has a `[`, which here marks an element of a vector."
            yield source.problem(
                origin, cause, "Give it another name; a workspace takes `rename: {old: new}`."
            )
        if (total := channel.nominal).min() < 0:
            cause = f"The samples of `{name}` sum to {total.min():g} in bin {total.argmin() + 1}."
            yield source.problem(origin, cause, "Merge that bin with its neighbour, or simulate more events.")
    shapes = {m.name for c in channels for s in c.samples for m in s.modifiers if m.kind == "histosys"}
    size = (1 + 2 * len(shapes)) * max(len(c.samples) for c in channels) * sum(c.bins for c in channels)
    if size > MAX_TEMPLATE_VALUES:
        cause = f"The templates have {size:,} values, and the limit is {MAX_TEMPLATE_VALUES:,}."
        yield source.problem(channels[0].origin[:1], cause, "Merge samples or bins, or prune variations.")


def notes(channels: Sequence[Channel]) -> Iterator[str]:
    fractional = [c.name for c in channels if c.counts is not None and np.any(c.counts % 1)]
    if fractional:
        yield f"The counts of {listed(fractional)} are not whole, so they are scored by `continuous_poisson`."
    if negative := [channel.name for channel in channels if channel.can_turn_negative()]:
        yield (
            f"A shape variation at -1 or +1 makes the total of a bin negative in {listed(negative)}. "
            "The likelihood is 0 there, so fits and samplers keep to where the total is positive."
        )


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


TEMPLATES = Lowering(
    applies=lambda source: source.raw.get("channels") is not None or source.raw.get("workspace") is not None,
    reads=names_read,
    lower=lower_templates,
)
