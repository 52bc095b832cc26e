"""`inference clean`: the stored work that neither the study nor its published results use."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inference import packing
from inference.errors import InvalidStudy, Problem
from inference.pipeline import software
from inference.pipeline.folder import FOLDERS, Folder
from inference.pipeline.survey import survey
from inference.store import STORE, Results


def folders_in(results: Path) -> list[Folder]:
    """The folder of one study, or each of those inside it."""
    stores = list(results.glob(f"{STORE}/")) or sorted(results.glob(f"*/{STORE}/"))
    if not stores:
        remedy = "Name a results folder, such as `results` or `results/study`."
        raise InvalidStudy(Problem("There is no stored work here.", remedy, str(results)))
    return [Folder(store.parent.resolve()) for store in stores]


@dataclass(frozen=True)
class Unused:
    """Files and folders, and results that share their file with others."""

    paths: Sequence[Path]
    parts: Sequence[packing.Part]

    def __bool__(self) -> bool:
        return bool(self.paths or self.parts)


def unused(folder: Folder, trust: bool) -> Unused:
    """Stored results, checkpoints and unfinished files. The study counts as it is written now."""
    if (study := folder.study()) is None:
        cause = "Its study was not found, so there is no telling which work is in use."
        remedy = "Run the study once from where it is now, or delete this folder."
        raise InvalidStudy(Problem(cause, remedy, str(folder.path)))
    keys = {task.key for task in folder.last_tasks()}
    for device in ("cpu", "gpu", "both"):
        found = survey(study, {}, trust, f"{software.numbers_digest()} {device}", check=trust)
        keys.update(task.key for task in found.tasks)
    stored = (path for name in FOLDERS for path in folder.store.glob(f"{name}/*"))
    ours = [path for path in stored if re.match(r"[0-9a-f]{32}", path.name)]
    batches = {
        path: packing.parts_of(path) for path in ours if path.parent.name == "batches" and not path.suffix
    }
    return Unused(
        [path for path in ours if path.name.removesuffix(".once") not in keys and not batches.get(path)],
        [part for parts in batches.values() for part in parts if part.name not in keys],
    )


def describe(found: Unused) -> str:
    if not found:
        return "all its stored work is in use."
    checkpoints = sum(path.parent.name == "checkpoints" for path in found.paths)
    sizes = [*(file.lstat().st_size for file in _files(found.paths)), *(part.size for part in found.parts)]
    megabytes = sum(sizes) / 1e6
    return (
        f"{megabytes:,.{1 if megabytes >= 1 else 3}f} MB are not in use "
        f"(results: {len(found.paths) + len(found.parts) - checkpoints:,}; checkpoints: {checkpoints:,})."
    )


def remove(folder: Folder, found: Unused) -> None:
    Results(folder.path).discard({part.name for part in found.parts})
    for path in found.paths:
        if _is_folder(path):
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from path.iterdir() if _is_folder(path) else [path]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
