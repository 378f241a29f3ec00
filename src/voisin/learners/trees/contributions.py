"""Each column's Shapley value in the predictions of a tree or a forest."""

from __future__ import annotations

from functools import partial

import numpy as np

from voisin.learners.learner import Parts
from voisin.learners.trees.base import TreeLearner
from voisin.learners.trees.kernels.predictor import VOTES, Tree
from voisin.learners.trees.kernels.shapley import Branches, shapley_values
from voisin.recipe.inputs import Floats, Rows

# Rows are taken by the class that they ask about, so many classes at a time, since each costs a number for
# every node.
_CLASSES_AT_ONCE = 16


def contributions(learner: TreeLearner, X: Floats, sources: Rows, chosen: Rows | None) -> Parts:
    trees, chosen = learner._predictor.trees, np.zeros(len(X), np.intp) if chosen is None else chosen
    parts = Parts(np.empty(len(X)), np.empty((len(X), sources[-1] + 1)))
    for batch in np.unique(chosen // _CLASSES_AT_ONCE):
        rows = np.flatnonzero(chosen // _CLASSES_AT_ONCE == batch)
        classes, own = np.unique(chosen[rows], return_inverse=True)
        groups = [partial(_branches, learner, tree, classes) for tree in trees]
        means = np.array([_mean(tree, _leaf_values(learner, tree, classes)) for tree in trees])
        # Added in order, which rounds alike for any number of classes.
        parts.base[rows] = means.cumsum(axis=0)[-1, own] / len(trees)
        factors = np.eye(len(classes))[own] / len(trees)
        parts.values[rows] = shapley_values(groups, X[rows], np.transpose, sources, factors)
    return parts


def _leaf_values(learner: TreeLearner, tree: Tree, classes: Rows) -> Floats:
    """(nodes, classes): what a row takes from each leaf."""
    cuts = tree.nodes["cut"][:, np.newaxis]
    if not learner._n_classes:
        return cuts.copy()
    values = (cuts == classes).astype(np.float64)
    if learner._predictor.output != VOTES:
        leaves, labels, shares = tree.leaf_entries(learner._n_classes)
        asked = np.isin(labels, classes)
        values[leaves] = 0
        values[leaves[asked], np.searchsorted(classes, labels[asked])] = shares[asked]
    return values


def _mean(tree: Tree, values: Floats) -> Floats:
    leaves = ~tree.is_split
    shares = tree.mass[leaves] / tree.mass[leaves].sum()
    return np.array([(shares * own).sum() for own in values[leaves].T])


def _branches(learner: TreeLearner, tree: Tree, classes: Rows) -> Branches:
    structure, cuts = learner._structure(tree), tree.nodes["cut"].copy()
    return Branches(
        np.array([0, len(cuts)], np.int64),
        structure.max_depth,
        tree.left_children,
        tree.columns.astype(np.int64),
        cuts,
        (~structure.missing_go_to_left).view(np.uint8),
        np.where(tree.is_categorical, cuts, -1).astype(np.int64),
        tree.pool.copy(),
        tree.mass.copy(),
        _leaf_values(learner, tree, classes),
    )
