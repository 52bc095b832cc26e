"""The flags of censored rows, which toys draw anew, and the columns that they come from."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from inference.arrays import Array
from inference.errors import FormulaError
from inference.formula.lines import call
from inference.formula.tree import Call, Name, Node, Number, map_children, reachable
from inference.model.compiler import Compiler, canonical

FLAGS = ("above", "below")


def flags_of(node: Node) -> dict[str, Node]:
    is_censored = isinstance(node, Call) and node.function == "censored"
    return {side: flag for side, flag in getattr(node, "keywords", ()) if is_censored and side in FLAGS}


def with_flags_as_data(name: str, node: Node, compiler: Compiler, data: dict[str, Array]) -> Node:
    """The line with its flags among the data, as `name#above` and `name#below`."""
    if not (written := flags_of(node)):
        return node
    if name not in compiler.study.data.values:
        raise FormulaError("Planned data have no censoring flags.", "Give the limits, as `low=` or `high=`.")
    assert isinstance(node, Call)
    keywords, known = dict(node.keywords), compiler.known.where(data)
    for side, formula in written.items():
        if set(reachable(formula, compiler.definitions)) & set(compiler.study.parameters):
            raise FormulaError(f"The flags `{side}=` depend on a parameter.", "Give a formula of the data.")
        flags = np.asarray(known.evaluate(formula))
        if flags.dtype.kind not in "fb" or flags.shape not in ((), data[name].shape):
            raise FormulaError(f"`{side}=` needs one flag, 0 or 1, for each row of `{name}`.")
        data[f"{name}#{side}"] = np.broadcast_to(flags, data[name].shape).astype(float)
        keywords[side] = Name(f"{name}#{side}")
    return replace(node, keywords=(*keywords.items(), ("recorded", Name(name))))


def formulas_in(compiler: Compiler, lines: Collection[str]) -> dict[str, Node]:
    study = compiler.study
    derived = {
        name: canonical(tree, study) for name, tree in study.data.formulas.items() if name not in lines
    }
    return {**derived, **compiler.definitions}


def flag_columns(lines: Mapping[str, Node], compiler: Compiler) -> dict[str, Node | None]:
    """Each column that flags are made from, as a formula of them; None if they do not tell its values."""
    found: dict[str, Node | None] = {}
    values = compiler.study.data.values
    for name, side, flag in ((n, *pair) for n, line in lines.items() for pair in flags_of(line).items()):
        read = reachable(flag, formulas := formulas_in(compiler, lines))
        columns = [n for n in read if n not in formulas and np.ndim(values.get(n, 0))]
        if name not in values or lines.keys() & read:
            continue
        for column in columns:
            is_own = column not in found and len(columns) == 1 and values[column].dtype.kind == "f"
            levels = np.unique(values[column]) if is_own else np.empty(0)
            levels = np.array([0.0, 1.0]) if len(levels) == 1 and levels[0] in (0, 1) else levels
            found[column] = None
            if len(levels) == 2:
                scope = compiler.known.where({column: levels})
                flags = np.asarray(scope.evaluate(spelt_out(flag, formulas, {column: Name(column)}))) != 0
                if flags.sum() == 1:
                    ends = (Number(float(levels[flags == state][0])) for state in (True, False))
                    found[column] = call("where", Name(f"{name}#{side}"), *ends)
    return found


def spelt_out(node: Node, formulas: Mapping[str, Node], columns: Mapping[str, Node | None]) -> Node:
    """The tree with those columns replaced, also inside the formulas that it reads."""
    if not columns.keys() & reachable(node, formulas):
        return node
    if not isinstance(node, Name):
        return map_children(node, lambda child: spelt_out(child, formulas, columns))
    if node.name not in columns:
        return spelt_out(formulas[node.name], formulas, columns)
    if (formula := columns[node.name]) is None:
        raise FormulaError(
            f"`{node.name}` tells which rows are censored, and toys draw that anew.",
            "Give the flags a column of 0 and 1 of their own, and read that.",
        )
    return formula
