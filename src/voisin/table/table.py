"""A table: the cells as they were written, and the rows that they came from."""

from __future__ import annotations

import copy
import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import Message, msg
from voisin.notices import Notice
from voisin.table.cells import Cells, Positions, TextCells, frame_cells, in_polars_if_varied
from voisin.table.codebook import as_numbers, decode
from voisin.table.column import Column, ColumnType, name_key
from voisin.table.options import Reading, check_columns
from voisin.table.types.conversion import Conventions, RawColumn
from voisin.table.types.inference import (
    blank_missing_numbers,
    check_bare_numbers,
    read_column,
    read_single_cell,
)

Types = Sequence[ColumnType | None] | Mapping[str, ColumnType | None]

# On fewer rows, polars' fixed cost for each query outweighs a Python step for each cell.
_LONG = 100
# So many columns each keep their own notice of one kind. So does any whose remedy names its own values.
_NOTICES_APART, _OWN_REMEDY = 3, ("missing-code", "frequent-code")

# The names under which pandas and Dask write an index that has none, to Parquet and Arrow.
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")

DEFAULT_READING = Reading()


class TextStyle(NamedTuple):
    """How a text file was saved, so that what is written from it opens in the same program."""

    delimiter: str
    encoding: str


class Table:
    """Named columns that are typed only when asked for. Build one with ``read_table``."""

    def __init__(
        self,
        columns: Mapping[str, Cells],
        reading: Reading,
        *,
        first_row: int = 1,
        conventions: Conventions | None = None,
        notices: Iterable[Notice] = (),
    ) -> None:
        self.cells = dict(columns)
        self.names = tuple(columns)
        self.reading = reading
        count = len(self.cells[self.names[0]]) if columns else 0
        self.row_numbers = np.arange(first_row, first_row + count, dtype=np.int64)
        self.conventions = conventions or Conventions(list(self.cells.values()))
        self.notices = list(notices)
        # For a table from a file: its name, its path, and the line on which each row starts.
        self.source: str | None = None
        self.path: str | None = None
        self.lines: NDArray[np.int64] | None = None
        self.style: TextStyle | None = None
        self.file_checksum: Callable[[], str | None] | None = None
        # For a part of a file: the share of the file that was read by its end.
        self.share_read = 1.0
        # The column by which an SPSS file says that its rows are weighted.
        self.weighted_by: str | None = None
        # The unnamed first column that R and pandas write. It is copied beside predictions.
        self.row_names: Cells | None = None
        # The steps of --derive and --relabel that these cells went through, so that none is applied twice.
        self.derived: tuple[Any, ...] = ()
        self._notified: set[tuple[str, str]] = set()

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __repr__(self) -> str:
        return f"Table({len(self)} rows, names={self.names!r})"

    @functools.cached_property
    def checksum(self) -> str:
        """The SHA-256 of the file, or of the cells where there is no file."""
        if self.file_checksum and (checksum := self.file_checksum()):
            return checksum
        digest = hashlib.sha256()
        for name, cells in self.cells.items():
            array = cells.array()
            digest.update(ascii(name).encode())
            digest.update(ascii(cells.to_list()).encode() if array is None else array.tobytes())
        return digest.hexdigest()

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column name, or None if it has no such column."""
        if name in self.cells:
            return name
        matches = self._by_key.get(name_key(str(name)), [])
        if len(matches) > 1:
            raise VoisinError(
                msg(
                    '"{name}" could be any of the columns {names}. Write it exactly.',
                    name=name,
                    names=matches,
                )
            )
        return matches[0] if matches else None

    def resolve(self, name: str) -> str:
        """The table's own spelling of a column name, whatever its letter case and spaces."""
        found = self.find(name)
        if found is None:
            hint = suggest(str(name), self.names)
            raise VoisinError(msg('There is no column "{name}". {hint}', name=str(name), hint=hint))
        return found

    def column(self, name: str, type: ColumnType | None = None) -> Column:
        """One column, read by the given type or else by what its cells look like."""
        return self.columns([name], [type])[0]

    def columns(
        self,
        names: Iterable[str],
        types: Types | None = None,
        training: Positions | None = None,
        *,
        times: bool = True,
    ) -> list[Column]:
        """Many columns at once. ``types`` is in the order of ``names``, or keyed by them.

        Given ``training`` rows, the missing-value codes of a type are learned from those alone.
        Without ``times``, a column such as 8:30 whose type is not given is a category.
        """
        names = list(names)
        if types is None or isinstance(types, Mapping):
            types = [types.get(name) if types else None for name in names]
        raws = [
            RawColumn(name, self.cells[name], known, self.reading, self.conventions, self.place, times)
            for name, known in zip(map(self.resolve, names), types, strict=True)
        ]
        columns, codebooks = [], list(map(decode, raws))
        for raw, column, codebook in zip(raws, self._typed(raws), codebooks, strict=True):
            if codebook:
                column.type = replace(
                    column.type, value_labels=codebook.labels, declared_missing=codebook.missing
                )
            if column.type.kind == "number" or (raw.known and raw.known.missing_codes):
                blank_missing_numbers(raw, column, training)
                check_bare_numbers(raw, column)
            columns.append(column)
        self._add_notices(raws)
        return columns

    def take(self, positions: ArrayLike) -> Table:
        """The rows at these positions, counted from 0. They keep their row numbers."""
        chosen: Any = np.asarray(positions)
        rows = np.arange(len(self))[chosen if chosen.size else []]
        taken = self._rows(self.names, rows)
        taken.notices, taken._notified = list(self.notices), set(self._notified)
        taken.style, taken.weighted_by = self.style, self.weighted_by
        taken.row_names = None if self.row_names is None else self.row_names.take(rows)
        return taken

    def with_column(self, name: str, cells: Cells, *steps: Any) -> Table:
        """The same rows and notices, with a column that these steps added or replaced."""
        table = copy.copy(self)
        table.cells, table.derived = self.cells | {name: cells}, (*self.derived, *steps)
        table.names = tuple(table.cells)
        vars(table).pop("_by_key", None)
        return table

    def with_numeric(self) -> Table:
        """With the columns of --numeric found, and no longer categories where a file declares them so."""
        if not self.reading.numeric:
            return self
        lists = ([given] if self.find(given) else given.split(",") for given in self.reading.numeric)
        names = [self.resolve(name.strip()) for listed in lists for name in listed]
        table = copy.copy(self)
        table.reading = replace(self.reading, numeric=names)
        table.cells = self.cells | {name: as_numbers(self.cells[name]) for name in names}
        return table

    def positions(self, row_numbers: NDArray[np.int64]) -> Positions:
        order = np.argsort(self.row_numbers, kind="stable")
        return order[np.searchsorted(self.row_numbers, row_numbers, sorter=order)]

    def part(self, name: str, rows: Positions) -> Table:
        """Some rows of one column, with no notices yet."""
        return self._rows([name], rows)

    def place(self, position: int) -> Message:
        """Where a row is, for a message."""
        row = str(self.row_numbers[position])
        if self.lines is None:
            return msg("row {row}", row=row)
        return msg(
            "row {row} (line {line} of {file})", row=row, line=str(self.lines[position]), file=self.source
        )

    def _typed(self, raws: Sequence[RawColumn]) -> Iterator[Column]:
        if len(self) == 1:
            return map(read_single_cell, raws)
        for raw in raws:
            raw.cells = in_polars_if_varied(raw.cells)
        if len(self) >= _LONG and any(raw.cells.is_polars_text() for raw in raws):
            from voisin.table.types.bulk import read_columns

            return read_columns(raws)
        return map(read_column, raws)

    def _add_notices(self, raws: Sequence[RawColumn]) -> None:
        """Each is added once, however often the column is read, and many of one kind make one."""
        by_code: dict[str, dict[str, Message]] = {}
        for raw in raws:
            for code, message in raw.notices.items():
                if (code, raw.name) not in self._notified:
                    self._notified.add((code, raw.name))
                    by_code.setdefault(code, {})[raw.name] = message
        for code, said in by_code.items():
            apart = len(said) <= _NOTICES_APART or code in _OWN_REMEDY
            self.notices += [Notice(code, one) for one in (said.values() if apart else [_together(said)])]

    def _rows(self, names: Sequence[str], rows: Positions) -> Table:
        table = Table(
            {name: self.cells[name].take(rows) for name in names}, self.reading, conventions=self.conventions
        )
        table.row_numbers, table.source, table.path = self.row_numbers[rows], self.source, self.path
        table.lines = None if self.lines is None else self.lines[rows]
        table.derived = self.derived
        return table

    @functools.cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.names:
            names.setdefault(name_key(name), []).append(name)
        return names


def _together(by_column: Mapping[str, Message]) -> Message:
    """It counts no cells, since a long file is read in parts."""
    names, first = tuple(by_column), next(iter(by_column.values()))
    if "words" in first.values:
        words = dict.fromkeys(word for message in by_column.values() for word in message.values["words"])
        return msg(
            "In {count} columns ({column}), these cells were read as missing: {words}.",
            count=len(names),
            column=tuple(abridge(names)),
            words=abridge(words),
        )
    return msg(
        "{first} The same kind of notice applies to {count} other columns: {column}.",
        first=first,
        count=len(names) - 1,
        column=tuple(abridge(names[1:])),
    )


def from_frame(frame: Any, reading: Reading) -> Table:
    """A table of columns that are already in memory."""
    if reading is not DEFAULT_READING:
        reading.check()
    return from_cells(*frame_cells(frame), reading)


def from_cells(names: Sequence[str], cells: Sequence[Cells], reading: Reading) -> Table:
    notices: list[Notice] = []
    columns = distinct_columns(names, cells, notices)
    index = [
        columns.pop(name) for name in list(columns) if name[:2] == "__" and _UNNAMED_INDEX.fullmatch(name)
    ]
    table = Table(columns, reading, notices=notices)
    if len(index) > 1:
        rows = zip(*(level.to_list() for level in index), strict=True)
        index = [TextCells([", ".join(map(str, row)) for row in rows])]
    table.row_names = index[0] if index else None
    return table


def distinct_columns(
    names: Sequence[str], columns: Sequence[Cells], notices: list[Notice]
) -> dict[str, Cells]:
    """Columns by name. Exact copies count once; others that share a name are all numbered.

    None keeps the bare name, so asking for it is an error and never the wrong column.
    """
    check_columns(len(names))
    named = dict(zip(names, columns, strict=True))
    if len(named) == len(names):
        return named
    groups: dict[str, list[Cells]] = {}
    for name, cells in zip(names, columns, strict=True):
        groups.setdefault(name, []).append(cells)
    copies = {
        name
        for name, (first, *others) in groups.items()
        if all(first.to_list() == other.to_list() for other in others)
    }
    result: dict[str, Cells] = {}
    numbers: Counter[str] = Counter()
    for name, cells in zip(names, columns, strict=True):
        numbered = name
        while name not in copies and (numbered in named or numbered in result):
            numbers[name] += 1
            numbered = f"{name} ({numbers[name]})"
        result[numbered] = cells
    for name in (name for name, group in groups.items() if len(group) > 1):
        values = {"name": name, "count": len(groups[name])}
        message = msg(
            '{count} different columns are named "{name}". They are numbered, from "{name} (1)".', **values
        )
        if name in copies:
            message = msg('The column "{name}" appears {count} times, and was read once.', **values)
        notices.append(Notice("repeated-name", message))
    return result
