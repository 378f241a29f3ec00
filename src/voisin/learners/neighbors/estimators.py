"""The KNN classifier and regressor, with scikit-learn's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from voisin.errors import VoisinError, check_choice
from voisin.learners.arguments import class_targets, numeric_targets, row_weights
from voisin.learners.neighbors.base import NeighborLearner
from voisin.learners.neighbors.kernels.voters import CLASSES, MEAN, MEDIAN, Electorate, Floats, enrol
from voisin.learners.neighbors.voting import Weighting, check_options
from voisin.locale import msg
from voisin.table.column import Label
from voisin.table.labels import class_number


class KNeighborsClassifier(ClassifierMixin, NeighborLearner):
    """The class with most votes among the K nearest rows. The order of the rows changes nothing.

    Beyond scikit-learn's parameters:

    - ``weights`` may also be ``"inverse_square"``.
    - ``ties``: rows at the K-th distance ``"share"`` the votes that remain, or ``"all"`` have a full vote.
    - ``tied_vote``: a tied vote goes to the ``"nearest"`` class, or to the class given here.
    - ``class_weight``: None, ``"balanced"``, or a dict by class. It multiplies the votes.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "share",
        tied_vote: Any = "nearest",
        class_weight: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.ties = ties
        self.tied_vote = tied_vote
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of weight w counts as w copies; below 1, it fills one of the K places with w of a vote."""
        check_options(self.weights, self.ties)
        self._fit_index(X)
        self.classes_, numbers = class_targets(self, y, self.n_samples_fit_)
        self.outputs_2d_ = False
        self._favourite(self.tied_vote)
        weights = row_weights(sample_weight, self.n_samples_fit_)
        self._count_voters(weights)
        self._electorates = [self._enrol(numbers, len(self.classes_), weights)]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """With ``X=None``, each training row is predicted from the others."""
        winners = self._elect(X, proba=False)[0].values[0]
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the vote. The winner of a tied vote is one rounding step ahead."""
        proba = self._elect(X, proba=True)[0].proba
        assert proba is not None
        return proba[0]

    def number_classes(self, classes: Sequence[Label]) -> Self:
        if not _is_nearest(self.tied_vote):
            self.tied_vote = class_number(classes, self.tied_vote)
        return super().number_classes(classes)

    def training_targets(self) -> NDArray[Any]:
        return self.classes_[self._electorates[0].values.astype(np.intp)]

    def _favourite(self, tied_vote: Any) -> int:
        return -1 if _is_nearest(tied_vote) else class_number(self.classes_.tolist(), tied_vote)

    def _enrol(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Electorate:
        return self._weigh_classes(enrol(self._index.points, CLASSES, y, n_classes, weights))

    def _weigh_classes(self, voters: Electorate) -> Electorate:
        if self.class_weight is None:
            return voters
        sizes = voters.class_sizes
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight", self.class_weight, ("balanced",))
            even = sizes.sum() / np.count_nonzero(sizes)
            return voters._replace(class_weights=even / np.where(sizes > 0, sizes, even))
        weights = np.ones(len(sizes))
        for label, weight in self.class_weight.items():
            if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
                raise VoisinError(
                    msg(
                        'The weight of class "{label}" is {value}. Give a number from 0.',
                        label=str(label),
                        value=repr(weight),
                    )
                )
            # A fold may lack a class. But if some class has no weight, an unknown label is a typing error.
            if label in self.classes_.tolist() or not set(self.classes_.tolist()) <= set(self.class_weight):
                weights[class_number(self.classes_.tolist(), label)] = weight
        return voters._replace(class_weights=weights)


class KNeighborsRegressor(RegressorMixin, NeighborLearner):
    """The weighted ``"mean"`` or ``"median"`` (``aggregate``) of the targets of the K nearest rows.

    ``weights`` and ``ties`` are those of KNeighborsClassifier.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "share",
        aggregate: str = "mean",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.ties = ties
        self.aggregate = aggregate

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of weight w counts as w copies; below 1, it fills one of the K places with w of a vote."""
        check_options(self.weights, self.ties)
        self._fit_index(X)
        targets = numeric_targets(self, y, self.n_samples_fit_)
        weights = row_weights(sample_weight, self.n_samples_fit_)
        self._count_voters(weights)
        self._flat = targets.ndim == 1
        self._electorates = [
            self._enrol(column, 0, weights) for column in targets.reshape(len(targets), -1).T
        ]
        return self

    def predict(self, X: Any) -> Floats:
        """With ``X=None``, each training row is predicted from the others."""
        columns = [predictions.values[0] for predictions in self._elect(X, proba=False)]
        return columns[0] if self._flat else np.column_stack(columns)

    def training_targets(self) -> Floats:
        voters = self._electorates[0]
        return voters.values if voters.kind == MEAN else voters.targets[voters.values.astype(np.intp)]

    def _enrol(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Electorate:
        check_choice("aggregate", self.aggregate, ("mean", "median"))
        return enrol(self._index.points, MEAN if self.aggregate == "mean" else MEDIAN, y, 0, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _is_nearest(tied_vote: Any) -> bool:
    return isinstance(tied_vote, str) and tied_vote == "nearest"
