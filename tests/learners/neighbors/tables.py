"""Tables that are hard to search, and a way to search them through one chosen layout."""

import numpy as np

from voisin.learners.neighbors.index import Index
from voisin.learners.neighbors.kernels.integer_scan import Int8Scan, Int16Scan, SmallDots
from voisin.learners.neighbors.kernels.kd_tree import KDTree
from voisin.learners.neighbors.kernels.scan import FloatScan
from voisin.learners.neighbors.planner import SearchPlan


class SmallScan(Int8Scan):
    TERM = SmallDots


LAYOUTS = {
    "scan": FloatScan,
    "int16": Int16Scan,
    "bytes": Int8Scan,
    "small bytes": SmallScan,
    "tree": KDTree,
    "float64 tree": lambda space: KDTree(space, 64, np.float64),
}


def _outliers(rng, shape):
    X = rng.normal(size=shape)
    X[rng.integers(len(X), size=3)] *= np.array([[1e4], [1e12], [1e30]])
    return X


def _sorted(rng, shape):
    return np.sort(rng.normal(size=shape), axis=0)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "tenths": lambda rng, shape: rng.integers(8, size=shape) / 10,
    "near ties": lambda rng, shape: rng.integers(1, 4, size=shape) + rng.integers(3, size=shape) * 3.7e-8,
    "offset": lambda rng, shape: 1.7e9 + rng.integers(40, size=shape),
    "far clusters": lambda rng, shape: (
        rng.integers(3, size=(shape[0], 1)) * 1e9 + rng.integers(50, size=shape)
    ),
    "mixed scales": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-8, 9, size=shape[1]),
    "skewed": lambda rng, shape: np.exp(6 * rng.normal(size=shape)),
    "one-hot": lambda rng, shape: np.eye(shape[1])[rng.integers(shape[1], size=shape[0])],
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e30,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-30,
    "outliers": _outliers,
    "sorted": _sorted,
}


def forced(X, metric, layout):
    """An index that starts every search in this layout."""
    index = Index(X, metric)
    index.layout = chosen = LAYOUTS[layout](index._planner.space)
    index._planner.plan = lambda request: SearchPlan(chosen, 1000.0, request.room(chosen))
    return index


def searched(index, queries, k):
    """The matrix of queries by rows that holds the neighbourhoods' distances, and NaN elsewhere."""
    blocks = []
    index.search(queries, k, blocks.append)
    assert sorted(np.concatenate([found.queries for found in blocks])) == list(range(len(queries)))
    by_point = np.full((len(queries), len(index.points.starts) - 1), np.nan)
    for found in blocks:
        owners = np.repeat(found.queries, np.diff(found.starts))
        assert ((found.distances[1:] >= found.distances[:-1]) | (owners[1:] != owners[:-1])).all()
        by_point[owners, found.points] = found.distances
    assert np.count_nonzero(~np.isnan(by_point)) == sum(len(found.points) for found in blocks)
    matrix = np.empty((len(queries), index.n_rows))
    matrix[:, index.points.rows] = np.repeat(by_point, np.diff(index.points.starts), axis=1)
    return matrix
