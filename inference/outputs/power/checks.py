from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from inference.arrays import Array
from inference.errors import FormulaError, InvalidStudy, Problem
from inference.formula.tree import Call, Index, Name, Node, walk
from inference.model.build import build_model
from inference.model.model import Model
from inference.model.structure import trees_of
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import USE_AUTO
from inference.outputs.checks.truths import truth_problems
from inference.outputs.power.spec import DESIGNS, Power, Solve
from inference.outputs.test.checks import pair_of
from inference.outputs.test.spec import Test
from inference.study.options import Under


def problems(options: Power, checker: Checker) -> Iterator[Problem]:
    test, truth = checker.options(options.test, Test), options.truth
    if test.method == "cls" and options.via == "asymptotic":
        cause = f"The power of `{options.test}`, which uses CLs, takes a sum or toys."
        yield checker.problem("via", cause, f"{USE_AUTO} The test itself may be asymptotic.")
    elif options.via == "asymptotic" and (
        test.statistic != "likelihood_ratio" or pair_of(test, checker).asymptotic is None
    ):
        yield checker.problem("via", f"No asymptotic theory applies to `{options.test}`.", USE_AUTO)
    if (
        (solve := options.solve)
        and solve.path.partition(".")[0] in DESIGNS
        and (checker.model(test.h0).has_lag or checker.model(test.h1).has_lag)
    ):
        cause = "`lag` reads the rows in their order, which repeating or cutting a table would lose."
        yield checker.problem(
            "solve", cause, "Plan the rows, as in `y: {planned: n}`, and solve for `data.n`."
        )
    elif solve and solve.path.partition(".")[0] in DESIGNS:
        yield from copying_problems(solve, checker, test.h1)
    if solve and solve.path.startswith("truth."):
        truth = {**truth, solve.path.removeprefix("truth."): [sum(solve.between) / 2]}
    yield from truth_problems(checker, truth, test.h1, is_final=solve is None)


def copying_problems(solve: Solve, checker: Checker, under: Under) -> Iterator[Problem]:
    """A latent value that belongs to one group or row must not be shared with the copies of that."""
    model, data = checker.model(under), checker.study.data
    table, column = solve.design(data)
    rows = next(len(values) for name, values in data.values.items() if name.startswith(f"{table}."))
    units = np.unique(data.labels(column), return_inverse=True)[1] if column else np.arange(rows)
    nested = {
        node: count
        for node, positions in latent_reads(model).items()
        if positions.shape == (rows,)
        and (count := len(np.unique(positions))) == len(np.unique(positions * rows + units))
    }
    if not nested:
        return
    try:
        larger = latent_reads(build_model(checker.study.resized(table, column, int(units.max()) + 2), under))
    except InvalidStudy:
        # The search reports this, at the size that it tries.
        return
    for node, count in nested.items():
        if node in larger and len(np.unique(larger[node])) <= count:
            read = (n for n in model.reads(node) if n in model.lines and n not in model.data)
            name = next(read).partition(".")[0]
            cause = f"Copies of the design would share the latent values of `{name}`, and add no new ones."
            remedy = "Group them by a column of the table itself, with `index: <column>` or `(1 | <column>)`."
            yield checker.problem(("solve", "for"), cause, remedy)
            return


def latent_reads(model: Model) -> dict[Node, Array]:
    """For each `u[group]` of latent values, the element that each row reads."""
    found, latent = dict[Node, Array](), model.lines.keys() - model.data.keys()
    for node in (node for tree in trees_of(model) for node in walk(tree)):
        match node:
            case Index(target, (Name() | Call() as index,)) if not latent.isdisjoint(model.reads(target)):
                # The index may be the variable of an integral or a recursion.
                with suppress(FormulaError):
                    if model.compiler.examples.keys().isdisjoint(model.reads(index)):
                        found[node] = model.compiler.positions(target, index)
    return found
