"""The user's private cache. Anything in it can be deleted at any time."""

import os
import time
from contextlib import suppress
from pathlib import Path

# Listing a full cache takes a tenth of a second, too long for every process of a run to repeat.
TRIM_SECONDS = 60
# What even the smallest file takes on a disk.
BLOCK_BYTES = 4096


def cache_root() -> Path:
    if chosen := os.environ.get("INFERENCE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inference"


def cache_folder(name: str, most_bytes: int) -> Path:
    """One part of the cache, made if need be, and cut to its size. Raises OSError if it cannot be made."""
    folder = cache_root() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamp = folder.with_suffix(".trimmed")
    # Another process may be trimming it too.
    with suppress(OSError):
        if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > TRIM_SECONDS:
            stamp.touch()
            _trim(folder, most_bytes)
    return folder


def _trim(folder: Path, most_bytes: int) -> None:
    """Keeps the files that were used last."""
    files = [(path, path.lstat()) for path in folder.iterdir() if not path.is_dir()]
    total = 0
    for path, status in sorted(files, key=lambda file: -max(file[1].st_atime, file[1].st_mtime)):
        total += max(status.st_size, BLOCK_BYTES)
        if total > most_bytes:
            path.unlink(missing_ok=True)
