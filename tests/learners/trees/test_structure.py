import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voisin as vs
from tests.learners.trees.tables import CRITERIA, forest_for, messy, tree_for
from voisin.learners.learner import Case
from voisin.recipe.legend import Legend

REFUSALS = (ValueError, TypeError, KeyError)


def fitted(make, criterion):
    params = {"n_estimators": 2} if make is forest_for else {}
    return make(criterion, categorical_features=[0], min_samples_leaf=4, **params).fit(*messy(0, 60))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("make", [tree_for, forest_for])
def test_a_restored_model_predicts_the_same(make, criterion):
    original, X = fitted(make, criterion), messy(1)[0]
    restored = original.with_params({}).restore(original.state())
    assert_array_equal(restored.predict(X), original.predict(X))
    assert_array_equal(restored.feature_importances_, original.feature_importances_)


def test_a_tree_ten_thousand_levels_deep():
    X, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    deep = vs.DecisionTreeClassifier().fit(X, y)
    assert deep.get_depth() == 10_000
    for other in (deep, pickle.loads(pickle.dumps(deep)), deep.with_params({}).restore(deep.state())):
        assert_array_equal(other.predict(X[::-7]), y[::-7])
    path = deep.explain(Case(Legend.plain(["x"], [0, 1]), X[-1])).blocks[1]
    assert path.rows[-1][0].value == 10_000


def changed(state, name, position, value):
    array = state[name].copy()
    array[position] = value
    return state | {name: array}


def test_a_state_that_a_kernel_could_not_trust_is_refused():
    model = fitted(tree_for, "gini")
    state, tree = model.state(), model._predictor.trees[0]
    leaf = np.flatnonzero(~tree.is_split & (tree.nodes["child"] >= 0))[0]
    categorical = np.flatnonzero(tree.is_categorical)[0]
    damaged = [
        *(changed(state, "child", 0, jump) for jump in (0, -1, 2, 2**31 - 1)),
        changed(state, "test", 0, 5 << 3),
        changed(state, "test", 0, -1),
        changed(state, "test", leaf, 0),
        *(changed(state, "cut", leaf, label) for label in (3, -1, 0.5, np.nan)),
        *(changed(state, "child", leaf, entry) for entry in (-2, len(tree.pool) - 1, 2**31 - 1)),
        *(changed(state, "cut", categorical, entry) for entry in (-1, len(tree.pool), np.inf)),
        *(changed(state, "pool", int(tree.nodes["cut"][categorical]), count) for count in (0, -1, 1e9)),
        *(changed(state, "mass", leaf, weight) for weight in (0, 1e308)),
        changed(state, "sizes", 0, 1),
        changed(state, "classes", 1, 0),
        changed(state, "rival_test", 0, 5 << 3),
        state | {"columns": 1},
        state | {"columns": "5"},
        state | {"classes": state["classes"][:2]},
        state | {"test": state["test"].astype(float)},
        state | {"cut": state["cut"].tolist()},
        state | {"pool": state["pool"][:, None]},
        *({name: part for name, part in state.items() if name != gone} for gone in state),
    ]
    for bad in damaged:
        with pytest.raises(REFUSALS):
            model.with_params({}).restore(bad)
