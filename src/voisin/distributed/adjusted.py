"""Adjusted neighbours over shards. All is learned on a sample, and every other row can be a neighbour too.

The shards hold the rows that the sample lacks. They send those that could be neighbours, and the sample's
model predicts with them added, which gives the bits that it would give with every row added.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from voisin.distributed import search
from voisin.distributed.estimators import ShardedLearner
from voisin.distributed.search import Floats, ShardIndex, ShardSource, Spans
from voisin.distributed.tasks import Graph, shared
from voisin.learners.adjusted.estimators import AdjustedNeighbors
from voisin.learners.learner import Findings, Learner, Params, Predictions
from voisin.recipe.legend import Coding, Legend


class ShardedAdjustedNeighbors(ShardedLearner, Learner):
    title = AdjustedNeighbors.title
    keeps_rows = validates_itself = keeps_sample = True
    on_sample: AdjustedNeighbors

    def take_shards(
        self, sources: Sequence[ShardSource], sizes: Sequence[int], width: int, class_sizes: Floats | None
    ) -> Self:
        super().take_shards(sources, sizes, width, class_sizes)
        self.n_samples_fit_ += len(self.sample_rows or ())
        return self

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
            places, indexer = graph.add(_places, local, queries), graph.add(partial, _index, local)
            found = search.contenders(graph, self.shards_, indexer, places, k, groups, distinct=True)
            parts = [
                graph.add(_predict_among, local, rows, queries, span, n_classes, proba)
                for rows, span in zip(found, groups, strict=True)
            ]
            return graph.add(_joined, parts)

        values, *extra = (side[np.newaxis] for side in self._answer_now(X, k, ask))
        return Predictions(values, *extra) if n_classes else Predictions(values, None, *extra)


def _index(local: AdjustedNeighbors, X: Floats) -> ShardIndex:
    points = replace(local._predictor, coordinates=_places(local, X)).kriging
    return ShardIndex(points.index, points.starts, points.rows, np.ones(len(points.coordinates), np.intp))


def _places(local: AdjustedNeighbors, queries: Floats) -> Floats:
    return local._predictor.places(queries)


def _predict_among(
    local: AdjustedNeighbors,
    rows: list[tuple[Any, Any]],
    queries: Floats,
    span: tuple[int, int],
    n_classes: int,
    proba: bool,
) -> Predictions:
    X, y = (np.concatenate(side) for side in zip(*rows, strict=True))
    return local.with_neighbours(X, y).predictions(queries[slice(*span)], n_classes, proba)


def _joined(parts: list[Predictions]) -> tuple[Any, ...]:
    made = Predictions.join(parts, axis=1)
    return tuple(side[0] for side in (made.values, made.proba, made.spread) if side is not None)
