"""Reads the files of SPSS, Stata and SAS, through pyreadstat."""

from __future__ import annotations

import codecs
import functools
import io
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat
from numpy.typing import NDArray

from voisin.table.options import Reading
from voisin.table.read.sources import damaged
from voisin.table.read.statistics import Variable, choose_table, clock_times, dates, wrong_encoding

_DAY = 86_400
# Where each program starts counting, in seconds since 1970.
_SPSS_START, _START = -141_428 * _DAY, -3_653 * _DAY

# A date is a number with a display format. pyreadstat knows only some of the formats, and converts cell by
# cell. For each: what it shows, the seconds in its unit, and its origin.
_SPSS_FORMATS = {
    r"DATETIME|YMDHMS": ("moment", 1, _SPSS_START),
    r"[AEJS]?DATE|MOYR|QYR|WKYR": ("day", 1, _SPSS_START),
    r"[DM]?TIME": ("clock", 1, 0),
}
_SAS_FORMATS = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|(IS|[BE])8601D[NTXZ]": (
        "moment",
        1,
        _START,
    ),
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|YYMON|JULIAN"
    r"|NLDATE[A-Z]*|(EUR|FRA)DF(DD|DE|MY|WDX|WKX)|(IS|[BE])8601DA": ("day", _DAY, _START),
    r"TIME|TIMEAMPM|TOD|HHMM|MMSS|(IS|[BE])8601TM": ("clock", 1, 0),
}
_STATA_FORMATS = {
    r"%-?t[cC]_?(HH|hh)[^DNYdny]*": ("clock", 0.001, 0),
    r"%-?t[cC].*": ("moment", 0.001, _START),
    r"%-?t?d.*": ("day", _DAY, _START),
    r"%-?tw.*": ("week", 0, 0),
    r"%-?tm.*": ("months", 1, 0),
    r"%-?tq.*": ("months", 3, 0),
    r"%-?th.*": ("months", 6, 0),
}
_FORMATS: dict[str, dict[str, Any]] = {"sav": _SPSS_FORMATS, "por": _SPSS_FORMATS, "dta": _STATA_FORMATS}
_WIDTH = "0123456789."

# In an SPSS file: where the header shows the order of bytes, where it gives the weight, and where it ends.
_SAV_LAYOUT, _SAV_WEIGHT, _SAV_HEADER = 64, 76, 176
_SAV_VARIABLE = 2

# A transport file is a run of 80-byte records: three that open it, and then each table behind this one.
_RECORD = 80
_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(ER|V8)  HEADER RECORD")


def read_variables(
    data: bytes, file: str, kind: str, reading: Reading, path: str | None, shares: int, share: int
) -> list[Variable]:
    """One of so many shares of the columns."""
    if kind == "xport":
        data = _member(data, file, reading.sheet)
    # A portable file carries its own table of characters.
    named = reading.encoding and kind != "por"
    options: dict[str, Any] = {"encoding": codecs.lookup(str(reading.encoding)).name} if named else {}
    # SPSS keeps the value that it declares missing. Stata and SAS have missing values of their own.
    kept = {"user_missing": True} if kind == "sav" else {}
    read = functools.partial(getattr(pyreadstat, f"read_{kind}"), output_format="dict", **options, **kept)
    try:
        types = read(io.BytesIO(data), metadataonly=True)[1].readstat_variable_types
        names = [*types][len(types) * share // shares : len(types) * (share + 1) // shares]
        wanted = names if len(names) < len(types) else None
        if not names:
            return []
        columns, about = read(io.BytesIO(data), usecols=wanted, disable_datetime_conversion=True)
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise wrong_encoding(file) from error
        raise
    if path and kind in ("sas7bdat", "xport") and (catalog := _catalog(Path(path))):
        about.variable_value_labels = _catalog_labels(catalog, about.original_variable_types, options)
    position = _weight_position(data) if kind == "sav" else None
    weights = None if position is None else [name for name in types if types[name] != "string"][position]
    return [
        replace(_variable(name, columns.pop(name), about, kind), weighs=name == weights) for name in names
    ]


def _weight_position(data: bytes) -> int | None:
    """Which of its numeric variables an SPSS file is weighted by. pyreadstat does not tell.

    The header counts the records of the dictionary, where a text has one for every eight bytes.
    """
    order = "<" if data[_SAV_LAYOUT] else ">"
    (wanted,), start, widths = struct.unpack_from(f"{order}i", data, _SAV_WEIGHT), _SAV_HEADER, []
    for _ in range(wanted):
        record, width, labelled, gaps, label_size = struct.unpack_from(f"{order}4i16xi", data, start)
        if record != _SAV_VARIABLE:
            return None
        start += 32 + labelled * (4 + label_size + -label_size % 4) + 8 * abs(gaps)
        widths.append(width)
    return widths.count(0) - 1 if widths[-1:] == [0] else None


def _variable(name: str, cells: list[Any], about: Any, kind: str) -> Variable:
    stored = about.readstat_variable_types[name]
    variable = Variable(name, cells, value_labels=dict(about.variable_value_labels.get(name, {})))
    variable.missing = [(ends["lo"], ends["hi"]) for ends in about.missing_ranges.get(name, ())]
    if about.variable_measure.get(name) in ("nominal", "ordinal"):
        variable.measure = about.variable_measure[name]
    if stored == "string":
        return variable
    # The labels of the missing values .a to .z come under their letters.
    for letter in [code for code in variable.value_labels if isinstance(code, str)]:
        variable.value_labels[f".{letter}"] = variable.value_labels.pop(letter)
        variable.missing.append((f".{letter}", f".{letter}"))
    numbers = np.fromiter(cells, np.float64, len(cells))
    variable.values = numbers.astype(np.float32) if stored == "float" else numbers
    shown = about.original_variable_types[name] or ""
    for pattern, meaning in _FORMATS.get(kind, _SAS_FORMATS).items():
        if re.fullmatch(rf"(?:{pattern})[\d.]*", shown):
            for low, high in variable.missing:
                if not isinstance(low, str) and not isinstance(high, str):
                    numbers[(low <= numbers) & (numbers <= high)] = np.nan
            return Variable(name, _times(numbers, *meaning))
    return variable


def _times(numbers: NDArray[Any], shows: str, unit: float, origin: int) -> NDArray[Any] | list[Any]:
    if shows == "clock":
        return clock_times(numbers * unit)
    if shows in ("week", "months"):
        # Stata counts them from 1960, with 52 weeks in every year. Each is read as its first day.
        months, weeks = (12 * (numbers // 52), numbers % 52) if shows == "week" else (numbers * unit, 0)
        days = ((months - 120).astype("M8[M]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        return dates(numbers, (days + 7 * weeks) * _DAY, timed=False)
    return dates(numbers, numbers * unit + origin, timed=shows == "moment")


def _member(data: bytes, file: str, wanted: str | int | None) -> bytes:
    """A transport file with one of its tables. The library would read the next ones as rows of the first."""
    starts = [found for found in _MEMBER.finditer(data) if found.start() % _RECORD == 0]
    if not starts or len(data) % _RECORD:
        raise ValueError("it does not end with a whole record")
    members = {}
    for found, stop in zip(starts, [*(later.start() for later in starts[1:]), len(data)], strict=True):
        member = data[found.start() : stop]
        name = member[2 * _RECORD + 8 :][: 8 if found[1] == b"ER" else 32]
        members[name.decode("latin-1").strip()] = member
    return data[: starts[0].start()] + members[choose_table(file, list(members), wanted)]


def _catalog_labels(catalog: Path, formats: dict[str, str | None], options: dict[str, Any]) -> dict[str, Any]:
    """Each column's labels are those of its display format, whatever width follows the format's name."""
    try:
        found = pyreadstat.read_sas7bcat(catalog, output_format="dict", **options)[1].value_labels
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        raise damaged(catalog.name, error) from error
    sets = {name.rstrip(_WIDTH): labels for name, labels in found.items()}
    return {column: sets.get((shown or "").rstrip(_WIDTH), {}) for column, shown in formats.items()}


def _catalog(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own, beside the table."""
    usual = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, usual), None)
