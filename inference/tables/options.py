"""The keys that say how to read a data file."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Line = Annotated[int, Field(strict=True, ge=1)]


class ReadOptions(BaseModel):
    """None of these is needed unless a file is ambiguous, and then the message names the key."""

    model_config = ConfigDict(extra="forbid")

    separator: str | None = Field(None, description="Between cells: a character, `tab` or `whitespace`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(None, description="The mark that groups digits.")
    encoding: str | None = Field(None, description="Of text that is not Unicode, such as `cp1252`.")
    header: Line | Literal[False] | list[str] | None = Field(
        None, description="The line that names the columns, `false` if none does, or the names themselves."
    )
    skip: list[Line] | None = Field(None, description="Lines to leave out.")
    comments: bool | None = Field(None, description="Whether rows that start with `#` are comments.")
    totals: Literal["drop", "keep"] | None = Field(None, description="What to do with a row of totals.")
    ragged: Literal["pad"] | None = Field(None, description="Take short rows to lack their last cells.")
    dates: Literal["seconds", "days", "years"] | None = Field(
        None, description="Use dates as numbers: seconds or days since 1970, or decimal years."
    )
    date_format: str | None = Field(None, description="Of dates that are not ISO 8601, such as `%d/%m/%Y`.")
    sheet: str | int | None = Field(None, description="A workbook's sheet: its name, or its place from 1.")
    hdu: str | int | None = Field(None, description="A FITS extension: its name, or its number from 0.")
    group: str | None = Field(None, description="The path to a part of an HDF5, JSON or npz file.")
    orient: Literal["columns", "index"] | None = Field(
        None,
        description="Whether the outer keys of a JSON object name its columns or its rows.",
    )
    tree: str | None = Field(None, description="A ROOT file's tree.")
