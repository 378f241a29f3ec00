import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, neighbors
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from voisin import NearestNeighbors, VoisinError

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]


def column(*values):
    return np.array(values, float)[:, np.newaxis]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(400, 5)), rng.normal(size=(30, 5))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("metric", ["minkowski", "gower"])
def test_scikit_learn_accepts_the_estimator(metric):
    check_estimator(NearestNeighbors(metric=metric))


@pytest.mark.filterwarnings("ignore:Parameter p is found")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"p": 1},
        {"p": np.inf},
        {"p": 3, "metric_params": {"w": np.array([1, 2, 0, 4, 0.5])}},
        {"metric_params": {"p": 4}},
        {"metric": "cityblock", "algorithm": "ball_tree", "leaf_size": 100},
        {"metric": "l2", "algorithm": "kd_tree", "leaf_size": 1, "n_jobs": -1},
        {"metric": "sqeuclidean"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 6)}},
        {"metric": "cosine", "radius": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("own_rows", [False, True])
def test_every_method_agrees_with_scikit_learn(data, settings, own_rows):
    X, queries = data[0], None if own_rows else data[1]
    ours, theirs = NearestNeighbors(**settings).fit(X), neighbors.NearestNeighbors(**settings).fit(X)
    np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    assert ours.effective_metric_params_.keys() == theirs.effective_metric_params_.keys()
    found = ours.radius_neighbors(queries)
    for a, b in zip(found, theirs.radius_neighbors(queries, sort_results=True), strict=True):
        assert [len(part) for part in a] == [len(part) for part in b]
        np.testing.assert_allclose(np.concatenate(a), np.concatenate(b), atol=1e-12)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            a, b = (getattr(fitted, method)(queries, mode=mode).toarray() for fitted in (ours, theirs))
            np.testing.assert_allclose(a, b, atol=1e-12)


def test_a_weighted_euclidean_distance_goes_by_the_name_that_takes_weights(data):
    fitted = NearestNeighbors(metric_params={"w": [1, 2, 3, 4, 5]}).fit(data[0])
    assert (fitted.effective_metric_, fitted.effective_metric_params_["p"]) == ("minkowski", 2)


def test_graphs_follow_the_sparse_interface_of_scikit_learn(data):
    fitted = NearestNeighbors().fit(data[0])
    for interface, kind in (("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)):
        with config_context(sparse_interface=interface):
            assert type(fitted.kneighbors_graph()) is type(fitted.radius_neighbors_graph()) is kind


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_huge_offset_loses_no_digit(algorithm):
    fitted = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(column(1.7e9, 1.7e9 + 3))
    assert [found.item() for found in fitted.kneighbors(column(1.7e9 + 2))] == [1, 1]


def test_an_infinite_radius_takes_in_every_row():
    fitted = NearestNeighbors(radius=np.inf).fit(column(0, 1e9))
    assert fitted.radius_neighbors(column(1))[1][0].tolist() == [0, 1]


def test_a_row_is_left_out_by_its_number():
    assert NearestNeighbors(n_neighbors=1).fit(column(0, 0, 5)).kneighbors()[1].tolist() == [[1], [0], [0]]
    crowded = NearestNeighbors(n_neighbors=1, radius=0).fit(column(0, 0, 0))
    assert crowded.kneighbors()[1].tolist() == [[1], [0], [0]]
    assert [rows.tolist() for rows in crowded.radius_neighbors()[1]] == [[1, 2], [0, 2], [0, 1]]


def test_a_million_identical_rows_searched_against_themselves():
    distances, rows = NearestNeighbors(n_neighbors=2).fit(np.ones((1_000_000, 2))).kneighbors()
    assert not distances.any()
    assert rows[[0, 1, -1]].tolist() == [[1, 2], [0, 2], [0, 1]]


def test_gower_takes_its_ranges_from_training():
    fitted = NearestNeighbors(n_neighbors=1, metric="gower").fit(column(0, 10))
    assert fitted.kneighbors(column(5, 100))[0].ravel().tolist() == [0.5, 9]


@pytest.mark.parametrize(
    ("values", "categorical"), [((-20, -10), []), ((1, 2), []), ((0, 49), []), ((3, 7), [0])]
)
def test_gower_puts_the_two_ends_of_a_column_at_distance_one(values, categorical):
    fitted = NearestNeighbors(n_neighbors=1, metric="gower", metric_params={"categorical": categorical})
    assert fitted.fit(column(*values)).kneighbors()[0].tolist() == [[1], [1]]


def test_gower_averages_over_the_cells_that_both_rows_have():
    X = np.array([[0, 0, np.nan], [10, 1, 5], [np.nan, np.nan, 7]])
    fitted = NearestNeighbors(n_neighbors=3, metric="gower", metric_params={"categorical": [1]}).fit(X)
    distances, rows = fitted.kneighbors([[5, 1, np.nan]])
    assert (distances.tolist(), rows.tolist()) == ([[0.25, 0.75, 1]], [[1, 0, 2]])


def test_cosine_ties_proportional_rows_and_sets_zeros_apart():
    X = np.array([[3.0, 6, 9], [0, 0, 0], [1, 2, 3], [7, 14, 21]])
    distances, rows = NearestNeighbors(n_neighbors=4, metric="cosine").fit(X).kneighbors([[5, 10, 15]])
    assert rows.tolist() == [[0, 2, 3, 1]]
    assert distances[0].tolist() == [0, 0, 0, pytest.approx(1)]


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.int16,
        np.asfortranarray,
        pd.DataFrame,
        np.ndarray.tolist,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    ],
)
def test_any_kind_of_matrix_gives_the_same_answer(data, convert):
    X, queries = (np.round(part * 50) for part in data)
    expected = NearestNeighbors().fit(X).kneighbors(queries)
    np.testing.assert_array_equal(NearestNeighbors().fit(convert(X)).kneighbors(convert(queries)), expected)


def test_the_training_rows_are_not_copied_or_pickled_twice():
    X = np.random.default_rng(0).random((5_000, 8), np.float32)
    fitted = NearestNeighbors().fit(X)
    expected = fitted.kneighbors(X[:9])
    assert np.shares_memory(fitted._index._planner.space.X, X)
    assert X.flags.writeable
    saved = pickle.dumps(fitted)
    assert len(saved) < 1.1 * X.nbytes
    np.testing.assert_array_equal(pickle.loads(saved).kneighbors(X[:9]), expected)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("value", [np.nan, 1e6])
@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_an_array_changed_after_fit_still_gives_valid_row_numbers(data, algorithm, value, metric):
    X = data[0].copy()
    fitted = NearestNeighbors(algorithm=algorithm, metric=metric).fit(X)
    unused = NearestNeighbors(algorithm=algorithm, metric=metric).fit(X)
    fitted.kneighbors(data[1])
    X[:] = value
    for rows in (*fitted.kneighbors(data[1])[1], *unused.kneighbors(data[1])[1]):
        assert len(set(rows) & set(range(len(X)))) == 5


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"metric": "manhatan"}, 'Did you mean "manhattan"'),
        ({"metric": 3}, 'metric="int" is not available'),
        ({"algorithm": "kdtree"}, 'Did you mean "kd_tree"'),
        ({"p": 0}, "p is 0"),
        ({"p": np.nan}, "p is nan"),
        ({"n_neighbors": 2.5}, "n_neighbors is 2.5"),
        ({"leaf_size": 0}, "leaf_size is 0"),
        ({"radius": -1}, "radius is -1"),
        ({"metric_params": 3}, "metric_params is 3"),
        ({"metric_params": {"VI": 1}}, '"VI"'),
        ({"metric_params": {"w": [1, 2]}}, "5 in all"),
        ({"metric_params": {"w": [1, 1, 1, 1, -1]}}, "none negative"),
        ({"metric": "seuclidean"}, '"V"'),
        ({"metric": "gower", "metric_params": {"categorical": [5]}}, "from 0 to 4"),
    ],
)
def test_a_parameter_that_cannot_work_is_refused_by_name(data, settings, words):
    with pytest.raises(VoisinError, match=words):
        NearestNeighbors(**settings).fit(data[0])


def test_mistakes_in_a_query():
    with pytest.raises(NotFittedError):
        NearestNeighbors().kneighbors(column(0))
    fitted = NearestNeighbors(n_neighbors=3).fit(column(0, 1))
    with pytest.raises(VoisinError, match=r"K is 3, .* is 2"):
        fitted.kneighbors(column(0))
    with pytest.raises(VoisinError, match=r"K is 2, .* is 1"):
        fitted.kneighbors(n_neighbors=2)
    with pytest.raises(VoisinError, match='mode cannot be "weights"'):
        fitted.kneighbors_graph(mode="weights")
    with pytest.raises(ValueError, match="NaN"):
        fitted.kneighbors(column(np.nan), 1)
