"""The `channels` of a study, with their formulas of data evaluated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inference.arrays import Floats
from inference.errors import InvalidStudy, Problem
from inference.formula.tree import Name, names
from inference.formula.vectors import describe
from inference.study.data.build import DataBuilder
from inference.study.document import KeyPath
from inference.study.fields import NumberContext, Slip, formula_text, numbers, shown
from inference.study.formulas import texts, trees
from inference.study.lowering.lowered import Lowered
from inference.study.lowering.templates.forms import ChannelForm, SampleForm
from inference.study.lowering.templates.model import Channel, Modifier, Sample
from inference.study.source import Source, dotted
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
        return Channel(name, observed, None if counts is None else counts.ravel(), samples, path, not shape)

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
        return channel, None if isinstance(node, Name) else self.numbers(written, path)

    def sample(
        self, form: SampleForm, nominal: Floats | None, shape: tuple[int, ...], path: KeyPath
    ) -> Sample:
        def by_bin(values: Any, *keys: str) -> Floats:
            if np.shape(values) not in ((), shape or (1,)):
                cause = f"This has {describe(np.shape(values))}, but the channel has {describe(shape)}."
                raise self.refusal((*path, *keys), cause, "Give one value for each bin.")
            return np.array(np.broadcast_to(values, shape or (1,)), float)

        modifiers = [Modifier("normsys", name, tuple(pair)) for name, pair in form.norm.items()]
        for name, pair in form.shape.items():
            modifiers.append(Modifier("histosys", name, tuple(by_bin(end, "shape", name) for end in pair)))
        if form.stat_error is not None:
            errors = by_bin(form.stat_error, "stat_error")
            modifiers.append(Modifier("staterror", f"staterror_{path[1]}", errors))
        formulas = {"nominal": form.nominal if nominal is None else None, "times": form.times}
        times = {(*path, key): formula_text(text) for key, text in formulas.items() if text is not None}
        counts = by_bin(1.0 if nominal is None else nominal, "nominal")
        return Sample(str(path[-1]), counts, tuple(modifiers), times)
