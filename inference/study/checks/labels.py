"""Whether the text that a formula compares with occurs in the data: a misspelt label matches no row."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from inference.errors import Problem
from inference.formula.tree import Call, Name, Node, Text, walk
from inference.study.data.build import DataBuilder
from inference.study.data.hiding import owner
from inference.study.formulas import ParsedFormulas


def check_labels(builder: DataBuilder, formulas: ParsedFormulas) -> tuple[list[Problem], list[str]]:
    """A problem for each absent label that resembles one in the data, and a note for each other."""
    entries, source, data = builder.entries, builder.source, builder.data
    problems: list[Problem] = []
    notes: dict[str, None] = {}
    if not entries.tables and not any(values.dtype.kind == "U" for values in data.values.values()):
        return problems, []
    written = [(use.path, use.node) for use in formulas.uses if formulas.reading.as_text]
    written += [(("data", name), node) for name, node in (*data.formulas.items(), *data.filters.items())]
    for path, node in written:
        for name, label in comparisons(node):
            column = data.aliases.get(name, name)
            if owner(column) in {*map(owner, builder.hiding.sources), *builder.hiding.event_tables}:
                continue  # That no blind event has the label is a secret.
            labels = builder.values.get(column)
            if column in entries.columns and (labels is None or labels.dtype.kind == "U"):
                # In all rows: one group of a sweep need not have every label.
                table, header = entries.columns[column]
                labels = entries.tables[table].labels(header) if table in builder.selections else None
            if labels is None or labels.dtype.kind != "U":
                continue
            found = source.reuse(("label", column, label), (labels,), lambda: closest(label, labels))  # noqa: B023
            absent = f'No row of `{name}` is "{label}".'
            if found is None:
                notes[absent] = None
            elif found != label:
                problems.append(source.problem(path, absent, f'Did you mean "{found}"?'))
    return problems, list(notes)


def comparisons(node: Node) -> Iterator[tuple[str, str]]:
    for part in walk(node):
        match part:
            case Call("==" | "!=", (Name(name), Text(label)) | (Text(label), Name(name))):
                yield name, label


def closest(label: str, labels: NDArray[Any]) -> str | None:
    """The label if it occurs, or else one spelt nearly like it. Other digits make another label."""
    if (labels == label).any():
        return label
    digits = re.sub(r"\D", "", label)
    distinct = dict.fromkeys(labels.ravel()[:100_000].tolist())
    alike = {other.casefold(): other for other in distinct if re.sub(r"\D", "", other) == digits}
    # `uncensored` is not a misspelling of `censored`.
    sized = [other for other in alike if abs(len(other) - len(label.strip())) <= 1]
    close = difflib.get_close_matches(label.strip().casefold()[:200], sized, n=1, cutoff=0.75)
    return alike[close[0]] if close else None
