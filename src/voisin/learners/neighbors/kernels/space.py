"""The coordinates in which keys are computed, and the proof of how far rounding can raise a key.

Rows are centred, scaled, narrowed and stored column by column. For the cosine distance they are first
given unit length: their differences keep their digits at small angles, where 1 - cos would cancel.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.compiling import kernel
from voisin.jit.host import LANES
from voisin.jit.lanes import highest, lane_sum, maximum, rounded
from voisin.jit.load_store import OCTET, ahead, load_octet, signed, store_first
from voisin.learners.neighbors.kernels.metric import (
    POWER_ERROR,
    WITH_GAPS,
    Chebyshev,
    CompleteGower,
    Gower,
    Metric,
)
from voisin.learners.neighbors.kernels.shortlist import KeyBound

# Coordinates are clamped here, so that no key overflows. Clamping never lengthens a gap.
_FARTHEST = 2.0**50
# The points whose medians make the centre.
_SAMPLE = 31
# Above this power, relative to log2 of the columns, float32 keys would mostly vanish.
_STEEPEST = 4
# The range given to the codes of a category. It changes no key, but a tree cuts the column that varies most.
# Any cut between levels makes a whole gap, so it is worth more than a cut between numbers.
_LEVEL_SPAN = 4
# The cells that one task converts: enough to repay waking a thread, and few enough for Ctrl-C.
_FEWEST_CELLS, _MOST_CELLS = 50_000, 1_000_000


class MetricSpace:
    """A metric fitted to the training rows. ``firsts`` has one row number for each distinct row."""

    def __init__(self, X: NDArray[Any], firsts: NDArray[np.int32], metric: Metric) -> None:
        self.X, self.firsts, self.metric = X, firsts, metric
        self.columns = X.shape[1]
        # What a NaN becomes. Other distances have none, unless the user has since changed the array.
        self.missing = math.nan if metric.name in WITH_GAPS else 0.0
        (self._fit_ranges if metric.name == "gower" else self._fit_norm)(metric.gains(self.columns))

    def sample(self, size: int) -> NDArray[np.float64]:
        """Up to ``size`` evenly spaced points."""
        return self.X.take(self.firsts[:: -(-len(self.firsts) // size)], 0).astype(np.float64, copy=False)

    def thinned(self, every: int) -> MetricSpace:
        """The same coordinates, for a part of the points."""
        thin = copy.copy(self)
        thin.firsts = self.firsts[::every].copy()
        return thin

    def _fit_norm(self, gains: NDArray[np.float64]) -> None:
        name, p = self.metric.name, self.metric.p
        # The error of a key grows with the query's distance from the centre, so no outlier may move it.
        sample = self.sample(_SAMPLE)
        if name in WITH_GAPS:
            sample = np.where(sample == sample, sample, np.nan_to_num(np.fmax.reduce(sample)))
        self.centre = np.sort(sample, axis=0)[len(sample) // 2]
        with np.errstate(over="ignore", invalid="ignore"):
            typical = sorted((np.abs(sample - self.centre) * gains).max(axis=1).tolist())[len(sample) // 2]
        # A typical gap becomes 1, far from both ends of float32.
        self.zoom = 1 / typical if 1e-250 < typical < 1e250 else 1.0
        self.gains, self.scales = gains, gains * self.zoom
        self.term: Any = self.metric.term()
        steep = name == "minkowski" and p > _STEEPEST * math.log2(self.columns + 1)
        self.key_term: Any = Chebyshev() if steep else self.term

    def _fit_ranges(self, weights: NDArray[np.float64]) -> None:
        weights = weights / weights.max()
        low, high = (extreme.reduce(self.X).astype(np.float64) for extreme in (np.fmin, np.fmax))
        spans = np.array(self.metric.spans or np.where(high > low, high - low, np.inf))
        self.centre, self.scales, self.gains = np.nan_to_num(low), 1 / spans, weights
        shares, levels = weights / weights.sum(), list(self.metric.categorical)
        # A weight too small for float32 is raised in the denominator, which can only lower a key.
        counted = np.maximum(shares, 2.0**-100 * (shares > 0))
        shapes = np.column_stack([shares, np.full(self.columns, 2 * _FARTHEST), counted]).astype(np.float32)
        self.scales[levels] = _LEVEL_SPAN / np.where(high > low, high - low, 1)[levels]
        # The cap of a level is so low that any gap reaches it.
        spans[levels], shapes[levels, 0], shapes[levels, 1] = 0, shares[levels] * 2.0**70, 2.0**-70
        self.term = Gower(weights, spans, shapes)
        self.key_term = self.term if np.isnan(self.X.max()) else CompleteGower(*self.term)

    def key_term_for(self, packed: NDArray[Any]) -> Any:
        """``key_term``, unless it cannot take these queries."""
        unsuited = isinstance(self.key_term, CompleteGower) and np.isnan(packed).any()
        return self.term if unsuited else self.key_term

    def bound(self, dtype: Any) -> KeyBound:
        """The bound on keys computed from coordinates of this type.

        Let u be half the type's epsilon. Centring, scaling and narrowing move a coordinate c by at most
        3u|c|. Since |x| <= |q| + |x - q|, a computed gap is at most (1 + 4u)|x - q| + 7u|q|. By the
        triangle inequality the norm of the gaps is then at most (1 + 4u) t + 7u size: the error depends
        on the query alone, so no outlier among the points widens it. ``stretch`` also covers the sum, which
        rounds once a column, and the root halves that; Gower has two sums. ``floor`` covers underflow. The
        gaps to a box are no longer than those to any point in it, so the same bound holds for boxes.
        """
        name, p, columns = self.metric.name, self.metric.p, self.columns
        roundings = columns * {"gower": 2.0, "minkowski": 1.0, "manhattan": 1.0}.get(name, 0.5)
        # Each rounding is a little over u for float32. The 24 more cover 4u, and the steps after the sum.
        stretch = (1 + 2.0**-23.9) ** (roundings + 24)
        drift = 2.0**-22 if dtype == np.float32 else 2.0**-50  # For float32 only the narrowing counts.
        tiny = columns * 2.0**-120
        if name == "hamming":
            # Equal values stay equal, so rounding can only hide a mismatch.
            return KeyBound(1.0, stretch, float(columns), 1.0, 0.0, 0.0, 1.0, 2.0)
        if name == "gower":
            # A weighted mean of gaps errs by no more than their sum does; levels behave as under Hamming.
            return KeyBound(1.0, stretch, 1.0, 1.0, 2.0**-40, drift, 1.0, 2.0)
        if name == "nan_euclidean":
            # The root of a mean of squares errs by no more than that of their sum.
            unit = self.zoom / math.sqrt(columns)
            return KeyBound(2.0, stretch, unit, 1.0, math.sqrt(tiny), drift, 1.0, 2.0)
        if isinstance(self.key_term, Chebyshev):
            # The largest gap is at most the Minkowski distance.
            return KeyBound(1.0, stretch, self.zoom, 1.0, tiny, drift, 1.0, 2.0)
        if name == "minkowski":
            stretch *= 1 + POWER_ERROR
        if p < 1:
            # Here the key itself obeys the triangle inequality, and each column errs by (drift size)^p.
            spread = min(math.log2(2 * columns) / p, 900)
            floor = 2 * columns * 2.0 ** (-120 * p) if spread < 900 else math.inf
            return KeyBound(1.0, stretch, self.zoom**p, p, floor, drift * 2**spread, p, 2.0)
        factor = getattr(self.term, "factor", 0.0)
        if factor:
            # Squares of gaps under 1e-150 vanish in float64 too, and such points tie at 0.
            floor = math.sqrt(tiny) + self.zoom * 1e-150
            return KeyBound(2.0, stretch, self.zoom / math.sqrt(factor), 0.5, floor, drift, 1.0, 2.0)
        return KeyBound(p, stretch, self.zoom, 1.0, tiny ** (1 / p), drift, 1.0, 2.0)

    def pack(self, source: NDArray[Any], rows: NDArray[np.int32], out: NDArray[Any]) -> NDArray[np.float64]:
        """Fill ``out``, of shape (groups, columns, rows in a group), and return the size of each row."""
        sizes = np.empty(len(rows))

        def convert(part: tuple[int, int]) -> None:
            _pack(source, rows, *part, self.centre, self.scales, self.missing, out, sizes)

        in_parts(convert, len(rows), self.columns)
        return sizes


def directions(X: NDArray[Any]) -> NDArray[np.float64]:
    """A row of zeros has no direction: it points along one added column, at distance 1 from all others."""
    X, out = read_only(X), np.empty((len(X), X.shape[1] + 1))
    in_parts(lambda part: _normalise(X, part[0], part[1], out), *X.shape)
    return out


def read_only(X: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles apart for writable and read-only arrays, and for each order. Users bring them all."""
    view = np.ascontiguousarray(X).view()
    view.setflags(write=False)
    return view


def in_parts(task: Any, rows: int, columns: int) -> None:
    """Call ``task((start, stop))`` over all the rows, on several threads if they are many."""
    # A row costs about four cells more than it has.
    cells = rows * (columns + 4)
    if cells < 2 * _FEWEST_CELLS:
        task((0, rows))
        return
    parts = max(min(cells // _FEWEST_CELLS, 2 * parallel.threads()), cells // _MOST_CELLS)
    parallel.run(task, parallel.blocks(rows, -(-rows // (parts * LANES)) * LANES))


@kernel
def _pack(
    source: Any,
    rows: Any,
    start: int,
    stop: int,
    centre: Any,
    scales: Any,
    missing: float,
    out: Any,
    sizes: Any,
) -> None:
    width = out.shape[2]
    group, lane = start // width, start % width
    for position in range(start, stop):
        row, size = signed(rows[position]), 0.0
        cells, first = ahead(source, row * len(centre)), ahead(out, group * len(centre) * width + lane)
        for column in range(len(centre)):
            value = (cells[column] - centre[column]) * scales[column]
            if not abs(value) <= _FARTHEST:
                value = math.copysign(_FARTHEST, value) if value == value else missing
                size += _FARTHEST if value == value else 0.0
            else:
                size += abs(value)
            first[column * width] = value
        sizes[position] = size
        lane += 1
        if lane == width:
            group, lane = group + 1, 0


@kernel
def _normalise(X: Any, start: int, stop: int, out: Any) -> None:
    columns = X.shape[1]
    # Each square is cut into two whole numbers, small enough to add up exactly. The order of the columns
    # then changes no bit, which would otherwise decide between rows that are proportional but for rounding.
    scale = 2.0**52 / columns
    for row in range(start, stop):
        extremes = units = fractions = load_octet(X, 0, 0)
        for column in range(0, columns, OCTET):
            extremes = maximum(abs(load_octet(X, row * columns + column, columns - column)), extremes)
        # Dividing by the largest first avoids overflow, and gives proportional rows the same bits.
        largest = highest(extremes)
        for column in range(0, columns, OCTET):
            values = load_octet(X, row * columns + column, columns - column) / (largest or 1.0)
            squares = values * values * scale
            units = units + rounded(squares)
            fractions = fractions + rounded((squares - rounded(squares)) * scale)
            store_first(out, row * (columns + 1) + column, values, columns - column)
        shrink = math.sqrt(scale / (lane_sum(units) + lane_sum(fractions) / scale)) if largest else 0.0
        for column in range(columns):
            out[row, column] *= shrink
        out[row, columns] = largest == 0
