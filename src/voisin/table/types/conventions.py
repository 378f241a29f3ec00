"""How a table writes numbers and dates as a whole, which settles a column that gives no clue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from voisin.table.cells import Cells
from voisin.table.types.parsing import read_moment, read_numeral
from voisin.table.types.quantities import proven_readings

_CELLS_SAMPLED = 6_000


class Habits:
    """Shared by the parts of one table, so that each part is read like the first."""

    def __init__(self, columns: Sequence[Cells], usual_mark: str = ".") -> None:
        # The decimal mark that goes with the delimiter: a comma between semicolons. A sheet has none.
        self.usual_mark = usual_mark
        # The order in which each column of dates has been read so far.
        self.orders: dict[str, str] = {}
        self._columns = columns
        self._found: dict[tuple[str, str], str] = {}

    def decimal_mark(self) -> str:
        return self._only(read_numeral, (".", ","))

    def date_order(self) -> str:
        return self._only(read_moment, ("dmy", "mdy"))

    def _only(self, read: Callable[[str], Any], names: tuple[str, str]) -> str:
        """The way of reading that the top of the table proves, unless it proves both."""
        if names not in self._found:
            proven: set[str] = set()
            rows = max(10, _CELLS_SAMPLED // len(self._columns))
            for column in self._columns:
                cells = [read(cell) for cell in set(column.listed(0, rows)) if isinstance(cell, str)]
                if 2 * cells.count(None) <= len(cells):
                    proven |= proven_readings(filter(None, cells), names)
            self._found[names] = proven.pop() if len(proven) == 1 else ""
        return self._found[names]
