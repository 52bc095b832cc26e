"""The `workspace` key of a study: its files, each read once however many sweep points use it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from inference.errors import InvalidStudy, nearest
from inference.study.data.data import FileRecord
from inference.study.data.files import Opened, open_file
from inference.study.document import KeyPath
from inference.study.fields import Slip
from inference.study.lowering.templates.forms import WorkspaceForm
from inference.study.lowering.templates.json_values import Json
from inference.study.lowering.templates.patches import PatchSet, patched
from inference.study.lowering.templates.workspace import Workspace
from inference.study.source import Source, dotted
from inference.study.validation import validate
from inference.tables.documents import JsonFile, read_json
from inference.tables.options import ReadOptions


@dataclass(frozen=True)
class WorkspaceFiles:
    source: Source
    path: KeyPath
    form: WorkspaceForm

    @classmethod
    def of(cls, source: Source) -> list["WorkspaceFiles"]:
        written, found = source.raw.get("workspace"), []
        listed = enumerate(written) if isinstance(written, list) and written else [(None, written)]
        for position, keys in listed if written is not None else ():
            path = ("workspace",) if position is None else ("workspace", position)
            result = validate(WorkspaceForm, {"file": keys} if isinstance(keys, str) else keys, path, source)
            if result.value is None or result.problems:
                raise InvalidStudy(*result.problems)
            found.append(cls(source, path, result.value))
        return found

    def opened(self, key: str) -> Opened[JsonFile]:
        return open_file(self.source, (*self.path, key), getattr(self.form, key), read_json, ReadOptions())

    @contextmanager
    def reporting(self, key: str = "file") -> Iterator[None]:
        """Places a fault at the key that names its file."""
        try:
            yield
        except Slip as slip:
            is_patched = key == "file" and self.form.patch is not None and slip.cause.startswith("at ")
            file = f"`{getattr(self.form, key)}`{' as patched' if is_patched else ''}"
            raise self.refusal(key, f"{file} {slip.cause}", slip.remedy) from None

    def refusal(self, key: str, cause: str, remedy: str) -> InvalidStudy:
        return InvalidStudy(self.source.problem((*self.path, key), cause, remedy))

    def patch_set(self) -> PatchSet | None:
        """None if `patch` is a single patch, or there is none."""
        if self.form.patch is None or not isinstance((patch := self.opened("patch")).content.value, dict):
            return None
        workspace = self.opened("file")

        def read() -> PatchSet:
            with self.reporting("patch"):
                (patches := PatchSet.read(Json(patch.content.value))).verify(workspace.content.value)
            return patches

        return self.source.reuse(("patch set", self.path), (patch, workspace), read)

    def workspace(self) -> Workspace:
        return self.source.reuse(("workspace", self.path), (repr(self.form),), self.read)

    def read(self) -> Workspace:
        form, document, patches = self.form, self.opened("file").content.value, self.patch_set()
        if form.name is not None and patches is None:
            raise self.refusal("name", "`name` picks a patch, but `patch` is no patch set.", "Remove `name`.")
        if form.patch is not None:
            with self.reporting("patch"):
                patch = patches.pick(form.name) if patches else Json(self.opened("patch").content.value)
                document = patched(document, patch)
        earlier = self.source.memo.get(("samples", self.path), {})
        with self.reporting():
            workspace = Workspace.read(Json(document), form.measurement, self.path, earlier)
        self.source.memo["samples", self.path] = workspace.samples
        names = {name for channel in workspace.channels for name in (channel.name, *channel.parameters)}
        for old in sorted(form.rename.keys() - names):
            raise self.refusal("rename", f"There is no channel or parameter `{old}`.", nearest(old, names))
        return workspace.renamed(form.rename) if form.rename else workspace

    def records(self) -> Iterator[FileRecord]:
        kinds = {"file": "a pyhf workspace", "patch": "a patch set" if self.patch_set() else "a JSON Patch"}
        for key, how in kinds.items():
            if (name := getattr(self.form, key)) is not None:
                yield FileRecord(dotted((*self.path, key)), name, self.opened(key).sha256, how)
