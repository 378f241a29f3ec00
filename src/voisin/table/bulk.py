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

if TYPE_CHECKING:
    from voisin.table.table import Table

_SAMPLE = 24
_SPACES = " \u00a0\u202f"
_BARE = re.compile(r"[-+]?[0-9]*[.,]?[0-9]*(?:[eE][-+]?[0-9]+)?")
_AROUND = re.compile(r"-?([^-0-9.,]*)[0-9.,].*?([^0-9]*)")


class _Guess(NamedTuple):
    mark: str
    unit: str
    convert: pl.Expr


def read_numbers(table: Table, wanted: Mapping[str, ColumnType | None]) -> dict[str, Column]:
    """Those of the wanted columns, all polars text, that prove to be numbers."""
    texts = {name: table.cells[name].data for name in wanted}
    guesses = {name: guess for name, series in texts.items() if (guess := _guess(table, series))}
    if not guesses:
        return {}
    # Users' names could be read as patterns, so the columns are numbered.
    frame = pl.DataFrame({str(n): texts[name] for n, name in enumerate(guesses)})
    alike: dict[str, tuple[pl.Expr, list[str]]] = {}
    for n, guess in enumerate(guesses.values()):
        alike.setdefault(str(guess.convert), (guess.convert, []))[1].append(str(n))
    converted = {}
    for convert, names in alike.values():
        converted.update(frame.select(names).select(convert).to_dict())
    columns = {
        name: _complete(table, name, wanted[name], guess, converted.pop(str(n)).to_numpy(writable=True))
        for n, (name, guess) in enumerate(guesses.items())
    }
    return {name: column for name, column in columns.items() if column is not None}


def _guess(table: Table, series: pl.Series) -> _Guess | None:
    sample = series.drop_nulls().head(_SAMPLE).to_list()
    numerals = {text: numeral for text in sample if (numeral := read_numeral(text))}
    if not numerals:
        return None
    proven = proven_readings(numerals.values(), (".", ","))
    mark = table.reading.decimal or (proven.pop() if len(proven) == 1 else table.habits.usual_mark)
    example = max(numerals, key=len)
    unit = numerals[example].unit
    text = pl.all()
    if any(cell != cell.strip() for cell in numerals):
        text = text.str.strip_chars()
    if not all(
        _BARE.fullmatch(cell.strip()) and mark in cell + mark * cell.strip("-+ ").isdigit()
        for cell in numerals
    ):
        text = _undecorated(text, example.strip(), mark, unit)
    elif mark == ",":
        # A point must not pass for the decimal mark.
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", ".", literal=True))
    return _Guess(mark, unit, text.cast(pl.Float64, strict=False).name.keep())


def _undecorated(text: pl.Expr, example: str, mark: str, unit: str) -> pl.Expr:
    """Bare numbers, from cells that have the example's unit and perhaps marks between thousands."""
    around = _AROUND.fullmatch(example) if unit else None
    before, after = around.groups() if around else ("", "")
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
