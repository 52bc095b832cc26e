"""Nested records with arrays, as files that are whole or absent: a line of sizes, JSON, then raw arrays."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

_MAGIC = b"inference-1"
_ARRAY = "\0array"


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """Readers see the old file or the new one, whenever the writer is stopped."""
    partial = path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def plain(value: Any) -> Any:
    """The value in the types of JSON."""
    if value is None or type(value) in (str, float, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {part.name: plain(getattr(value, part.name)) for part in fields(value)}
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(by_alias=True))
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def pack(record: Any) -> list[bytes]:
    buffers: list[bytes] = []
    size = 0

    def encode(value: Any) -> Any:
        nonlocal size
        if is_dataclass(value):
            return {part.name: getattr(value, part.name) for part in fields(value)}
        if isinstance(value, Mapping):
            return dict(value)
        import numpy as np

        array = np.asarray(value)
        if array.dtype.kind in "OT":
            array = np.array(array.tolist(), dtype=str)
        buffers.append(array.tobytes())
        size += array.nbytes
        return {_ARRAY: [array.dtype.str, array.shape, size - array.nbytes]}

    text = json.dumps(record, default=encode).encode()
    return [b"%s %d %d\n" % (_MAGIC, len(text), size), text, *buffers]


def write(path: Path, record: Any) -> None:
    write_whole(path, pack(record))


def is_whole(path: Path) -> bool:
    """False for a file that is absent, of another format, or cut short, as by a power cut or a copy."""
    try:
        with path.open("rb") as file:
            magic, text, arrays = file.readline(80).split()
            return (
                magic == _MAGIC and file.tell() + int(text) + int(arrays) == os.fstat(file.fileno()).st_size
            )
    except (FileNotFoundError, ValueError):
        return False


def read(path: Path, arrays: bool = True) -> Any:
    """The record, with lists for its tuples. Without `arrays`, these are left unread."""
    with path.open("rb") as file:
        _, text_size, array_size = file.readline().split()
        text = file.read(int(text_size))
        if not arrays:
            return json.loads(text)
        buffer = file.read(int(array_size))

    def decode(value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return value
        import numpy as np

        dtype, shape, offset = value[_ARRAY]
        # The copy is writable and aligned, as the original was.
        return np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape).copy()[()]

    return json.loads(text, object_hook=decode)
