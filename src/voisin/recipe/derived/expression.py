"""Reads an SQL expression from left to right, and computes each part as soon as it is whole.

What this grammar and the tables of operations.py do not list is refused. So an expression sees only its own
row, and reaches no file, clock or random number, wherever it comes from.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import Message, msg
from voisin.recipe.derived.operations import (
    DATE,
    FUNCTIONS,
    NUMBER,
    OPERATORS,
    TEXT,
    TRUTH,
    Calculator,
    Value,
    keys,
)
from voisin.table.column import level_key, shown

LONGEST, DEEPEST = 2_000, 40

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    |'(?P<text>(?:[^']|'')*)'|"(?P<name>(?:[^"]|"")+)"|`(?P<ticked>[^`]+)`
    |(?P<word>\w[\w.°]*)|(?P<sign><=|>=|<>|!=|==|\|\||//|\*\*|::|--|\S))""",
    re.VERBOSE,
)
_SPELLINGS = {"==": "=", "!=": "<>", "**": "^", "pow": "power", "ceiling": "ceil", "substring": "substr"}
_SPELLINGS |= {"ifnull": "coalesce", "char_length": "length", "ifelse": "if", "try_cast": "cast"}

# How tightly each operator holds its operands.
_OR, _AND, _NOT, _COMPARISON, _JOIN, _SUM, _PRODUCT, _SIGN, _POWER, _CAST = range(1, 11)
_PRECEDENCE = {"or": _OR, "and": _AND, "||": _JOIN, "+": _SUM, "-": _SUM, "^": _POWER, "::": _CAST}
_PRECEDENCE |= dict.fromkeys(("*", "/", "//", "%"), _PRODUCT)
_PRECEDENCE |= dict.fromkeys(("=", "<>", "<", "<=", ">", ">="), _COMPARISON)
_PRECEDENCE |= dict.fromkeys(("is", "not", "in", "between", "like", "ilike"), _COMPARISON)

_TYPES = dict.fromkeys(("int", "integer", "bigint", "smallint", "double", "float", "real", "numeric"), NUMBER)
_TYPES |= {"text": TEXT, "varchar": TEXT, "string": TEXT, "boolean": TRUTH, "bool": TRUTH, "date": DATE}
# These take any number of arguments. As in R, one that is missing makes the least or the greatest missing.
_FOLDED = {
    "coalesce": "coalesce(a, b)",
    "least": "CASE WHEN a <= b THEN a WHEN a > b THEN b END",
    "greatest": "CASE WHEN a >= b THEN a WHEN a < b THEN b END",
    "concat": "a || b",
}
_SPECIAL = ("if", "nullif", "replace", "cast", "extract", "date_part")
_OF_MANY_ROWS = {"avg", "mean", "median", "sum", "count", "min", "max", "std", "stddev", "sd", "var", "lag"}
_OF_MANY_ROWS |= {"lead", "rank", "row_number", "first", "last", "random", "rand", "now", "today"}


class _Token(NamedTuple):
    kind: str
    text: str

    @property
    def key(self) -> str:
        """A keyword, a function or a sign in one spelling. Nothing, for what stands between quotes."""
        key = self.text.lower() if self.kind in ("word", "sign") else ""
        return _SPELLINGS.get(key, key)


_END = _Token("end", "")


def compute(
    expression: str, column: Callable[[str], Value], calculator: Calculator, doubts: list[Message] | None
) -> Value:
    """``column`` gives the cells that a name stands for. Likely slips are added to ``doubts``."""
    if len(expression) > LONGEST:
        raise VoisinError(
            msg("it has more than {limit} characters. Derive it in several steps.", limit=LONGEST)
        )
    reader = _Reader(expression, column, calculator, doubts)
    try:
        value = reader.expression()
    except pl.exceptions.PolarsError as error:
        raise VoisinError(msg("it cannot be computed ({reason}).", reason=shown(str(error)))) from None
    if reader.next is not _END:
        raise reader.unexpected()
    return value


class _Reader:
    def __init__(
        self, text: str, column: Callable[[str], Value], calculator: Calculator, doubts: list[Message] | None
    ) -> None:
        matches = _TOKEN.finditer(unicodedata.normalize("NFC", text).rstrip())
        self.tokens = [*(_Token(str(m.lastgroup), m[str(m.lastgroup)]) for m in matches), _END]
        self.position = self.depth = 0
        self.column, self.calculator, self.doubts = column, calculator, doubts

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self) -> _Token:
        if self.next is _END:
            raise self.unexpected()
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, key: str) -> bool:
        return self.next.key == key and bool(self.take())

    def expect(self, key: str) -> None:
        if self.next is _END:
            raise VoisinError(msg('it lacks a "{word}".', word=key.upper()))
        if not self.accept(key):
            raise self.unexpected()

    def unexpected(self) -> VoisinError:
        if self.next is _END:
            return VoisinError(msg("it ends too soon."))
        return VoisinError(
            msg(
                '"{word}" is not expected there. Put a name with spaces in double quotes, and a text in '
                "single quotes. Write decimals with a point, and combine conditions with AND, OR and NOT.",
                word=shown(self.next.text),
            )
        )

    def expression(self, above: int = 0) -> Value:
        """As far as the first operator that holds no more tightly than ``above``."""
        self.depth += 1
        if self.depth > DEEPEST:
            raise VoisinError(
                msg("it is nested more than {limit} deep. Derive it in several steps.", limit=DEEPEST)
            )
        value, compared = self.operand(), False
        while (precedence := _PRECEDENCE.get(self.next.key, 0)) > above:
            if precedence == _COMPARISON and compared and self.next.key != "is":
                raise VoisinError(msg("comparisons cannot be chained. Write 1 < x AND x < 5."))
            key, compared = self.take().key, precedence == _COMPARISON
            if compared:
                value = self.comparison(key, value)
            elif key == "::":
                value = self.cast(value)
            else:
                # 2^3^2 is 2^(3^2).
                value = self.operate(key, value, self.expression(precedence - (key == "^")))
        self.depth -= 1
        return value

    def operate(self, key: str, left: Value, right: Value) -> Value:
        return self.calculator.call(OPERATORS[key], left, right)

    def negated(self, value: Value) -> Value:
        return self.calculator.call([("NOT a", (TRUTH,), TRUTH)], value)

    def operand(self) -> Value:
        calculator, token = self.calculator, self.take()
        if token.kind == "number" and math.isfinite(float(token.text)):
            return calculator.constant(float(token.text), NUMBER)
        if token.kind == "text":
            return calculator.constant(token.text.replace("''", "'"), TEXT)
        if token.kind in ("name", "ticked"):
            return self.column(token.text.replace('""', '"'))
        match token.key:
            case "(":
                value = self.expression()
                self.expect(")")
                return value
            case "-" | "+":
                return calculator.call([(f"0 {token.key} a", (NUMBER,), NUMBER)], self.expression(_SIGN))
            case "not":
                return self.negated(self.expression(_NOT))
            case "case":
                return self.case()
            case "null":
                return calculator.constant(None, "")
            case "true" | "false":
                return calculator.constant(token.key == "true", TRUTH)
            case "date" if self.next.kind == "text":
                return calculator.converted(self.operand(), DATE)
        if token.kind == "word" and self.accept("("):
            value = self.function(token.key)
            self.expect(")")
            return value
        if token.kind != "word" or token.key == "select":
            self.position -= 1
            raise self.unexpected()
        return self.column(token.text)

    def comparison(self, key: str, left: Value) -> Value:
        if key == "not" and self.next.key in ("in", "between", "like", "ilike"):
            return self.negated(self.comparison(self.take().key, left))
        if key == "is":
            test = "a IS NOT NULL" if self.accept("not") else "a IS NULL"
            self.expect("null")
            return self.calculator.run(test, TRUTH, left)
        if key == "in":
            self.expect("(")
            found = self.compare("=", left, self.expression())
            while self.accept(","):
                found = self.operate("or", found, self.compare("=", left, self.expression()))
            self.expect(")")
            return found
        if key == "between":
            above = self.compare(">=", left, self.expression(_COMPARISON))
            self.expect("and")
            return self.operate("and", above, self.compare("<=", left, self.expression(_COMPARISON)))
        if key in ("like", "ilike"):
            return self.calculator.like(left, self.literal(), any_case=key == "ilike")
        if key == "not":
            raise self.unexpected()
        return self.compare(key, left, self.expression(_COMPARISON))

    def compare(self, sign: str, left: Value, right: Value) -> Value:
        if right.kind == "":
            raise VoisinError(msg("nothing equals NULL. To find missing cells, write IS NULL."))
        result = self.calculator.compare(sign, left, right)
        of_levels = left.kind == TEXT and left.column and not right.column and right.cells.n_unique() == 1
        if self.doubts is not None and of_levels:
            level = self.calculator.converted(right, TEXT).cells[0]
            if not (keys(left).cells == level_key(level)).any():
                self.doubts.append(
                    no_such_level(str(left.column), level, left.cells.unique().sort().to_list())
                )
        return result

    def case(self) -> Value:
        """ELSE is for the rows where every condition is false, and not for those where one is missing."""
        calculator = self.calculator
        subject = None if self.next.key == "when" else self.expression()
        result, met = calculator.constant(None, ""), calculator.constant(False, TRUTH)
        self.expect("when")
        while True:
            condition = self.expression()
            condition = condition if subject is None else self.compare("=", subject, condition)
            self.expect("then")
            now = self.operate("or", met, condition)
            first = calculator.run("b AND NOT coalesce(a, FALSE)", TRUTH, met, now)
            result, met = calculator.choose(first, self.expression(), result), now
            if not self.accept("when"):
                break
        if self.accept("else"):
            result = calculator.choose(self.negated(met), self.expression(), result)
        self.expect("end")
        return result

    def function(self, name: str) -> Value:
        """From after the opening bracket, and as far as the closing one."""
        calculator = self.calculator
        if name in _FOLDED:
            value = self.expression()
            while self.accept(","):
                value = self.fold(name, value, self.expression())
            return value
        if name == "cast":
            value = self.expression()
            self.expect("as")
            return self.cast(value)
        if name in ("extract", "date_part"):
            part = self.take().text.lower()
            self.expect("from" if name == "extract" else ",")
            parts = [name for name, forms in FUNCTIONS.items() if forms[0][1] == (DATE,)]
            if part not in parts:
                raise VoisinError(msg('a date has no "{name}". {hint}', name=part, hint=suggest(part, parts)))
            return self.function(part)
        if name == "replace":
            value = self.expression()
            self.expect(",")
            old = self.literal()
            self.expect(",")
            new = self.literal()
            return calculator.replace(value, old, new) if old else value
        if name not in FUNCTIONS and name not in _SPECIAL:
            raise _no_such_function(name)
        counts = [len(form[1]) for form in FUNCTIONS.get(name, ())] or [3 if name == "if" else 2]
        given = [] if self.next.key == ")" else [self.expression()]
        while len(given) <= max(counts) and self.accept(","):
            given.append(self.expression())
        if name == "log" and len(given) == 1:
            raise VoisinError(msg("LOG may mean two things. Write LN for the natural logarithm, or LOG10."))
        if len(given) not in counts:
            raise VoisinError(
                msg(
                    "the number of arguments of {name} must be {counts}.",
                    name=name.upper(),
                    counts=counts[-1],
                )
            )
        if name == "nullif":
            return calculator.choose(self.compare("=", *given), calculator.constant(None, ""), given[0])
        if name == "if":
            condition = calculator.converted(given[0], TRUTH)
            otherwise = calculator.choose(self.negated(condition), given[2], calculator.constant(None, ""))
            return calculator.choose(condition, given[1], otherwise)
        return calculator.call([FUNCTIONS[name][counts.index(len(given))]], *given)

    def fold(self, name: str, first: Value, second: Value) -> Value:
        if name == "concat":
            return self.operate("||", first, second)
        first, second = self.calculator.alike(first, second)
        return self.calculator.run(_FOLDED[name], first.kind, first, second)

    def cast(self, value: Value) -> Value:
        """A text that is not a number becomes a missing one."""
        calculator, name = self.calculator, self.take().key
        if name not in _TYPES:
            raise VoisinError(msg('there is no type "{name}". {hint}', name=name, hint=suggest(name, _TYPES)))
        if value.kind == TEXT and _TYPES[name] == NUMBER:
            read = calculator.run("TRY_CAST(replace(trim(a), ',', '.') AS DOUBLE)", NUMBER, value)
            calculator.undefined |= (read.cells.is_null() & value.cells.is_not_null()).to_numpy()
            value = read
        value = calculator.converted(value, _TYPES[name])
        whole = "floor" if name == "date" else "trunc" if "int" in name else None
        return value if whole is None else calculator.run(f"{whole}(a)", value.kind, value)

    def literal(self) -> str:
        if self.next.kind != "text":
            raise self.unexpected()
        return self.take().text.replace("''", "'")


def no_such_level(column: str, level: str, levels: list[object]) -> Message:
    return msg(
        'no row has "{level}" in "{column}", whose values are: {levels}.',
        level=shown(level),
        column=column,
        levels=abridge(shown(str(one)) for one in levels if one is not None),
    )


def _no_such_function(name: str) -> VoisinError:
    hint: Message = suggest(name, sorted([*FUNCTIONS, *_FOLDED, *_SPECIAL]))
    if name in _OF_MANY_ROWS:
        hint = msg(
            "An expression sees only its own row, with no clock or chance, so that a new row is treated like "
            "the others. Write the value itself. LEAST and GREATEST compare columns."
        )
    return VoisinError(msg("there is no function {name}. {hint}", name=shown(name.upper()), hint=hint))
