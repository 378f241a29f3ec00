"""The options that settle what a file leaves ambiguous, and the sizes past which it is refused."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from voisin.errors import VoisinError, check_choice, suggest
from voisin.locale import msg

_MARK_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}

MOST_COLUMNS = 100_000
# The csv module's own limit, and four times Excel's.
LONGEST_CELL = 131_072
LONGEST_LINE = 8_000_000
# Sheets are held as Python objects, and as a full rectangle however few cells are filled.
MOST_SHEET_CELLS = 30_000_000
# In each megabyte of text, since a short row takes as much memory as a full one.
MOST_PADDED_CELLS = 10_000_000
MOST_PARQUET_CELLS = 500_000_000
# Real tables pack 3 to 50 times; deflate reaches 1,000 only on a file made to fill the memory.
FREELY_UNPACKED = 100_000_000
MOST_EXPANSION = 200
MOST_UNPACKED = 4_000_000_000


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table. What is left unset is found from the table itself.

    Parameters
    ----------
    sheet
        The sheet of a workbook, or the table of an R or SAS file: its name, or its number from 1.
    encoding
        The encoding of a text file, such as utf-8, cp1252 or mac-roman.
    delimiter
        The character between cells, or "tab", or "space" for any run of blanks.
    decimal
        The decimal mark: "point" or "comma".
    date_order
        Whether 01/02/2024 starts with the day (dmy) or the month (mdy).
    last_year
        The latest year that two digits may stand for. With 2020, the year 25 is 1925.
    numeric
        A column to read as numbers, although it looks like codes or dates. Repeat it for several.
    header
        The line that holds the column names, from 1. With 0, there is none: the columns are V1, V2...
    uneven
        What to do with a row that has too few or too many cells: pad a short one, or skip the row.
    missing
        Another word that stands for a missing cell. Repeat it for several.
    not_missing
        A word such as NA, or a number such as 999, that is a real value in this table.
    keep_case
        Take labels that differ only in letter case as different levels.
    """

    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    last_year: int | None = None
    numeric: Sequence[str] = ()
    header: int | None = None
    uneven: Literal["pad", "skip"] | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    keep_case: bool = False

    def __post_init__(self) -> None:
        for name in ("delimiter", "decimal"):
            mark = getattr(self, name)
            object.__setattr__(self, name, _MARK_NAMES.get(mark, mark))
        for name in ("missing", "not_missing", "numeric"):
            words = getattr(self, name) or ()
            words = [words] if isinstance(words, str | int | float) else words
            object.__setattr__(self, name, tuple(str(word).strip() for word in words))

    def check(self) -> None:
        """Apart from construction, which a command's parser does before it can report a mistake."""
        if self.decimal not in (None, ".", ","):
            check_choice("--decimal", self.decimal, ("point", "comma"))
        check_choice("--date-order", self.date_order or "dmy", ("dmy", "mdy"))
        check_choice("--uneven", self.uneven or "pad", ("pad", "skip"))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise VoisinError(
                msg('"{value}" cannot be a delimiter. Give one character, or "tab".', value=self.delimiter)
            )
        if self.header is not None and self.header < 0:
            raise VoisinError(
                msg("--header is {value}. Give a line from 1, or 0 for none.", value=self.header)
            )
        if self.last_year is not None and not 1000 <= self.last_year <= 9999:
            raise VoisinError(
                msg("--last-year is {value}. Give a year of four digits.", value=str(self.last_year))
            )
        if self.encoding is not None:
            _check_encoding(self.encoding)


def _check_encoding(name: str) -> None:
    try:
        "a".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        hint = suggest(name, ("utf-8", "utf-16", "cp1252", "latin-1", "mac-roman"))
        raise VoisinError(msg('There is no encoding "{name}". {hint}', name=name, hint=hint)) from None


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise VoisinError(
            msg(
                "The table has {count} columns, and the limit is {limit}. Keep fewer columns, "
                "or check that its rows are on separate lines.",
                count=count,
                limit=MOST_COLUMNS,
            )
        )


def check_line(file: str, length: int) -> None:
    if length > LONGEST_LINE:
        raise VoisinError(
            msg(
                '"{file}" has a line of more than {limit} MB. Check that it is a table.',
                file=file,
                limit=LONGEST_LINE // 1_000_000,
            )
        )


def check_cells(file: str, rows: int, columns: int, limit: int) -> None:
    if rows * columns > limit:
        raise VoisinError(
            msg(
                '"{file}" spans {rows} rows and {columns} columns, and the limit is {limit} cells. '
                "Delete any stray cells far from the table, or keep a part of it.",
                file=file,
                rows=rows,
                columns=columns,
                limit=limit,
            )
        )


def check_padding(lines: Collection[int], width: int) -> None:
    if len(lines) * width > MOST_PADDED_CELLS:
        raise VoisinError(
            msg(
                "From line {line}, most rows have far fewer than {width} cells. Check the delimiter.",
                line=str(min(lines)),
                width=width,
            )
        )


def most_unpacked(packed: int) -> int:
    return max(FREELY_UNPACKED, MOST_EXPANSION * packed)


def check_unpacked(file: str, packed: int, unpacked: int, *, held: bool = True) -> None:
    """Refuse an archive that swells. One that is streamed, and not ``held``, may have any size."""
    limit = min(most_unpacked(packed), MOST_UNPACKED) if held else most_unpacked(packed)
    if unpacked > limit:
        raise VoisinError(
            msg(
                '"{file}" unpacks to more than {limit} MB, the limit for a file of its size. '
                "If it is a real table, give it as an uncompressed CSV file.",
                file=file,
                limit=limit // 1_000_000,
            )
        )
