"""CSV files and workbooks as tables of text, with columns found by name."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from relay_ray.errors import Code, RelayError
from relay_ray.grid.reading.archives import is_zip
from relay_ray.grid.reading.lines import Body, cells_of, read_body

Naming = Callable[[str], str | None]
"""From a header, in lower case and with only letters and digits, to its column, if it is wanted."""

HEADER_WITHIN = 30
"""Rows of titles and notes that may stand above a header."""


class UnreadableError(Exception):
    """A whole file cannot be read. The message names the cause."""

    def __init__(self, message: str, hint: str = "Use the file as the source supplies it.") -> None:
        super().__init__(message)
        self.hint = hint

    def about(self, name: str) -> RelayError:
        return RelayError(Code.PARSE_FAILED, str(self), name, self.hint)


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    """Trimmed text, with null for a blank."""
    header: Sequence[str]
    broken: Sequence[str] = ()
    """Why each line that is not in `frame` was left out."""

    def require(self, columns: Iterable[str], expected: str) -> None:
        if missing := [column for column in columns if column not in self.frame.columns]:
            shown = ", ".join(cell.strip() for cell in self.header)[:200]
            raise UnreadableError(
                f"It is not {expected}: it has no column for {', '.join(missing)}. "
                f"Its header reads {shown!r}.",
                "Check that it is the right report for this source, with its header row.",
            )


def as_utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    from ftfy import guess_bytes

    return guess_bytes(data)[0].removeprefix("\ufeff").encode()


def opening(data: bytes) -> bytes:
    """The first character, which tells JSON and XML from a table."""
    return data[:200].lstrip(b"\xef\xbb\xbf\xfe\xff\x00 \t\r\n")[:1]


def read_tables(data: bytes, naming: Naming) -> list[Table]:
    """The one table of a CSV file, or each sheet of a workbook that has a wanted column."""
    if not opening(data):
        raise UnreadableError("It is empty.", "Download it again.")
    try:
        if not is_zip(data):
            return [_read_csv(as_utf8(data), naming)]
        sheets = list(_read_sheets(data, naming))
    except (pa.ArrowInvalid, csv.Error, UnicodeError) as error:
        raise UnreadableError(f"It is not readable as CSV: {error}.") from None
    return [sheet for sheet in sheets if sheet.frame.width > 1] or sheets[:1]


def _wanted(header: Sequence[str], naming: Naming) -> dict[int, str]:
    names = (naming(re.sub(r"[^a-z0-9]", "", cell.lower())) for cell in header)
    return {position: name for position, name in enumerate(names) if name}


def _read_csv(data: bytes, naming: Naming) -> Table:
    lines = data[: 2**16].splitlines(keepends=True)[:HEADER_WITHIN]
    candidates = (
        (cells_of(line.decode(errors="replace").strip(), separator), n, separator)
        for n, line in enumerate(lines, 1)
        for separator in ",;\t|"
        if separator.encode() in line or n == 1
    )
    header, number, separator = max(candidates, key=lambda c: len(_wanted(c[0], naming)))
    columns = _wanted(header, naming)
    while len(header) > 1 and not header[-1].strip():
        header.pop()
    body = Body(data, lines[:number], separator, len(header))
    frame, broken = read_body(body, list(columns))
    return Table(_tidy(frame, header, columns), header, broken)


def _read_sheets(data: bytes, naming: Naming) -> Iterator[Table]:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        for name in book.sheet_names:
            cells = pl.DataFrame(
                book.load_sheet(name, header_row=None, dtypes="string", eager=True)
            )
            top = [[cell or "" for cell in row] for row in cells.head(HEADER_WITHIN).rows()]
            header = max(top, key=lambda row: len(_wanted(row, naming)), default=[])
            columns = _wanted(header, naming)
            below = cells[top.index(header) + 1 if top else 0 :, list(columns)]
            yield Table(_tidy(below, header, columns), header)
    except fastexcel.FastExcelError as error:
        raise UnreadableError(f"The workbook is damaged: {error}.", "Download it again.") from None


def _tidy(frame: pl.DataFrame, header: Sequence[str], columns: dict[int, str]) -> pl.DataFrame:
    """Drops blank rows, and the repeated headers of files that were joined end to end."""
    for (i, one), (j, other) in itertools.combinations(columns.items(), 2):
        if one == other:
            message = f"Columns {header[i]!r} and {header[j]!r} both give the {one}."
            raise UnreadableError(message, "Remove one of them.")
    if not columns:
        return pl.DataFrame()
    frame.columns = list(columns.values())
    text = pl.all().str.strip_chars()
    position, last = max(columns.items())
    return (
        frame.select(text)
        .select(pl.when(pl.all() != "").then(pl.all()))
        .filter(
            pl.any_horizontal(pl.all().is_not_null()),
            pl.col(last).ne_missing(header[position].strip()),
        )
    )
