"""Nested records with arrays, as files: a line of sizes and checksums, JSON, then raw arrays."""

import errno
import json
import math
import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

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
    write_whole(path, packed(path.name, record))


def packed(name: str, record: Any) -> list[bytes]:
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
    return [_header(name, text, buffers), text, *buffers]


def _header(name: str, text: bytes, buffers: list[bytes]) -> bytes:
    """The CRC-32 of the text starts from the record's name, so that no record passes for another."""
    of_arrays = 0
    for buffer in buffers:
        of_arrays = zlib.crc32(buffer, of_arrays)
    of_text = zlib.crc32(text, zlib.crc32(os.fsencode(name)))
    return b"%s %d %d %08x %08x\n" % (_MAGIC, len(text), sum(map(len, buffers)), of_text, of_arrays)


class Part(NamedTuple):
    """Where a record lies in a file of many."""

    path: Path
    name: str
    start: int
    size: int


def write_many(path: Path, records: Mapping[str, bytes]) -> None:
    """A line of the names and sizes of some `packed` records, and then the records."""
    index = json.dumps({name: len(record) for name, record in records.items()})
    write_whole(path, [f"{index}\n".encode(), *records.values()])


def parts_of(path: Path) -> list[Part]:
    """None of a file that is absent, or whose first line is damaged. Each part has its own checksums."""
    with suppress(FileNotFoundError, ValueError, TypeError), path.open("rb") as file:
        sizes = dict(json.loads(file.readline()))
        starts = accumulate(sizes.values(), initial=file.tell())
        return [
            Part(path, name, start, size) for (name, size), start in zip(sizes.items(), starts, strict=False)
        ]
    return []


def path_of(place: Path | Part) -> Path:
    return place.path if isinstance(place, Part) else place


def _contents(file: IO[bytes], place: Path | Part, arrays: bool, old_too: bool) -> tuple[bytes, bytes]:
    path, name, start, size = place if isinstance(place, Part) else (place, place.name, 0, None)
    with suppress(ValueError):
        file.seek(start)
        header = file.readline(_LONGEST_HEADER)
        magic, text_size, array_size, *checksums = header.split()
        if len(header) + int(text_size) + int(array_size) == (size or os.fstat(file.fileno()).st_size):
            text, buffer = file.read(int(text_size)), file.read(int(array_size) if arrays else 0)
            if old_too and magic == _OLD_MAGIC and not checksums:
                return text, buffer
            # Arrays that are left unread are left unchecked.
            expected, found = _header(name, text, [buffer]).split(), header.split()
            if (found == expected) if arrays else (found[3:4] == expected[3:4]):
                return text, buffer
    raise OSError(errno.EBADMSG, "This stored file is damaged", str(path))


def is_whole(place: Path | Part) -> bool:
    """False for a file that is absent, of another format, or damaged, as by a power cut or a copy."""
    try:
        with path_of(place).open("rb") as file:
            _contents(file, place, arrays=True, old_too=False)
    except OSError:
        return False
    return True


def read(place: Path | Part, arrays: bool = True) -> Any:
    """The record, with lists for its tuples. Without `arrays`, these are left unread."""
    with path_of(place).open("rb") as file:
        return read_from(file, place, arrays)


def read_from(file: IO[bytes], place: Path | Part, arrays: bool) -> Any:
    """As `read`, where the file is open already."""
    text, buffer = _contents(file, place, arrays, old_too=True)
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
