"""The KNN classifier and regressor, with scikit-learn's names, and their part in a study."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError, check_choice
from voisin.learners.arguments import (
    balancing_factors,
    check_number,
    class_columns,
    numeric_targets,
    row_weights,
)
from voisin.learners.learner import (
    Learner,
    Params,
    Parts,
    Predictions,
    Result,
    Rows,
    Sample,
    Search,
    Split,
    State,
)
from voisin.learners.neighbors import voting
from voisin.learners.neighbors.kernels.metric import check_study_metric
from voisin.learners.neighbors.kernels.votes import CLASSES, MEAN, MEDIAN, Floats, Voters, new_voters
from voisin.learners.neighbors.nearest import NeighborSearch, checked_k
from voisin.learners.neighbors.voting import NeighborGraph, Tally, VoteCounter, VotePass, Weighting
from voisin.locale import Message, msg
from voisin.notices import Notice
from voisin.recipe.legend import Coding, Legend
from voisin.table.column import Label
from voisin.table.labels import class_number

# The classic study tries every K up to this.
_CLASSIC_K = 25
# A table of no more cells is searched in a fraction of a millisecond, which threads would not shorten.
_FEW_CELLS = 8_000


class NeighborLearner(NeighborSearch, Learner):
    """What the classifier and the regressor share."""

    title = msg("k nearest neighbours")
    labels: ClassVar[Mapping[str, Message]] = {
        "n_neighbors": msg("K"),
        "weights": msg("vote weights"),
        "metric": msg("distance"),
        "p": msg("power"),
        "ties": msg("distance ties"),
        "tied_vote": msg("tied votes"),
        "aggregate": msg("aggregate"),
    }
    swept = frozenset({"n_neighbors", "weights", "ties", "tied_vote"})
    keeps_rows = True
    gives_votes = True
    _fitted_mark = "_voters"

    weights: Weighting
    ties: str
    # One for each column of the target.
    _voters: list[Voters]
    # The rows of a weight above 0, and how many of the K places they could fill.
    _present: int
    _places: float

    def _new_voters(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Voters:
        """The indexed rows as voters, for one column of class numbers or targets."""
        raise NotImplementedError

    def _weigh_classes(self, voters: Voters) -> Voters:
        return voters

    def _favourite(self, tied_vote: Any) -> int:
        """The class number that wins tied votes, or -1."""
        return -1

    def _count_voters(self, weights: Floats | None) -> None:
        self._present = self.n_samples_fit_ if weights is None else int(np.count_nonzero(weights))
        self._places = self._present if weights is None else np.maximum(weights, weights > 0).sum()

    def _passes(self, candidates: Sequence[Params]) -> list[VotePass]:
        tied_vote = getattr(self, "tied_vote", None)
        options = [
            (
                int(params.get("n_neighbors", self.n_neighbors)),
                params.get("weights", self.weights),
                params.get("ties", self.ties),
                self._favourite(params.get("tied_vote", tied_vote)),
            )
            for params in candidates
        ]
        return voting.passes_for(tuple(options))

    def _largest_k(self, candidates: Sequence[Params], places: float) -> int:
        return max(checked_k(params.get("n_neighbors", self.n_neighbors), places) for params in candidates)

    def _depth(self, k: int) -> int:
        """Rows of weight 0 fill no place, so the search goes past as many as it can expect to meet."""
        return k if self._present == self.n_samples_fit_ else 2 + 2 * k * self.n_samples_fit_ // self._present

    def _predict(self, X: Any, proba: bool, candidates: Sequence[Params] = ({},)) -> list[Predictions]:
        """The predictions of every candidate, for each column of the target."""
        with parallel.budget(self.n_jobs):
            queries, left_out, places = self._check_queries(X), None, self._places
            if X is None:
                left_out, places = (
                    voting.leaving_out(self._index),
                    places - max(1, self._voters[0].weights.max()),
                )
            depth, chosen = self._depth(self._largest_k(candidates, places)), self._passes(candidates)
            counters = [VoteCounter(one, chosen, queries.shape[0], proba, left_out) for one in self._voters]
            voting.search_and_vote(counters, self._index, queries, depth + (X is None))
        return [counter.predictions() for counter in counters]

    def predict_by_k(self, X: Any, ks: Sequence[int]) -> Predictions:
        """What each K would predict, from one search. Classes are positions in ``classes_``."""
        return self._predict(X, True, [{"n_neighbors": k} for k in ks])[0]

    def tally(self, x: Any) -> Tally:
        """The neighbours, weights and sums behind the prediction for one row."""
        query = self._check_queries(x if np.ndim(x) == 2 else np.reshape(x, (1, -1)))[:1]
        depth = self._depth(self._largest_k([{}], self._places))
        counter = VoteCounter(self._voters[0], self._passes([{}]), 1, proba=True)
        return voting.take_tally(counter, self._index, query, depth)

    def without(self, rows: Rows) -> Self:
        """A fitted copy in which these training rows do not vote."""
        weights, other = self._voters[0].weights.copy(), copy.copy(self)
        weights[rows] = 0
        other._count_voters(weights)
        other._voters = [voters.reweighed(weights) for voters in self._voters]
        return other

    def coding(self) -> Coding:
        # Gower has its own rules for categories, ranges and missing cells.
        return Coding("codes", fill=False, scale="none") if self.metric == "gower" else Coding()

    def adapt(self, legend: Legend) -> Self:
        check_study_metric(self.metric)
        if self.metric == "gower":
            coded = legend.unordered()
            self.metric_params = {**(self.metric_params or {}), "categorical": coded}
        return super().adapt(legend)

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        if "n_neighbors" in given:
            # From the end, so that an error names the top of a range.
            for k in reversed(given["n_neighbors"]):
                if isinstance(k, str):
                    raise VoisinError(
                        msg(
                            "K is {value}. Give a whole number from 1 or, in a study, a range such as 1:25.",
                            value=repr(k),
                        )
                    )
                checked_k(k, rows, in_folds=True)
            return Search(dict(given))
        values = {"n_neighbors": list(range(1, min(rows, _CLASSIC_K) + 1)), **given}
        if rows >= _CLASSIC_K:
            return Search(values)
        cut = msg("K stops at {rows}, the size of the smallest training fold.", rows=rows)
        return Search(values, (Notice("grid-cut", cut),))

    def gains_from_threads(self, cells: int) -> bool:
        return cells > _FEW_CELLS

    def complexity(self) -> tuple[float, ...]:
        return (-self.n_neighbors, self.weights != "uniform")

    def sweep(
        self,
        candidates: Sequence[Params],
        sample: Sample,
        splits: Sequence[Split],
        proba: bool,
        collect: Callable[[int, Predictions], Result],
    ) -> list[Result]:
        k = self._largest_k(candidates, min(split.n_train for split in splits))
        depth = voting.depth_for(splits, len(sample.X), k)
        graph = None
        if depth is not None and self._can_share(splits):
            fitted = self._fitted_on(sample)
            graph = NeighborGraph.build(fitted._index, sample.X, splits, depth)
        if graph is None:
            return super().sweep(candidates, sample, splits, proba, collect)
        chosen = fitted._passes(candidates)

        def answer(position: int) -> Result:
            # A row drawn twice, as in a bootstrap, counts as a row of weight 2.
            copies = np.bincount(splits[position].train, minlength=len(sample.X)).astype(np.float64)
            voters = fitted._weigh_classes(fitted._voters[0].reweighed(copies))
            return collect(position, graph.predict(splits[position], voters, chosen, proba))

        return parallel.run_fits(answer, range(len(splits)))

    def _can_share(self, splits: Sequence[Split]) -> bool:
        """Whether nothing but the voters depends on which rows train."""
        balanced = getattr(self, "class_weight", None) == "balanced"
        return self.metric != "gower" and not (balanced and splits[0].leave_out)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, proba: bool
    ) -> Predictions:
        return self._fitted_on(train)._predict(queries, proba, candidates)[0]

    def sweep_among(
        self,
        candidates: Sequence[Params],
        found: Sample,
        class_sizes: Floats | None,
        queries: Floats,
        proba: bool,
    ) -> Predictions:
        """Predict from a part of the training rows that holds every neighbour of the queries."""
        fitted = self._fitted_on(found)
        if class_sizes is not None:
            fitted._voters = [fitted._weigh_classes(fitted._voters[0]._replace(class_sizes=class_sizes))]
        return fitted._predict(queries, proba, candidates)[0]

    def _fitted_on(self, sample: Sample) -> Self:
        """A fitted copy that knows every class of the sample, even one with no row."""
        fitted = self.with_params({})
        fitted._fit_index(sample.X)
        if sample.n_classes:
            fitted.classes_, fitted.outputs_2d_ = np.arange(sample.n_classes), False
        fitted._count_voters(None)
        fitted._voters = [fitted._new_voters(sample.y, sample.n_classes, None)]
        return fitted

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # joblib may map the arrays read-only, which to Numba is another type.
        for position, voters in enumerate(state.get("_voters", [])):
            arrays = (np.require(array, requirements=["W", "E"]) for array in voters[1:])
            self._voters[position] = Voters(voters.kind, *arrays)

    @property
    def equal_rows_vote_alone(self) -> bool:
        """An inverse weight is infinite at distance 0."""
        return self.weights in ("distance", "inverse_square")

    def contributions(self, X: Floats, sources: Rows, chosen: Rows | None) -> Parts:
        """Columns only choose who votes, so they have no part. The base is the vote of all the rows."""
        y, weights = self.training_targets(), self._voters[0].weights
        if chosen is None:
            base = np.full(len(X), (y * (weights / weights.sum())).sum())
        else:
            base = np.bincount(np.searchsorted(self.classes_, y), weights)[chosen] / weights.sum()
        return Parts(base, np.zeros((len(X), sources[-1] + 1)))

    describe = written_by("voisin.learners.neighbors.report:describe")
    explain = written_by("voisin.learners.neighbors.explanation:explain")

    def training_targets(self) -> NDArray[Any]:
        """What ``fit`` was given as ``y``."""
        raise NotImplementedError

    def state(self) -> State:
        return {"X": np.asarray(self._fit_X), "y": self.training_targets()}

    def restore(self, state: State) -> Self:
        X, y = state["X"], state["y"]
        if not (isinstance(X, np.ndarray) and isinstance(y, np.ndarray) and y.ndim == 1):
            raise TypeError("the training rows and their targets must be arrays")
        self.fit(X, y)
        self._largest_k([{}], self._places)
        return self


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
        metric: Any = "minkowski",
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
        voting.check_options(self.weights, self.ties)
        self._fit_index(X)
        classes, columns = class_columns(self, y, self.n_samples_fit_)
        self.outputs_2d_ = len(columns) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        if self.outputs_2d_ and (not _is_nearest(self.tied_vote) or isinstance(self.class_weight, Mapping)):
            raise VoisinError(msg("With several targets, tied_vote and class_weight cannot name classes."))
        self._favourite(self.tied_vote)
        weights = row_weights(sample_weight, self.n_samples_fit_)
        self._count_voters(weights)
        self._voters = [
            self._new_voters(numbers, len(labels), weights)
            for labels, numbers in zip(classes, columns, strict=True)
        ]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """With ``X=None``, each training row is predicted from the others."""
        made = self._predict(X, proba=False)
        if not self.outputs_2d_:
            return self.classes_[made[0].values[0]]
        return np.column_stack(
            [labels[one.values[0]] for labels, one in zip(self.classes_, made, strict=True)]
        )

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. The winner of a tied vote is one rounding step ahead."""
        tables = [one.proba[0] for one in self._predict(X, proba=True) if one.proba is not None]
        return tables if self.outputs_2d_ else tables[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def number_classes(self, classes: Sequence[Label]) -> Self:
        if not _is_nearest(self.tied_vote):
            self.tied_vote = class_number(classes, self.tied_vote)
        return super().number_classes(classes)

    def training_targets(self) -> NDArray[Any]:
        return self.classes_[self._voters[0].values.astype(np.intp)]

    def _favourite(self, tied_vote: Any) -> int:
        return -1 if _is_nearest(tied_vote) else class_number(self.classes_.tolist(), tied_vote)

    def _new_voters(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Voters:
        return self._weigh_classes(new_voters(self._index.points, CLASSES, y, n_classes, weights))

    def _weigh_classes(self, voters: Voters) -> Voters:
        if self.class_weight is None:
            return voters
        sizes = voters.class_sizes
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight", self.class_weight, ("balanced",))
            return voters._replace(class_weights=balancing_factors(sizes))
        weights = np.ones(len(sizes))
        for label, weight in self.class_weight.items():
            check_number(f"class_weight[{label!r}]", weight, least=0)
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
        metric: Any = "minkowski",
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
        voting.check_options(self.weights, self.ties)
        self._fit_index(X)
        targets = numeric_targets(self, y, self.n_samples_fit_)
        weights = row_weights(sample_weight, self.n_samples_fit_)
        self._count_voters(weights)
        self._flat = targets.ndim == 1
        self._voters = [
            self._new_voters(column, 0, weights) for column in targets.reshape(len(targets), -1).T
        ]
        return self

    def predict(self, X: Any) -> Floats:
        """With ``X=None``, each training row is predicted from the others."""
        columns = [predictions.values[0] for predictions in self._predict(X, proba=False)]
        return columns[0] if self._flat else np.column_stack(columns)

    def training_targets(self) -> Floats:
        voters = self._voters[0]
        return voters.values if voters.kind == MEAN else voters.targets[voters.values.astype(np.intp)]

    def _new_voters(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Voters:
        check_choice("aggregate", self.aggregate, ("mean", "median"))
        return new_voters(self._index.points, MEAN if self.aggregate == "mean" else MEDIAN, y, 0, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _is_nearest(tied_vote: Any) -> bool:
    return isinstance(tied_vote, str) and tied_vote == "nearest"
