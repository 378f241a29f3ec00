"""scikit-learn's ``scoring`` argument, applied to predictions that a sweep has already made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring, get_scorer

from voisin.learner import Predictions
from voisin.metrics.outcome import Outcome
from voisin.metrics.rates import Floats
from voisin.metrics.scores import SCORES, Score

# scikit-learn's names for the scores that voisin computes for all the candidates at once.
_OWN = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "r2": "r2",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}
# The type of what get_scorer and make_scorer return, which only ask an estimator for predictions.
_Scorer = type(get_scorer("accuracy"))


@dataclass(frozen=True)
class Scorers:
    # As GridSearchCV's ``scorer_``: one scorer, or a dict of them.
    public: Any
    several: bool
    names: tuple[str, ...]
    scorers: tuple[tuple[Any, Score | None], ...]

    @classmethod
    def of(cls, estimator: Any, scoring: Any, refit: Any) -> Scorers | None:
        """None if some scorer needs more than predictions, or if the arguments should be refused."""
        several = isinstance(scoring, dict | list | tuple | set)
        asked = {"score": scoring}
        if several:
            asked = dict(scoring) if isinstance(scoring, dict) else {name: name for name in scoring}
            if not asked or (refit and not callable(refit) and refit not in asked):
                return None
        if not all(isinstance(one, str | _Scorer | None) for one in asked.values()):
            return None
        task, default = ("classification", "accuracy") if is_classifier(estimator) else ("regression", "r2")
        scorers = []
        for one in (default if one is None else one for one in asked.values()):
            own = SCORES[_OWN[one]] if one in _OWN else None
            scorers.append((get_scorer(one), own if own and own.task == task else None))
        public = {name: check_scoring(estimator, one) for name, one in asked.items()}
        return cls(public if several else public["score"], several, tuple(asked), tuple(scorers))

    @property
    def need_shares(self) -> bool:
        return any(own is None for _, own in self.scorers)

    def measure(self, classes: NDArray[Any], truth: NDArray[Any], made: Predictions, by_row: bool) -> Floats:
        """(candidates, splits, scorers). With ``by_row`` each row is a split; otherwise there is one."""
        outcome = Outcome(truth, made.values, made.shares, len(classes))
        parts = (outcome.take(np.array([row])) for row in range(len(truth))) if by_row else [outcome]
        figures = [[_measure(scorer, own, classes, part) for scorer, own in self.scorers] for part in parts]
        return np.array(figures).transpose(2, 0, 1)


def _measure(scorer: Any, own: Score | None, classes: NDArray[Any], outcome: Outcome) -> Floats:
    # Where a score is undefined, scikit-learn has its own conventions.
    if own is not None and not np.isnan(values := own.measure(outcome)).any():
        return values * own.sign
    rows = np.zeros((len(outcome.truth), 1))
    if not len(classes):
        return np.array([scorer(_PastRegressor(values), rows, outcome.truth) for values in outcome.predicted])
    replays = (_PastClassifier(classes, outcome, candidate) for candidate in range(len(outcome.predicted)))
    return np.array([scorer(replay, rows, classes[outcome.truth]) for replay in replays])


class _PastRegressor(RegressorMixin, BaseEstimator):
    """Stands in for a fitted candidate, and repeats its predictions."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def predict(self, X: Any) -> Floats:
        return self.values


class _PastClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: NDArray[Any], outcome: Outcome, candidate: int) -> None:
        self.classes_, self.outcome, self.candidate = classes, outcome, candidate

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.outcome.predicted[self.candidate]]

    def predict_proba(self, X: Any) -> Floats:
        assert self.outcome.shares is not None
        return self.outcome.shares[self.candidate]
