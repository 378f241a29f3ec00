import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.learners.neighbors import vote_twin as twin
from voisin import KNeighborsClassifier, KNeighborsRegressor, VoisinError

seeds = st.integers(0, 2**32 - 1)
weightings = st.sampled_from(["uniform", "distance", "inverse_square"])
tie_rules = st.sampled_from(["share", "all"])

CUSTOMERS = [[20, 20], [25, 25], [40, 60], [50, 50], [30, 40]]
QUERY = [[35, 35]]


def tied_table(seed, weighted=False):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(12, 60), rng.integers(1, 4)
    X = rng.integers(0, 4, (rows, columns)) / 10
    queries = rng.integers(0, 7, (12, columns)) / 20
    weights = None
    if weighted:
        weights = rng.choice([0, 0, 0.25, 1, 2, 2.5], rows)
        weights[:9] = 1
    return X, rng.integers(0, 3, rows), queries, weights


@settings(max_examples=150)
@given(seeds, st.integers(1, 9), weightings, tie_rules, st.booleans(), st.booleans(), st.booleans())
def test_classes_equal_the_twin(seed, k, weights, ties, weighted, favoured, by_class):
    X, y, queries, row_weights = tied_table(seed, weighted)
    options = {
        "weights": weights,
        "ties": ties,
        "tied_vote": y[0] if favoured else "nearest",
        "class_weight": {y[1]: 2} if by_class else None,
    }
    knn = KNeighborsClassifier(k, **options).fit(X, y, sample_weight=row_weights)
    expected = [twin.classify(X, y, query, k, row_weights=row_weights, **options) for query in queries]
    assert knn.predict(queries).tolist() == [winner for winner, _ in expected]
    shares = knn.predict_proba(queries)
    np.testing.assert_allclose(shares, [row for _, row in expected], rtol=1e-9, atol=1e-15)
    assert (knn.classes_[shares.argmax(axis=1)] == knn.predict(queries)).all()


@settings(max_examples=150)
@given(seeds, st.integers(1, 9), weightings, tie_rules, st.booleans(), st.sampled_from(["mean", "median"]))
def test_numbers_equal_the_twin(seed, k, weights, ties, weighted, aggregate):
    X, _, queries, row_weights = tied_table(seed, weighted)
    y = np.random.default_rng(seed).integers(-9, 9, len(X)) * 1.1
    options = {"weights": weights, "ties": ties, "aggregate": aggregate}
    knn = KNeighborsRegressor(k, **options).fit(X, y, sample_weight=row_weights)
    expected = [twin.regress(X, y, query, k, row_weights=row_weights, **options) for query in queries]
    np.testing.assert_allclose(knn.predict(queries), expected, rtol=1e-9, atol=1e-12)


@given(seeds, st.integers(1, 9), weightings, tie_rules)
def test_order_of_rows_changes_no_bit_and_order_of_columns_no_prediction(seed, k, weights, ties):
    X, y, queries, _ = tied_table(seed)
    rng = np.random.default_rng(seed)
    rows, columns, numbers = rng.permutation(len(X)), rng.permutation(X.shape[1]), rng.normal(size=len(X))
    classifier = KNeighborsClassifier(k, weights=weights, ties=ties)
    regressor = KNeighborsRegressor(k, weights=weights, ties=ties)
    classes, shares = classifier.fit(X, y).predict(queries), classifier.predict_proba(queries)
    means = regressor.fit(X, numbers).predict(queries)

    assert (classifier.fit(X[rows], y[rows]).predict_proba(queries) == shares).all()
    assert (regressor.fit(X[rows], numbers[rows]).predict(queries) == means).all()
    assert (classifier.fit(X[:, columns], y).predict(queries[:, columns]) == classes).all()
    np.testing.assert_allclose(
        regressor.fit(X[:, columns], numbers).predict(queries[:, columns]), means, atol=1e-12
    )


@given(seeds, st.integers(1, 9), tie_rules)
def test_a_weight_function_matches_the_built_in_weights(seed, k, ties):
    X, y, queries, _ = tied_table(seed)

    def inverse(distances):
        assert distances.shape[1] == k
        with np.errstate(divide="ignore"):
            return 1 / distances

    own, built_in = (KNeighborsClassifier(k, weights=w, ties=ties).fit(X, y) for w in (inverse, "distance"))
    np.testing.assert_allclose(own.predict_proba(queries), built_in.predict_proba(queries), atol=1e-12)


@given(seeds, st.integers(1, 9), weightings, st.booleans())
def test_the_tally_holds_the_votes_that_predict_used(seed, k, weights, weighted):
    X, y, queries, row_weights = tied_table(seed, weighted)
    knn = KNeighborsClassifier(k, weights=weights).fit(X, y, sample_weight=row_weights)
    tally = knn.tally(queries[0])
    votes = tally.weights * tally.row_weights * np.where(tally.tied, tally.tie_share, 1)
    expected = twin.ballots(X, queries[0], k, weights, row_weights=row_weights)
    assert dict(zip(tally.rows, votes, strict=True)) == pytest.approx(
        {row: vote for row, _, vote in expected}
    )
    np.testing.assert_allclose(tally.totals, np.bincount(tally.values, votes, len(knn.classes_)))
    assert (tally.proba == knn.predict_proba(queries[:1])[0]).all()


def test_five_customers():
    classes = [0, 0, 1, 1, 0]
    distances, rows = KNeighborsClassifier(5).fit(CUSTOMERS, classes).kneighbors(QUERY)
    assert rows.tolist() == [[4, 1, 0, 3, 2]]
    np.testing.assert_allclose(distances**2, [[50, 200, 450, 450, 650]])
    assert [KNeighborsClassifier(k).fit(CUSTOMERS, classes).predict(QUERY)[0] for k in (1, 3, 5)] == [0, 0, 0]
    for ties, share in (("share", 1 / 6), ("all", 1 / 4)):
        knn = KNeighborsClassifier(3, ties=ties).fit(CUSTOMERS, classes)
        assert knn.predict_proba(QUERY)[0, 1] == pytest.approx(share)


def test_five_customers_with_one_mislabelled():
    classes = [0, 0, 1, 1, 1]
    assert KNeighborsClassifier(1).fit(CUSTOMERS, classes).predict(QUERY) == [1]
    tally = KNeighborsClassifier(3).fit(CUSTOMERS, classes).tally(QUERY[0])
    assert (tally.totals.tolist(), tally.prediction, tally.settled_by) == ([1.5, 1.5], 1, "nearest")


def test_inverse_square_weights():
    knn = KNeighborsClassifier(3, weights="inverse_square").fit([[5, 5], [10, 10], [20, 0]], [0, 0, 1])
    assert knn.tally([0, 0]).totals == pytest.approx([0.025, 0.0025])


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_two_rows_at_one_distance_share_the_vote(order):
    knn = KNeighborsClassifier(1).fit(np.array([[-1], [1]])[order], np.array(["a", "b"])[order])
    assert knn.predict_proba([[0]])[0] == pytest.approx([0.5, 0.5])
    assert (knn.predict([[0]]), knn.tally([0]).settled_by) == (["a"], "first")


def test_a_tied_vote_goes_to_the_nearer_then_the_larger_class():
    assert KNeighborsClassifier(2).fit([[1], [2]], ["z", "b"]).predict([[0]]) == ["z"]
    assert KNeighborsClassifier(2, tied_vote="b").fit([[1], [2]], ["z", "b"]).predict([[0]]) == ["b"]
    assert KNeighborsClassifier(2).fit([[-1], [1], [9]], ["a", "z", "z"]).predict([[0]]) == ["z"]


@pytest.mark.parametrize("aggregate", ["mean", "median"])
def test_many_identical_rows_all_share_the_vote(aggregate):
    X, y = np.ones((100_000, 2)), np.arange(100_000)
    shares = KNeighborsClassifier(1).fit(X, y % 4 == 0).predict_proba(X)
    assert np.allclose(shares, [0.75, 0.25])
    assert np.allclose(KNeighborsRegressor(1, aggregate=aggregate).fit(X, y).predict(X), 49_999.5)


def test_rows_at_distance_zero_vote_alone():
    assert KNeighborsRegressor(3, weights="distance").fit([[1], [1], [2]], [0, 10, 99]).predict([[1]]) == [5]


@pytest.mark.parametrize("scale", [1e-150, 1e-30, 1e30, 1e150])
def test_inverse_weights_survive_extreme_distances(scale):
    knn = KNeighborsRegressor(2, weights="inverse_square").fit([[scale], [2 * scale]], [0, 10])
    assert knn.predict([[0]]) == pytest.approx([2])


@pytest.mark.parametrize(
    ("knn", "words"),
    [
        (KNeighborsClassifier(2, weights=np.zeros_like), "weight 0"),
        (KNeighborsRegressor(2, weights=np.zeros_like), "weight 0"),
        (KNeighborsRegressor(2, weights=np.zeros_like, aggregate="median"), "weight 0"),
        (KNeighborsClassifier(2, weights=np.negative), "none negative"),
        (KNeighborsClassifier(3), "K is 3, .* is 2"),
        (KNeighborsClassifier(1, weights="distanse"), 'Did you mean "distance"'),
        (KNeighborsClassifier(1, ties="first"), "share, all"),
        (KNeighborsClassifier(1, tied_vote=7), 'no class "7"'),
        (KNeighborsClassifier(1, class_weight={7: 2}), 'no class "7"'),
        (KNeighborsClassifier(1, class_weight={0: -1}), r"class_weight\[0\] is -1"),
        (KNeighborsRegressor(1, aggregate="mode"), "mean, median"),
    ],
)
def test_mistakes_are_named(knn, words):
    with pytest.raises(VoisinError, match=words):
        knn.fit([[1], [2]], [0, 1]).predict([[0]])
