"""One column at a time: its gaps, the figures of R's ``summary``, and its distribution."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Language, Message, Text, msg, render
from voisin.metrics.outcome import Floats, cross_table, largest, safe_to_show, unit_of
from voisin.recipe.inputs import Rows, Source, differ_by_rounding
from voisin.table.column import Column, Label, date_text

Type = Literal["number", "date", "category", "ordinal", "text", "empty"]

FIGURES = ("minimum", "first_quartile", "median", "mean", "third_quartile", "maximum")
_CONSTANT, _EMPTY, _OTHERS = msg("constant"), msg("empty"), msg("(others)")
# As in R's summary of a factor, the rarest levels beyond this number are pooled.
_MOST_LEVELS = 100
# A histogram has Sturges' number of bars, as in R, up to this. So many whole numbers get a bar each.
_MOST_BARS = 30
# Dates are counted in so many periods of equal length.
_PERIODS = 8


@dataclass(frozen=True, eq=False)
class Grouping:
    """The rows by level or by period. A missing cell is in the group after the last."""

    labels: tuple[Label | Message, ...]
    codes: Rows

    @classmethod
    def of_levels(cls, values: Floats, levels: tuple[Label, ...]) -> Grouping:
        codes = np.fmin(values, len(levels)).astype(np.intp)
        counts = np.bincount(codes, minlength=len(levels) + 1)[:-1]
        kept = np.flatnonzero(counts)
        if len(kept) == len(levels) <= _MOST_LEVELS:
            return cls(levels, codes)
        pooled = (_OTHERS,) if len(kept) > _MOST_LEVELS else ()
        kept = largest(counts.astype(float), _MOST_LEVELS - 1) if pooled else kept
        renumbered = np.append(np.full(len(levels), len(kept)), len(kept) + len(pooled))
        renumbered[kept] = np.arange(len(kept))
        return cls((*(levels[level] for level in kept), *pooled), renumbered[codes])

    @classmethod
    def of_dates(cls, days: Floats, first: float, last: float, timed: bool) -> Grouping:
        """Each period is named by its start, which is a whole day, or a whole minute in a short series."""
        unit = 1 / 1440 if timed and last - first < _PERIODS else 1.0
        start = math.floor(first / unit) * unit
        step = (math.floor((last - start) / unit / _PERIODS) + 1) * unit
        count = int((last - start) // step) + 1
        codes = np.fmin(np.maximum((days - start) // step, 0), count).astype(np.intp)
        return cls(tuple(date_text(start + step * period) for period in range(count)), codes)

    @cached_property
    def sizes(self) -> Rows:
        """The rows in each group, then those with a missing cell."""
        return np.bincount(self.codes, minlength=len(self.labels) + 1)

    def safe(self, show_rows: bool) -> NDArray[np.bool_]:
        """Which groups may be shown against another column."""
        return safe_to_show(self.sizes, show_rows)[:-1] | (self.sizes[:-1] == 0)

    def commonest(self, most: int, among: Any = True) -> tuple[Rows, list[Text]]:
        """The positions and names of the largest groups, in their own order. The pooled levels come last."""
        sizes = np.where([label is _OTHERS for label in self.labels], 0.5, self.sizes[:-1])
        eligible = np.flatnonzero(np.broadcast_to(among, len(sizes)))
        shown = eligible[largest(sizes[eligible], most)]
        labels = (self.labels[group] for group in shown)
        return shown, [label if isinstance(label, Message) else str(label) for label in labels]

    def crossed(self, other: Grouping) -> Rows:
        """The rows in each of these groups (down) and of the other's (across)."""
        return cross_table(self.codes, len(self.sizes), other.codes, len(other.sizes))[:-1, :-1]

    @property
    def keys(self) -> list[Label]:
        """The labels as plain values, the same in every language."""
        return [render(label, "en") if isinstance(label, Message) else label for label in self.labels]


@dataclass(frozen=True)
class ColumnSummary:
    """A figure that does not apply is None. Those of a date are text, and its deviation is in days."""

    name: str
    type: Type
    filled: int
    missing: int
    distinct: int
    minimum: Any = None
    first_quartile: Any = None
    median: Any = None
    mean: Any = None
    third_quartile: Any = None
    maximum: Any = None
    # With n − 1 in the denominator.
    std: float | None = None
    # Why a study would not use it.
    reason: Message | None = field(default=None, repr=False)
    # For a number: the counts of the bars and their edges, as ``numpy.histogram`` gives them.
    histogram: tuple[Rows, Floats] | None = field(default=None, repr=False, compare=False)
    # The cells: of a number, or of a category or a date.
    values: Floats | None = field(default=None, repr=False, compare=False)
    grouping: Grouping | None = field(default=None, repr=False, compare=False)
    source: Source | None = field(default=None, repr=False, compare=False)

    @property
    def counts(self) -> dict[Label, int]:
        """The rows in each level of a category, or in each period of a date."""
        groups = self.grouping
        return {} if groups is None else dict(zip(groups.keys, groups.sizes[:-1].tolist(), strict=True))

    @property
    def unit(self) -> float:
        """Of a number: what to divide it by, so that its squares stay in range."""
        return float(unit_of(np.array([self.minimum, self.maximum])))

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        names = ("name", "type", "filled", "missing", "distinct", *FIGURES, "std", "counts")
        bars = self.histogram and {"counts": self.histogram[0].tolist(), "edges": self.histogram[1].tolist()}
        reason = self.reason and render(self.reason, lang)
        return {name: getattr(self, name) for name in names} | {"histogram": bars, "left_out": reason}


def summarise_column(
    column: Column, source: Source, rows: Rows, row_numbers: NDArray[np.int64], reason: Message | None
) -> ColumnSummary:
    """The cells of a text or of an identifier are only counted: they may be people's names."""
    if column.type.kind != "category":
        return _measured(source, column.values[rows if len(rows) < len(row_numbers) else ...], reason)
    filled, distinct = column.tally(rows)
    summary = ColumnSummary(column.name, "text", filled, len(rows) - filled, distinct, reason=reason)
    if not filled:
        return replace(summary, type="empty", reason=_EMPTY)
    if reason is not None or source.role == "text":
        return summary
    values = source.ranks(column, row_numbers) if source.order else column.values
    return replace(
        summary,
        type="ordinal" if source.order else "category",
        grouping=Grouping.of_levels(values[rows], source.order or column.levels),
        reason=_CONSTANT if distinct == 1 and not summary.missing else None,
    )


def _measured(source: Source, values: Floats, reason: Message | None) -> ColumnSummary:
    """One sort gives the quartiles, the distinct values and the histogram."""
    ordered = np.sort(values)
    filled = int(np.searchsorted(ordered, np.nan))
    if not filled:
        return ColumnSummary(source.name, "empty", 0, len(values), 0, reason=_EMPTY)
    ordered = ordered[:filled]
    low, high = float(ordered[0]), float(ordered[-1])
    steps = ordered[1:] != ordered[:-1]
    distinct = 1 + int(np.count_nonzero(steps))
    if constant := bool(differ_by_rounding(low, high)):
        reason = reason or _CONSTANT
    few = np.append(ordered[:-1][steps], high) if distinct <= _MOST_BARS else ordered[:: 1 + filled // 100]
    whole = bool((few == few.round()).all())
    edges = np.array([low, high]) if constant else _edges(low, high, filled, whole)
    bars = np.diff(np.searchsorted(ordered, edges[1:-1]), prepend=0, append=filled), edges

    unit = float(unit_of(np.array([low, high])))
    ordered /= unit
    first, median, third = (_quantile(ordered, share) * unit for share in (0.25, 0.5, 0.75))
    mean = min(max(float(ordered.mean()), low / unit), high / unit)
    ordered -= mean
    std = math.sqrt(np.einsum("i,i", ordered, ordered) / (filled - 1)) * unit if filled > 1 else None
    figures: list[Any] = [low, first, median, mean * unit, third, high]
    counts = filled, len(values) - filled, distinct
    if not source.holds_dates:
        summary = ColumnSummary(source.name, "number", *counts, *figures)
        return replace(summary, std=std, reason=reason, histogram=bars, values=values, source=source)
    dates: list[Any] = [date_text(math.floor(day) if whole else day) for day in figures]
    summary = ColumnSummary(source.name, "date", *counts, *dates)
    return replace(summary, std=std, reason=reason, grouping=Grouping.of_dates(values, low, high, not whole))


def _quantile(ordered: Floats, share: float) -> float:
    """R's default, of type 7."""
    below, beyond = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(below)], ordered[int(below) + (beyond > 0)]
    return float(low + beyond * (high - low))


def _edges(low: float, high: float, count: int, whole: bool) -> Floats:
    """Multiples of a round width: 1, 2 or 5 times a power of ten. A bar holds its left edge."""
    if whole and high - low < _MOST_BARS and max(-low, high) < 2**52:
        return np.arange(low - 0.5, high + 1)
    bars = min(math.ceil(math.log2(count)) + 1, _MOST_BARS)
    width = max(high / bars - low / bars, 1e-300)
    power = 10.0 ** math.floor(math.log10(width))
    width = power * min((1, 2, 5, 10), key=lambda digit: abs(math.log(digit * power / width)))
    multiples = range(math.floor(low / width), max(math.ceil(high / width), math.floor(low / width) + 1) + 1)
    # 3 × 0.1 is not the 0.3 of a cell, which would fall in the wrong bar.
    return np.array([float(f"{multiple * width:.15g}") for multiple in multiples])
