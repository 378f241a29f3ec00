"""Scores of predicted classes. Each works on any number of confusion matrices at once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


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


def ratio(top: Any, bottom: Any) -> Floats:
    """A quotient that is NaN, with no warning, where ``bottom`` is zero."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def defined_mean(values: Floats, axis: int = -1) -> Floats:
    defined = ~np.isnan(values)
    return ratio(np.where(defined, values, 0).sum(axis=axis), defined.sum(axis=axis))


def unit_of(values: Floats, axis: int = -1) -> Floats:
    """A power of two near the largest value. Dividing by it is exact, and keeps squares within range."""
    return np.asarray(np.ldexp(0.5, np.frexp(np.abs(values).max(axis=axis, initial=0))[1]))


def or_none(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def accuracy(m: Margins) -> Floats:
    return ratio(m.hits.sum(axis=-1), m.actual.sum(axis=-1))


def kappa(m: Margins) -> Floats:
    n, chance = m.actual.sum(axis=-1), (m.predicted * m.actual).sum(axis=-1)
    return ratio(n * m.hits.sum(axis=-1) - chance, n * n - chance)


def matthews(m: Margins) -> Floats:
    n = m.actual.sum(axis=-1)
    covariance = n * m.hits.sum(axis=-1) - (m.predicted * m.actual).sum(axis=-1)
    spread = (n * n - (m.predicted**2).sum(axis=-1)) * (n * n - (m.actual**2).sum(axis=-1))
    return ratio(covariance, np.sqrt(spread))


def mean_recall(m: Margins) -> Floats:
    return defined_mean(sensitivity(m))


# The rest give one value for each class against the others.


def sensitivity(m: Margins) -> Floats:
    return ratio(m.hits, m.actual)


def specificity(m: Margins) -> Floats:
    return ratio(m.rejections, m.n - m.actual)


def precision(m: Margins) -> Floats:
    return ratio(m.hits, m.predicted)


def negative_predictive_value(m: Margins) -> Floats:
    return ratio(m.rejections, m.n - m.predicted)


def f1(m: Margins) -> Floats:
    return ratio(2 * m.hits, m.predicted + m.actual)
