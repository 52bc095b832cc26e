"""The results folder of one study: whose it is, who is writing it, and which files in it are ours."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from inference.errors import InvalidStudy, Problem
from inference.store import FORMAT, STORE, Task, file_name, read_json, write_json

# 524 is the kernel's own ENOTSUPP, which some cluster file systems let through.
NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)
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

    def _record(self, name: str) -> dict[str, Any]:
        try:
            record = read_json(self.store / name)
        except (OSError, ValueError):
            return {}
        return dict(record) if record.get("format") == FORMAT else {}

    def _save(self, name: str, **record: Any) -> None:
        write_json(self.store / name, {"format": FORMAT, **record})

    def written(self) -> dict[str, Any]:
        return self._record("written.json")

    def last_tasks(self) -> list[Task]:
        return [Task(**task) for task in self._record("run.json").get("tasks", [])]

    def lock(self) -> IO[bytes]:
        """Waits for any other run. The lock ends when the file is closed, or its holders die."""
        for name in ("tasks", "checkpoints"):
            self._inside(f"{STORE}/{name}/.").mkdir(parents=True, exist_ok=True)
        file = self._inside(f"{STORE}/lock").open("ab")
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

    def _owner(self, study: Path) -> dict[str, Any]:
        place = study.parent.resolve() / study.name
        return {
            "path": str(place),
            "relative": os.path.relpath(place, self.path),
            "sha256": file_digest(place),
        }

    def _recorded_owner(self) -> dict[str, Any]:
        """From provenance.json, for a folder that was copied without its hidden store."""
        try:
            record = read_json(self.path / "provenance.json")
            absolute, relative = (
                str(Path(record["study_folder"][way], record["study_file"]))
                for way in ("absolute", "relative")
            )
        except (OSError, ValueError, LookupError, TypeError):
            return {}
        return {"path": absolute, "relative": relative, "sha256": ""}

    def seems_to_hold(self, study: Path) -> bool:
        return bool(self.written()) and self._record("owner.json").get("sha256") == file_digest(study)

    def check_owner(self, study: Path) -> None:
        """The study may have been edited or moved, with or without its results, but not both at once."""
        owner, mine = self._record("owner.json") or self._recorded_owner(), self._owner(study)
        if owner:
            moved = owner["sha256"] == mine["sha256"] and not Path(owner["path"]).exists()
            if not (moved or owner["path"] == mine["path"] or owner["relative"] == mine["relative"]):
                cause = f"{self.path} holds the results of another study, {owner['path']}."
                raise InvalidStudy(Problem(cause, ELSEWHERE, str(study)))
        elif taken := [
            n for n in ("summary.csv", "report.html", "provenance.json") if (self.path / n).exists()
        ]:
            cause = f"{self.path} has a {taken[0]} that is not known to come from this study."
            raise InvalidStudy(Problem(cause, ELSEWHERE, str(study)))

    def claim(self, study: Path) -> None:
        self.check_owner(study)
        self._save("owner.json", **self._owner(study))

    def holds(self, identity: str, report: str | None) -> bool:
        """Whether the published files are those of this run, each as it was written."""
        written = self.written()
        return (
            written.get("identity") == identity
            and report in (None, written["report"])
            and (self.store / "run.json").exists()
            and all(file_digest(self.path / name) in digests for name, digests in written["files"].items())
        )

    def commit(self, staging: Path, run: dict[str, Any], identity: str, report: str | None) -> None:
        """Moves finished files into place. That takes no new space, so a full disk stops it beforehand."""
        paths = sorted(path for path in staging.rglob("*") if path.is_file())
        new = {path.relative_to(staging).as_posix(): [file_digest(path)] for path in paths}
        old = self.written().get("files", {})
        targets = {name: self._inside(name) for name in new}
        if old or not self._recorded_owner():
            for name in new.keys() - old.keys():
                if targets[name].exists() and file_digest(targets[name]) not in new[name]:
                    raise OSError(errno.EEXIST, "Move away this file, which is not ours", str(targets[name]))
        write_json(staging / ".run", {"format": FORMAT, **run})
        write_json(
            staging / ".written", {"format": FORMAT, "identity": identity, "report": report, "files": new}
        )
        for target in targets.values():
            target.parent.mkdir(parents=True, exist_ok=True)
        # Should this be cut short, the next run has to know both sets of files as ours.
        self._save("written.json", files={name: old.get(name, []) + new.get(name, []) for name in old | new})
        for name, target in targets.items():
            (staging / name).replace(target)
        (staging / ".run").replace(self.store / "run.json")
        for name in old.keys() - new.keys():
            self._remove(name, old[name])
        (staging / ".written").replace(self.store / "written.json")

    def _inside(self, name: str) -> Path:
        if not (self.path / name).resolve().is_relative_to(self.path.resolve()):
            raise OSError(errno.EPERM, "A link leads out of the results folder", str(self.path / name))
        return self.path / name

    def _remove(self, name: str, digests: list[str]) -> None:
        """Removes a file that is still as we wrote it, and the folders that this leaves empty."""
        path = self._inside(name)
        if file_digest(path) in digests:
            path.unlink()
            while (path := path.parent) != self.path and not any(path.iterdir()):
                path.rmdir()

    def prune(self, results: Collection[str], checkpoints: Collection[str]) -> None:
        """Removes the stored results and checkpoints of all keys but these."""
        for path in (self.store / "tasks").iterdir():
            if re.match(r"[0-9a-f]{32}", path.name) and path.name.removesuffix(".once") not in results:
                path.unlink(missing_ok=True)
        for path in (self.store / "checkpoints").iterdir():
            if re.fullmatch(r"[0-9a-f]{32}", path.name) and path.name not in checkpoints:
                shutil.rmtree(path, ignore_errors=True)
