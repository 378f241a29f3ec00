"""The formula of every score, and the table of those that a study can choose by.

A formula gives one value for each candidate. Classes are scored from their Margins, and probabilities
from their Ranking, which has one threshold for each distinct value: the order of tied rows changes nothing.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError, suggest
from voisin.locale import Language, Message, Number, msg, plural
from voisin.metrics.outcome import Floats, Margins, Outcome, defined_mean, or_none, quantile, ratio, unit_of
from voisin.table.column import Task

# Those of caret and scikit-learn.
_OTHER_NAMES = {
    "error_rate": "error",
    "sensitivity": "recall",
    "sens": "recall",
    "spec": "specificity",
    "roc": "roc_auc",
    "auc": "roc_auc",
    "logloss": "log_loss",
    "brier_score": "brier",
    "rsquared": "r2",
}


@dataclass(frozen=True)
class Score:
    name: str
    title: Message
    measure: Callable[[Outcome], Floats] = field(repr=False)
    task: Task = "classification"
    higher_is_better: bool = True
    needs_proba: bool = False
    bounds: tuple[float, float] = (0.0, 1.0)
    # How a value is shown.
    spec: str = ".1%"
    # For a score of predicted classes: the same, from margins and the positive class.
    from_margins: Callable[[Margins, int | None], Floats] | None = field(default=None, repr=False)
    # For the precision of the first alerts: their number.
    alerts: int = 0

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def best(self) -> float:
        """The score of a perfect prediction."""
        return self.bounds[self.higher_is_better]

    @property
    def wants_mean(self) -> bool:
        """Whether, for a number, the best prediction is the mean of what the target could be."""
        return self.name in ("rmse", "mse", "r2")

    def show(self, value: float | None) -> Number:
        return Number(value, self.spec)


def find_score(name: str, task: Task) -> Score:
    """A score by voisin's name or caret's. ``precision_at_50`` is the precision of the first 50 alerts."""
    key = re.sub(r"[\s-]+", "_", str(name).strip().casefold())
    score = SCORES.get(_OTHER_NAMES.get(key, key))
    if alerts := re.fullmatch(r"precision(?:_at_|@)([1-9]\d{0,11})", key):
        k = int(alerts[1])
        title = plural("precision of the first alert", "precision of the first {n} alerts", k)
        score = replace(_ranking_score(f"precision_at_{k}", title, methodcaller("precision_at", k)), alerts=k)
    if score is None or score.task != task:
        known = [known.name for known in SCORES.values() if known.task == task]
        known += ["precision_at_100"] if task == "classification" else []
        hint = suggest(key if score is None else "", known)
        raise VoisinError(
            msg(
                '"{name}" is not a score for this target. {hint}',
                name=str(name),
                hint=hint,
                choice_of="score",
            )
        )
    return score


def check_truth(score: Score, truth: Floats, target: str) -> None:
    if score.name == "rmsle" and truth.min() < 0:
        raise VoisinError(
            msg(
                'The RMSLE compares logarithms, but "{target}" goes down to {value}. Use --score rmse.',
                target=target,
                value=float(truth.min()),
            )
        )


def accuracy(m: Margins) -> Floats:
    return ratio(m.hits.sum(axis=-1), m.actual.sum(axis=-1))


def error_rate(m: Margins) -> Floats:
    return ratio(m.actual.sum(axis=-1) - m.hits.sum(axis=-1), m.actual.sum(axis=-1))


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


# The next five give one value for each class against the others.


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


@dataclass(frozen=True, eq=False)
class Ranking:
    """Raising an alert at ``thresholds[i]`` or above raises ``alerts[i]``, of which ``hits[i]`` are right."""

    thresholds: Floats
    alerts: Floats
    hits: Floats

    @classmethod
    def of(cls, is_positive: Any, scores: Any, weights: Floats | None = None) -> Ranking:
        scores = np.asarray(scores, dtype=np.float64)
        if weights is not None:
            distinct, ranks = np.unique(-scores, return_inverse=True)
            return cls(
                -distinct, *(np.bincount(ranks, weights * among).cumsum() for among in (1, is_positive))
            )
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
class CalibrationCurve:
    """In bins of about equal size: the mean probability, the share of positives, and the rows."""

    predicted: Floats
    observed: Floats
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, is_positive: Any, probabilities: Floats, bins: int = 10) -> CalibrationCurve:
        edges = np.unique(np.quantile(probabilities, np.linspace(0, 1, bins + 1)[1:-1]))
        _, bin_of, rows = np.unique(
            np.searchsorted(edges, probabilities), return_inverse=True, return_counts=True
        )
        return cls(np.bincount(bin_of, probabilities) / rows, np.bincount(bin_of, is_positive) / rows, rows)


def log_loss(truth: NDArray[Any], proba: Floats, weights: Floats | None = None) -> Floats:
    """``proba`` is (..., rows, classes)."""
    return _mean(surprise(_proba_of_truth(truth, proba)), weights)


def surprise(proba: Floats) -> Floats:
    """The log loss of each probability. One of 0 counts as a rounding step, as in scikit-learn."""
    return np.asarray(-np.log(np.maximum(proba, np.finfo(np.float64).eps)))


def brier(truth: NDArray[Any], proba: Floats, weights: Floats | None = None) -> Floats:
    """The squared error summed over the classes, halved when there are two, as in scikit-learn."""
    squares = _mean(np.einsum("...c,...c->...", proba, proba), weights)
    total = np.maximum(squares - 2 * _mean(_proba_of_truth(truth, proba), weights) + 1, 0)
    return np.asarray(total / 2 if proba.shape[-1] == 2 else total)


def _proba_of_truth(truth: NDArray[Any], proba: Floats) -> Floats:
    return proba[..., np.arange(len(truth)), truth]


def mse(truth: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    squares, unit = _mean_square(predicted - truth, weights)
    return np.asarray(squares * unit * unit)


def rmse(truth: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    squares, unit = _mean_square(predicted - truth, weights)
    return np.asarray(np.sqrt(squares) * unit)


def rmsle(truth: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    return rmse(logarithms(truth), logarithms(predicted), weights)


def logarithms(values: Floats) -> Floats:
    """Those that the RMSLE compares. A prediction below 0 counts as 0."""
    return np.asarray(np.log1p(np.maximum(values, 0)))


def _mean(values: Floats, weights: Floats | None) -> Floats:
    return np.asarray(np.average(values, axis=-1, weights=weights))


def _mean_square(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The mean square in some unit, and that unit: the square of 1e-200 itself would be 0."""
    unit = unit_of(values)
    return _mean(np.square(values / unit[..., np.newaxis]), weights), unit


def mae(truth: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    return _mean(np.abs(predicted - truth), weights)


def median_error(truth: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    return quantile(np.abs(predicted - truth), 0.5, weights)


def r2(truth: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    """One minus the share of the variance left in the errors. caret squares a correlation instead."""
    # Shifting first makes the variance of a constant exactly zero.
    shifted = truth - truth[0]
    (left, unit), (variance, own_unit) = (
        _mean_square(predicted - truth, weights),
        _mean_square(shifted - _mean(shifted, weights), weights),
    )
    with np.errstate(over="ignore"):
        return 1 - ratio(left, variance) * (unit / own_unit) * (unit / own_unit)


@dataclass(frozen=True, eq=False, repr=False)
class Errors(Displayed):
    truth: Floats
    predicted: Floats
    weights: Floats | None = None

    @property
    def n(self) -> int:
        return len(self.truth)

    @property
    def residuals(self) -> Floats:
        return self.truth - self.predicted

    @property
    def mse(self) -> float:
        return float(mse(self.truth, self.predicted, self.weights))

    @property
    def rmse(self) -> float:
        return float(rmse(self.truth, self.predicted, self.weights))

    @property
    def mae(self) -> float:
        return float(mae(self.truth, self.predicted, self.weights))

    @property
    def r2(self) -> float | None:
        return or_none(r2(self.truth, self.predicted, self.weights))

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n", "rmse", "mse", "mae", "r2")}

    document = written_by("voisin.metrics.report:errors_document")
    full_document = written_by("voisin.metrics.report:errors_report")


def _of_margins(
    rate: Callable[[Margins], Floats], per_class: bool, m: Margins, positive: int | None
) -> Floats:
    values = rate(m)
    if not per_class:
        return values
    return defined_mean(values) if positive is None else values[..., positive]


def _of_classes(from_margins: Callable[[Margins, int | None], Floats], outcome: Outcome) -> Floats:
    return from_margins(outcome.margins, outcome.positive)


def _of_ranking(statistic: Callable[[Ranking], float], outcome: Outcome) -> Floats:
    """For the positive class or, when there is none, the mean of each class against the rest."""
    assert outcome.proba is not None
    classes = range(outcome.n_classes) if outcome.positive is None else [outcome.positive]
    values = [
        [statistic(Ranking.of(outcome.truth == label, proba[:, label], outcome.weights)) for label in classes]
        for proba in outcome.proba
    ]
    return defined_mean(np.array(values))


def _of_fields(function: Callable[..., Floats], field_name: str, outcome: Outcome) -> Floats:
    return function(outcome.truth, getattr(outcome, field_name), outcome.weights)


def _class_score(
    name: str,
    title: Message,
    rate: Callable[[Margins], Floats],
    per_class: bool = False,
    signed: bool = False,
) -> Score:
    from_margins = partial(_of_margins, rate, per_class)
    bounds, spec = ((-1.0, 1.0), ".3f") if signed else ((0.0, 1.0), ".1%")
    measure = partial(_of_classes, from_margins)
    return Score(name, title, measure, bounds=bounds, spec=spec, from_margins=from_margins)


def _ranking_score(name: str, title: Message, statistic: Callable[[Ranking], float]) -> Score:
    return Score(name, title, partial(_of_ranking, statistic), needs_proba=True, spec=".3f")


def _proba_loss(name: str, title: Message, loss: Callable[..., Floats]) -> Score:
    measure = partial(_of_fields, loss, "proba")
    return Score(name, title, measure, "classification", False, True, (0.0, math.inf), ".4f")


def _number_loss(name: str, title: Message, loss: Callable[..., Floats]) -> Score:
    measure = partial(_of_fields, loss, "predicted")
    return Score(name, title, measure, "regression", False, False, (0.0, math.inf), "")


SCORES = {
    score.name: score
    for score in (
        _class_score("accuracy", msg("accuracy"), accuracy),
        replace(_class_score("error", msg("error rate"), error_rate), higher_is_better=False),
        _class_score("balanced_accuracy", msg("balanced accuracy"), mean_recall),
        _class_score("kappa", msg("kappa"), kappa, signed=True),
        _class_score("mcc", msg("Matthews correlation"), matthews, signed=True),
        _class_score("recall", msg("recall"), sensitivity, per_class=True),
        _class_score("specificity", msg("specificity"), specificity, per_class=True),
        _class_score("precision", msg("precision"), precision, per_class=True),
        _class_score("f1", msg("F1"), f1, per_class=True),
        _ranking_score("roc_auc", msg("ROC AUC"), attrgetter("roc_auc")),
        _ranking_score("average_precision", msg("average precision"), attrgetter("average_precision")),
        _proba_loss("log_loss", msg("log loss"), log_loss),
        _proba_loss("brier", msg("Brier score"), brier),
        _number_loss("rmse", msg("RMSE"), rmse),
        _number_loss("mse", msg("MSE"), mse),
        _number_loss("mae", msg("MAE"), mae),
        _number_loss("rmsle", msg("RMSLE"), rmsle),
        Score(
            "r2",
            msg("R²"),
            partial(_of_fields, r2, "predicted"),
            "regression",
            bounds=(-math.inf, 1.0),
            spec=".3f",
        ),
    )
}
# It never chooses. It leads a conclusion when even the MAE has no interval.
MEDIAN_ERROR = _number_loss("median_error", msg("median absolute error"), median_error)
