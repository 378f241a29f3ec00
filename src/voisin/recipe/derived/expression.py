"""Reads an SQL expression from left to right, and computes each part as soon as it is whole.

What this grammar and the tables of operations.py do not list is refused. So an expression sees only its own
row, and reaches no file, clock or random number, wherever it comes from.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import Message, msg
from voisin.recipe.dates import DATE_PARTS
from voisin.recipe.derived.operations import (
    DATE,
    FUNCTIONS,
    NOT,
    NULL,
    NUMBER,
    OPERATORS,
    READ_NUMBER,
    TEXT,
    TRUTH,
    Calculator,
    Value,
)
from voisin.table.column import shown

LONGEST, DEEPEST = 2_000, 40

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    |'(?P<text>(?:[^']|'')*)'|"(?P<name>(?:[^"]|"")+)"|`(?P<ticked>[^`]+)`
    |(?P<word>\w[\w.°]*)|(?P<sign><=|>=|<>|!=|==|\|\||//|\*\*|::|--|\S))""",
    re.VERBOSE,
)
_SPELLINGS = {"==": "=", "!=": "<>", "**": "^", "pow": "power", "ceiling": "ceil", "substring": "substr"}
_SPELLINGS |= {"ifnull": "coalesce", "char_length": "length", "ifelse": "if", "si": "if", "try_cast": "cast"}

# How tightly each operator holds its operands.
_OR, _AND, _NOT, _COMPARISON, _JOIN, _SUM, _PRODUCT, _SIGN, _POWER, _CAST = range(1, 11)
_PRECEDENCE = {"or": _OR, "and": _AND, "||": _JOIN, "+": _SUM, "-": _SUM, "^": _POWER, "::": _CAST}
_PRECEDENCE |= dict.fromkeys(("*", "/", "//", "%"), _PRODUCT)
_PRECEDENCE |= dict.fromkeys(("=", "<>", "<", "<=", ">", ">="), _COMPARISON)
_PRECEDENCE |= dict.fromkeys(("is", "not", "in", "between", "like", "ilike"), _COMPARISON)

_TYPES = dict.fromkeys(("int", "integer", "bigint", "smallint", "double", "float", "real", "numeric"), NUMBER)
_TYPES |= {"text": TEXT, "varchar": TEXT, "string": TEXT, "boolean": TRUTH, "bool": TRUTH, "date": DATE}
_MISSING = Value.constant(np.nan, NULL)
_CONSTANTS = {"null": _MISSING, "true": Value.constant(1, TRUTH), "false": Value.constant(0, TRUTH)}
# These take any number of arguments, two at a time.
_FOLDED: dict[str, Callable[[Calculator, Value, Value], Value]] = {
    "coalesce": lambda calculator, a, b: calculator.choose(np.isnan(a.cells), b, a),
    "least": lambda calculator, a, b: calculator.extreme("<", a, b),
    "greatest": lambda calculator, a, b: calculator.extreme(">", a, b),
    "concat": lambda calculator, a, b: calculator.operate("||", a, b),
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


class Expression:
    """``column`` gives the cells that a name stands for."""

    def __init__(self, text: str, column: Callable[[str], Value], calculator: Calculator) -> None:
        if len(text) > LONGEST:
            raise VoisinError(
                msg("it has more than {limit} characters. Derive it in several steps.", limit=LONGEST)
            )
        matches = _TOKEN.finditer(unicodedata.normalize("NFC", text).rstrip())
        self.tokens = [*(_Token(str(m.lastgroup), m[str(m.lastgroup)]) for m in matches), _END]
        self.position = self.depth = 0
        self.column, self.calculator = column, calculator
        # What would be slips, if these rows were the whole table.
        self.doubts: list[Message] = []

    def compute(self) -> Value:
        value = self.expression()
        if self.next is not _END:
            raise self.unexpected()
        return value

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
                value = self.calculator.operate(key, value, self.expression(precedence - (key == "^")))
        self.depth -= 1
        return value

    def before(self, key: str, above: int = 0) -> Value:
        """An expression, and the word or sign that must follow it."""
        value = self.expression(above)
        self.expect(key)
        return value

    def listed(self) -> Iterator[Value]:
        """Expressions and the closing bracket. Beside French Excel's semicolons, a comma is refused."""
        yield self.expression()
        mark = ";" if self.next.key == ";" else ","
        while self.accept(mark):
            yield self.expression()
        self.expect(")")

    def literal(self) -> str:
        if self.next.kind != "text":
            raise self.unexpected()
        return self.take().text.replace("''", "'")

    def operand(self) -> Value:
        if self.next.kind == "text":
            return Value.constant(self.literal(), TEXT)
        calculator, token = self.calculator, self.take()
        if token.kind == "number" and math.isfinite(float(token.text)):
            return Value.constant(float(token.text), NUMBER)
        if token.kind in ("name", "ticked"):
            return self.column(token.text.replace('""', '"'))
        match token.key:
            case "(":
                return self.before(")")
            case "-" | "+":
                return calculator.call(
                    OPERATORS[token.key], Value.constant(0, NUMBER), self.expression(_SIGN)
                )
            case "not":
                return calculator.call(NOT, self.expression(_NOT))
            case "case":
                return self.case()
            case "null" | "true" | "false":
                return _CONSTANTS[token.key]
            case "date" if self.next.kind == "text":
                return calculator.converted(self.operand(), DATE)
        if token.kind != "word" or token.key == "select":
            self.position -= 1
            raise self.unexpected()
        return self.function(token.key) if self.accept("(") else self.column(token.text)

    def comparison(self, key: str, left: Value) -> Value:
        calculator = self.calculator
        match key:
            case "not" if self.next.key in ("in", "between", "like", "ilike"):
                return calculator.call(NOT, self.comparison(self.take().key, left))
            case "not":
                raise self.unexpected()
            case "is":
                negated = self.accept("not")
                self.expect("null")
                return Value((np.isnan(left.cells) != negated).astype(np.float64), TRUTH)
            case "in":
                self.expect("(")
                tests = (self.compare("=", left, one) for one in self.listed())
                return reduce(partial(calculator.operate, "or"), tests)
            case "between":
                above = self.compare(">=", left, self.before("and", _COMPARISON))
                return calculator.operate(
                    "and", above, self.compare("<=", left, self.expression(_COMPARISON))
                )
            case "like" | "ilike":
                return calculator.like(left, self.literal(), any_case=key == "ilike")
        return self.compare(key, left, self.expression(_COMPARISON))

    def compare(self, sign: str, left: Value, right: Value) -> Value:
        if right.kind == NULL:
            raise VoisinError(msg("nothing equals NULL. To find missing cells, write IS NULL."))
        result = self.calculator.compare(sign, left, right)
        of_a_level = left.kind == TEXT and left.column and not right.column and len(right.cells) == 1
        if of_a_level and sign in ("=", "<>") and not (result.cells == (sign == "=")).any():
            for level in self.calculator.converted(right, TEXT).levels[:1]:
                self.doubts.append(no_such_level(str(left.column), level, left.levels))
        return result

    def case(self) -> Value:
        """ELSE is for the rows where every condition is false, and not for those where one is missing."""
        calculator = self.calculator
        subject = None if self.next.key == "when" else self.expression()
        result, met = _MISSING, _CONSTANTS["false"]
        self.expect("when")
        while result is _MISSING or self.accept("when"):
            condition = self.before("then")
            condition = condition if subject is None else self.compare("=", subject, condition)
            earlier, met = met, calculator.operate("or", met, condition)
            result = calculator.choose((met.cells == 1) & (earlier.cells != 1), self.expression(), result)
        if self.accept("else"):
            result = calculator.choose(met.cells == 0, self.expression(), result)
        self.expect("end")
        return result

    def function(self, name: str) -> Value:
        """From after the opening bracket."""
        calculator = self.calculator
        if name in _FOLDED:
            return reduce(partial(_FOLDED[name], calculator), self.listed())
        if name in FUNCTIONS:
            function, takes, _ = FUNCTIONS[name]
            optional = len(getattr(function, "__defaults__", None) or ())
            return calculator.call(FUNCTIONS[name], *self.arguments(name, len(takes), optional))
        match name:
            case "if":
                condition, then, otherwise = self.arguments(name, 3)
                truth = calculator.converted(condition, TRUTH).cells
                return calculator.choose(truth == 1, then, calculator.choose(truth == 0, otherwise, _MISSING))
            case "nullif":
                value, other = self.arguments(name, 2)
                return calculator.choose(self.compare("=", value, other).cells == 1, _MISSING, value)
            case "extract" | "date_part":
                part = self.take().text.lower()
                self.expect("from" if name == "extract" else ",")
                if part not in DATE_PARTS:
                    hint = suggest(part, DATE_PARTS)
                    raise VoisinError(msg('a date has no "{name}". {hint}', name=part, hint=hint))
                return self.function(part)
            case "cast":
                value = self.cast(self.before("as"))
            case "replace":
                value, old = self.before(","), self.literal()
                self.expect(",")
                value = calculator.replace(value, old, self.literal())
            case _:
                raise _no_such_function(name)
        self.expect(")")
        return value

    def arguments(self, name: str, count: int, optional: int = 0) -> list[Value]:
        given = [] if self.accept(")") else list(islice(self.listed(), count + 1))
        if name == "log" and len(given) == 1:
            raise VoisinError(msg("LOG may mean two things. Write LN for the natural logarithm, or LOG10."))
        if not count - optional <= len(given) <= count:
            raise VoisinError(
                msg("the number of arguments of {name} must be {counts}.", name=name.upper(), counts=count)
            )
        return given

    def cast(self, value: Value) -> Value:
        """A text that is not a number becomes a missing one."""
        calculator, name = self.calculator, self.take().key
        if name not in _TYPES:
            raise VoisinError(msg('there is no type "{name}". {hint}', name=name, hint=suggest(name, _TYPES)))
        if value.kind == TEXT and _TYPES[name] == NUMBER:
            value = calculator.call(READ_NUMBER, value)
        value = calculator.converted(value, _TYPES[name])
        whole = np.floor if name == "date" else np.trunc if "int" in name else None
        return value if whole is None else Value(whole(value.cells), value.kind)


def no_such_level(column: str, level: str, levels: Iterable[object]) -> Message:
    return msg(
        'no row has "{level}" in "{column}", whose values are: {levels}.',
        level=shown(level),
        column=column,
        levels=[shown(str(one)) for one in abridge(levels)],
    )


def _no_such_function(name: str) -> VoisinError:
    hint: Message = suggest(name, sorted([*FUNCTIONS, *_FOLDED, *_SPECIAL]))
    if name in _OF_MANY_ROWS:
        hint = msg(
            "An expression sees only its own row, with no clock or chance, so that a new row is treated like "
            "the others. Write the value itself. LEAST and GREATEST compare columns."
        )
    return VoisinError(msg("there is no function {name}. {hint}", name=shown(name.upper()), hint=hint))
