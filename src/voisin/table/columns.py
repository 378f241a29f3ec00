"""A typed column. This module imports no dataframe library, so that estimators start quickly."""

from __future__ import annotations

import datetime
import unicodedata
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Label = str | int | float | bool
Kind = Literal["number", "date", "category"]

_EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True)
class ColumnType:
    """How a column's cells are read. Every field is a JSON value, since a model file keeps it."""

    kind: Kind


@dataclass(frozen=True)
class Column:
    """Numbers, days since 1970, or positions in ``levels``. NaN is a missing cell."""

    name: str
    type: ColumnType
    values: NDArray[np.float64]
    # In sorted order, as the user wrote them.
    levels: tuple[Label, ...] = ()


def level_key(label: Label) -> str:
    """What two spellings of one level have in common."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return " ".join(unicodedata.normalize("NFC", str(label)).casefold().split())


def date_text(days: float) -> str:
    moment = _EPOCH + datetime.timedelta(seconds=round(days * 86400))
    return moment.isoformat(sep=" ").removesuffix(" 00:00:00")
