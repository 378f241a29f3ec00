import copy
import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.utils.estimator_checks import check_estimator

import voisin as vs
from tests.learners.trees.tables import ESTIMATORS, forest_for, messy, tree_for
from voisin.learners.learner import Learner, Sample


def small(kind, **params):
    return kind(random_state=0, **params, **({"n_estimators": 5} if "Forest" in kind.__name__ else {}))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks(kind):
    assert "passed" in {result["status"] for result in check_estimator(kind(), on_skip=None)}


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_parameters_have_their_defaults(kind):
    theirs = getattr(ensemble if "Forest" in kind.__name__ else tree, kind.__name__)().get_params()
    assert {name: kind().get_params()[name] for name in theirs} == theirs


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (vs.DecisionTreeClassifier, "splitter", "random"),
        (vs.DecisionTreeClassifier, "criterion", "squared_error"),
        (vs.DecisionTreeClassifier, "class_weight", "balanced_subsample"),
        (vs.DecisionTreeClassifier, "class_weight", {0: -1, 1: 1, 2: 1}),
        (vs.DecisionTreeClassifier, "categorical_features", [5]),
        (vs.DecisionTreeClassifier, "categorical_features", "from_dtype"),
        (vs.DecisionTreeRegressor, "criterion", "absolute_error"),
        (vs.DecisionTreeRegressor, "monotonic_cst", [1, 0, 0, 0, 0]),
        (vs.DecisionTreeRegressor, "max_depth", 2.5),
        (vs.DecisionTreeRegressor, "cp", float("nan")),
        (vs.RandomForestRegressor, "min_samples_split", 1),
        (vs.RandomForestRegressor, "max_features", "auto"),
        (vs.RandomForestClassifier, "n_estimators", 0),
        (vs.RandomForestClassifier, "voting", "majority"),
    ],
)
def test_what_would_not_work_is_refused_by_name(kind, name, value):
    with pytest.raises(vs.VoisinError, match=name):
        kind(**{name: value}).fit(*messy(0))


@pytest.mark.parametrize("params", [{"oob_score": True}, {"max_samples": 9}])
def test_options_of_the_bootstrap_need_one(params):
    with pytest.raises(vs.VoisinError, match=f"{next(iter(params))} needs a bootstrap"):
        vs.RandomForestClassifier(bootstrap=False, **params).fit(*messy(0))


@pytest.mark.parametrize("chosen", [["c"], [True, False, False, False, False], np.array([0])], ids=str)
def test_categorical_columns_are_given_by_name_mask_or_position(chosen):
    X, y = messy(0)
    named = vs.DecisionTreeClassifier(categorical_features=chosen).fit(pd.DataFrame(X, columns=[*"cdefg"]), y)
    assert np.unique(named.tree_.feature[np.isnan(named.tree_.threshold)]).tolist() == [0]


@pytest.mark.parametrize("kind", [vs.DecisionTreeRegressor, vs.RandomForestRegressor, vs.BoostingRegressor])
def test_a_subclass_may_have_parameters_of_its_own(kind):
    class Levelled(kind):
        def __init__(self, levels=2):
            super().__init__(max_depth=levels, random_state=0)
            self.levels = levels

    X = np.random.default_rng(0).normal(size=(60, 2))
    expected = kind(max_depth=1, random_state=0).fit(X, X[:, 0]).predict(X)
    assert_array_equal(Levelled(1).fit(X, X[:, 0]).predict(X), expected)
    with pytest.raises(vs.VoisinError, match="max_depth"):
        Levelled(0).fit(X, X[:, 0])


def test_several_targets_are_refused():
    X, y = messy(0)
    with pytest.raises(vs.VoisinError, match="y has 2 columns"):
        vs.RandomForestRegressor().fit(X, np.c_[y, y])


def test_a_sparse_matrix_too_large_to_fill_is_refused():
    with pytest.raises(vs.VoisinError, match="sparse matrix of 10,000,000,000 cells"):
        vs.DecisionTreeRegressor().fit(sparse.eye(100_000), np.zeros(100_000))


@pytest.mark.parametrize(
    "held",
    [
        np.asfortranarray,
        np.float32,
        pd.DataFrame,
        sparse.csr_array,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    ],
)
def test_the_way_that_a_matrix_is_held_changes_nothing(held):
    X, y = messy(0, 2500)
    X = X.astype(np.float32).astype(float)
    plain, other = (
        small(vs.RandomForestClassifier, categorical_features=[0]).fit(cells, y) for cells in (X, held(X))
    )
    np.testing.assert_equal(other.state(), plain.state())
    assert_array_equal(other.predict_proba(held(X)), plain.predict_proba(X))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda fitted: pickle.loads(pickle.dumps(fitted))])
def test_a_copy_does_not_read_the_originals_memory(duplicate):
    X, y = messy(0)
    forest = small(vs.RandomForestRegressor).fit(X, y)
    expected, copied = forest.predict(X), duplicate(forest)
    for grown in forest._predictor.trees:
        grown.nodes["cut"] = 0
    del forest
    gc.collect()
    assert_array_equal(copied.predict(X), expected)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(
    ("make", "fixed", "candidates"),
    [
        (tree_for, {}, [{"cp": cp, "max_depth": depth} for cp in (0, 0.01, 0.05) for depth in (2, 4, None)]),
        (tree_for, {}, [{"max_leaf_nodes": most, "ccp_alpha": 0.002} for most in (2, 5, 30)]),
        (tree_for, {"max_features": 2, "random_state": 0}, [{"max_depth": 2}, {"max_depth": 5}]),
        (forest_for, {"min_samples_leaf": 3}, [{"n_estimators": size} for size in (7, 1, 3, 7)]),
    ],
)
def test_a_sweep_gives_the_bits_of_separate_fits(criterion, make, fixed, candidates):
    X, y = messy(0)
    classifying = criterion == "gini"
    # Class 0 has no training row.
    sample = Sample(X, y + 1, 4) if classifying else Sample(X, y / 10)
    weighting = {"class_weight": "balanced"} if classifying else {}
    learner = make(criterion, categorical_features=[0], **fixed, **weighting)
    arguments = candidates, sample, messy(1)[0], classifying
    swept, separate = learner.sweep_split(*arguments), Learner.sweep_split(learner, *arguments)
    assert_array_equal(swept.values, separate.values)
    assert_array_equal(swept.proba, separate.proba)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_grid_keeps_what_is_given_and_checks_it(kind):
    assert kind().search({"min_samples_leaf": [2, 9]}, 500, 8).values["min_samples_leaf"] == [2, 9]
    with pytest.raises(vs.VoisinError, match="max_depth is 0"):
        kind().search({"max_depth": [3, 0]}, 500, 8)


@pytest.mark.parametrize("simpler", [{"cp": 0.1}, {"max_depth": 3}, {"min_samples_leaf": 5}])
def test_a_smaller_tree_is_simpler(simpler):
    assert vs.DecisionTreeClassifier(**simpler).complexity() < vs.DecisionTreeClassifier().complexity()
