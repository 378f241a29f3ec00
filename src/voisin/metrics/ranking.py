"""Scores and curves of predicted probabilities.

There is one threshold for each distinct score, so no result depends on the order of tied rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.metrics.outcome import Floats, Margins, ratio


@dataclass(frozen=True, eq=False)
class Ranking:
    """Raising an alert at ``thresholds[i]`` or above raises ``alerts[i]``, of which ``hits[i]`` are right."""

    thresholds: Floats
    alerts: Floats
    hits: Floats

    @classmethod
    def of(cls, is_positive: Any, scores: Any) -> Ranking:
        scores = np.asarray(scores, dtype=np.float64)
        # Two plain sorts and a merge are several times faster than one argsort.
        ascending, positives = np.sort(scores), np.sort(scores[np.asarray(is_positive, dtype=bool)])
        firsts = np.flatnonzero(np.concatenate(([True], ascending[1:] != ascending[:-1])))
        thresholds = ascending[firsts]
        hits = np.bincount(np.searchsorted(thresholds, positives), minlength=len(thresholds))[::-1].cumsum()
        return cls(thresholds[::-1], (len(scores) - firsts[::-1]).astype(np.float64), hits.astype(np.float64))

    @property
    def precision(self) -> Floats:
        return self.hits / self.alerts

    @property
    def recall(self) -> Floats:
        return ratio(self.hits, self.hits[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return ratio(self.alerts - self.hits, self.alerts[-1] - self.hits[-1])

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_positive_rate)))

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())

    def precision_at(self, k: int) -> float:
        """The share of positives among the k highest scores. A tie across the cut counts pro rata."""
        if k > self.alerts[-1]:
            return np.nan
        return float(np.interp(k, np.append(0, self.alerts), np.append(0, self.hits)) / k)

    def margins(self) -> Margins:
        """The confusion at each threshold, with the positive class second."""
        n, positives = self.alerts[-1], self.hits[-1]
        rejections = n - positives - (self.alerts - self.hits)
        return Margins(
            np.column_stack([rejections, self.hits]),
            np.column_stack([n - self.alerts, self.alerts]),
            np.array([n - positives, positives]),
        )


@dataclass(frozen=True, eq=False)
class Calibration:
    """In bins of about equal size: the mean probability, the share of positives, and the rows."""

    predicted: Floats
    observed: Floats
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, is_positive: Any, probabilities: Floats, bins: int = 10) -> Calibration:
        edges = np.unique(np.quantile(probabilities, np.linspace(0, 1, bins + 1)[1:-1]))
        _, bin_of, rows = np.unique(
            np.searchsorted(edges, probabilities), return_inverse=True, return_counts=True
        )
        return cls(np.bincount(bin_of, probabilities) / rows, np.bincount(bin_of, is_positive) / rows, rows)


def log_loss(truth: NDArray[Any], proba: Floats) -> Floats:
    """``shares`` is (..., rows, classes)."""
    return np.asarray(surprise(_proba_of_truth(truth, proba)).mean(axis=-1))


def surprise(proba: Floats) -> Floats:
    """The log loss of each probability. One of 0 counts as a rounding step, as in scikit-learn."""
    return np.asarray(-np.log(np.maximum(proba, np.finfo(np.float64).eps)))


def brier(truth: NDArray[Any], proba: Floats) -> Floats:
    """The squared error summed over the classes, halved when there are two, as in scikit-learn."""
    squares = np.einsum("...rc,...rc->...", proba, proba) / len(truth)
    total = np.maximum(squares - 2 * _proba_of_truth(truth, proba).mean(axis=-1) + 1, 0)
    return np.asarray(total / 2 if proba.shape[-1] == 2 else total)


def _proba_of_truth(truth: NDArray[Any], proba: Floats) -> Floats:
    return proba[..., np.arange(len(truth)), truth]
