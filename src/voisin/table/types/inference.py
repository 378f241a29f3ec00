"""Decides whether a column holds numbers, dates or a category, and which numbers are missing-value codes."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import Message, msg, plural
from voisin.table.cells import Positions, in_days
from voisin.table.column import HOURS, Cell, Column, ColumnType, plain
from voisin.table.labels import factorise
from voisin.table.types import conversion, parsing
from voisin.table.types.conversion import DATE, NUMBER, RawColumn, Spellings, category_column
from voisin.table.types.parsing import COMPACT_DATE, Numeral, read_date, read_duration, read_numeral

# A code even in one cell: 999, -99, 99999.9, 999900, and the ends of the integer types and of float32.
_UNMISTAKABLE = re.compile(
    r"-?9{3,}(\.9+|0*)|-99(\.9+)?|-?3276[78]|65535|-?214748364[78]|4294967295"
    r"|-?(1e\+3[0-8]|9\.9692\d*e\+36|3\.40?28?\d*e\+38)"
)
# The codes of surveys (97, 98, 99, 888, 7777) and round negative numbers (-1, -200), which must repeat.
_USUAL = re.compile(r"-?(9+[6-9]|99\.9+|7{3,}|8{3,})|-[1-9]0*|-77|-88")

# A code is further from the measurements than this many times their range. 999 is, beyond values up to 300.
_RANGES_AWAY = 2
# Below a quantity that is never negative, it need only be further than so many of its steps.
_STEPS_AWAY = 10
# At each end of the column. Surveys use up to four, 96 to 99.
_MOST_CODES = 4
# The range of fewer values says too little about what is far.
_FEWEST_MEASUREMENTS = 10
# In more than this share of a predictor's rows, a code is the usual case and not a gap.
_USUAL_CASE = 0.5

Floats = NDArray[np.float64]

# The thresholds below are rules of thumb, which docs/reading.md explains to users.

# Beyond this many different words, a column is text unless nearly all of it is numbers.
_FEW_WORDS = 3
_NEARLY_ALL = 0.9
# With fewer different numbers than this, the column may be a scale of levels.
_MANY_NUMBERS = 10
# If none of so many evenly spaced cells is a number or a date, the others are not parsed.
_CELLS_TRIED = 48
# The first or last level of a short scale: 0, 1, 2, 3+.
_OPEN_ENDED = re.compile(r"\s*(?:(?:[<>]=?|[≤≥]) ?\d+|\d+ ?(?:\+|or more|(?:et|ou) (?:plus|\+)))\s*")
# Section numbers, or lists of answers: 3.1 to 3.24, without 3.0, 3.05 or a price such as 3.25.
_NUMBERED = re.compile(r"\d\d?(?:[.,](?:[1-9]|1\d|2[0-4]))?")
_SIGNS = frozenset(["", "%", *parsing.CURRENCIES])
# How a CSV file spells the truth values that a workbook or a frame would give as 1 and 0.
_TRUTHS = dict.fromkeys(("true", "vrai"), Numeral(1, 1)) | dict.fromkeys(("false", "faux"), Numeral(0, 0))


def read_column(raw: RawColumn) -> Column:
    kind = raw.known.kind if raw.known else "category" if raw.cells.categorical else None
    if kind != "category" and (column := _native(raw, kind)):
        return column
    spellings = Spellings(raw)
    if kind == "category":
        return category_column(spellings)
    present = spellings.present(among_words=False)
    if may_be_codes(raw) and (column := _coded(spellings, present)):
        return column
    if kind != "date" and (column := conversion.bare_column(spellings, present)):
        return column
    return _inferred(spellings, present) if raw.known is None else _imposed(spellings, present, raw.known)


def may_be_codes(raw: RawColumn, values: Floats | None = None) -> bool:
    """Whether the first cells look like numbers that may be none: postcodes, 20240131, 3.10 or "1,2"."""
    if raw.known or not raw.times or raw.name in raw.reading.numeric:
        return False
    top = {text for cell in set(raw.conventions.top(raw.cells)) if (text := str(cell).strip())[:1].isdigit()}
    codes = _same_length(top := top.difference(raw.reading.missing))
    if codes and values is not None:
        # The lowest value shows whether any starts with a zero, so a long column need not be read.
        row = int(np.argmin(np.nan_to_num(np.abs(values), nan=np.inf)))
        lowest = str(raw.cells.listed(row, row + 1)[0]).strip()
        codes = lowest < "1" and _same_length({*top, lowest})
    return codes or _are_dates(top) or bool(_doubtful_decimals(raw, top))


def read_single_cell(raw: RawColumn) -> Column:
    """``read_column`` for one row, where a cell that is already of its column's kind is taken as it is.

    That types a row of spam's 58 numbers 1.5 ms sooner, and one of 40 categories 0.5 ms sooner.
    """
    cell = plain(raw.cells.data[0])
    if type(cell) is str and raw.known and raw.known.kind == "category":
        return conversion.single_level(raw, raw.known, cell) or read_column(raw)
    wanted = raw.known is not None and raw.known.kind == "number"
    if wanted and (type(cell) is int or isinstance(cell, float)) and abs(cell) <= sys.float_info.max:
        return Column(raw.name, NUMBER, np.array([cell], np.float64))
    return read_column(raw)


def blank_missing_numbers(raw: RawColumn, column: Column, training: Positions | None) -> None:
    """Empty the cells that hold a number listed under --missing, or a missing-value code."""
    if raw.reading.missing and (said := _blank(column, _numbers(raw.reading.missing))):
        raw.notices["missing-numbers"] = said
    if raw.known is None:
        # Codes that only the other rows hold are emptied too, but must not change a fit.
        found, trained = _codes(column.values), column.values[slice(None) if training is None else training]
        learned = found if training is None else _codes(trained)
        if learned and training is not None and np.isin(trained, learned).mean() > _USUAL_CASE:
            _keep_codes(raw, learned)
        else:
            _blank_codes(raw, column, learned, [code for code in found if code not in trained])
    elif raw.known.missing_codes:
        _blank_codes(raw, column, raw.known.missing_codes, ())


def check_bare_numbers(raw: RawColumn, column: Column) -> None:
    """Refuse numbers that may be on another scale: 12 for 12%, or half a day for 12:00."""
    if not raw.known or raw.known.unit not in ("%", HOURS) or column.type.unit:
        return
    sizes, hours = np.nan_to_num(np.abs(column.values)), raw.known.unit == HOURS
    doubtful = np.flatnonzero(sizes > (0 if hours else 1))
    if 2 * len(doubtful) > np.count_nonzero(sizes):
        problem = msg(
            "has no % sign, but the model learned from percentages. "
            "Add the sign, or give a share such as 0.12."
        )
        if hours:
            problem = msg(
                "may count hours or days, and the model learned from times. Write it as a text such as 8:30."
            )
        raise raw.error(doubtful[0], format(column.values[doubtful[0]], "g"), problem)


def _native(raw: RawColumn, kind: str | None) -> Column | None:
    """The column, where its container already holds numbers or dates."""
    name, array = raw.name, raw.cells.array()
    if array is None or kind not in (None, "date" if array.dtype.kind == "M" else "number"):
        return None
    if array.dtype.kind == "M":
        days = in_days(array.astype("M8[us]") - np.datetime64(0, "us"))
        return Column(name, DATE, days, offsets=raw.cells.offsets())
    values = array.astype(np.float64)
    # In a table of numbers, 20240131 is no less a date than in a text file.
    first = next((value for value in values[:_CELLS_TRIED] if value == value), 0)
    if np.count_nonzero(np.isinf(values)) or (COMPACT_DATE.fullmatch(str(first)) and may_be_codes(raw)):
        return None
    return Column(name, NUMBER, values)


def _same_length(texts: Collection[str]) -> bool:
    """Of five digits or more, since 027 is as often a day of the year, and 0930 a time."""
    return len(set(map(len, texts))) == 1 and all(len(text) > 4 and text.isdecimal() for text in texts)


def _are_dates(texts: Collection[str]) -> bool:
    """Identifiers that start with a year are often dates by chance, but seldom nearly all of them."""
    dated = sum(map(bool, map(COMPACT_DATE.fullmatch, texts)))
    return 2 * dated > len(texts) and dated + 1 >= _NEARLY_ALL * len(texts)


def _doubtful_decimals(raw: RawColumn, texts: set[str]) -> set[str]:
    """Cells such as "1,2" where other columns have points, or such as 3.10 where 3.1 comes too."""
    if not all(map(_NUMBERED.fullmatch, texts)):
        return set()
    odd = raw.conventions.usual_mark == "." and not raw.reading.decimal
    commas = {text for text in texts if odd and "," in text}
    if commas and "." in raw.conventions.proven(read_numeral, (".", ",")):
        return commas
    return {text for text in texts if text[-3:] in (".10", ",10") and text[:-1] in texts}


def _coded(spellings: Spellings, present: list[int]) -> Column | None:
    """The column, if it proves to hold codes or dates."""
    raw, texts = spellings.raw, {position: str(spellings.cells[position]).strip() for position in present}
    doubtful = _doubtful_decimals(raw, set(texts.values()))
    codes = [position for position, text in texts.items() if text in doubtful]
    if codes and not raw.reading.keep_case:
        problem = msg(
            'may be a number, a code or a list. Add --numeric "{column}" for numbers, '
            "or --keep-case for a category.",
            column=raw.name,
            answers=[{"numeric": [raw.name]}, {"keep_case": True}],
        )
        raise spellings.error(codes, problem)
    if _same_length(texts.values()):
        codes = [position for position, text in texts.items() if text[:1] == "0"]
    dates = _dates(spellings, present) if not codes and _are_dates(texts.values()) else None
    if column := category_column(spellings) if codes else dates:
        raw.notices["not-numbers"] = msg(
            'Column "{column}" holds {kind} such as "{value}". To read numbers, add --numeric "{column}".',
            kind=msg("codes") if codes else msg("dates"),
            **spellings.first(codes or present),
        )
    return column


def _dates(spellings: Spellings, present: list[int]) -> Column | None:
    if not spellings.raw.known and not _worth_trying(spellings, present, read_date):
        return None
    days = _read_all(spellings, present, functools.partial(read_date, last_year=spellings.raw.last_year()))
    if len(days) == len(present):
        return conversion.date_column(spellings, days)
    if spellings.raw.known:
        problem = msg("is not a date. Write it as 2024-01-31, or empty the cell.")
        raise spellings.error(set(present) - set(days), problem)
    _refuse_strays(spellings, present, days, dates=True)
    return None


def _imposed(spellings: Spellings, present: list[int], known: ColumnType) -> Column:
    if known.kind == "date" and (column := _dates(spellings, present)):
        return column
    # "9h" is both a time and a number with a unit.
    first, second = (read_duration, read_numeral) if known.unit == HOURS else (read_numeral, read_duration)
    numerals = _read_all(spellings, present, lambda cell: first(cell) or second(cell))
    numerals = {p: n for p, n in numerals.items() if n.unit in _SIGNS or n.unit == known.unit}
    if not known.unit and all(numeral.point in (0, 1) for numeral in numerals.values()):
        numerals |= _read_all(spellings, present, lambda cell: _TRUTHS.get(str(cell).strip().lower()))
    if len(numerals) == len(present):
        return conversion.number_column(spellings, numerals)
    strays = set(present) - set(numerals)
    problem = msg(
        "is not a number. Correct the cell, or list it under --missing if it stands for a missing value.",
        answers=[{"missing": [spellings.first(strays)["value"]]}],
    )
    raise spellings.error(strays, problem)


def _inferred(spellings: Spellings, present: list[int]) -> Column:
    if not (cells := [spellings.cells[position] for position in present]):
        return Column(spellings.name, NUMBER, spellings.spread([], []))
    if all(isinstance(cell, bool) for cell in cells):
        return category_column(spellings)
    # Whole hours alone, such as 9h and 12h, are numbers with a unit.
    if spellings.raw.times and all(map(read_duration, cells)) and not all(map(read_numeral, cells)):
        return conversion.number_column(spellings, _read_all(spellings, present, read_duration))
    if _worth_trying(spellings, present, read_numeral):
        numerals = _in_main_unit(spellings, _read_all(spellings, present, read_numeral))
        if len(numerals) == len(present):
            return conversion.number_column(spellings, numerals)
        _refuse_strays(spellings, present, numerals, dates=False)
    return _dates(spellings, present) or category_column(spellings)


def _worth_trying(spellings: Spellings, present: list[int], read: Callable[[Cell], Any]) -> bool:
    """Spare a column of names or free text from being parsed cell by cell."""
    return any(read(spellings.cells[position]) for position in present[:: len(present) // _CELLS_TRIED or 1])


def _read_all(spellings: Spellings, present: list[int], read: Callable[[Cell], Any]) -> dict[int, Any]:
    return {p: value for p in present if (value := read(spellings.cells[p])) is not None}


def _in_main_unit(spellings: Spellings, numerals: dict[int, Numeral]) -> dict[int, Numeral]:
    """Keep "12 kg" as a number only where most numbers have that word, unlike "1st" or "3B"."""
    if all(numeral.unit in _SIGNS for numeral in numerals.values()):
        return numerals
    totals = conversion.rows_by_unit(spellings, numerals)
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
    mostly = share >= (0.5 if few or measured else _NEARLY_ALL) or (few and len(read) >= _MANY_NUMBERS)
    # A single number beside words that recur, as in "0" and "some", is one level among others.
    if mostly and not binned and (len(read) > 1 or counts[strays[0]] == 1):
        cell, column = spellings.first(strays), [spellings.name]
        message = msg(
            'Column "{column}" holds {kind}, but {place} has "{value}". Correct the cell, list it under '
            "--missing if it stands for a missing value, or name the column under --categorical or --drop.",
            kind=msg("dates") if dates else msg("numbers"),
            answers=[{"missing": [cell["value"]]}, {"categorical": column}, {"drop": column}],
            **cell,
        )
        raise VoisinError(message)
    if (share >= 0.5 or binned) and recurring:
        spellings.raw.notices["mixed-column"] = msg(
            'Column "{column}" mixes numbers with text such as "{value}", so it was read as a category.',
            **spellings.first(strays),
        )


def _codes(values: Floats) -> list[float]:
    """A code must both look like one and lie far outside the measurements.

    Either alone is common in real data: 99 is an ordinary score, and the largest income is far from the rest.
    """
    ends = (end.reduce(values) for end in (np.fmin, np.fmax))
    if len(values) <= _FEWEST_MEASUREMENTS or not any(map(_looks_like_a_code, ends)):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    below, above = (_leading_candidates(distinct[::step], counts[::step]) for step in (1, -1))
    # Each end is judged without the other's candidates, so that -999 does not hide 999.
    for start in range(below, -1, -1):
        for stop in range(len(distinct) - above, len(distinct) + 1):
            if _are_codes(distinct, counts, start, stop):
                return [*distinct[:start].tolist(), *distinct[stop:].tolist()]
    return []


def _code_text(code: float) -> str:
    """As it was typed: a column of float32 holds -999.9 as -999.900024414062."""
    single = code % 1 and float(np.float32(code)) == code
    return format(float(str(np.float32(code))) if single else code, ".15g")


def _looks_like_a_code(value: float, repeated: bool = True) -> bool:
    text = _code_text(value)
    return bool(_UNMISTAKABLE.fullmatch(text) or (repeated and _USUAL.fullmatch(text)))


def _leading_candidates(distinct: Floats, counts: NDArray[np.intp]) -> int:
    looks = map(_looks_like_a_code, distinct[:_MOST_CODES], counts[:_MOST_CODES] > 1)
    return [*looks, False].index(False)


def _are_codes(distinct: Floats, counts: NDArray[np.intp], start: int, stop: int) -> bool:
    """Whether all the values outside ``distinct[start:stop]`` are far from it."""
    measured = distinct[start:stop]
    if len(measured) < 2 or counts[start:stop].sum() < _FEWEST_MEASUREMENTS:
        return False
    low, high = measured[0], measured[-1]
    reach = _RANGES_AWAY * (high - low)
    # Among prices such as 49, 199 and 299, 999 is one more price.
    prices = np.mean([_code_text(value).endswith("9") for value in measured[-_STEPS_AWAY:]]) > 0.5
    if stop < len(distinct) and (prices or distinct[stop] - high <= reach):
        return False
    if start and distinct[start - 1] < 0 <= low and len(measured) > _STEPS_AWAY:
        reach = measured[_STEPS_AWAY] - low
    return not start or bool(low - distinct[start - 1] > reach)


def _numbers(words: Sequence[str]) -> list[float]:
    return [parsing.first_reading(numeral) for numeral in map(read_numeral, words) if numeral]


def _blank(column: Column, codes: Sequence[float]) -> Message | None:
    """Empty the cells that hold one of the codes, and say so if there are any."""
    typed = np.array([float(_code_text(code)) for code in codes])
    with np.errstate(over="ignore"):
        spellings = np.concatenate([codes, typed, typed[typed % 1 != 0].astype(np.float32)])
    numbers = _level_numbers(column) if column.levels else column.values
    marked = np.isin(numbers, spellings)
    words = [_code_text(code) for code in np.unique(numbers[marked])]
    column.values[marked] = np.nan
    if column.levels:
        filled = ~np.isnan(column.values)
        kept, column.values[filled] = factorise(column.values[filled].astype(np.intp))
        column.levels = tuple(column.levels[position] for position in kept)
    return conversion.read_as_missing(column.name, int(marked.sum()), words) if words else None


def _keep_codes(raw: RawColumn, codes: Sequence[float]) -> None:
    """In a predictor, 999 for "never contacted" is an answer, which the median of the rest would erase."""
    if set(codes) - set(_numbers(raw.reading.not_missing)):
        raw.notices["frequent-code"] = plural(
            'In column "{column}", {codes} looks like a code, but fills most of the rows. It is kept, '
            "since it tells those rows from the others. To read it as missing, add {options}.",
            'In column "{column}", {codes} look like codes, but fill most of the rows. They are kept, '
            "since they tell those rows from the others. To read them as missing, add {options}.",
            len(codes),
            column=raw.name,
            codes=[*map(_code_text, codes)],
            options=" ".join(f"--missing={_code_text(code)}" for code in codes),
        )


def _level_numbers(column: Column) -> Floats:
    """By row, the number that its level spells. A target's classes may have been numbers with a code."""
    spelled = [(*_numbers([str(level)]), math.nan)[0] for level in column.levels]
    return np.array([*spelled, math.nan])[np.fmin(column.values, len(spelled)).astype(np.intp)]


def _blank_codes(raw: RawColumn, column: Column, learned: Sequence[float], others: Sequence[float]) -> None:
    """The learned codes join the column's type, so that a model reads its new rows in the same way."""
    real = _numbers(raw.reading.not_missing)
    codes = [code for code in (*learned, *others) if float(_code_text(code)) not in real]
    if not codes:
        return
    column.type = replace(column.type, missing_codes=tuple(code for code in codes if code in learned))
    if said := _blank(column, codes):
        raw.notices["missing-code"] = msg(
            "{said} Such a value looks like a code, and lies far from all the others. "
            "If it is a real measurement, add {options}.",
            said=said,
            options=" ".join(f"--not-missing={_code_text(code)}" for code in codes),
        )
