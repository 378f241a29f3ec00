"""Fitted trees as plain arrays: for scikit-learn's ``tree_``, for Shapley values, and for a model file.

The figures of inner nodes are worked out from the leaves when they are wanted. Whatever a kernel would
trust in a model file is checked.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin.jit.compiling import kernel
from voisin.learners.arguments import filled_out
from voisin.learners.learner import Parts, State
from voisin.learners.trees.kernels.predictor import (
    MEANS,
    MISSING_LEFT,
    MISSING_SEEN,
    NODE,
    PURE,
    SHARES,
    Tree,
    TreePredictor,
)
from voisin.learners.trees.kernels.shapley import Branches, shapley_values
from voisin.learners.trees.kernels.workspace import ENTROPY
from voisin.recipe.inputs import LARGEST_VALUE, Floats, Rows
from voisin.recipe.state import expect

# scikit-learn's column and threshold of a leaf.
_UNDEFINED = -2

# Above any mean or weight that a fit allows, and low enough for their products to stay finite.
_LARGEST_MEAN, _HEAVIEST = 2 * LARGEST_VALUE, 1e120
# How far from 1 a leaf's shares may add up: far above any rounding.
_SHARES_ERROR = 1e-6
# Shapley values take rows by the class that they ask about, so many classes at a time, since each costs a
# number for every node.
_CLASSES_AT_ONCE = 16

Array = TypeVar("Array", bound=NDArray[Any])


def _cached_array(compute: Callable[[Any], Array]) -> functools.cached_property[Array]:
    """An array that is worked out once. It is read-only, since writing to it would change no prediction."""

    @functools.wraps(compute)
    def frozen(self: Any) -> Array:
        array = compute(self)
        array.flags.writeable = False
        return array

    return functools.cached_property(frozen)


class Structure:
    """One tree's nodes as parallel arrays, under the names of scikit-learn's ``tree_``."""

    n_outputs = 1

    def __init__(self, tree: Tree, criterion: int, n_classes: int, n_features: int) -> None:
        self._tree, self._criterion, self._n_classes = tree, criterion, n_classes
        self.n_features, self.n_classes = n_features, np.array([max(n_classes, 1)])
        self.node_count = self.capacity = len(tree.nodes)
        self.n_leaves, self.max_n_classes = (self.node_count + 1) // 2, max(n_classes, 1)
        self._left, self._split = tree.left_children, tree.is_split

    def __reduce__(self) -> tuple[Any, ...]:
        return Structure, (self._tree, self._criterion, self._n_classes, self.n_features)

    @_cached_array
    def children_left(self) -> NDArray[np.int64]:
        return self._left.view()

    @_cached_array
    def children_right(self) -> NDArray[np.int64]:
        return self.children_left + self._split

    @_cached_array
    def feature(self) -> NDArray[np.int64]:
        return np.where(self._split, self._tree.columns, _UNDEFINED).astype(np.int64)

    @_cached_array
    def threshold(self) -> NDArray[np.float64]:
        """NaN at a categorical split: see ``levels``."""
        cuts = np.where(self._tree.is_categorical, np.nan, self._tree.nodes["cut"])
        return np.where(self._split, cuts, _UNDEFINED)

    @_cached_array
    def missing_go_to_left(self) -> NDArray[np.bool_]:
        return self._split & (self._tree.nodes["test"] & MISSING_LEFT > 0)

    @_cached_array
    def missing_seen(self) -> NDArray[np.bool_]:
        """Whether the split learned its side for missing values. If not, it is the heavier side."""
        return self._split & (self._tree.nodes["test"] & MISSING_SEEN > 0)

    def levels(self, node: int) -> NDArray[np.float64]:
        """The levels that a categorical split sends the other way from missing values."""
        return self._tree.listed_levels(node) if np.isnan(self.threshold[node]) else np.empty(0)

    @_cached_array
    def n_node_samples(self) -> NDArray[np.int64]:
        return self._subtotals(np.where(self._split, 0, -self._tree.nodes["test"])).astype(np.int64)

    @_cached_array
    def weighted_n_node_samples(self) -> NDArray[np.float64]:
        return self._subtotals(np.where(self._split, 0, self._tree.mass))

    @_cached_array
    def gain(self) -> NDArray[np.float64]:
        """A node's impurity less the weighted mean of its children's."""
        return np.where(self._split, self._tree.mass / self.weighted_n_node_samples, 0)

    @_cached_array
    def value(self) -> NDArray[np.float64]:
        """(nodes, 1, classes) of class shares, or (nodes, 1, 1) of means."""
        return self.values_of(0, self.max_n_classes)[:, None, :]

    def values_of(self, start: int, stop: int) -> NDArray[np.float64]:
        """(nodes, stop - start): those classes' part of ``value``, which is large if classes are many."""
        leaves, cuts = np.zeros((self.node_count, stop - start)), self._tree.nodes["cut"]
        if self._n_classes:
            pure = np.flatnonzero(~self._split & (self._tree.nodes["child"] == PURE))
            for nodes, labels, proba in ((pure, cuts[pure], np.ones(len(pure))), self._entries):
                asked = (labels >= start) & (labels < stop)
                leaves[nodes[asked], labels[asked].astype(np.intp) - start] = proba[asked]
        else:
            leaves[~self._split, 0] = cuts[~self._split]
        sums = leaves * self._tree.mass[:, None]
        if self._n_classes:
            # Whole counts stay whole, so that tied classes stay tied.
            sums = np.where(abs(sums - sums.round()) < 1e-15 * sums, sums.round(), sums)
        means = self._subtotals(sums) / self.weighted_n_node_samples[:, None]
        return np.where(self._split[:, None], means, leaves)

    @_cached_array
    def impurity(self) -> NDArray[np.float64]:
        nodes, _, terms = self._entries
        if self._criterion == ENTROPY:
            terms = terms * -np.log2(np.where(terms > 0, terms, 1))
        elif self._n_classes:
            terms = terms * (1 - terms)
        leaves = np.bincount(nodes, terms, self.node_count)
        # A node's weight times impurity is its leaves', plus all that the splits between have gained.
        return (
            self._subtotals(self._tree.mass * np.where(self._split, 1, leaves)) / self.weighted_n_node_samples
        )

    @_cached_array
    def parents(self) -> NDArray[np.int64]:
        return self._tree.parents

    @_cached_array
    def depths(self) -> NDArray[np.int64]:
        return self._tree.depths

    @property
    def max_depth(self) -> int:
        return int(self.depths.max())

    def compute_node_depths(self) -> NDArray[np.int64]:
        """Counted from 1, as in scikit-learn."""
        return self.depths + 1

    def compute_feature_importances(self, normalize: bool = True) -> NDArray[np.float64]:
        """Each column's fall in impurity, or its share of all of them: all zero if there is none."""
        # Leaves fall in an extra first bin.
        gains = np.bincount(np.maximum(self._tree.columns + 1, 0), self._tree.mass, self.n_features + 1)[1:]
        return gains / ((gains.sum() or 1) if normalize else self.weighted_n_node_samples[0])

    def apply(self, X: Any) -> NDArray[np.intp]:
        predictor = TreePredictor([self._tree], self.n_features, self._n_classes)
        return predictor.leaves(np.asarray(filled_out(X))).ravel()

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self.value[self.apply(X), 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: NDArray[np.intp]) -> sparse.csr_matrix:
        """For each leaf, a 1 at every node on the way to it."""
        ends = np.r_[0, np.cumsum(self.depths[leaves] + 1)]
        nodes, places = np.empty(ends[-1], np.intp), ends[1:] - 1
        while len(leaves):
            nodes[places] = leaves
            places, leaves = places[leaves > 0] - 1, self.parents[leaves[leaves > 0]]
        return sparse.csr_matrix(
            (np.ones(len(nodes), np.intp), nodes, ends), (len(ends) - 1, self.node_count)
        )

    def path(self, node: int) -> list[int]:
        """The nodes from the root to this one."""
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parents[nodes[-1]]))
        return nodes[::-1]

    @property
    def _entries(self) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
        return self._tree.leaf_entries(self.max_n_classes)

    def _subtotals(self, own: NDArray[Any]) -> NDArray[np.float64]:
        totals = np.array(own, np.float64, order="C")
        _add_up(self._left, totals.reshape(self.node_count, -1))
        return totals


@kernel
def _add_up(left_children: NDArray[np.int64], table: NDArray[np.float64]) -> None:
    """Add to each node's row those of all the nodes under it."""
    for node in range(len(table) - 1, -1, -1):
        left = left_children[node]
        if left >= 0:
            for j in range(table.shape[1]):
                table[node, j] += table[left, j] + table[left + 1, j]


def shapley_parts(predictor: TreePredictor, X: Floats, sources: Rows, chosen: Rows) -> Parts:
    """Each column's Shapley value in the trees' mean, or in their share of each row's ``chosen`` class."""
    trees, parts = predictor.trees, Parts(np.empty(len(X)), np.empty((len(X), sources[-1] + 1)))
    for batch in np.unique(chosen // _CLASSES_AT_ONCE):
        rows = np.flatnonzero(chosen // _CLASSES_AT_ONCE == batch)
        classes, own = np.unique(chosen[rows], return_inverse=True)
        groups = [functools.partial(_branches, predictor, tree, classes) for tree in trees]
        means = np.array([_mean(tree, _leaf_values(predictor, tree, classes)) for tree in trees])
        # Added in order, which rounds alike for any number of classes.
        parts.base[rows] = means.cumsum(axis=0)[-1, own] / len(trees)
        factors = np.eye(len(classes))[own] / len(trees)
        parts.values[rows] = shapley_values(groups, X[rows], np.transpose, sources, factors)
    return parts


def _leaf_values(predictor: TreePredictor, tree: Tree, classes: Rows) -> Floats:
    """(nodes, classes): what a row takes from each leaf."""
    cuts = tree.nodes["cut"][:, np.newaxis]
    values = (cuts if predictor.output == MEANS else cuts == classes).astype(np.float64)
    if predictor.output == SHARES:
        leaves, labels, shares = tree.leaf_entries(predictor.width)
        asked = np.isin(labels, classes)
        values[leaves] = 0
        values[leaves[asked], np.searchsorted(classes, labels[asked])] = shares[asked]
    return values


def _mean(tree: Tree, values: Floats) -> Floats:
    leaves = ~tree.is_split
    shares = tree.mass[leaves] / tree.mass[leaves].sum()
    return np.array([(shares * own).sum() for own in values[leaves].T])


def _branches(predictor: TreePredictor, tree: Tree, classes: Rows) -> Branches:
    cuts = tree.nodes["cut"].copy()
    return Branches(
        np.array([0, len(cuts)], np.int64),
        int(tree.depths.max()),
        tree.left_children,
        tree.columns.astype(np.int64),
        cuts,
        (tree.nodes["test"] & MISSING_LEFT == 0).view(np.uint8),
        np.where(tree.is_categorical, cuts, -1).astype(np.int64),
        tree.pool.copy(),
        tree.mass.copy(),
        _leaf_values(predictor, tree, classes),
    )


def flatten(trees: Sequence[Tree]) -> State:
    """The trees end to end, in the terms of predictor.py."""
    nodes = np.concatenate([np.empty(0, NODE), *(tree.nodes for tree in trees)])
    return {
        "sizes": np.array([len(tree.nodes) for tree in trees], np.int64),
        "pool_sizes": np.array([len(tree.pool) for tree in trees], np.int64),
        **{field: nodes[field].copy() for field in ("cut", "test", "child")},
        "mass": np.concatenate([[], *(tree.mass for tree in trees)]),
        "pool": np.concatenate([[], *(tree.pool for tree in trees)]),
    }


def rebuild(state: State, columns: int, n_classes: int) -> list[Tree]:
    sizes, pool_sizes = saved_vector(state, "sizes", np.int64), saved_vector(state, "pool_sizes", np.int64)
    mass, pool = saved_vector(state, "mass", np.float64), saved_vector(state, "pool", np.float64)
    expect(len(sizes) == len(pool_sizes), "sizes")
    # Summed as Python's integers, which cannot wrap round.
    expect((sizes > 0).all() and sum(sizes.tolist()) == len(mass), "sizes")
    expect((pool_sizes >= 0).all() and sum(pool_sizes.tolist()) == len(pool), "pool_sizes")
    expect(np.isfinite(pool).all() and np.isfinite(mass).all() and (mass >= 0).all(), "mass and pool")
    nodes = np.empty(len(mass), NODE)
    for field in ("cut", "test", "child"):
        values = saved_vector(state, field, NODE[field])
        expect(len(values) == len(nodes), field)
        nodes[field] = values
    ends, pool_ends = sizes.cumsum(), pool_sizes.cumsum()
    trees = [
        Tree(nodes[end - size : end], mass[end - size : end], pool[pool_end - pool_size : pool_end])
        for size, end, pool_size, pool_end in zip(sizes, ends, pool_sizes, pool_ends, strict=True)
    ]
    for tree in trees:
        _check_splits(tree, columns)
        _check_leaves(tree, n_classes)
    return trees


def saved_vector(state: State, name: str, kind: Any) -> NDArray[Any]:
    """A copy of an array, which nothing can then change under a kernel."""
    values = state[name]
    expect(isinstance(values, np.ndarray) and values.ndim == 1 and np.can_cast(values.dtype, kind), name)
    return np.array(values, kind)


def _check_splits(tree: Tree, columns: int) -> None:
    splits = tree.nodes[tree.is_split]
    left = tree.left_children[tree.is_split]
    # Each node but the root is the child of exactly one earlier node.
    expect(
        (splits["child"] > 0).all() and np.array_equal(np.sort(left), np.arange(1, len(tree.nodes), 2)),
        "child",
    )
    expect(len(tree.nodes) % 2 == 1 and (tree.columns < columns).all(), "test")
    expect(not np.isnan(splits["cut"]).any(), "cut")
    entries = _positions(tree.nodes["cut"][tree.is_categorical], len(tree.pool), "cut")
    counts = _positions(tree.pool[entries], len(tree.pool), "pool")
    expect((counts > 0).all() and (entries + counts < len(tree.pool)).all(), "pool")
    expect(counts.sum() <= len(tree.pool), "pool")
    starts = np.repeat(entries + 1 - (counts - 1).cumsum() + counts - 1, counts - 1)
    earlier = starts + np.arange(len(starts))
    expect((tree.pool[earlier] < tree.pool[earlier + 1]).all(), "pool")


def _check_leaves(tree: Tree, n_classes: int) -> None:
    leaves = tree.nodes[~tree.is_split]
    weights = tree.mass[~tree.is_split]
    expect(((np.abs(leaves["cut"]) < _LARGEST_MEAN) & (weights > 0) & (weights < _HEAVIEST)).all(), "leaves")
    first, width = leaves["child"][leaves["child"] != PURE], max(n_classes, 1)
    expect((first >= 0).all() and (first < len(tree.pool)).all(), "child")
    listed = tree.pool[first] < 0
    lengths = np.full(len(first), width)
    lengths[listed] = 1 + 2 * _positions(-tree.pool[first[listed]], n_classes, "pool")
    expect((first + lengths <= len(tree.pool)).all() and lengths.sum() <= len(tree.pool), "child")
    owners, labels, entries = tree.leaf_entries(width)
    expect((entries >= 0).all(), "pool")
    if n_classes:
        _positions(leaves["cut"], n_classes, "cut")
        cells = owners * n_classes + _positions(labels, n_classes, "pool")
        expect((np.diff(cells) > 0).all(), "pool")
        expect((np.abs(np.bincount(owners, entries)[owners] - 1) < _SHARES_ERROR).all(), "pool")


def _positions(values: NDArray[np.float64], count: int, name: str) -> NDArray[np.intp]:
    expect(((values >= 0) & (values < count) & (values == np.floor(values))).all(), name)
    return values.astype(np.intp)
