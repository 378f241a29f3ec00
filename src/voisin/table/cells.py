"""The cells of one column, left in the container that they came in until their type is asked for."""

from __future__ import annotations

import datetime
import decimal
import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

Cell = str | int | float | bool | datetime.date | None
Positions = NDArray[np.intp]

_PLAIN = {str, int, bool, type(None)}
# Up to this length, Python is done before polars has planned its work.
_SHORT = 300
_LEVELS_SHOWN = 50_000


class Cells(ABC):
    # Whether the container itself says that the column is a category.
    categorical = False

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def array(self) -> NDArray[Any] | None:
        """The cells as NumPy numbers or dates, where the container holds them so."""
        return None

    def lone_float(self) -> float:
        """The only cell, where that is a Python number. Otherwise NaN."""
        return math.nan

    def is_polars_text(self) -> bool:
        return False

    def blank(self) -> NDArray[np.bool_]:
        values, codes = self.distinct()
        return np.array([cell is None or not str(cell).strip() for cell in values], bool)[codes]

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

    def take(self, positions: Positions) -> Cells:
        return type(self)(self.data[positions])

    def followed_by(self, others: Sequence[Cells]) -> Cells:
        import polars as pl

        return PolarsCells(pl.concat([cells.series() for cells in (self, *others)]))

    @abstractmethod
    def distinct(self) -> tuple[list[Cell], Positions]:
        """The different cells, and for each row the position of its cell among them."""

    def to_list(self) -> list[Cell]:
        values, codes = self.distinct()
        return [values[code] for code in codes.tolist()]

    def listed(self, start: int, stop: int) -> list[Cell]:
        return type(self)(self.data[start:stop]).to_list()


class ListCells(Cells):
    """Python values of any types."""

    def lone_float(self) -> float:
        cell = self.data[0]
        plain_number = isinstance(cell, float) or (type(cell) is int and abs(cell) < 1e300)
        return float(cell) if plain_number else math.nan

    def take(self, positions: Positions) -> Cells:
        return type(self)([self.data[position] for position in positions.tolist()])

    def distinct(self) -> tuple[list[Cell], Positions]:
        if len(self.data) == 1:
            return [plain(self.data[0])], np.zeros(1, np.intp)
        return _factorise(self.to_list())

    def to_list(self) -> list[Cell]:
        if set(map(type, self.data)) <= _PLAIN:
            return list(self.data)
        return [plain(value) for value in self.data]


class RowCell(ListCells):
    """A cell of a polars frame of one row: a Python value to read quickly, and its own type to write."""

    def __init__(self, frame: pl.DataFrame, column: int, cell: Any) -> None:
        super().__init__([cell])
        self._frame, self._column = frame, column

    def take(self, positions: Positions) -> Cells:
        return PolarsCells(self.series()).take(positions)

    def listed(self, start: int, stop: int) -> list[Cell]:
        return self.to_list()[start:stop]

    def series(self) -> pl.Series:
        return self._frame.to_series(self._column)


class SheetCells(ListCells):
    """Python values that are already plain."""

    def to_list(self) -> list[Cell]:
        return list(self.data)


class TextCells(SheetCells):
    """Python strings."""

    def series(self) -> pl.Series:
        import polars as pl

        return pl.Series(self.data, dtype=pl.String).replace("", None)


class ArrayCells(Cells):
    """A NumPy array of numbers, truth values or dates."""

    def array(self) -> NDArray[Any] | None:
        return None if self.data.dtype.kind == "b" else self.data

    def distinct(self) -> tuple[list[Cell], Positions]:
        values, codes = np.unique(self.data, return_inverse=True)
        return [plain(value) for value in values], codes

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
        return self.data.to_numpy(np.float64, na_value=np.nan) if self.data.dtype.kind in "iuf" else None

    def distinct(self) -> tuple[list[Cell], Positions]:
        codes, values = self.data.factorize(use_na_sentinel=False)
        return [plain(value) for value in np.asarray(values.astype(object)).tolist()], codes


class PolarsCells(Cells):
    def __init__(self, data: pl.Series) -> None:
        import polars as pl

        super().__init__(data)
        self.categorical = isinstance(data.dtype, pl.Categorical | pl.Enum)

    def array(self) -> NDArray[Any] | None:
        import polars as pl

        if self.data.dtype.is_numeric():
            return self.data.cast(pl.Float64).to_numpy()
        return self.data.to_numpy() if isinstance(self.data.dtype, pl.Date | pl.Datetime) else None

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

    def distinct(self) -> tuple[list[Cell], Positions]:
        import polars as pl

        series = self.data.cast(pl.String) if self.categorical else self.data
        if series.dtype == pl.String and len(series) > _SHORT:
            return _distinct_texts(series)
        if not series.has_nulls() and (series.dtype.is_integer() or series.dtype == pl.Boolean):
            return ArrayCells(series.to_numpy()).distinct()
        return ListCells(series.to_list()).distinct()


def plain(value: Any) -> Cell:
    """A cell as a built-in value, with None for every library's missing value."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float | np.floating | decimal.Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.generic):
        return plain(value.item())
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    return value if isinstance(value, datetime.date) else str(value)


def _distinct_texts(series: pl.Series) -> tuple[list[Cell], Positions]:
    import polars as pl

    # The first rows usually show every level, which spares a pass over the rest.
    for searched in (series.head(_LEVELS_SHOWN), series):
        values = searched.unique().drop_nulls()
        # Only this engine shares one column among the threads.
        query = series.to_frame("text").lazy().select(pl.all().cast(pl.Enum(values), strict=False))
        codes = query.collect(engine="streaming").to_series().to_physical()
        if codes.null_count() == series.null_count():
            break
    if series.has_nulls():
        return [*values.to_list(), None], codes.fill_null(len(values)).to_numpy()
    return values.to_list(), codes.to_numpy()


def _factorise(cells: Sequence[Cell]) -> tuple[list[Cell], Positions]:
    position: dict[Cell, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
    return list(position), codes
