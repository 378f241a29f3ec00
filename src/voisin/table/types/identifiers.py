"""Reads a long column of names or free text, without a Python step for each cell.

It has too many levels to be a feature or a target, so their spellings are not compared.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.table.column import Column, ColumnType, Label
from voisin.table.types.inference import read_column
from voisin.table.types.spellings import missing_words

if TYPE_CHECKING:
    from voisin.table.table import Table

MOST_LEVELS_COMPARED = 50_000
_SAMPLE = 2_000
# From 50,000 levels, a sample has about forty repeats or more.
_FEW_REPEATS = 10


def read_identifiers(table: Table, name: str, known: ColumnType | None) -> Column | None:
    """The column, if it is text with very many levels."""
    cells = table.cells[name]
    if (
        len(cells) <= MOST_LEVELS_COMPARED
        or (known and known.kind != "category")
        or not cells.is_polars_text()
    ):
        return None
    series = cells.data
    rows = np.sort(np.random.default_rng(0).integers(len(series), size=_SAMPLE))
    sample = table.part(name, rows)
    # Drawn from so many levels, most of the cells differ. If nearly all do, there is no need to count.
    repeats = _SAMPLE - sample.cells[name].data.n_unique()
    if 2 * repeats > _SAMPLE or (repeats > _FEW_REPEATS and series.approx_n_unique() <= MOST_LEVELS_COMPARED):
        return None
    try:
        levels = read_column(sample, name, sample.cells[name], known).levels
    except VoisinError:
        return None
    if not levels or not isinstance(levels[0], str):
        return None
    texts = series.str.strip_chars()
    missing = texts.is_in(list(missing_words(table.reading)))
    texts = texts.set(missing, None) if missing.any() else texts
    if texts.has_nulls():
        part = table.part(name, np.flatnonzero(texts.is_null().to_numpy()))
        read_column(part, name, part.cells[name], ColumnType("category"))
        table.adopt_notices(part)
    return _Identifiers(name, texts)


class _Identifiers(Column):
    """Sorts its levels only when they are asked for: most often, the column is tallied and left out."""

    def __init__(self, name: str, texts: pl.Series) -> None:
        self.name, self.type, self._texts = name, ColumnType("category"), texts

    def tally(self, rows: NDArray[np.intp]) -> tuple[int, int]:
        texts = self._texts.gather(rows).drop_nulls()
        return len(texts), texts.n_unique()

    @functools.cached_property
    def values(self) -> NDArray[np.float64]:  # type: ignore[override]
        return (self._texts.rank("dense") - 1).cast(pl.Float64).to_numpy(writable=True)

    @functools.cached_property
    def levels(self) -> tuple[Label, ...]:  # type: ignore[override]
        filled = np.flatnonzero(~np.isnan(self.values))
        rows = np.zeros(int(self.values[filled].max()) + 1, np.intp)
        rows[self.values[filled].astype(np.intp)] = filled
        return tuple(self._texts.gather(rows).to_list())
