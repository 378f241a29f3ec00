"""Scalings that bend. Each is a (2, n) array: ascending values, and what they become, from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voisin.jit.compiling import kernel
from voisin.jit.load_store import unsigned
from voisin.recipe.inputs import Floats, Rows

# A column with more distinct values than this is interpolated between as many quantiles.
_RANK_KNOTS, _LEARNED_KNOTS = 1000, 200
# The part of a learned scale that follows the forest. The rest is linear, which keeps near values apart.
_BEND = 0.6
_ROWS_AT_ONCE = 1024


class Bends(NamedTuple):
    """The knots of all the columns, end to end. Column i has those from ``starts[i]`` to the next start."""

    starts: Rows
    values: Floats
    images: Floats
    # Up to the next knot, and 0 past a column's last.
    slopes: Floats

    @classmethod
    def of(cls, knots: Sequence[Floats]) -> Bends:
        starts = np.cumsum([0, *(column.shape[1] for column in knots)])
        values, images = np.ascontiguousarray(np.concatenate(knots, axis=1))
        slopes = np.zeros(len(values))
        with np.errstate(all="ignore"):
            slopes[:-1] = np.diff(images) / np.diff(values)
        slopes[starts[starts > 0] - 1] = 0
        return cls(starts, values, images, slopes)

    def apply(self, matrix: Floats, places: Rows) -> None:
        """Interpolate ``matrix[:, places]`` in place, as ``np.interp`` would each column."""
        _bend(matrix, places, *self, np.empty(_ROWS_AT_ONCE), np.empty(_ROWS_AT_ONCE, np.intp))


@kernel
def _bend(
    matrix: Floats,
    places: Rows,
    starts: Rows,
    values: Floats,
    images: Floats,
    slopes: Floats,
    cells: Floats,
    below: Rows,
) -> None:
    for first in range(0, len(matrix), len(cells)):
        count = min(len(cells), len(matrix) - first)
        for column in range(len(places)):
            place, span = unsigned(places[column]), starts[column + 1] - starts[column]
            if span < 2:
                continue
            for i in range(count):
                cells[i], below[i] = matrix[unsigned(first + i), place], starts[column]
            # All the cells halve their range together, so that no search waits on a branch or a load.
            while span > 1:
                half = span // 2
                for i in range(count):
                    below[i] += half * (values[unsigned(below[i] + half)] <= cells[i])
                span -= half
            for i in range(count):
                knot = unsigned(below[i])
                gap = cells[i] - values[knot]
                matrix[unsigned(first + i), place] = images[knot] + (0.0 if gap <= 0 else slopes[knot] * gap)


def rank_knots(values: Floats) -> Floats:
    """Each value's mean rank."""
    ascending = np.sort(values)
    distinct = _spaced(ascending, _RANK_KNOTS)
    first, after = np.searchsorted(ascending, distinct), np.searchsorted(ascending, distinct, "right")
    return np.array([distinct, (first + after - 1) / (2 * max(1, len(ascending) - 1))])


def learned_knots(values: Floats, thresholds: Floats, gains: Floats) -> Floats:
    """Two values are far apart when a forest gained much by cutting between them."""
    ascending = np.sort(values)
    distinct = _spaced(ascending, _LEARNED_KNOTS)
    if len(distinct) < 3:
        return np.array([distinct, np.arange(len(distinct))])
    straight = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    passed = np.append(0, np.cumsum(gains))[np.searchsorted(thresholds, distinct)]
    shares = np.diff(np.searchsorted(ascending, distinct, "right"), prepend=0) / len(ascending)
    bent = _BEND * _standardised(passed, shares) + (1 - _BEND) * _standardised(straight, shares)
    return np.array([distinct, (bent - bent[0]) / (bent[-1] - bent[0])])


def _spaced(ascending: Floats, most: int) -> Floats:
    distinct = np.concatenate([ascending[:1], ascending[1:][ascending[1:] > ascending[:-1]]])
    if len(distinct) <= most:
        return distinct
    return np.unique(ascending[np.linspace(0, len(ascending) - 1, most).astype(np.intp)])


def _standardised(values: Floats, shares: Floats) -> Floats:
    if values[0] == values[-1]:
        return np.zeros(len(values))
    values = (values - values[0]) / (values[-1] - values[0])
    centred: Floats = values - (values * shares).sum()
    return centred / float(np.sqrt((centred**2 * shares).sum()))
