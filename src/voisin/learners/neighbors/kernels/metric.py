"""The distances on offer: how scikit-learn's parameters name them, and how a kernel computes them.

Every kernel is written once, against a *term*: a named tuple whose class says what one column adds to a
distance. A *key* is a quick float32 stand-in for a distance: the terms of the columns added up, with no
root taken. The same ``add_term`` serves a tile of queries, a leaf, a box, and the float64 measurement.

A new distance needs a name in METRICS, a term, and a bound on its keys in ``MetricSpace.bound``.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from voisin.errors import VoisinError, suggest
from voisin.jit.compiling import STEP_OPTIONS, Function, step
from voisin.jit.lanes import (
    converted,
    filled,
    float_bits,
    floor,
    from_bits,
    highest,
    lane_sum,
    maximum,
    minimum,
    multiply_add,
    to_float32,
    to_int32,
    where,
)
from voisin.jit.load_store import OCTET, load_octet
from voisin.learners.arguments import check_number
from voisin.locale import msg

_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_NAMES = {power: name for name, power in _POWERS.items()}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_ALIASES["p"] = "minkowski"
_IN_STUDIES = (*_POWERS, "minkowski", "sqeuclidean", "seuclidean", "hamming", "cosine", "gower")
# Those that have a term, and those that take NaN as a missing cell.
METRICS = (*_IN_STUDIES, "nan_euclidean")
WITH_GAPS = ("gower", "nan_euclidean")
EMBEDDED = ("haversine", "mahalanobis")
# Those that SciPy measures, pair by pair.
_SCIPY = (
    "braycurtis",
    "canberra",
    "correlation",
    "dice",
    "rogerstanimoto",
    "russellrao",
    "sokalsneath",
    "yule",
)
_NAMED = (*METRICS, *EMBEDDED, "jaccard", "precomputed", *_SCIPY)
FUNCTION = "function"
_PARAMETERS = {
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "gower": ("categorical", "w"),
    "mahalanobis": ("VI", "V"),
}
# A correlation matrix may have eigenvalues this far below 0 through rounding alone.
_ROUNDING = 1e-8

# The most by which ``rough_power(x, p)`` exceeds x^p, as a factor, is (1 + POWER_ERROR)^max(p, 1).
POWER_ERROR = 1e-3
# The key of two rows that share no column: above any other, and under NO_LIMIT.
_INCOMPARABLE = 1e38


class Metric(NamedTuple):
    """A checked choice of distance. Minkowski with p = 1, 2 or infinity goes by its own name."""

    name: str = "euclidean"
    p: float = 2.0
    # What each column's term is multiplied by. None is 1 for all.
    weights: tuple[float, ...] | None = None
    # Gower only: the columns that are compared for equality.
    categorical: tuple[int, ...] = ()
    # Gower only: what each column's gap is divided by. None is its range among the indexed rows.
    spans: tuple[float, ...] | None = None
    # The user's function or DistanceMetric, and its keywords. For Mahalanobis, see ``_inverse_root``.
    function: Any = None
    arguments: Mapping[str, Any] | None = None

    @classmethod
    def parse(cls, name: Any, columns: int, p: Any = 2, params: Mapping[str, Any] | None = None) -> Metric:
        """Read scikit-learn's ``metric``, ``p`` and ``metric_params`` for a matrix of this width."""
        if not isinstance(params, Mapping | None):
            raise VoisinError(
                msg("metric_params is {value}. Give a dictionary, or None.", value=repr(params))
            )
        if callable(name) or hasattr(name, "pairwise"):
            return cls(FUNCTION, function=name, arguments=params)
        name = _known_name(name)
        params = _known_parameters(name, params or {})
        if name == "mahalanobis":
            return cls(name, arguments={"root": _inverse_root(params, columns)})
        if name == "haversine" and columns != 2:
            problem = msg(
                "The haversine distance takes two columns, latitude and longitude, but X has {columns}.",
                columns=columns,
            )
            raise VoisinError(problem)
        weights = _per_column("w", params["w"], columns) if "w" in params else None
        if name == "minkowski":
            p = params.get("p", p)
            check_number_or_infinity("p", p, above=0)
            return cls(_NAMES.get(p, name), float(p), weights)
        if name == "seuclidean":
            variances = _per_column("V", params.get("V"), columns)
            # A column that never varies tells no rows apart.
            return cls(name, 2.0, tuple(1 / variance if variance else 0.0 for variance in variances))
        if name == "gower":
            return cls(name, 1.0, weights, _positions(params.get("categorical", ()), columns))
        return cls(name, _POWERS.get(name, 2.0))

    def effective(self, params: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
        """The name and parameters under which scikit-learn and SciPy know this distance."""
        if self.name == "minkowski" or (self.name in _POWERS and self.weights):
            return "minkowski", {"w": None, **(params or {}), "p": self.p}
        return self.function or self.name, {} if self.name in _POWERS else dict(params or {})

    def gains(self, columns: int) -> NDArray[np.float64]:
        """What multiplies each column's gap, before any power."""
        if self.weights is None:
            return np.ones(columns)
        return np.where(self.weights, np.power(self.weights, 1 / self.p), 0)

    def term(self) -> Any:
        """The term that computes this distance. Gower's depends on the rows, so MetricSpace makes it."""
        plain = {
            "manhattan": Manhattan,
            "chebyshev": Chebyshev,
            "hamming": Hamming,
            "nan_euclidean": NanEuclidean,
        }
        if self.name in plain:
            return plain[self.name]()
        if self.name == "minkowski":
            return Minkowski(self.p)
        return Euclidean({"sqeuclidean": 1.0, "cosine": 0.5}.get(self.name, 0.0))


def check_number_or_infinity(name: str, value: Any, **bounds: Any) -> None:
    if not (isinstance(value, numbers.Real) and value == math.inf):
        check_number(name, value, **bounds)


def check_study_metric(name: Any) -> None:
    """A study prepares its columns, and an explanation takes a distance apart column by column."""
    if not isinstance(name, str) or _known_name(name) not in _IN_STUDIES:
        raise VoisinError(
            msg(
                "Studies and explanations take these distances: {names}. For another, use "
                "KNeighborsClassifier or KNeighborsRegressor, whose kneighbors method lists the neighbours.",
                names=_IN_STUDIES,
            )
        )


def _known_name(name: Any) -> str:
    if isinstance(name, str) and _ALIASES.get(name, name) in _NAMED:
        return _ALIASES.get(name, name)
    shown = name if isinstance(name, str) else type(name).__name__
    raise VoisinError(
        msg('metric="{name}" is not available. {hint}', name=shown, hint=suggest(shown, _NAMED))
    )


def _known_parameters(name: str, params: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in params.items() if value is not None}
    for key in given:
        if key not in _PARAMETERS.get(name, ()):
            raise VoisinError(
                msg(
                    'metric_params has "{key}", which the {metric} distance does not use. Remove it.',
                    key=str(key),
                    metric=name,
                )
            )
    return given


def _per_column(key: str, given: Any, columns: int) -> tuple[float, ...]:
    values = np.asarray(given)
    numeric = values.shape == (columns,) and values.dtype.kind in "biuf"
    if not (numeric and np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise VoisinError(
            msg(
                'metric_params["{key}"] must hold one number for each column ({columns} in all), '
                "none negative and not all zero.",
                key=key,
                columns=columns,
            )
        )
    return tuple(values.astype(float).tolist())


def _inverse_root(params: Mapping[str, Any], columns: int) -> NDArray[np.float64]:
    """A matrix R for which R R' is the inverse of the covariance."""
    matrix = np.asarray(params.get("VI", params.get("V")))
    if matrix.shape == (columns, columns) and matrix.dtype.kind in "iuf" and np.isfinite(matrix).all():
        # Without the columns' units, small eigenvalues keep their digits.
        units = np.sqrt(np.abs(matrix.diagonal(), dtype=np.float64))
        units[units == 0] = 1
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(units, units))
        if "VI" in params and values[0] > -_ROUNDING:
            return units[:, np.newaxis] * vectors * np.sqrt(np.maximum(values, 0))
        if values[0] > columns * np.finfo(float).eps:
            return vectors / np.sqrt(values) / units[:, np.newaxis]
    raise VoisinError(
        msg(
            'The Mahalanobis distance needs metric_params["V"], an invertible covariance matrix of {columns} '
            'by {columns}, or its inverse as "VI". For example, V is numpy.cov(X.T).',
            columns=columns,
        )
    )


def _positions(given: Any, columns: int) -> tuple[int, ...]:
    values = np.asarray(given)
    if values.dtype.kind == "b" and values.shape == (columns,):
        values = np.flatnonzero(values)
    whole = values.ndim == 1 and (values.dtype.kind in "iu" or not values.size)
    if not (whole and ((values >= 0) & (values < columns)).all()):
        raise VoisinError(
            msg(
                'metric_params["categorical"] is {value}. Give a list of column positions from 0 to {last}.',
                value=repr(given),
                last=columns - 1,
            )
        )
    return tuple(sorted(set(values.tolist())))


def method(default: Function) -> Function:
    """A step whose first argument is a named tuple, whose class may replace it by a method of that name.

    The choice is made while compiling, so a kernel written once is compiled for each class that it meets.
    """

    def choose(*arguments: Any) -> Any:
        return getattr(arguments[0].instance_class, default.__name__, default)

    overload(default, jit_options=STEP_OPTIONS, strict=False)(choose)
    return default


class RowPair(NamedTuple):
    """Two rows to measure, by the positions at which they start, and what multiplies each gap."""

    X: NDArray[Any]
    row: int
    queries: NDArray[Any]
    query: int
    gains: NDArray[np.float64]


@method
def add_term(term: Any, total: Any, gap: Any, column: int) -> Any:
    """The total, with the term of one more column."""
    return total + abs(gap)


@method
def join(term: Any, total: Any, other: Any) -> Any:
    """The total of two sets of columns."""
    return total + other


@method
def add_weight(term: Any, weight: Any, gap: Any, column: int) -> Any:
    """For a distance that is a mean over the columns present: their weight, with one more column."""
    return weight


@method
def to_key(term: Any, total: Any, weight: Any) -> Any:
    """The key, once every column is added."""
    return to_float32(total)


@method
def distance(term: Any, pair: RowPair) -> float:
    """The true distance, in float64, by a sum whose order depends on nothing but the columns."""
    return lane_sum(_totals(term, pair))


class Manhattan(NamedTuple):
    """The sum of the gaps, which is what the defaults above compute."""


class Euclidean(NamedTuple):
    """The root of the sum of squares; or, with a ``factor``, that multiple of the sum."""

    factor: float = 0.0

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        return multiply_add(gap, gap, total)

    def distance(self, pair: RowPair) -> float:
        total = lane_sum(_totals(self, pair))
        if self.factor:
            return total * self.factor
        return math.sqrt(total) if 1e-280 < total < math.inf else _norm(pair, 2.0)


class Chebyshev(NamedTuple):
    """The largest gap."""

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        return maximum(abs(gap), total)

    def join(self, total: Any, other: Any) -> Any:
        return maximum(total, other)

    def distance(self, pair: RowPair) -> float:
        return highest(_totals(self, pair))


class Hamming(NamedTuple):
    """The share of the columns that differ."""

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        return where(gap == 0, total, total + 1)

    def distance(self, pair: RowPair) -> float:
        return lane_sum(_totals(self, pair)) / len(pair.gains)


class Minkowski(NamedTuple):
    """The p-th root of the sum of p-th powers."""

    p: float

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        return total + converted(rough_power(to_float32(abs(gap)), self.p), total)

    def distance(self, pair: RowPair) -> float:
        return _norm(pair, self.p)


class NanEuclidean(NamedTuple):
    """Euclidean on the columns that both rows have, scaled up to them all. A key is the mean square."""

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        return where(gap == gap, multiply_add(gap, gap, total), total)

    def add_weight(self, weight: Any, gap: Any, column: int) -> Any:
        return where(gap == gap, weight + 1, weight)

    def to_key(self, total: Any, weight: Any) -> Any:
        return to_float32(where(weight > 0, total / weight, _INCOMPARABLE))

    def distance(self, pair: RowPair) -> float:
        squares = missing = load_octet(pair.gains, 0, 0)
        for column in range(0, len(pair.gains), OCTET):
            gaps = _gaps(pair, column, len(pair.gains) - column)
            squares, missing = (
                add_term(self, squares, gaps, column),
                where(gaps == gaps, missing, missing + 1),
            )
        total, shared = lane_sum(squares), len(pair.gains) - lane_sum(missing)
        if not shared:
            return math.inf
        scale = len(pair.gains) / shared
        return math.sqrt(total * scale) if 1e-280 < total < 1e280 else _norm(pair, 2.0) * math.sqrt(scale)


class Gower(NamedTuple):
    """A weighted mean. In keys, a term is ``min(|gap|, cap) * slope``: a ramp, or a step for levels."""

    weights: NDArray[np.float64]
    # The training range of a numeric column, infinite if it is constant; 0 for a categorical one.
    spans: NDArray[np.float64]
    # (columns, 3): slope, cap and weight.
    shapes: NDArray[np.float32]

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        capped = minimum(abs(gap), self.shapes[column, 1])
        return where(gap == gap, multiply_add(capped, self.shapes[column, 0], total), total)

    def add_weight(self, weight: Any, gap: Any, column: int) -> Any:
        return where(gap == gap, weight + self.shapes[column, 2], weight)

    def to_key(self, total: Any, weight: Any) -> Any:
        return to_float32(where(weight > 0, total / weight, 1))

    def distance(self, pair: RowPair) -> float:
        total = weight = 0.0
        for column in range(len(self.spans)):
            gap, span = _gap(pair, column), self.spans[column]
            if gap == gap:
                total += self.weights[column] * (gap / span if span else np.float64(gap > 0))
                weight += self.weights[column]
        return total / weight if weight else 1.0


class CompleteGower(Gower):
    """Its keys where no cell is missing, in half the operations. The weights then add up to 1."""

    def add_term(self, total: Any, gap: Any, column: int) -> Any:
        return multiply_add(minimum(abs(gap), self.shapes[column, 1]), self.shapes[column, 0], total)

    def add_weight(self, weight: Any, gap: Any, column: int) -> Any:
        return weight

    def to_key(self, total: Any, weight: Any) -> Any:
        return to_float32(total)


@step
def rough_power(x: Any, p: float) -> Any:
    """x^p for x >= 0, as 2^(p log2 x), kept between 2^-126 and 2^100.

    Each polynomial is within 1.2e-4 of its function (test_metric.py checks the result for
    every mantissa), so the result is within a factor of 2^(1.2e-4 p) * (1 + 1.2e-4).
    """
    word = float_bits(x)
    m = from_bits(word & 0x7FFFFF | 0x3F800000) - 1
    series = multiply_add(multiply_add(multiply_add(m, -0.08477, 0.32560), m, -0.67994), m, 1.43901)
    logarithm = multiply_add(series, m, to_float32((word >> 23) - 127))
    exponent = minimum(maximum(logarithm * p, -126), 100)
    whole = floor(exponent)
    f = exponent - whole
    series = multiply_add(multiply_add(multiply_add(f, 0.07707, 0.22764), f, 0.69512), f, 1)
    return from_bits(float_bits(series) + (to_int32(whole) << 23))


@step
def _totals(term: Any, pair: RowPair) -> Any:
    columns = len(pair.gains)
    whole = columns - columns % OCTET
    total = filled(load_octet(pair.gains, 0, 0), 0)
    for column in range(0, whole, OCTET):
        total = add_term(term, total, _gaps(pair, column, OCTET), column)
    if whole < columns:
        total = add_term(term, total, _gaps(pair, whole, columns - whole), whole)
    return total


@step
def _gaps(pair: RowPair, column: int, count: int) -> Any:
    gaps = load_octet(pair.X, pair.row + column, count) - load_octet(pair.queries, pair.query + column, count)
    return gaps * load_octet(pair.gains, column, count)


@step
def _gap(pair: RowPair, column: int) -> float:
    return abs(np.float64(pair.X[pair.row + column]) - np.float64(pair.queries[pair.query + column]))


@step
def _norm(pair: RowPair, p: float) -> float:
    """Minkowski's distance. Dividing by the largest gap keeps the powers from overflowing or vanishing."""
    largest = total = 0.0
    for column in range(len(pair.gains)):
        gap = _gap(pair, column) * pair.gains[column]
        largest = gap if gap > largest else largest
    if largest == 0 or largest == math.inf:
        return largest
    # A power of two divides exactly, so whole numbers still tie to the last bit. But it leaves
    # ratios of up to 2, which a very large p would overflow.
    unit = largest if p > 500 else np.int64(np.float64(largest).view(np.int64) >> 52 << 52).view(np.float64)
    unit = unit or largest
    for column in range(len(pair.gains)):
        gap = _gap(pair, column) * pair.gains[column]
        total += (gap / unit) ** p if gap == gap else 0.0
    return unit * total ** (1 / p)
