"""A leaf that holds few of many classes lists them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voisin as vs
from tests.learners.trees.test_structure import REFUSALS, changed
from voisin.learners.trees.conditions import Wording
from voisin.recipe.legend import Legend

CLASSES = 80
X = np.random.default_rng(0).normal(size=(400, 3))
Y = np.arange(400) % CLASSES


def test_a_forest_grows_with_its_rows_and_not_with_its_classes():
    forest = vs.RandomForestClassifier(3, min_samples_leaf=3, random_state=0).fit(X, Y)
    assert max(len(tree.pool) for tree in forest._predictor.trees) < 3 * len(X)


@pytest.mark.parametrize("params", [{"min_samples_leaf": 6}, {"max_leaf_nodes": 40}, {"cp": 0.003}])
def test_every_node_has_the_shares_of_its_rows(params):
    tree = vs.DecisionTreeClassifier(**params).fit(X, Y)
    counts = tree.decision_path(X).T @ np.eye(CLASSES)[Y]
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert (tree._predictor.trees[0].pool < 0).any()
    assert_allclose(tree.tree_.value[:, 0], shares)
    assert_allclose(tree.tree_.impurity, 1 - (shares**2).sum(axis=1), atol=1e-12)
    for model in (tree, tree.with_params({}).restore(tree.state())):
        assert_array_equal(model.predict_proba(X), shares[tree.apply(X)])
    words = Wording(tree, Legend.plain(list("abc"), range(CLASSES)), tree.tree_)
    assert [words.winner(node) for node in range(len(shares))] == shares.argmax(axis=1).tolist()


def test_a_list_that_a_kernel_could_not_trust_is_refused():
    tree = vs.DecisionTreeClassifier(min_samples_leaf=3).fit(X, Y)
    state = tree.state()
    last = np.flatnonzero(state["pool"] < 0)[-1]
    damaged = [
        *(changed(state, "pool", last, count) for count in (-0.5, -1, -CLASSES + 1, -1e18)),
        *(changed(state, "pool", last + 1, label) for label in (-1, 0.5, CLASSES, state["pool"][last + 3])),
        *(changed(state, "pool", last + 2, share) for share in (-0.1, 2)),
    ]
    for bad in damaged:
        with pytest.raises(REFUSALS):
            tree.with_params({}).restore(bad)
