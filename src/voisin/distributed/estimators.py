"""The neighbour estimators, over shards that stay where they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from voisin import parallel, progress
from voisin.distributed import search, steps
from voisin.distributed.blocks import as_array, check_cluster, column_names, literal, row_blocks, task
from voisin.distributed.search import Floats, Source
from voisin.document.blocks import Document
from voisin.errors import VoisinError
from voisin.learner import Case, Evidence, Learner, Params, Predictions
from voisin.locale import msg
from voisin.matrices import checked_matrix
from voisin.model import Model
from voisin.neighbors import estimators, nearest
from voisin.recipe.inputs import Inputs
from voisin.targets import class_targets

# The neighbours of one block of queries meet in one task, and take about this much.
_BLOCK_BYTES = 48_000_000
# They are searched again there, by one thread, so they should be a small share of the training rows.
_SECOND_SEARCH = 0.04
_FEWEST_QUERIES, _MOST_QUERIES = 2_000, 20_000
# Enough to keep workers busy, and few enough to keep the graph small.
_SEARCHES_AT_ONCE = 200
_SEARCHING = msg("Searching the shards")


class _Sharded:
    """Fits on a Dask array or dataframe. Dask queries give lazy Dask arrays, and others NumPy arrays."""

    # The estimator that runs on each shard, and on the neighbours once they are found.
    _local_class: Any
    get_params: Callable[..., dict[str, Any]]
    n_neighbors: int
    metric: str

    def fit(self, X: Any, y: Any = None) -> Self:
        check_cluster()
        local = self._local()
        if self.metric == "gower":
            raise VoisinError(msg("The Gower distance is not available over shards. Use another metric."))
        supervised = not isinstance(local, nearest.NearestNeighbors)
        if supervised and y is None:
            name = type(self).__name__
            raise VoisinError(msg("{name} requires y to be passed, but the target y is None.", name=name))
        blocks = row_blocks(X, y if supervised else None)
        shards = dask.persist(*(task(steps.make_shard, local, *block) for block in blocks))
        sizes, widths, tallies = zip(
            *dask.compute(*(task(steps.census, shard, local) for shard in shards)), strict=True
        )
        self.__dict__.pop("feature_names_in_", None)
        if (names := column_names(X)) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        class_sizes: Any = None
        if is_classifier(local):
            labels, counts = (np.concatenate(side) for side in zip(*tallies, strict=True))
            self.classes_, numbers = class_targets(self, labels, len(labels))
            class_sizes = np.bincount(numbers, counts)
        return self.take_shards(shards, sizes, widths[0], class_sizes)

    def take_shards(
        self, sources: Sequence[Source], sizes: Sequence[int], width: int, class_sizes: Floats | None
    ) -> Self:
        """Use checked shards, none empty. Unless ``classes_`` is set, their labels are class numbers."""
        self.shards_, self.shard_sizes_, self.class_sizes_ = list(sources), list(sizes), class_sizes
        self.n_samples_fit_, self.n_features_in_ = sum(sizes), width
        if class_sizes is not None and not hasattr(self, "classes_"):
            self.classes_ = np.arange(len(class_sizes))
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Rows are numbered through the shards, in order."""
        check_is_fitted(self, "shards_")
        if X is None:
            raise VoisinError(msg("Over shards, kneighbors needs its queries. Pass X, and K + 1 neighbours."))
        k = self._check_k(self.n_neighbors if n_neighbors is None else n_neighbors)  # type: ignore[attr-defined]
        find = partial(search.nearest_rows, self._sources(), self.shard_sizes_, literal(self._indexer()), k=k)
        distances, rows = self._answer(X, k, find, [((k,), np.float64), ((k,), np.intp)])
        return (distances, rows) if return_distance else rows

    def _local(self) -> Any:
        return self._local_class(**self.get_params(deep=False) | {"n_jobs": None})

    def _indexer(self) -> search.Indexer:
        return partial(steps.index_of, self._local())

    def _sources(self) -> list[Delayed]:
        return [source if isinstance(source, Delayed) else literal(source) for source in self.shards_]

    def _answer(
        self, X: Any, k: int, ask: Callable[[Delayed], Any], shapes: list[tuple[Any, Any]]
    ) -> list[Any]:
        """``ask`` gives a tuple of arrays for a block of queries, with rows of these shapes and types."""
        size = min(_MOST_QUERIES, _BLOCK_BYTES // (8 * k * (self.n_features_in_ + 4)) or 1)
        size = min(size, max(_FEWEST_QUERIES, int(self.n_samples_fit_ * _SECOND_SEARCH / k)))
        if not dask.is_dask_collection(X):
            queries, answers = checked_matrix(self, X, reset=False), []
            blocks = parallel.blocks(len(queries), size)
            progress.advance(_SEARCHING, 0, len(blocks))
            for start, stop in parallel.blocks(len(blocks), 2 + _SEARCHES_AT_ONCE // len(self.shards_)):
                answers += dask.compute(
                    *(ask(literal(queries[slice(*block)])) for block in blocks[start:stop])
                )
                progress.advance(_SEARCHING, stop - start, len(blocks))
            return [np.concatenate(side) for side in zip(*answers, strict=True)]
        if (names := column_names(X)) and names != list(getattr(self, "feature_names_in_", names)):
            raise VoisinError(
                msg("The columns differ from those of the training rows. Give the same, in the same order.")
            )
        array = as_array(X)
        array = array.rechunk(
            {0: tuple(b - a for rows in array.chunks[0] for a, b in parallel.blocks(rows, size))}
        )
        lazy = [
            ask(task(steps.checked_queries, self.n_features_in_, block)) for (block,) in row_blocks(array)
        ]
        return [
            da.concatenate(
                [
                    da.from_delayed(answer[side], (rows, *shape), dtype)
                    for answer, rows in zip(lazy, array.chunks[0], strict=True)
                ]
            )
            for side, (shape, dtype) in enumerate(shapes)
        ]


class NearestNeighbors(_Sharded, nearest.NearestNeighbors):
    _local_class = nearest.NearestNeighbors

    def radius_neighbors(self, *arguments: Any, **keywords: Any) -> Any:
        raise VoisinError(msg("radius_neighbors is not available over shards. Use kneighbors."))


class _ShardedLearner(_Sharded):
    sharded = True
    # In a Model: the same learner on a sample of the rows, and those rows. Reports and files describe it.
    miniature: Learner
    miniature_rows: Inputs | None

    def describe(self, evidence: Evidence) -> Document:
        return self.miniature.describe(evidence)

    def explain(self, case: Case) -> Document:
        raise VoisinError(
            msg("A sharded model cannot explain a prediction. Study a sample of the table for that.")
        )

    def predict(self, X: Any) -> Any:
        return self._vote(X, [{}], False, steps.numbers_of if self.class_sizes_ is None else steps.labels_of)[
            0
        ]

    def predict_candidates(self, X: Floats, candidates: Sequence[Params]) -> Predictions:
        """What candidates that differ in swept parameters predict, from one search."""
        values, *shares = self._vote(X, candidates, self.class_sizes_ is not None, steps.all_by_row)
        return Predictions(values.T, shares[0].transpose(1, 0, 2) if shares else None)

    def _vote(
        self, X: Any, candidates: Sequence[Params], shares: bool, pick: Callable[..., Any]
    ) -> list[Any]:
        check_is_fitted(self, "shards_")
        k = max(self._check_k(params.get("n_neighbors", self.n_neighbors)) for params in candidates)  # type: ignore[attr-defined]
        classes = getattr(self, "classes_", np.zeros(0))
        local = self._local().number_classes(classes.tolist())
        sources, indexer = self._sources(), literal(self._indexer())
        voter = literal(partial(steps.elect, local, classes, self.class_sizes_, candidates, shares, pick))

        def ask(queries: Delayed) -> Delayed:
            return task(steps.call, voter, search.contenders(sources, indexer, queries, k), queries)

        row = ((len(classes),), np.float64) if shares else ((), classes.dtype if len(classes) else np.float64)
        return self._answer(X, k, ask, [row])


class KNeighborsClassifier(_ShardedLearner, estimators.KNeighborsClassifier):
    _local_class = estimators.KNeighborsClassifier

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        self.__dict__.pop("classes_", None)
        return super().fit(X, y)

    def predict_proba(self, X: Any) -> Any:
        return self._vote(X, [{}], True, steps.shares_of)[0]


class KNeighborsRegressor(_ShardedLearner, estimators.KNeighborsRegressor):  # type: ignore[misc]
    _local_class = estimators.KNeighborsRegressor


def sharded_like(model: Model) -> Any:
    """The learner of a KNN model, ready for ``take_shards``."""
    kind = KNeighborsClassifier if model.classes else KNeighborsRegressor
    learner = kind(**model.learner.get_params(deep=False))
    learner.miniature, learner.miniature_rows = model.learner, model.training
    return learner
