"""Whether `ode` would give every label of `by` the rows that another table has for all of them."""

from collections.abc import Iterator, Mapping

import numpy as np

from inference.errors import Problem
from inference.formula.tree import Call, Index, Name, Node, children, reachable
from inference.formula.vectors import REDUCTIONS
from inference.study.data.build import DataBuilder
from inference.study.formulas import ParsedFormulas


def check_labelled_tables(builder: DataBuilder, formulas: ParsedFormulas) -> Iterator[Problem]:
    entries, uses = builder.entries, [use for use in formulas.uses if use.role == "ode"]
    keys = {use.path[1:]: use.node for use in uses}
    if not isinstance(by := keys.get(("by",)), Name):
        return
    own = entries.spellings.get(by.name, by.name)
    if len(np.unique(builder.values.get(own, 0))) < 2:
        return
    home, _, label = own.rpartition(".")
    current = {*builder.source.section("ode").get("states", ()), getattr(keys.get(("time",)), "name", "")}
    for hypothesis in formulas.hypotheses.values():
        defined: dict[str, Node] = {**builder.data.formulas}
        defined |= {name: Name(column) for name, column in builder.data.aliases.items()}
        defined |= {name: use.node for name, use in hypothesis.lines["define"].items()}
        for use in (use for use in uses if use.path[-1] in ("rate", "amount", "at")):
            partner = keys.get((*use.path[1:-1], "amount"), use.node)
            read = {
                entries.columns.get(n) for n in (*reachable(use.node, defined), *reachable(partner, defined))
            }
            for column in filter(entries.columns.__contains__, read_whole(use.node, defined, current, set())):
                table = entries.tables[entries.columns[column][0]]
                header, rows = table.header(label), builder.selections[table.name].rows
                if table.name == home or header is None or (table.name, header) in read:
                    continue
                # One label that was chosen may be meant for all. So may a table that lines up with the rows.
                labels = table.labels(header)[rows]
                is_chosen = len(rows) < table.table.rows and len(np.unique(labels)) == 1
                if is_chosen or np.array_equal(labels, builder.data.labels(own)):
                    continue
                remedy = (
                    f"Pick each label's own rows: multiply the amounts by `({table.name}.{label} == {own})`. "
                    "For `interp`, make the values a column beside the time."
                )
                cause = (
                    f"`{table.name}` has a column `{label}` too, but each `{by.name}` would get all its rows."
                )
                yield builder.source.problem(use.path, cause, remedy)
                return


def read_whole(node: Node, defined: Mapping[str, Node], current: set[str], seen: set[str]) -> Iterator[str]:
    """The names that a formula reads, less those that it only picks from or sums up beforehand."""
    if isinstance(node, Name) and node.name not in seen:
        seen.add(node.name)
        yield node.name
        if node.name in defined:
            yield from read_whole(defined[node.name], defined, current, seen)
    is_reduction = isinstance(node, Call) and node.function in REDUCTIONS and len(node.arguments) == 1
    if not isinstance(node, Index) and not (is_reduction and current.isdisjoint(reachable(node, defined))):
        for child in children(node):
            yield from read_whole(child, defined, current, seen)
