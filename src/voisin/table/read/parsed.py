"""Columns of a large text file that were parsed straight to numbers.

Their cells as written are seldom wanted, and take more room than the file. So the file's text is kept
instead, and is split again when they are.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.cells import Cells, PolarsCells, Positions
from voisin.table.column import Cell

# Splits one block, as text unless the keywords of ``read_csv`` say otherwise.
Parse = Callable[..., pl.DataFrame]

# One column, such as a target of 0 and 1, is split again in a quarter of the time of them all.
_SPLIT_ALONE = 2


class Run:
    """One block: its numbers by column, with NaN for a missing cell, and the way back to their text."""

    def __init__(
        self, parse: Parse, texts: pl.DataFrame | None, numbers: dict[int, NDArray[Any]], rows: int, mark: str
    ) -> None:
        self.numbers, self.rows, self.mark = numbers, rows, mark
        self._parse = parse
        self._texts = {} if texts is None else dict(enumerate(texts))

    def text(self, column: int) -> pl.Series:
        if column not in self._texts:
            if len(self._texts) < _SPLIT_ALONE:
                self._texts[column] = self._parse(columns=[column]).to_series()
            else:
                self._texts.update(enumerate(self._parse()))
        return self._texts[column]


class ParsedCells(PolarsCells):
    """One column of some runs: all of their rows, or the given ones."""

    def __init__(self, runs: list[Run], column: int, rows: Positions | None = None) -> None:
        self._runs, self._column, self._rows = runs, column, rows
        self.mark = runs[0].mark

    def __len__(self) -> int:
        return sum(run.rows for run in self._runs) if self._rows is None else len(self._rows)

    @functools.cached_property
    def data(self) -> pl.Series:
        runs, rows = self._spanned()
        texts = [run.text(self._column) for run in runs]
        text = pl.concat(texts) if len(texts) > 1 else texts[0]
        return text if rows is None else PolarsCells(text).take(rows).data

    def numbers(self) -> NDArray[np.float64]:
        runs, rows = self._spanned()
        values = np.concatenate([run.numbers[self._column] for run in runs], dtype=np.float64)
        return values if rows is None else values[rows]

    def listed(self, start: int, stop: int) -> list[Cell]:
        if self._rows is None:
            # The top and the foot of every column are looked at, which adds up in a wide table.
            first, last = self._runs[0], self._runs[-1]
            if stop <= first.rows:
                return first.text(self._column)[start:stop].to_list()
            if (skipped := len(self) - last.rows) <= start:
                return last.text(self._column)[start - skipped : stop - skipped].to_list()
        return self.take(np.arange(start, min(stop, len(self)))).to_list()

    def array(self) -> NDArray[Any] | None:
        return None

    def is_polars_text(self) -> bool:
        return True

    def blank(self) -> NDArray[np.bool_]:
        blank = np.isnan(self.numbers())
        if blank.any():
            blank[blank] = PolarsCells(self.take(np.flatnonzero(blank)).data).blank()
        return blank

    def take(self, positions: Positions) -> Cells:
        rows = positions if self._rows is None else self._rows[positions]
        return ParsedCells(self._runs, self._column, rows)

    def followed_by(self, others: Sequence[Cells]) -> Cells:
        parts = [
            part
            for part in (self, *others)
            if isinstance(part, ParsedCells) and part._rows is None and part.mark == self.mark
        ]
        if len(parts) <= len(others):
            return super().followed_by(others)
        return ParsedCells([run for part in parts for run in part._runs], self._column)

    def _spanned(self) -> tuple[list[Run], Positions | None]:
        """The runs from the first row wanted to the last, and the rows counted from the first of those."""
        if self._rows is None or not len(self._rows):
            return self._runs if self._rows is None else self._runs[:1], self._rows
        starts = list(itertools.accumulate((run.rows for run in self._runs), initial=0))
        first, last = (bisect.bisect(starts, row) - 1 for row in (self._rows.min(), self._rows.max()))
        return self._runs[first : last + 1], self._rows - starts[first]
