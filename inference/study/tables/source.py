"""A file's bytes and text, within the limits on size."""

import gzip
import io
import json
import zipfile
from pathlib import Path

from inference.study.tables.refusals import MAX_BYTES, check_expansion, check_limit, refusal


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    check_limit(path.stat().st_size, limit, "bytes")
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    unpacked = io.BytesIO()
    with path.open("rb") as packed, gzip.open(packed) as stream:
        while unpacked.write(stream.read(2**20)):
            check_expansion(packed.tell(), unpacked.tell())
            check_limit(unpacked.tell(), limit, "bytes")
    return unpacked.getvalue()


def read_text(path: Path, encoding: str | None, limit: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, limit), encoding)


def decode(data: bytes, encoding: str | None) -> str:
    """The text, with every line end as a newline and every undecodable byte as U+FFFD."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data), "replace").read()
    except LookupError:
        raise refusal(f"`encoding: {encoding}` is not known.", "Usual ones are cp1252 and utf-16.") from None


def check_archive(path: Path, limit: int) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_expansion(path.stat().st_size, unpacked)
    check_limit(unpacked, limit, "bytes")
