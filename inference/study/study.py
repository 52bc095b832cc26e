"""A study at one sweep point, with its keys validated and its data read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from inference.errors import Problem
from inference.study.changes import with_changes
from inference.study.data.data import Data
from inference.study.ode import Ode
from inference.study.options import Options
from inference.study.plot import PlotStyle
from inference.study.predictors import Predictor
from inference.study.sections import Blind, Hypothesis, Parameter
from inference.study.source import Source

Made = TypeVar("Made")


@dataclass(frozen=True)
class Study:
    """Formulas are kept as text that is known to parse."""

    title: str
    description: str
    seed: int
    # In seconds.
    budget: float
    data: Data
    parameters: Mapping[str, Parameter]
    define: Mapping[str, str]
    model: Mapping[str, str]
    priors: Mapping[str, str]
    hypotheses: Mapping[str, Hypothesis]
    outputs: Mapping[str, Options]
    source: Source = field(repr=False)
    # What made this study from its source.
    build: Callable[[Source], "Study"] = field(repr=False)
    # The functions of the `python` file, and the sha256 of that file.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    python_digest: str = ""
    # Plain accounts of the keys that were lowered to the sections above, as under "templates".
    lowered: Mapping[str, Any] = field(default_factory=dict)
    ode: Ode | None = None
    # How many times its solver has been made stricter, after a check of its accuracy.
    ode_effort: int = 0
    predictors: Mapping[str, Predictor] = field(default_factory=dict)
    blind: Blind | None = None
    plot: PlotStyle | None = None
    # Shared by the renumbered studies of a sweep, which differ only in numbers that the model alone reads.
    form: object = field(default_factory=object, init=False, repr=False, compare=False)

    def reuse(self, step: Any, work: Callable[[], Made], *inputs: Any) -> Made:
        """As `Source.reuse`, for work that reads none of those numbers."""
        return self.source.reuse(step, (self.form, *inputs), work)

    def problem(self, path: tuple[str, ...], cause: str, remedy: str = "") -> Problem:
        """A problem placed at the file and line of a key, such as ("model", "y")."""
        return self.source.problem(path, cause, remedy)

    def resized(self, table: str, groups: str | None, count: int) -> "Study":
        """The study with that many rows in a table, or that many groups of one of its columns."""
        return self.rebuilt(replace(self.source.written or self.source, resize=(table, groups, count)))

    def with_changes(self, changes: Mapping[str, Any]) -> "Study":
        """The study with the values at some dotted paths replaced. Files are not read again."""
        places = dict.fromkeys(changes, (self.source.file, None))
        return self.rebuilt(with_changes(self.source.written or self.source, changes, places))

    def rebuilt(self, source: Source) -> "Study":
        """It keeps the tolerance that the differential equations were found to need."""
        return replace(self.build(source), ode_effort=self.ode_effort)
