"""A JSON file as it is, whatever it holds."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inference.tables.refusals import MAX_OBJECT_BYTES, refusal
from inference.tables.source import read_text

# The memory that parsed JSON takes.
BYTES_PER_CHARACTER = 10


@dataclass(frozen=True, eq=False)
class JsonFile:
    value: Any
    nbytes: int


def read_json(path: Path) -> JsonFile:
    try:
        text = read_text(path, None, MAX_OBJECT_BYTES)
        return JsonFile(json.loads(text), BYTES_PER_CHARACTER * len(text))
    except json.JSONDecodeError as error:
        cause = f"`{path}` is not valid JSON, at line {error.lineno}, column {error.colno}: {error.msg}."
        remedy = "Correct it, or copy the file again. The name of a gzipped file must end in `.gz`."
    except (OSError, EOFError, zlib.error, RecursionError, ValueError) as error:
        cause = f"`{path}` cannot be read: {getattr(error, 'strerror', None) or error}."
        remedy = "Check that it is a whole JSON file, and gzipped only if its name ends in `.gz`."
    raise refusal(cause, remedy)
