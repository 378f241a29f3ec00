from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree

import voisin as vs
from tests.learners.trees import twin
from tests.learners.trees.tables import CRITERIA, forest_for, messy, tree_for
from voisin.learners.trees.kernels import ranks, workspace

SEEDS = st.integers(0, 2**31)


def assert_counts(tree, problem):
    """Every node's figures are a recount of the rows that reach it. Returns those rows."""
    reaching = twin.route(tree, problem.X, np.flatnonzero(problem.weights))
    for node, rows in reaching.items():
        y, weights = problem.y[rows], problem.weights[rows]
        is_numeric = problem.criterion == "squared_error"
        cells = y[:, None] if is_numeric else y[:, None] == np.unique(problem.y)
        assert tree.n_node_samples[node] == len(rows)
        figures = tree.weighted_n_node_samples[node], tree.impurity[node], *tree.value[node, 0]
        counted = weights.sum(), twin.loss(problem, rows) / weights.sum(), *(weights @ cells / weights.sum())
        assert figures == pytest.approx(counted, abs=1e-9)
    return reaching


def assert_exact(tree, problem, max_depth=np.inf, first_wins=True):
    for node, rows in assert_counts(tree, problem).items():
        if tree.depths[node] == max_depth or np.ptp(problem.y[rows]) == 0:
            assert tree.children_left[node] < 0
            continue
        best = twin.best_split(problem, rows)
        assert (best is None) == (tree.children_left[node] < 0)
        if best is None:
            continue
        column, left, gain = best
        assert tree.gain[node] * problem.weights[rows].sum() == pytest.approx(gain, abs=1e-9)
        if first_wins:
            assert tree.feature[node] == column
            if column not in problem.categorical:
                assert_array_equal([twin.goes_left(tree, node, x) for x in problem.X[rows, column]], left)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=SEEDS, classes=st.integers(2, 5), min_rows=st.sampled_from([1, 1, 3]), weighted=st.booleans())
def test_every_split_is_the_exhaustive_one(criterion, seed, classes, min_rows, weighted):
    X, y = messy(seed, 24, classes)
    generator = np.random.default_rng(seed)
    weights = generator.choice([0, 0.3, 1, 2.7], len(y)) if weighted else np.ones(len(y))
    share = 0.1 * (seed % 4 == 0)
    limits = {"min_samples_leaf": min_rows, "min_weight_fraction_leaf": share}
    fitted = tree_for(criterion, categorical_features=[0], **limits).fit(X, y, weights)
    assert_exact(fitted.tree_, twin.Problem(X, y, weights, criterion, (0,), min_rows, share * weights.sum()))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(6))
def test_no_cut_is_lost_inside_a_coarse_slot(criterion, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(700, 2))
    X[generator.random(X.shape) < 0.05 * (seed % 2)] = np.nan
    # Noise and rare targets put the best cut anywhere, and often at the very edge.
    y = generator.choice(4, len(X), p=[[0.5, 0.5, 0, 0], [0.9, 0.07, 0.02, 0.01], [0.25] * 4][seed % 3])
    weights = generator.exponential(size=len(X)) ** 2 if seed > 2 else np.ones(len(X))
    min_rows = 7 if seed in (2, 3) else 1
    fitted = tree_for(criterion, max_depth=2, min_samples_leaf=min_rows).fit(X, y, weights)
    assert_exact(fitted.tree_, twin.Problem(X, y, weights, criterion, (), min_rows), max_depth=2)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("signal", [0, 1])
def test_nested_windows_agree_with_scikit_learn(criterion, signal):
    generator = np.random.default_rng(signal)
    # More distinct values than two bytes hold, each exact in the float32 that scikit-learn uses.
    X = generator.permutation(70_000)[:, None].astype(float)
    y = np.digitize(signal * X[:, 0] / 2e4 + generator.normal(size=len(X)), [0, 1])
    ours = tree_for(criterion, max_depth=4).fit(X, y)
    theirs = getattr(sklearn_tree, type(ours).__name__)(criterion=criterion, max_depth=4).fit(X, y)
    assert sorted(ours.tree_.threshold) == sorted(theirs.tree_.threshold)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_forests_trees_are_exact_on_the_rows_that_they_drew(criterion):
    X, y = messy(1, 50)
    forest = forest_for(criterion, n_estimators=3, max_features=None, categorical_features=[0]).fit(X, y)
    for member, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        problem = twin.Problem(X, y, np.bincount(drawn, minlength=len(y)), criterion, (0,))
        assert_exact(member.tree_, problem, first_wins=False)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("limit", [{"cp": 0.02}, {"max_leaf_nodes": 7}, {"max_depth": 3}])
def test_a_pruned_trees_figures_are_a_recount(criterion, limit):
    X, y = messy(2)
    weights = np.random.default_rng(0).choice([0, 0.5, 2], len(y))
    fitted = tree_for(criterion, categorical_features=[0], **limit).fit(X, y, weights)
    assert fitted.get_n_leaves() > 3
    assert_counts(fitted.tree_, twin.Problem(X, y, weights, criterion))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-30), (0, 1e30), (-(2.0**40), 2.0**-8)])
def test_offsets_and_scales_change_no_split(criterion, offset, scale):
    X, y = messy(3, 400)
    X = np.round(X * 64)
    moved_y = offset + scale * y if criterion == "squared_error" else y
    for make in (tree_for, forest_for):
        plain, moved = make(criterion).fit(X, y), make(criterion).fit(offset + scale * X, moved_y)
        seen = X if make is tree_for else X[plain.estimators_samples_[0]]
        first, second = (getattr(fitted, "estimators_", [fitted])[0] for fitted in (plain, moved))
        assert_array_equal(first.tree_.feature, second.tree_.feature)
        assert_array_equal(first.apply(seen), second.apply(offset + scale * seen))


@pytest.mark.parametrize(
    "x",
    [
        (1.7e9, 1.7e9 + 1),
        (0, 1e-7),
        (1, np.nextafter(1, 2)),
        (np.nextafter(1, 0), 1),
        (1e308, 1.7e308),
        (0, 5e-324),
    ],
)
def test_any_two_distinct_values_are_split(x):
    X = np.array(x)[:, None]
    fitted = vs.DecisionTreeClassifier().fit(X, [0, 1])
    assert (fitted.get_n_leaves(), fitted.predict(X).tolist()) == (2, [0, 1])


def test_the_two_zeros_are_one_value():
    assert vs.DecisionTreeClassifier().fit([[0.0], [-0.0]], [0, 1]).get_n_leaves() == 1


def test_three_rows_in_ten_thousand_are_cut_off():
    x = np.arange(10_000.0)
    tree = vs.DecisionTreeClassifier().fit(x[:, None], x > 9996).tree_
    assert (tree.n_leaves, tree.threshold[0]) == (2, 9996.5)


def test_levels_are_split_as_sets():
    X = np.arange(4.0)[:, None]
    fitted = vs.DecisionTreeClassifier(max_depth=1, categorical_features=[0]).fit(X, [0, 1, 0, 1])
    assert fitted.predict(X).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("criterion", "classes"), [("gini", 2), ("gini", 3), ("squared_error", 9)])
def test_hundreds_of_levels_are_split_by_their_targets(criterion, classes):
    levels = np.random.default_rng(0).integers(0, 400, 3000)
    y = np.random.default_rng(1).integers(0, classes, 400)[levels]
    fitted = tree_for(criterion, categorical_features=[0]).fit(levels[:, None], y)
    assert fitted.get_n_leaves() == classes
    assert_array_equal(fitted.predict(levels[:, None]), y)


def gain_of_best_run(problem, places):
    """The most that any cut gains, with the rows in the order of these places."""
    rows, lefts = np.arange(len(places)), places <= np.unique(places)[:-1, None]
    return (
        twin.loss(problem, rows)
        - (twin.losses(problem, rows, lefts) + twin.losses(problem, rows, ~lefts)).min()
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_levels", [13, 64, 65, 300])
def test_many_levels_are_cut_in_the_order_of_their_means(criterion, n_levels):
    generator = np.random.default_rng(n_levels)
    levels, weights = np.arange(900) % n_levels, generator.random(900)
    y = generator.integers(0, 2, 900)
    means = np.bincount(levels, weights * y) / np.bincount(levels, weights)
    tree = tree_for(criterion, max_depth=1, categorical_features=[0]).fit(levels[:, None], y, weights).tree_
    problem = twin.Problem(levels[:, None], y, weights, criterion)
    assert tree.gain[0] * weights.sum() == pytest.approx(gain_of_best_run(problem, means[levels]))
    assert_counts(tree, problem)


@pytest.mark.parametrize("classes", [3, 12])
def test_many_levels_of_many_classes_are_cut_along_their_main_axis(classes):
    generator = np.random.default_rng(0)
    levels = generator.integers(0, 100, 2000)
    signal = generator.normal(size=100)[levels] + generator.normal(size=2000)
    y = generator.permutation(classes)[np.argsort(np.argsort(signal)) * classes // 2000]
    sizes = np.bincount(levels)
    shares = np.array([np.bincount(levels, y == label) / sizes for label in range(classes)]).T
    axis = np.linalg.eigh(np.cov(shares.T, aweights=sizes))[1][:, -1]
    best = gain_of_best_run(twin.Problem(None, y, np.ones(2000), "gini"), (shares @ axis)[levels])
    fitted, reversed_rows = (
        tree_for("gini", categorical_features=[0]).fit(levels[::step, None], y[::step]) for step in (1, -1)
    )
    assert fitted.tree_.gain[0] * 2000 == pytest.approx(best, rel=0.02)
    np.testing.assert_equal(reversed_rows.state(), fitted.state())


@pytest.mark.parametrize("values", [255, 256, 257, 65_536])
@pytest.mark.parametrize("last", [np.nan, 0])
def test_the_highest_rank_fits_in_its_bytes(values, last):
    x = np.r_[np.arange(values), last]
    y = (x == values - 1) + 2 * np.isnan(x)
    assert_array_equal(vs.DecisionTreeClassifier().fit(x[:, None], y).predict(x[:, None]), y)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("rows", [1, 2, 17, 3000])
def test_the_grower_neither_leaves_its_memory_nor_reads_what_it_has_not_written(criterion, rows, monkeypatch):
    X, y = messy(0, rows, 9)
    # Many levels, and a column whose windows keep most of their rows.
    X[:, 1], X[rows // 8 :, 2] = np.arange(rows) % 200, 0.1
    learner, margins = tree_for(criterion, categorical_features=[0, 1], cp=1e-9), []
    expected = learner.fit(X, y).state()

    def fenced(shape, dtype=float, zeroed=False):
        cells = np.full(np.prod(shape) * np.dtype(dtype).itemsize + 512, 0xA7, np.uint8)
        margins.extend([cells[:256], cells[-256:]])
        cells[256:-256] *= not zeroed
        return cells[256:-256].view(dtype).reshape(shape)

    monkeypatch.setattr(workspace, "aligned", fenced)
    monkeypatch.setattr(workspace, "np", SimpleNamespace(**vars(np) | {"empty": fenced}))
    np.testing.assert_equal(learner.fit(X, y).state(), expected)
    assert (np.concatenate(margins) == 0xA7).all()


@pytest.mark.parametrize("heavier", [0, 1])
@pytest.mark.parametrize("categorical", [None, [0]])
def test_what_a_node_never_saw_follows_the_greater_weight(heavier, categorical):
    fitted = vs.DecisionTreeClassifier(categorical_features=categorical)
    fitted.fit([[0], [0], [1]], [0, 0, 1], [1, 1, 3 if heavier else 1])
    assert fitted.predict([[np.nan], [7 if categorical else np.nan]]).tolist() == [heavier] * 2


def test_of_two_equal_columns_a_tree_takes_the_first_and_a_forest_draws():
    X, y = np.repeat(np.arange(20.0)[:, None], 2, axis=1), np.arange(20) > 9
    assert {vs.DecisionTreeClassifier(random_state=s).fit(X, y).tree_.feature[0] for s in range(9)} == {0}
    forest = vs.RandomForestClassifier(max_features=None, random_state=0).fit(X, y)
    assert 0.3 < np.mean([member.tree_.feature[0] for member in forest]) < 0.7


def test_nodes_with_missing_values_equal_a_recount():
    X, y = np.array([np.nan, np.nan, 3, 4, 5, 6])[:, None], np.arange(6.0)
    assert_exact(vs.DecisionTreeRegressor().fit(X, y).tree_, twin.Problem(X, y, np.ones(6), "squared_error"))


@pytest.mark.parametrize(
    ("criterion", "root", "gain"), [("gini", 0.473013, 0.139648), ("entropy", 0.960708, 0.217660)]
)
def test_titanic_impurities(examples, criterion, root, gain):
    table = pd.read_csv(examples / "titanic.csv")
    tree = tree_for(criterion).fit(table[["Sex"]] == "male", table["Survived"]).tree_
    assert_allclose([tree.impurity[0], tree.gain[0]], [root, gain], atol=5e-7)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("min_rows", [1, 4])
def test_columns_that_are_mostly_zero(criterion, min_rows):
    generator = np.random.default_rng(0)
    X = generator.exponential(size=(600, 3)) * (generator.random((600, 3)) < [0.35, 0.1, 0.2])
    X[:, 2], X[::31, 0] = X[:, 2] > 0, np.nan
    y = (generator.random(600) < 0.3 + 0.2 * (X > 0).sum(axis=1)).astype(int)
    fitted = tree_for(criterion, max_depth=3, min_samples_leaf=min_rows).fit(X, y)
    assert_exact(fitted.tree_, twin.Problem(X, y, np.ones(600), criterion, (), min_rows), max_depth=3)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_very_light_rows_are_split_as_they_would_be_alone(criterion):
    X, y = messy(0, missing=0)
    # One row outweighs the others, which its own column sets apart.
    wider, weights = (
        np.c_[np.arange(len(y)) == 0, X],
        np.r_[1e30, np.random.default_rng(0).random(len(y) - 1)],
    )
    together = tree_for(criterion, max_depth=4).fit(wider, np.r_[3, y[1:]], weights)
    alone = tree_for(criterion, max_depth=3).fit(X[1:], y[1:], weights[1:])
    assert_allclose(together.predict(wider[1:]), alone.predict(X[1:]))


def test_a_copy_of_the_ranks_by_row_changes_nothing(monkeypatch):
    X, y = messy(0, 900)
    expected = forest_for("gini", n_estimators=3).fit(X, y).apply(X)
    for name, value in {"_LARGE_BYTES": 0, "_WIDE_BYTES": 0, "_CACHED_BYTES": 1000}.items():
        monkeypatch.setattr(ranks, name, value)
    assert_array_equal(forest_for("gini", n_estimators=3).fit(X, y).apply(X), expected)
