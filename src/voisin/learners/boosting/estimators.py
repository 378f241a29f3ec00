"""Gradient boosting as an estimator, for classes or for numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import check_choice
from voisin.learners.arguments import check_flag, check_number
from voisin.learners.boosting.booster import Boosters
from voisin.learners.boosting.ensemble import BoostedTrees, probabilities
from voisin.learners.boosting.kernels.grower import Style
from voisin.learners.boosting.kernels.predictor import MOST_BINS, MOST_LEAVES
from voisin.learners.learner import Findings, Params, Parts, Predictions, Rows, Sample, State
from voisin.learners.trees.base import LABELS, TreeFamily, seed_of
from voisin.learners.units import Units
from voisin.locale import Message, msg, plural
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect

# As in scikit-learn, early_stopping="auto" holds rows out of a table that has more than this.
_STOPS_EARLY_ABOVE = 10_000
# One tree serves all the classes, so a round has more trees with more classes, up to this.
_MOST_TREES_A_ROUND = 4

# Few bins, drawn rows and smoothed leaves each lowered the error on 28 tables of up to 3,000 rows.
_STUDY_GRID: dict[str, list[Any]] = {
    "max_iter": [25, 50, 100, 200, 400],
    "max_leaf_nodes": [6, 24],
    "max_bins": [12],
    "subsample": [0.6],
    "path_smooth": [10],
}
_LARGE_STUDY_GRID: dict[str, list[Any]] = {"max_leaf_nodes": [24, 128], "max_bins": [32], "subsample": [0.3]}
_STUDY_LEAF_ROWS = 5

_RANGES: dict[str, dict[str, Any]] = {
    "learning_rate": {"above": 0, "most": 1},
    "max_iter": {"least": 1, "most": 10**6, "whole": True},
    "max_leaf_nodes": {"least": 2, "most": MOST_LEAVES, "whole": True},
    "max_depth": {"least": 1, "whole": True},
    "min_samples_leaf": {"least": 1, "below": 2**31, "whole": True},
    "max_bins": {"least": 2, "most": MOST_BINS, "whole": True},
    "max_features": {"above": 0, "most": 1},
    "subsample": {"least": 0.001, "most": 1},
    "validation_fraction": {"above": 0, "below": 1},
    "n_iter_no_change": {"least": 1, "whole": True},
    "random_state": {"least": 0, "whole": True},
    **{name: {"least": 0, "most": 1e100} for name in ("l2_regularization", "path_smooth", "tol")},
}


@dataclass(kw_only=True, repr=False, eq=False)
class Boosting(TreeFamily):
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    path_smooth: float = 0.0
    max_features: float = 1.0
    subsample: float = 1.0
    max_bins: int = MOST_BINS
    categorical_features: Any = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    random_state: Any = None
    n_jobs: int | None = None

    title: ClassVar[Message] = msg("boosted trees")
    labels: ClassVar[Mapping[str, Message]] = {
        "max_iter": msg("rounds"),
        "learning_rate": msg("learning rate"),
        "max_bins": msg("most bins"),
        "subsample": msg("share of the rows drawn"),
        "path_smooth": msg("smoothing of the leaves"),
        **{name: LABELS[name] for name in ("max_leaf_nodes", "max_depth", "min_samples_leaf")},
    }
    swept: ClassVar[frozenset[str]] = frozenset({"max_iter"})
    calibrate: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows of ``X``, in which NaN is a missing value."""
        return self._fit(X, y, sample_weight, None)

    def fit_sample(self, sample: Sample) -> Self:
        return self._fit(sample.X, sample.y, sample.weights, sample.units)

    def _fit(self, X: Any, y: Any, sample_weight: Any, units: Units | None) -> Self:
        self._checked().__dict__.pop("trees_", None)
        rows, rng = self._read(X, y, sample_weight), np.random.default_rng(seed_of(self.random_state))
        held = self._held_out(units or Units.of(rows.y, not rows.n_classes), rows.weights, rng)
        with parallel.budget(self.n_jobs):
            table = rows.X, rows.y, rows.n_classes, rows.weights, self._categorical()
            boosters = Boosters(*table, held - 1, int(rng.integers(2**62)))
            rules, each = self._rules(len(held), boosters.mean_weight), trees_a_round(boosters.width)
            boosters.prepare(rules.leaves, rules.bins)
            done, self._losses = 0, np.empty(0)
            while done < self.max_iter and done - self._best_round(done) < self.n_iter_no_change:
                # The stop cannot come sooner than this.
                stop = self._best_round(done) + self.n_iter_no_change if held.any() else self.max_iter
                boosters.advance(rules, (min(stop, self.max_iter) - done) * each)
                done = len(boosters.losses) // each
                self._losses = np.array(boosters.losses[each - 1 :: each] if held.any() else [])
        self.trees_ = boosters.trees().first(self._best_round(done) * each)
        # The Brier score, halved so that two classes give the usual one, or the RMSE.
        errors = (
            self._losses / min(boosters.width, 2) if rows.n_classes else np.sqrt(self._losses) * boosters.unit
        )
        self.validation_errors_ = errors
        return self

    def _held_out(
        self, units: Units, weights: NDArray[np.float64] | None, rng: np.random.Generator
    ) -> NDArray[np.intp]:
        """1 for the rows that decide when to stop. There are none unless both sides have some weight."""
        held = np.zeros(len(units.of_row), bool)
        # A series would lose its latest rows, which tell most, and one odd season could stop it at once.
        suits = len(held) > _STOPS_EARLY_ABOVE and not units.ordered
        wanted = suits if self.early_stopping == "auto" else self.early_stopping
        if wanted and len(units) > 1:
            held = units.set_aside(min(math.ceil(self.validation_fraction * len(held)), len(held) - 1), rng)
            if weights is not None and not 1e-9 < weights[held].sum() / weights.sum() < 1 - 1e-9:
                held[:] = False
        return held.astype(np.intp)

    def _best_round(self, rounds: int) -> int:
        """Of the first rounds, the last to lower the held-out loss by a share ``tol`` of it."""
        losses = self._losses[:rounds]
        if not len(losses):
            return rounds
        better = losses < np.r_[np.inf, np.minimum.accumulate(losses)[:-1] * (1 - self.tol)]
        return int(np.flatnonzero(better).max(initial=0)) + 1

    def _rules(self, rows: int, mean_weight: float) -> Style:
        depth = min(self.max_depth or MOST_LEAVES, MOST_LEAVES)
        return Style(
            rate=float(self.learning_rate),
            leaves=int(min(self.max_leaf_nodes or MOST_LEAVES, 2 ** int(depth), rows)),
            depth=int(depth),
            bins=int(self.max_bins),
            row_share=float(self.subsample),
            split_share=float(self.max_features),
            least_rows=int(self.min_samples_leaf),
            l2=float(self.l2_regularization / mean_weight),
            pull=float(self.path_smooth / mean_weight),
        )

    def _check(self, params: Params) -> None:
        for name, value in params.items():
            if value is None and name in ("max_leaf_nodes", "max_depth", "random_state", "class_weight"):
                continue
            if name in _RANGES and not isinstance(value, np.random.RandomState):
                check_number(name, value, **_RANGES[name])
            elif name == "early_stopping" and value != "auto":
                check_flag(name, value)
            elif name == "class_weight" and not isinstance(value, Mapping):
                check_choice(name, value, ["balanced"])

    def _scores(self, X: Any) -> NDArray[np.float64]:
        X = self._queries(X)
        with parallel.budget(self.n_jobs):
            return self.trees_.scores(X)

    @property
    def n_iter_(self) -> int:
        return len(self.trees_.leaves.sizes) // trees_a_round(len(self.trees_.base))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of what the splits gained. It favours columns with many values."""
        check_is_fitted(self)
        return self.trees_.gains()

    def __sklearn_is_fitted__(self) -> bool:
        return "trees_" in vars(self)

    def coding(self) -> Coding:
        return Coding(categories="codes", fill=False, scale="none")

    def _default_grid(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> dict[str, list[Any]]:
        grid = _STUDY_GRID | (_LARGE_STUDY_GRID if rows > _STOPS_EARLY_ABOVE else {})
        grid["min_samples_leaf"] = [min(max(rows // 20, 1), _STUDY_LEAF_ROWS)]
        if "max_depth" in given:
            del grid["max_leaf_nodes"]
        return grid

    def working_bytes(self, rows: int, columns: int, n_classes: int) -> int:
        leaves = self.max_leaf_nodes or MOST_LEAVES
        return rows * (80 + 2 * columns + 8 * n_classes) + leaves * (
            2048 * columns + 8 * n_classes * self.max_iter
        )

    def complexity(self) -> tuple[float, ...]:
        limits = self.max_leaf_nodes or MOST_LEAVES, self.max_depth or MOST_LEAVES
        return *limits, self.max_iter * self.learning_rate, -self.min_samples_leaf, -self.l2_regularization

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: NDArray[np.float64], proba: bool
    ) -> Predictions:
        rounds = [params.get("max_iter", self.max_iter) for params in candidates]
        fitted = self.with_params({**candidates[0], "max_iter": max(rounds)}).fit_sample(train)
        trees, parts = fitted.trees_, []
        for count in rounds:
            fitted.trees_ = trees.first(fitted._best_round(count) * trees_a_round(len(trees.base)))
            parts.append(fitted.predictions(queries, train.n_classes, proba))
        return Predictions.join(parts, axis=0)

    def findings(self, legend: Legend) -> Findings:
        stopped = plural("Early stopping kept {n} round.", "Early stopping kept {n} rounds.", self.n_iter_)
        return Findings([stopped] if self.n_iter_ < self.max_iter else [], {"rounds": self.n_iter_})

    def contributions(self, X: NDArray[np.float64], sources: Rows, chosen: Rows | None) -> Parts:
        return self.trees_.contributions(X, sources, chosen)

    describe = written_by("voisin.learners.boosting.report:describe")
    explain = written_by("voisin.learners.boosting.report:explain")

    def state(self) -> State:
        return super().state() | self.trees_.state()

    def restore(self, state: State) -> Self:
        super().restore(state)
        trees = BoostedTrees.restore(state)
        expect(len(trees.base) == (self._n_classes if self._n_classes > 2 else 1), "base")
        self.trees_, self.n_features_in_, self.validation_errors_ = trees, trees.n_columns, np.empty(0)
        return self


def trees_a_round(scores: int) -> int:
    return min(math.isqrt(scores), _MOST_TREES_A_ROUND)


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingClassifier(ClassifierMixin, Boosting):
    """Gradient-boosted trees for classes, with categories and missing values.

    The parameters are named as in scikit-learn's ``HistGradientBoostingClassifier``. Beside them,
    ``subsample`` is the share of the rows on which a tree's splits are chosen, and ``path_smooth`` draws
    each leaf towards its parent.
    """

    class_weight: Any = None

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class. Of tied classes, the first in sorted order."""
        winners = self.predict_proba(X).argmax(axis=1)
        predicted: NDArray[Any] = self.classes_[winners]
        return predicted

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        proba = probabilities(self._scores(X))
        return proba if len(self.classes_) > 1 else np.ones((len(proba), 1))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The log-odds of the second of two classes, or else a score for each class."""
        scores = self._scores(X)
        return scores if len(self.classes_) > 2 else scores[:, 0]


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingRegressor(RegressorMixin, Boosting):
    """Gradient-boosted trees for a number, by least squares. See ``BoostingClassifier``."""

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._scores(X)[:, 0]
