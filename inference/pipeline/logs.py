"""What a run leaves behind of its logs and its plan, which name this machine and its folders."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from inference.packing import write_whole
from inference.pipeline.places import without_host, without_paths


def remove_logs(store: Path) -> None:
    """Removes all that Snakemake wrote."""
    shutil.rmtree(store / ".snakemake", ignore_errors=True)
    (store / "snakemake.log").unlink(missing_ok=True)


def redact_logs(store: Path, folders: Sequence[Path]) -> None:
    """Of what Snakemake wrote, keeps the logs alone, and those without paths or the host's name."""
    working = [Path(folder, name) for folder, _, names in os.walk(store / ".snakemake") for name in names]
    for path in [*working, *store.glob("*.log")]:
        # This may follow a full disk, whose message must not be replaced by another.
        with suppress(OSError):
            if path.suffix == ".log" and not path.is_symlink():
                text = path.read_text(encoding="utf-8", errors="replace")
                if (clean := without_host(without_paths(text, folders))) != text:
                    path.unlink()
                    write_whole(path, [clean.encode()])
            else:
                path.unlink()
