"""The code and the libraries that results depend on."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
NUMERICAL_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy")
# These files belong to the report: they change no number.
WORDING = "outputs/*/wording.py"
# About where the gain of a card ends, between its times beside one core and beside 16 in `benchmarks.gpu`.
CORES_LIKE_A_GPU = 8


def shipped(name: str) -> Path:
    """The `workflow` or `config` folder: inside the package in a wheel, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def versions(packages: Iterable[str]) -> dict[str, str]:
    return {name: metadata.version(name) for name in packages}


@cache
def numbers_digest() -> str:
    """Of everything that can change a number."""
    apart = {"report", "workflow", "config", "cli.py", "api.py", "answers.py", "examples.py"}
    files = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in apart]
    return _digest({*files} - {*PACKAGE.glob(WORDING)}, versions(NUMERICAL_LIBRARIES))


@cache
def report_digest() -> str:
    files = [path for path in (PACKAGE / "report").rglob("*.*") if "__pycache__" not in path.parts]
    return _digest([*files, *PACKAGE.glob(WORDING)], versions(["matplotlib"]))


def _digest(files: Iterable[Path], libraries: dict[str, str]) -> str:
    digest = hashlib.sha256(repr(libraries).encode())
    for path in sorted(files):
        digest.update(path.relative_to(PACKAGE).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def has_gpu(on_cluster: bool) -> bool:
    """Whether the `cuda` extra is installed and there is a card, or may be one on another node."""
    has_plugin = any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
    return has_plugin and (on_cluster or Path("/dev/nvidiactl").exists())


def default_device(on_cluster: bool) -> str:
    """`both`, which leaves the choice to each task's cost, unless the cores are quicker for all work.

    It goes by the machine's cores and not by `--cores`, which must change no number.
    """
    return "both" if has_gpu(on_cluster) and (on_cluster or available_cores() < CORES_LIKE_A_GPU) else "cpu"


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
