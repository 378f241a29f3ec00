import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.learners.boosting import twin
from voisin.learners.boosting.booster import Boosters
from voisin.learners.boosting.ensemble import BoostedTrees, probabilities
from voisin.learners.boosting.kernels.grower import Style
from voisin.learners.contributions import probability_slopes


def fitted(X, y, n_classes, rules, rounds, weights=None, categorical=None):
    categorical = np.zeros(X.shape[1], bool) if categorical is None else categorical
    boosters = Boosters(X, y, n_classes, weights, categorical, np.full(len(y), -1), 0)
    boosters.prepare(rules.leaves, rules.bins)
    boosters.advance(rules, rounds)
    return boosters.trees()


def on_mixed_rows(n_classes, rules=None, rounds=6):
    X, y = twin.mixed(400, n_classes)
    rules = rules or Style(leaves=20, bins=10, row_share=0.6, l2=1.0)
    return fitted(X, y, n_classes, rules, rounds, categorical=twin.CATEGORICAL), X


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "rules",
    [
        Style(leaves=7, l2=2.0),
        Style(leaves=6, depth=3, l2=0.5, pull=3.0, rate=0.5),
        Style(leaves=8, depth=3, symmetric=True, l2=1.0, pull=1.0),
    ],
)
def test_the_trees_are_those_of_plain_boosting(n_classes, rules):
    rng = np.random.default_rng(n_classes)
    X, weights = rng.integers(0, 5, (150, 10)).astype(float), rng.random(150) + 0.1
    y, weights = X[:, 0] * X[:, 9] + X[:, 4] + 3 * rng.normal(size=150), weights / weights.mean()
    y = y.argsort().argsort() * n_classes // 150 if n_classes else y
    expected = twin.boosted_scores(X, y, n_classes, weights, rules, 3)
    assert_allclose(fitted(X, y, n_classes, rules, 3, weights).scores(X), expected, atol=1e-4)


def test_a_least_leaf_size_gives_the_best_split_that_meets_it():
    rng = np.random.default_rng(0)
    X, y, rules = (
        rng.integers(0, 20, (120, 2)).astype(float),
        rng.normal(size=120),
        Style(leaves=6, least_rows=13),
    )
    expected = twin.boosted_scores(X, y, 0, np.ones(120), rules, 3)
    assert_allclose(fitted(X, y, 0, rules, 3).scores(X), expected, atol=1e-5)


def test_a_least_leaf_size_holds_when_the_curvatures_mislead():
    trees, _ = on_mixed_rows(2, Style(rate=0.5, least_rows=12), 30)
    assert trees.leaves.weight.min() == 12


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_scores_are_those_of_a_plain_walk_in_any_batch(n_classes):
    trees, X = on_mixed_rows(n_classes, Style(leaves=256, l2=1.0), 3)
    X[:3] = [[np.nan] * 4, [-1e300, 1e300, 7, -1], [0, 0, 0.5, 1e9]]
    scores = trees.scores(X)
    assert_allclose(scores[:8], [twin.expected_scores(trees, row, range(4)) for row in X[:8]], atol=1e-12)
    assert_array_equal(scores, np.concatenate([trees.scores(part) for part in np.split(X, [1, 4, 9, 200])]))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("symmetric", [False, True])
def test_contributions_are_the_shapley_values(n_classes, symmetric):
    trees, X = on_mixed_rows(
        n_classes, Style(symmetric=True, depth=5, leaves=32, l2=1.0) if symmetric else None
    )
    chosen = np.arange(len(X)) % n_classes if n_classes else None
    base, parts = trees.contributions(X, np.arange(4), chosen)
    made = probabilities(trees.scores(X))[np.arange(len(X)), chosen] if n_classes else trees.scores(X)[:, 0]
    assert_allclose(base + parts.sum(axis=1), made, atol=1e-12)
    for row in (0, 9, 399):
        own, (mean, expected) = None if chosen is None else chosen[[row]], twin.shapley_values(trees, X[row])
        start, factors = probability_slopes(mean, trees.scores(X[[row]]), own) if n_classes else (mean, [[1]])
        assert_allclose([base[row], *parts[row]], [*start, *expected @ factors[0]], atol=1e-12)
        assert_array_equal(parts[row], trees.contributions(X[[row]], np.arange(4), own).values[0])


@pytest.mark.parametrize("scores", [1, 4])
@pytest.mark.parametrize("size", [0, 1e-12, 8, 1e6])
def test_changes_of_scores_add_up_as_probabilities_too(scores, size):
    rng = np.random.default_rng(0)
    mean, changes, chosen = rng.normal(size=scores), size * rng.normal(size=(20, scores)), np.arange(20) % 2
    start, factors = probability_slopes(mean, mean + changes, chosen)
    expected = probabilities(mean + changes)[np.arange(20), chosen]
    assert start + (factors * changes).sum(axis=1) == pytest.approx(expected, abs=1e-9)


def test_a_pickle_and_a_state_predict_alike():
    trees, X = on_mixed_rows(3)
    for copy in (pickle.loads(pickle.dumps(trees)), BoostedTrees.restore(trees.state())):
        assert_array_equal(copy.scores(X), trees.scores(X))
    with pytest.raises(ValueError, match="4 columns"):
        trees.scores(X[:, :3])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            (name, value)
            for name in ("edge_counts", "feature_counts", "sizes")
            for value in (0, -1, 2**31 - 1)
        ],
        *[(name, np.nan) for name in ("edges", "gain", "weight", "values", "base")],
        ("edges", 1e9),
        ("parent", 1),
        ("feature", -1),
        ("feature", 1000),
        ("weight", 0),
    ],
)
def test_a_damaged_value_is_refused(name, value):
    state = on_mixed_rows(3)[0].state()
    state[name][1] = value
    with pytest.raises(ValueError, match="cannot be right"):
        BoostedTrees.restore(state)


def test_an_array_of_another_length_or_type_is_refused():
    state = on_mixed_rows(3)[0].state()
    for name, value in state.items():
        for wrong in (-1.0, "1") if name == "unit" else (value[:-1], value.astype(complex), value[None]):
            with pytest.raises(ValueError, match=r"cannot be right|reshape"):
                BoostedTrees.restore(state | {name: wrong})
