"""The kinds of output, each of which is the folder of its name. docs/architecture.md says what one holds."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inference.report.outputs import Wording
    from inference.study.options import Kinds

KINDS = (
    "estimate",
    "fisher",
    "interval",
    "region",
    "scan",
    "impacts",
    "yields",
    "test",
    "terms",
    "adjust",
    "goodness_of_fit",
    "posterior",
    "compare",
    "predictive",
    "predict",
    "power",
    "roc",
    "coverage",
    "recovery",
    "calibration",
    "simulate",
)


@cache
def module_of(kind: str, file: str) -> ModuleType | None:
    name = f"inference.outputs.{kind}.{file}"
    return import_module(name) if find_spec(name) else None


def part(kind: str, file: str, name: str) -> Any:
    """A name from one of a kind's files, or None if it has no such file. Each is imported on first use."""
    return (module := module_of(kind, file)) and getattr(module, name)


@cache
def specs() -> "Kinds":
    from inference.study.options import Kinds

    return Kinds({kind: part(kind, "spec", kind.title().replace("_", "")) for kind in KINDS})


def wording_of(kind: str) -> "Wording":
    from inference.report.outputs import Wording

    return part(kind, "wording", "WORDING") or Wording()
