"""All that an expression can compute. Each operation is a fixed piece of polars' SQL on the columns a, b, c.

Every one of them works row by row. The user's text is never given to polars, so nothing else can be asked.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.column import level_key, shown
from voisin.table.types.parsing import read_date

# Numbers and dates (in days) are Float64, so that 7 / 2 is 3.5 and nothing overflows. "" is a bare NULL.
Kind = Literal["number", "truth", "text", "date", ""]
NUMBER: Kind = "number"
TRUTH: Kind = "truth"
TEXT: Kind = "text"
DATE: Kind = "date"

DTYPES = {NUMBER: pl.Float64, TRUTH: pl.Boolean, TEXT: pl.String, DATE: pl.Float64, "": pl.Null}
_NAMES = {NUMBER: msg("a number"), TRUTH: msg("a condition"), TEXT: msg("a text"), DATE: msg("a date")}
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
# The years 1 to 9999, in days since 1970.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_MICROSECONDS = 86_400e6

_OF_A_NUMBER = "abs ceil floor trunc sign sqrt cbrt exp ln log2 log10 log1p sin cos tan asin acos atan"
_DATE_PARTS = "year quarter month week day doy dow isodow hour minute"

# For each name, its forms: the SQL, the kinds of the arguments and that of the result.
Form = tuple[str, tuple[Kind, ...], Kind]
FUNCTIONS: dict[str, list[Form]] = {
    **{name: [(f"{name}(a)", (NUMBER,), NUMBER)] for name in f"{_OF_A_NUMBER} radians degrees".split()},
    **{name: [(f"date_part('{name}', a)", (DATE,), NUMBER)] for name in _DATE_PARTS.split()},
    **{name: [(f"{name}(a, b)", (NUMBER, NUMBER), NUMBER)] for name in ("power", "mod", "atan2")},
    **{name: [(f"{name}(a)", (TEXT,), TEXT)] for name in ("lower", "upper", "trim", "ltrim", "rtrim")},
    **{name: [(f"{name}(a, b)", (TEXT, TEXT), TRUTH)] for name in ("starts_with", "ends_with")},
    **{name: [(f"{name}(a, CAST(b AS INT))", (TEXT, NUMBER), TEXT)] for name in ("left", "right")},
    "pi": [("pi()", (), NUMBER)],
    "div": [("floor(a / b)", (NUMBER, NUMBER), NUMBER)],
    "log": [("log(a, b)", (NUMBER, NUMBER), NUMBER)],
    "round": [
        ("round(a)", (NUMBER,), NUMBER),
        ("round(a * power(1e1, b)) / power(1e1, b)", (NUMBER, NUMBER), NUMBER),
    ],
    "length": [("length(a)", (TEXT,), NUMBER)],
    "strpos": [("strpos(a, b)", (TEXT, TEXT), NUMBER)],
    "substr": [
        ("substr(a, CAST(b AS INT))", (TEXT, NUMBER), TEXT),
        ("substr(a, CAST(b AS INT), CAST(c AS INT))", (TEXT, NUMBER, NUMBER), TEXT),
    ],
    "split_part": [("split_part(a, b, CAST(c AS INT))", (TEXT, TEXT, NUMBER), TEXT)],
}
OPERATORS: dict[str, list[Form]] = {
    "+": [
        ("a + b", (DATE, NUMBER), DATE),
        ("a + b", (NUMBER, DATE), DATE),
        ("a + b", (NUMBER, NUMBER), NUMBER),
    ],
    "-": [
        ("a - b", (DATE, NUMBER), DATE),
        ("a - b", (DATE, DATE), NUMBER),
        ("a - b", (NUMBER, NUMBER), NUMBER),
    ],
    **{sign: [(f"a {sign} b", (NUMBER, NUMBER), NUMBER)] for sign in "*/%"},
    **{word: [(f"a {word} b", (TRUTH, TRUTH), TRUTH)] for word in ("and", "or")},
    "//": FUNCTIONS["div"],
    "^": FUNCTIONS["power"],
    "||": [("a || b", (TEXT, TEXT), TEXT)],
}


@dataclass(frozen=True, eq=False)
class Value:
    """One cell for each row."""

    cells: pl.Series
    kind: Kind
    # The name of a column, or the text between quotes.
    column: str | None = None
    literal: str | None = None
    # Whether letter case tells its levels apart.
    cased: bool = False

    @property
    def size(self) -> int:
        """The bytes of its text."""
        return int(self.cells.str.len_bytes().cast(pl.Int64).sum()) if self.kind == TEXT else 0


class Calculator:
    """Does operations on the rows of one table, with a limit on the text that they write together."""

    def __init__(self, rows: int, allowance: int) -> None:
        self.rows, self.allowance = rows, allowance
        # The rows where an operation had no answer, as 1 / 0 has none.
        self.undefined = np.zeros(rows, bool)

    def constant(self, value: str | float | None, kind: Kind) -> Value:
        if isinstance(value, str):
            self.check_size(len(value.encode()) * self.rows)
        cells = pl.Series([value], dtype=DTYPES[kind]).new_from_index(0, self.rows)
        return Value(cells, kind, literal=value if isinstance(value, str) else None)

    def run(self, sql: str, kind: Kind, *values: Value) -> Value:
        frame = pl.DataFrame(
            dict(zip("abc", [v.cells for v in values] or [pl.Series(self.undefined)], strict=False))
        )
        cells = frame.with_columns(_parsed(sql, kind)).get_column("result")
        if kind in (NUMBER, DATE):
            # polars would take NaN to be above every number.
            found = cells.to_numpy()
            sound = (found >= _FIRST_DAY) & (found <= _LAST_DAY) if kind == DATE else np.isfinite(found)
            if np.count_nonzero(sound) + cells.null_count() < self.rows:
                self.undefined |= ~sound & cells.is_not_null().to_numpy()
                cells = pl.Series(np.where(sound, found, np.nan), nan_to_null=True)
        return Value(cells, kind)

    def call(self, forms: list[Form], *values: Value) -> Value:
        """By the first form that takes dates where there are dates, or else by the last."""
        dated = [value.kind == DATE or (value.literal is not None and len(forms) > 1) for value in values]
        fitting = (form for form in forms if [kind == DATE for kind in form[1]] == dated)
        sql, kinds, result = next(fitting, forms[-1])
        given = list(map(self.converted, values, kinds))
        if sql.startswith("date_part"):
            given = [replace(given[0], cells=moments(given[0].cells))]
        if result == TEXT:
            self.spend(sum(value.size for value in given))
        return self.run(sql, result, *given)

    def replace(self, text: Value, old: str, new: str) -> Value:
        text = self.converted(text, TEXT)
        self.spend(text.size * (1 + len(new.encode()) // len(old.encode())))
        return Value(text.cells.str.replace_all(old, new, literal=True), TEXT)

    def like(self, text: Value, pattern: str, any_case: bool) -> Value:
        parts = (".*" if one == "%" else "." if one == "_" else pl.escape_regex(one) for one in pattern)
        found = self.converted(text, TEXT).cells.str.contains(f"(?s{'i' * any_case})^{''.join(parts)}$")
        return Value(found, TRUTH)

    def compare(self, sign: str, left: Value, right: Value) -> Value:
        """Texts are equal if they spell one level, whatever their letter case and spaces."""
        kinds = {left.kind, right.kind}
        if sign in ("=", "<>") and TEXT in kinds and DATE not in kinds:
            pair = [self.converted(value, TEXT) for value in (left, right)]
            pair = pair if left.cased or right.cased else list(map(keys, pair))
        else:
            pair = [self.converted(value, DATE if DATE in kinds else NUMBER) for value in (left, right)]
        return self.run(f"a {sign} b", TRUTH, *pair)

    def choose(self, condition: Value, then: Value, otherwise: Value) -> Value:
        """``otherwise`` wherever the condition is false or missing."""
        then, otherwise = self.alike(then, otherwise)
        return self.run("CASE WHEN a THEN b ELSE c END", then.kind, condition, then, otherwise)

    def alike(self, first: Value, second: Value) -> tuple[Value, Value]:
        kind = next(kind for kind in (DATE, TEXT, NUMBER, TRUTH, "") if kind in (first.kind, second.kind))
        return self.converted(first, kind), self.converted(second, kind)

    def converted(self, value: Value, kind: Kind) -> Value:
        """A condition is also 0 or 1, a column of yes and no is a condition, and anything can be a text."""
        if value.kind == kind:
            return value
        if not value.kind or (value.kind == TRUTH and kind != DATE):
            return Value(value.cells.cast(DTYPES[kind]), kind)
        if kind == TEXT:
            written = (moments(value.cells) if value.kind == DATE else value.cells).cast(pl.String)
            return Value(written.str.replace(r"(\.0| 00:00:00\.0+)$", ""), TEXT)
        if kind == DATE and (date := read_date(value.literal)) and date.dmy == date.mdy:
            return self.constant(date.dmy, DATE)
        if (value.kind, kind) == (NUMBER, TRUTH) and ((value.cells == 0) | (value.cells == 1)).all():
            return Value(value.cells == 1, TRUTH)
        if value.kind == TEXT and kind != DATE:
            spelled = keys(value).cells
            truths = spelled.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
            if truths.null_count() == spelled.null_count():
                return Value(truths.cast(DTYPES[kind]), kind)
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

    def spend(self, size: int) -> None:
        """Called before the text is written."""
        self.check_size(size)
        self.allowance -= size

    def check_size(self, size: int) -> None:
        """One long text on every row takes no room, until an operation makes a passing copy of it."""
        if size > self.allowance:
            raise VoisinError(msg("it would write far more text than the table holds. Join fewer texts."))


def keys(text: Value) -> Value:
    levels = text.cells.drop_nulls().unique().to_list()
    spelled = text.cells.replace(levels, list(map(level_key, levels))) if levels else text.cells
    return Value(spelled, TEXT)


def moments(days: pl.Series) -> pl.Series:
    return (days * _MICROSECONDS).round().cast(pl.Int64).cast(pl.Datetime("us"))


@functools.cache
def _parsed(sql: str, kind: Kind) -> pl.Expr:
    return pl.sql_expr(sql).cast(DTYPES[kind]).alias("result")
