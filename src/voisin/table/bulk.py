"""Reads long columns of numbers from text, without a Python step for each cell.

polars converts the cells that are written like the column's first ones. Those first cells and all the
others take the ordinary path, which so decides the type, the notices and the errors as it always does.
Where it disagrees with the guess made here, the whole column takes the ordinary path.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.table.columns import Column, ColumnType
from voisin.table.inference import read_column
from voisin.table.numerals import read_numeral
from voisin.table.quantities import proven_readings
from voisin.table.spellings import NO_VALUE, missing_words

if TYPE_CHECKING:
    from voisin.table.table import Table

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


def read_numbers(table: Table, wanted: Mapping[str, ColumnType | None]) -> dict[str, Column]:
    """Those of the wanted columns, all polars text, that prove to be numbers."""
    alike: dict[_Guess, list[str]] = {}
    types = {}
    for name in wanted:
        if found := _guess(table, table.cells[name].data):
            guess, types[name] = found
            alike.setdefault(guess, []).append(name)
    columns = {}
    points = table.style is None or table.style.points
    for guess, names in alike.items():
        # Users' names could be read as patterns, so the columns are numbered.
        texts = pl.DataFrame({str(number): table.cells[name].data for number, name in enumerate(names)})
        query = texts.lazy().select(_conversion(guess, points).cast(pl.Float64, strict=False).name.keep())
        numbers = query.collect(engine="streaming").to_numpy(order="fortran", writable=True).T
        for name, values, empty in zip(names, numbers, texts.null_count().row(0), strict=True):
            known, plain_type = wanted[name], types[name]
            converted = np.count_nonzero(np.isfinite(values)) + empty == len(values)
            if plain_type and converted and not (known and known.unit):
                columns[name] = Column(name, plain_type, values)
            elif column := _complete(table, name, known, guess, values):
                columns[name] = column
    return columns


def _guess(table: Table, series: pl.Series) -> tuple[_Guess, ColumnType | None] | None:
    """How the first cells are written, and the column's type if every cell is bare and leaves no doubt."""
    sample = list(filter(None, series.head(_SAMPLE).to_list())) or series.drop_nulls().head(_SAMPLE).to_list()
    numerals = {text.strip(): numeral for text in sample if (numeral := read_numeral(text))}
    words = {text.strip() for text in sample}.difference(numerals, missing_words(table.reading))
    if not numerals or any(word.lower() not in NO_VALUE for word in words):
        return None
    proven = proven_readings(numerals.values(), (".", ","))
    shown = table.reading.decimal or (proven.pop() if len(proven) == 1 else "")
    mark = shown or table.habits.usual_mark
    padded = any(text != text.strip() for text in sample)
    if all(map(_BARE[mark].fullmatch, numerals)):
        sure = (
            shown or not any(mark in text for text in numerals) or table.habits.decimal_mark() in ("", mark)
        )
        return _Guess(mark, padded=padded), ColumnType("number", shown) if sure else None
    example = max(numerals, key=len)
    unit = numerals[example].unit
    around = _AROUND.fullmatch(example) if unit else None
    return _Guess(mark, unit, padded, (around[1], around[2]) if around else ("", "")), None


def _conversion(guess: _Guess, points: bool) -> pl.Expr:
    text = pl.all().str.strip_chars() if guess.padded else pl.all()
    if guess.around is not None:
        return _undecorated(text, guess.mark, guess.unit, *guess.around)
    if guess.mark == ",":
        # A point must not pass for the decimal mark.
        text = text.str.replace(".", "_", literal=True) if points else text
        return text.str.replace(",", ".", literal=True)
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
