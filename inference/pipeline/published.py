"""The files that people read: which of them are ours, and how new ones replace them with nothing lost."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, product
from pathlib import Path
from typing import Any

from inference.packing import write_whole
from inference.pipeline.folder import Folder, file_digest
from inference.store import STORE, file_name, is_intact, read_json, write_record

SET_ASIDE = "set-aside"
# Each speaks for the whole run, so none may stay on from an earlier one.
RUN_FILES = ("summary.csv", "provenance.json", "report.html", "results.tex", "results.md")


@dataclass(frozen=True)
class Published:
    folder: Folder

    @cached_property
    def written(self) -> dict[str, Any]:
        return self.folder.record("written.json")

    @cached_property
    def files(self) -> dict[str, list[str | None]]:
        """The digests that each of our files may have. With none, it seems ours but may have been edited."""
        return dict(self.written.get("files") or self._recorded_files())

    def _recorded_files(self) -> dict[str, list[str | None]]:
        """From provenance.json, for a folder that was copied without its hidden store."""
        root = self.folder.path
        try:
            record = read_json(root / "provenance.json")
            digests = record.get("published_sha256", {"summary.csv": record["summary_sha256"]})
            files = {name: [digest] for name, digest in digests.items()}
            if record["format"] == 1:
                # It listed no files, so they are known by their names.
                files = {name: [] for name in RUN_FILES} | files
                for output, pattern in product(record["outputs"], ("*.png", "*.pdf", "*.csv", "*.nc")):
                    paths = (root / file_name(output)).rglob(pattern)
                    files |= {path.relative_to(root).as_posix(): [] for path in paths}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return {}
        if is_intact(root / "provenance.json"):
            files["provenance.json"] = [file_digest(root / "provenance.json")]
        return files

    def holds(self, identity: str, report: str | None) -> bool:
        """Whether the files are those of this run, each as it was written."""
        return (
            self.written.get("identity") == identity
            and report in (None, self.written["report"])
            and is_intact(self.folder.store / "run.json")
            and all(map(self._is_unchanged, self.files))
        )

    def _is_unchanged(self, name: str) -> bool:
        return file_digest(self.folder.path / name) in self.files.get(name, ())

    def commit(
        self, staging: Path, run: Mapping[str, Any], written: Mapping[str, Any], inputs: Collection[str]
    ) -> None:
        """Moves finished files into place. That takes no new space, so a full disk stops it beforehand.

        `inputs` are the real paths of the files that the study reads, which stay as they are.
        """
        root = self.folder.path
        remarks = self._avoid(inputs, staging)
        new = {name: file_digest(staging / name) for name in _names_in(staging)}
        write_record(staging / "provenance.json", {**run["provenance"], "published_sha256": new}, indent=1)
        new["provenance.json"] = file_digest(staging / "provenance.json")
        for parent in {Path(name).parent for name in new}:
            self.folder.inside(parent)
        old = [
            name
            for name in self.files.keys() - new.keys()
            if self.folder.contains(Path(name).parent) and os.path.realpath(root / name) not in inputs
        ]
        aside = self._to_set_aside(new, old, self._is_superseded(new, old, written["code"]))
        shelf = next(path for n in count(1) if not os.path.lexists(root / (path := Path(SET_ASIDE, str(n)))))
        if aside:
            self.folder.inside(shelf)
            listed = ", ".join(aside[:5]) + (f" and {len(aside) - 5} more" if len(aside) > 5 else "")
            remarks.append(f"Moved to {shelf}/, as edited or from other results: {listed}")
        write_record(staging / ".run", {**run, "remarks": remarks})
        write_record(staging / ".written", {**written, "files": {name: [new[name]] for name in new}})
        # Should this be cut short, the next run has to know both sets of files as ours.
        both = {name: self.files[name] for name in old}
        both |= {name: [*self.files.get(name, []), digest] for name, digest in new.items()}
        write_record(self.folder.store / "written.json", {"code": self.written.get("code"), "files": both})
        for name in aside:
            _move(root / name, root / shelf / name)
        for name in new:
            _move(staging / name, root / name)
        (staging / ".run").replace(self.folder.store / "run.json")
        for name in old:
            self._remove(name)
        (staging / ".written").replace(self.folder.store / "written.json")
        if "provenance.json" in aside:
            _drop_absolute_path(root / shelf / "provenance.json", run["provenance"]["study_folder"])

    def _avoid(self, inputs: Collection[str], staging: Path) -> list[str]:
        """Renames each new file that would replace an input, and says so."""

        def is_input(name: Path) -> bool:
            return os.path.realpath(self.folder.path / name) in inputs

        remarks = []
        for name in filter(is_input, map(Path, _names_in(staging))):
            if file_digest(staging / name) == file_digest(self.folder.path / name):
                (staging / name).unlink()
                continue
            other = name
            while is_input(other):
                other = other.with_suffix(f".new{name.suffix}")
            (staging / name).replace(staging / other)
            remarks.append(f"The study reads {name}, so its new version is {other}")
        return remarks

    def _is_superseded(self, new: Mapping[str, Any], old: Collection[str], code: str) -> bool:
        """Whether results would go that cannot be made again: those of another version, or with no store."""
        numbers = (name for name in self.files.keys() & new.keys() if name.endswith((".csv", ".nc")))
        is_different = bool(old) or any(new[name] not in self.files[name] for name in numbers)
        return is_different and self.written.get("code") != code

    def _to_set_aside(self, new: Mapping[str, Any], old: Collection[str], is_superseded: bool) -> list[str]:
        """The user's files that are in the way or would pass for new ones, and superseded results whole."""
        root = self.folder.path
        parents = {parent.as_posix() for name in new for parent in Path(name).parents}
        aside = [name for name in parents if os.path.lexists(root / name) and not (root / name).is_dir()]
        for name, digest in new.items():
            replaceable = () if is_superseded else (digest, *self.files.get(name, ()))
            if os.path.lexists(root / name) and file_digest(root / name) not in replaceable:
                aside.append(name)
        for name in (name for name in old if os.path.lexists(root / name)):
            if self._is_unchanged(name):
                aside += [name] if is_superseded else []
            elif not self.files[name] or name in RUN_FILES:
                aside.append(name)
        return sorted(aside)

    def _remove(self, name: str) -> None:
        """Removes a file that is still as we wrote it, and the folders that this leaves empty."""
        if self._is_unchanged(name):
            (self.folder.path / name).unlink()
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.folder.path / parent).rmdir()


def is_reserved(folder: Folder, path: str) -> bool:
    """Whether a real path is one that every run has to write."""
    root = folder.path.resolve()
    return Path(path).is_relative_to(root / STORE) or any(Path(path) == root / name for name in RUN_FILES)


def _drop_absolute_path(path: Path, study_folder: Mapping[str, Any]) -> None:
    """A record of format 1 names the study's folder, and is sent with the results when it is set aside."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if "absolute" in (record := read_json(path))["study_folder"]:
            write_whole(path, [json.dumps(record | {"study_folder": study_folder}, indent=1).encode()])


def _names_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.replace(target)
