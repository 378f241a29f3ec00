"""A regression tree's partial dependence, from its training weights alone (Friedman 2001)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voisin.trees.statistics import Statistics


def partial_dependence(
    tree: Statistics, grid: NDArray[np.float64], columns: NDArray[np.intp]
) -> NDArray[np.float64]:
    """For each row of ``grid``, the mean prediction when ``columns`` have its values.

    At a split on another column, the row goes both ways, in the shares that the training weight did.
    """
    places = np.full(tree.n_features, -1)
    places[columns] = np.arange(len(columns))
    weights, means = tree.weighted_n_node_samples, np.zeros(len(grid))
    rows, nodes, shares = np.arange(len(grid)), np.zeros(len(grid), np.intp), np.ones(len(grid))
    while len(rows):
        ended = tree.children_left[nodes] < 0
        means += np.bincount(rows[ended], shares[ended] * tree.value[nodes[ended], 0, 0], len(grid))
        rows, nodes, shares = rows[~ended], nodes[~ended], shares[~ended]
        left, place = tree.children_left[nodes], places[tree.feature[nodes]]
        to_left, fixed = weights[left] / weights[nodes], place >= 0
        to_left[fixed] = _go_left(tree, nodes[fixed], grid[rows[fixed], place[fixed]])
        shares = np.r_[shares * to_left, shares * (1 - to_left)]
        rows, nodes, shares = (
            part[shares > 0] for part in (np.r_[rows, rows], np.r_[left, left + 1], shares)
        )
    return means


def _go_left(tree: Statistics, nodes: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.bool_]:
    cuts, with_missing = tree.threshold[nodes], tree.missing_go_to_left[nodes]
    left = np.where(np.isnan(values), with_missing, values <= cuts)
    for i in np.flatnonzero(np.isnan(cuts)):
        left[i] = (values[i] in tree.levels(nodes[i])) != with_missing[i]
    return left
