import math
from collections.abc import Iterator

from pydantic import Field, StrictBool

from inference.errors import Problem, nearest
from inference.study.data.data import Data
from inference.study.document import KeyPath
from inference.study.fields import Probability, Section, Span, Text
from inference.study.options import VIA, FrequentistVia, Simulation, Truth
from inference.study.values import Values

# What `solve` may count, by repeating or cutting a table.
DESIGNS = ("groups", "rows")


class Solve(Section):
    """The smallest value from which a power stays reached."""

    path: Text = Field(
        alias="for",
        description="What to vary: `data.<name>`, `truth.<name>`, `groups.<column>` or `rows.<table>`.",
    )
    power: Probability = Field(0.8, description="The power to reach.")
    between: Span = Field(description="The range to search, as `[low, high]`.")
    integer: StrictBool = Field(False, description="Whether to find the smallest whole value.")

    @property
    def subject(self) -> str:
        section, _, name = self.path.partition(".")
        return f"number of {section} ({name})" if section in DESIGNS else name

    def design(self, data: Data) -> tuple[str, str | None]:
        """The table that is repeated or cut, and the column whose groups are counted."""
        section, _, name = self.path.partition(".")
        column = data.aliases.get(name, name) if section == "groups" else None
        return (column or name).partition(".")[0], column

    def problems(self, values: Values, truth: Truth, path: KeyPath) -> Iterator[Problem]:
        source, data, place = values.source, values.data.values, (*path, "for")
        section, _, name = self.path.partition(".")
        numbers = [key for key in source.section("data") if key in data and not data[key].ndim]
        if not math.isfinite(self.between[1] - self.between[0]):
            cause = "The range to search is not finite."
            yield values.problem((*path, "between"), cause, "Give two numbers.")
        elif (self.integer or section in DESIGNS) and math.ceil(self.between[0]) > self.between[1]:
            yield values.problem((*path, "between"), "No whole number lies in this range.", "Widen it.")
        elif section in DESIGNS:
            yield from self.design_problems(values, path)
        elif section == "truth":
            yield from values.named(name, place)
            yield from values.allowed(name, self.between, (*path, "between"))
            if name in truth:
                cause = f"`{name}` is solved for, so its `truth` has no effect."
                yield values.problem(place, cause, f"Remove `{name}` from `truth`.")
        elif section != "data" or name not in numbers:
            known = [f"data.{key}" for key in numbers] + [
                f"truth.{key}" for key in source.section("parameters")
            ]
            ending = [option for option in known if option.partition(".")[2] == self.path]
            cause = f"`{self.path}` is neither a single number under `data` nor a parameter's `truth`."
            remedy = f"Write `{ending[0]}`." if ending else nearest(self.path, known)
            yield values.problem(place, cause, remedy)

    def design_problems(self, values: Values, path: KeyPath) -> Iterator[Problem]:
        data, (section, _, name) = values.data, self.path.partition(".")
        tables = {record.name for record in data.files if record.columns}
        columns = {name for name in data.values if name.partition(".")[0] in tables}
        known = (
            tables if section == "rows" else columns | {n for n, c in data.aliases.items() if c in columns}
        )
        if name not in known:
            cause = f"The model reads no {'table' if section == 'rows' else 'column'} `{name}`."
            remedy = nearest(name, known) or "Put the design in a table, as in `d: {table: {x: [0, 1]}}`."
            if section == "groups" and name in data.formulas:
                cause = f"`{name}` is derived, and only the groups of a table's column can be copied."
            elif section == "groups" and known:
                remedy = f"Give it a group term, as in `(1 | {name})`, or count another. {remedy}"
            yield values.problem((*path, "for"), cause, remedy)
        elif self.between[0] < 2:
            yield values.problem((*path, "between"), f"A design needs two {section} or more.", "Raise it.")


class Power(Simulation):
    """How often a test rejects."""

    test: Text = Field(description="The `test` output to study.")
    solve: Solve | None = Field(
        None, description="Finds the sample size, exposure or effect that gives a power."
    )
    via: FrequentistVia = Field("auto", description=VIA)

    rule = "power"
    answers = ("power",)
    references = {"test": ("test",)}

    def problems(self, values: Values, path: KeyPath) -> Iterator[Problem]:
        if self.solve is not None:
            yield from self.solve.problems(values, self.truth, (*path, "solve"))
