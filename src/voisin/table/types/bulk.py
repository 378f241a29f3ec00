"""Types the long columns of text that polars holds, without a Python step for each cell.

Nothing here decides a type, a notice or an error. polars converts what is plain, such as the digits of a
number or the clock of a date, and ``read_column`` is given the rest, which has few different cells. Where
that disagrees with what polars was told, ``read_column`` reads the whole column.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.table.cells import ParsedCells, PolarsCells
from voisin.table.column import Column, ColumnType, Label
from voisin.table.types.conversion import RawColumn
from voisin.table.types.inference import may_be_codes, read_column
from voisin.table.types.parsing import NO_VALUE, missing_words, proven_readings, read_date, read_numeral

# So many cells suggest how a column is written. A wrong guess costs only time.
_FIRST_CELLS = 12
_SPACES = " \u00a0\u202f"
_BARE = {mark: re.compile(rf"[-+]?[0-9]*[{mark}]?[0-9]*(?:[eE][-+]?[0-9]+)?") for mark in ".,"}
_AROUND = re.compile(r"-?([^-0-9.,]*)[0-9.,].*?([^0-9]*(?:m[23])?)")
_CLOCK = r"[ Tt](?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?"
_MICROSECONDS_A_DAY = 86_400e6

# To compare spellings takes a Python step for each level: 10 s for the 1.4 million names of the
# passengers in benchmarks/files.py.
_MOST_LEVELS_COMPARED = 50_000
# From 50,000 levels or fewer, a sample of this size has about forty repeats or more.
_ROWS_SAMPLED = 2_000
_FEW_REPEATS = 10


def read_columns(raws: Sequence[RawColumn]) -> Iterator[Column]:
    """Side by side. The first faulty column raises its error."""
    for column in parallel.run(_read, raws):
        if isinstance(column, VoisinError):
            raise column
        yield column


def _read(raw: RawColumn) -> Column | VoisinError:
    readers = {"number": _read_numbers, "date": _read_times, "category": _read_identifiers}
    try:
        for kind in readers if raw.cells.is_polars_text() else ():
            if (raw.known is None or raw.known.kind == kind) and (column := readers[kind](raw)):
                return column
        return read_column(raw)
    except VoisinError as error:
        return error


def _tried(part: RawColumn, kind: str) -> Column | None:
    """The part as a column of that kind, if it is one. An error is left for the whole column to raise."""
    try:
        column = read_column(part)
    except VoisinError:
        return None
    return column if column.type.kind == kind else None


def _first_cells(raw: RawColumn) -> list[str]:
    """The first that are not missing."""
    cells, absent = raw.cells, missing_words(raw.reading)

    def present(texts: list[Any]) -> list[str]:
        return [t for t in texts if t and t.strip() not in absent and t.strip().lower() not in NO_VALUE]

    return present(cells.listed(0, _FIRST_CELLS)) or present(
        cells.data.filter(~cells.data.is_in([*absent, *NO_VALUE])).head(_FIRST_CELLS).to_list()
    )


def _read_numbers(raw: RawColumn) -> Column | None:
    cells, first = raw.cells, _first_cells(raw)
    numerals: dict[str, Any] = {text.strip(): read_numeral(text) for text in first}
    if not first or None in numerals.values():
        return None
    proven = proven_readings(numerals.values(), (".", ","))
    shown = raw.reading.decimal or (proven.pop() if len(proven) == 1 else "")
    mark = shown or raw.conventions.likely_mark()
    bare, example = all(map(_BARE[mark].fullmatch, numerals)), max(numerals, key=len)
    unit = numerals[example].unit
    if bare and isinstance(cells, ParsedCells) and cells.mark == mark:
        values, whole = cells.numbers(), True
    else:
        texts = cells.data if numerals.keys() >= set(first) else cells.data.str.strip_chars()
        if not bare:
            texts = _undecorated(texts, mark, example, unit)
        elif mark == ",":
            # A point must not pass for the decimal mark.
            texts = texts.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
        values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
        whole = np.count_nonzero(np.isfinite(values)) + cells.data.null_count() == len(values)
    if may_be_codes(raw, values):
        return None
    if bare and whole and not (raw.known and raw.known.unit):
        return Column(raw.name, ColumnType("number", shown), values)
    return _completed(raw, values, mark, unit)


def _undecorated(texts: pl.Series, mark: str, example: str, unit: str) -> pl.Series:
    """Bare numbers, from the cells that have the unit as the example does, and perhaps thousands."""
    before, after = around.groups() if unit and (around := _AROUND.fullmatch(example)) else ("", "")
    groups = [*_SPACES, "." if mark == "," else ","]
    whole = "|".join(["[0-9]+", *(f"[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+" for group in groups)])
    pattern = f"^-?{pl.escape_regex(before)}(?:{whole})(?:[{mark}][0-9]+)?{pl.escape_regex(after)}$"
    # The unit comes first, since it may start with a space too.
    changes = {before: "", after: {"%": "e-2", "‰": "e-3"}.get(unit, "")}
    changes |= dict.fromkeys(groups, "") | {mark: "."}
    changes.pop("", None)
    return texts.str.replace_many(changes, leftmost=True).set(~texts.str.contains(pattern), None)


def _completed(raw: RawColumn, values: NDArray[np.float64], mark: str, unit: str) -> Column | None:
    """Read what polars left, with a few cells that it converted. None if those come out otherwise."""
    left = ~np.isfinite(values)
    done = np.flatnonzero(~left)[:_FIRST_CELLS]
    left &= raw.cells.data.is_not_null().to_numpy()
    left[done] = True
    rows = np.flatnonzero(left)
    part = raw.part(rows)
    if not len(done) or (column := _tried(part, "number")) is None:
        return None
    found, other = column.type, "." if mark == "," else ","
    unmarked = not found.decimal and not part.cells.data.str.contains(other, literal=True).any()
    agreed = np.array_equal(column.values[np.searchsorted(rows, done)], values[done])
    if not (agreed and found.unit == unit and (found.decimal == mark or unmarked)):
        return None
    raw.notices |= part.notices
    values[rows] = column.values
    return Column(raw.name, found, values)


def _read_times(raw: RawColumn) -> Column | None:
    """Dates with a time. With every clock set to 0:00, few cells differ; the clocks are then added."""
    if not any(re.search(_CLOCK, text) and read_date(text) for text in _first_cells(raw)):
        return None
    texts = raw.cells.data
    # --missing may name an instant, such as 1900-01-01 00:00:00.
    missing = texts.str.strip_chars().is_in(list(missing_words(raw.reading))).fill_null(False)
    midnights = texts.zip_with(missing, texts.str.replace(_CLOCK, " 0:00"))
    days = replace(raw, cells=PolarsCells(midnights), notices={})
    if (column := _tried(days, "date")) is None:
        return None
    clocks = texts.str.extract(_CLOCK, 0).str.slice(1).str.replace(",", ".", literal=True)
    fields = clocks.str.split_exact(":", 2).struct.unnest().cast(pl.Float64).fill_null(0)
    hours, minutes, seconds = fields.to_numpy().T
    # "0:00 pm" was read as noon.
    hours = np.where(texts.str.contains(r"(?i)[0-9]\s*[ap]m").fill_null(False).to_numpy(), hours % 12, hours)
    # In whole microseconds, so that the one rounding is that of a single cell.
    whole = np.rint(column.values * 86_400) + 3600 * hours + 60 * minutes
    column.values = (whole * 1e6 + np.rint(seconds * 1e6)) / _MICROSECONDS_A_DAY
    raw.notices |= days.notices
    return column


def _read_identifiers(raw: RawColumn) -> Column | None:
    """The column, if it has too many levels for their spellings to be compared and merged."""
    if len(raw.cells) <= _MOST_LEVELS_COMPARED:
        return None
    series = raw.cells.data
    sample = raw.part(np.sort(np.random.default_rng(0).integers(len(series), size=_ROWS_SAMPLED)))
    # Drawn from so many levels, most of the cells differ. If nearly all do, there is no need to count.
    repeats = _ROWS_SAMPLED - sample.cells.data.n_unique()
    few = 2 * repeats > _ROWS_SAMPLED
    if few or (repeats > _FEW_REPEATS and series.approx_n_unique() <= _MOST_LEVELS_COMPARED):
        return None
    column = _tried(sample, "category")
    if not (column and column.levels and isinstance(column.levels[0], str)):
        return None
    raw.notices |= {code: said for code, said in sample.notices.items() if code == "not-numbers"}
    texts = series.str.strip_chars()
    missing = texts.is_in(list(missing_words(raw.reading)))
    texts = texts.set(missing, None) if missing.any() else texts
    if texts.has_nulls():
        part = raw.part(np.flatnonzero(texts.is_null().to_numpy()))
        part.known = ColumnType("category")
        read_column(part)
        raw.notices |= part.notices
    return _Identifiers(raw.name, texts)


class _Identifiers(Column):
    """Sorts its levels only when they are asked for: most often, the column is tallied and left out."""

    def __init__(self, name: str, texts: pl.Series) -> None:
        self.name, self.type, self._texts = name, ColumnType("category"), texts

    def tally(self, rows: NDArray[np.intp]) -> tuple[int, int]:
        texts = self._texts.gather(rows).drop_nulls()
        return len(texts), texts.n_unique()

    @functools.cached_property
    def values(self) -> NDArray[np.float64]:  # type: ignore[override]
        return (self._texts.rank("dense") - 1).cast(pl.Float64).to_numpy(writable=True)

    @functools.cached_property
    def levels(self) -> tuple[Label, ...]:  # type: ignore[override]
        filled = np.flatnonzero(~np.isnan(self.values))
        rows = np.zeros(int(self.values[filled].max()) + 1, np.intp)
        rows[self.values[filled].astype(np.intp)] = filled
        return tuple(self._texts.gather(rows).to_list())
