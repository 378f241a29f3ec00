"""Reads one cell as a number, a date or a missing value, however it was written."""

from __future__ import annotations

import datetime
import functools
import math
import re
import sys
import unicodedata
from typing import Any, NamedTuple

from voisin.table.column import EPOCH, HOURS, Cell
from voisin.table.options import Reading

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
# By decimal mark: the digits, perhaps with one kind of mark between thousands, and how to make them a float.
_BODIES = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
# The commonest spelling. The first branch is where the point could also separate thousands.
_POINTED = re.compile(r"-?(?:([1-9]\d{0,2}\.\d{3})|\d+\.\d+)")
# Longer cells are spared the patterns. The largest float has 309 digits.
_LONGEST_NUMERAL = 400
_INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))

_MONTH_NAMES = (
    "january jan janvier janv, february feb fevrier fevr fev, march mar mars, april apr avril avr, may mai, "
    "june jun juin, july jul juillet juil, august aug aout, september sep sept septembre, "
    "october oct octobre, november nov novembre, december dec decembre"
)
_MONTHS = {name: str(n) for n, names in enumerate(_MONTH_NAMES.split(","), 1) for name in names.split()}
_WEEKDAY = r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun|lun|mer|jeu|ven|sam|dim)[a-z]*|mar(?:di)?)\.?,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:er|st|nd|rd|th)?"
_NAME = r"(?P<name>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:t|,? (?:a |at )?)(?P<hour>\d\d?)[:h](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:(?P<utc>z|utc|gmt)|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_DATE_SPELLINGS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    # Dates with points always start with the day. 1.2.10 is a version, so a short year needs padding.
    rf"(?=\d\d\.\d\d|.*\.\d{{4}})(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
    rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}{_NAME} {_DAY},? {_YEAR}",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
)
# 08:30, 8h30, 9h, 2:05 pm, 2 pm, 101:15:30.5, "2 days 03:00:00" as pandas writes it, and "2 days, 3:00:00".
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?(?P<comma>,)? )?(?P<sign>[-+])?(?P<hour>\d{1,4})"
    r"(?:(?::| ?h ?)(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d{1,9})?))?| ?h|(?= ?[ap]m))"
    r" ?(?P<half>[ap]m)?"
)
# As LibreOffice stores a duration of a day or more.
_ISO_DURATION = re.compile(r"pt(\d+)h(\d\d)m([\d.]+)s")
# 20240131, perhaps followed by the hour, the minute and the second.
COMPACT_DATE = re.compile(
    r"(1[89]\d\d|20\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:[tT]?([0-2]\d)([0-5]\d)?([0-5]\d)?([zZ]?))?"
    r"(?:\.0)?"
)
# Excel's rule for two-digit years, since that is where most come from.
LAST_YEAR = 2029
_TWO_DIGITS = re.compile(r"\d\d")
# Room for a weekday, a month's name, a time and a zone.
_LONGEST_DATE = 60
_DAY_LENGTH = datetime.timedelta(days=1)

_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #VALEUR! #NOM? #NOMBRE! #NUL! #N/D "
    "Err:502 Err:503 Err:504 #FIELD! #BLOCKED! #CONNECT! #BUSY! #UNKNOWN! #PYTHON! #EXTERNAL! #TIMEOUT! "
    "#GETTING_DATA #ERROR! #CHAMP! #BLOQUÉ! #CONNEXION! #OCCUPÉ! #INCONNU! #PROPAGATION! #EPARS!"
)
# Missing in any column. Letter case counts, since "Na" and "Nan" are names.
MISSING = frozenset(f"NA N/A n/a NaN nan NaT <NA> NULL null ? \\N {_SPREADSHEET_ERRORS}".split()) | {""}
# Missing among numbers and dates, in any letter case. Among words, "None" or "-" may be a level.
_GAPS = "none - -- – — . .. ... : n.a. n.d. nd n/d missing manquant"
NO_VALUE = frozenset([*map(str.lower, MISSING), *_GAPS.split()])
# Among numbers or dates it can mean nothing else, so it needs no notice.
R_MISSING = "NA"


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it cannot be."""

    point: float
    comma: float
    unit: str = ""


class ParsedDate(NamedTuple):
    """A cell's date if the day comes first, and if the month does. NaN where it cannot be."""

    dmy: float
    mdy: float
    # The year, if it was written with two digits.
    short_year: int | None = None
    # The hours east of UTC, if it has a zone.
    offset: float | None = None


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


@functools.cache
def _date_patterns() -> list[re.Pattern[str]]:
    return [re.compile(spelling + _TIME) for spelling in _DATE_SPELLINGS]


def read_date(cell: Cell, last_year: int = 0) -> ParsedDate | None:
    if isinstance(cell, datetime.date):
        shift = cell.utcoffset() if isinstance(cell, datetime.datetime) else None
        days = days_of(cell)
        return ParsedDate(days, days, offset=None if shift is None else shift.total_seconds() / 3600)
    if compact := COMPACT_DATE.fullmatch(str(cell).strip()):
        year, month, day, hour, minute, second, _ = compact.groups("0")
        midnight = _date_from_text(f"{year}-{month}-{day}", LAST_YEAR)
        if midnight is None or int(hour) > 23:
            return None
        days = (86_400 * midnight.dmy + 3600 * int(hour) + 60 * int(minute) + int(second)) / 86_400
        return ParsedDate(days, days, None, 0.0 if compact[7] else None)
    if not isinstance(cell, str) or len(cell) > _LONGEST_DATE or not _TWO_DIGITS.search(cell):
        return None
    return _date_from_text(cell, last_year or LAST_YEAR)


# The parts of a long file hold the same days.
@functools.lru_cache(maxsize=1 << 14)
def _date_from_text(cell: str, last_year: int) -> ParsedDate | None:
    text = " ".join(unicodedata.normalize("NFKD", cell).lower().split())
    text = re.sub("[\u0300-\u036f]", "", text)
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _date_patterns())), None)
    if match is None:
        return None
    parts = match.groupdict("")
    short = int(parts["year"]) if len(parts["year"]) == 2 else None
    if short is not None:
        parts["year"] = str(last_year - (last_year - short) % 100)
    if "first" in parts:
        dmy, mdy = _days(parts, parts["next"], parts["first"]), _days(parts, parts["first"], parts["next"])
    else:
        dmy = mdy = _days(parts, parts.get("month") or _MONTHS.get(parts["name"], "0"), parts.get("day", "1"))
    offset = _minutes_east(parts) / 60 if parts["zone"] or parts["utc"] else None
    return None if math.isnan(dmy) and math.isnan(mdy) else ParsedDate(dmy, mdy, short, offset)


def read_duration(cell: Cell) -> Numeral | None:
    """A time of day or a duration, in hours. One that pandas wrote is in days, like those of a frame."""
    # French and recent English software write no-break spaces in a time.
    text = " ".join(cell.lower().split()) if isinstance(cell, str) else ""
    if iso := _ISO_DURATION.fullmatch(text):
        text = ":".join(iso.groups())
    if (parts := _DURATION.fullmatch(text)) is None:
        return None
    seconds = _seconds(parts.groupdict(""))
    seconds = 86_400 * int(parts["days"] or 0) + (-seconds if parts["sign"] == "-" else seconds)
    if parts["days"] and not parts["comma"]:
        return Numeral(seconds / 86_400, seconds / 86_400)
    return Numeral(seconds / 3600, seconds / 3600, HOURS)


def days_of(date: datetime.date) -> float:
    """A moment with a time zone is counted in UTC; one without is taken as written."""
    if not isinstance(date, datetime.datetime):
        return float((date - EPOCH.date()).days)
    return (date - (EPOCH if date.tzinfo is None else EPOCH.replace(tzinfo=datetime.UTC))) / _DAY_LENGTH


def first_reading(parsed: Numeral | ParsedDate, *, second: bool = False) -> float:
    """The value with a decimal point or the day first, or the ``second``, unless only the other can be."""
    return parsed[1] if not math.isnan(parsed[1]) and (second or math.isnan(parsed[0])) else parsed[0]


def proven_readings(cells: Any, names: tuple[str, str]) -> set[str]:
    """Which of two ways of reading is the only way for some cell."""
    return {names[math.isnan(cell[0])] for cell in cells if math.isnan(cell[0]) or math.isnan(cell[1])}


def missing_words(reading: Reading) -> frozenset[str]:
    changed = reading.missing or reading.not_missing
    return MISSING.difference(reading.not_missing).union(reading.missing) if changed else MISSING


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


def _days(parts: dict[str, str], month: str, day: str) -> float:
    seconds = _seconds(parts)
    try:
        date = datetime.datetime(int(parts["year"]), int(month), int(day))
    except ValueError:
        return math.nan
    shift = datetime.timedelta(seconds=seconds, minutes=-_minutes_east(parts))
    return (date - EPOCH + shift) / _DAY_LENGTH if seconds < 86_400 else math.nan


def _minutes_east(parts: dict[str, str]) -> int:
    minutes = 60 * abs(int(parts["zone"] or 0)) + int(parts["zone_minute"] or 0)
    return -minutes if "-" in parts["zone"] else minutes


def _seconds(parts: dict[str, str]) -> float:
    hour = int(parts["hour"] or 0)
    hour = hour % 12 + 12 * (parts["half"] == "pm") if parts["half"] else hour
    return 3600 * hour + 60 * int(parts["minute"] or 0) + float(parts["second"].replace(",", ".") or 0)
