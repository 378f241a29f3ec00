"""The files of statistics programs. Each format's reader gives a list of variables."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.column import Label
from voisin.table.read.sources import find_sheet, several_tables

# The name that pandas gives its index, which a Table takes as its row names.
ROW_NAMES = "__index_level_0__"

# The years 1 to 9999, in seconds since 1970.
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799


@dataclass
class Variable:
    name: str
    # Numbers or dates in an array, where NaN and NaT are missing, or any cells in a list, where None is.
    values: NDArray[Any] | list[Any]
    # The declared levels of a factor. ``values`` are then positions among them.
    levels: list[str | None] | None = None
    measure: Literal["nominal", "ordinal", ""] = ""
    value_labels: dict[Any, str] = field(default_factory=dict)
    # The lowest and the highest of each range of values that stand for a missing one.
    missing: list[tuple[Label, Label]] = field(default_factory=list)
    zone: str = ""
    # Whether the file says that these are the weights of its rows.
    weighs: bool = False


def dates(stored: NDArray[Any], seconds: NDArray[Any], *, timed: bool) -> NDArray[Any]:
    """From seconds since 1970. Numbers that go beyond the calendar are no dates, and stay as stored."""
    if ((seconds < _EARLIEST) | (seconds > _LATEST)).any():
        return stored
    return np.round(seconds * 1e6).astype("M8[us]").astype("M8[us]" if timed else "M8[D]")


def clock_times(seconds: NDArray[Any]) -> list[str | None]:
    """Times of day and durations, as a CSV file would spell them."""

    def spelled(value: float) -> str:
        minutes, rest = divmod(round(abs(value), 6), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").rstrip(".")
        return f"-{clock}" if value < 0 else clock

    return [None if value != value else spelled(value) for value in seconds.tolist()]


def choose_table(file: str, names: list[str], wanted: str | int | None) -> str:
    """No table of such a file comes first, as a sheet does, so none is guessed."""
    if wanted is None and len(names) > 1:
        raise several_tables(file, names)
    return names[0] if wanted is None else find_sheet(names, file, wanted)


def wrong_encoding(file: str) -> VoisinError:
    return VoisinError(
        msg(
            'The text in "{file}" is not in the expected encoding. Name the right one, such as '
            "--encoding cp1252 for a file from Windows in Western Europe.",
            file=file,
        )
    )
