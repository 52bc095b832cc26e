"""JSON Patches (RFC 6902), and pyhf's sets of them."""

import copy
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from inference.errors import nearest
from inference.study.fields import Slip
from inference.study.lowering.templates.json_values import Json

# What following a path that is not there raises.
MISFITS = (TypeError, LookupError, ValueError, AttributeError)


@dataclass(frozen=True, eq=False)
class PatchSet:
    labels: tuple[str, ...]
    # By name: each patch, and its value of each label.
    patches: dict[str, Json]
    values: dict[str, tuple[Any, ...]]
    digests: Json

    @classmethod
    def read(cls, document: Json) -> "PatchSet":
        metadata = document.at("metadata")
        labels = tuple(label.text() for label in metadata.at("labels").items())
        patches, values = {}, {}
        for item in document.at("patches").items():
            name, given = item.at("metadata").at("name").text(), item.at("metadata").at("values")
            if name in patches:
                raise item.fault(f"`{name}` is also the name of an earlier patch.", "Rename or remove one.")
            patches[name] = item.at("patch")
            values[name] = tuple(v.text() if isinstance(v.value, str) else v.number() for v in given.items())
            if len(values[name]) != len(labels):
                cause = f"This has {len(values[name])} values, for {len(labels)} labels."
                raise given.fault(cause, "Give one for each of `/metadata/labels`.")
        return cls(labels, patches, values, Json(metadata.value.get("digests", {}), "/metadata/digests"))

    def pick(self, name: str | None) -> Json:
        if name is None and len(self.patches) > 1:
            remedy = f"Add `name`, or `sweep: {{each: workspace.patch}}`. {nearest('', self.patches)}"
            raise Slip(f"is a set of {len(self.patches):,} patches.", remedy)
        if name is not None and name not in self.patches:
            raise Slip(f"has no patch `{name}`.", nearest(name, self.patches))
        return self.patches[name or next(iter(self.patches))]

    def verify(self, workspace: Any) -> None:
        """Patches find channels by position, so in another workspace they could change the wrong ones."""
        content = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode(errors="replace")
        for algorithm in {"sha256", "md5"}.intersection(self.digests.keys()):
            if hashlib.new(algorithm, content).hexdigest() != (stated := self.digests.at(algorithm)).value:
                remedy = "Give the workspace that was published with it, or else delete its `digests`."
                raise stated.fault("This patch set was made for another workspace.", remedy)


def patched(document: Any, patch: Json) -> Any:
    """A new document, which shares with the old one all that the patch leaves alone."""
    import jsonpatch

    for operation in patch.items(fewest=0):
        name, path = operation.at("op").text(), operation.at("path").value
        try:
            # A move may shift the positions along its own path, so it works on a whole copy.
            is_move = name == "move"
            document = document if is_move else copied_along(document, jsonpatch.JsonPointer(path).parts)
            document = jsonpatch.apply_patch(document, [operation.value], in_place=not is_move)
        except jsonpatch.InvalidJsonPatch as error:
            remedy = "Write each operation as RFC 6902 says, with `op`, `path` and `value`."
            raise operation.fault(f"{str(error)[:100]}.", remedy) from None
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, *MISFITS):
            remedy = "Check the path, and that the patch was made for this workspace."
            raise operation.fault(f"Its `{name}` at `{path}` does not fit the workspace.", remedy) from None
    return document


def copied_along(node: Any, parts: list[str]) -> Any:
    """With its own copy of each list and mapping that holds the end of the path."""
    node = copy.copy(node)
    if len(parts) > 1:
        key: Any = int(parts[0]) if isinstance(node, list) else parts[0]
        node[key] = copied_along(node[key], parts[1:])
    return node
