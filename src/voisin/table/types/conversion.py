"""Converts the cells of a column to numbers, dates or levels, and settles those that read in two ways."""

from __future__ import annotations

import datetime
import functools
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge
from voisin.locale import Message, msg, plural
from voisin.table.cells import Cells, Positions
from voisin.table.column import HOURS, Cell, Column, ColumnType, Label, date_text, level_key, shown
from voisin.table.options import Reading
from voisin.table.types import parsing
from voisin.table.types.parsing import (
    CURRENCIES,
    NO_VALUE,
    Numeral,
    ParsedDate,
    first_reading,
    proven_readings,
)

# The cells at the top of a table that show its conventions. Each takes a Python step.
_CELLS_SAMPLED = 6_000

NUMBER = ColumnType("number")
DATE = ColumnType("date")
INFINITE = msg("is infinite. Give a finite number, or empty the cell.")

_MONTHS = 12
_OTHER = {".": ",", ",": "."}
# Lines that each hold a bare number, and a line whose mark cannot separate thousands.
_BARE = {mark: re.compile(rf"(?:-?[0-9]{{1,99}}+(?:[{mark}][0-9]{{1,99}}+)?+\n)++") for mark in _OTHER}
_DECIMAL = re.compile(r"^(?!-?[1-9][0-9]{0,2}[.,][0-9]{3}$).*[.,]", re.MULTILINE)

_CATEGORY, _CASED = ColumnType("category"), ColumnType("category", letter_case="kept")
# So many letters in both cases are an alphabet, and no slip of typing.
_ALPHABET = 10
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Conventions:
    """How a table writes numbers and dates as a whole, which settles a column that gives no clue.

    The parts of one table share this, so that each is read like the first.
    """

    def __init__(self, columns: Sequence[Cells], usual_mark: str = ".") -> None:
        # The decimal mark that goes with the delimiter: a comma between semicolons. A sheet has none.
        self.usual_mark = usual_mark
        # The order in which each column of dates has been read so far.
        self.orders: dict[str, str] = {}
        self._columns = columns
        self._found: dict[tuple[str, str], set[str]] = {}

    def top(self, cells: Cells) -> list[Cell]:
        return cells.listed(0, max(10, _CELLS_SAMPLED // len(self._columns)))

    def decimal_mark(self) -> str:
        return "".join(marks) if len(marks := self.proven(parsing.read_numeral, (".", ","))) == 1 else ""

    def likely_mark(self) -> str:
        return self.decimal_mark() or self.usual_mark

    def date_order(self) -> str:
        return "".join(orders) if len(orders := self.proven(parsing.read_date, ("dmy", "mdy"))) == 1 else ""

    def proven(self, read: Callable[[str], Any], names: tuple[str, str]) -> set[str]:
        """The ways of reading that the top of the table proves."""
        if names not in self._found:
            tops = ([read(cell) for cell in set(self.top(c)) if isinstance(cell, str)] for c in self._columns)
            cells = (cell for top in tops if 2 * top.count(None) <= len(top) for cell in top if cell)
            self._found[names] = proven_readings(cells, names)
        return self._found[names]


@dataclass(eq=False)
class RawColumn:
    """A column's cells as they were written, with what typing needs to know of their table."""

    name: str
    cells: Cells
    # The type to impose, as a model does on new rows. With None, it is inferred.
    known: ColumnType | None
    reading: Reading
    conventions: Conventions
    # Where a row is, for a message.
    place: Callable[[int], Message]
    # Whether a column of times is inferred to be numbers, and not levels.
    times: bool = True
    # What typing has to say, by the code of each notice.
    notices: dict[str, Message] = field(default_factory=dict)

    def last_year(self) -> int:
        return self.reading.last_year or (self.known.last_year if self.known else 0)

    def error(self, row: int, value: Cell, problem: Message) -> VoisinError:
        cell = {"column": self.name, "place": self.place(row), "value": shown(value)}
        return VoisinError(msg('Column "{column}", {place}: "{value}" {problem}', problem=problem, **cell))

    def part(self, rows: Positions) -> RawColumn:
        """Some of the rows, with no notices yet."""
        cells = self.cells.take(rows)
        return replace(self, cells=cells, place=lambda row: self.place(rows[row]), notices={})


class Spellings:
    """A column as its different cells, so that each is interpreted once however often it occurs.

    ``cells[codes[row]]`` is the cell of a row.
    """

    def __init__(self, raw: RawColumn) -> None:
        self.raw, self.name = raw, raw.name
        self.cells, self.codes = raw.cells.distinct()

    @functools.cached_property
    def counts(self) -> list[int]:
        return np.bincount(self.codes, minlength=len(self.cells)).tolist()

    def present(self, *, among_words: bool) -> list[int]:
        """The positions of the cells that are not missing."""
        reading = self.raw.reading
        words = parsing.missing_words(reading)
        # A number is spelled out only where the user has listed some as missing, since that is slow.
        spell = (lambda cell: str(cell).removesuffix(".0")) if reading.missing else lambda _: "value"
        texts = [c.strip() if isinstance(c, str) else "" if c is None else spell(c) for c in self.cells]
        absent = words.intersection(texts)
        if not among_words and not NO_VALUE.isdisjoint(map(str.lower, texts)):
            absent |= {text for text in texts if text.lower() in NO_VALUE}.difference(reading.not_missing)
        return [p for p, text in enumerate(texts) if text not in absent] if absent else [*range(len(texts))]

    def spread(
        self, present: Sequence[int], values: Any, *, among_words: bool = False
    ) -> NDArray[np.float64]:
        """Give each row the value of its cell, and say which words were taken as missing."""
        usual = ("",) if among_words else ("", parsing.R_MISSING)
        absent = np.delete(np.arange(len(self.cells)), present)
        if marked := [p for p in absent if str(self.cells[p] or "").strip() not in usual]:
            count = sum(self.counts[position] for position in marked)
            words = sorted({str(self.cells[position]).strip() for position in marked})
            self.raw.notices["missing-words"] = read_as_missing(self.name, count, words)
        return self.by_row(present, values)

    def by_row(self, positions: Sequence[int], values: Any) -> NDArray[np.float64]:
        by_cell = np.full(len(self.cells), np.nan)
        by_cell[positions] = values
        return by_cell[self.codes]

    def first(self, positions: Iterable[int]) -> dict[str, Any]:
        """The column, place and value of the first row that holds one of these cells, for a message."""
        row, cell = self._first(positions)
        return {"column": self.name, "place": self.raw.place(row), "value": shown(cell)}

    def error(self, positions: Iterable[int], problem: Message) -> VoisinError:
        return self.raw.error(*self._first(positions), problem)

    def _first(self, positions: Iterable[int]) -> tuple[int, Cell]:
        row = int(np.argmax(np.isin(self.codes, list(positions))))
        return row, self.cells[self.codes[row]]


def bare_column(spellings: Spellings, present: list[int]) -> Column | None:
    """What ``number_column`` would give, at a stroke, where the cells are bare and leave no doubt."""
    cells: list[Any] = [spellings.cells[position] for position in present]
    if set(map(type, cells)) != {str}:
        return None
    text = "\n".join(cells) + "\n"
    written = "," if "," in text else "." if "." in text else ""
    mark = spellings.raw.reading.decimal or written
    if not _BARE[mark or "."].fullmatch(text) or (written and not _DECIMAL.search(text)):
        return None
    if len(values := list(map(float, text.replace(",", ".").split()))) != len(cells):
        return None
    return Column(spellings.name, ColumnType("number", mark), spellings.spread(present, values))


def number_column(spellings: Spellings, numerals: dict[int, Numeral]) -> Column:
    if endless := [p for p, (point, comma, _) in numerals.items() if math.isinf(point) or math.isinf(comma)]:
        raise spellings.error(endless, INFINITE)
    unit = _unit(spellings, numerals)
    proven = proven_readings(numerals.values(), (".", ","))
    doubtful = _doubtful(numerals)
    mark = spellings.raw.reading.decimal or (next(iter(proven)) if len(proven) == 1 else "")
    if doubtful and not mark:
        mark = _decimal_mark(spellings, doubtful, proven)
    values = [first_reading(numeral, second=mark == ",") for numeral in numerals.values()]
    grouped = bool(mark) and any(_OTHER[mark] in text for text in _texts(spellings, numerals))
    column_type = ColumnType("number", mark, _OTHER[mark] if grouped and len(proven) < 2 else "", unit=unit)
    return Column(spellings.name, column_type, spellings.spread(list(numerals), values))


def date_column(spellings: Spellings, dates: dict[int, ParsedDate]) -> Column:
    order = _date_order(spellings, dates)
    _check_century(spellings, dates)
    _check_not_swapped(spellings, dates)
    values = spellings.spread(list(dates), [first_reading(d, second=order == "mdy") for d in dates.values()])
    column_type = ColumnType("date", date_order=order, last_year=spellings.raw.last_year())
    column = Column(spellings.name, column_type, values)
    if zoned := {p: date.offset for p, date in dates.items() if date.offset is not None}:
        column.offsets = spellings.by_row(list(zoned), list(zoned.values()))
    return column


def category_column(spellings: Spellings) -> Column:
    known = spellings.raw.known
    present = spellings.present(among_words=True)
    labels = _labels([spellings.cells[position] for position in present])
    if labels and isinstance(labels[0], float) and math.inf in map(abs, labels):
        raise spellings.error(itertools.compress(present, map(math.isinf, labels)), INFINITE)
    keep_case = spellings.raw.reading.keep_case or bool(known and known.letter_case)
    if len(labels) > 1 and isinstance(labels[0], str):
        keys = [level_key(label) for label in labels]
        if len(set(keys)) < len(keys):
            keep_case = keep_case or _case_has_meaning(spellings, labels)
            keys = [" ".join(label.split()) for label in labels] if keep_case else keys
            labels = _merge(spellings, present, labels, keys)
    levels = sorted(set(labels))
    number = {level: position for position, level in enumerate(levels)}
    values = spellings.spread(present, [number[label] for label in labels], among_words=True)
    return Column(spellings.name, _CASED if keep_case else _CATEGORY, values, tuple(levels))


def single_level(raw: RawColumn, known: ColumnType, cell: str) -> Column | None:
    """The category of one row, unless its cell is a word for a missing one."""
    if cell.strip() in parsing.missing_words(raw.reading):
        return None
    kind = _CASED if raw.reading.keep_case or known.letter_case else _CATEGORY
    return Column(raw.name, kind, np.zeros(1), tuple(_labels([cell])))


def read_as_missing(column: str, count: int, words: list[str]) -> Message:
    return plural(
        'In column "{column}", {n} cell was read as missing: {words}.',
        'In column "{column}", {n} cells were read as missing: {words}.',
        count,
        column=column,
        words=abridge(words),
    )


def rows_by_unit(spellings: Spellings, numerals: dict[int, Numeral]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for position, numeral in numerals.items():
        totals[numeral.unit] += spellings.counts[position]
    return dict(sorted(totals.items()))


def _doubtful(cells: Mapping[int, Numeral | ParsedDate]) -> list[int]:
    return [position for position, cell in cells.items() if abs(cell[0] - cell[1]) > 0]


def _texts(spellings: Spellings, positions: Any) -> list[str]:
    return [cell for position in positions if isinstance(cell := spellings.cells[position], str)]


def _decimal_mark(spellings: Spellings, doubtful: list[int], proven: set[str]) -> str:
    """The decimal mark of a column whose own cells do not show it, such as one of 1,234 and 12,500."""
    conventions, known = spellings.raw.conventions, spellings.raw.known
    marks = {mark for text in _texts(spellings, doubtful) for mark in ".," if mark in text}
    mark = ""
    if len(marks) == 1 and not proven:
        (written,) = marks
        mark = conventions.decimal_mark()
        if written == conventions.usual_mark:
            # The delimiter says one thing. If other columns say the opposite, nothing is sure.
            mark = written if mark in ("", written) else ""
        if not mark and known and written in (known.decimal, known.thousands):
            mark = known.decimal
        if mark == written:
            return mark
    if not mark:
        problem = msg(
            "has a mark that may separate decimals or thousands. "
            "Name the decimal mark with --decimal point or --decimal comma.",
            answers=[{"decimal": "comma"}, {"decimal": "point"}],
        )
        raise spellings.error(doubtful, problem)
    spellings.raw.notices["thousands-mark"] = msg(
        'In column "{column}", the mark in "{value}" was taken to separate thousands. '
        "If it is the decimal mark, say so with --decimal.",
        **spellings.first(doubtful),
    )
    return mark


def _date_order(spellings: Spellings, dates: dict[int, ParsedDate]) -> str:
    """Empty if no cell depends on it."""
    raw = spellings.raw
    proven = proven_readings(dates.values(), ("dmy", "mdy"))
    order = raw.reading.date_order or raw.conventions.orders.get(spellings.name, "")
    if not order and proven:
        counts = spellings.counts
        lead = sum(counts[p] * (math.isnan(date.mdy) - math.isnan(date.dmy)) for p, date in dates.items())
        order = "dmy" if lead >= 0 else "mdy"
    if proven - {order}:
        problem = msg(
            "is not a date in the order {order}, which this column is read in. "
            "Correct the cell, or give the order with --date-order.",
            order=order,
        )
        raise spellings.error((p for p, date in dates.items() if math.isnan(getattr(date, order))), problem)
    if not order and (doubtful := _doubtful(dates)):
        order = raw.conventions.date_order() or (raw.known.date_order if raw.known else "")
        if not order:
            problem = msg(
                "may start with the day or with the month. Say which with --date-order dmy or mdy.",
                answers=[{"date_order": "dmy"}, {"date_order": "mdy"}],
            )
            raise spellings.error(doubtful, problem)
    if order:
        raw.conventions.orders[spellings.name] = order
    return order


def _check_century(spellings: Spellings, dates: dict[int, ParsedDate]) -> None:
    """Two-digit years go round in a circle, which should be cut where they leave their widest gap."""
    years = ((p, date.short_year) for p, date in dates.items() if date.short_year is not None)
    ages = {(parsing.LAST_YEAR - year) % 100: p for p, year in years}
    gaps = np.diff(ordered := sorted(ages))
    if (
        not (spellings.raw.known or spellings.raw.last_year())
        and gaps.size
        and gaps.max() >= 100 - gaps.sum()
    ):
        problem = msg(
            "may be in either century, since the two-digit years lie on both sides of 30. "
            "Give the latest possible year with --last-year, such as --last-year 2019.",
            answers=[{"last_year": year} for year in (1999, 2019, 2099)],
        )
        raise spellings.error([ages[ordered[0]]], problem)


def _check_not_swapped(spellings: Spellings, dates: dict[int, ParsedDate]) -> None:
    """An American Excel takes 02/01/2023 for the first of February, and leaves 13/01/2023 as text."""
    true = {p: cell for p in dates if isinstance(cell := spellings.cells[p], datetime.date)}
    texts = {p: date for p, date in dates.items() if p not in true}
    swapped = [p for p, date in true.items() if date.day != date.month]
    early = all(date.day <= _MONTHS for date in true.values())
    if swapped and early and texts and all(math.isnan(date.dmy + date.mdy) for date in texts.values()):
        raise VoisinError(
            msg(
                'Column "{column}" mixes dates with texts such as "{text}". No date has a day over 12 and '
                "every text has one, so a spreadsheet has probably swapped the day and the month of the "
                'dates, as in {place}: "{value}". Give voisin the original CSV file. If the dates are right, '
                "type the texts again as dates.",
                text=spellings.first(texts)["value"],
                **spellings.first(swapped),
            )
        )


def _unit(spellings: Spellings, numerals: dict[int, Numeral]) -> str:
    """The one unit of a column. Only a currency or a zero may go without it."""
    units = {numeral.unit for numeral in numerals.values() if numeral.unit or numeral.point}
    if units <= {""}:
        return ""
    totals = {unit: rows for unit, rows in rows_by_unit(spellings, numerals).items() if unit in units}
    if units <= {"", *CURRENCIES}:
        totals.pop("", None)
    known = spellings.raw.known
    unit = known.unit if known and known.unit else max(totals, key=totals.__getitem__)
    if odd := [p for p, numeral in numerals.items() if numeral.unit != unit and numeral.unit in totals]:
        problem = msg("is not in the same unit as the rest of the column. Write every cell in one unit.")
        raise spellings.error(odd, problem)
    cell = {"column": spellings.name}
    message = msg('Column "{column}" was read as numbers, without the unit "{unit}".', unit=unit, **cell)
    if unit == "%":
        message = msg('Column "{column}" holds percentages, which were read as shares: 50% is 0.5.', **cell)
    elif unit == HOURS:
        message = msg('Column "{column}" holds times, which were read as hours: 8:30 is 8.5.', **cell)
    spellings.raw.notices["unit-removed"] = message
    return unit


def _labels(cells: list[Any]) -> list[Any]:
    """Labels of one type, so that they can be sorted."""
    kinds = set(map(type, cells))
    if kinds <= {int} or kinds == {float} or kinds == {bool}:
        return cells
    if kinds == {int, float}:
        return [float(cell) for cell in cells]
    texts = [_text(cell) for cell in cells]
    return [int(text) for text in texts] if all(map(_INTEGER.fullmatch, texts)) else texts


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    return str(cell) if cell is None or isinstance(cell, int | float) else date_text(parsing.days_of(cell))


def _case_has_meaning(spellings: Spellings, labels: list[str]) -> bool:
    """Genotypes (AA, Aa, aa), or an alphabet in both cases: merging those would destroy the column."""
    known = set(labels)
    letters = [label for label in known if len(label) == 1 and label.isupper()]
    pairs = sum(letter.lower() in known for letter in letters)
    genes = [text[0] for text in known if len(text) == 2 and text[0].isupper() and text[1] == text[0].lower()]
    if pairs < _ALPHABET and not any(2 * gene in known or 2 * gene.lower() in known for gene in genes):
        return False
    spellings.raw.notices["case-kept"] = msg(
        'In column "{column}", letter case tells levels apart, and was kept.', column=spellings.name
    )
    return True


def _merge(spellings: Spellings, present: list[int], labels: list[str], keys: list[str]) -> list[Label]:
    """Replace each label by the commonest spelling that has its key."""
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for position, key, label in zip(present, keys, labels, strict=True):
        groups[key][label] += spellings.counts[position]
    chosen = {key: max(sorted(group), key=group.__getitem__) for key, group in groups.items()}
    if merged := sorted((a, chosen[key]) for key, group in groups.items() for a in group if a != chosen[key]):
        pairs = [msg('"{written}" as "{level}"', written=shown(a), level=shown(b)) for a, b in merged[:6]]
        spellings.raw.notices["levels-merged"] = msg(
            'In column "{column}", spellings of one level were merged, reading {pairs}. '
            "If they differ, use --keep-case.",
            column=spellings.name,
            pairs=abridge(pairs, 5),
        )
    return _labels([chosen[key] for key in keys])
