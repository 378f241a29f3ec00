"""The encoders of numbers, dates and ordinals. Each fills its column with the median, and scales it.

A scaling is a straight line, or else bends at knots: a (2, n) array of ascending values, and of what they
become.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from voisin.errors import abridge
from voisin.locale import Message, msg, plural
from voisin.recipe.encoder import CONSTANT, Encoder, EncoderGroup, TrainingPart, Writer
from voisin.recipe.inputs import Floats, Inputs, Rows, Source, differ_by_rounding, median
from voisin.recipe.kernels import bend, extremes, moments, rescale
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.state import expect, finite

SCALINGS = {
    "range": msg("scaled to 0–1"),
    "standard": msg("standardised"),
    "rank": msg("replaced by its rank"),
    "robust": msg("divided by its interquartile range"),
    "none": msg("not scaled"),
}
# The numbers that are learned for each column, in the order of NumberEncoder's fields.
_FIGURES = ("fill", "offset", "unit", "low", "high")

# A column with more distinct values than this is interpolated between as many quantiles. A rank is then
# right to about a thousandth.
_RANK_KNOTS = 1000
# A robust score is straight up to 4 spreads from the median, and then gains 2 each time the gap doubles.
_SPREADS, _SCORES = 2.0 ** np.arange(2, 64), 2.0 * np.arange(2, 64)


@dataclass(frozen=True, eq=False)
class Scaling(EncoderGroup):
    """The encoders of one class as arrays. On a wide table, an object for each would slow every split."""

    columns: Rows
    kind: type[Any]
    # By position among the inputs.
    sources: Sequence[Source] | Mapping[int, Source]
    coding: Coding
    # A line for each of _FIGURES, with an entry for each column.
    figures: Floats
    # One for each column, or none if the scaling is straight.
    knots: Sequence[Floats]

    @classmethod
    def learn(cls, kind: type[Encoder], part: TrainingPart, columns: Rows) -> Self:
        inputs, scale = part.inputs, part.coding.scale
        low, high = extremes(inputs.values, part.rows)[:, columns]
        np.copyto(high, low, where=differ_by_rounding(low, high))
        empty, varies = low > high, low < high
        start, span = np.where(empty, 0.0, low), np.where(varies, high - low, np.inf)
        fill = _medians(part, columns, empty)
        offset, unit, knots = np.zeros(len(columns)), np.ones(len(columns)), []
        if scale == "range":
            offset, unit = start, span
        elif scale == "standard":
            offset, unit = _standard(inputs.values, part.rows, columns, fill, start, span)
        elif scale != "none":
            knots = list(map(partial(_knots, part), columns, fill))
        offset, unit = np.where(varies, offset, start), np.where(varies, unit, np.inf)
        figures = np.array([fill, offset, unit, low, high])
        return cls(columns, kind, inputs.sources, part.coding, figures, knots)

    @classmethod
    def of(cls, columns: Rows, encoders: Sequence[Any]) -> Self:
        figures = np.array([[getattr(encoder, name) for encoder in encoders] for name in _FIGURES])
        knots = [encoder.knots for encoder in encoders if encoder.knots is not None]
        sources = {column: encoder.source for column, encoder in zip(columns.tolist(), encoders, strict=True)}
        return cls(columns, type(encoders[0]), sources, encoders[0].coding, figures, knots)

    def encoders(self) -> list[Encoder]:
        knots: Sequence[Any] = self.knots or [None] * len(self.columns)
        each = zip(self.columns.tolist(), self.figures.T.tolist(), knots, strict=True)
        return [self.kind(self.sources[column], self.coding, *figures, own) for column, figures, own in each]

    def key(self) -> Hashable:
        # The range, which follows, plays no part in the matrix.
        return b"".join(array.tobytes() for array in (self.figures[:3], *self.knots))

    def widths(self) -> Rows:
        return np.ones(len(self.columns), np.intp)

    def apply(self, inputs: Inputs, starts: Rows) -> list[Writer]:
        def write(rows: Rows, out: Floats) -> None:
            fill, offset, unit = self.figures[:3]
            rescale(inputs.values, rows, self.columns, fill, offset, unit, out, starts)
            below = np.empty(len(out), np.intp)
            for place, knots in zip(starts.tolist(), self.knots, strict=False):
                if knots.shape[1] > 1:
                    bend(out, place, knots, below)

        return [write]


@dataclass(frozen=True, eq=False)
class NumberEncoder(Encoder):
    """A missing cell becomes ``fill``, x becomes (x - offset) / unit, and any knots then bend it.

    A column that varied only by rounding, if at all, has an infinite unit, so any new value becomes 0.
    """

    title = plural("number", "number", 1)
    group = Scaling
    feature_kind: ClassVar[Literal["number", "date", "ordinal"]] = "number"

    fill: float
    offset: float
    unit: float
    # The training range, or (inf, -inf) for an empty column.
    low: float
    high: float
    knots: Floats | None

    @classmethod
    def left_out(cls, inputs: Inputs, column: int, coding: Coding) -> tuple[NDArray[np.bool_], Floats | None]:
        values, alone = inputs.values[:, column], np.zeros(len(inputs), bool)
        if inputs.missing[column] == len(inputs):
            return alone, None
        for holders in (values == np.nanmin(values), values == np.nanmax(values)):
            alone |= holders & (holders.sum() == 1)
        if not (inputs.missing[column] and coding.fill):
            return alone, None
        # The median of the rest depends only on which side of it the row lies.
        return alone, np.nan_to_num(np.sign(values - median(values)), nan=2)

    def usual_range(self) -> tuple[float, float]:
        """The training range, and as much again on either side."""
        span = self.high - self.low
        return (self.low - span, self.high + span) if span > 0 else super().usual_range()

    def features(self) -> list[Feature]:
        name, varies = self.source.name, self.unit < np.inf
        knots = (self.knots[1], self.knots[0]) if varies and self.knots is not None else None
        unit = self.unit if varies else 0.0
        return [Feature(name, name, self.feature_kind, self.source.order, self.offset, unit, knots)]

    def describe(self) -> list[Message]:
        if self.unit == np.inf:
            return [CONSTANT]
        return [*self.counting(), SCALINGS["standard" if self.coding.standardises else self.coding.scale]]

    def counting(self) -> list[Message]:
        """How the cells became numbers."""
        return []

    def describe_missing(self, count: int) -> Message:
        return plural(
            "{n} missing cell filled with the median, {value}",
            "{n} missing cells filled with the median, {value}",
            count,
            value=self.source.show(self.fill, self.source.order),
        )

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_FIGURES, "knots")}

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Self:
        fill, offset, unit, low, high = figures = [state[name] for name in _FIGURES]
        expect(all(type(figure) is float for figure in figures), "the scaling")
        expect(math.isfinite(offset) and unit > 0, "the scaling")
        expect(math.isfinite(fill) if coding.fill else math.isnan(fill), "the fill values")
        knots = None if state["knots"] is None else finite(state["knots"], (2, None))
        expect((knots is not None) == (coding.scale == "rank"), "the knots")
        expect(knots is None or (np.diff(knots) >= 0).all(), "the knots")
        return cls(source, coding, fill, offset, unit, low, high, knots)


class DateEncoder(NumberEncoder):
    """Scales the days since 1970."""

    title = msg("date")
    feature_kind = "date"

    def counting(self) -> list[Message]:
        return [msg("counted in days")]


class OrdinalEncoder(NumberEncoder):
    """Scales each level's position in the order that the user gave."""

    title = plural("ordinal", "ordinal", 1)
    feature_kind = "ordinal"

    def counting(self) -> list[Message]:
        return [msg("coded in the order {levels}", levels=abridge(map(str, self.source.order)))]


def _medians(part: TrainingPart, columns: Rows, empty: NDArray[np.bool_]) -> Floats:
    """Unless the part is final, a column with no missing cell anywhere is spared its median."""
    if not part.coding.fill:
        return np.full(len(columns), np.nan)
    medians, weights = np.zeros(len(columns)), None if part.target is None else part.target.weights
    weights = None if weights is None else weights[part.rows]
    for position in np.flatnonzero(~empty & (part.final or part.inputs.missing[columns] > 0)):
        medians[position] = median(part.inputs.values[part.rows, columns[position]], weights)
    return medians


def _standard(
    values: Floats, rows: Rows, columns: Rows, fill: Floats, low: Floats, span: Floats
) -> tuple[Floats, Floats]:
    """The mean and n - 1 deviation, computed in units of the range so that no square overflows."""
    with np.errstate(invalid="ignore", divide="ignore"):
        count, total, _ = moments(values, rows, columns, fill, low, span)
        mean = low + span * (total / count)
        _, total, squares = moments(values, rows, columns, fill, mean, span)
        return mean, span * np.sqrt((squares - total**2 / count) / (count - 1))


def _knots(part: TrainingPart, column: int, fill: float) -> Floats:
    values = part.inputs.values[part.rows, column]
    gaps = np.isnan(values)
    if part.coding.scale == "robust":
        return _robust_knots(np.zeros(1) if gaps.all() else values[~gaps])
    return rank_knots(values[~gaps] if np.isnan(fill) else np.where(gaps, fill, values))


def _robust_knots(values: Floats) -> Floats:
    """No outlier changes the scale. Where most cells are equal, the spread is the others' usual gap."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    gaps = np.abs(values - middle)[
        ~differ_by_rounding(np.minimum(values, middle), np.maximum(values, middle))
    ]
    spread = max(high - low, median(gaps)) if len(gaps) else 1.0
    spreads, scores = (np.append(-side[::-1], side) for side in (_SPREADS, _SCORES))
    return np.array([middle + spread * spreads, scores])


def rank_knots(values: Floats) -> Floats:
    """Each value's mean rank."""
    ascending = np.sort(values)
    distinct = np.concatenate([ascending[:1], ascending[1:][ascending[1:] > ascending[:-1]]])
    if len(distinct) > _RANK_KNOTS:
        distinct = np.unique(ascending[np.linspace(0, len(ascending) - 1, _RANK_KNOTS).astype(np.intp)])
    first, after = np.searchsorted(ascending, distinct), np.searchsorted(ascending, distinct, "right")
    return np.array([distinct, (first + after - 1) / (2 * max(1, len(ascending) - 1))])
