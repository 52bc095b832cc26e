"""`inference clean`: the stored work that neither the study nor its published results use."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from inference.errors import InvalidStudy, Problem
from inference.pipeline import software
from inference.pipeline.folder import Folder
from inference.pipeline.survey import survey
from inference.store import STORE


def folders_in(results: Path) -> list[Folder]:
    """The folder of one study, or each of those inside it."""
    stores = list(results.glob(f"{STORE}/")) or sorted(results.glob(f"*/{STORE}/"))
    if not stores:
        remedy = "Name a results folder, such as `results` or `results/study`."
        raise InvalidStudy(Problem("There is no stored work here.", remedy, str(results)))
    return [Folder(store.parent.resolve()) for store in stores]


def unused(folder: Folder, trust: bool) -> list[Path]:
    """Stored results, checkpoints and unfinished files. The study counts as it is written now."""
    if (study := folder.study()) is None:
        cause = "Its study was not found, so there is no telling which work is in use."
        remedy = "Run the study once from where it is now, or delete this folder."
        raise InvalidStudy(Problem(cause, remedy, str(folder.path)))
    keys = {task.key for task in folder.last_tasks()}
    for device in ("cpu", "gpu"):
        found = survey(study, {}, trust, f"{software.numbers_digest()} {device}", check=trust)
        keys.update(task.key for task in found.tasks)
    stored = [*folder.store.glob("tasks/*"), *folder.store.glob("checkpoints/*")]
    ours = [path for path in stored if re.match(r"[0-9a-f]{32}", path.name)]
    return [path for path in ours if path.name.removesuffix(".once") not in keys]


def describe(paths: Sequence[Path]) -> str:
    if not paths:
        return "all its stored work is in use."
    checkpoints = sum(path.parent.name == "checkpoints" for path in paths)
    megabytes = sum(file.lstat().st_size for file in _files(paths)) / 1e6
    return (
        f"{megabytes:,.{1 if megabytes >= 1 else 3}f} MB are not in use "
        f"(results: {len(paths) - checkpoints:,}; checkpoints: {checkpoints:,})."
    )


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if _is_folder(path):
            shutil.rmtree(path)
        else:
            path.unlink()


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from path.iterdir() if _is_folder(path) else [path]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
