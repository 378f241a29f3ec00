"""The options that settle what a file leaves ambiguous."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from voisin.errors import VoisinError, check_choice, suggest
from voisin.locale import msg

_MARK_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table. What is left unset is found from the table itself.

    Parameters
    ----------
    sheet
        The sheet of a workbook: its name, or its number from 1.
    encoding
        The encoding of a text file, such as utf-8, cp1252 or mac-roman.
    delimiter
        The character between cells, or "tab" or "space".
    decimal
        The decimal mark: "point" or "comma".
    date_order
        Whether 01/02/2024 starts with the day (dmy) or the month (mdy).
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
    header: int | None = None
    uneven: Literal["pad", "skip"] | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    keep_case: bool = False

    def __post_init__(self) -> None:
        for name in ("delimiter", "decimal"):
            mark = getattr(self, name)
            object.__setattr__(self, name, _MARK_NAMES.get(mark, mark))
        for name in ("missing", "not_missing"):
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
        if self.encoding is not None:
            _check_encoding(self.encoding)


def _check_encoding(name: str) -> None:
    try:
        "a".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        hint = suggest(name, ("utf-8", "utf-16", "cp1252", "latin-1", "mac-roman"))
        raise VoisinError(msg('There is no encoding "{name}". {hint}', name=name, hint=hint)) from None
