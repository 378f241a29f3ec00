"""Estimators and inertia over shards that stay where they are."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from voisin import parallel, progress
from voisin.distributed import search
from voisin.distributed.cluster import run_task
from voisin.distributed.search import Floats, Shard, ShardIndex, ShardSource, Spans
from voisin.distributed.tasks import Graph, Resident, as_matrix, compute, kept, row_blocks, shared, task
from voisin.document.blocks import Document
from voisin.errors import VoisinError
from voisin.learners.adjusted.estimators import AdjustedNeighbors
from voisin.learners.arguments import checked_matrix, class_targets, filled_out, numeric_targets, row_weights
from voisin.learners.learner import Case, Evidence, Findings, Learner, Params, Predictions, Sample
from voisin.learners.linear import regression
from voisin.learners.linear.least_squares import Reduction
from voisin.learners.neighbors import estimators, nearest
from voisin.learners.neighbors.kernels.metric import WITH_GAPS
from voisin.locale import msg, plural
from voisin.metrics.inertia import Inertia, read_labels
from voisin.metrics.inertia import inertia as local_inertia
from voisin.metrics.kernels import Moments
from voisin.notices import Notice
from voisin.recipe.inputs import Inputs
from voisin.recipe.legend import Coding, Legend

Ask = Callable[[Graph, Delayed, Spans], TaskRef]

# The neighbours of one group of queries meet in one task, and take about this much.
_GROUP_BYTES = 48_000_000
# They are searched again there, by one thread, so they should be a small share of the training rows.
_SECOND_SEARCH = 0.04
# Fewer queries would not repay a task's overhead, and more would leave workers idle.
_FEWEST_QUERIES, _MOST_QUERIES = 2_000, 20_000
# Shards in files are read again for each search, so one search serves a block of several groups.
_GROUPS = 4
# Enough to keep workers busy, and few enough to keep the graph small.
_SEARCHES_AT_ONCE = 200
_SEARCHING = msg("Searching the shards")


class _Sharded:
    """Fits on a Dask array or dataframe. Dask queries give lazy Dask arrays, and others NumPy arrays."""

    # The estimator that runs on each shard, and on the neighbours once they are found.
    _local_class: Any
    get_params: Callable[..., dict[str, Any]]
    _check_k: Callable[[int], int]
    n_neighbors: int
    metric: str
    # Whether the rows of the sample are neighbours from where they are, and so are in no shard.
    keeps_sample = False
    # In a Model: the same learner on a sample of the rows, and those rows. Reports and files describe it.
    on_sample: Learner
    sample_rows: Inputs | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if sample_weight is not None:
            raise VoisinError(msg("KNN over shards counts every row once. Remove sample_weight."))
        local = self._local()
        if self.metric in (*WITH_GAPS, "precomputed"):
            problem = msg('metric="{name}" is not available over shards. Use another.', name=self.metric)
            raise VoisinError(problem)
        supervised = not isinstance(local, nearest.NearestNeighbors)
        if supervised and y is None:
            name = type(self).__name__
            raise VoisinError(msg("{name} requires y to be passed, but the target y is None.", name=name))
        blocks = row_blocks(X, y=y if supervised else None)
        shards = kept(task(_make_shard, local, *block) for block in blocks)
        sizes, widths, tallies = zip(*compute(task(_count_rows, one, local) for one in shards), strict=True)
        _note_names(self, X)
        class_sizes: Any = None
        if is_classifier(local):
            labels, counts = (np.concatenate(side) for side in zip(*tallies, strict=True))
            self.classes_, numbers = class_targets(self, labels, len(labels))
            class_sizes = np.bincount(numbers, counts)
        return self.take_shards(shards, sizes, widths[0], class_sizes)

    def take_shards(
        self, sources: Sequence[ShardSource], sizes: Sequence[int], width: int, class_sizes: Floats | None
    ) -> Self:
        """Use checked shards, none empty. Unless ``classes_`` is set, their labels are class numbers."""
        self.shards_, self.shard_sizes_, self.class_sizes_ = list(sources), list(sizes), class_sizes
        self.n_samples_fit_ = sum(sizes) + (len(self.sample_rows or ()) if self.keeps_sample else 0)
        self.n_features_in_ = width
        if class_sizes is not None and not hasattr(self, "classes_"):
            self.classes_ = np.arange(len(class_sizes))
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Rows are numbered through the shards, in order."""
        check_is_fitted(self, "shards_")
        if X is None:
            raise VoisinError(msg("Over shards, kneighbors needs its queries. Pass X, and K + 1 neighbours."))
        k = self._check_k(self.n_neighbors if n_neighbors is None else n_neighbors)

        def find(graph: Graph, queries: Delayed, _: Spans) -> TaskRef:
            return search.nearest_rows(graph, self.shards_, self.shard_sizes_, self._indexer(), queries, k)

        distances, rows = self._answer(X, k, find, [((k,), np.float64), ((k,), np.intp)])
        return (distances, rows) if return_distance else rows

    def _local(self) -> Any:
        return self._local_class(**self.get_params(deep=False) | {"n_jobs": None})

    def _indexer(self) -> search.Indexer:
        return partial(_index_of, self._local())

    def _answer(self, X: Any, k: int, ask: Ask, shapes: list[tuple[Any, Any]]) -> list[Any]:
        """``ask`` gives a tuple of arrays for a block of queries, with rows of these shapes and types."""
        if dask.is_dask_collection(X):
            return self._answer_later(X, *self._blocks(k, ask), shapes)
        return self._answer_now(filled_out(checked_matrix(self, X, reset=False)), k, ask)

    def _blocks(self, k: int, ask: Ask) -> tuple[int, Callable[[Delayed, int], Delayed]]:
        """The most queries in a block, and what answers a block of so many."""
        group = min(_MOST_QUERIES, _GROUP_BYTES // (8 * k * (self.n_features_in_ + 4)) or 1)
        group = min(group, max(_FEWEST_QUERIES, int(self.n_samples_fit_ * _SECOND_SEARCH / k)))

        def answer(queries: Delayed, count: int) -> Delayed:
            graph = Graph()
            return graph.result(ask(graph, queries, tuple(parallel.blocks(count, group))))

        in_memory = isinstance(self.shards_[0], Delayed | Resident)
        return group if in_memory else min(_GROUPS * group, _MOST_QUERIES), answer

    def _answer_now(self, queries: Floats, k: int, ask: Ask) -> list[Any]:
        size, answer = self._blocks(k, ask)
        blocks = np.array_split(queries, math.ceil(len(queries) / size))
        answers: list[Any] = []
        progress.advance(_SEARCHING, 0, len(blocks))
        for start, stop in parallel.blocks(len(blocks), max(2, _SEARCHES_AT_ONCE // len(self.shards_))):
            answers += compute(answer(shared(block), len(block)) for block in blocks[start:stop])
            progress.advance(_SEARCHING, stop - start, len(blocks))
        return [np.concatenate(side) for side in zip(*answers, strict=True)]

    def _answer_later(
        self, X: Any, size: int, answer: Callable[[Delayed, int], Delayed], shapes: list[tuple[Any, Any]]
    ) -> list[Any]:
        _check_names(self, X)
        array = as_matrix(X)
        counts = tuple(
            stop - start for rows in array.chunks[0] for start, stop in parallel.blocks(rows, size)
        )
        lazy: list[tuple[Any, int]] = [
            (answer(task(_checked_queries, self.n_features_in_, block), count), count)
            for block, count in zip(array.rechunk({0: counts}).to_delayed().ravel(), counts, strict=True)
        ]
        return [
            da.concatenate([da.from_delayed(parts[side], (count, *shape), dtype) for parts, count in lazy])
            for side, (shape, dtype) in enumerate(shapes)
        ]


class NearestNeighbors(_Sharded, nearest.NearestNeighbors):
    _local_class = nearest.NearestNeighbors

    def radius_neighbors(self, *arguments: Any, **keywords: Any) -> Any:
        raise VoisinError(msg("radius_neighbors is not available over shards. Use kneighbors."))

    radius_neighbors_graph = radius_neighbors


class ShardedLearner(_Sharded):
    sharded = True

    def describe(self, evidence: Evidence) -> Document:
        return self.on_sample.describe(evidence)

    def row_distance(self) -> Any:
        return self.on_sample.row_distance()

    def explain(self, case: Case) -> Document:
        raise VoisinError(
            msg("A sharded model cannot explain a prediction. Study a sample of the table for that.")
        )


class _ShardedVote(ShardedLearner):
    def predict(self, X: Any) -> Any:
        return self._vote(X, [{}], False, getattr(self, "classes_", None))[0][:, 0]

    def predict_candidates(self, X: Floats, candidates: Sequence[Params]) -> Predictions:
        """What candidates that differ in swept parameters predict, from one search."""
        return Predictions(*(side.swapaxes(0, 1) for side in self._vote(X, candidates, is_classifier(self))))

    def _vote(self, X: Any, candidates: Sequence[Params], proba: bool, labels: Any = None) -> list[Any]:
        check_is_fitted(self, "shards_")
        if X is None:
            raise VoisinError(msg("Over shards, a prediction needs its queries. Pass X."))
        k = max(self._check_k(params.get("n_neighbors", self.n_neighbors)) for params in candidates)
        classes = getattr(self, "classes_", np.zeros(0))
        local = self._local().number_classes(classes.tolist())
        vote = partial(_vote_among, local, classes, self.class_sizes_, candidates, proba)

        def ask(graph: Graph, queries: Delayed, groups: Spans) -> TaskRef:
            found = search.contenders(graph, self.shards_, self._indexer(), queries, k, groups)
            return _predicted(graph, vote, found, queries, groups, labels)

        values = (len(candidates),), np.float64 if labels is None else labels.dtype
        return self._answer(X, k, ask, [values, ((len(candidates), len(classes)), np.float64)][: 1 + proba])


class KNeighborsClassifier(_ShardedVote, estimators.KNeighborsClassifier):
    _local_class = estimators.KNeighborsClassifier

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.__dict__.pop("classes_", None)
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X: Any) -> Any:
        return self._vote(X, [{}], True)[1][:, 0]


class KNeighborsRegressor(_ShardedVote, estimators.KNeighborsRegressor):
    _local_class = estimators.KNeighborsRegressor


class ShardedAdjustedNeighbors(ShardedLearner, Learner):
    """All is learned on a sample, and every other row can be a neighbour too.

    The shards hold the rows that the sample lacks. They send those that could be neighbours, and the sample's
    model predicts with them added, which gives the bits that it would give with every row added.
    """

    title = AdjustedNeighbors.title
    keeps_rows = validates_itself = keeps_sample = True
    on_sample: AdjustedNeighbors

    def coding(self) -> Coding:
        return self.on_sample.coding()

    def findings(self, legend: Legend) -> Findings:
        return self.on_sample.findings(legend)

    def predict_candidates(self, X: Floats, candidates: Sequence[Params]) -> Predictions:
        """No parameter is swept, so there is one candidate."""
        return self.predictions(X, len(getattr(self, "classes_", ())), proba=True)

    def predictions(self, X: Floats, n_classes: int, proba: bool) -> Predictions:
        # The point past the last neighbour decides which ties are left out.
        local, k = shared(self.on_sample), self.on_sample.n_neighbors + 1

        def ask(graph: Graph, queries: Delayed, groups: Spans) -> TaskRef:
            places, indexer = graph.add(_places, local, queries), graph.add(partial, _index_of_places, local)
            found = search.contenders(graph, self.shards_, indexer, places, k, groups, distinct=True)
            adjust = graph.add(partial, _adjust_among, local, n_classes, proba)
            return _predicted(graph, adjust, found, queries, groups)

        values, *extra = (side.swapaxes(0, 1) for side in self._answer_now(X, k, ask))
        return Predictions(values, *extra) if n_classes else Predictions(values, None, *extra)


class LinearRegression(regression.LinearRegression):
    """Fits on a Dask array or dataframe. Dask queries give a lazy Dask array."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        parts = compute(task(_reduce, *block) for block in row_blocks(X, y=y, sample_weight=sample_weight))
        merged = Reduction.merge(parts)
        if not merged.rows:
            raise VoisinError(
                msg("Every weight in sample_weight is zero. Give at least one row a weight above 0.")
            )
        self.fit_reduction(merged)
        _note_names(self, X)
        return self

    def predict(self, X: Any) -> Any:
        if not dask.is_dask_collection(X):
            return super().predict(X)
        check_is_fitted(self)
        _check_names(self, X)
        plain, array = regression.LinearRegression(), as_matrix(X)
        plain.__dict__.update(vars(self))
        plain.__dict__.pop("feature_names_in_", None)
        predict = partial(run_task, _predict, plain)
        if self.coef_.ndim == 1:
            return array.map_blocks(predict, drop_axis=1, meta=np.zeros(0))
        return array.map_blocks(predict, chunks=(array.chunks[0], len(self.coef_)), meta=np.zeros((0, 0)))


def inertia(X: Any, labels: Any, weights: Any = None) -> Inertia:
    """``vs.inertia`` for a Dask array or dataframe."""
    blocks = row_blocks(X, labels=labels, weights=weights)
    measured, sizes = zip(*compute(task(_measure, *block) for block in blocks), strict=True)
    parts = [part for part in measured if part is not None]
    if not parts:
        raise VoisinError(msg("No row has both a label and a weight above 0. Check the labels and weights."))
    found = [label for part in parts for label in part.classes]
    classes, codes = read_labels(found, len(found))
    places = np.split(codes, np.cumsum([len(part.classes) for part in parts])[:-1])
    moments = Moments.merge(
        [_placed(part.moments, own, len(classes)) for part, own in zip(parts, places, strict=True)]
    )
    passed_over = sum(sizes) - int(moments.counts[-1])
    text = plural(
        "{n} row has no label or weighs 0, and is left out.",
        "{n} rows have no label or weigh 0, and are left out.",
        passed_over,
    )
    notices = [Notice("rows-left-out", text)] if passed_over else []
    return Inertia.of(moments, classes, _column_names(X) or parts[0].columns, notices)


def _index_of(local: Any, X: NDArray[Any]) -> ShardIndex:
    fitted = type(local)(**local.get_params(deep=False))
    fitted._fit_index(X)
    return ShardIndex.of_rows(fitted._index)


def _make_shard(local: Any, X: Any, y: Any) -> Shard:
    X = np.ascontiguousarray(checked_matrix(nearest.NearestNeighbors(), X, reset=True))
    if y is not None:
        y = np.asarray(y) if is_classifier(local) else numeric_targets(local, y, len(X))
        if y.ndim != 1:
            raise VoisinError(msg("Over shards, y must be one column. Fit one estimator for each target."))
    return Shard(X, y, _index_of(local, X))


def _count_rows(shard: Shard, local: Any) -> tuple[int, int, Any]:
    if not is_classifier(local):
        return len(shard.X), shard.X.shape[1], None
    labels, numbers = class_targets(local, shard.y, len(shard.X))
    return len(shard.X), shard.X.shape[1], (labels, np.bincount(numbers))


def _checked_queries(width: int, block: Any) -> Any:
    checker = nearest.NearestNeighbors()
    checker.n_features_in_ = width
    return checked_matrix(checker, block, reset=False)


def _places(local: AdjustedNeighbors, X: Floats) -> Floats:
    return local._predictor.places(X)


def _index_of_places(local: AdjustedNeighbors, X: Floats) -> ShardIndex:
    points = replace(local._predictor, coordinates=_places(local, X)).kriging
    return ShardIndex(points.index, points.starts, points.rows, np.ones(len(points.coordinates), np.intp))


def _predicted(
    graph: Graph,
    predict: Any,
    found: list[list[TaskRef]],
    queries: Delayed,
    groups: Spans,
    labels: Any = None,
) -> TaskRef:
    """What ``predict(X, y, queries)`` gives for each group of queries, among the rows found for it."""
    parts = [graph.add(_among, predict, queries, *pair) for pair in zip(groups, found, strict=True)]
    return graph.add(_by_query, parts, labels)


def _among(predict: Any, queries: Floats, span: tuple[int, int], rows: list[tuple[Any, Any]]) -> Any:
    return predict(*map(np.concatenate, zip(*rows, strict=True)), queries[slice(*span)])


def _by_query(parts: list[Predictions], labels: NDArray[Any] | None) -> tuple[Any, ...]:
    """The arrays that they hold, by query and then by candidate."""
    made = Predictions.join(parts, axis=1)
    sides = made.values if labels is None else labels[made.values], made.proba, made.spread
    return tuple(side.swapaxes(0, 1) for side in sides if side is not None)


def _vote_among(
    local: Any, classes: Any, sizes: Any, candidates: Any, proba: bool, X: Floats, y: Any, queries: Floats
) -> Any:
    sample = Sample(X, np.searchsorted(classes, y) if len(classes) else y, len(classes))
    return local.sweep_among(candidates, sample, sizes, queries, proba)


def _adjust_among(
    local: AdjustedNeighbors, n_classes: int, proba: bool, X: Floats, y: Any, queries: Floats
) -> Any:
    return local.with_neighbours(X, y).predictions(queries, n_classes, proba)


def _reduce(X: Any, y: Any, weights: Any) -> Reduction:
    checker = regression.LinearRegression()
    X = checked_matrix(checker, filled_out(X), reset=True)
    Y = numeric_targets(checker, y, len(X)).reshape(len(X), -1)
    if weights is not None:
        # One shard may weigh nothing at all.
        weights = row_weights(weights, len(X)) if np.any(weights) else np.zeros(len(X))
    return Reduction.of(X, Y, weights)


def _predict(model: regression.LinearRegression, X: Any) -> Any:
    return model.predict(X) if X.shape[0] else np.zeros((0, *model.coef_.shape[:-1]))


def _measure(X: Any, labels: Any, weights: Any) -> tuple[Inertia | None, int]:
    counted = read_labels(labels, len(X))[1] >= 0
    counted &= True if weights is None else np.asarray(weights) != 0
    return local_inertia(X, labels, weights) if counted.any() else None, len(X)


def _placed(moments: Moments, places: Any, n_classes: int) -> Moments:
    """A shard's moments, with its classes at their places among those of all the shards."""
    arrays = []
    for array in vars(moments).values():
        arrays.append(np.zeros((n_classes + 1, *array.shape[1:]), array.dtype))
        arrays[-1][np.append(places, n_classes)] = array
    return Moments(*arrays)


def _column_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _check_names(estimator: Any, X: Any) -> None:
    if (names := _column_names(X)) and names != list(getattr(estimator, "feature_names_in_", names)):
        raise VoisinError(
            msg("The columns differ from those of the training rows. Give the same, in the same order.")
        )


def _note_names(estimator: Any, X: Any) -> None:
    vars(estimator).pop("feature_names_in_", None)
    if names := _column_names(X):
        estimator.feature_names_in_ = np.array(names, dtype=object)
