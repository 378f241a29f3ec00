"""The estimators in which neighbours vote, with scikit-learn's names, and the part of KNN in a study."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError, abridge, check_choice
from voisin.learners.arguments import (
    balancing_factors,
    check_number,
    class_columns,
    numeric_targets,
    row_weights,
)
from voisin.learners.learner import (
    Learner,
    MatrixEstimator,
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
from voisin.learners.neighbors.kernels.metric import check_number_or_infinity, check_study_metric
from voisin.learners.neighbors.kernels.votes import (
    CLASSES,
    MEAN,
    MEDIAN,
    Floats,
    Ints,
    Voters,
    new_voters,
)
from voisin.learners.neighbors.nearest import IndexedRows, NeighborSearch, RadiusSearch, checked_k
from voisin.learners.neighbors.voting import NeighborGraph, Tally, VoteCounter, VotePass, Weighting
from voisin.locale import Message, msg, plural
from voisin.notices import Notice, VoisinWarning
from voisin.recipe.legend import Coding, Legend
from voisin.table.column import Label
from voisin.table.labels import class_number

# The classic study tries every K up to this.
_CLASSIC_K = 25
# A table of no more cells is searched in a fraction of a millisecond, which threads would not shorten.
_FEW_CELLS = 8_000


class _Vote(IndexedRows):
    """The indexed rows vote on each column of a target."""

    weights: Weighting
    _voters: list[Voters]
    _fitted_mark = "_voters"

    def _read_targets(self, y: Any) -> list[tuple[NDArray[Any], int]]:
        """For each column: its class numbers or targets, and how many classes it has."""
        raise NotImplementedError

    def _open_vote(
        self, queries: Any, own: bool, passes: Sequence[VotePass], proba: bool
    ) -> tuple[Any, list[VoteCounter], Any]:
        """The queries to search, a counter for each column, and the line of it that answers each query.

        If the queries are the training rows' ``own``, none votes for itself.
        """
        left_out, lines = None, cast(Any, voting.ALL)
        if own:
            everyone = np.arange(self.n_samples_fit_)
            left_out, lines = voting.leaving_out(everyone, self._index.points.by_row(), self._voters)
            queries = queries if len(left_out.rows) == len(everyone) else queries[left_out.rows]
        counters = [VoteCounter(one, passes, queries.shape[0], proba, left_out) for one in self._voters]
        return queries, counters, lines

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        # joblib may map the arrays read-only, which to Numba is another type.
        for position, voters in enumerate(state.get("_voters", [])):
            arrays = (np.require(array, requirements=["W", "E"]) for array in voters[1:])
            self._voters[position] = Voters(voters.kind, *arrays)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class _ClassVote(ClassifierMixin, _Vote):
    def _read_targets(self, y: Any) -> list[tuple[NDArray[Any], int]]:
        classes, columns = class_columns(self, y, self.n_samples_fit_)
        self.outputs_2d_ = len(columns) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        return list(zip(columns, map(len, classes), strict=True))

    @property
    def _classes(self) -> list[NDArray[Any]]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _winners(self, made: list[Predictions]) -> list[NDArray[Any]]:
        return [classes[one.values[0]] for classes, one in zip(self._classes, made, strict=True)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _NumberVote(RegressorMixin, _Vote):
    def _read_targets(self, y: Any) -> list[tuple[NDArray[Any], int]]:
        targets = numeric_targets(self, y, self.n_samples_fit_)
        self._flat = targets.ndim == 1
        return [(column, 0) for column in targets.reshape(len(targets), -1).T]

    def _numbers(self, made: list[Predictions]) -> Floats:
        return made[0].values[0] if self._flat else np.column_stack([one.values[0] for one in made])


class NeighborLearner(_Vote, NeighborSearch, Learner):
    """What the KNN classifier and regressor share."""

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

    ties: str
    # The rows of a weight above 0, and how many of the K places they could fill.
    _present: int
    _places: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of weight w counts as w copies; below 1, it fills one of the K places with w of a vote."""
        voting.check_options(self.weights, self.ties)
        self._fit_index(X)
        columns, weights = self._read_targets(y), row_weights(sample_weight, self.n_samples_fit_)
        self._count_voters(weights)
        self._voters = [self._new_voters(*column, weights) for column in columns]
        return self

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
            queries, own = self._check_queries(X), X is None
            places = self._places - (max(1, self._voters[0].weights.max()) if own else 0)
            depth = self._depth(self._largest_k(candidates, places)) + own
            queries, counters, lines = self._open_vote(queries, own, self._passes(candidates), proba)
            voting.search_and_vote(counters, self._index, queries, depth)
        return [counter.predictions(lines) for counter in counters]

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


@dataclass(kw_only=True, repr=False, eq=False)
class KNeighborsClassifier(_ClassVote, NeighborLearner):
    """The class with most votes among the K nearest rows. The order of the rows changes nothing.

    Beyond scikit-learn's parameters:

    - ``weights`` may also be ``"inverse_square"``.
    - ``ties``: rows at the K-th distance ``"share"`` the votes that remain, or ``"all"`` have a full vote.
    - ``tied_vote``: a tied vote goes to the ``"nearest"`` class, or to the class given here.
    - ``class_weight``: None, ``"balanced"``, or a dict by class. It multiplies the votes.
    """

    n_neighbors: int = field(default=5, kw_only=False)
    weights: Weighting = "uniform"
    ties: str = "share"
    tied_vote: Any = "nearest"
    class_weight: Any = None

    def predict(self, X: Any) -> NDArray[Any]:
        """With ``X=None``, each training row is predicted from the others."""
        columns = self._winners(self._predict(X, proba=False))
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. The winner of a tied vote is one rounding step ahead."""
        tables = [one.proba[0] for one in self._predict(X, proba=True) if one.proba is not None]
        return tables if self.outputs_2d_ else tables[0]

    def number_classes(self, classes: Sequence[Label]) -> Self:
        if not _is_nearest(self.tied_vote):
            self.tied_vote = class_number(classes, self.tied_vote)
        return super().number_classes(classes)

    def training_targets(self) -> NDArray[Any]:
        return self.classes_[self._voters[0].values.astype(np.intp)]

    def _read_targets(self, y: Any) -> list[tuple[NDArray[Any], int]]:
        columns = super()._read_targets(y)
        if self.outputs_2d_ and (not _is_nearest(self.tied_vote) or isinstance(self.class_weight, Mapping)):
            raise VoisinError(msg("With several targets, tied_vote and class_weight cannot name classes."))
        self._favourite(self.tied_vote)
        return columns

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


@dataclass(kw_only=True, repr=False, eq=False)
class KNeighborsRegressor(_NumberVote, NeighborLearner):
    """The weighted ``"mean"`` or ``"median"`` (``aggregate``) of the targets of the K nearest rows.

    ``weights`` and ``ties`` are those of KNeighborsClassifier.
    """

    n_neighbors: int = field(default=5, kw_only=False)
    weights: Weighting = "uniform"
    ties: str = "share"
    aggregate: str = "mean"

    def predict(self, X: Any) -> Floats:
        """With ``X=None``, each training row is predicted from the others."""
        return self._numbers(self._predict(X, proba=False))

    def training_targets(self) -> Floats:
        voters = self._voters[0]
        return voters.values if voters.kind == MEAN else voters.targets[voters.values.astype(np.intp)]

    def _new_voters(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Voters:
        check_choice("aggregate", self.aggregate, ("mean", "median"))
        return new_voters(self._index.points, MEAN if self.aggregate == "mean" else MEDIAN, y, 0, weights)


@dataclass(kw_only=True, repr=False, eq=False)
class _RadiusVote(_Vote, RadiusSearch, MatrixEstimator):
    radius: float = field(default=1.0, kw_only=False)
    weights: Weighting = "uniform"

    def fit(self, X: Any, y: Any) -> Self:
        # A search may leave its radius as None, and a vote may not.
        check_number_or_infinity("radius", self.radius, least=0)
        voting.check_options(self.weights, "all")
        self._fit_index(X)
        points, columns = self._index.points, self._read_targets(y)
        self._voters = [new_voters(points, CLASSES if n else MEAN, column, n, None) for column, n in columns]
        return self

    def _vote(self, X: Any, proba: bool) -> tuple[list[Predictions], Ints]:
        """The predictions for each column of the target, and the rows that have no neighbour."""
        with parallel.budget(self.n_jobs):
            passes = voting.passes_for(((math.inf, self.weights, "all", -1),))
            queries, counters, lines = self._open_vote(self._check_queries(X), X is None, passes, proba)
            alone = np.zeros(queries.shape[0], bool)
            search = partial(self._index.search_within, queries, self.radius)
            alone[voting.vote_on(counters, search, 0)] = True
        return [counter.predictions(lines) for counter in counters], np.flatnonzero(alone[lines])


@dataclass(kw_only=True, repr=False, eq=False)
class RadiusNeighborsClassifier(_ClassVote, _RadiusVote):
    """The class with most votes among the rows within ``radius``. Ties are settled as in KNN.

    A row with no neighbour gets ``outlier_label``: a label, or ``"most_frequent"``. None is an error.
    """

    outlier_label: Any = None

    def predict(self, X: Any) -> NDArray[Any]:
        """With ``X=None``, each training row is predicted from the others."""
        made, alone = self._vote(X, proba=False)
        columns = self._winners(made)
        for column, label in enumerate(self._labels_for(alone)):
            # The label may be longer than any class.
            columns[column] = columns[column].astype(np.result_type(columns[column], np.array(label)))
            columns[column][alone] = label
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. A row whose ``outlier_label`` is no class has only zeros."""
        made, alone = self._vote(X, proba=True)
        tables = [one.proba[0] for one in made if one.proba is not None]
        for table, classes, label in zip(tables, self._classes, self._labels_for(alone), strict=False):
            table[alone] = classes == label
            if label not in classes:
                text = _no_neighbours(alone, msg("outlier_label is no class, so every share is then 0."))
                warnings.warn(str(text), VoisinWarning, stacklevel=2)
        return tables if self.outputs_2d_ else tables[0]

    def _read_targets(self, y: Any) -> list[tuple[NDArray[Any], int]]:
        columns = super()._read_targets(y)
        self.outlier_label_ = self._outlier_labels([numbers for numbers, _ in columns])
        return columns

    def _labels_for(self, alone: Ints) -> list[Any]:
        if len(alone) and self.outlier_label_ is None:
            remedy = msg("Use a larger radius, or give outlier_label.")
            raise VoisinError(_no_neighbours(alone, remedy))
        return (self.outlier_label_ or []) if len(alone) else []

    def _outlier_labels(self, columns: list[Ints]) -> list[Any] | None:
        given, pairs = self.outlier_label, zip(self._classes, columns, strict=True)
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(numbers).argmax()] for classes, numbers in pairs]
        labels = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * len(columns)
        if len(labels) != len(columns) or not all(
            np.ndim(label) == 0 and isinstance(label, str) == isinstance(classes[0], str)
            for label, classes in zip(labels, self._classes, strict=True)
        ):
            problem = msg(
                "outlier_label is {value}. Give one label for each target, of the same type as its classes.",
                value=repr(given),
            )
            raise VoisinError(problem)
        return labels


class RadiusNeighborsRegressor(_NumberVote, _RadiusVote):
    """The weighted mean of the targets of the rows within ``radius``. With none, it is NaN, and it warns."""

    def predict(self, X: Any) -> Floats:
        """With ``X=None``, each training row is predicted from the others."""
        made, alone = self._vote(X, proba=False)
        numbers = self._numbers(made)
        numbers[alone] = np.nan
        if len(alone):
            text = _no_neighbours(alone, msg("The prediction is then NaN."))
            warnings.warn(str(text), VoisinWarning, stacklevel=2)
        return numbers


def _no_neighbours(alone: Ints, then: Any) -> Any:
    return plural(
        "{n} row has no neighbour within the radius: position {rows}. {then}",
        "{n} rows have no neighbour within the radius: positions {rows}. {then}",
        len(alone),
        rows=abridge(list(map(str, alone[:100]))),
        then=then,
    )


def _is_nearest(tied_vote: Any) -> bool:
    return isinstance(tied_vote, str) and tied_vote == "nearest"
