"""Writes a table's rows, with new columns beside them, as CSV, xlsx or Parquet."""

from __future__ import annotations

import codecs
import contextlib
import datetime
import decimal
import functools
import gzip
import io
import itertools
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any

from voisin.errors import VoisinError
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.table.cells import Cells, ListCells, PolarsCells, cells_of
from voisin.table.column import Cell, name_key
from voisin.table.read.sources import located
from voisin.table.table import Table
from voisin.table.write.files import PathLike, check_output, printing, replacing

if TYPE_CHECKING:
    import polars as pl


# Excel's limits.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
# Excel keeps 15 digits, and no date before this.
_DIGITS = 15
_FIRST_DAY = datetime.date(1900, 3, 1)
# With more different numbers than this, all with the same decimals, a column holds amounts and not codes.
_FEW_CODES = 10
_PLAIN = {mark: re.compile(rf"-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?)?") for mark in ".,"}

_FORMATS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".xlsx", ".parquet")

_FORMULA = r"^\s*[-+=@]"
# A signed number, or a label made of signs alone, is left as it is.
_HARMLESS = r"^\s*(?:[-+=]+|[-+] ?[€$£]?[\d.,'\s]+(?:[eE][-+]?\d+)?\s?[%€$£]?)\s*$"


@dataclass(frozen=True)
class Extended:
    """A table with new columns beside it, ready to be written."""

    table: Table
    added: Mapping[str, Any]
    # The values of the table's own columns that are known to be numbers, for a format that has types.
    numbers: Mapping[str, Any] = field(default_factory=dict)

    def columns(self) -> dict[str, Cells]:
        """The table's cells as they were written, then the new ones."""
        row_names = self.table.row_names
        first = {} if row_names is None else {self._free("rownames"): row_names}
        added = {self._free(name): cells_of(values) for name, values in self.added.items()}
        return first | self.table.cells | added

    def renamings(self) -> list[Notice]:
        said = (
            msg('The table already has a column "{name}", so the new one is "{new}".', name=name, new=new)
            for name in self.added
            if (new := self._free(name)) != name
        )
        return [Notice("column-renamed", message) for message in said]

    def decimal_mark(self) -> str:
        """The mark that the table's own numbers use."""
        return self.table.reading.decimal or self.table.conventions.likely_mark()

    def _free(self, name: str) -> str:
        names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
        return next(new for new in names if name_key(new) not in self._taken)

    @functools.cached_property
    def _taken(self) -> set[str]:
        return set(map(name_key, self.table.names))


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

    parts = iter(parts)
    first = next(parts)
    notices, table = first.renamings(), first.table
    parts = itertools.chain([first], parts)
    if path is None:
        return notices + _write_csv(parts, _StandardOutput(), verbatim=verbatim, mark_encoding=False)
    check_table_path(path, table)
    del first, table
    name = Path(path).name.lower()
    with replacing(path) as draft:
        if name.endswith(".xlsx"):
            _write_workbook(parts, draft)
        elif name.endswith(".parquet"):
            _write_parquet(parts, draft)
        else:
            with draft.open("wb") as file, contextlib.ExitStack() as stack:
                packing = name.endswith(".gz") and stack.enter_context(
                    gzip.GzipFile("", "wb", 3, file, mtime=0)
                )
                tabs = name.removesuffix(".gz").endswith(".tsv")
                notices += _write_csv(parts, packing or file, verbatim=verbatim, tabs=tabs)
    return notices


def _is_within(path: PathLike, source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or source in ("", "-"):
        return False
    folder, read = located(path).resolve().parent, located(source).resolve()
    # The folders of a partition, such as year=2024, are read too.
    return folder.is_relative_to(read) and all("=" in name for name in folder.relative_to(read).parts)


def _write_csv(
    parts: Iterable[Extended], file: Any, *, verbatim: bool, tabs: bool = False, mark_encoding: bool = True
) -> list[Notice]:
    """It opens rightly in the spreadsheet that the input came from."""
    import polars as pl

    guarded = 0
    for number, part in enumerate(parts):
        style = part.table.style
        semicolons = style is not None and style.delimiter == ";"
        options: dict[str, Any] = {
            "separator": "\t" if tabs else ";" if semicolons else ",",
            "decimal_comma": (semicolons or tabs) and part.decimal_mark() == ",",
        }
        columns = part.columns()
        rows = [[_flat(cells) for cells in columns.values()]]
        if number == 0:
            rows.insert(0, [pl.Series([name]) for name in columns])
            # Without this mark, Excel reads UTF-8 as its own code page.
            file.write(codecs.BOM_UTF8 * (mark_encoding and style is not None and style.encoding != "utf-8"))
        for series in rows:
            frame = pl.DataFrame({str(position): column for position, column in enumerate(series)})
            if not verbatim:
                frame, count = _without_formulas(frame)
                guarded += count
            frame.write_csv(text := io.BytesIO(), include_header=False, **options)
            file.write(text.getvalue())
    message = plural(
        "{n} cell would run as a formula in a spreadsheet, so an apostrophe was put before it. "
        "To keep it unchanged, write .xlsx or .parquet.",
        "{n} cells would run as formulas in a spreadsheet, so an apostrophe was put before each. "
        "To keep them unchanged, write .xlsx or .parquet.",
        guarded,
    )
    return [Notice("formula-guarded", message)] if guarded else []


def _flat(cells: Cells) -> pl.Series:
    """A column of a type that CSV can hold, with all text as plain text."""
    import polars as pl

    series = cells.series()
    if isinstance(series.dtype, pl.Categorical | pl.Enum):
        return series.cast(pl.String)
    if series.dtype.is_nested() or isinstance(series.dtype, pl.Duration | pl.Object):
        return ListCells(cells.to_list()).series()
    return series


def _without_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    import polars as pl

    # Nearly every column is cleared by the first, simpler pattern.
    flags = frame.select(pl.col(pl.String).str.contains(_FORMULA).any())
    suspect = [flag.name for flag in flags if flag.item()]
    if not suspect:
        return frame, 0
    cell = pl.col(suspect)
    risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    count = sum(frame.select(risky.sum()).row(0))
    guarded = pl.when(risky).then("'" + cell).otherwise(cell).name.keep()
    return frame.with_columns(guarded), count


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


def _write_workbook(parts: Iterable[Extended], path: Path) -> None:
    """Numbers are numbers, and text is never a formula or a link."""
    import xlsxwriter

    with tempfile.TemporaryDirectory() as folder, path.open("wb") as file:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = _Sheet(book)
        try:
            for part in parts:
                sheet.add(part)
        except BaseException:
            sheet.abandon()
            raise
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


class _Sheet:
    def __init__(self, book: Any) -> None:
        self._sheet = book.add_worksheet()
        self._plain, self._bold = book.add_format(), book.add_format({"bold": True})
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._day_and_time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._rows = 0

    def add(self, part: Extended) -> None:
        columns = part.columns()
        if max(self._rows, 1) + len(part.table) > _MOST_ROWS or len(columns) > _MOST_COLUMNS:
            raise _too_large()
        if not self._rows:
            self._header(list(columns))
        cells = {name: _sheet_cells(column) for name, column in columns.items()}
        if part.table.style is not None:
            mark = part.decimal_mark()
            cells |= {
                name: _as_numbers(cells[name], mark, part.numbers.get(name)) for name in part.table.names
            }
        for row in zip(*cells.values(), strict=True):
            for column, cell in enumerate(row):
                self._write(column, cell)
            self._rows += 1

    def abandon(self) -> None:
        """Close the file of rows, which the workbook would do only by writing itself out."""
        self._sheet.row_data_fh.close()

    def _header(self, names: list[str]) -> None:
        for column, name in enumerate(names):
            self._sheet.set_column(column, column, min(40, max(11, len(name) + 2)))
            self._text(column, name, self._bold)
        self._sheet.freeze_panes(1, 0)
        self._rows = 1

    def _write(self, column: int, cell: Cell) -> None:
        if cell is None or cell == "":
            return
        if isinstance(cell, bool):
            self._sheet.write_boolean(self._rows, column, cell)
        elif (isinstance(cell, float) and math.isfinite(cell)) or (
            isinstance(cell, int) and abs(cell) < 10**_DIGITS
        ):
            self._sheet.write_number(self._rows, column, _AllDigits(cell))
        elif isinstance(cell, datetime.date) and _fits_a_sheet(cell):
            shown = self._day_and_time if isinstance(cell, datetime.datetime) else self._day
            self._sheet.write_datetime(self._rows, column, cell, shown)
        else:
            self._text(column, str(cell))

    def _text(self, column: int, text: str, style: Any = None) -> None:
        if len(text) > _LONGEST_TEXT:
            raise _too_large()
        if text.startswith("<r>"):
            # XlsxWriter would copy this into the file as markup, unless it comes in fragments.
            self._sheet.write_rich_string(self._rows, column, text[0], self._plain, text[1:])
        else:
            self._sheet.write_string(self._rows, column, text, style)


class _AllDigits(float):
    """XlsxWriter would write 16 digits, and some numbers need 17."""

    def __format__(self, spec: str) -> str:
        return repr(float(self)).removesuffix(".0")


def _fits_a_sheet(date: datetime.date) -> bool:
    """A sheet's dates have no zone, and nothing finer than a millisecond."""
    if isinstance(date, datetime.datetime):
        return date.tzinfo is None and not date.microsecond % 1000 and date.date() >= _FIRST_DAY
    return date >= _FIRST_DAY


def _sheet_cells(cells: Cells) -> list[Cell]:
    """Python's floats and dates would drop the last digits of a decimal, or of a time in nanoseconds."""
    import polars as pl

    values = cells.to_list()
    if not isinstance(cells, PolarsCells):
        return values
    series = cells.series()
    if isinstance(series.dtype, pl.Decimal):
        texts = series.cast(pl.String).to_list()
        return [
            value if text is None or _same_number(text) else text
            for value, text in zip(values, texts, strict=True)
        ]
    if isinstance(series.dtype, pl.Datetime) and (series.dt.nanosecond() % 1000 > 0).any():
        return series.cast(pl.String).to_list()
    return values


def _same_number(text: str) -> bool:
    return decimal.Decimal(text) == decimal.Decimal(repr(float(text)))


def _as_numbers(texts: list[Any], mark: str, read: Any) -> list[Cell]:
    """A text file's cells, as numbers where nothing is lost: not 01000, twenty digits, or the code 3.10.

    ``read`` has the column's values, if a model read it as numbers.
    """
    plain = {text: text.replace(",", ".") for text in set(texts) if text and _PLAIN[mark].fullmatch(text)}
    numbers = {text: float(n) for text, n in plain.items() if mark in text or len(text) <= _DIGITS}
    if read is not None:
        # NaN is a code such as -999, which is copied as it was written.
        pairs = zip(texts, read.tolist(), strict=True)
        return [
            numbers[text] if text in numbers and (value != value or value == numbers[text]) else text
            for text, value in pairs
        ]
    fractions = [plain[text] for text in numbers if mark in text]
    if any(text != repr(float(text)) for text in fractions):
        amounts = (
            len(fractions) > _FEW_CODES and len({len(text.partition(".")[2]) for text in fractions}) == 1
        )
        if not (amounts and all(map(_same_number, fractions))):
            return texts
    return [numbers.get(text, text) for text in texts]


def _too_large() -> VoisinError:
    return VoisinError(
        msg(
            "A workbook holds at most {rows} rows, {columns} columns and {length} characters in a cell. "
            "Write a .csv or .parquet file instead.",
            rows=_MOST_ROWS - 1,
            columns=_MOST_COLUMNS,
            length=_LONGEST_TEXT,
        )
    )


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


@contextlib.contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    """A file that raises its own failure to write. polars' error often gives no reason."""
    failures: list[OSError] = []

    def write(data: bytes) -> int:
        try:
            return file.write(data)
        except OSError as error:
            failures.append(error)
            raise

    with path.open("wb") as file:
        try:
            # The flush is left to the closing of the file, which is outside polars.
            yield SimpleNamespace(write=write, flush=lambda: None)
        finally:
            if failures:
                raise failures[0]


def _typed_frame(part: Extended) -> pl.DataFrame:
    import polars as pl

    columns = {name: cells.stored() for name, cells in part.columns().items()}
    if part.table.style is not None:
        mark = part.decimal_mark()
        columns |= {name: _typed(columns[name], mark, values) for name, values in part.numbers.items()}
    return pl.DataFrame(columns)


def _typed(texts: pl.Series, mark: str, read: Any) -> pl.Series:
    """A column that was read as numbers, unless they would lose a unit, a leading zero or some digits."""
    import polars as pl

    values, texts = pl.Series(read, nan_to_null=True), texts.cast(pl.String).str.strip_chars()
    written = texts.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)
    lost = (values.is_not_null() & values.ne_missing(written)) | texts.str.contains(r"^-?(0\d|\d{16,}$)")
    return texts if lost.any() else written
