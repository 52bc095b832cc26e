"""A line's distribution at other times than those of its rows, for drawing the solution as a curve."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.distributions.base import Distribution
from inference.formula.tree import Call, Name
from inference.model.formulas import SOLUTION, Formulas
from inference.model.model import Model
from inference.model.ode.rows import label_codes, time_ranks, time_table
from inference.model.ode.system import System


@dataclass(frozen=True)
class AtTimes:
    """New rows, each a copy of one of the study's `rows` at another of the `times`."""

    model: Model
    system: System
    rows: Indices
    times: Floats

    @cached_property
    def codes(self) -> Indices:
        """The label of each of the study's rows, by number."""
        compiler = self.model.compiler
        table = compiler.definitions[SOLUTION].arguments[0]  # type: ignore[union-attr]
        assert isinstance(table, Call)
        return label_codes(*map(compiler.known.evaluate, table.arguments))

    def copied(self, values: Array) -> Array:
        return values[self.rows] if np.shape(values) == self.codes.shape else values

    @cached_property
    def solution(self) -> Formulas:
        """At any `#times`. The model's own is a constant, if the equations read no parameter."""
        call = self.model.compiler.definitions[SOLUTION]
        assert isinstance(call, Call)
        return self.model.compiler.formulas(
            {"": replace(call, arguments=(Name("#times"), *call.arguments[1:]))}
        )

    def states(self, theta: Floats) -> dict[str, Floats]:
        """The equations still read the study's own rows, so their tables and sums stay as they are."""
        count = self.codes.max() + 1
        # A label without new rows has the first time of its own.
        known = self.model.compiler.known[self.system.time]
        firsts = np.unique(self.codes, return_index=True)[1]
        times, codes = np.r_[self.times, known[firsts]], np.r_[self.codes[self.rows], np.arange(count)]
        data = {**self.model.data, "#times": time_table(times, codes)}
        solution = self.solution.evaluate(np, theta, data)[""]
        return dict(
            zip(self.system.states, solution[:, time_ranks(times, codes), codes][:, :-count], strict=True)
        )

    def formulas(self, line: str) -> Formulas:
        """Of the line, given the states."""
        compiler, states = self.model.compiler, dict.fromkeys(self.system.states, self.times)
        data = compiler.study.data
        values = {name: self.copied(value) for name, value in data.values.items()} | {
            self.system.time: self.times
        }
        written = {name: lambda labels=labels: self.copied(labels()) for name, labels in data.written.items()}
        return replace(
            compiler,
            study=replace(compiler.study, data=replace(data, values=values, written=written)),
            definitions={n: tree for n, tree in compiler.definitions.items() if n not in (*states, SOLUTION)},
            examples={**compiler.examples, **self.data, **states},
        ).formulas({line: self.model.lines[line]})

    @cached_property
    def data(self) -> dict[str, Array]:
        return {name: self.copied(values) for name, values in self.model.data.items()}

    def distributions(self, line: str, thetas: list[Floats]) -> list[Distribution]:
        formulas = self.formulas(line)
        return [formulas.evaluate(np, theta, self.data | self.states(theta))[line] for theta in thetas]
