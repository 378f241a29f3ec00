"""Filling and scaling of the columns that have an order: numbers, dates and ordinals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from voisin.jit.compiling import kernel
from voisin.recipe.guide import Guide
from voisin.recipe.inputs import Floats, Inputs, Rows, differ_by_rounding, median
from voisin.recipe.knots import Bends, learned_knots, rank_knots
from voisin.recipe.legend import Scale

SCALES: tuple[Scale, ...] = get_args(Scale)


@dataclass(frozen=True, eq=False)
class Scaling:
    """For each of ``Inputs.numeric``: a missing cell becomes ``fill``, and x becomes (x - offset) / unit.

    A column that varied only by rounding, if at all, has an infinite unit, so any new value becomes 0.
    """

    fill: Floats
    offset: Floats
    unit: Floats
    # The training range, or (inf, -inf) for an empty column.
    low: Floats
    high: Floats
    # For each column, where the scaling bends.
    knots: tuple[Floats, ...] = ()

    @classmethod
    def learn(
        cls, inputs: Inputs, rows: Rows, scale: Scale, fill: bool, final: bool, guide: Guide | None
    ) -> Scaling:
        """Unless ``final``, a column with no missing cell anywhere is spared its median."""
        columns = inputs.numeric
        low, high = np.full((2, len(inputs.sources)), [[np.inf], [-np.inf]])
        _extremes(inputs.values, rows, low, high)
        low, high = low[columns], high[columns]
        np.copyto(high, low, where=differ_by_rounding(low, high))
        empty, varies = low > high, low < high
        start, span = np.where(empty, 0.0, low), np.where(varies, high - low, np.inf)
        medians = np.zeros(len(columns)) if fill else np.full(len(columns), np.nan)
        if fill:
            for position in np.flatnonzero(~empty & (final or inputs.missing[columns] > 0)):
                medians[position] = median(inputs.values[rows, columns[position]])
        offset, unit, knots = np.zeros(len(columns)), np.ones(len(columns)), []
        if scale == "range":
            offset, unit = start, span
        elif scale == "standard":
            offset, unit = _standard(inputs.values, rows, columns, medians, start, span)
        elif scale != "none":
            sample = rows if guide is None or scale == "rank" else guide.sample
            for i, column in enumerate(columns):
                values = _filled(inputs.values[sample, column], medians[i])
                if guide is None or scale == "rank":
                    knots.append(rank_knots(values))
                else:
                    ends = [] if empty[i] else [low[i], high[i]]
                    knots.append(learned_knots(np.append(values, ends), *guide.cuts[column]))
        offset, unit = np.where(varies, offset, start), np.where(varies, unit, np.inf)
        return cls(medians, offset, unit, low, high, tuple(knots))

    def write(self, values: Floats, rows: Rows, columns: Rows, out: Floats, places: Rows) -> None:
        """Put ``values[rows, columns]``, prepared, into ``out[:, places]``."""
        _rescale(values, rows, columns, self.fill, self.offset, self.unit, out, places)
        if self.knots:
            self._bends.apply(out, places)

    @cached_property
    def _bends(self) -> Bends:
        return Bends.of(self.knots)

    def key(self) -> bytes:
        return b"".join(array.tobytes() for array in (self.fill, self.offset, self.unit, *self.knots))


def _standard(
    values: Floats, rows: Rows, columns: Rows, fill: Floats, low: Floats, span: Floats
) -> tuple[Floats, Floats]:
    """The mean and n - 1 deviation, computed in units of the range so that no square overflows."""
    with np.errstate(invalid="ignore", divide="ignore"):
        count, total, _ = _moments_about(values, rows, columns, fill, low, span)
        mean = low + span * (total / count)
        _, total, squares = _moments_about(values, rows, columns, fill, mean, span)
        return mean, span * np.sqrt((squares - total**2 / count) / (count - 1))


def _moments_about(
    values: Floats, rows: Rows, columns: Rows, fill: Floats, centre: Floats, unit: Floats
) -> Floats:
    sums = np.zeros((3, len(columns)))
    _add_moments(values, rows, columns, fill, centre, unit, sums)
    return sums


def _filled(values: Floats, fill: float) -> Floats:
    gaps = np.isnan(values)
    return values[~gaps] if np.isnan(fill) else np.where(gaps, fill, values)


@kernel
def _extremes(values: Floats, rows: Rows, low: Floats, high: Floats) -> None:
    for row in rows:
        for column in range(values.shape[1]):
            # A comparison with NaN is false, so missing cells are passed over.
            value = values[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]


@kernel
def _add_moments(
    values: Floats, rows: Rows, columns: Rows, fill: Floats, centre: Floats, unit: Floats, sums: Floats
) -> None:
    for row in rows:
        for i in range(len(columns)):
            value = values[row, columns[i]]
            gap = ((fill[i] if np.isnan(value) else value) - centre[i]) / unit[i]
            if not np.isnan(gap):
                sums[0, i] += 1.0
                sums[1, i] += gap
                sums[2, i] += gap * gap


@kernel
def _rescale(
    values: Floats,
    rows: Rows,
    columns: Rows,
    fill: Floats,
    offset: Floats,
    unit: Floats,
    out: Floats,
    places: Rows,
) -> None:
    for position in range(len(rows)):
        for i in range(len(columns)):
            value = values[rows[position], columns[i]]
            # Adding zero turns -0.0 into 0.0.
            out[position, places[i]] = ((fill[i] if np.isnan(value) else value) - offset[i]) / unit[i] + 0.0
