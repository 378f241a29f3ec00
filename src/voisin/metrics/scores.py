"""The formula of every score, and the table of those that a study can choose by.

A formula gives one value for each candidate. Classes are scored from their Margins, and probabilities
from their Ranking, which has one threshold for each distinct value: the order of tied rows changes nothing.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Literal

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
# The first two need only the order of the probabilities.
PROBABILITY_SCORES = ("roc_auc", "average_precision", "log_loss", "brier")


@dataclass(frozen=True)
class Score:
    name: str
    title: Message
    # What the formula is given: the Margins and the positive class, a Ranking, or the truth, the weights and
    # the field of an Outcome that has this name.
    reads: Literal["margins", "ranking", "proba", "predicted"]
    formula: Callable[..., Any] = field(repr=False)
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    # How a value is shown.
    spec: str = ".3f"
    # For the precision of the first alerts: their number.
    alerts: int = 0

    def measure(self, outcome: Outcome) -> Floats:
        """A rate or a ranking is that of the positive class or, with none, the mean over the classes."""
        if self.reads == "margins":
            return np.asarray(self.formula(outcome.margins, outcome.positive))
        truth, weights = outcome.truth, outcome.weights
        if self.reads != "ranking":
            return np.asarray(self.formula(truth, getattr(outcome, self.reads), weights))
        assert outcome.proba is not None
        classes = range(outcome.n_classes) if outcome.positive is None else [outcome.positive]
        values = [
            [self.formula(Ranking.of(truth == label, proba[:, label], weights)) for label in classes]
            for proba in outcome.proba
        ]
        return defined_mean(np.array(values))

    @property
    def task(self) -> Task:
        return "regression" if self.reads == "predicted" else "classification"

    @property
    def needs_proba(self) -> bool:
        return self.reads in ("ranking", "proba")

    @property
    def from_margins(self) -> Callable[[Margins, int | None], Floats] | None:
        """For a score of predicted classes: the same, from margins and the positive class."""
        return self.formula if self.reads == "margins" else None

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
        score = Score(f"precision_at_{k}", title, "ranking", methodcaller("precision_at", k), alerts=k)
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
    left, unit = _mean_square(predicted - truth, weights)
    variance, own_unit = _mean_square(shifted - _mean(shifted, weights), weights)
    with np.errstate(over="ignore"):
        return 1 - ratio(left, variance) * (unit / own_unit) * (unit / own_unit)


@dataclass(frozen=True, eq=False, repr=False)
class Errors(Displayed):
    truth: Floats
    predicted: Floats
    weights: Floats | None = None
    # The columns that hold the two, if they come from a file.
    origins: tuple[str, str] | None = None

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


def _overall(rate: Callable[[Margins], Floats], m: Margins, positive: int | None) -> Floats:
    return rate(m)


def _of_positive(rate: Callable[[Margins], Floats], m: Margins, positive: int | None) -> Floats:
    return defined_mean(rate(m)) if positive is None else rate(m)[..., positive]


_share = partial(Score, spec=".1%")
_agreement = partial(Score, bounds=(-1.0, 1.0))
_loss = partial(Score, higher_is_better=False, bounds=(0.0, math.inf), spec="")

SCORES = {
    score.name: score
    for score in (
        _share("accuracy", msg("accuracy"), "margins", partial(_overall, accuracy)),
        _share("error", msg("error rate"), "margins", partial(_overall, error_rate), higher_is_better=False),
        _share("balanced_accuracy", msg("balanced accuracy"), "margins", partial(_overall, mean_recall)),
        _agreement("kappa", msg("kappa"), "margins", partial(_overall, kappa)),
        _agreement("mcc", msg("Matthews correlation"), "margins", partial(_overall, matthews)),
        _share("recall", msg("recall"), "margins", partial(_of_positive, sensitivity)),
        _share("specificity", msg("specificity"), "margins", partial(_of_positive, specificity)),
        _share("precision", msg("precision"), "margins", partial(_of_positive, precision)),
        _share("f1", msg("F1"), "margins", partial(_of_positive, f1)),
        Score("roc_auc", msg("ROC AUC"), "ranking", attrgetter("roc_auc")),
        Score("average_precision", msg("average precision"), "ranking", attrgetter("average_precision")),
        _loss("log_loss", msg("log loss"), "proba", log_loss, spec=".4f"),
        _loss("brier", msg("Brier score"), "proba", brier, spec=".4f"),
        _loss("rmse", msg("RMSE"), "predicted", rmse),
        _loss("mse", msg("MSE"), "predicted", mse),
        _loss("mae", msg("MAE"), "predicted", mae),
        _loss("rmsle", msg("RMSLE"), "predicted", rmsle),
        Score("r2", msg("R²"), "predicted", r2, bounds=(-math.inf, 1.0)),
    )
}
# It never chooses. It leads a conclusion when even the MAE has no interval.
MEDIAN_ERROR = _loss("median_error", msg("median absolute error"), "predicted", median_error)
