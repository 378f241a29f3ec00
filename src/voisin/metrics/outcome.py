"""The truth beside what candidates predicted, and the arithmetic that their scores share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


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
        if self.weights is not None:

            def count(classes: NDArray[Any], among: Any = True) -> Floats:
                return np.asarray(np.bincount(classes, self.weights * among, self.n_classes), np.float64)

            sums = np.array([(count(one, one == self.truth), count(one)) for one in self.predicted])
            return Margins(sums[:, 0], sums[:, 1], count(self.truth))
        # Imported here, so that the scores of numbers need no Numba.
        from voisin.metrics.kernels import tally

        hits, predicted = np.zeros((2, len(self.predicted), self.n_classes))
        truth = np.require(self.truth, np.intp, ["C", "W"])
        tally(truth, np.require(self.predicted, np.intp, ["C", "W"]), hits, predicted)
        return Margins(hits, predicted, np.bincount(truth, minlength=self.n_classes).astype(np.float64))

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


def target_steps(y: NDArray[Any], classes: bool) -> NDArray[Any]:
    """How much the target changes from each row to the next."""
    return np.diff(y) != 0 if classes else np.square(np.diff(y))


def ranks_of(values: Floats) -> Floats:
    """For each value, how many are smaller."""
    return np.searchsorted(np.sort(values), values).astype(np.float64)


def or_none(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
