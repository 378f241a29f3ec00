"""Reads a Parquet file, or a folder of them as one table in parts that any machine can read."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge
from voisin.locale import msg
from voisin.table.options import MOST_PARQUET_CELLS, Reading, check_cells, check_columns
from voisin.table.read.sources import InputFile, PathLike, damaged, located, sha256
from voisin.table.table import DEFAULT_READING, Table, from_frame

# These bound the memory: of a file that is streamed, and of each task that reads a part of a folder.
_CELLS_AT_ONCE = 500_000
_CELLS_PER_PART = 3_000_000


@dataclass(frozen=True)
class Part:
    file: Path
    # Where its rows start in the file and in the whole table, and how many there are.
    offset: int
    first: int
    rows: int

    def frame(self) -> pl.DataFrame:
        with _reading(self.file):
            return pl.scan_parquet(self.file, glob=False).slice(self.offset, self.rows).collect()

    def table(self, reading: Reading | None = None) -> Table:
        return numbered(self.frame(), self.first + np.arange(self.rows), self.file.parent, reading)


def parquet_frames(source: InputFile, *, held: bool) -> Iterator[pl.DataFrame]:
    file = source.stored if source.content is source.stored else io.BytesIO(source.read())
    with _failures(source.name):
        scan = pl.scan_parquet(file)
        names, height = _measured(scan)
        if held:
            check_cells(source.name, height, len(names), MOST_PARQUET_CELLS)
        # Each run costs some work for each column, which a wide table spreads over more cells.
        cells = _CELLS_AT_ONCE * min(20, 1 + len(names) // 20)
        step = max(1, height if held else cells // max(1, len(names)))
        for start in range(0, max(1, height), step):
            yield scan.slice(start, step).collect()


def parts_of(folder: PathLike) -> list[Part]:
    """In the order of the files' names. Only their footers are read."""
    root = located(folder).resolve()
    visible = (path for path in root.iterdir() if path.name[0] not in "._")
    files = sorted(path for path in visible if path.suffix.lower() in (".parquet", ".pq"))
    parts: list[Part] = []
    first_names: set[str] = set()
    for file in files:
        with _reading(file):
            names, height = _measured(pl.scan_parquet(file, glob=False))
        first_names = first_names or names
        if differing := names ^ first_names:
            raise VoisinError(
                msg(
                    '"{file}" and "{other}" differ in the columns {names}. '
                    "Keep only one table in the folder.",
                    file=file.name,
                    other=files[0].name,
                    names=abridge(sorted(differing)),
                )
            )
        size = 1 + _CELLS_PER_PART // max(1, len(names))
        first = parts[-1].first + parts[-1].rows if parts else 0
        parts += [
            Part(file, start, first + start, min(size, height - start)) for start in range(0, height, size)
        ]
    if not parts:
        raise VoisinError(
            msg(
                'The folder "{folder}" holds no Parquet file with rows. Name a file, or such a folder.',
                folder=str(folder),
            )
        )
    return parts


def numbered(frame: pl.DataFrame, positions: NDArray[Any], folder: Path, reading: Reading | None) -> Table:
    """Some rows of the folder, under their numbers in the whole of it."""
    table = from_frame(frame, reading or DEFAULT_READING)
    table.source, table.row_numbers = folder.name, positions.astype(np.int64) + 1
    return table


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    try:
        return pl.concat([frame.select(frames[0].columns) for frame in frames], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise VoisinError(
            msg(
                "A column has different types in different files: {reason}", reason=str(error).splitlines()[0]
            )
        ) from error


def file_checksum(file: Path) -> bytes:
    with file.open("rb") as content:
        return sha256(content)


def _measured(scan: pl.LazyFrame) -> tuple[set[str], int]:
    """The column names and the number of rows, from the footer alone."""
    names = set(scan.collect_schema())
    check_columns(len(names))
    return names, scan.select(pl.len()).collect().item()


@contextlib.contextmanager
def _failures(file: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged(file, error) from error


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        with _failures(file.name):
            yield
    except FileNotFoundError:
        raise VoisinError(
            msg(
                '"{file}" cannot be found. Every worker must see the folder at the same path.', file=str(file)
            )
        ) from None
