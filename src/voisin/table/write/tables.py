"""Writes a table's rows, with new columns beside them, as CSV, xlsx or Parquet."""

from __future__ import annotations

import contextlib
import gzip
import itertools
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.cells import ArrayCells
from voisin.table.read.sources import located
from voisin.table.table import Table
from voisin.table.write.extended import Extended
from voisin.table.write.files import PathLike, check_output, printing, replacing
from voisin.table.write.xlsx import write_workbook

if TYPE_CHECKING:
    import polars as pl

_FORMATS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".xlsx", ".parquet")


def check_table_path(path: PathLike, *inputs: Any) -> None:
    """Refuse, before the work, a path that is an input, cannot be written, or names no known format."""
    check_output(path, *inputs)
    if any(_is_within(path, source) for source in inputs):
        raise VoisinError(
            msg('"{path}" is in a folder that is read as input. Choose another place.', path=str(path))
        )
    if Path(path).suffix and not Path(path).name.lower().endswith(_FORMATS):
        raise VoisinError(
            msg(
                '"{path}" names no format that can be written. End it with .csv, .xlsx or .parquet.',
                path=str(path),
            )
        )


def write_beside(table: Table, columns: Mapping[str, Any], path: PathLike | None) -> list[Notice]:
    """Write the table and more columns, given as arrays or lists in which NaN and None are missing."""
    return write_parts([Extended(table, columns)], path)


def write_parts(parts: Iterable[Extended], path: PathLike | None, *, verbatim: bool = False) -> list[Notice]:
    """Write the parts of one table, holding one at a time. With no path, CSV goes to standard output."""
    from voisin.table.write.csv import write_csv

    parts = iter(parts)
    first = next(parts)
    notices, table = first.renamings(), first.table
    parts = itertools.chain([first], parts)
    if path is None:
        return notices + write_csv(parts, _StandardOutput(), verbatim=verbatim, mark_encoding=False)
    check_table_path(path, table)
    del first, table
    name = Path(path).name.lower()
    with replacing(path) as draft:
        if name.endswith(".xlsx"):
            write_workbook(parts, draft)
        elif name.endswith(".parquet"):
            _write_parquet(parts, draft)
        else:
            with _text_file(draft, packed=name.endswith(".gz")) as file:
                tabs = name.removesuffix(".gz").endswith(".tsv")
                notices += write_csv(parts, file, verbatim=verbatim, tabs=tabs)
    return notices


def _is_within(path: PathLike, source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or source in ("", "-"):
        return False
    return located(path).resolve().parent == located(source).resolve()


@contextlib.contextmanager
def _text_file(path: Path, *, packed: bool) -> Iterator[Any]:
    with path.open("wb") as file:
        if not packed:
            yield file
            return
        with gzip.GzipFile("", "wb", 3, file, mtime=0) as packing:
            yield packing


class _StandardOutput:
    """UTF-8 bytes for a pipe or a file. A terminal gets text, less what it would take as a command."""

    _CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {9, 10}, "\ufffd")

    def write(self, data: bytes) -> None:
        buffer: IO[bytes] | None = getattr(sys.stdout, "buffer", None)
        with printing():
            if sys.stdout.isatty() or buffer is None:
                sys.stdout.write(data.decode().translate(self._CONTROLS))
            else:
                buffer.write(data)


def _write_parquet(parts: Iterable[Extended], path: Path) -> None:
    """polars cannot add to a Parquet file, so the parts are put aside and then streamed into one."""
    import polars as pl

    with tempfile.TemporaryDirectory(
        dir=path.parent, prefix=".voisin-", ignore_cleanup_errors=True
    ) as folder:
        pieces, schemas = [], set()
        for number, part in enumerate(parts):
            pieces.append(Path(folder, f"{number}.parquet"))
            with _parquet_file(pieces[-1]) as file:
                frame = _typed_frame(part)
                frame.write_parquet(file, compression="lz4", statistics=False)
            schemas.add(tuple(frame.schema.items()))
        if len(schemas) > 1:
            # The files of a folder may hold one column in different types.
            scans = (pl.scan_parquet(piece, glob=False, hive_partitioning=False) for piece in pieces)
            rows = pl.concat(scans, how="vertical_relaxed")
        else:
            rows = pl.scan_parquet(pieces, glob=False, hive_partitioning=False)
        with _parquet_file(path) as file:
            rows.sink_parquet(file)


class _Watched:
    """A file that remembers why a write failed. polars raises an error of its own, often with no reason."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.failure = error
            raise

    def flush(self) -> None:
        """Left to the closing of the file, which is outside polars."""


@contextlib.contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    with path.open("wb") as file:
        watched = _Watched(file)
        try:
            yield watched
        finally:
            if watched.failure is not None:
                raise watched.failure


def _typed_frame(part: Extended) -> pl.DataFrame:
    import polars as pl

    columns = part.columns()
    if part.table.style is not None:
        columns |= {name: ArrayCells(values) for name, values in part.numbers.items()}
    return pl.DataFrame({name: cells.series() for name, cells in columns.items()})
