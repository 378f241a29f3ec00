"""scikit-learn's ``scoring`` argument, applied to predictions that a sweep has already made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring, get_scorer

from voisin.learner import Learner, Predictions, Rows, Split
from voisin.metrics.outcome import Outcome
from voisin.metrics.rates import Floats
from voisin.metrics.scores import SCORES, Score
from voisin.selection.split_data import NoSweep, rows_of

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
    def of(cls, estimator: Any, scoring: Any, refit: Any) -> Scorers:
        """Raises NoSweep if a scorer may need the estimator itself, or if the arguments are wrong."""
        several = isinstance(scoring, dict | list | tuple | set)
        asked = {"score": scoring}
        if several:
            asked = dict(scoring) if isinstance(scoring, dict) else {name: name for name in scoring}
            named = 0 < len(scoring) == sum(isinstance(name, str) for name in asked)
            if not named or (refit and not callable(refit) and refit not in asked):
                raise NoSweep("The scores need distinct names, one of which refit gives.")
        if not all(isinstance(one, str | _Scorer | None) for one in asked.values()):
            raise NoSweep("A plain function is given the fitted estimator.")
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

    def measure(
        self, learner: Learner, classes: NDArray[Any], y: Any, sample: Any, split: Split, made: Predictions
    ) -> Floats:
        """(candidates, splits, scorers). Under leave-one-out each row is a split; otherwise there is one."""
        whole = Outcome(sample.y[split.validation], made.values, made.shares, len(classes))
        origin, parts = sample.origin[split.validation], [(whole, slice(None))]
        if split.leave_out:
            parts = [(whole.take(np.array([row])), slice(row, row + 1)) for row in range(len(origin))]

        def measure(scorer: Any, own: Score | None, outcome: Outcome, rows: Rows) -> Floats:
            # Where a score is undefined, scikit-learn has its own conventions.
            if own is not None and not np.isnan(values := own.measure(outcome)).any():
                return values * own.sign
            # A user's function gets the truth in the user's own container.
            X, truth = np.zeros((len(rows), 1)), rows_of(y, rows)
            return np.array([scorer(replay, X, truth) for replay in _replays(learner, classes, outcome)])

        figures = [[measure(*pair, part, origin[rows]) for pair in self.scorers] for part, rows in parts]
        return np.array(figures).transpose(2, 0, 1)


def _replays(learner: Learner, classes: NDArray[Any], outcome: Outcome) -> list[BaseEstimator]:
    if not len(classes):
        return list(map(_PastRegressor, outcome.predicted))
    kind = _PastDecider if hasattr(learner, "decision_function") else _PastClassifier
    return [kind(classes, outcome, candidate) for candidate in range(len(outcome.predicted))]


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


class _PastDecider(_PastClassifier):
    """A scorer that prefers the decision function must not be given probabilities in its place."""

    def decision_function(self, X: Any) -> Floats:
        raise NoSweep("A sweep keeps no decision function.")
