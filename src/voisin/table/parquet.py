"""Reads a Parquet file, whole or a run of rows at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator

import polars as pl

from voisin.table.limits import MOST_PARQUET_CELLS, check_cells, check_columns
from voisin.table.sources import Source, damaged

_CELLS_AT_ONCE = 500_000


def parquet_frames(source: Source, *, held: bool) -> Iterator[pl.DataFrame]:
    file = source.stored if source.content is source.stored else io.BytesIO(source.read())
    try:
        scan = pl.scan_parquet(file)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        check_columns(width)
        if held:
            check_cells(source.name, height, width, MOST_PARQUET_CELLS)
        # Each run costs some work for each column, which a wide table spreads over more cells.
        cells = _CELLS_AT_ONCE * min(20, 1 + width // 20)
        step = max(1, height if held else cells // max(1, width))
        for start in range(0, max(1, height), step):
            yield scan.slice(start, step).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged(source.name, error) from error
