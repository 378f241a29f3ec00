"""The truth beside what candidates predicted, and the arithmetic that their scores share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.locale import msg

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

# In a file of predictions: the name of their column, and the start of the name of each class's.
PREDICTION, PROBABILITY = "prediction", "probability_"

# The figures of a smaller group are its rows' own cells.
_FEWEST_SUMMARISED = 3
# A table of up to so many rows is an exercise, whose working must be whole.
_ROWS_OF_AN_EXERCISE = 15
TOO_SMALL = msg("The values of a group of one or two rows are shown only with --show-rows.")


@dataclass(frozen=True, eq=False)
class Outcome:
    # (rows,): class numbers, or numbers.
    truth: NDArray[Any]
    # (candidates, rows), and (candidates, rows, classes).
    predicted: NDArray[Any]
    proba: Floats | None = None
    n_classes: int = 0
    positive: int | None = None
    # (rows,): how much each counts. None: all count alike.
    weights: Floats | None = None

    @cached_property
    def margins(self) -> Margins:
        candidates, count = len(self.predicted), self.n_classes
        # Each candidate has two counters for each class that it predicts: wrongly, and rightly.
        cells = np.multiply(self.predicted, 2, dtype=np.intp, casting="unsafe", order="C")
        cells += self.predicted == self.truth
        cells += 2 * count * np.arange(candidates)[:, np.newaxis]
        weights = None if self.weights is None else np.tile(self.weights, candidates)
        sums = np.bincount(cells.ravel(), weights, 2 * count * candidates).astype(np.float64)
        wrong, right = sums[::2].reshape(-1, count), sums[1::2].reshape(-1, count)
        actual = np.bincount(self.truth.astype(np.intp), self.weights, count).astype(np.float64)
        return Margins(right, right + wrong, actual)

    def take(self, rows: NDArray[Any]) -> Outcome:
        proba = None if self.proba is None else self.proba[:, rows]
        truth, weights = self.truth[rows], of_rows(self.weights, rows)
        return replace(self, truth=truth, predicted=self.predicted[:, rows], proba=proba, weights=weights)


class Margins(NamedTuple):
    """Row counts by class, on the last axis: all that these scores need of a confusion matrix."""

    hits: Floats
    predicted: Floats
    actual: Floats

    @classmethod
    def of_matrix(cls, counts: NDArray[Any]) -> Margins:
        """From counts with the predictions in rows and the truth in columns."""
        table = counts.astype(np.float64)
        return cls(np.diagonal(table), table.sum(axis=1), table.sum(axis=0))

    @property
    def n(self) -> Floats:
        return self.actual.sum(axis=-1, keepdims=True)

    @property
    def rejections(self) -> Floats:
        """Rows rightly predicted as some other class."""
        return self.n - self.actual - self.predicted + self.hits


def choose_classes(proba: Floats, positive: int | None, threshold: float | None) -> NDArray[np.intp]:
    """The likeliest class or, given a threshold and two classes, the positive one from there up."""
    if threshold is None or positive is None:
        return proba.argmax(axis=-1)
    return np.where(proba[..., positive] >= threshold, positive, 1 - positive)


def of_rows(values: NDArray[Any] | None, rows: NDArray[Any]) -> NDArray[Any] | None:
    return None if values is None else values[rows]


def quantile(values: Floats, levels: Any, weights: Floats | None) -> Floats:
    """Along the last axis."""
    method: Any = "linear" if weights is None else "inverted_cdf"
    return np.asarray(np.quantile(values, levels, axis=-1, weights=weights, method=method))


def ratio(top: Any, bottom: Any) -> Floats:
    """A quotient that is NaN, with no warning, where ``bottom`` is zero."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def defined_mean(values: Floats, axis: int = -1) -> Floats:
    defined = ~np.isnan(values)
    return ratio(np.where(defined, values, 0).sum(axis=axis), defined.sum(axis=axis))


def unit_of(values: Floats, axis: int = -1) -> Floats:
    """A power of two near the largest value. Dividing by it is exact, and keeps squares within range."""
    return np.asarray(np.ldexp(0.5, np.frexp(np.abs(values).max(axis=axis, initial=0))[1]))


def largest(values: Floats, most: int) -> NDArray[np.intp]:
    """The positions of the largest values, in their own order."""
    return np.sort(np.argsort(-values, kind="stable")[:most])


def cross_table(
    down: Any, height: int, across: Any, width: int, weights: Floats | None = None
) -> NDArray[Any]:
    """The rows in each pair of groups, which are numbered from 0."""
    cells = down.astype(np.intp, copy=False) * width + across
    return np.bincount(cells, weights, height * width).reshape(height, width)


def safe_to_show(sizes: NDArray[Any], show_rows: bool) -> NDArray[np.bool_]:
    """For groups of so many rows: whether a report may give their means, shares and quartiles."""
    return np.asarray((sizes >= _FEWEST_SUMMARISED) | (show_rows or sizes.sum() <= _ROWS_OF_AN_EXERCISE))


def target_steps(y: NDArray[Any], classes: bool) -> NDArray[Any]:
    """How much the target changes from each row to the next."""
    return np.diff(y) != 0 if classes else np.square(np.diff(y))


def ranks_of(values: Floats) -> Floats:
    """For each value, how many are smaller."""
    return np.searchsorted(np.sort(values), values).astype(np.float64)


def or_none(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
