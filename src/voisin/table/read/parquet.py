"""Reads a Parquet file, whole or a run of rows at a time."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator

import polars as pl

from voisin.table.options import MOST_PARQUET_CELLS, check_cells, check_columns
from voisin.table.read.sources import Source, damaged

_CELLS_AT_ONCE = 500_000


def parquet_frames(source: Source, *, held: bool) -> Iterator[pl.DataFrame]:
    file = source.stored if source.content is source.stored else io.BytesIO(source.read())
    with failures(source.name):
        scan = pl.scan_parquet(file)
        names, height = measured(scan)
        if held:
            check_cells(source.name, height, len(names), MOST_PARQUET_CELLS)
        # Each run costs some work for each column, which a wide table spreads over more cells.
        cells = _CELLS_AT_ONCE * min(20, 1 + len(names) // 20)
        step = max(1, height if held else cells // max(1, len(names)))
        for start in range(0, max(1, height), step):
            yield scan.slice(start, step).collect()


def measured(scan: pl.LazyFrame) -> tuple[set[str], int]:
    """The column names and the number of rows, from the footer alone."""
    names = set(scan.collect_schema())
    check_columns(len(names))
    return names, scan.select(pl.len()).collect().item()


@contextlib.contextmanager
def failures(file: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged(file, error) from error
