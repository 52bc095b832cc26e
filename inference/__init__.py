"""Statistical analysis from one YAML file: `run` a study to a report, or `load` it and compute here."""

from typing import TYPE_CHECKING, Any

from inference.version import __version__ as __version__

if TYPE_CHECKING:
    from inference.answers import Answers
    from inference.api import Analysis, load, run
    from inference.errors import InvalidStudy
    from inference.pipeline import RunStopped

__all__ = ["Analysis", "Answers", "InvalidStudy", "RunStopped", "load", "run"]
_HOMES = {"Answers": "answers", "InvalidStudy": "errors", "RunStopped": "pipeline"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a job or `--help` loads only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'inference' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"inference.{_HOMES.get(name, 'api')}"), name)
