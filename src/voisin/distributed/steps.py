"""What a worker does for the sharded estimators, apart from the search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from voisin.distributed.search import Floats, Shard
from voisin.errors import VoisinError
from voisin.learner import Params, Predictions, Sample
from voisin.locale import msg
from voisin.matrices import checked_matrix
from voisin.neighbors import nearest
from voisin.neighbors.search.index import Index
from voisin.targets import class_targets, numeric_targets


def index_of(local: Any, X: NDArray[Any]) -> Index:
    fitted = type(local)(**local.get_params(deep=False))
    fitted._fit_index(X)
    index: Index = fitted._index
    return index


def make_shard(local: Any, X: Any, y: Any) -> Shard:
    X = np.ascontiguousarray(checked_matrix(nearest.NearestNeighbors(), X, reset=True))
    if y is not None:
        y = np.asarray(y) if is_classifier(local) else numeric_targets(local, y, len(X))
        if y.ndim != 1:
            raise VoisinError(msg("Over shards, y must be one column."))
    return Shard(X, y, index_of(local, X))


def census(shard: Shard, local: Any) -> tuple[int, int, Any]:
    if not is_classifier(local):
        return len(shard.X), shard.X.shape[1], None
    labels, numbers = class_targets(local, shard.y, len(shard.X))
    return len(shard.X), shard.X.shape[1], (labels, np.bincount(numbers))


def checked_queries(width: int, block: Any) -> Any:
    checker = nearest.NearestNeighbors()
    checker.n_features_in_ = width
    return checked_matrix(checker, block, reset=False)


@dataclass(frozen=True, eq=False)
class Voter:
    """The ordinary estimator, and what it needs to know of all the shards."""

    local: Any
    classes: NDArray[Any]
    class_sizes: Floats | None
    candidates: Sequence[Params]
    shares: bool


def elect(voter: Voter, rows: list[tuple[Any, Any]], queries: Floats, span: tuple[int, int]) -> Predictions:
    X, y = (np.concatenate(side) for side in zip(*rows, strict=True))
    classes = voter.classes
    sample = Sample(X, np.searchsorted(classes, y) if len(classes) else y, len(classes))
    made: Predictions = voter.local.sweep_among(
        voter.candidates, sample, voter.class_sizes, queries[slice(*span)], voter.shares
    )
    return made


def by_row(parts: list[Predictions], labels: NDArray[Any] | None) -> tuple[Any, ...]:
    """(queries, candidates) of predictions, and (queries, candidates, classes) of shares if there are any."""
    made = Predictions.join(parts, axis=1)
    values = made.values.T if labels is None else labels[made.values.T]
    return (values,) if made.shares is None else (values, made.shares.transpose(1, 0, 2))
