"""Decides whether a column holds numbers, dates or a category, and reads it so."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import Message, msg
from voisin.table.cells import Cells, Positions
from voisin.table.column import Cell, Column, ColumnType
from voisin.table.types.levels import category_column
from voisin.table.types.missing_codes import code_text, learn_missing_codes
from voisin.table.types.parsing import CURRENCIES, Numeral, read_moment, read_numeral
from voisin.table.types.quantities import (
    DATE,
    NUMBER,
    bare_column,
    date_column,
    infinite,
    number_column,
    rows_by_unit,
)
from voisin.table.types.spellings import Spellings, read_as_missing

if TYPE_CHECKING:
    from voisin.table.table import Table

# Beyond this many different words, a column is text unless nearly all of it is numbers.
_FEW_WORDS = 3
_NEARLY_ALL = 0.9
_MANY_NUMBERS = 10
_SAMPLE = 48
# The first or last level of a short scale: 0, 1, 2, 3+.
_OPEN_ENDED = re.compile(r"\s*(?:(?:[<>]=?|[≤≥]) ?\d+|\d+ ?(?:\+|or more|(?:et|ou) (?:plus|\+)))\s*")
_SIGNS = frozenset(["", "%", *CURRENCIES])
# How a CSV file spells the truth values that a workbook or a frame would give as 1 and 0.
_TRUTHS = dict.fromkeys(("true", "vrai"), Numeral(1, 1)) | dict.fromkeys(("false", "faux"), Numeral(0, 0))


def read_column(table: Table, name: str, cells: Cells, known: ColumnType | None) -> Column:
    kind = known.kind if known else "category" if cells.categorical else None
    if kind != "category" and (column := _native(table, name, cells, kind)):
        return column
    spellings = Spellings(table, name, cells)
    if kind == "category":
        return category_column(spellings, known)
    present = spellings.present(among_words=False)
    if kind != "date" and (column := bare_column(spellings, present)):
        return column
    return _inferred(spellings, present) if known is None else _imposed(spellings, present, known)


def reviewed(table: Table, column: Column, known: ColumnType | None, training: Positions | None) -> Column:
    """The last steps for a column of numbers, by whichever path it was read."""
    if column.type.kind != "number":
        return column
    if table.reading.missing and (said := _blank(column, _numbers(table.reading.missing))):
        table.notify("missing-numbers", column.name, said)
    if known is None:
        _blank_codes(table, column, *learn_missing_codes(column.values, training))
    elif known.missing_codes:
        _blank_codes(table, column, known.missing_codes, ())
    if known and known.unit == "%" and not column.type.unit:
        sizes = np.nan_to_num(np.abs(column.values))
        if 2 * np.count_nonzero(sizes > 1) > np.count_nonzero(sizes):
            row = int(np.argmax(sizes > 1))
            raise VoisinError(
                msg(
                    'Column "{column}", {place}: "{value}" has no % sign, but the model learned from '
                    "percentages. Add the sign, or give a share such as 0.12.",
                    column=column.name,
                    place=table.place(row),
                    value=format(column.values[row], "g"),
                )
            )
    return column


def _numbers(words: Sequence[str]) -> list[float]:
    numerals = filter(None, map(read_numeral, words))
    return [numeral.comma if math.isnan(numeral.point) else numeral.point for numeral in numerals]


def _blank(column: Column, codes: Sequence[float]) -> Message | None:
    """Empty the cells that hold one of the codes, and say so if there are any."""
    marked = np.isin(column.values, codes)
    words = [code_text(code) for code in np.unique(column.values[marked])]
    column.values[marked] = np.nan
    return read_as_missing(column.name, int(marked.sum()), words) if words else None


def _blank_codes(table: Table, column: Column, learned: Sequence[float], others: Sequence[float]) -> None:
    """The learned codes join the column's type, so that a model reads its new rows in the same way."""
    codes = [code for code in (*learned, *others) if code not in _numbers(table.reading.not_missing)]
    if not codes:
        return
    column.type = replace(column.type, missing_codes=tuple(code for code in codes if code in learned))
    if said := _blank(column, codes):
        message = msg(
            "{said} Such a value looks like a code, and lies far from all the others. "
            "If it is a real measurement, add {options}.",
            said=said,
            options=" ".join(f"--not-missing={code_text(code)}" for code in codes),
        )
        table.notify("missing-code", column.name, message)


def _native(table: Table, name: str, cells: Cells, kind: str | None) -> Column | None:
    """The column, where its container already holds numbers or dates."""
    array = cells.array()
    if array is None or kind not in (None, "date" if array.dtype.kind == "M" else "number"):
        return None
    if array.dtype.kind == "M":
        return Column(name, DATE, (array.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))
    values = array.astype(np.float64)
    if np.count_nonzero(np.isinf(values)):
        row = int(np.argmax(np.isinf(values)))
        raise infinite({"column": name, "place": table.place(row), "value": str(values[row])})
    return Column(name, NUMBER, values)


def _imposed(spellings: Spellings, present: list[int], known: ColumnType) -> Column:
    if known.kind == "date":
        moments = _read_all(spellings, present, read_moment)
        if len(moments) == len(present):
            return date_column(spellings, moments, known)
        raise VoisinError(
            msg(
                'Column "{column}", {place}: "{value}" is not a date. '
                "Write it as 2024-01-31, or empty the cell.",
                **spellings.first(set(present) - set(moments)),
            )
        )
    numerals = _read_all(spellings, present, read_numeral)
    numerals = {p: n for p, n in numerals.items() if n.unit in _SIGNS or n.unit == known.unit}
    if not known.unit and all(numeral.point in (0, 1) for numeral in numerals.values()):
        numerals |= _read_all(spellings, present, lambda cell: _TRUTHS.get(str(cell).strip().lower()))
    if len(numerals) == len(present):
        return number_column(spellings, numerals, known)
    raise VoisinError(
        msg(
            'Column "{column}", {place}: "{value}" is not a number. Correct the cell, or list it under '
            "--missing if it stands for a missing value.",
            **spellings.first(set(present) - set(numerals)),
        )
    )


def _inferred(spellings: Spellings, present: list[int]) -> Column:
    if not present:
        return Column(spellings.name, NUMBER, spellings.spread([], []))
    if all(isinstance(spellings.cells[position], bool) for position in present):
        return category_column(spellings)
    if _worth_trying(spellings, present, read_numeral):
        numerals = _in_main_unit(spellings, _read_all(spellings, present, read_numeral))
        if len(numerals) == len(present):
            return number_column(spellings, numerals, None)
        _refuse_strays(spellings, present, numerals, dates=False)
    if _worth_trying(spellings, present, read_moment):
        moments = _read_all(spellings, present, read_moment)
        if len(moments) == len(present):
            return date_column(spellings, moments, None)
        _refuse_strays(spellings, present, moments, dates=True)
    return category_column(spellings)


def _worth_trying(spellings: Spellings, present: list[int], read: Callable[[Cell], Any]) -> bool:
    """Spare a column of names or free text from being parsed cell by cell."""
    sample = present[:: len(present) // _SAMPLE or 1]
    return any(read(spellings.cells[position]) for position in sample)


def _read_all(spellings: Spellings, present: list[int], read: Callable[[Cell], Any]) -> dict[int, Any]:
    cells = spellings.cells
    return {position: value for position in present if (value := read(cells[position])) is not None}


def _in_main_unit(spellings: Spellings, numerals: dict[int, Numeral]) -> dict[int, Numeral]:
    """Keep "12 kg" as a number only where most numbers have that word, unlike "1st" or "3B"."""
    if all(numeral.unit in _SIGNS for numeral in numerals.values()):
        return numerals
    totals = rows_by_unit(spellings, numerals)
    main = max(totals, key=totals.__getitem__)
    several = sum(numeral.unit == main for numeral in numerals.values()) > 1
    return {p: n for p, n in numerals.items() if n.unit in _SIGNS or (n.unit == main and several)}


def _refuse_strays(spellings: Spellings, present: list[int], read: dict[int, Any], *, dates: bool) -> None:
    """Stop at words among numbers or dates, rather than let them turn the column into a category."""
    strays = [position for position in present if position not in read]
    counts = spellings.counts
    share = sum(counts[position] for position in read) / sum(counts[position] for position in present)
    recurring = 2 * len(present) <= len(spellings.codes)
    scale = not dates and recurring and len(read) < _MANY_NUMBERS
    if scale and any(numeral.unit not in _SIGNS for numeral in read.values()):
        # Labels such as 1Story, 2Story and Split.
        return
    binned = scale and all(_OPEN_ENDED.fullmatch(str(spellings.cells[position])) for position in strays)
    measured = dates or any(value.point % 1 or math.isnan(value.point) for value in read.values())
    few = len(strays) <= _FEW_WORDS
    mostly = (
        share >= _NEARLY_ALL or (share >= 0.5 and (few or measured)) or (few and len(read) >= _MANY_NUMBERS)
    )
    # A single number beside words that recur, as in "0" and "some", is one level among others.
    if mostly and not binned and (len(read) > 1 or counts[strays[0]] == 1):
        raise VoisinError(
            msg(
                'Column "{column}" holds {kind}, but {place} has "{value}". Correct the cell, list it under '
                "--missing if it stands for a missing value, or name the column under --categorical "
                "or --drop.",
                kind=msg("dates") if dates else msg("numbers"),
                **spellings.first(strays),
            )
        )
    if (share >= 0.5 or binned) and recurring:
        message = msg(
            'Column "{column}" mixes numbers with text such as "{value}", so it was read as a category.',
            **spellings.first(strays),
        )
        spellings.table.notify("mixed-column", spellings.name, message)
