"""Reads a column as numbers or dates, and settles the cells that could be read in two ways."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.column import Column, ColumnType
from voisin.table.types.parsing import CURRENCIES, Moment, Numeral
from voisin.table.types.spellings import Spellings

NUMBER = ColumnType("number")
DATE = ColumnType("date")

_OTHER = {".": ",", ",": "."}
# Lines that each hold a bare number, and a line whose mark cannot separate thousands.
_BARE = {mark: re.compile(rf"(?:-?[0-9]{{1,99}}+(?:[{mark}][0-9]{{1,99}}+)?+\n)++") for mark in _OTHER}
_DECIMAL = re.compile(r"^(?!-?[1-9][0-9]{0,2}[.,][0-9]{3}$).*[.,]", re.MULTILINE)


def infinite(cell: dict[str, Any]) -> VoisinError:
    return VoisinError(
        msg(
            'Column "{column}", {place}: "{value}" is infinite. Give a finite number, or empty the cell.',
            **cell,
        )
    )


def bare_column(spellings: Spellings, present: list[int]) -> Column | None:
    """What ``number_column`` would give, at a stroke, where the cells are bare and leave no doubt."""
    cells: list[Any] = [spellings.cells[position] for position in present]
    if set(map(type, cells)) != {str}:
        return None
    text = "\n".join(cells) + "\n"
    written = "," if "," in text else "." if "." in text else ""
    mark = spellings.table.reading.decimal or written
    if not _BARE[mark or "."].fullmatch(text) or (written and not _DECIMAL.search(text)):
        return None
    values = list(map(float, text.replace(",", ".").split()))
    if len(values) != len(cells):
        return None
    return Column(spellings.name, ColumnType("number", mark), spellings.spread(present, values))


def number_column(spellings: Spellings, numerals: dict[int, Numeral], known: ColumnType | None) -> Column:
    endless = [p for p, (point, comma, _) in numerals.items() if math.isinf(point) or math.isinf(comma)]
    if endless:
        raise infinite(spellings.first(endless))
    unit = _unit(spellings, numerals, known)
    proven = proven_readings(numerals.values(), (".", ","))
    doubtful = _doubtful(numerals)
    mark = spellings.table.reading.decimal or (next(iter(proven)) if len(proven) == 1 else "")
    if doubtful and not mark:
        mark = _decimal_mark(spellings, doubtful, proven, known)
    values = _choose(numerals, second=mark == ",")
    grouped = bool(mark) and any(_OTHER[mark] in text for text in _texts(spellings, numerals))
    column_type = ColumnType("number", mark, _OTHER[mark] if grouped and len(proven) < 2 else "", unit=unit)
    return Column(spellings.name, column_type, spellings.spread(list(numerals), values))


def date_column(spellings: Spellings, moments: dict[int, Moment], known: ColumnType | None) -> Column:
    table = spellings.table
    proven = proven_readings(moments.values(), ("dmy", "mdy"))
    order = table.reading.date_order or table.habits.orders.get(spellings.name, "")
    if not order and proven:
        counts = spellings.counts
        lead = sum(counts[p] * (math.isnan(mdy) - math.isnan(dmy)) for p, (dmy, mdy) in moments.items())
        order = "dmy" if lead >= 0 else "mdy"
    if proven - {order}:
        against = (p for p, moment in moments.items() if math.isnan(getattr(moment, order)))
        raise VoisinError(
            msg(
                'Column "{column}", {place}: "{value}" is not a date in the order {order}, which this '
                "column is read in. Correct the cell, or give the order with --date-order.",
                order=order,
                **spellings.first(against),
            )
        )
    if not order and (doubtful := _doubtful(moments)):
        order = table.habits.date_order() or (known.date_order if known else "")
        if not order:
            raise VoisinError(
                msg(
                    'Column "{column}", {place}: "{value}" may start with the day or with the month. '
                    "Say which with --date-order dmy or --date-order mdy.",
                    **spellings.first(doubtful),
                )
            )
    if order:
        table.habits.orders[spellings.name] = order
    values = spellings.spread(list(moments), _choose(moments, second=order == "mdy"))
    return Column(spellings.name, ColumnType("date", date_order=order), values)


def proven_readings(cells: Any, names: tuple[str, str]) -> set[str]:
    """Which of two ways of reading is the only way for some cell."""
    return {names[math.isnan(cell[0])] for cell in cells if math.isnan(cell[0]) or math.isnan(cell[1])}


def _doubtful(cells: Mapping[int, Numeral | Moment]) -> list[int]:
    return [position for position, cell in cells.items() if abs(cell[0] - cell[1]) > 0]


def _choose(cells: Mapping[int, Any], *, second: bool) -> list[float]:
    return [cell[not second] if math.isnan(cell[second]) else cell[second] for cell in cells.values()]


def _texts(spellings: Spellings, positions: Any) -> list[str]:
    return [cell for position in positions if isinstance(cell := spellings.cells[position], str)]


def _decimal_mark(
    spellings: Spellings, doubtful: list[int], proven: set[str], known: ColumnType | None
) -> str:
    """The decimal mark of a column whose own cells do not show it, such as one of 1,234 and 12,500."""
    habits = spellings.table.habits
    marks = {mark for text in _texts(spellings, doubtful) for mark in ".," if mark in text}
    mark = ""
    if len(marks) == 1 and not proven:
        (written,) = marks
        mark = habits.decimal_mark()
        if written == habits.usual_mark:
            # The delimiter says one thing. If other columns say the opposite, nothing is sure.
            mark = written if mark in ("", written) else ""
        if not mark and known and written in (known.decimal, known.thousands):
            mark = known.decimal
        if mark == written:
            return mark
    cell = spellings.first(doubtful)
    if not mark:
        raise VoisinError(
            msg(
                'Column "{column}", {place}: the mark in "{value}" may separate decimals or thousands. '
                "Name the decimal mark with --decimal point or --decimal comma.",
                **cell,
            )
        )
    message = msg(
        'In column "{column}", the mark in "{value}" was taken to separate thousands. '
        "If it is the decimal mark, say so with --decimal.",
        **cell,
    )
    spellings.table.notify("thousands-mark", spellings.name, message)
    return mark


def rows_by_unit(spellings: Spellings, numerals: dict[int, Numeral]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for position, numeral in numerals.items():
        totals[numeral.unit] += spellings.counts[position]
    return dict(sorted(totals.items()))


def _unit(spellings: Spellings, numerals: dict[int, Numeral], known: ColumnType | None) -> str:
    """The one unit of a column. Only a currency or a zero may go without it."""
    units = {numeral.unit for numeral in numerals.values() if numeral.unit or numeral.point}
    if units <= {""}:
        return ""
    totals = {unit: rows for unit, rows in rows_by_unit(spellings, numerals).items() if unit in units}
    if units <= {"", *CURRENCIES}:
        totals.pop("", None)
    unit = known.unit if known and known.unit else max(totals, key=totals.__getitem__)
    odd = [p for p, numeral in numerals.items() if numeral.unit != unit and numeral.unit in totals]
    if odd:
        raise VoisinError(
            msg(
                'Column "{column}", {place}: "{value}" is not in the same unit as the rest of the column. '
                "Write every cell in one unit.",
                **spellings.first(odd),
            )
        )
    cell = {"column": spellings.name}
    message = msg('Column "{column}" was read as numbers, without the unit "{unit}".', unit=unit, **cell)
    if unit == "%":
        message = msg('Column "{column}" holds percentages, which were read as shares: 50% is 0.5.', **cell)
    spellings.table.notify("unit-removed", spellings.name, message)
    return unit
