"""Fitting a table's columns into a line of so many characters, on a screen or on paper."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from voisin.document.blocks import Grid
from voisin.document.text import width_of, written
from voisin.locale import Language, Message, Number, Text

Measure = Callable[[str], int]

NARROWEST = 15
_SHORT_HEADING, _LONGEST_WORD = 8, 20
_FIGURES = re.compile(r"[<>]?[-+–\d\s.,e%]+")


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
            [2 * sum(map(_is_figure, cells)) >= max(len(cells), 1) for cells in filled],
        )

    def natural_widths(self, measure: Measure = width_of) -> list[int]:
        return [max(map(measure, column)) for column in zip(self.header, *self.rows, strict=True)]

    def widths(self, room: int, gap: int, measure: Measure = width_of) -> list[int]:
        """Narrow the widest columns until the table fits, if it can. Headings wrap first; numbers never."""
        widths = [min(width, room) for width in self.natural_widths(measure)]
        if span(widths, gap) <= room:
            return widths
        floors = [self._floor(column, measure) for column in range(len(widths))]
        bodies = [max([floor, *(measure(row[i]) for row in self.rows)]) for i, floor in enumerate(floors)]
        for least in (bodies, floors):
            while span(widths, gap) > room and (loose := [i for i, w in enumerate(widths) if w > least[i]]):
                widths[max(loose, key=widths.__getitem__)] -= 1
        return widths

    def _floor(self, column: int, measure: Measure) -> int:
        """Room for a short cell, for a word of ordinary length, and for any number."""
        cells = [row[column] for row in self.rows]
        title = self.header[column]
        word = max((measure(word) for cell in cells for word in cell.split(" ")), default=0)
        short = min(max(map(measure, cells), default=0), NARROWEST)
        # A long heading would otherwise stand as a tower, one word to a line.
        heading = max(
            *map(measure, title.split(" ")), measure(title) // 4, min(measure(title), _SHORT_HEADING)
        )
        heading = min(heading, _LONGEST_WORD)
        return max(short, heading, word if self.numeric[column] else min(word, _LONGEST_WORD))


def _is_figure(cell: Text) -> bool:
    """A number, or numbers among signs, such as "< 0.001"."""
    return isinstance(cell, Number) or (isinstance(cell, Message) and bool(_FIGURES.fullmatch(str(cell))))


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
