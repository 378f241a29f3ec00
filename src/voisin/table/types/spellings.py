"""A column as its different cells, so that each is interpreted once however often it occurs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from voisin.errors import abridge
from voisin.locale import Message, plural
from voisin.table.cells import Cells
from voisin.table.column import Cell, shown
from voisin.table.options import Reading

if TYPE_CHECKING:
    from voisin.table.table import Table

_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #VALEUR! #NOM? #NOMBRE! #NUL! #N/D "
    "Err:502 Err:503 Err:504"
)
# Missing in any column. Letter case counts, since "Na" and "Nan" are names.
MISSING = frozenset(f"NA N/A n/a NaN nan NaT <NA> NULL null ? \\N {_SPREADSHEET_ERRORS}".split()) | {""}
# Missing among numbers and dates, in any letter case. Among words, "None" or "-" may be a level.
NO_VALUE = frozenset(word.lower() for word in MISSING) | frozenset(
    ["none", "-", "--", "–", "—", ".", "..", "...", "n.a.", "n.d.", "nd", "n/d", "missing", "manquant"]
)
# Among numbers or dates it can mean nothing else, so it needs no notice.
R_MISSING = "NA"


class Spellings:
    """``cells[codes[row]]`` is the cell of a row."""

    def __init__(self, table: Table, name: str, cells: Cells) -> None:
        self.table = table
        self.name = name
        self.cells, self.codes = cells.distinct()

    @functools.cached_property
    def counts(self) -> list[int]:
        return np.bincount(self.codes, minlength=len(self.cells)).tolist()

    def present(self, *, among_words: bool) -> list[int]:
        """The positions of the cells that are not missing."""
        reading = self.table.reading
        words = missing_words(reading)
        if set(map(type, self.cells)) == {str}:
            texts = list(map(str.strip, cast(list[str], self.cells)))
        else:
            texts = [_as_word(cell, numbers=bool(reading.missing)) for cell in self.cells]
        absent = words.intersection(texts)
        if not among_words and not NO_VALUE.isdisjoint(map(str.lower, texts)):
            absent |= {text for text in texts if text.lower() in NO_VALUE}.difference(reading.not_missing)
        return (
            [p for p, text in enumerate(texts) if text not in absent] if absent else list(range(len(texts)))
        )

    def spread(
        self, present: Sequence[int], values: Any, *, among_words: bool = False
    ) -> NDArray[np.float64]:
        """Give each row the value of its cell, and say which words were taken as missing."""
        if len(present) == len(self.cells):
            return np.asarray(values, np.float64)[self.codes]
        by_cell = np.full(len(self.cells), np.nan)
        by_cell[present] = values
        usual = ("",) if among_words else ("", R_MISSING)
        marked = [
            p for p in np.flatnonzero(np.isnan(by_cell)) if str(self.cells[p] or "").strip() not in usual
        ]
        if marked:
            count = sum(self.counts[position] for position in marked)
            words = sorted({str(self.cells[position]).strip() for position in marked})
            self.table.notify("missing-words", self.name, read_as_missing(self.name, count, words))
        return by_cell[self.codes]

    def first(self, positions: Iterable[int]) -> dict[str, Any]:
        """The column, place and value of the first row that holds one of these cells, for a message."""
        row = int(np.argmax(np.isin(self.codes, list(positions))))
        return {
            "column": self.name,
            "place": self.table.place(row),
            "value": shown(self.cells[self.codes[row]]),
        }


def _as_word(cell: Cell, *, numbers: bool) -> str:
    """A number is spelled out only where the user has listed some as missing, since that is slow."""
    if isinstance(cell, str) or cell is None:
        return (cell or "").strip()
    return str(cell).removesuffix(".0") if numbers else "value"


def read_as_missing(column: str, count: int, words: list[str]) -> Message:
    return plural(
        'In column "{column}", {n} cell was read as missing: {words}.',
        'In column "{column}", {n} cells were read as missing: {words}.',
        count,
        column=column,
        words=abridge(words),
    )


def missing_words(reading: Reading) -> frozenset[str]:
    if not reading.missing and not reading.not_missing:
        return MISSING
    return MISSING.difference(reading.not_missing).union(reading.missing)
