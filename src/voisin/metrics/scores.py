"""The table of scores that a study can choose by. Each gives one value for each candidate."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter, methodcaller

import numpy as np

from voisin.errors import VoisinError, suggest
from voisin.locale import Message, Number, msg
from voisin.metrics import ranking, regression
from voisin.metrics.outcome import (
    Floats,
    Margins,
    Outcome,
    accuracy,
    defined_mean,
    f1,
    kappa,
    matthews,
    mean_recall,
    precision,
    sensitivity,
    specificity,
)
from voisin.table.column import Task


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

    def show(self, value: float | None) -> Number:
        return Number(value, self.spec)


def _of_margins(
    rate: Callable[[Margins], Floats], per_class: bool, m: Margins, positive: int | None
) -> Floats:
    values = rate(m)
    if not per_class:
        return values
    return defined_mean(values) if positive is None else values[..., positive]


def _of_classes(from_margins: Callable[[Margins, int | None], Floats], outcome: Outcome) -> Floats:
    return from_margins(outcome.margins, outcome.positive)


def _of_ranking(statistic: Callable[[ranking.Ranking], float], outcome: Outcome) -> Floats:
    """For the positive class or, when there is none, the mean of each class against the rest."""
    assert outcome.proba is not None
    classes = range(outcome.n_classes) if outcome.positive is None else [outcome.positive]
    values = [
        [statistic(ranking.Ranking.of(outcome.truth == label, proba[:, label])) for label in classes]
        for proba in outcome.proba
    ]
    return defined_mean(np.array(values))


def _of_fields(function: Callable[..., Floats], field_name: str, outcome: Outcome) -> Floats:
    return function(outcome.truth, getattr(outcome, field_name))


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


def _ranking_score(name: str, title: Message, statistic: Callable[[ranking.Ranking], float]) -> Score:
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
        _class_score("balanced_accuracy", msg("balanced accuracy"), mean_recall),
        _class_score("kappa", msg("kappa"), kappa, signed=True),
        _class_score("mcc", msg("Matthews correlation"), matthews, signed=True),
        _class_score("recall", msg("recall"), sensitivity, per_class=True),
        _class_score("specificity", msg("specificity"), specificity, per_class=True),
        _class_score("precision", msg("precision"), precision, per_class=True),
        _class_score("f1", msg("F1"), f1, per_class=True),
        _ranking_score("roc_auc", msg("ROC AUC"), attrgetter("roc_auc")),
        _ranking_score("average_precision", msg("average precision"), attrgetter("average_precision")),
        _proba_loss("log_loss", msg("log loss"), ranking.log_loss),
        _proba_loss("brier", msg("Brier score"), ranking.brier),
        _number_loss("rmse", msg("RMSE"), regression.rmse),
        _number_loss("mse", msg("MSE"), regression.mse),
        _number_loss("mae", msg("MAE"), regression.mae),
        Score(
            "r2",
            msg("R²"),
            partial(_of_fields, regression.r2, "predicted"),
            "regression",
            bounds=(-math.inf, 1.0),
            spec=".3f",
        ),
    )
}
# It never chooses. It leads a conclusion when even the MAE has no interval.
MEDIAN_ERROR = _number_loss("median_error", msg("median absolute error"), regression.median_error)
_OTHER_NAMES = {
    "sensitivity": "recall",
    "sens": "recall",
    "spec": "specificity",
    "roc": "roc_auc",
    "auc": "roc_auc",
    "logloss": "log_loss",
    "brier_score": "brier",
    "rsquared": "r2",
}


def find_score(name: str, task: Task) -> Score:
    """A score by voisin's name or caret's. ``precision_at_50`` is the precision of the first 50 alerts."""
    key = re.sub(r"[\s-]+", "_", str(name).strip().casefold())
    score = SCORES.get(_OTHER_NAMES.get(key, key))
    if alerts := re.fullmatch(r"precision(?:_at_|@)([1-9]\d{0,11})", key):
        k = int(alerts[1])
        title = msg("precision of the first {k} alerts", k=k)
        score = replace(_ranking_score(f"precision_at_{k}", title, methodcaller("precision_at", k)), alerts=k)
    if score is None or score.task != task:
        known = [known.name for known in SCORES.values() if known.task == task]
        known += ["precision_at_100"] if task == "classification" else []
        hint = suggest(key if score is None else "", known)
        raise VoisinError(msg('"{name}" is not a score for this target. {hint}', name=str(name), hint=hint))
    return score
