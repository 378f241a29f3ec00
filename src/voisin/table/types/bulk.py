"""Reads long columns of numbers from text, without a Python step for each cell.

polars converts the cells that are written like the column's first ones, unless it has parsed them so
already. Those first cells and all the others take the ordinary path, which so decides the type, the
notices and the errors. Where it disagrees with the guess made here, it reads the whole column.
"""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.table.cells import Cells
from voisin.table.column import Column, ColumnType
from voisin.table.read.parsed import ParsedCells
from voisin.table.types.inference import read_column
from voisin.table.types.parsing import read_numeral
from voisin.table.types.quantities import proven_readings
from voisin.table.types.spellings import MISSING, NO_VALUE, missing_words

if TYPE_CHECKING:
    from voisin.table.table import Asked, Table

_SAMPLE = 12
_SPACES = " \u00a0\u202f"
_BARE = {mark: re.compile(rf"[-+]?[0-9]*[{mark}]?[0-9]*(?:[eE][-+]?[0-9]+)?") for mark in ".,"}
_AROUND = re.compile(r"-?([^-0-9.,]*)[0-9.,].*?([^0-9]*)")


class _Guess(NamedTuple):
    mark: str
    unit: str = ""
    padded: bool = False
    # What stands before and after the digits, where the cells are more than bare numbers.
    around: tuple[str, str] | None = None


def read_numbers(table: Table, asked: Sequence[Asked]) -> dict[Asked, Column]:
    """Those of the columns that are polars text and prove to be numbers."""
    wanted = {name: known for name, known in asked if known is None or known.kind == "number"}
    alike: dict[_Guess, list[str]] = {}
    parsed, guesses = {}, {}
    for name in wanted:
        cells = table.cells[name]
        if cells.is_polars_text() and (found := _guess(table, cells)):
            guess, _ = guesses[name] = found
            if isinstance(cells, ParsedCells) and guess.mark == cells.mark and guess.around is None:
                parsed[name] = cells.numbers
            else:
                alike.setdefault(guess, []).append(name)
    numbers = zip(parsed, parallel.run(operator.call, list(parsed.values())), itertools.repeat(True))
    converted = (_converted(table, names, guess) for guess, names in alike.items())
    columns = {}
    for name, values, whole in itertools.chain(numbers, *converted):
        known, (guess, plain_type) = wanted[name], guesses[name]
        if plain_type and whole and not (known and known.unit):
            columns[name, known] = Column(name, plain_type, values)
        elif column := _complete(table, name, known, guess, values):
            columns[name, known] = column
    return columns


def _converted(
    table: Table, names: list[str], guess: _Guess
) -> Iterator[tuple[str, NDArray[np.float64], bool]]:
    """Each column's values, and whether every cell that is filled gave one."""
    # Users' names could be read as patterns, so the columns are numbered.
    texts = pl.DataFrame({str(number): table.cells[name].data for number, name in enumerate(names)})
    query = texts.lazy().select(_conversion(guess).cast(pl.Float64, strict=False).name.keep())
    numbers = query.collect(engine="streaming").to_numpy(order="fortran", writable=True).T
    for name, values, empty in zip(names, numbers, texts.null_count().row(0), strict=True):
        yield name, values, np.count_nonzero(np.isfinite(values)) + empty == len(values)


def _guess(table: Table, cells: Cells) -> tuple[_Guess, ColumnType | None] | None:
    """How the first cells are written, and the column's type if every cell is bare."""
    sample: list[Any] = list(filter(None, cells.listed(0, _SAMPLE)))
    if set(sample) <= MISSING:
        sample += cells.data.filter(~cells.data.is_in(list(MISSING))).head(_SAMPLE).to_list()
    numerals = {text.strip(): numeral for text in sample if (numeral := read_numeral(text))}
    words = {text.strip() for text in sample}.difference(numerals, missing_words(table.reading))
    if not numerals or any(word.lower() not in NO_VALUE for word in words):
        return None
    proven = proven_readings(numerals.values(), (".", ","))
    shown = table.reading.decimal or (proven.pop() if len(proven) == 1 else "")
    mark = shown or table.habits.decimal_mark() or table.habits.usual_mark
    padded = any(text != text.strip() for text in sample)
    if all(map(_BARE[mark].fullmatch, numerals)):
        return _Guess(mark, padded=padded), ColumnType("number", shown)
    example = max(numerals, key=len)
    unit = numerals[example].unit
    around = _AROUND.fullmatch(example) if unit else None
    return _Guess(mark, unit, padded, (around[1], around[2]) if around else ("", "")), None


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


def _complete(
    table: Table, name: str, known: ColumnType | None, guess: _Guess, values: NDArray[np.float64]
) -> Column | None:
    series = table.cells[name].data
    left = ~np.isfinite(values)
    done = np.flatnonzero(~left[: 50 * _SAMPLE])[:_SAMPLE]
    if not len(done):
        done = np.flatnonzero(~left)[:_SAMPLE]
    if series.has_nulls():
        left &= series.is_not_null().to_numpy()
    left[done] = True
    rows = np.flatnonzero(left)
    if not len(done):
        return None
    part = table.part(name, rows)
    try:
        column = read_column(part, name, part.cells[name], known)
    except VoisinError:
        return None
    found = column.type
    other = "." if guess.mark == "," else ","
    unmarked = not found.decimal and not part.cells[name].data.str.contains(other, literal=True).any()
    if found.kind != "number" or found.unit != guess.unit or not (found.decimal == guess.mark or unmarked):
        return None
    if not np.array_equal(column.values[np.searchsorted(rows, done)], values[done]):
        return None
    table.adopt_notices(part)
    values[rows] = column.values
    return Column(name, found, values)
