import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.inspection import partial_dependence

import voisin as vs
from tests.learners.trees import twin
from tests.learners.trees.tables import CRITERIA, messy, tree_for
from voisin.learners.trees import sklearn_interface


@pytest.fixture(scope="module")
def untied():
    """Rows on which no two splits are equally good, so that scikit-learn's tree is the only one."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 4)).astype(np.float32).astype(float)
    return X, X[:, 0] * X[:, 1] + X[:, 2] + generator.normal(size=300), generator.random(300) + 0.1


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 11},
        {"min_impurity_decrease": 0.02},
        {"ccp_alpha": 0.02},
        {"max_depth": 5, "max_leaf_nodes": 14, "ccp_alpha": 0.03},
    ],
    ids=str,
)
def test_limits_mean_what_they_do_in_scikit_learn(untied, params):
    X = untied[0]
    ours = vs.DecisionTreeRegressor(**params).fit(*untied)
    theirs = sklearn_tree.DecisionTreeRegressor(**params, random_state=0).fit(*untied)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("class_weight", ["balanced", {"no": 0.3, "yes": 4}])
def test_class_weights_mean_what_they_do_in_scikit_learn(untied, class_weight):
    X, y = untied[0], np.where(untied[1] > 1, "yes", "no")
    params = {"class_weight": class_weight, "max_depth": 2}
    ours, theirs = vs.DecisionTreeClassifier(**params), sklearn_tree.DecisionTreeClassifier(**params)
    assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("name", sklearn_interface.__all__)
def test_scikit_learn_writes_out_a_tree_as_it_does_its_own(untied, name):
    X, y = untied[0], untied[1].round().clip(-1, 1) + 0.0
    ours, theirs = (
        getattr(module, name)(max_depth=2).fit(X, y) for module in (sklearn_interface, sklearn_tree)
    )
    assert sklearn_tree.export_text(ours, show_weights=True) == sklearn_tree.export_text(
        theirs, show_weights=True
    )
    assert_allclose(ours.tree_.predict(X), theirs.tree_.predict(X.astype(np.float32)))
    assert_allclose(*(fitted.tree_.compute_feature_importances(False) for fitted in (ours, theirs)))


def test_partial_dependence_is_scikit_learns(untied):
    ours, theirs = (
        partial_dependence(module.DecisionTreeRegressor(max_depth=3).fit(*untied), untied[0], [2, 0]).average
        for module in (sklearn_interface, sklearn_tree)
    )
    assert_allclose(ours, theirs)


def test_the_dependence_on_every_column_is_the_prediction():
    fitted, X = vs.DecisionTreeRegressor(categorical_features=[0]).fit(*messy(0)), messy(1)[0]
    assert_allclose(fitted._compute_partial_dependence_recursion(X, range(5)), fitted.predict(X))


def test_a_nodes_shares_are_its_whole_counts_over_its_size():
    X, y = messy(0, 900)
    tree = vs.DecisionTreeClassifier(min_samples_leaf=20).fit(X, y).tree_
    counts = tree.decision_path(X).T @ np.eye(3)[y]
    assert_array_equal(tree.value[:, 0], counts / tree.n_node_samples[:, None])


def test_pruning_by_writing_to_the_arrays_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        vs.DecisionTreeClassifier().fit(*messy(0)).tree_.children_left[1] = -1


def test_the_pruning_path_is_scikit_learns(untied):
    ours = vs.DecisionTreeRegressor(min_samples_leaf=4).cost_complexity_pruning_path(*untied)
    theirs = sklearn_tree.DecisionTreeRegressor(min_samples_leaf=4).cost_complexity_pruning_path(*untied)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    assert_allclose(ours.impurities, theirs.impurities)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_penalty_of_the_path_gives_the_smallest_best_pruning(criterion):
    X, y = messy(0)
    full = tree_for(criterion).fit(X, y)
    for alpha in full.cost_complexity_pruning_path(X, y).ccp_alphas[1::2]:
        by_alpha = tree_for(criterion, ccp_alpha=alpha).fit(X, y)
        by_share = tree_for(criterion, cp=alpha / full.tree_.impurity[0]).fit(X, y)
        assert by_alpha.get_n_leaves() == by_share.get_n_leaves() == twin.least_cost(full.tree_, alpha)[1]


@pytest.mark.parametrize("rows", [1, 255, 700, 12_000])
def test_rows_reach_the_leaves_of_a_plain_descent(rows):
    fitted = vs.DecisionTreeClassifier(categorical_features=[0], min_samples_leaf=3).fit(*messy(0, 300))
    X = messy(1, rows)[0]
    X[::7, 0] = 99
    leaves = twin.leaves(fitted.tree_, X)
    assert_array_equal(fitted.apply(X), leaves)
    assert_array_equal(fitted.predict_proba(X), fitted.tree_.value[leaves, 0])


def test_the_decision_path_marks_the_nodes_that_a_row_passes():
    X, y = messy(0)
    fitted = vs.DecisionTreeRegressor(categorical_features=[0]).fit(X, y)
    passed = fitted.decision_path(X).toarray()
    for node, rows in twin.route(fitted.tree_, X, range(len(X))).items():
        assert_array_equal(np.flatnonzero(passed[:, node]), rows)


def test_many_impure_leaves_of_many_classes_outgrow_the_first_pool():
    x = np.repeat(np.arange(600.0), 2)
    y = np.arange(1200) % 300
    shares = vs.DecisionTreeClassifier().fit(x[:, None], y).predict_proba(x[:, None])
    assert_array_equal(shares[np.arange(1200), y], 0.5)


def test_the_rivals_are_the_best_columns_at_the_root():
    X, y = messy(0)
    X = np.c_[X, np.random.default_rng(0).normal(size=(len(X), 4)), np.ones(len(X))]
    rivals = vs.DecisionTreeClassifier(categorical_features=[0]).fit(X, y)._rivals
    found = twin.splits(twin.Problem(X, y, np.ones(len(y)), "gini", (0,)), np.arange(len(y)))
    best = sorted(found, key=lambda split: -split[2])[:5]
    assert [stump.columns[0] for stump in rivals] == [column for column, *_ in best]
    assert_allclose([stump.mass[0] for stump in rivals], [gain for *_, gain in best])


def test_the_default_grid_reaches_the_root_when_no_split_helps():
    random = np.random.default_rng(3)
    claims = np.where(random.random(300) < 0.05, random.lognormal(6, 2, 300), 0)
    table = {f"x{j}": random.normal(size=300) for j in range(8)} | {"claim": claims}
    study = vs.study(table, target="claim", model="tree", task="regression")
    assert study.model.learner.get_n_leaves() == 1
