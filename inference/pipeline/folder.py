"""The results folder of one study: whose it is, who is writing it, and that no link leads a run out of it."""

import errno
import fcntl
import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from inference.errors import InvalidStudy, Problem
from inference.pipeline.places import Place, candidates
from inference.store import STORE, Task, file_name, read_json, read_record, write_record

# 524 is the kernel's own ENOTSUPP, which some cluster file systems let through.
NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)
FOLDERS = ("tasks", "batches", "checkpoints")
ELSEWHERE = "Give another folder with `--results`, rename the study, or move that folder away."


def file_digest(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def of(cls, study: Path, results: Path) -> "Folder":
        return cls(results.resolve() / (study.stem if study.stem.strip(".") else file_name(study.name)))

    @property
    def store(self) -> Path:
        return self.path / STORE

    def checkpoints(self, key: str) -> Path:
        return self.store / "checkpoints" / key

    def record(self, name: str) -> dict[str, Any]:
        """Empty if it is absent or damaged."""
        try:
            return read_record(self.store / name)
        except OSError:
            return {}

    def last_tasks(self) -> list[Task]:
        try:
            return [Task(**task) for task in self.record("run.json")["tasks"]]
        except (LookupError, TypeError):
            return []

    def contains(self, name: Path) -> bool:
        return Path(os.path.realpath(self.path / name)).is_relative_to(self.path.resolve())

    def inside(self, name: Path) -> Path:
        if not self.contains(name):
            raise OSError(errno.EPERM, "A link leads out of the results folder", str(self.path / name))
        return self.path / name

    def _drop_links(self) -> None:
        """A run makes no links in its store, and would write or delete through them."""
        for name in FOLDERS:
            self.inside(Path(STORE, name))
        for parent, folders, files in os.walk(self.store):
            for path in (Path(parent, name) for name in (*folders, *files)):
                if path.is_symlink():
                    path.unlink(missing_ok=True)
            # Results are many, and are replaced by renaming, which follows no link.
            folders[:] = [name for name in folders if name != "tasks"]

    def lock(self) -> IO[bytes]:
        """Waits for any other run. The lock ends when the file is closed, or its holders die."""
        self._drop_links()
        for name in FOLDERS:
            (self.store / name).mkdir(parents=True, exist_ok=True)
        file = (self.store / "lock").open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another run that is writing {self.path}", file=sys.stderr, flush=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in NO_LOCKS_HERE:
                raise
            print(f"{self.path} cannot be locked: start only one run on it at a time.", file=sys.stderr)
        return file

    def _owner(self) -> "Owner | None":
        """From provenance.json, if the folder was copied without its hidden store."""
        record = self.record("owner.json")
        with suppress(LookupError, TypeError):
            if record["format"] != 1:
                return Owner(record["study_file"], record["study_sha256"], record["study_folder"])
            path, relative = Path(record["path"]), Path(record["relative"])
            place = {"absolute": str(path.parent), "relative": str(relative.parent)}
            return Owner(path.name, record["sha256"], place)
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = read_json(self.path / "provenance.json")
            Place.read(record["study_folder"])
            return Owner(record["study_file"], record.get("study_sha256"), record["study_folder"])
        return None

    def study(self) -> Path | None:
        """The file whose results these are, if it can be found."""
        if owner := self._owner():
            for path in (folder / owner.file for folder in candidates(owner.folder, self.path)):
                if path.is_file() and self._belongs_to(path, owner):
                    return path
        return None

    def seems_to_hold(self, study: Path) -> bool:
        is_published = (self.store / "written.json").exists()
        return is_published and self.record("owner.json").get("study_sha256", "") == file_digest(study)

    def _belongs_to(self, study: Path, owner: "Owner") -> bool:
        """The study may have been edited or moved, with or without its results, but not both at once."""
        place = Place.read(owner.folder)[0]
        if owner.file == study.name and place.matches(Place.of(study.parent.resolve(), self.path)):
            return True
        before = owner.path(self.path)
        return owner.sha256 == file_digest(study) and not (before and before.exists())

    def check_owner(self, study: Path) -> None:
        if owner := self._owner():
            if not self._belongs_to(study, owner):
                other = owner.path(self.path) or owner.file
                cause = f"{self.path} holds the results of another study, {other}."
                raise InvalidStudy(Problem(cause, ELSEWHERE, str(study)))
        elif taken := [
            n for n in ("summary.csv", "report.html", "provenance.json") if (self.path / n).exists()
        ]:
            cause = f"{self.path} has a {taken[0]} that is not known to come from this study."
            raise InvalidStudy(Problem(cause, ELSEWHERE, str(study)))

    def owner_record(self, study: Path, is_blind: bool) -> dict[str, Any]:
        place = Place.of(study.parent.resolve(), self.path)
        # Hidden values that are written in the study could be guessed from its digest.
        sha256 = "" if is_blind else file_digest(study)
        return {"study_file": study.name, "study_sha256": sha256, "study_folder": vars(place)}

    def claim(self, study: Path, is_blind: bool) -> None:
        self.check_owner(study)
        write_record(self.store / "owner.json", record := self.owner_record(study, is_blind))
        Place(**record["study_folder"]).remember(study.parent.resolve())


@dataclass(frozen=True)
class Owner:
    """The study file that last ran in a folder."""

    file: str
    sha256: str | None
    # The record of a Place.
    folder: dict[str, Any]

    def path(self, results: Path) -> Path | None:
        place, absolute = Place.read(self.folder)
        folder = absolute or place.seen_from(results)
        return folder / self.file if folder else None
