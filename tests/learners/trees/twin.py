"""Trees the slow way: every split is listed, and each side's impurity is computed from its rows."""

import itertools
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    criterion: str
    categorical: tuple = ()
    min_rows: int = 1
    min_weight: float = 0.0


def losses(problem, rows, sides):
    """Weight times impurity, for each set of ``rows`` that a line of ``sides`` marks."""
    y, weights = problem.y[rows], sides * problem.weights[rows]
    totals = weights.sum(axis=1)
    if problem.criterion == "squared_error":
        means = weights @ y / totals
        return (weights * (y - means[:, None]) ** 2).sum(axis=1)
    shares = weights @ (y[:, None] == np.unique(y)) / totals[:, None]
    if problem.criterion == "gini":
        return totals * (1 - (shares**2).sum(axis=1))
    return -totals * (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1)


def loss(problem, rows):
    return losses(problem, rows, np.ones((1, len(rows)), bool))[0]


def column_splits(x, categorical):
    """Each way of sending rows left, in the order in which ties are settled."""
    missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
    if categorical:
        sets = itertools.product([False, True], repeat=len(values))
        lefts = np.array([np.isin(x, values[list(chosen)]) for chosen in sets])
    else:
        lefts = x <= values[:, None]
    return np.concatenate([lefts, lefts | missing]) if missing.any() else lefts


def splits(problem, rows):
    """(column, who goes left, gain) for the first best split of each column that has one."""
    whole, weights = loss(problem, rows), problem.weights[rows]
    for column in range(problem.X.shape[1]):
        lefts = column_splits(problem.X[rows, column], column in problem.categorical)
        for _ in range(2):
            large = (lefts.sum(axis=1) >= problem.min_rows) & (lefts @ weights >= problem.min_weight - 1e-9)
            lefts = ~lefts[large]
        if len(lefts):
            gains = whole - losses(problem, rows, lefts) - losses(problem, rows, ~lefts)
            first = np.argmax(gains >= gains.max() - 1e-11 * whole)
            yield column, lefts[first], gains[first]


def best_split(problem, rows):
    found = list(splits(problem, rows))
    top = max((gain for *_, gain in found), default=None)
    return next((split for split in found if split[2] >= top - 1e-11 * loss(problem, rows)), None)


def goes_left(tree, node, value):
    if np.isnan(value):
        return tree.missing_go_to_left[node]
    if np.isnan(tree.threshold[node]):
        return (value in tree.levels(node)) != tree.missing_go_to_left[node]
    return value <= tree.threshold[node]


def route(tree, X, rows):
    """The rows that reach each node."""
    reaching = {0: np.asarray(rows)}
    for node in np.flatnonzero(tree.children_left >= 0):
        here = reaching[node]
        left = np.array([goes_left(tree, node, value) for value in X[here, tree.feature[node]]], bool)
        reaching[tree.children_left[node]], reaching[tree.children_right[node]] = here[left], here[~left]
    return reaching


def leaves(tree, X):
    found = np.empty(len(X), int)
    for node, rows in route(tree, X, range(len(X))).items():
        if tree.children_left[node] < 0:
            found[rows] = node
    return found


def least_cost(tree, alpha, node=0):
    """The least impurity plus alpha per leaf over all prunings, and the fewest leaves that reach it."""
    weights = tree.weighted_n_node_samples
    alone = tree.impurity[node] * weights[node] / weights[0] + alpha
    if tree.children_left[node] < 0:
        return alone, 1
    left, right = (least_cost(tree, alpha, side[node]) for side in (tree.children_left, tree.children_right))
    return (alone, 1) if alone <= left[0] + right[0] + 1e-12 else (left[0] + right[0], left[1] + right[1])
