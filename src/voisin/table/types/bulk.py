"""Types the long columns of text that polars holds, without a Python step for each cell.

polars converts the cells that are written like the column's first ones, unless it has parsed them so
already. Those first cells and all the others take the ordinary path, which so decides the type, the
notices and the errors. Where it disagrees with the guess made here, it reads the whole column.
"""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.table.cells import ParsedCells
from voisin.table.column import Column, ColumnType, Label
from voisin.table.types.conversion import RawColumn
from voisin.table.types.inference import may_be_codes, read_column
from voisin.table.types.parsing import MISSING, NO_VALUE, missing_words, proven_readings, read_numeral

# So many cells suggest how a column is written. A wrong guess costs only time.
_FIRST_CELLS = 12
_SPACES = " \u00a0\u202f"
_BARE = {mark: re.compile(rf"[-+]?[0-9]*[{mark}]?[0-9]*(?:[eE][-+]?[0-9]+)?") for mark in ".,"}
_AROUND = re.compile(r"-?([^-0-9.,]*)[0-9.,].*?([^0-9]*)")

# To compare spellings takes a Python step for each level: 10 s for the 1.4 million names of the
# passengers in benchmarks/files.py.
_MOST_LEVELS_COMPARED = 50_000
# From 50,000 levels or fewer, a sample of this size has about forty repeats or more.
_ROWS_SAMPLED = 2_000
_FEW_REPEATS = 10


class _Guess(NamedTuple):
    mark: str
    unit: str = ""
    padded: bool = False
    # What stands before and after the digits, where the cells are more than bare numbers.
    around: tuple[str, str] | None = None


def read_columns(raws: Sequence[RawColumn]) -> Iterator[Column]:
    """Numbers in bulk, then the other columns side by side. The first faulty column raises its error."""

    def read(raw: RawColumn) -> Column | VoisinError:
        try:
            return _read_identifiers(raw) or read_column(raw)
        except VoisinError as error:
            return error

    numbers = _read_numbers(raws)
    others = iter(parallel.run(read, [raw for raw in raws if raw not in numbers]))
    for raw in raws:
        if isinstance(column := numbers.get(raw) or next(others), VoisinError):
            raise column
        yield column


def _read_numbers(raws: Sequence[RawColumn]) -> dict[RawColumn, Column]:
    """Those of the columns that are polars text and prove to be numbers."""
    alike: dict[_Guess, list[RawColumn]] = {}
    parsed, guesses = {}, {}
    for raw in raws:
        cells, wanted = raw.cells, raw.known is None or raw.known.kind == "number"
        if wanted and cells.is_polars_text() and (found := _guess(raw)):
            guess, _ = guesses[raw] = found
            if isinstance(cells, ParsedCells) and guess.mark == cells.mark and guess.around is None:
                parsed[raw] = cells.numbers
            else:
                alike.setdefault(guess, []).append(raw)
    numbers = zip(parsed, parallel.run(operator.call, list(parsed.values())), itertools.repeat(True))
    converted = (_converted(group, guess) for guess, group in alike.items())
    columns = {}
    for raw, values, whole in itertools.chain(numbers, *converted):
        guess, plain_type = guesses[raw]
        if may_be_codes(raw, values):
            continue
        if plain_type and whole and not (raw.known and raw.known.unit):
            columns[raw] = Column(raw.name, plain_type, values)
        elif column := _complete(raw, guess, values):
            columns[raw] = column
    return columns


def _guess(raw: RawColumn) -> tuple[_Guess, ColumnType | None] | None:
    """How the first cells are written, and the column's type if every cell is bare."""
    cells = raw.cells
    sample: list[Any] = list(filter(None, cells.listed(0, _FIRST_CELLS)))
    if set(sample) <= MISSING:
        sample += cells.data.filter(~cells.data.is_in(list(MISSING))).head(_FIRST_CELLS).to_list()
    numerals = {text.strip(): numeral for text in sample if (numeral := read_numeral(text))}
    words = {text.strip() for text in sample}.difference(numerals, missing_words(raw.reading))
    if not numerals or any(word.lower() not in NO_VALUE for word in words):
        return None
    proven = proven_readings(numerals.values(), (".", ","))
    shown = raw.reading.decimal or (proven.pop() if len(proven) == 1 else "")
    mark = shown or raw.conventions.decimal_mark() or raw.conventions.usual_mark
    padded = any(text != text.strip() for text in sample)
    if all(map(_BARE[mark].fullmatch, numerals)):
        return _Guess(mark, padded=padded), ColumnType("number", shown)
    example = max(numerals, key=len)
    unit = numerals[example].unit
    around = _AROUND.fullmatch(example) if unit else None
    return _Guess(mark, unit, padded, (around[1], around[2]) if around else ("", "")), None


def _converted(raws: list[RawColumn], guess: _Guess) -> Iterator[tuple[RawColumn, NDArray[np.float64], bool]]:
    """Each column's values, and whether every cell that is filled gave one."""
    # Users' names could be read as patterns, so the columns are numbered.
    texts = pl.DataFrame({str(number): raw.cells.data for number, raw in enumerate(raws)})
    query = texts.lazy().select(_conversion(guess).cast(pl.Float64, strict=False).name.keep())
    numbers = query.collect(engine="streaming").to_numpy(order="fortran", writable=True).T
    for raw, values, empty in zip(raws, numbers, texts.null_count().row(0), strict=True):
        yield raw, values, np.count_nonzero(np.isfinite(values)) + empty == len(values)


def _conversion(guess: _Guess) -> pl.Expr:
    text = pl.all().str.strip_chars() if guess.padded else pl.all()
    if guess.around is not None:
        return _undecorated(text, guess.mark, guess.unit, *guess.around)
    if guess.mark == ",":
        # A point must not pass for the decimal mark.
        return text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return text


def _undecorated(text: pl.Expr, mark: str, unit: str, before: str, after: str) -> pl.Expr:
    """Bare numbers, from cells that have the unit and perhaps marks between thousands."""
    groups = [*_SPACES, "." if mark == "," else ","]
    whole = "|".join(["[0-9]+", *(f"[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+" for group in groups)])
    pattern = f"^-?{pl.escape_regex(before)}(?:{whole})(?:[{mark}][0-9]+)?{pl.escape_regex(after)}$"
    changes = dict.fromkeys(groups, "") | {mark: "."}
    changes |= {before: "", after: {"%": "e-2", "‰": "e-3"}.get(unit, "")}
    changes.pop("", None)
    return pl.when(text.str.contains(pattern)).then(text.str.replace_many(changes))


def _complete(raw: RawColumn, guess: _Guess, values: NDArray[np.float64]) -> Column | None:
    """Read what polars left, with a few cells that it converted. None if those come out otherwise."""
    series = raw.cells.data
    left = ~np.isfinite(values)
    done = np.flatnonzero(~left)[:_FIRST_CELLS]
    if not len(done):
        return None
    left &= series.is_not_null().to_numpy()
    left[done] = True
    rows = np.flatnonzero(left)
    part = raw.part(rows)
    try:
        column = read_column(part)
    except VoisinError:
        return None
    found = column.type
    other = "." if guess.mark == "," else ","
    unmarked = not found.decimal and not part.cells.data.str.contains(other, literal=True).any()
    if found.kind != "number" or found.unit != guess.unit or not (found.decimal == guess.mark or unmarked):
        return None
    if not np.array_equal(column.values[np.searchsorted(rows, done)], values[done]):
        return None
    raw.notices |= part.notices
    values[rows] = column.values
    return Column(raw.name, found, values)


def _read_identifiers(raw: RawColumn) -> Column | None:
    """The column, if it has too many levels for their spellings to be compared and merged."""
    cells, known = raw.cells, raw.known
    wanted = cells.is_polars_text() and (not known or known.kind == "category")
    if len(cells) <= _MOST_LEVELS_COMPARED or not wanted:
        return None
    series = cells.data
    rows = np.sort(np.random.default_rng(0).integers(len(series), size=_ROWS_SAMPLED))
    sample = raw.part(rows)
    # Drawn from so many levels, most of the cells differ. If nearly all do, there is no need to count.
    repeats = _ROWS_SAMPLED - sample.cells.data.n_unique()
    few = 2 * repeats > _ROWS_SAMPLED
    if few or (repeats > _FEW_REPEATS and series.approx_n_unique() <= _MOST_LEVELS_COMPARED):
        return None
    try:
        levels = read_column(sample).levels
    except VoisinError:
        return None
    if not levels or not isinstance(levels[0], str):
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
