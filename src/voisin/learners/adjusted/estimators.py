"""The default model as a classifier and a regressor, and its part in a study and in a model file."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError
from voisin.learners.adjusted.fitting import HeldOutErrors, fit
from voisin.learners.adjusted.predictor import AdjustedPredictor
from voisin.learners.adjusted.reasons import by_column
from voisin.learners.adjusted.target import LEAST_WEIGHT, CodedTarget
from voisin.learners.arguments import (
    categorical_mask,
    check_number,
    checked_matrix,
    class_targets,
    numeric_targets,
)
from voisin.learners.calibration import doubted
from voisin.learners.learner import Learner, Parts, Predictions, Rows, Sample, Search, State
from voisin.learners.units import Units
from voisin.locale import Message, msg
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect
from voisin.table.labels import check_length

# A prediction's cost grows with the cube of K, and nothing is gained long before this.
_LARGEST_K = 500
# What a fit holds for each row beside the trees: its coordinates, twice, and their layouts for the search.
_BYTES_A_ROW = 1_500


class AdjustedNeighbors(Learner):
    """What the classifier and the regressor share."""

    title = msg("adjusted neighbours")
    labels: ClassVar[Mapping[str, Message]] = {"n_neighbors": msg("K")}
    keeps_rows = True
    validates_itself = True

    _held: tuple[Rows, Predictions]

    def __init__(
        self,
        n_neighbors: int = 60,
        *,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None, times: Any = None) -> Self:
        """NaN in ``X`` is a missing cell. The fit's own splits keep ``groups`` whole, or follow ``times``."""
        if groups is not None and times is not None:
            raise VoisinError(msg("Give either groups or times, and not both."))
        keys = times if groups is None else groups
        return self._fit(X, y, None if keys is None else np.asarray(keys), times is not None)

    def fit_sample(self, sample: Sample) -> Self:
        units = sample.units
        keys = units.of_row if units is not None and (units.grouped or units.ordered) else None
        self._fit(sample.X, sample.y, keys, units is not None and units.ordered, sample.weights)
        self._held = self._held[0], self._among(self._held[1], sample.n_classes)
        return self

    def _fit(
        self, X: Any, y: Any, keys: NDArray[Any] | None, ordered: bool, weights: Floats | None = None
    ) -> Self:
        # The kernels trust that the model matches the numbers of columns and classes.
        self.__dict__.pop("_predictor", None)
        _check_k(self.n_neighbors)
        X = checked_matrix(self, X, reset=True, allow_nan=True)
        target = self._target(y, len(X))
        if weights is not None:
            target = CodedTarget.of(
                target.y, target.n_classes, np.maximum(weights / weights.mean(), LEAST_WEIGHT)
            )
        if keys is not None:
            check_length("times" if ordered else "groups", keys, len(X))
        units = Units.of(target.y, not target.n_classes, keys, ordered)
        categorical = categorical_mask(
            self.categorical_features, X.shape[1], getattr(self, "feature_names_in_", None)
        )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        with parallel.budget(self.n_jobs), parallel.serial_blas:
            fitted = fit(X, target, categorical, units, int(self.n_neighbors), seed)
        self._fit_X, self._errors, self._held = X, fitted.errors, (fitted.rows, fitted.held_out)
        self._predictor = fitted.predictor
        return self

    def _target(self, y: Any, rows: int) -> CodedTarget:
        raise NotImplementedError

    def _predict(self, X: Any, proba: bool) -> Predictions:
        if "_predictor" not in vars(self):
            check_is_fitted(self)
        with parallel.budget(self.n_jobs):
            return self._predictor.predict(checked_matrix(self, X, reset=False, allow_nan=True), proba)

    def _among(self, made: Predictions, n_classes: int) -> Predictions:
        """In the terms of a study, which may have classes that no training row has."""
        if not n_classes:
            return made
        if made.proba is None:
            return Predictions(self.classes_[made.values])
        padded = Predictions.likeliest(made.proba[0], self.classes_, n_classes, True)
        if padded.proba is not None and len(self.classes_) < n_classes:
            doubted(padded.proba)
        return padded

    def predictions(self, X: Floats, n_classes: int, proba: bool) -> Predictions:
        return self._among(self._predict(X, proba), n_classes)

    def held_out(self) -> tuple[Rows, Predictions]:
        return self._held

    def with_neighbours(self, X: Floats, y: NDArray[Any]) -> Self:
        """A copy for which these checked rows can be neighbours too, unless their class is new to it."""
        if self._predictor.target.n_classes:
            known = np.isin(y, self.classes_)
            X, y = X[known], np.searchsorted(self.classes_, y[known])
        other = copy.copy(self)
        other._fit_X, other._predictor = np.vstack([self._fit_X, X]), self._predictor.with_neighbours(X, y)
        return other

    def row_distance(self) -> Any:
        return self._predictor.row_distance()

    def coding(self) -> Coding:
        return Coding(categories="codes", fill=False, scale="none")

    def adapt(self, legend: Legend) -> Self:
        self.categorical_features = legend.unordered()
        return super().adapt(legend)

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        for k in given.get("n_neighbors", ()):
            _check_k(k)
        return Search(dict(given))

    def working_bytes(self, rows: int, columns: int, n_classes: int) -> int:
        return rows * _BYTES_A_ROW

    def complexity(self) -> tuple[float, ...]:
        return (self.n_neighbors,)

    def contributions(self, X: Floats, sources: Rows, chosen: Rows | None) -> Parts:
        return by_column(self._predictor, self._fit_X, X, sources, chosen)

    findings = written_by("voisin.learners.adjusted.report:findings")
    describe = written_by("voisin.learners.adjusted.report:describe")
    explain = written_by("voisin.learners.adjusted.explanation:explain")

    def state(self) -> State:
        target = self._predictor.target
        return {
            "X": self._fit_X,
            "y": self.classes_[target.y] if target.n_classes else target.y,
            "errors": None if self._errors is None else self._errors._asdict(),
            **self._predictor.state(),
        }

    def restore(self, state: State) -> Self:
        _check_k(self.n_neighbors)
        expect(isinstance(state["X"], np.ndarray) and isinstance(state["y"], np.ndarray), "the training rows")
        self._fit_X = checked_matrix(self, state["X"], reset=True, allow_nan=True)
        self._errors = None if state["errors"] is None else HeldOutErrors(**state["errors"])
        figures = (figure for figure in self._errors or () if figure is not None)
        expect(
            all(isinstance(figure, int | float) and 0 <= figure < np.inf for figure in figures), "the errors"
        )
        target = self._target(state["y"], len(self._fit_X))
        self._predictor = AdjustedPredictor.restore(state, self._fit_X, target, self.n_neighbors)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class AdjustedNeighborsClassifier(ClassifierMixin, AdjustedNeighbors):
    """Calibrated probabilities from the most similar rows, each adjusted by a trend. It needs no tuning.

    - ``n_neighbors``: the most rows that a prediction weighs. Equal rows count as one.
    - ``categorical_features``: the columns that hold level numbers, as positions, names or a mask.

    The columns need no scaling, and cells may be missing.
    """

    def predict(self, X: Any) -> NDArray[Any]:
        winners = self._predict(X, proba=False).values[0]
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> Floats:
        proba = self._predict(X, proba=True).proba
        assert proba is not None
        return proba[0]

    def _target(self, y: Any, rows: int) -> CodedTarget:
        self.classes_, numbers = class_targets(self, y, rows)
        return CodedTarget.of(numbers, len(self.classes_))


class AdjustedNeighborsRegressor(RegressorMixin, AdjustedNeighbors):
    """A number from the most similar rows, each adjusted by a trend. It needs no tuning.

    Unless ``fit`` is given ``times``, a prediction stays within the range of the training targets.
    The parameters are those of AdjustedNeighborsClassifier.
    """

    def predict(self, X: Any) -> Floats:
        return self._predict(X, proba=False).values[0]

    def _target(self, y: Any, rows: int) -> CodedTarget:
        return CodedTarget.of(numeric_targets(self, y, rows), 0)


def _check_k(k: Any) -> None:
    check_number("n_neighbors", k, least=1, most=_LARGEST_K, whole=True)
