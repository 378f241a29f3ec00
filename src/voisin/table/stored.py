"""The usual text of the types that Parquet can store but a cell cannot hold: periods, UUIDs and the like."""

from __future__ import annotations

import contextlib
import datetime
import json
import re
import uuid
from typing import Any

import numpy as np
import polars as pl

_OFFSET = re.compile(r"[-+]\d\d:?\d\d")
_CONTROL = r"[\x00-\x08\x0e-\x1f]"
_UUID_BYTES = 16
# pandas' names for the lengths of a period, old and new, and NumPy's.
_PERIODS = {unit: unit for unit in ("Y", "M", "D", "s", "ms", "us", "ns")}
_PERIODS |= {"h": "m", "min": "m", "A": "Y", "H": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def needs_spelling(dtype: Any) -> bool:
    """polars cannot work with a zone such as +05:30, which has no name."""
    return isinstance(dtype, pl.BaseExtension | pl.Binary) or bool(
        isinstance(dtype, pl.Datetime) and _OFFSET.fullmatch(dtype.time_zone or "")
    )


def spelled(series: pl.Series) -> pl.Series:
    dtype: Any = series.dtype
    if isinstance(dtype, pl.Datetime):
        offset = datetime.datetime.strptime(str(dtype.time_zone), "%z").utcoffset() or datetime.timedelta()
        clock = series.to_physical().cast(pl.Datetime(dtype.time_unit)) + offset
        return clock.dt.to_string(f"%F %T%.f{dtype.time_zone}")
    if isinstance(dtype, pl.Binary):
        return _bytes_text(series)
    values = series.ext.storage()
    # A type that is not known, or whose description is faulty, is read as what it stores.
    with contextlib.suppress(ValueError, TypeError, LookupError):
        if dtype.ext_name() == "pandas.period":
            return _period_text(values, json.loads(dtype.ext_metadata())["freq"])
        if dtype.ext_name() == "pandas.interval":
            left, right = tuple(_BRACKETS[json.loads(dtype.ext_metadata())["closed"]])
            texts = [ends and f"{left}{ends['left']}, {ends['right']}{right}" for ends in values.to_list()]
            return pl.Series(texts, dtype=pl.String)
    return spelled(values) if needs_spelling(values.dtype) else values


def _bytes_text(series: pl.Series) -> pl.Series:
    """Old programs store text as bytes. polars does not say which columns of bytes are UUIDs."""

    def text(cell: bytes) -> str:
        decoded = cell.decode(errors="replace")
        if "\ufffd" not in decoded and not re.search(_CONTROL, decoded):
            return decoded
        return str(uuid.UUID(bytes=cell)) if len(cell) == _UUID_BYTES else f"0x{cell.hex()}"

    return pl.Series([None if cell is None else text(cell) for cell in series.to_list()], dtype=pl.String)


def _period_text(counts: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from the one that holds 1 January 1970."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    numbers, start = counts.fill_null(0).to_numpy(), np.datetime64("1970-01-01")
    texts: Any
    if unit == "Q":
        texts = [f"{1970 + number // 4}Q{number % 4 + 1}" for number in numbers.tolist()]
    elif unit == "W":
        firsts = start + (7 * numbers - 10 + _WEEKDAYS.index(end or "SUN"))
        texts = [f"{first}/{first + 6}" for first in firsts]
    elif unit == "B":
        texts = np.busday_offset(start, numbers).astype(str)
    else:
        moments = (numbers * (60 if unit in ("h", "H") else 1)).astype(f"M8[{_PERIODS[unit]}]")
        texts = np.char.replace(moments.astype(str), "T", " ")
    return pl.Series(texts, dtype=pl.String).set(counts.is_null(), None)
