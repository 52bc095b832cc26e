"""The `channels` of a study, with their formulas of data evaluated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from inference.arrays import Floats
from inference.errors import FormulaError, InvalidStudy, Problem
from inference.formula.sizes import Size, Sizes
from inference.formula.tree import Name, names, reachable
from inference.formula.vectors import describe
from inference.study.data.build import DataBuilder
from inference.study.data.hiding import hidden_names
from inference.study.document import KeyPath
from inference.study.fields import NumberContext, Slip, formula_text, numbers, shown, tree
from inference.study.formulas import texts, trees
from inference.study.lowering.lowered import Lowered
from inference.study.lowering.templates.forms import ChannelForm, SampleForm
from inference.study.lowering.templates.model import Channel, Modifier, Sample
from inference.study.source import Source, dotted, mapping
from inference.study.validation import Unavailable, validate


def names_read(source: Source) -> Iterator[str]:
    return (name for node in trees(texts(source.raw.get("channels"))) for name in names(node))


@dataclass
class ChannelReader:
    source: Source
    data: Callable[[], DataBuilder]
    lowered: Lowered
    problems: list[Problem] = field(default_factory=list)

    def read(self) -> list[Channel]:
        written = self.source.raw["channels"]
        if not isinstance(written, dict) or not written:
            remedy = "Write `channels: {SR: {observed: n, samples: {…}}}`."
            raise self.refusal(("channels",), f"This is {shown(written or None)}, with no channel.", remedy)
        channels = []
        for name, keys in written.items():
            try:
                channels.append(self.channel(name, keys))
            except InvalidStudy as error:
                self.problems += error.problems
        if len(channels) < len(written):
            raise InvalidStudy(*self.data().entries.problems, *self.problems)
        self.check_factors(channels)
        return channels

    def refusal(self, path: KeyPath, cause: str, remedy: str) -> InvalidStudy:
        return InvalidStudy(self.source.problem(path, f"`{dotted(path)}`: {cause}", remedy))

    def channel(self, name: str, keys: Any) -> Channel:
        path = ("channels", name)
        whole = validate(ChannelForm, keys, path, self.source)
        if whole.value is None or whole.problems:
            raise InvalidStudy(*whole.problems)
        if not whole.value.samples:
            raise self.refusal((*path, "samples"), "There are none.", "Add one, as `top: {nominal: [5, 3]}`.")
        results = {
            sample: validate(SampleForm, keys, (*path, "samples", sample), self.source, self.data().constant)
            for sample, keys in whole.value.samples.items()
        }
        forms = {sample: r.value for sample, r in results.items() if r.value and r.whole and not r.problems}
        if len(forms) < len(results):
            raise InvalidStudy(*(problem for result in results.values() for problem in result.problems))
        nominals = {s: self.nominal(form, (*path, "samples", s, "nominal")) for s, form in forms.items()}
        observed, counts = self.observed(name, whole.value.observed, (*path, "observed"))
        known = [values for values in (counts, *nominals.values()) if values is not None]
        if not known:
            remedy = "Give a sample's `nominal` as data, and the rest under `times`."
            raise self.refusal(path, "Nothing says how many bins it has.", remedy)
        shape = counts.shape if counts is not None else max(values.shape for values in known)
        samples = tuple(
            self.sample(form, nominals[sample], shape, (*path, "samples", sample))
            for sample, form in forms.items()
        )
        self.check_edges(keys, len(samples[0].nominal), path)
        return Channel(name, observed, None if counts is None else counts.ravel(), samples, path, not shape)

    def check_edges(self, keys: Any, bins: int, path: KeyPath) -> None:
        """Histograms with equally many bins would be added up even if those were different ones."""
        values = self.data().values
        read = (name.removesuffix(".errors") for node in trees(texts(keys)) for name in names(node))
        edges = {n: values[f"{n}.edges"] for n in read if len(values.get(f"{n}.edges", ())) == bins + 1}
        for first, second in pairwise(edges):
            # ROOT may keep edges in single precision.
            if not np.allclose(edges[first], edges[second], 1e-6, 1e-6 * np.diff(edges[first]).min()):
                cause = f"The histograms `{first}` and `{second}` have different edges."
                remedy = f"Give them the same bins, or else use a copy: `copy: 1 * {second}` under `data`."
                raise self.refusal(path, cause, remedy)

    def numbers(self, value: Any, path: KeyPath) -> Floats:
        try:
            return np.asarray(numbers(value, NumberContext(self.data().constant)))  # type: ignore[arg-type]
        except Unavailable:
            raise InvalidStudy(*self.data().entries.problems) from None
        except Slip as slip:
            raise self.refusal(path, slip.cause, slip.remedy) from None

    def nominal(self, form: SampleForm, path: KeyPath) -> Floats | None:
        """None for a formula of parameters or definitions, which is left to the model."""
        varying = {*self.source.section("parameters"), *self.source.section("define")}
        read = [name for node in trees(texts(form.nominal)) for name in names(node) if name in varying]
        if not read:
            return self.numbers(form.nominal, path)
        if form.shape or form.stat_error is not None:
            cause = f"With `shape` or `stat_error` it must be data, which `{read[0]}` is not."
            raise self.refusal(path, cause, "Keep the counts here, and move the rest to `times`.")
        return None

    def observed(self, channel: str, written: Any, path: KeyPath) -> tuple[str, Floats | None]:
        """The name of the counts, and their values unless they are planned."""
        node = next(iter(trees([written])), None) if isinstance(written, str) else None
        if isinstance(node, Name) and written != "planned":
            is_planned = self.data().awaits(self.data().entries.column(node.name))
            return node.name, None if is_planned else self.numbers(written, path)
        self.lowered.add("data", channel, written, path)
        is_unknown = isinstance(node, Name) or channel in hidden_names(self.source)
        return channel, None if is_unknown else self.numbers(written, path)

    def sample(
        self, form: SampleForm, nominal: Floats | None, shape: tuple[int, ...], path: KeyPath
    ) -> Sample:
        def by_bin(values: Any, *keys: str) -> Floats:
            if np.shape(values) not in ((), shape or (1,)):
                raise self.wrong_length((*path, *keys), np.shape(values), shape)
            return np.array(np.broadcast_to(values, shape or (1,)), float)

        modifiers = [Modifier("normsys", n, tuple(pair), (*path, "norm", n)) for n, pair in form.norm.items()]
        for name, pair in form.shape.items():
            ends = tuple(by_bin(end, "shape", name) for end in pair)
            modifiers.append(Modifier("histosys", name, ends, (*path, "shape", name)))
        if form.stat_error is not None:
            errors = by_bin(form.stat_error, "stat_error")
            modifiers.append(Modifier("staterror", f"staterror_{path[1]}", errors, (*path, "stat_error")))
        formulas = {"nominal": form.nominal if nominal is None else None, "times": form.times}
        times = {(*path, key): formula_text(text) for key, text in formulas.items() if text is not None}
        counts = by_bin(1.0 if nominal is None else nominal, "nominal")
        return Sample(str(path[-1]), counts, tuple(modifiers), times)

    def check_factors(self, channels: Sequence[Channel]) -> None:
        """Refuses the formulas of `times` that cannot multiply their samples."""
        data = self.data()
        written = self.source.section("define").items()
        definitions = {n: data.entries.resolved(node) for n, v in written for node in trees([str(v)])}
        given = {name: mapping(keys).get("size") for name, keys in self.source.section("parameters").items()}
        known = {name: Size((size,)) for name, size in given.items() if isinstance(size, int)}
        sizes = Sizes(data.values, definitions, known)
        own = {data.entries.column(n) for c in channels for n in (c.observed, c.total, *c.yields.values())}
        for channel in channels:
            for path, text in (pair for sample in channel.samples for pair in sample.times.items()):
                try:
                    shape = sizes.of(node := data.entries.resolved(tree(text))).shape
                except (Slip, FormulaError) as error:
                    raise self.refusal(path, error.cause, error.remedy) from None
                if shape not in ((), (channel.bins,)):
                    raise self.wrong_length(path, shape, (channel.bins,))
                for name in sorted(own.intersection(reachable(node, definitions))):
                    cause = f"It reads `{name}`, but no sample may depend on a channel's counts or yields."
                    raise self.refusal(path, cause, "Let the channels share a parameter instead.")

    def wrong_length(self, path: KeyPath, shape: tuple[int, ...], wanted: tuple[int, ...]) -> InvalidStudy:
        cause = f"This has {describe(shape)}, but the channel has {describe(wanted)}."
        return self.refusal(path, cause, "Give one value for each bin.")
