"""Fitted boosted trees: their scores, each column's part in them, and their arrays for a model file."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin import parallel
from voisin.learners.boosting.binning import binned
from voisin.learners.boosting.kernels.predictor import (
    BLOCK,
    MOST_LEAVES,
    Binning,
    Leaves,
    add_trees,
    link_splits,
    walk_trees,
)
from voisin.learners.contributions import for_each_class, probability_slopes
from voisin.learners.learner import Parts, Rows, State
from voisin.learners.trees.kernels.shapley import Branches, shapley_values
from voisin.learners.trees.kernels.structure import saved_vector
from voisin.recipe.state import expect

# The rows times values of one task, which then takes some milliseconds, and the most rows that it bins.
_SCORED_A_TASK, _MOST_ROWS = 2**27, 64 * BLOCK
# The trees whose Shapley values are found in one go, which takes some milliseconds.
_TREES_A_GROUP = 128
# Up to so many rows, following each is faster than splitting a block.
_FEW_ROWS = 4
_KINDS = {
    **dict.fromkeys(["categorical", "tables", "parent", "cut"], np.uint8),
    **dict.fromkeys(["edge_counts", "feature_counts", "sizes", "feature"], np.int32),
    **dict.fromkeys(["gain", "weight", "values"], np.float32),
    **dict.fromkeys(["edges", "base"], np.float64),
}


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A row's scores are ``base``, plus ``unit`` times the sum of its leaves' values."""

    features: Binning
    leaves: Leaves
    base: NDArray[np.float64]
    unit: float

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle may bring arrays that are read-only, or in another byte order.
        return BoostedTrees.restore, (self.state(),)

    @property
    def n_columns(self) -> int:
        return len(self.features.categorical)

    def scores(self, X: NDArray[Any]) -> NDArray[np.float64]:
        """(rows, 1) of numbers or of the second class's log-odds, or else (rows, classes) of log-odds."""
        totals = np.zeros((len(X), len(self.base)))

        def add(span: tuple[int, int]) -> None:
            add_trees(self.leaves, binned(self.features, X[slice(*span)]), totals[slice(*span)])

        if len(X) <= _FEW_ROWS:
            walk_trees(self.leaves, self._links, binned(self.features, X), totals)
        else:
            size = min(_SCORED_A_TASK // (self.leaves.values.size + 1), _MOST_ROWS)
            parallel.run(add, parallel.blocks(len(X), size + BLOCK - size % BLOCK))
        return self.base + self.unit * totals

    def contributions(self, X: NDArray[Any], sources: Rows, chosen: Rows | None) -> Parts:
        """Shapley values of the one score, or else of the scores, turned into the ``chosen`` probability."""
        trees, mean = self._branches
        base, factors = np.full(len(X), mean[0]), np.ones((len(X), 1))
        if chosen is not None:
            base, factors = probability_slopes(mean, self.scores(X), chosen)

        def lines(rows: NDArray[Any]) -> NDArray[np.uint8]:
            return np.hstack(list(binned(self.features, rows)))[:, : len(rows)]

        groups = [
            functools.partial(trees._replace, starts=trees.starts[first : last + 1])
            for first, last in parallel.blocks(len(trees.starts) - 1, _TREES_A_GROUP)
        ]
        columns = np.repeat(sources, self.features.feature_counts)
        return Parts(base, shapley_values(groups, X, lines, columns, self.unit * factors))

    def first(self, count: int) -> BoostedTrees:
        """The model after so many trees."""
        return replace(self, leaves=self.leaves.first(count))

    def gains(self) -> NDArray[np.float64]:
        """Each column's share of what the splits gained on the training rows: all zero if there is none."""
        gains = np.bincount(self._columns, self.leaves.gain, self.n_columns)
        shares: NDArray[np.float64] = gains / (gains.sum() or 1)
        return shares

    def state(self) -> State:
        arrays = self.features._asdict() | self.leaves._asdict() | {"base": self.base}
        return {name: array.ravel() for name, array in arrays.items()} | {"unit": self.unit}

    @classmethod
    def restore(cls, state: State) -> BoostedTrees:
        """Raises ValueError, TypeError or KeyError for a state that no fit gives.

        The caller checks ``n_columns`` and the length of ``base``.
        """
        saved = {name: saved_vector(state, name, kind) for name, kind in _KINDS.items()}
        base, unit = saved["base"], state["unit"]
        expect(len(base) and np.isfinite(base).all(), "base")
        expect(type(unit) is float and 0 < unit < 1e200, "unit")
        saved["values"] = saved["values"].reshape(-1, len(base))
        features = Binning._make(saved[name] for name in Binning._fields)
        leaves = Leaves._make(saved[name] for name in Leaves._fields)
        _check(features, leaves)
        return cls(features, leaves, base, unit)

    @property
    def _columns(self) -> NDArray[np.intp]:
        """The column of each split."""
        return np.repeat(np.arange(self.n_columns), self.features.feature_counts)[self.leaves.feature]

    @functools.cached_property
    def _links(self) -> NDArray[np.int32]:
        links = np.empty((len(self.leaves.parent), 2), np.int32)
        link_splits(self.leaves, links)
        return links

    @functools.cached_property
    def _branches(self) -> tuple[Branches, NDArray[np.float64]]:
        """The trees as nodes, and the training rows' mean scores."""
        leaves, sizes = self.leaves, self.leaves.sizes.astype(np.int64)
        firsts, trees = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
        # A node is one side of a split. A tree's leaf 0 is no split, and has one node, the root.
        sides = np.ones((len(trees), 2), bool)
        sides[firsts, 1] = False
        links, starts = self._links[sides], np.r_[0, (2 * sizes - 1).cumsum()]
        # By node: the split or the leaf that it is.
        own = np.where(links < 0, ~links, links)
        left = np.where(links < 0, -1, 2 * (own - firsts[trees[own]]) - 1)
        depth, splits = 0, self._links[firsts, 0]
        while len(splits := splits[splits >= 0]):
            depth, splits = depth + 1, self._links[splits].ravel()
        line, cut = leaves.feature[own].astype(np.int64), leaves.cut[own].astype(np.float64)
        # Missing cells and levels are in bins like any other.
        plain = np.zeros(len(own), np.uint8), np.full(len(own), -1, np.int64), np.zeros(0)
        weight, values = (each[own].astype(np.float64) for each in (leaves.weight, leaves.values))
        shares = leaves.weight / np.bincount(trees, leaves.weight)[trees]
        mean = self.base + self.unit * (shares[:, np.newaxis] * leaves.values).sum(axis=0)
        return Branches(starts, depth, left, line, cut, *plain, weight, values), mean


def probabilities(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each class's, along the last axis. One score is the log-odds of the second of two classes."""
    shares: NDArray[np.float64] = special.softmax(for_each_class(scores), axis=-1)
    return shares


def _check(features: Binning, leaves: Leaves) -> None:
    edges, edge_counts, feature_counts = features.edges, features.edge_counts, features.feature_counts
    expect(len(features.categorical) == len(edge_counts) == len(feature_counts) > 0, "edge_counts")
    expect((edge_counts > 0).all() and edge_counts.sum(dtype=np.int64) == len(edges), "edge_counts")
    # Summed as floats, which cannot wrap round.
    expect((feature_counts > 0).all(), "feature_counts")
    expect((feature_counts * (edge_counts + 1.0)).sum() == len(features.tables), "tables")
    lasts = np.zeros(len(edges), bool)
    lasts[edge_counts.cumsum() - 1] = True
    expect((np.isposinf(edges) == lasts).all() and (lasts[:-1] | (edges[:-1] < edges[1:])).all(), "edges")
    sizes = leaves.sizes
    expect(len(sizes) and ((sizes > 0) & (sizes <= MOST_LEAVES)).all(), "sizes")
    expect(all(len(field) == sizes.sum(dtype=np.int64) for field in leaves[1:]), "sizes")
    numbers = np.arange(len(leaves.parent)) - np.repeat(sizes.cumsum() - sizes, sizes)
    expect((leaves.parent < np.maximum(numbers, 1)).all(), "parent")
    expect(((leaves.feature >= 0) & (leaves.feature < feature_counts.sum())).all(), "feature")
    expect(all(np.isfinite(field).all() for field in (leaves.gain, leaves.weight, leaves.values)), "values")
    expect((leaves.gain >= 0).all() and (leaves.weight > 0).all(), "weight")
