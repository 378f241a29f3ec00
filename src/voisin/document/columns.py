"""Fitting a table's columns into a line of so many characters, on a screen or on paper."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from voisin.document.blocks import Grid
from voisin.document.text import written
from voisin.locale import Language, Number

NARROWEST = 14


@dataclass(frozen=True)
class Cells:
    """A Grid in one language."""

    header: list[str]
    rows: list[list[str]]
    # Whether each column aligns to the right: most of its filled cells are numbers.
    numeric: list[bool]

    @classmethod
    def of(cls, grid: Grid, lang: Language) -> Cells:
        filled = [[row[i] for row in grid.rows if row[i] != ""] for i in range(len(grid.header))]
        return cls(
            [written(cell, lang) for cell in grid.header],
            [[written(cell, lang) for cell in row] for row in grid.rows],
            [2 * sum(isinstance(cell, Number) for cell in cells) >= max(len(cells), 1) for cells in filled],
        )

    def natural_widths(self) -> list[int]:
        return [max(map(cell_len, column)) for column in zip(self.header, *self.rows, strict=True)]

    def widths(self, room: int, gap: int) -> list[int]:
        """Narrow the widest columns until the table fits, if it can. Words wrap; numbers never do."""
        widths = [min(width, room) for width in self.natural_widths()]
        floors = [self._floor(i) if numeric else NARROWEST for i, numeric in enumerate(self.numeric)]
        while span(widths, gap) > room and (loose := [i for i, w in enumerate(widths) if w > floors[i]]):
            widths[max(loose, key=widths.__getitem__)] -= 1
        return widths

    def _floor(self, column: int) -> int:
        word = max(map(cell_len, self.header[column].split()), default=0)
        return max([min(word, NARROWEST), *(cell_len(row[column]) for row in self.rows)])


def span(widths: Sequence[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def runs(widths: Sequence[int], room: int, gap: int) -> list[list[int]]:
    """A table that is still too wide continues below, in even parts, with its first column repeated."""

    def parts(limit: int) -> list[list[int]]:
        found = [[0]]
        for column in range(1, len(widths)):
            if len(found[-1]) > 1 and span([widths[i] for i in (*found[-1], column)], gap) > limit:
                found.append([0])
            found[-1].append(column)
        return found

    fewest = len(parts(room))
    return next(even for limit in range(room // 2, room + 1) if len(even := parts(limit)) == fewest)
