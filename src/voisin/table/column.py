"""A typed column, and its cells and labels as plain values. It imports no dataframe library."""

from __future__ import annotations

import datetime
import decimal
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Cell = str | int | float | bool | datetime.date | None
Label = str | int | float | bool
Kind = Literal["number", "date", "category"]
Task = Literal["classification", "regression"]

EPOCH = datetime.datetime(1970, 1, 1)
_LAST_SECOND = datetime.datetime.max.replace(microsecond=0) - EPOCH
# The unit of a column of times or durations. No number is written with it.
HOURS = "h:mm"

_TYPOGRAPHY = str.maketrans("‘’“”‐–—−", "''\"\"----", "\u00ad\u200b\u200e\u200f\ufeff")
# "Sib Sp", "sib_sp" and R's "Sib.Sp" are one name, but "x1.5" is not "x15", nor "p_-1" "p_1".
_WORD_GAP = re.compile(r"(?<!\d)[ _.]|[ _.](?!\d)|(?<=[^\W\d_])-(?=[^\W\d_])")
_TRUTH = dict.fromkeys(("yes", "oui", "vrai"), "true") | dict.fromkeys(("no", "non", "faux"), "false")
# Neither "01" nor "1e3" matches: those are codes, and differ from "1" and "1000".
_FRACTIONAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+(?:e[-+]?[0-9]+)?|e[-+][0-9]+)")

_PLAIN = {str, int, bool, type(None)}
# A cell that a message quotes should leave room on its line for the rest.
_LONGEST_SHOWN = 60


@dataclass(frozen=True)
class ColumnType:
    """How a column's cells are read. Every field is a JSON value, since a model file keeps it."""

    kind: Kind
    # The marks and the order that the column was seen to use. They only settle cells such as 1,234 or
    # 01/02/2024 in a later table that gives no clue of its own.
    decimal: str = ""
    thousands: str = ""
    date_order: str = ""
    # The sign or word beside each number: "%", "€", "kg".
    unit: str = ""
    # "kept" for a category whose levels may differ by letter case alone.
    letter_case: str = ""
    # The numbers that stand for a missing cell in this column, such as -200.
    missing_codes: tuple[float, ...] = ()
    # From a statistics file: each code with its label, and the two ends of each range of missing codes.
    value_labels: tuple[tuple[Label, str], ...] = ()
    declared_missing: tuple[tuple[Label, Label], ...] = ()
    # The latest year that two digits stand for, where the user gave it.
    last_year: int = 0
    # The offsets from UTC, in hours, of a predictor's training cells. With None, it counts its times in UTC.
    zones: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing_codes", tuple(map(float, self.missing_codes)))
        if self.zones is not None:
            object.__setattr__(self, "zones", tuple(map(float, self.zones)))
        if self.value_labels != () or self.declared_missing != ():
            self._check_codebook()
        marks = {self.decimal, self.thousands} <= {"", ".", ","}
        dates = self.date_order in ("", "dmy", "mdy") and self.last_year in range(10_000)
        zones = all(abs(zone) < 100 for zone in self.zones or ())
        if not (marks and dates and zones and isinstance(self.unit, str)):
            raise ValueError("a column's type cannot be right")

    def _check_codebook(self) -> None:
        labels = tuple((code, label) for code, label in self.value_labels)
        missing = tuple((low, high) for low, high in self.declared_missing)
        right = all(isinstance(end, Label) for pair in (*labels, *missing) for end in pair)
        right &= all(isinstance(label, str) for _, label in labels)
        if not right or any(isinstance(low, str) != isinstance(high, str) for low, high in missing):
            raise ValueError("a column's codes cannot be right")
        object.__setattr__(self, "value_labels", labels)
        object.__setattr__(self, "declared_missing", missing)


@dataclass
class Column:
    """Numbers, days since 1970, or positions in ``levels``. NaN is a missing cell."""

    name: str
    type: ColumnType
    values: NDArray[np.float64]
    # In sorted order, as the user wrote them.
    levels: tuple[Label, ...] = ()
    # For dates of which some have a zone: each cell's hours east of UTC, or NaN. ``values`` are in UTC.
    offsets: NDArray[np.float64] | None = None

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Column:
        offsets = None if self.offsets is None else self.offsets[rows]
        return Column(self.name, self.type, self.values[rows], self.levels, offsets)

    def tally(self, rows: NDArray[np.intp]) -> tuple[int, int]:
        """For a category: how many of these rows are filled, and how many levels they hold."""
        values = self.values[rows]
        present = values[~np.isnan(values)].astype(np.intp)
        return len(present), int(np.count_nonzero(np.bincount(present)))


def level_key(label: Label) -> str:
    """What two spellings of one level have in common."""
    key = _folded(str(label))
    key = key.rstrip(".") or key
    if key.startswith(("'=", "'+", "'-", "'@")):
        # The apostrophe that keeps a spreadsheet from running the label.
        key = key[1:]
    if key[-1:].isdigit() and _FRACTIONAL.fullmatch(key):
        number = float(key.replace(",", "."))
        return str(int(number)) if number.is_integer() else repr(number)
    return _TRUTH.get(key, key)


def name_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return _WORD_GAP.sub("", _folded(name))


def date_text(days: float) -> str:
    # Databases mark an open end with the last instant of 9999, which must not round up.
    date = EPOCH + min(datetime.timedelta(seconds=round(days * 86400)), _LAST_SECOND)
    return date.isoformat(sep=" ").removesuffix(" 00:00:00")


def all_plain(values: Sequence[Any]) -> list[Cell]:
    return list(values) if set(map(type, values)) <= _PLAIN else list(map(plain, values))


def plain(value: Any) -> Cell:
    """A cell as a built-in value, with None for every library's missing value."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float | np.floating | decimal.Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.generic):
        return plain(value.item())
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    return value if isinstance(value, datetime.date) else str(value)


def shown(cell: Cell) -> str:
    """A cell as a message quotes it: short, and on one line."""
    text = str(cell)[: _LONGEST_SHOWN + 1]
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in text)
    text = text.strip()
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


def _folded(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.casefold().replace("\0", "").split())
