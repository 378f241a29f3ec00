"""Reads a long column of names or free text, without a Python step for each cell.

It has too many levels to be a feature or a target, so their spellings are not compared.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from voisin.errors import VoisinError
from voisin.table.columns import Column, ColumnType
from voisin.table.inference import read_column
from voisin.table.spellings import missing_words

if TYPE_CHECKING:
    from voisin.table.table import Table

MOST_LEVELS_COMPARED = 50_000
_SAMPLE = 2_000


def read_identifiers(table: Table, name: str, known: ColumnType | None) -> Column | None:
    """The column, if it is text with very many levels."""
    series = table.cells[name].data
    if len(series) <= MOST_LEVELS_COMPARED or (known and known.kind != "category"):
        return None
    rows = np.sort(np.random.default_rng(0).integers(len(series), size=_SAMPLE))
    sample = table.part(name, rows)
    # Drawn from so many levels, nearly all the cells differ.
    if 2 * sample.cells[name].data.n_unique() < _SAMPLE or series.approx_n_unique() <= MOST_LEVELS_COMPARED:
        return None
    try:
        levels = read_column(sample, name, sample.cells[name], known).levels
    except VoisinError:
        return None
    if not levels or not isinstance(levels[0], str):
        return None
    texts = series.str.strip_chars()
    missing = texts.is_in(list(missing_words(table.reading))).fill_null(True).to_numpy()
    if missing.any():
        part = table.part(name, np.flatnonzero(missing))
        read_column(part, name, part.cells[name], ColumnType("category"))
        table.adopt_notices(part)
    ordered = pl.DataFrame({"text": texts}).with_row_index("row").filter(~missing).sort("text")
    new = (ordered["text"] != ordered["text"].shift()).fill_null(True)
    values = np.full(len(series), np.nan)
    values[ordered["row"].to_numpy()] = new.cum_sum().to_numpy() - 1
    return Column(name, ColumnType("category"), values, tuple(ordered["text"].filter(new).to_list()))
