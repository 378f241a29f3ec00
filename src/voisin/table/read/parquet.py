"""Reads a Parquet file, or a folder of them as one table in parts that any machine can read."""

from __future__ import annotations

import base64
import binascii
import contextlib
import importlib.util
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge
from voisin.locale import msg, plural
from voisin.table.codebook import DeclaredCells
from voisin.table.options import MOST_PARQUET_CELLS, Reading, check_cells, check_columns
from voisin.table.read.sources import InputFile, PathLike, damaged, located, sha256
from voisin.table.table import DEFAULT_READING, Table, from_frame

# These bound the memory: of a file that is streamed, and of each task that reads a part of a folder.
_CELLS_AT_ONCE = 500_000
_CELLS_PER_PART = 3_000_000

# How Spark, Hive and pandas name the folder of a partition whose value is missing.
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_UNSUPPORTED = re.compile("precision must be|not (yet )?(supported|implemented)")
_OFFSET = re.compile(rb"[-+]\d\d:?\d\d\0")


@dataclass(frozen=True)
class Part:
    file: Path
    # Where its rows start in the file and in the whole table, and how many there are.
    offset: int
    first: int
    rows: int
    # The columns that the names of its folders stand for, as in year=2024/: a name, a value and a type.
    partition: tuple[tuple[str, str | None, Any], ...] = ()

    def frame(self) -> pl.DataFrame:
        with _failures(self.file):
            frame = _rows(self.file, _scan(self.file), self.offset, self.rows)
        added = (
            pl.repeat(value, self.rows, dtype=dtype, eager=True).alias(name)
            for name, value, dtype in self.partition
        )
        return frame.hstack([series for series in added if series.name not in frame.columns])

    def table(self, reading: Reading | None = None) -> Table:
        return numbered(self.frame(), self.first + np.arange(self.rows), self.file.parent, reading)


def parquet_tables(source: InputFile, reading: Reading, *, held: bool) -> Iterator[Table]:
    file = source.stored if source.content is source.stored else io.BytesIO(source.read())
    with _failures(Path(source.name)):
        scan = _scan(file)
        names, height = _measured(scan)
        if held:
            check_cells(source.name, height, len(names), MOST_PARQUET_CELLS)
        # Each run costs some work for each column, which a wide table spreads over more cells.
        cells = _CELLS_AT_ONCE * min(20, 1 + len(names) // 20)
        step = max(1, height if held else cells // max(1, len(names)))
        conventions = None
        for start in range(0, max(1, height), step):
            frame = _rows(file, scan, start, step)
            table = from_frame(frame, reading)
            conventions = table.conventions = conventions or table.conventions
            table.source, table.path = source.name, source.path
            table.row_numbers += start
            table.share_read = (start + len(table)) / max(1, height)
            if held and pl.Categorical in frame.dtypes:
                _read_orders(file, table)
            yield table


def parts_of(folder: PathLike) -> list[Part]:
    """In the order of the files' names, where part.2 comes before part.10. Only their footers are read."""
    root = located(folder).resolve()
    partitions = dict(_files(root, {}))
    files = list(partitions)
    # As in pandas, whole numbers that divide the rows are a category. Text is typed as any other is.
    worded = {
        key for keys in partitions.values() for key, value in keys.items() if not (value or "0").isdigit()
    }
    parts: list[Part] = []
    first_names: set[str] = set()
    for file in files:
        with _failures(file):
            names, height = _measured(_scan(file))
        names |= set(partitions[file])
        first_names = first_names or names
        if differing := names ^ first_names:
            raise VoisinError(
                plural(
                    '"{file}" and "{other}" differ in the column {names}. Keep only one table in the folder.',
                    '"{file}" and "{other}" differ in the columns {names}. '
                    "Keep only one table in the folder.",
                    len(differing),
                    file=str(file.relative_to(root)),
                    other=str(files[0].relative_to(root)),
                    names=abridge(sorted(differing)),
                )
            )
        size = 1 + _CELLS_PER_PART // max(1, len(names))
        first = parts[-1].first + parts[-1].rows if parts else 0
        partition = tuple(
            (key, value, pl.String if key in worded else pl.Categorical)
            for key, value in partitions[file].items()
        )
        parts += [
            Part(file, start, first + start, min(size, height - start), partition)
            for start in range(0, height, size)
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
    table = from_frame(frame, reading or DEFAULT_READING).with_numeric()
    table.source, table.row_numbers = folder.name, positions.astype(np.int64) + 1
    return table


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise VoisinError(
            msg(
                "A column has different types in different files: {reason}", reason=str(error).splitlines()[0]
            )
        ) from error


def file_checksum(file: Path) -> bytes:
    with file.open("rb") as content:
        return sha256(content)


def _files(folder: Path, keys: dict[str, str | None]) -> Iterator[tuple[Path, dict[str, str | None]]]:
    """Each Parquet file, with what the names of its folders say."""

    def natural(path: Path) -> list[Any]:
        return [int(run) if odd % 2 else run for odd, run in enumerate(re.split("([0-9]+)", path.name))]

    for path in sorted(sorted(path for path in folder.iterdir() if path.name[0] not in "._"), key=natural):
        key, equals, value = map(unquote, path.name.partition("="))
        if equals and key not in keys and path.is_dir():
            yield from _files(path, keys | {key: None if value == _NO_VALUE else value})
        elif path.suffix.lower() in (".parquet", ".pq"):
            yield path, keys


def _scan(file: Any, **options: Any) -> pl.LazyFrame:
    with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as content:
        content.seek(0)
        schema = base64.b64decode(pl.read_parquet_metadata(content).get("ARROW:schema", ""))
        content.seek(0)
    # polars refuses to read or write a zone such as +05:30, and has no other switch.
    if _OFFSET.search(schema):
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return pl.scan_parquet(file, glob=False, hive_partitioning=False, **options)


def _read_orders(file: Any, table: Table) -> None:
    """polars drops the order of a category. pyarrow, with which pandas wrote it, still has it."""
    if importlib.util.find_spec("pyarrow") is None:
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    with contextlib.suppress(pa.ArrowException):
        stored = pq.ParquetFile(file)
        ordered = [field.name for field in stored.schema_arrow if getattr(field.type, "ordered", False)]
        for name in (name for name in ordered if name in table.cells and table.cells[name].categorical):
            levels = stored.read([name]).column(0).combine_chunks().dictionary.to_pylist()
            table.cells[name] = DeclaredCells(table.cells[name].data.cast(pl.Enum(levels)), ordered=True)


def _rows(file: Any, scan: pl.LazyFrame, start: int, count: int) -> pl.DataFrame:
    """Spark's dates come in nanoseconds, which end in 2262. A column that gets there is read again."""
    frame = scan.slice(start, count).collect()
    coarser = {
        series.name: pl.Datetime("us", dtype.time_zone)
        for series in frame.get_columns()
        if isinstance(dtype := series.dtype, pl.Datetime)
        and dtype.time_unit == "ns"
        and series.alias("").to_physical().is_in([2**63 - 1, -(2**63)]).any()
    }
    if not coarser:
        return frame
    rounding = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    return _scan(file, schema=frame.schema | coarser, cast_options=rounding).slice(start, count).collect()


def _measured(scan: pl.LazyFrame) -> tuple[set[str], int]:
    """The column names and the number of rows, from the footer alone."""
    names = set(scan.collect_schema())
    check_columns(len(names))
    return names, scan.select(pl.len()).collect().item()


@contextlib.contextmanager
def _failures(file: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        said = msg(
            '"{file}" cannot be found. Every worker must see the folder at the same path.', file=str(file)
        )
        raise VoisinError(said) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, binascii.Error) as error:
        if _UNSUPPORTED.search(reason := str(error).partition("\n")[0]):
            raise VoisinError(
                msg(
                    '"{file}" has a column of a type that cannot be read ({reason}). Save that column as '
                    "text, or as a number of at most 38 digits.",
                    file=file.name,
                    reason=reason[:120],
                )
            ) from error
        raise damaged(file.name, error) from error
