"""A file's bytes and text, within the limits on size."""

import gzip
import io
import json
import shutil
import zipfile
from pathlib import Path

from inference.tables.refusals import MAX_BYTES, check_expansion, check_limit, refusal

_KEPT_UNMEASURED_BYTES = 200 * 10**6
# How closely the start of an ordinary table foretells its size: rows grow a little longer, or repeat.
_FORECAST_TOLERANCE = 0.1


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    check_limit(path.stat().st_size, limit, "bytes")
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    # A gzip file states its size only in part, so a large one is measured before it is kept.
    kept, size = io.BytesIO(), 0
    with path.open("rb") as packed, gzip.open(packed) as stream:
        while block := stream.read(2**20):
            size += len(block)
            check_expansion(packed.tell(), size)
            check_limit(size, limit, "bytes")
            if size <= _KEPT_UNMEASURED_BYTES:
                kept.write(block)
            elif size - len(block) == kept.tell():
                check_limit(_stated_size(path, size / packed.tell()), limit, "bytes")
        if size > kept.tell():
            stream.seek(kept.tell())
            shutil.copyfileobj(stream, kept)
    return kept.getvalue()


def _stated_size(path: Path, expansion: float) -> int:
    """A gzip file ends with its size modulo 2^32 (RFC 1952). This is 0 unless its start bears that out."""
    with path.open("rb") as packed:
        forecast = expansion * (packed.seek(-4, io.SEEK_END) + 4)
        remainder = int.from_bytes(packed.read(), "little")
    size = remainder + 2**32 * round((forecast - remainder) / 2**32)
    return size if abs(size - forecast) <= _FORECAST_TOLERANCE * forecast else 0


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
