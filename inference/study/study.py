"""A study at one sweep point, with its keys validated and its data read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from inference.errors import Problem
from inference.formula.tree import Node
from inference.study.outputs.base import Options
from inference.study.sections import Hypothesis, Parameter


@dataclass(frozen=True)
class Data:
    # Everything that has a value, derived data too: float64 arrays, or arrays of str for text.
    # A table's columns in use are here as `runs.x`; a histogram adds `n.edges` and `n.centres`.
    values: Mapping[str, NDArray[Any]]
    # The formulas of derived data; a histogram's is `histogram(mass, n.edges)`. Those that read
    # planned data have no value.
    formulas: Mapping[str, Node] = field(default_factory=dict)
    # Other spellings, as from `x` to `runs.x`.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Planned data, with the number of rows where it is given.
    planned: Mapping[str, int | None] = field(default_factory=dict)
    # The `where` of each table that has one, in terms of `runs.x`.
    filters: Mapping[str, Node] = field(default_factory=dict)

    def place(self, name: str, row: int) -> str:
        """Where a value came from, for messages: "runs.csv, line 7" or "row 3"."""
        return f"row {row}"


@dataclass(frozen=True)
class Study:
    """Formulas are kept as text that is known to parse."""

    title: str
    description: str
    seed: int
    data: Data
    parameters: Mapping[str, Parameter]
    define: Mapping[str, str]
    model: Mapping[str, str]
    priors: Mapping[str, str]
    hypotheses: Mapping[str, Hypothesis]
    outputs: Mapping[str, Options]
    # The functions of the `python` file.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def problem(self, path: tuple[str, ...], cause: str, remedy: str = "") -> Problem:
        """A problem placed at the file and line of a key, such as ("model", "y")."""
        raise NotImplementedError

    def with_changes(self, changes: Mapping[str, Any]) -> "Study":
        """The study with the values at some dotted paths replaced. Files are not read again."""
        raise NotImplementedError
