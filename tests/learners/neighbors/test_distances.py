"""The distances and inputs that have an index of their own, against formulas in plain Python."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import voisin as vs

PRECISION = [[2.0, 1, 0], [1, 3, -1], [0, -1, 1]]


def haversine(a, b):
    along = math.sin((a[0] - b[0]) / 2) ** 2
    across = math.cos(a[0]) * math.cos(b[0]) * math.sin((a[1] - b[1]) / 2) ** 2
    return 2 * math.asin(math.sqrt(min(along + across, 1)))


def mahalanobis(a, b):
    gaps = [x - y for x, y in zip(a, b, strict=True)]
    return math.sqrt(sum(gaps[i] * PRECISION[i][j] * gaps[j] for i in range(3) for j in range(3)))


def nan_euclidean(a, b):
    squares = [(x - y) ** 2 for x, y in zip(a, b, strict=True) if not math.isnan(x - y)]
    return math.sqrt(len(a) * sum(squares) / len(squares)) if squares else math.inf


def jaccard(a, b):
    first, second = ({i for i, x in enumerate(row) if x} for row in (a, b))
    return len(first ^ second) / (len(first | second) or 1)


def cosine(a, b):
    if not (any(a) and any(b)):
        return float(any(a) or any(b))
    first, second = ([x / max(map(abs, row)) for x in row] for row in (a, b))
    lengths = math.hypot(*first), math.hypot(*second)
    return sum((x / lengths[0] - y / lengths[1]) ** 2 for x, y in zip(first, second, strict=True)) / 2


def manhattan(a, b):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


def on_a_grid(rng, rows):
    """A few metres apart, on both sides of the date line, or all over the globe."""
    step = rng.choice([2.0**-30, 2.0**-10, 0.25])
    return rng.integers(-5, 6, (rows, 2)) * step + np.outer(rng.choice([-1, 1], rows), [0, math.pi])


def far_apart(rng, rows):
    return rng.integers(0, 4, (rows, 3)) + rng.choice([0, 1e12]) * rng.integers(0, 2, (rows, 1))


def with_gaps(rng, rows):
    cells = rng.integers(0, 5, (rows, 4)) * 0.1 + rng.choice([0, 1e6])
    return np.where(rng.random((rows, 4)) < rng.choice([0.1, 0.7]), np.nan, cells)


def mostly_zeros(rng, rows):
    cells = np.zeros((rows, 120))
    cells[:, :8] = rng.integers(-2, 4, (rows, 8)) * (rng.random((rows, 8)) < 0.25)
    cells[:, -1] = rng.choice([0, 1e7]) * (rng.random(rows) < 0.5)
    return cells


# The metric and its parameters, its formula, its tables, and what holds them.
CASES = {
    "haversine": ("haversine", None, haversine, on_a_grid, np.asarray),
    "mahalanobis": ("mahalanobis", {"VI": PRECISION}, mahalanobis, far_apart, np.asarray),
    "covariance": ("mahalanobis", {"V": np.linalg.inv(PRECISION)}, mahalanobis, far_apart, np.asarray),
    "nan_euclidean": ("nan_euclidean", None, nan_euclidean, with_gaps, np.asarray),
    "jaccard": ("jaccard", None, jaccard, mostly_zeros, np.asarray),
    "sparse jaccard": ("jaccard", None, jaccard, mostly_zeros, sparse.coo_array),
    "sparse euclidean": ("euclidean", None, math.dist, mostly_zeros, sparse.csr_array),
    "sparse cosine": ("cosine", None, cosine, mostly_zeros, sparse.csc_matrix),
    "sparse manhattan": ("manhattan", None, manhattan, mostly_zeros, sparse.csr_matrix),
    "filled out": ("euclidean", None, math.dist, far_apart, sparse.csr_array),
    "function": (manhattan, None, manhattan, far_apart, np.asarray),
    "object": (DistanceMetric.get_metric("manhattan"), None, manhattan, far_apart, np.asarray),
}


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=12)
@given(seed=st.integers(0, 2**30), rows=st.integers(1, 90), k=st.integers(1, 12))
def test_neighbours_and_votes_equal_the_formula(case, seed, rows, k):
    metric, params, formula, table, held = CASES[case]
    rng, k = np.random.default_rng(seed), min(k, rows)
    cells, y = table(rng, rows + 6), rng.normal(size=rows)
    X, queries = cells[:rows], cells[rows - 1 :]
    true = np.array([[formula(row, query) for row in X.tolist()] for query in queries.tolist()])
    options = {"metric": metric, "metric_params": params, "algorithm": ("brute", "kd_tree")[seed % 2]}
    knn = pickle.loads(pickle.dumps(vs.KNeighborsRegressor(k, ties="all", **options).fit(held(X), y)))

    distances, found = knn.kneighbors(held(queries))
    np.testing.assert_allclose(distances, np.sort(true)[:, :k], rtol=1e-11, atol=1e-30)
    np.testing.assert_allclose(distances, np.take_along_axis(true, found, 1), rtol=1e-11, atol=1e-30)
    near = true <= np.sort(true)[:, k - 1 : k] * (1 + 1e-9)
    np.testing.assert_allclose(knn.predict(held(queries)), near @ y / near.sum(axis=1), atol=1e-12)
    assert knn.kneighbors(held(queries[2:3]))[0].tolist() == distances[2:3].tolist()

    radius = float(np.median(true[np.isfinite(true)])) * (1 + 1e-10) if np.isfinite(true).any() else 1
    within = vs.NearestNeighbors(**options).fit(held(X)).radius_neighbors(held(queries), radius)[1]
    assert [sorted(some) for some in within] == [np.flatnonzero(row <= radius).tolist() for row in true]


@pytest.fixture(scope="module")
def points():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (80, 2)).astype(float)
    return X, rng.integers(0, 3, 80), np.sqrt(((X[:, np.newaxis] - X) ** 2).sum(axis=2))


def test_precomputed_distances_vote_as_the_rows_do_ties_included(points):
    X, y, distances = points
    plain = vs.KNeighborsClassifier(4).fit(X[:60], y[:60])
    given = vs.KNeighborsClassifier(4, metric="precomputed").fit(distances[:60, :60], y[:60])
    np.testing.assert_array_equal(given.predict_proba(distances[60:, :60]), plain.predict_proba(X[60:]))
    np.testing.assert_array_equal(given.predict(None), plain.predict(None))


def test_the_transformer_lends_its_graph(points):
    X, y, _ = points
    graph = vs.KNeighborsTransformer(n_neighbors=30)
    piped = make_pipeline(graph, vs.KNeighborsClassifier(4, metric="precomputed")).fit(X, y)
    np.testing.assert_array_equal(
        piped.predict(X + 0.5), vs.KNeighborsClassifier(4).fit(X, y).predict(X + 0.5)
    )
    lent = make_pipeline(graph, DBSCAN(1.0, min_samples=13, metric="precomputed")).fit_predict(X)
    np.testing.assert_array_equal(lent, DBSCAN(1.0, min_samples=13).fit_predict(X))
    with pytest.raises(vs.VoisinError, match="the graph has only 31"):
        piped[-1].kneighbors(graph.transform(X), 40)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["precomputed", "sparse", "several"])
def test_a_search_for_k_takes_them_all(points, kind):
    X, y, distances = points
    X = {"precomputed": distances, "sparse": sparse.csr_array(X), "several": X}[kind]
    y = np.column_stack([y > 0, y > 1]) if kind == "several" else y
    knn = vs.KNeighborsClassifier(metric="precomputed" if kind == "precomputed" else "euclidean")
    ours, theirs = (
        cv(knn, {"n_neighbors": [1, 5]}, cv=2).fit(X, y) for cv in (vs.SweepSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_each_of_several_class_targets_is_predicted_as_if_alone(points):
    X, y, _ = points
    targets = np.column_stack([y, y[::-1] > 0])
    together = vs.KNeighborsClassifier(4).fit(X, targets)
    for column in range(2):
        alone = vs.KNeighborsClassifier(4).fit(X, targets[:, column])
        np.testing.assert_array_equal(together.predict(X + 0.5)[:, column], alone.predict(X + 0.5))
        np.testing.assert_array_equal(together.predict_proba(X)[column], alone.predict_proba(X))


def test_each_query_may_have_its_own_radius():
    search = vs.NearestNeighbors().fit([[0], [1], [3]])
    assert [some.tolist() for some in search.radius_neighbors([[0], [0]], [1, 3])[1]] == [[0, 1], [0, 1, 2]]
    assert [some.tolist() for some in search.radius_neighbors(radius=[0.5, 2, 2])[1]] == [[], [0, 2], [1]]


@pytest.mark.parametrize(
    ("metric", "params", "X", "words"),
    [
        ("haversine", None, [[48.85, 2.35]], "takes radians"),
        ("haversine", None, [[0, 0, 0]], "two columns"),
        ("mahalanobis", None, [[0, 1]], "invertible covariance"),
        ("mahalanobis", {"V": [[1, 1], [1, 1]]}, [[0, 1]], "invertible covariance"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, [[0, 1]], "invertible covariance"),
        ("precomputed", None, [[0, 1]], "must be square"),
        ("precomputed", None, [[0, -1], [1, 0]], "Negative values"),
        ("precomputed", None, sparse.dok_array((2, 2)), "cannot tell a distance of 0"),
    ],
)
def test_what_would_give_wrong_distances_is_refused(metric, params, X, words):
    with pytest.raises(vs.VoisinError, match=words):
        vs.NearestNeighbors(metric=metric, metric_params=params).fit(X)


def test_a_study_and_an_explanation_name_the_distances_that_they_take(points):
    X, y, _ = points
    with pytest.raises(vs.VoisinError, match="take these distances: euclidean"):
        vs.study({"a": X[:, 0], "b": X[:, 1], "y": y}, "y", metric="haversine")
    with pytest.raises(vs.VoisinError, match="take these distances"):
        vs.explain(vs.KNeighborsClassifier(metric="jaccard").fit(X, y), X)
    with pytest.raises(vs.VoisinError, match="fitted on a sparse matrix"):
        vs.explain(vs.KNeighborsClassifier().fit(sparse.csr_array(X), y), X)


def test_a_text_that_shares_no_word_ties_with_every_row():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2_500, 3_000), density=0.001, rng=rng, format="csr")
    # Picking columns out of order leaves each row's cells unsorted.
    X = X[X.sum(axis=1) > 0][:, rng.permutation(3_000)]
    units = X.toarray() / np.linalg.norm(X.toarray(), axis=1, keepdims=True)
    true = 1 - units[:30] @ units.T
    distances, rows = vs.NearestNeighbors(n_neighbors=9, metric="cosine").fit(X).kneighbors(X[:30])
    assert 0 < (distances[:, -1] == 1).sum() < 30
    np.testing.assert_array_equal(rows, np.argsort(true.round(12), kind="stable")[:, :9])


def test_rows_that_differ_only_where_the_distance_is_blind_are_all_found():
    X = np.column_stack([np.arange(12) // 4, np.arange(12)])
    search = vs.NearestNeighbors(metric="mahalanobis", metric_params={"VI": [[1, 0], [0, 0]]}).fit(X)
    assert search.kneighbors([[1.2, 0]], 6)[1].tolist() == [[4, 5, 6, 7, 8, 9]]
    assert search.radius_neighbors([[1.2, 0]], 0.5)[1][0].tolist() == [4, 5, 6, 7]


def test_a_function_may_fall_below_zero_only_by_rounding():
    def cosine(a, b):
        return 1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b))

    X = np.random.default_rng(0).normal(size=(20, 3))
    assert min(cosine(row, row) for row in X) < 0
    distances, rows = vs.NearestNeighbors(n_neighbors=1, metric=cosine).fit(X).kneighbors(X)
    assert (distances.min(), rows.ravel().tolist()) == (0, list(range(20)))
    with pytest.raises(vs.VoisinError, match="as metric returned -"):
        vs.NearestNeighbors(metric=np.dot).fit(X).kneighbors(X)
