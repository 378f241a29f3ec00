"""The cells of one column, left in the container that they came in until their type is asked for."""

from __future__ import annotations

import bisect
import contextlib
import datetime
import functools
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.column import Cell, all_plain, plain
from voisin.table.labels import factorise

if TYPE_CHECKING:
    import polars as pl


Positions = NDArray[np.intp]

_PLAIN_KINDS = "biufM"
_NUMBERS = (int, float, np.int64, np.float64)
# Up to so many rows, one copy of a pandas frame costs less than a Series for each column.
_SHORT = 1_000
# To type so many different texts one by one takes as long as to import polars.
_VERY_LONG = 20_000

# Splits one block, as text unless the keywords of ``read_csv`` say otherwise.
Parse = Callable[..., "pl.DataFrame"]

# One column, such as a target of 0 and 1, is split again in a quarter of the time of them all.
_SPLIT_ALONE = 2


class Cells:
    # Whether the container itself says that the column is a category.
    categorical = False
    # Its levels, lowest first, if the file declares an order.
    order: tuple[str, ...] = ()

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def array(self) -> NDArray[Any] | None:
        """The cells as NumPy numbers or dates, where the container holds them so."""
        return None

    def offsets(self) -> NDArray[np.float64] | None:
        """The hours east of UTC, where ``array`` gives dates that have a zone."""
        return None

    def is_polars_text(self) -> bool:
        return False

    def blank(self) -> NDArray[np.bool_]:
        return np.array(
            [cell is None or (type(cell) is str and not cell.strip()) for cell in self.data], bool
        )

    def series(self) -> pl.Series:
        """The cells for polars to write or join: in their own type if they share one, else as text."""
        import polars as pl

        cells = [None if cell == "" else cell for cell in self.to_list()]
        kinds = frozenset(map(type, cells)) - {type(None)}
        shared = {
            frozenset({int, float}): pl.Float64,
            frozenset({datetime.date, datetime.datetime}): pl.Datetime,
        }
        if len(kinds) == 1 or kinds in shared:
            return pl.Series(cells, dtype=shared.get(kinds), strict=False)
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)

    def stored(self) -> pl.Series:
        """The cells for Parquet, which has more types than a cell."""
        return self.series()

    def take(self, positions: Positions) -> Cells:
        return type(self)(self.data[positions])

    def followed_by(self, others: Sequence[Cells]) -> Cells:
        import polars as pl

        return PolarsCells(pl.concat([cells.series() for cells in (self, *others)]))

    def distinct(self) -> tuple[list[Cell], Positions]:
        """The different cells, and for each row the position of its cell among them."""
        values, codes = factorise(self.data)
        return values.tolist() if values.dtype.kind == "O" else list(map(plain, values)), codes

    def to_list(self) -> list[Cell]:
        values, codes = self.distinct()
        return [values[code] for code in codes.tolist()]

    def listed(self, start: int, stop: int) -> list[Cell]:
        return type(self)(self.data[start:stop]).to_list()


class ListCells(Cells):
    """Python values of any types."""

    def array(self) -> NDArray[Any] | None:
        kinds = set(map(type, self.data))
        if kinds.isdisjoint(_NUMBERS) or not kinds <= {*_NUMBERS, str, type(None)}:
            return None
        # A sheet's empty cells are empty texts.
        cells = [None if cell == "" else cell for cell in self.data] if str in kinds else self.data
        with contextlib.suppress(OverflowError):
            return None if str in kinds and str in map(type, cells) else np.array(cells, np.float64)
        return None

    def take(self, positions: Positions) -> Cells:
        return type(self)([self.data[position] for position in positions.tolist()])

    def to_list(self) -> list[Cell]:
        return all_plain(self.data)


class TextCells(ListCells):
    """Python strings."""

    def series(self) -> pl.Series:
        import polars as pl

        return pl.Series(self.data, dtype=pl.String).replace("", None)


class ArrayCells(Cells):
    """A NumPy array of numbers, truth values or dates."""

    def array(self) -> NDArray[Any] | None:
        return None if self.data.dtype.kind == "b" else self.data

    def series(self) -> pl.Series:
        import polars as pl

        if self.data.dtype.kind == "M":
            return super().series()
        return pl.Series(np.ascontiguousarray(self.data), nan_to_null=True)


class PandasCells(Cells):
    """One of pandas' own arrays: text, categories, or numbers with a mask."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.categorical = data.dtype.name == "category"

    def array(self) -> NDArray[Any] | None:
        if getattr(self.data, "tz", None):
            return self.data.tz_convert(None).to_numpy()
        return self.data.to_numpy(np.float64, na_value=np.nan) if self.data.dtype.kind in "iuf" else None

    def offsets(self) -> NDArray[np.float64] | None:
        return (self.data.tz_localize(None).to_numpy() - self.array()) / np.timedelta64(1, "h")


class PolarsCells(Cells):
    def __init__(self, data: pl.Series) -> None:
        import polars as pl

        # polars would take a name such as * for a pattern.
        super().__init__(data.alias("") if data.name else data)
        self.categorical = isinstance(data.dtype, pl.Categorical | pl.Enum)

    def array(self) -> NDArray[Any] | None:
        import polars as pl

        if self.data.dtype.is_numeric():
            return self.data.cast(pl.Float64).to_numpy()
        if self.data.dtype == pl.Duration:
            return in_days(self.data.to_numpy())
        return self.data.to_numpy() if isinstance(self.data.dtype, pl.Date | pl.Datetime) else None

    def offsets(self) -> NDArray[np.float64] | None:
        if not getattr(self.data.dtype, "time_zone", None):
            return None
        return (self.data.dt.replace_time_zone(None).to_numpy() - self.array()) / np.timedelta64(1, "h")

    def is_polars_text(self) -> bool:
        import polars as pl

        return bool(self.data.dtype == pl.String)

    def blank(self) -> NDArray[np.bool_]:
        # Only text that sorts before "!" can start with a space, which is far quicker to test.
        blank = (self.data < "!").fill_null(True).to_numpy(writable=True)
        if blank.any():
            blank[blank] = (self.data.filter(blank).str.strip_chars() == "").fill_null(True).to_numpy()
        return blank

    def series(self) -> pl.Series:
        return self.data

    def take(self, positions: Positions) -> Cells:
        # To gather even a few rows, polars first copies a long column's chunks into one.
        first = int(positions.min()) if len(positions) else 0
        span = self.data.slice(first, int(positions.max(initial=-1)) + 1 - first)
        whole = len(span) == len(positions) and (positions[1:] > positions[:-1]).all()
        return PolarsCells(span if whole else span.gather(positions - first))

    def to_list(self) -> list[Cell]:
        cells = self.data.to_list()
        return cells if self.is_polars_text() else list(map(plain, cells))


class SpelledCells(PolarsCells):
    """A column of periods, UUIDs or the like. It is read as text, and goes back to Parquet as it came."""

    def __init__(self, stored: pl.Series) -> None:
        self._stored = stored.alias("")

    def __len__(self) -> int:
        return len(self._stored)

    @functools.cached_property
    def data(self) -> pl.Series:
        from voisin.table.stored import spelled

        return spelled(self._stored)

    def stored(self) -> pl.Series:
        return self._stored

    def take(self, positions: Positions) -> Cells:
        return SpelledCells(self._stored.gather(positions))

    def listed(self, start: int, stop: int) -> list[Cell]:
        return SpelledCells(self._stored[start:stop]).to_list()


class ParsedBlock:
    """One block of a large text file: its numbers by column, and the way back to their text.

    The cells as written are seldom wanted, and take more room than the file. So the block's text is kept
    instead, and is split again when they are.
    """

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
    """One column of some blocks: all of their rows, or the given ones."""

    def __init__(self, blocks: list[ParsedBlock], column: int, rows: Positions | None = None) -> None:
        self._blocks, self._column, self._rows = blocks, column, rows
        self.mark = blocks[0].mark

    def __len__(self) -> int:
        return sum(block.rows for block in self._blocks) if self._rows is None else len(self._rows)

    @functools.cached_property
    def data(self) -> pl.Series:
        import polars as pl

        blocks, rows = self._spanned()
        texts = [block.text(self._column) for block in blocks]
        text = pl.concat(texts) if len(texts) > 1 else texts[0]
        return text if rows is None else PolarsCells(text).take(rows).data

    def numbers(self) -> NDArray[np.float64]:
        blocks, rows = self._spanned()
        values = np.concatenate([block.numbers[self._column] for block in blocks], dtype=np.float64)
        return values if rows is None else values[rows]

    def listed(self, start: int, stop: int) -> list[Cell]:
        if self._rows is None:
            # The top and the foot of every column are looked at, which adds up in a wide table.
            first, last = self._blocks[0], self._blocks[-1]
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
        return ParsedCells(self._blocks, self._column, rows)

    def followed_by(self, others: Sequence[Cells]) -> Cells:
        parts = [
            part
            for part in (self, *others)
            if isinstance(part, ParsedCells) and part._rows is None and part.mark == self.mark
        ]
        if len(parts) <= len(others):
            return super().followed_by(others)
        return ParsedCells([block for part in parts for block in part._blocks], self._column)

    def _spanned(self) -> tuple[list[ParsedBlock], Positions | None]:
        """The blocks from the first row wanted to the last, and the rows counted from the first of those."""
        if self._rows is None or not len(self._rows):
            return self._blocks if self._rows is None else self._blocks[:1], self._rows
        starts = list(itertools.accumulate((block.rows for block in self._blocks), initial=0))
        first, last = (bisect.bisect(starts, row) - 1 for row in (self._rows.min(), self._rows.max()))
        return self._blocks[first : last + 1], self._rows - starts[first]


def frame_cells(source: Any) -> tuple[list[str], list[Cells]]:
    """The names and the columns of what a Python caller gives: a frame, a dict or a list of rows."""
    if _is(source, "pandas", "DataFrame"):
        return [str(name) for name in source.columns.tolist()], _pandas_columns(source)
    if _is(source, "polars", "LazyFrame"):
        source = source.collect()
    if _is(source, "polars", "DataFrame"):
        from voisin.table.stored import needs_spelling

        return source.columns, [
            SpelledCells(series) if needs_spelling(series.dtype) else PolarsCells(series)
            for series in source.get_columns()
        ]
    if isinstance(source, Mapping) or _is(source, "pandas", "Series"):
        return _named_columns(dict(source.items()))
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _named_columns({name: [row.get(name) for row in source] for name in names})
    if hasattr(source, "__arrow_c_stream__"):
        import polars as pl

        return frame_cells(pl.DataFrame(source))
    raise VoisinError(
        msg(
            "A table cannot be read from this {kind}. Give a path, a data frame, a dict of columns "
            "or a list of dicts, so that the columns have names.",
            kind=type(source).__name__,
        )
    )


def cells_of(values: Any) -> Cells:
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        return ListCells([values])
    if isinstance(values, Sequence):
        return ListCells(values)
    if _is(values, "polars", "Series"):
        return PolarsCells(values)
    if _is(values, "pandas", "Series") and not isinstance(values.dtype, np.dtype):
        return PandasCells(values.array)
    if isinstance(values, np.ma.MaskedArray):
        return ListCells(values.tolist())
    array = np.atleast_1d(values.to_numpy() if _is(values, "pandas", "Series") else values)
    array = in_days(array) if array.dtype.kind == "m" else array
    is_plain = array.ndim == 1 and array.dtype.kind in _PLAIN_KINDS
    return ArrayCells(array) if is_plain else ListCells(array.tolist())


def in_polars_if_varied(cells: Cells) -> Cells:
    """A long column of Python or pandas texts that mostly differ, where polars can type them in bulk."""
    if len(cells) < _VERY_LONG or not isinstance(cells, ListCells | PandasCells) or cells.categorical:
        return cells
    top = {cell for cell in cells.listed(0, _SHORT) if isinstance(cell, str)}
    if 2 * len(top) > _SHORT:
        import polars as pl

        texts = cells.data if isinstance(cells, ListCells) else np.asarray(cells.data).tolist()
        # Unless a cell further down is no text.
        with contextlib.suppress(TypeError, UnicodeError):
            return PolarsCells(pl.Series(all_plain(texts), dtype=pl.String))
    return cells


def in_days(durations: NDArray[Any]) -> NDArray[np.float64]:
    """To the microsecond, as Python's own durations are."""
    return durations.astype("m8[us]") / np.timedelta64(1, "D")


def _is(value: Any, library: str, kind: str) -> bool:
    """Test a type without importing its library: a caller who holds such a value has done so."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _pandas_columns(frame: Any) -> list[Cells]:
    # To make a Series of each column of one row of Titanic takes over a millisecond.
    if len(frame) == 1 and frame.shape[1] > 1:
        # Taking the row is quicker still, unless it makes floats of whole numbers.
        row = frame.iloc[0]
        cells = row.to_numpy() if row.dtype == object else frame.to_numpy(dtype=object)[0]
        return [ListCells([cell]) for cell in cells]
    dtype, *others = set(frame.dtypes) if frame.size and len(frame) <= _SHORT else [None]
    if not others and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return list(map(ArrayCells, frame.to_numpy().T))
    return [cells_of(series) for _, series in frame.items()]


def _named_columns(columns: dict[Any, Any]) -> tuple[list[str], list[Cells]]:
    names = [str(name) for name in columns]
    cells = [cells_of(values) for values in columns.values()]
    for name, column in zip(names, cells, strict=True):
        if len(column) != len(cells[0]):
            raise VoisinError(
                msg(
                    'The columns "{first}" and "{name}" differ in length: {expected} and {found}. '
                    "Give each column one value for each row.",
                    first=names[0],
                    name=name,
                    expected=len(cells[0]),
                    found=len(column),
                )
            )
    return names, cells
