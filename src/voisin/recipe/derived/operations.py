"""All that an expression can compute. Every operation works row by row.

Cells are floats, with NaN for a missing one: a number, 0 or 1 for a condition, days for a date, and a
position among its levels for a text. So NumPy does the arithmetic, and a text is worked on once a level.
"""

from __future__ import annotations

import fnmatch
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.recipe.dates import DATE_PARTS, FIRST_DAY, LAST_DAY
from voisin.recipe.inputs import Floats, shifted, to_the_millisecond
from voisin.table.column import date_text, level_key, shown
from voisin.table.labels import factorise
from voisin.table.types.parsing import read_date

# The kinds of value. Two that differ are brought to the earlier one.
KINDS = DATE, TEXT, NUMBER, TRUTH, NULL = "date", "category", "number", "truth", "null"
_NAMES = {NUMBER: msg("a number"), TRUTH: msg("a condition"), TEXT: msg("a text"), DATE: msg("a date")}
_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}
_AS_TEXT = {
    NUMBER: lambda number: repr(number).removesuffix(".0"),
    TRUTH: lambda truth: "true" if truth else "false",
    DATE: date_text,
}


@dataclass(frozen=True, eq=False)
class Value:
    # One for each row, or one for them all.
    cells: Floats
    kind: str
    levels: tuple[str, ...] = ()
    # The name of a column, or the text between quotes.
    column: str | None = None
    literal: str | None = None
    # Whether letter case tells its levels apart.
    cased: bool = False
    # A date is in local time. These are its hours east of UTC, or NaN for no zone.
    offsets: Any = np.nan

    @classmethod
    def constant(cls, value: float | str, kind: str) -> Value:
        if isinstance(value, str):
            return cls(np.zeros(1), TEXT, (value,), literal=value)
        return cls(np.array([value], np.float64), kind)


class Operation(NamedTuple):
    # It takes arrays, unless it takes or gives a text. Its last arguments may have defaults.
    function: Callable[..., Any]
    takes: tuple[str, ...]
    gives: str


def _rounded(numbers: Floats, digits: Any = 0) -> Any:
    unit = np.float_power(10, digits)
    return np.rint(numbers * unit) / unit


def _between(later: Floats, earlier: Floats) -> Floats:
    return to_the_millisecond(later - earlier)


def _substring(text: str, start: float, length: float = 1e18) -> str:
    return text[max(int(start) - 1, 0) : max(int(start) - 1 + int(length), 0)]


def _part(text: str, mark: str, number: float) -> str:
    """Counted from 1, or from -1 at the end."""
    parts, n = text.split(mark) if mark else list(text), int(number)
    return parts[n - (n > 0)] if 0 < abs(n) <= len(parts) else ""


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


_OF_A_NUMBER = "abs ceil floor trunc sign sqrt cbrt exp log2 log10 log1p sin cos tan radians degrees"
_OF_A_TEXT: dict[str, Any] = {"lower": str.lower, "upper": str.upper, "trim": str.strip}
_OF_A_TEXT |= {"ltrim": str.lstrip, "rtrim": str.rstrip}
_ONE, _TWO = (NUMBER,), (NUMBER, NUMBER)

FUNCTIONS = {
    **{name: Operation(getattr(np, name), _ONE, NUMBER) for name in _OF_A_NUMBER.split()},
    **{f"a{name}": Operation(getattr(np, f"arc{name}"), _ONE, NUMBER) for name in ("sin", "cos", "tan")},
    **{name: Operation(part, (DATE,), NUMBER) for name, part in DATE_PARTS.items()},
    **{name: Operation(method, (TEXT,), TEXT) for name, method in _OF_A_TEXT.items()},
    "pi": Operation(lambda: [np.pi], (), NUMBER),
    "ln": Operation(np.log, _ONE, NUMBER),
    "log": Operation(lambda x, base: np.log(x) / np.log(base), _TWO, NUMBER),
    "power": Operation(np.float_power, _TWO, NUMBER),
    "atan2": Operation(np.arctan2, _TWO, NUMBER),
    "div": Operation(lambda a, b: np.floor(a / b), _TWO, NUMBER),
    "mod": Operation(np.mod, _TWO, NUMBER),
    "round": Operation(_rounded, _TWO, NUMBER),
    "length": Operation(len, (TEXT,), NUMBER),
    "strpos": Operation(lambda text, part: text.find(part) + 1, (TEXT, TEXT), NUMBER),
    "starts_with": Operation(str.startswith, (TEXT, TEXT), TRUTH),
    "ends_with": Operation(str.endswith, (TEXT, TEXT), TRUTH),
    "left": Operation(lambda text, n: text[: int(n)], (TEXT, NUMBER), TEXT),
    "right": Operation(lambda text, n: text[-int(n) :] if int(n) else "", (TEXT, NUMBER), TEXT),
    "substr": Operation(_substring, (TEXT, NUMBER, NUMBER), TEXT),
    "split_part": Operation(_part, (TEXT, TEXT, NUMBER), TEXT),
}
OPERATORS = {
    "+": Operation(np.add, _TWO, NUMBER),
    "-": Operation(np.subtract, _TWO, NUMBER),
    "*": Operation(np.multiply, _TWO, NUMBER),
    "/": Operation(np.divide, _TWO, NUMBER),
    "//": FUNCTIONS["div"],
    "%": FUNCTIONS["mod"],
    "^": FUNCTIONS["power"],
    "||": Operation(operator.concat, (TEXT, TEXT), TEXT),
}
COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARISONS |= {">": operator.gt, ">=": operator.ge}
NOT, READ_NUMBER = Operation(np.logical_not, (TRUTH,), TRUTH), Operation(_number, (TEXT,), NUMBER)


class Calculator:
    """Does operations on the rows of one table, with a limit on the characters that they write together."""

    def __init__(self, allowance: int) -> None:
        self.allowance, self.floored = allowance, True
        # The rows where an operation had no answer, as 1 / 0 has none.
        self.undefined: Any = False

    def call(self, operation: Operation, *values: Value) -> Value:
        """The result is missing wherever an argument is."""
        (function, takes, gives), levels = operation, tuple[str, ...]()
        function = np.fmod if function is np.mod and not self.floored else function
        given = list(map(self.converted, values, takes))
        with np.errstate(all="ignore"):
            if TEXT in (*takes, gives):
                cells, levels = self._by_level(operation, given)
            else:
                cells = np.asarray(function(*(value.cells for value in given)), np.float64)
            sound = (cells >= FIRST_DAY) & (cells < LAST_DAY) if gives == DATE else np.isfinite(cells)
        missing: Any = False
        for value in given:
            missing = missing | np.isnan(value.cells)
        self.undefined = self.undefined | ~(sound | missing)
        return Value(np.where(sound > missing, cells, np.nan), gives, levels)

    def operate(self, sign: str, left: Value, right: Value) -> Value:
        if sign in ("and", "or"):
            # One side may settle it, although the other is missing.
            a, b, settled = *(self.converted(one, TRUTH).cells for one in (left, right)), sign == "or"
            return Value(np.where((a == settled) | (b == settled), settled, a * b), TRUTH)
        dated = [value.kind == DATE or value.literal is not None for value in (left, right)]
        if sign == "-" and all(dated):
            return self.call(Operation(_between, (DATE, DATE), NUMBER), *self._on_one_clock(left, right))
        if sign == "+" and dated == [False, True]:
            return self.operate(sign, right, left)
        if sign in ("+", "-") and dated == [True, False]:
            left = self.converted(left, DATE)
            later = self.call(Operation(OPERATORS[sign].function, (DATE, NUMBER), DATE), left, right)
            return Value(to_the_millisecond(later.cells), DATE, offsets=left.offsets)
        return self.call(OPERATORS[sign], left, right)

    def compare(self, sign: str, left: Value, right: Value) -> Value:
        """Texts are equal if they spell one level, whatever their letter case and spaces."""
        test, kinds = COMPARISONS[sign], {left.kind, right.kind}
        if DATE in kinds:
            return self.call(Operation(test, (DATE, DATE), TRUTH), *self._on_one_clock(left, right))
        if TEXT not in kinds or sign not in ("=", "<>"):
            return self.call(Operation(test, _TWO, TRUTH), left, right)
        texts, numbers = [self.converted(value, TEXT) for value in (left, right)], dict[str, int]()
        key = str if left.cased or right.cased else level_key
        keys = (_looked_up(one, lambda level: numbers.setdefault(key(level), len(numbers))) for one in texts)
        return self.compare(sign, *(Value(cells, NUMBER) for cells in keys))

    def choose(self, rows: Any, then: Value, otherwise: Value) -> Value:
        kind = min(then.kind, otherwise.kind, key=KINDS.index)
        then, otherwise = self.converted(then, kind), self.converted(otherwise, kind)
        cells = np.where(rows, then.cells, otherwise.cells + len(then.levels))
        offsets = np.where(rows, then.offsets, otherwise.offsets) if kind == DATE else np.nan
        return Value(cells, kind, then.levels + otherwise.levels, offsets=offsets)

    def extreme(self, sign: str, first: Value, second: Value) -> Value:
        """The least or the greatest. As in R, it is missing if either is."""
        if min(first.kind, second.kind, key=KINDS.index) == TEXT:
            return self.call(Operation(min if sign == "<" else max, (TEXT, TEXT), TEXT), first, second)
        return self.choose(
            np.isnan(first.cells) | (self.compare(sign, first, second).cells == 1), first, second
        )

    def replace(self, text: Value, old: str, new: str) -> Value:
        def replaced(level: str) -> str:
            # Before it is written, since one cell may grow a thousandfold.
            self._spend(level.count(old) * len(new))
            return level.replace(old, new)

        return self.call(Operation(replaced, (TEXT,), TEXT), text) if old else text

    def like(self, text: Value, pattern: str, any_case: bool) -> Value:
        # Unlike a plain regular expression, that of fnmatch takes no longer for many wildcards.
        wildcards = re.sub(r"[*?\[]", r"[\g<0>]", pattern).replace("%", "*").replace("_", "?")
        match = re.compile(fnmatch.translate(wildcards), re.IGNORECASE * any_case).match
        return self.call(Operation(lambda level: bool(match(level)), (TEXT,), TRUTH), text)

    def converted(self, value: Value, kind: str) -> Value:
        """A condition is also 0 or 1, a column of yes and no is a condition, and anything can be a text."""
        if value.kind == kind:
            return value
        if value.kind == NULL or (value.kind, kind) == (TRUTH, NUMBER):
            return Value(value.cells, kind)
        if kind == TEXT:
            return self.call(Operation(_AS_TEXT[value.kind], (value.kind,), TEXT), value)
        if kind == DATE and (date := read_date(value.literal)) and date.dmy == date.mdy:
            offset = np.nan if date.offset is None else date.offset
            return Value(shifted(np.array([date.dmy]), offset), DATE, offsets=offset)
        if DATE not in (value.kind, kind):
            cells = value.cells
            if value.kind == TEXT:
                cells = _looked_up(value, lambda level: _TRUTHS.get(level_key(level), -1))
            if ((cells == 0) | (cells == 1) | np.isnan(cells)).all():
                return Value(cells, kind)
        name = value.column or value.literal
        raise VoisinError(
            msg(
                "{what} is {found}, where {wanted} is needed. A condition is written as Age > 18 or "
                "Sex = 'male', a date as '2024-01-31', and || joins texts.",
                what=msg("one part") if name is None else msg('"{name}"', name=shown(name)),
                found=_NAMES[value.kind],
                wanted=_NAMES[kind],
            )
        )

    def _on_one_clock(self, left: Value, right: Value) -> tuple[Value, Value]:
        left, right = self.converted(left, DATE), self.converted(right, DATE)
        return left, Value(shifted(right.cells, left.offsets - right.offsets), DATE)

    def _by_level(self, operation: Operation, given: list[Value]) -> tuple[Floats, tuple[str, ...]]:
        """The function is called once for each combination of cells that some row has."""
        table = np.array(np.broadcast_arrays(*(value.cells for value in given)))
        rows = np.flatnonzero(~np.isnan(table).any(axis=0))
        combination = np.zeros(len(rows), np.intp)
        for value, cells in zip(given, table, strict=True):
            if len(value.cells) > 1:
                codes = cells[rows].astype(np.intp) if value.kind == TEXT else factorise(cells[rows])[1]
                combination = np.unique(
                    combination * (codes.max(initial=0) + 1) + codes, return_inverse=True
                )[1]
        examples = np.empty(combination.max(initial=-1) + 1, np.intp)
        examples[combination] = rows
        arguments = []
        for value, cells in zip(given, table[:, examples], strict=True):
            if value.kind == TEXT:
                cells = np.array(value.levels, object)[cells.astype(np.intp)]
                # No result is much longer than its arguments together.
                self._spend(sum(map(len, cells)) if operation.gives == TEXT else 0)
            arguments.append(cells.tolist())
        results: Any = list(map(operation.function, *arguments))
        levels, results = factorise(results) if operation.gives == TEXT else ((), results)
        cells = np.full(table.shape[1], np.nan)
        cells[rows] = np.array(results, np.float64)[combination]
        return cells, tuple(levels)

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise VoisinError(msg("it would write far more text than the table holds. Join fewer texts."))


def _looked_up(text: Value, number: Callable[[str], float]) -> Floats:
    return np.array([*map(number, text.levels), np.nan])[
        np.fmin(text.cells, len(text.levels)).astype(np.intp)
    ]
