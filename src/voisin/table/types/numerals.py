"""Reads one number, however it was written."""

from __future__ import annotations

import math
import re
import sys
from typing import NamedTuple

from voisin.table.column import Cell

CURRENCIES = ("€", "$", "£", "¥", "₹", "CHF", "EUR", "USD", "GBP", "CAD")

_CURRENCY = "|".join(map(re.escape, CURRENCIES))
_TYPOGRAPHY = str.maketrans("−–－＋．，％’\u00a0\u202f\u2009", "---+.,%'   ")
_NUMERAL = re.compile(
    rf"""(?P<open>\()? (?P<sign>[-+])? [ ]? (?:(?P<currency>{_CURRENCY}) [ ]? (?P<inner>-)?)?
    (?P<body>[.,]?\d[\d.,' ]*?) (?:[eE](?P<exponent>[-+]?\d{{1,4}}))? (?P<after>-)?
    [ ]? (?P<unit>[%‰]|{_CURRENCY}|(?:°|[^\W\d_])(?:[^\W\d_]|[/€.]){{0,11}}(?:(?<=m)[23])?)?
    (?P<close>\))?""",
    re.VERBOSE,
)
# The commonest spelling. The first branch is where the point could also separate thousands.
_POINTED = re.compile(r"-?(?:([1-9]\d{0,2}\.\d{3})|\d+\.\d+)")
_LONGEST = 400
_INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))


def _body_pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(rf"(?:\d*|{grouped})(?:[{mark}]\d*)?")


_BODIES = {".": _body_pattern(".", ","), ",": _body_pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it cannot be."""

    point: float
    comma: float
    unit: str = ""


def read_numeral(cell: Cell) -> Numeral | None:
    if isinstance(cell, int | float):
        value = float(cell) if abs(cell) <= sys.float_info.max else math.inf
        return Numeral(value, value)
    if not isinstance(cell, str) or len(cell) > _LONGEST:
        return None
    if cell.isdecimal():
        return Numeral(float(cell), float(cell))
    if pointed := _POINTED.fullmatch(cell):
        return Numeral(float(cell), float(cell.replace(".", "")) if pointed[1] else math.nan)
    text = (cell if cell.isascii() else cell.translate(_TYPOGRAPHY)).strip()
    parts = _NUMERAL.fullmatch(text)
    if parts is None:
        return Numeral(math.inf, math.inf) if text.lower() in _INFINITE else None
    return _from_parts(*parts.groups(""))


def _from_parts(*parts: str) -> Numeral | None:
    opening, sign, currency, inner, body, exponent, after, unit, closing = parts
    signs = opening + sign + inner + after
    if len(signs) > 1 or bool(opening) != bool(closing):
        return None
    # Moving the exponent, unlike dividing, gives 12.3% exactly the value of 0.123.
    power = int(exponent or 0) - {"%": 2, "‰": 3}.get(unit, 0)
    lead = "" if signs in ("", "+") else "-"
    point, comma = (
        float(f"{lead}{body.translate(_TO_PYTHON[mark])}e{power}") if pattern.fullmatch(body) else math.nan
        for mark, pattern in _BODIES.items()
    )
    return None if math.isnan(point) and math.isnan(comma) else Numeral(point, comma, currency + unit)
