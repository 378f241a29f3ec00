"""The columns that a model reads, as numbers, before anything is learned from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge
from voisin.locale import Number, Text, msg
from voisin.notices import Notice
from voisin.recipe.legend import level_text
from voisin.recipe.state import expect, floats, labels
from voisin.table.column import HOURS, Column, ColumnType, Kind, Label, date_text, level_key, shown

if TYPE_CHECKING:
    from voisin.table.table import Table

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

# Squares and ranges must stay finite.
LARGEST_VALUE = 1e150
# Relative errors. A spreadsheet keeps 15 digits, so 1 may be saved as 0.999999999999999 or 1.00000000000001.
_ROUNDING, _SINGLE_ROUNDING = 2.0**-46, 2.0**-21
# Halves and quarters are float32 numbers too, and are not the result of rounding.
_WIDEST_SINGLE_ROUNDING = 1e-3
# The encoders beyond the textbook's, and the kind of column that each takes.
_TREATMENTS = {"calendar": "date", "many levels": "category", "text": "category"}


@dataclass(frozen=True)
class Source:
    """A table column, and how to read it."""

    name: str
    type: ColumnType
    # The levels of an ordinal column, lowest first.
    order: tuple[Label, ...] = ()
    # One of _TREATMENTS, or nothing for the textbook's.
    treatment: str = ""

    @property
    def role(self) -> str:
        """The name of its encoder. To know what the values are, ask the properties below."""
        return "ordinal" if self.order else self.treatment or self.type.kind

    @property
    def kind(self) -> str:
        """What the user is told that it holds: the role, but for how a date or a category is treated."""
        return self.role if self.role in ("ordinal", "text") else self.type.kind

    @property
    def has_order(self) -> bool:
        """Whether its values can be compared and averaged. If not, they only tell levels apart."""
        return bool(self.order) or self.type.kind != "category"

    @property
    def holds_numbers(self) -> bool:
        """Whether its values are the cells themselves."""
        return self.role == "number"

    @property
    def holds_dates(self) -> bool:
        """Whether its values are days since 1970."""
        return self.type.kind == "date"

    def show(self, value: float, levels: Sequence[Label]) -> Text:
        """A value as the user would write it."""
        if math.isnan(value):
            return level_text(None)
        if self.role == "text":
            return shown(levels[int(value)])
        if self.type.unit == HOURS:
            minutes, seconds = divmod(round(abs(value) * 3600), 60)
            clock = f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
            return f"-{clock}" if value < 0 else clock
        if levels and float(value).is_integer():
            return level_text(levels[int(value)])
        return date_text(value) if self.holds_dates else Number(float(value))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"type": dict(vars(self.type)), "order": list(self.order)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Source:
        treatment = state.get("treatment", "")
        source = cls(state["name"], ColumnType(**state["type"]), labels(state["order"]), treatment)
        expect(isinstance(source.name, str) and source.type.kind in get_args(Kind), "the columns")
        expect(treatment == "" or _TREATMENTS.get(treatment) == source.type.kind, "the columns")
        return source

    def ranks(self, column: Column, row_numbers: NDArray[np.int64]) -> Floats:
        """For an ordinal column: each cell's position in ``order``."""
        rank_of = {level_key(level): rank for rank, level in enumerate(self.order)}
        ranks = np.array([*(rank_of.get(level_key(level), -1) for level in column.levels), np.nan])
        values = ranks[np.fmin(column.values, len(column.levels)).astype(np.intp)]
        if (values < 0).any():
            row = int(np.argmax(values < 0))
            raise VoisinError(
                msg(
                    'Column "{column}", row {row}: "{value}" has no place in the order {order}. '
                    "Correct the cell, or add the level to --ordinal.",
                    column=self.name,
                    row=int(row_numbers[row]),
                    value=str(column.levels[int(column.values[row])]),
                    order=abridge(map(str, self.order)),
                )
            )
        return values


@dataclass(frozen=True, eq=False)
class Inputs:
    """One column of ``values`` for each source. A category holds positions in its ``levels``."""

    sources: tuple[Source, ...]
    values: Floats
    levels: tuple[tuple[Label, ...], ...]
    row_numbers: NDArray[np.int64]
    # Whether these are a study's rows, among which an encoder may meet those that it learned from.
    studied: bool = False
    # For rows that were taken from others, their ``origins``.
    taken: Rows | None = None

    @classmethod
    def of(
        cls, sources: Sequence[Source], columns: Sequence[Column], row_numbers: NDArray[np.int64]
    ) -> Inputs:
        cells = [
            source.ranks(column, row_numbers) if source.order else local(column, source.type).values
            for source, column in zip(sources, columns, strict=True)
        ]
        levels = tuple(source.order or column.levels for source, column in zip(sources, columns, strict=True))
        values = np.array(np.array(cells).T, order="C")
        if (
            values.size
            and max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)) > LARGEST_VALUE
        ):
            row, column = np.argwhere(np.abs(values) > LARGEST_VALUE)[0]
            raise VoisinError(
                msg(
                    'Column "{column}", row {row}: {value:.3g} is beyond the limit of 1e150. '
                    "Use a larger unit, or empty the cell.",
                    column=sources[column].name,
                    row=int(row_numbers[row]),
                    value=float(values[row, column]),
                )
            )
        return cls(tuple(sources), values, levels, row_numbers)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def origins(self) -> Rows:
        """Each row's position before any ``take``. Row numbers may repeat, since a test table has its own."""
        return np.arange(len(self)) if self.taken is None else self.taken

    @cached_property
    def missing(self) -> NDArray[np.intp]:
        """The number of missing cells in each column."""
        gaps = np.isnan(self.values)
        return gaps.sum(axis=0) if gaps.any() else np.zeros(len(self.sources), np.intp)

    @cached_property
    def by_role(self) -> dict[str, Rows]:
        """Kept here, since every split of a wide table would otherwise sort the columns again."""
        return columns_by_role(self.sources)

    @cached_property
    def unordered(self) -> list[int]:
        """The positions of the columns whose values only tell levels apart."""
        return [column for column, source in enumerate(self.sources) if not source.has_order]

    def codes(self, column: int, rows: Rows) -> Rows:
        """A category's positions in its levels, with one past the last for a missing cell."""
        return np.fmin(self.values[:, column][rows], len(self.levels[column])).astype(np.intp)

    def take(self, rows: Rows) -> Inputs:
        """These rows, and no trace of the others: a level that only they had is gone."""
        values, levels = self.values[rows], list(self.levels)
        for column in self.unordered:
            codes = self.codes(column, rows)
            seen = np.bincount(codes, minlength=len(levels[column]) + 1)[:-1] > 0
            values[:, column] = np.append(np.cumsum(seen) - 1, np.nan)[codes]
            levels[column] = tuple(level for level, kept in zip(levels[column], seen, strict=True) if kept)
        numbers, origins = self.row_numbers[rows], self.origins[rows]
        return replace(self, values=values, levels=tuple(levels), row_numbers=numbers, taken=origins)

    def show(self, row: int, column: int) -> Text:
        """One cell, as the user would write it."""
        return self.sources[column].show(self.values[row, column], self.levels[column])

    def cells(self, row: int) -> dict[str, Text]:
        return {source.name: self.show(row, column) for column, source in enumerate(self.sources)}

    def state(self) -> dict[str, Any]:
        levels = [list(levels) for levels in self.levels]
        return {"values": self.values, "levels": levels, "row_numbers": self.row_numbers}

    @classmethod
    def restore(cls, state: dict[str, Any], sources: tuple[Source, ...]) -> Inputs:
        values, numbers = floats(state["values"], (None, len(sources))), state["row_numbers"]
        levels = tuple(map(labels, state["levels"]))
        expect(isinstance(numbers, np.ndarray) and numbers.dtype.kind == "i", "the row numbers")
        expect(numbers.shape == (len(values),) and not np.isinf(values).any(), "the training rows")
        for cells, known, source in zip(values.T, levels, sources, strict=True):
            if source.type.kind == "category":
                codes = np.array(cells)
                strays = (codes < 0) | (codes >= len(known)) | (codes > np.floor(codes))
                expect(not strays.any(), "the training levels")
            else:
                expect(not known, "the training levels")
        return cls(sources, values, levels, numbers, studied=True)


def columns_by_role(sources: Sequence[Source]) -> dict[str, Rows]:
    columns: dict[str, list[int]] = {}
    for column, source in enumerate(sources):
        columns.setdefault(source.role, []).append(column)
    return {role: np.array(found, np.intp) for role, found in columns.items()}


def with_zones(column: Column, rows: Rows | slice) -> ColumnType:
    """The type of a date that is counted in local time, with the zones of these rows."""
    offsets = np.zeros(0) if column.offsets is None else column.offsets[rows]
    return replace(column.type, zones=tuple(np.unique(offsets[~np.isnan(offsets)])))


def local(column: Column, trained: ColumnType) -> Column:
    """A date as its own clock shows it, since people keep their hours when summer time starts.

    UTC tells nothing of the local hour. If training or the cell is in it, training's one zone is used.
    """
    zones, offsets = trained.zones, column.offsets
    if zones is None or offsets is None:
        return column
    if len(zones) == 1:
        offsets = np.where(offsets * zones[0] == 0, zones[0], offsets)
    return replace(column, values=shifted(column.values, offsets), offsets=offsets)


def shifted(days: Any, hours: Any) -> Floats:
    return np.where(np.abs(hours) > 0, to_the_millisecond(days + hours / 24), days)


def to_the_millisecond(days: Any) -> Floats:
    """Rounded, so that a computed time is the very number that it would be read as, and a gap is exact."""
    return np.rint(days * 86_400e3) / 86_400e3


def check_zones(table: Table, column: Column, trained: ColumnType) -> None:
    """Say what ``local`` assumes about cells whose zone, or lack of one, training did not have."""
    known = trained.zones
    if known is None or (column.offsets is None and not known):
        return
    offsets = np.full(len(column.values), np.nan) if column.offsets is None else column.offsets
    given, zones = offsets[~np.isnan(column.values)], [f"UTC{zone:+g}" if zone else "UTC" for zone in known]
    if np.isin(given, known).all():
        return
    if len(known) > 1 and not given.any():
        raise VoisinError(
            msg(
                'Column "{column}" is in UTC, but the model learned from local times in several zones '
                "({zones}). Give the local times, with their zone or without one.",
                column=column.name,
                zones=abridge(zones),
            )
        )
    text = msg(
        'Column "{column}": some times do not have the zone of training ({zones}). '
        "Their hours are taken as they are written, so check that they follow the same clock.",
        column=column.name,
        zones=abridge(zones) or msg("no zone"),
    )
    if len(known) == 1 and ((given * known[0] == 0) & (given != known[0])).any():
        text = msg(
            'Column "{column}": some times were converted to {zone}, the zone of training.',
            column=column.name,
            zone=zones[0],
        )
    if (notice := Notice("time-zone", text)) not in table.notices:
        table.notices.append(notice)


def differ_by_rounding(low: Any, high: Any) -> Any:
    """Whether values from ``low`` to ``high`` are one number, as computed or saved in several ways."""
    with np.errstate(invalid="ignore", over="ignore"):
        span, size = high - low, np.maximum(np.abs(low), np.abs(high))
        counted = (span >= 1) & (size <= 2**53)
        single = (np.float32(low) == low) & (np.float32(high) == high) & (span < _WIDEST_SINGLE_ROUNDING)
    return (span >= 0) & ~counted & (span <= size * np.where(single, _SINGLE_ROUNDING, _ROUNDING))


def median(values: Floats, weights: Floats | None = None) -> float:
    """Of the values that are not NaN. np.nanmedian costs five times as much on a small column."""
    if weights is not None and np.ptp(weights):
        return float(np.nanquantile(values, 0.5, weights=weights, method="inverted_cdf"))
    values = values[~np.isnan(values)]
    middle = len(values) // 2
    values.partition(middle)
    return float(values[middle] if len(values) % 2 else values[:middle].max() / 2 + values[middle] / 2)
