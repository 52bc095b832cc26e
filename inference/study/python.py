"""The study's own functions, from its `python` file."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from types import ModuleType
from typing import Any

from inference.errors import FormulaError, InvalidStudy, Problem
from inference.formula.functions import BUILTINS
from inference.study.data.files import full_path
from inference.study.extends import nearest_file
from inference.study.source import Source
from inference.study.watch import Watch


@dataclass(frozen=True)
class Python:
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    digest: str = ""
    # What the code has read so far.
    watch: Watch | None = None


NO_PYTHON = Python()


def load_python(source: Source) -> Python:
    if not isinstance(name := source.raw.get("python"), str):
        return NO_PYTHON
    if not source.trust:
        cause = f"This study would run the Python code in `{name}`."
        remedy = "Read that file, then allow it with `--trust` (in Python, `trust=True`)."
        raise InvalidStudy(source.problem(("python",), cause, remedy))
    if ("python", name) not in source.memo:
        source.memo["python", name] = imported(source, name)
    python: Python = source.memo["python", name]
    return python


def watches(source: Source) -> list[Watch]:
    """One for each `python` file that the study's points have loaded so far."""
    return [one.watch for one in source.memo.values() if isinstance(one, Python) and one.watch]


def files_read(source: Source) -> dict[str, str | None]:
    return {path: digest for watch in watches(source) for path, digest in watch.files().items()}


def imported(source: Source, name: str) -> Python:
    path = full_path(source, name)
    try:
        code = path.read_bytes()
    except (OSError, ValueError):
        problem = source.problem(("python",), f"`{name}` cannot be read.", nearest_file(path))
        raise InvalidStudy(problem) from None
    digest = hashlib.sha256(code).hexdigest()
    # Run from the very bytes that were hashed: an import could take stale bytecode.
    module = sys.modules[f"study_{digest[:16]}"] = ModuleType(f"study_{digest[:16]}")
    module.__file__ = str(path)
    # The file's own use of JAX must find it in double precision and on one thread.
    import inference.numerics.jax_setup  # noqa: F401

    watch = Watch(path.resolve().parent)
    try:
        with watch.running(closely=True):
            watch.execute(code, str(path), module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        cause = f"Importing it raised {type(error).__name__}: {error}"
        raise InvalidStudy(Problem(cause, "Correct the Python file.", name, line)) from None
    public = {key: value for key, value in vars(module).items() if not key.startswith("_")}
    own = {key for key, value in public.items() if getattr(value, "__module__", "") == module.__name__}
    # An import, such as SciPy's `gamma`, must not displace what that name means in a study.
    offered = [key for key in public if key in own or key not in BUILTINS]
    functions = {key: explained(key, public[key], watch) for key in offered if callable(public[key])}
    return Python(functions, digest, watch)


def explained(name: str, function: Callable[..., Any], watch: Watch) -> Callable[..., Any]:
    """Wraps a function so that what it raises becomes a FormulaError of the formula that calls it."""
    calls = count()

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            with watch.running(closely=next(calls) == 0):
                return function(*arguments, **keywords)
        except Exception as error:
            said = str(error).partition("\n")[0]
            cause = f"The Python function `{name}` raised {type(error).__name__}: {said}"
            remedy = (
                "Check its arguments, and that JAX can trace it: use `jax.numpy`, and no `if` on a value."
            )
            raise FormulaError(cause, remedy) from error

    return call
