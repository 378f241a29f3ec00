"""Reads one cell as a number or as a date, however it was written."""

from __future__ import annotations

import datetime
import functools
import math
import re
import sys
import unicodedata
from typing import NamedTuple

from voisin.table.column import EPOCH, Cell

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
_LONGEST_NUMERAL = 400
_INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))

_MONTH_NAMES = (
    "january jan janvier janv",
    "february feb fevrier fevr fev",
    "march mar mars",
    "april apr avril avr",
    "may mai",
    "june jun juin",
    "july jul juillet juil",
    "august aug aout",
    "september sep sept septembre",
    "october oct octobre",
    "november nov novembre",
    "december dec decembre",
)
_MONTHS = {name: str(number) for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_WEEKDAY = (
    r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche)\.?,? )?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:er|st|nd|rd|th)?"
_NAME = r"(?P<name>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:t|,? (?:a |at )?)(?P<hour>\d\d?)[:h](?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_SPELLINGS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    # Dates with points always start with the day. 1.2.10 is a version, so a short year needs padding.
    rf"(?=\d\d\.\d\d|.*\.\d{{4}})(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
    rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}{_NAME} {_DAY},? {_YEAR}",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
)
_DIGITS = re.compile(r"\d\d")
_LONGEST_DATE = 60
_DAY_LENGTH = datetime.timedelta(days=1)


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
    if not isinstance(cell, str) or len(cell) > _LONGEST_NUMERAL:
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


class Moment(NamedTuple):
    """A cell's date if the day comes first, and if the month does. NaN where it cannot be."""

    dmy: float
    mdy: float


def read_moment(cell: Cell) -> Moment | None:
    if isinstance(cell, datetime.date):
        return Moment(days_of(cell), days_of(cell))
    if not isinstance(cell, str) or len(cell) > _LONGEST_DATE or not _DIGITS.search(cell):
        return None
    text = " ".join(unicodedata.normalize("NFKD", cell).lower().split())
    text = re.sub("[\u0300-\u036f]", "", text)
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _patterns())), None)
    if match is None:
        return None
    parts = match.groupdict("")
    if "first" in parts:
        moment = Moment(
            _days(parts, parts["next"], parts["first"]), _days(parts, parts["first"], parts["next"])
        )
    else:
        days = _days(parts, parts.get("month") or _MONTHS.get(parts["name"], "0"), parts.get("day", "1"))
        moment = Moment(days, days)
    return None if math.isnan(moment.dmy) and math.isnan(moment.mdy) else moment


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(spelling + _TIME) for spelling in _SPELLINGS]


def days_of(date: datetime.date) -> float:
    """A moment with a time zone is counted in UTC; one without is taken as written."""
    if not isinstance(date, datetime.datetime):
        return float((date - EPOCH.date()).days)
    return (date - (EPOCH if date.tzinfo is None else EPOCH.replace(tzinfo=datetime.UTC))) / _DAY_LENGTH


def _days(parts: dict[str, str], month: str, day: str) -> float:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        # Excel's rule, since that is where short years come from.
        year += 2000 if year < 30 else 1900
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = 60 * abs(int(parts["zone"] or 0)) + int(parts["zone_minute"] or 0)
    try:
        moment = datetime.datetime(year, int(month), int(day), hour, int(parts["minute"] or 0))
    except ValueError:
        return math.nan
    shift = datetime.timedelta(
        seconds=float(parts["second"].replace(",", ".") or 0), minutes=zone if "-" in parts["zone"] else -zone
    )
    return (moment - EPOCH + shift) / _DAY_LENGTH
