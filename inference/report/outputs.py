"""The rows of a run, gathered into lines that can be tabulated, put into words or plotted."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import chain
from operator import attrgetter
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from inference.records import Row
from inference.report import rounding
from inference.store import Run, Task
from inference.verdicts import GRAVITY

# Options that a formula of swept data may change. Only their values at the first point are stored.
NUMERIC_OPTIONS = ("h0", "h1", "alpha", "threshold", "solve")

Item = TypeVar("Item")
Key = TypeVar("Key")
More = ParamSpec("More")


@dataclass
class ResultLine:
    """The quantities that share a sweep point, a subject and every setting."""

    task: Task
    under: str
    truth: Mapping[str, float | str]
    of: str
    level: float | None
    piece: int | None
    at: Mapping[str, float | str] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)

    def value(self, quantity: str) -> float | None:
        row = self.rows.get(quantity)
        return None if row is None or row.value is None or math.isnan(row.value) else float(row.value)

    def mc_error(self, quantity: str) -> float:
        error = self.rows[quantity].mc_error if quantity in self.rows else None
        return error if error and rounding.is_scale(error) else 0.0

    @property
    def status(self) -> str:
        return str(max((row.status for row in self.rows.values()), key=GRAVITY.index))

    @property
    def method(self) -> str:
        return next(iter(self.rows.values())).method

    @property
    def settings(self) -> dict[str, Any]:
        """Its sweep point, hypothesis, true values and new row, by the names under which they are shown."""
        under = {"under": self.under} if self.under not in ("", "full") else {}
        truth = self.truth and {f"true {name}": value for name, value in self.truth.items()}
        return {**self.task.point, **under, **truth, **self.at}


Lines = Sequence[ResultLine]


@dataclass(frozen=True)
class Wording:
    """How one kind of output is reported."""

    # Its answer at one sweep point, under one hypothesis.
    sentences: Callable[["Output", Lines], Iterable[str]] = lambda output, lines: ()
    # The quantities that a sweep plots and sums up.
    headlines: tuple[str, ...] = ()
    # Whether its sentences are long and alike, so that each gets a line.
    line_each: bool = False
    # Whether its rows are of `interval` outputs, and not of parameters.
    of_intervals: bool = False
    # A warning for the top of the page, if its results call for one.
    concern: Callable[["Output"], str] = lambda output: ""


WordingOf = Callable[[str], Wording]


class RowForm(NamedTuple):
    quantity: str
    method: str
    via: str
    status: str
    note: str


@dataclass(frozen=True)
class Output:
    name: str
    kind: str
    tasks: Sequence[Task]
    lines: Sequence[ResultLine]
    study: Mapping[str, Any]
    wording: Wording
    # For `once_per_output`.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def forms(self) -> list[RowForm]:
        """Those of its rows, in order of first appearance. A long sweep has far fewer of these than rows."""
        rows = chain.from_iterable(line.rows.values() for line in self.lines)
        return [RowForm(*form) for form in dict.fromkeys(map(attrgetter(*RowForm._fields), rows))]

    def has(self, *quantities: str) -> bool:
        return any(form.quantity in quantities for form in self.forms)

    def has_status(self, *statuses: str) -> bool:
        return any(form.status in statuses for form in self.forms)

    @property
    def swept(self) -> bool:
        return len(self.tasks) > 1

    @cached_property
    def is_search(self) -> bool:
        """Whether it may exclude a signal along a sweep. Only then is NumPy needed to word it."""
        return self.swept and any(form.method == "cls" for form in self.forms)

    def option(self, key: str, of_output: str = "") -> Any:
        """An option of this output or of one that it names; None if it may differ between sweep points."""
        name = of_output or self.name
        if self.swept and (key in NUMERIC_OPTIONS or f"outputs.{name}.{key}" in self.tasks[0].point):
            return None
        return self.study.get("outputs", {}).get(name, {}).get(key)

    @cached_property
    def how(self) -> str:
        """The kind, and the methods and routes that were used."""
        rows = [form for form in self.forms if "asymptotic" not in form.quantity]
        methods = " or ".join(dict.fromkeys(row.method for row in rows if row.method))
        routes = " or ".join(dict.fromkeys(row.via for row in rows if row.via))
        parts = (self.kind, methods, routes and f"via {routes}", "on Asimov data" * self.is_asimov)
        return ", ".join(filter(None, parts)).replace("_", " ")

    @property
    def is_asimov(self) -> bool:
        return self.study.get("outputs", {}).get(self.name, {}).get("asimov") is not None

    def unit(self, of: str) -> str:
        """The unit of a parameter, of one of its elements, or of the subject of a named interval."""
        if self.wording.of_intervals:
            subjects: Sequence[str] = self.option("of", of) or []
            of = subjects[0] if len(subjects) == 1 else ""
        return str(self._parameter(of).get("unit", ""))

    def label(self, of: str) -> str:
        name, bracket, element = of.partition("[")
        return f"{self._parameter(of).get('label') or name}{bracket}{element}"

    def axis_label(self, of: str) -> str:
        return f"{self.label(of)} ({self.unit(of)})" if self.unit(of) else self.label(of)

    def setting_label(self, path: str) -> str:
        """For the axis of a swept path or a true value: what it sets, with its unit."""
        section, _, rest = path.partition(".")
        name, _, key = rest.rpartition(".")
        if path.startswith("true "):
            return f"true {self.axis_label(path.removeprefix('true '))}"
        if section == "data" and rest:
            unit = self.study.get("data", {}).get(rest, {}).get("unit")
            return f"{rest} ({unit})" if unit else rest.replace(".", " ")
        if section == "parameters" and name:
            return self.axis_label(name) if key == "fixed" else f"{key} of {self.axis_label(name)}"
        if section in ("outputs", "hypotheses") and name:
            return ("true " if ".truth." in path else "") + self.axis_label(key)
        return rest if section in ("define", "workspace") and rest else path

    def _parameter(self, of: str) -> Mapping[str, Any]:
        return self.study.get("parameters", {}).get(of.partition("[")[0]) or {}


def once_per_output(
    work: Callable[Concatenate[Output, More], Item],
) -> Callable[Concatenate[Output, More], Item]:
    """Marks work on all of an output's lines that the page, LaTeX and Markdown would each repeat."""

    @wraps(work)
    def remembered(output: Output, /, *more: More.args, **named: More.kwargs) -> Item:
        if (key := (work, *more, *named.items())) not in output.memo:
            output.memo[key] = work(output, *more, **named)
        return cast("Item", output.memo[key])

    return remembered


StoredRows = Sequence[Mapping[str, Any]]


def lines_of(task: Task, stored: StoredRows) -> list[ResultLine]:
    lines: dict[tuple[Any, ...], ResultLine] = {}
    for row in (Row(**each) for each in stored):
        key = (row.under, tuple(row.truth.items()), row.of, row.level, row.piece, *row.at.items())
        if key not in lines:
            lines[key] = ResultLine(task, row.under, row.truth, row.of, row.level, row.piece, row.at)
        # The asymptotic answer is only a comparison: that it is empty says nothing of the interval.
        beside = row.quantity.endswith("_asymptotic") and row.status == "empty"
        lines[key].rows[row.quantity] = replace(row, status="ok", note="") if beside else row
    return list(lines.values())


def gather(
    run: Run, wording_of: WordingOf, lined: Callable[[Task, StoredRows], list[ResultLine]] = lines_of
) -> list[Output]:
    outputs = []
    for name, tasks in grouped(run.tasks, lambda task: task.output).items():
        stored = zip(tasks, run.results.records(task.key for task in tasks), strict=True)
        lines = [line for task, record in stored for line in lined(task, record["rows"])]
        outputs.append(Output(name, tasks[0].kind, tasks, lines, run.study, wording_of(tasks[0].kind)))
    return outputs


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items by key, in order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def shown(value: Any) -> str:
    """A setting as short text."""
    if isinstance(value, float):
        return rounding.brief(value, 12 if abs(value) >= 1000 else 7)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return shorten(text, 80)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def setting_name(path: str) -> str:
    """Swept data go by their own names."""
    return path.removeprefix("data.")


def spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{setting_name(name)} = {shown(value)}" for name, value in settings.items())


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def printable(text: str) -> str:
    """On one line, with nothing that a terminal, a font or a typesetter would act on."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def listed(items: Sequence[str], most: int = 4) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
