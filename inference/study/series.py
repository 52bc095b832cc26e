"""The gaps that left-out rows make in a series."""

from collections.abc import Iterator
from itertools import chain

from inference.formula.tree import called
from inference.study.data.data import Data
from inference.study.formulas import ParsedFormulas
from inference.study.source import Source, mapping


def gap_notes(source: Source, formulas: ParsedFormulas, data: Data) -> Iterator[str]:
    for record in data.files:
        drops = mapping(source.section("data").get(record.name)).get("missing") == "drop"
        trees = chain((use.node for use in formulas.uses), data.formulas.values())
        if drops and record.dropped and any("lag" in called(tree) for tree in trees):
            yield (
                f"Rows of `{record.name}` were left out, and `lag` reads the last row that was kept, however "
                "far back. Let the model read the time between rows, or restart the series with `by=`."
            )
