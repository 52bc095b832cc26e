"""Runs the benchmarks, and writes their tables into docs/performance.md: `python -m benchmarks [PART…]`."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import machine, table

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
PARTS = (
    "toys",
    "workspaces",
    "large",
    "latent",
    "mixed",
    "dynamics",
    "spellings",
    "shapes",
    "posteriors",
    "evidence",
    "sweeps",
    "waiting",
    "examples",
    "read_csv",
    "breadth",
    "gpu",
)


def record(part: str) -> bool:
    """Whether the answers agreed."""
    module = import_module(f"benchmarks.{part}")
    if not (measurements := list(module.measure())):
        print(f"{part}: not measured on this machine, so its table is kept.")
        return True
    print(table(measurements), flush=True)
    text = table(measurements, with_targets=False)
    if part == "breadth":
        text = f"{module.grid(list(module.FAMILIES))}\n\n{text}"
    marked = re.compile(rf"(?<=<!-- {part} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda _: f"{text}\n\n{machine()}\n", PAGE.read_text(), count=1))
    return all(measurement.agree for measurement in measurements)


if __name__ == "__main__":
    if len(parts := sys.argv[1:] or PARTS) == 1:
        sys.exit(not record(parts[0]))
    # A process for each part, since a command's peak memory starts at that of the process that runs it.
    sys.exit(any([subprocess.call([sys.executable, "-m", "benchmarks", part]) for part in parts]))  # noqa: C419
