"""How a reader says no: the limits on size, and problems that know their file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from inference.errors import InvalidStudy, Problem, nearest

MAX_BYTES = 2 * 10**9
MAX_CELLS = 250 * 10**6
MAX_COLUMNS = 20_000
MAX_LINE_BYTES = 4 * 10**6
# The number of labels times the length of the longest.
MAX_LABEL_CHARACTERS = 500 * 10**6
# Formats whose every cell becomes a Python object.
MAX_OBJECT_BYTES = 500 * 10**6
MAX_OBJECT_CELLS = 20 * 10**6
# Real tables compress some tenfold, and files made to exhaust memory a thousandfold.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 50 * 10**6


def refusal(cause: str, remedy: str = "", line: int | None = None) -> InvalidStudy:
    return InvalidStudy(Problem(cause, remedy, line=line))


def uneven_rows() -> InvalidStudy:
    return refusal("Its rows hold lists of different lengths.", "Save one number per row.")


class BadCell(Exception):
    """A cell that cannot be used. The table knows its column's name and its line."""

    def __init__(self, row: int, cause: str, remedy: str) -> None:
        super().__init__(row, cause, remedy)
        self.row, self.cause, self.remedy = row, cause, remedy


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Names the file in each problem, and makes one of whatever a library raises on a damaged file."""
    try:
        yield
    except InvalidStudy as error:
        raise InvalidStudy(*(replace(problem, file=file) for problem in error.problems)) from None
    except MemoryError:
        raise InvalidStudy(
            Problem("The file does not fit in memory.", "Use less data, or more memory.", file)
        ) from None
    except Exception as error:
        cause = f"The file cannot be read: {excerpt(str(error) or type(error).__name__, 200)}"
        remedy = "Check that it is whole, and that its extension names its format."
        raise InvalidStudy(Problem(cause, remedy, file)) from error


def excerpt(text: str, length: int = 60) -> str:
    """A file's own text, short and safe to print."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:length])
    return shown + "…" * (len(text) > length)


def check_limit(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise refusal(
            f"The file has more than the limit of {limit:,} {unit}.",
            "Keep only the rows and columns that the study needs, or bin the data first.",
        )


def check_expansion(packed: int, unpacked: int, remedy: str = "") -> None:
    if unpacked > FREE_EXPANSION_BYTES + MAX_EXPANSION * packed:
        raise refusal(
            f"The file unpacks to more than the limit of {MAX_EXPANSION} times its size.",
            remedy or "If it really is a table, save it without compression.",
        )


def choose_part(key: str, wanted: str | None, parts: Sequence[str]) -> str:
    """The sheet, tree or other part that `key` names, or the only one that there is."""
    if wanted is None:
        if len(parts) == 1:
            return parts[0]
        if not parts:
            raise refusal("The file holds no table.", "Check that it is the file that you meant.")
        listed = ", ".join(f"`{excerpt(part)}`" for part in parts[:20])
        raise refusal(f"The file has several parts: {listed}.", f"Choose one with `{key}`.")
    alike = [part for part in parts if part.strip().casefold() == wanted.strip().casefold()]
    if wanted in parts or len(alike) == 1:
        return wanted if wanted in parts else alike[0]
    raise refusal(f"The file has no {key} `{wanted}`.", nearest(wanted, parts))
