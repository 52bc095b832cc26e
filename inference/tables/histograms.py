"""The histograms in a ROOT file."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inference.arrays import Floats
from inference.tables.binary import import_extra
from inference.tables.refusals import choose_part, excerpt, reading, refusal


class StoredHistogram(NamedTuple):
    counts: Floats
    errors: Floats
    edges: Floats
    underflow: float
    overflow: float
    # Of its axis.
    title: str


@dataclass(eq=False)
class HistogramFile:
    """Each histogram is read when it is first asked for."""

    path: Path
    # The ROOT class of each object.
    classes: dict[str, str]
    read: dict[str, StoredHistogram] = field(default_factory=dict)
    nbytes = 0

    def histogram(self, name: str) -> StoredHistogram:
        if name not in self.read:
            with reading(""):
                self.read[name] = self.load(name)
        return self.read[name]

    def load(self, name: str) -> StoredHistogram:
        known = [key for key, kind in self.classes.items() if kind.startswith("TH1")]
        path, semicolon, cycle = name.strip("/").partition(";")
        if path in self.classes and path not in known:
            cause = f"`{excerpt(path)}` is a {excerpt(self.classes[path])}, not a histogram of one variable."
            raise refusal(cause, "Name a TH1. A tree's branch is a column: read its file as a table first.")
        path = choose_part("histogram", path, known) + semicolon + cycle
        with self.path.open("rb") as stream, import_extra("uproot", "root").open(stream) as file:
            stored = file[path]
            counts, errors, edges = stored.values(flow=True), stored.errors(), stored.axis().edges()
            title = with_dollars(str(stored.axis().member("fTitle")))
        arrays = [np.array(values, float) for values in (counts[1:-1], errors, edges)]
        if not all(np.isfinite(values).all() for values in arrays):
            raise refusal(
                f"`{excerpt(path)}` holds values that are not finite.", "Check the events' weights."
            )
        for values in arrays:
            values.flags.writeable = False
        return StoredHistogram(arrays[0], arrays[1], arrays[2], float(counts[0]), float(counts[-1]), title)


def with_dollars(title: str) -> str:
    """Each word of ROOT's mathematics, as in `m_{#mu#mu} [GeV]`, in the notation of labels."""

    def typeset(word: re.Match[str]) -> str:
        return "$" + word[0].replace("#", "\\") + "$" if re.search(r"#[A-Za-z]|[_^]\{", word[0]) else word[0]

    return title if "$" in title else re.sub(r"(?:\{[^{}]*\}|\S)+", typeset, title.strip())


def open_histograms(path: Path) -> HistogramFile:
    with reading(str(path)), path.open("rb") as stream, import_extra("uproot", "root").open(stream) as file:
        return HistogramFile(path.absolute(), file.classnames(cycle=False))
