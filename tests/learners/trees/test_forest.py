import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import voisin as vs
from tests.learners.trees.tables import CRITERIA, forest_for, messy


def outputs(fitted, X):
    return fitted.predict_proba(X) if hasattr(fitted, "predict_proba") else fitted.predict(X)[:, None]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_threads_batches_and_the_order_of_rows_change_no_bit(criterion):
    X, y = messy(0, 2500)
    params = {"n_estimators": 9, "min_samples_leaf": 2, "categorical_features": [0]}
    alone = outputs(forest_for(criterion, n_jobs=1, **params).fit(X, y), X)
    shared = forest_for(criterion, n_jobs=4, **params).fit(X, y)
    assert_array_equal(outputs(shared, X), alone)
    assert_array_equal(np.concatenate([outputs(shared, X[i : i + 1]) for i in range(40)]), alone[:40])
    reversed_rows = outputs(forest_for(criterion, **params).fit(X[::-1], y[::-1]), X)
    assert_allclose(reversed_rows, alone, atol=1e-12)
    assert not np.array_equal(outputs(forest_for(criterion, random_state=1, **params).fit(X, y), X), alone)


def test_a_forest_averages_its_trees_or_counts_their_votes():
    X, y = messy(0)
    soft, hard = (forest_for("gini", max_depth=2, voting=voting).fit(X, y) for voting in ("soft", "hard"))
    assert_allclose(soft.predict_proba(X), np.mean([member.predict_proba(X) for member in soft], axis=0))
    votes = np.mean([np.eye(3)[member.predict(X)] for member in hard], axis=0)
    assert_allclose(hard.predict_proba(X), votes)
    assert_array_equal(soft.apply(X).T, [member.apply(X) for member in soft])
    paths, starts = soft.decision_path(X)
    assert (paths[:, starts[4] : starts[5]] != soft[4].decision_path(X)).nnz == 0


@pytest.mark.parametrize(
    ("max_samples", "weights", "draws"),
    [(None, [1, 1], 200), (0.3, [1, 1], 60), (7, [1, 1], 7), (None, [1, 3], 400), (None, [0.1, 0.3], 200)],
)
def test_rows_are_drawn_in_proportion_to_their_weights(max_samples, weights, draws):
    X, y = messy(0, 200)
    forest = forest_for("gini", n_estimators=300, max_depth=1, max_samples=max_samples)
    drawn = np.array(forest.fit(X, y, np.tile(weights, 100)).estimators_samples_)
    assert drawn.shape == (300, draws)
    assert np.mean(drawn % 2) == pytest.approx(weights[1] / sum(weights), abs=0.03)
    assert len(np.unique(drawn)) == 200


def test_balanced_subsample_evens_the_classes_in_each_tree():
    X, y = messy(0)
    for member in forest_for("gini", n_estimators=4, class_weight="balanced_subsample").fit(X, y):
        assert_allclose(member.tree_.value[0, 0], 1 / 3)


def test_each_node_draws_its_columns_evenly():
    X = np.random.default_rng(0).normal(size=(30, 5))
    forest = forest_for("gini", n_estimators=1000, max_features=1, max_depth=1).fit(X, X[:, 0] > 0)
    assert_allclose(forest.feature_importances_, 0.2, atol=0.04)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_out_of_bag_rows_are_predicted_by_the_trees_that_did_not_draw_them(criterion):
    X, y = messy(0)
    with pytest.warns(vs.VoisinWarning, match="drawn by every tree"):
        forest = forest_for(criterion, n_estimators=4, oob_score=True).fit(X, y, np.arange(len(y)) % 9 > 0)
    unseen = np.array([~np.isin(np.arange(len(y)), drawn) for drawn in forest.estimators_samples_])
    votes = np.array([outputs(member, X) for member in forest]) * unseen[:, :, None]
    for size in range(1, 5):
        known = unseen[:size].any(axis=0)
        means = votes[:size].sum(axis=0)[known] / unseen[:size].sum(axis=0)[known, None]
        losses = means.argmax(axis=1) != y[known] if criterion == "gini" else (means[:, 0] - y[known]) ** 2
        assert forest.oob_errors_[size - 1] == pytest.approx(losses.mean())
    reported = forest.oob_decision_function_ if criterion == "gini" else forest.oob_prediction_[:, None]
    assert forest.oob_left_out_ == np.count_nonzero(~known) > 0
    assert np.isnan(reported[~known]).all()
    assert_allclose(reported[known], means)
    score = 1 - losses.mean() if criterion == "gini" else r2_score(y[known], means)
    assert forest.oob_score_ == pytest.approx(score)


def test_a_warm_start_adds_the_trees_of_a_larger_forest():
    X, y = messy(0)
    forest = forest_for("gini", n_estimators=3, warm_start=True).fit(X, y)
    forest.set_params(n_estimators=8).fit(X, y)
    assert_array_equal(forest.predict_proba(X), forest_for("gini", n_estimators=8).fit(X, y).predict_proba(X))
    with pytest.warns(vs.VoisinWarning, match="this fit adds none"):
        forest.fit(X, y)
    for changed in ((X[:, :2], y), (X, y % 2)):
        with pytest.raises(vs.VoisinError, match="warm_start"):
            forest.fit(*changed)
    assert forest.predict_proba(X).shape == (len(X), 3)


def test_each_tree_is_pruned_on_its_own_rows():
    X, y = messy(0)
    for member in forest_for("gini", n_estimators=3, max_leaf_nodes=6).fit(X, y):
        assert (member.get_n_leaves(), member.tree_.weighted_n_node_samples[0]) == (6, len(y))


def test_equal_rows_with_other_weights_may_come_in_any_order():
    random = np.random.default_rng(0)
    X, y, weights = random.integers(0, 3, (200, 3)), random.integers(0, 2, 200), random.random(200) * 5
    forest = forest_for("gini", n_estimators=5, min_samples_leaf=4)
    first, second = (outputs(forest.fit(X[::way], y[::way], weights[::way]), X) for way in (1, -1))
    assert_array_equal(first, second)


def test_a_share_for_max_samples_is_one_of_the_sum_of_the_weights():
    X, y = np.arange(100)[:, None], np.arange(100) % 2
    forest = forest_for("gini", n_estimators=1, max_samples=0.5)
    assert len(forest.fit(X, y, np.full(100, 2.5)).estimators_samples_[0]) == 125
    with pytest.warns(vs.VoisinWarning, match="draws for each tree is 1"):
        forest.fit(X, y, np.full(100, 0.01))
    with pytest.raises(vs.VoisinError, match="divide the weights by their mean"):
        forest.fit(X, y, np.full(100, 1e50))


def test_a_share_for_the_leaves_counts_the_rows_of_weight_zero():
    X, y, weights = np.arange(100)[:, None], np.arange(100.0), np.arange(100) % 2
    forest = vs.RandomForestRegressor(1, bootstrap=False, min_samples_leaf=0.2).fit(X, y, weights)
    tree = vs.DecisionTreeRegressor(min_samples_leaf=0.2).fit(X, y, weights)
    assert forest[0].get_n_leaves() == tree.get_n_leaves() == 2
