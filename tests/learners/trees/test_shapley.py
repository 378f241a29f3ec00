"""The Shapley values of trees and forests, against a twin that tries every set of columns."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voisin as vs
from tests.learners.boosting.twin import CATEGORICAL, mixed
from voisin import parallel, progress
from voisin.learners.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor

MODELS = [
    (DecisionTreeRegressor(), 0),
    (DecisionTreeRegressor(min_samples_leaf=100), 0),
    (DecisionTreeClassifier(min_samples_leaf=3, class_weight="balanced"), 40),
    (vs.RandomForestRegressor(3, max_depth=6), 0),
    (vs.RandomForestClassifier(3, min_samples_leaf=4), 2),
    (vs.RandomForestClassifier(3, min_samples_leaf=4, voting="hard"), 3),
]


def expected(tree, row, known, output, hard, node=0):
    """The tree's prediction if it reads only the ``known`` columns, and otherwise follows the weights."""
    left, column = tree.children_left[node], tree.feature[node]
    if left < 0:
        return float(tree.value[node, 0].argmax() == output) if hard else tree.value[node, 0, output]
    sides, weights = [left, left + 1], tree.weighted_n_node_samples
    if column in known:
        x, goes_left = row[column], bool(tree.missing_go_to_left[node])
        if np.isnan(tree.threshold[node]):
            goes_left = goes_left != (x in tree.levels(node))
        elif not np.isnan(x):
            goes_left = x <= tree.threshold[node]
        sides = [left if goes_left else left + 1]
    means = [expected(tree, row, known, output, hard, side) for side in sides]
    return np.average(means, weights=weights[sides])


def by_every_set(model, row, sources, output):
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    players, hard = sorted(set(sources)), getattr(model, "voting", "") == "hard"
    worth = {}
    for size in range(len(players) + 1):
        for some in itertools.combinations(players, size):
            known = [column for column, source in enumerate(sources) if source in some]
            worth[frozenset(some)] = np.mean([expected(tree, row, known, output, hard) for tree in trees])
    parts = [
        sum(
            (worth[some | {player}] - worth[some]) / math.comb(len(players) - 1, len(some))
            for some in worth
            if player not in some
        )
        for player in players
    ]
    return worth[frozenset()], np.array(parts) / len(players)


@pytest.mark.parametrize(("model", "n_classes"), MODELS)
@pytest.mark.parametrize("sources", [[0, 1, 2, 3], [0, 0, 1, 2]])
def test_contributions_are_the_shapley_values(model, n_classes, sources):
    X, y = mixed(120, n_classes)
    model = model.with_params({"categorical_features": CATEGORICAL, "random_state": 0}).fit(X, y)
    X[0], X[1, 2:], chosen = np.nan, 99, y if n_classes else None
    base, parts = model.contributions(X, np.array(sources), chosen)
    made = model.predict_proba(X)[np.arange(len(X)), y] if n_classes else model.predict(X)
    assert_allclose(base + parts.sum(axis=1), made, atol=1e-12)
    for row in (0, 1, 119):
        start, own = by_every_set(model, X[row], sources, y[row] if n_classes else 0)
        assert_allclose([base[row], *parts[row]], [start, *own], atol=1e-12)
        with parallel.budget(1):
            alone = model.contributions(X[[row]], np.array(sources), y[[row]] if n_classes else None)
        assert_array_equal([*alone.base, *alone.values[0]], [base[row], *parts[row]])


def test_a_path_through_many_columns_is_exact():
    # The tree is a chain, in which each column sets one row apart.
    X = np.vstack([np.eye(60), np.zeros(60)])
    tree = DecisionTreeRegressor().fit(X, 3.0 ** -np.arange(61) * 1e30)
    base, parts = tree.contributions(X, np.arange(60), None)
    assert tree.get_depth() > 25
    assert_allclose(base + parts.sum(axis=1), tree.predict(X), atol=1e30 * 1e-13)


def test_progress_starts_afresh_and_reaches_its_total():
    X, y = mixed(120, 0)
    model, told = vs.RandomForestRegressor(3, max_depth=3).fit(X, y), []
    with parallel.budget(2), progress.listening(lambda task, *counts: told.append((str(task), *counts))):
        model.contributions(X, np.arange(4), None)
    counts = [counts for task, *counts in told if task == "Working out the reasons for 120 rows"]
    assert counts == [[0, 6]] + [[1, 6]] * 6
