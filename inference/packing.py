"""Nested records with arrays, as files: a line of sizes and checksums, JSON, then raw arrays."""

import errno
import json
import math
import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

_MAGIC = b"inference-2"
# Format 1 had no checksums. It is read, but never reused.
_OLD_MAGIC = b"inference-1"
_LONGEST_HEADER = 80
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


def write(path: Path, record: Any) -> None:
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
    write_whole(path, [_header(path, text, buffers), text, *buffers])


def _header(path: Path, text: bytes, buffers: list[bytes]) -> bytes:
    """The CRC-32 of the text starts from the file's name, so that no file passes for another."""
    of_arrays = 0
    for buffer in buffers:
        of_arrays = zlib.crc32(buffer, of_arrays)
    of_text = zlib.crc32(text, zlib.crc32(os.fsencode(path.name)))
    return b"%s %d %d %08x %08x\n" % (_MAGIC, len(text), sum(map(len, buffers)), of_text, of_arrays)


def _contents(path: Path, arrays: bool, old_too: bool) -> tuple[bytes, bytes]:
    with path.open("rb") as file, suppress(ValueError):
        header = file.readline(_LONGEST_HEADER)
        magic, text_size, array_size, *checksums = header.split()
        if len(header) + int(text_size) + int(array_size) == os.fstat(file.fileno()).st_size:
            text, buffer = file.read(int(text_size)), file.read() if arrays else b""
            if old_too and magic == _OLD_MAGIC and not checksums:
                return text, buffer
            # Arrays that are left unread are left unchecked.
            expected, found = _header(path, text, [buffer]).split(), header.split()
            if (found == expected) if arrays else (found[3:4] == expected[3:4]):
                return text, buffer
    raise OSError(errno.EBADMSG, "This stored file is damaged", str(path))


def is_whole(path: Path) -> bool:
    """False for a file that is absent, of another format, or damaged, as by a power cut or a copy."""
    try:
        _contents(path, arrays=True, old_too=False)
    except OSError:
        return False
    return True


def read(path: Path, arrays: bool = True) -> Any:
    """The record, with lists for its tuples. Without `arrays`, these are left unread."""
    text, buffer = _contents(path, arrays, old_too=True)
    if not arrays:
        return json.loads(text)

    def decode(value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return value
        import numpy as np

        dtype, shape, offset = value[_ARRAY]
        # The copy is writable and aligned, as the original was.
        return np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape).copy()[()]

    return json.loads(text, object_hook=decode)
