import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, is_valid_linkage, linkage
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_samples, silhouette_score
from threadpoolctl import threadpool_limits

import voisin as vs
from tests.partition import twin
from voisin.partition import clustering, kernels
from voisin.partition.clustering import silhouettes, weighted_linkage


def codes_of(result):
    return [notice.code for notice in result.notices]


@given(
    seed=st.integers(0, 10_000), rows=st.integers(9, 400), width=st.integers(1, 5), count=st.integers(1, 9)
)
def test_skipping_rows_changes_no_iteration(seed, rows, width, count):
    X = np.random.default_rng(seed).standard_normal((rows, width))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "_CELLS_PER_BLOCK", 100)
        assert np.array_equal(
            kernels.Lloyd(X, count).settle(X[:count], 0.0, 12).codes, twin.lloyd(X, X[:count], 12)
        )


@given(seed=st.integers(0, 10_000), rows=st.integers(3, 80), count=st.integers(2, 8))
def test_silhouette_with_equal_rows_and_lone_rows(seed, rows, count):
    random = np.random.default_rng(seed)
    X = random.integers(3, size=(rows, 2)).astype(float)
    codes = np.unique(np.append([0, 1], random.integers(count, size=rows - 2)), return_inverse=True)[1]
    widths, found = twin.silhouettes(X, codes), silhouettes(X, [codes], 0)[0]
    assert found.mean == pytest.approx(widths.mean())
    assert found.by_class == pytest.approx(np.bincount(codes, widths) / np.bincount(codes))


def test_a_sampled_silhouette_is_close_and_misses_no_class():
    X = np.random.default_rng(0).standard_normal((60_000, 2))
    codes = (X[:, 0] > 1).astype(int)
    X[:2], codes[:2] = 50, 2
    found = silhouettes(X, [codes], 0)[0]
    among = silhouettes(X, [np.zeros(len(X), int), (X[:, 1] > 3.5).astype(int), codes], 0)
    assert (among[0].mean, among[2].mean, among[2].n) == (None, found.mean, found.n)
    assert found.n < 5_400 and found.by_class[2] == 1
    assert found.mean == pytest.approx(silhouette_score(X[2:2500], codes[2:2500]), abs=0.02)


def test_with_many_classes_some_rows_of_each_are_scored_against_all(monkeypatch):
    monkeypatch.setattr(clustering, "MOST_ROWS_COMPARED", 300)
    random, codes = np.random.default_rng(0), np.arange(1_500) % 150
    X = 3 * random.standard_normal((150, 6))[codes] + random.standard_normal((1_500, 6))
    found, widths = silhouettes(X, [codes], 0)[0], silhouette_samples(X, codes).reshape(10, 150)
    assert found.n < 400 and found.mean == pytest.approx(widths.mean(), abs=0.03)
    assert (widths.min(axis=0) - 1e-9 <= found.by_class).all()
    assert (found.by_class <= widths.max(axis=0) + 1e-9).all()


@given(seed=st.integers(0, 10_000), size=st.integers(2, 25))
def test_weighted_ward_is_scipy_on_repeated_rows(seed, size):
    random = np.random.default_rng(seed)
    centres, counts = random.standard_normal((size, 3)), random.integers(1, 6, size)
    ours, theirs = weighted_linkage(centres, counts), linkage(np.repeat(centres, counts, axis=0), "ward")
    assert is_valid_linkage(ours)
    assert ours[:, 2] == pytest.approx(theirs[-(size - 1) :, 2])


def test_ward_on_wine_is_scipy(wine):
    result = vs.partition(wine.iloc[:, :13], clusters="2:8", method="ward")
    tree = linkage(result.prepared.X, "ward")
    for count, found in result.candidates.items():
        assert adjusted_rand_score(found.codes, fcluster(tree, count, "maxclust")) == 1
        assert found.silhouette.mean == pytest.approx(silhouette_score(result.prepared.X, found.codes))
        assert found.inertia.between == pytest.approx((tree[1 - count :, 2] ** 2).sum() / 2)


def test_ward_gives_every_number_of_classes_where_mergers_tie():
    result = vs.partition({"x": [0, 1, 10, 11, 20, 21, 30, 31]}, clusters="2:7", method="ward", scale="none")
    assert list(result.candidates) == [2, 3, 4, 5, 6, 7]


def test_k_means_on_wine_is_about_as_tight_as_scikit_learn(wine):
    result = vs.partition(wine.iloc[:, :13], clusters=range(2, 6))
    assert (result.suggested, result.inertia.counts.tolist()) == (3, [65, 62, 51])
    for count, found in result.candidates.items():
        peer = KMeans(count, n_init=10, random_state=0).fit(result.prepared.X)
        assert found.inertia.within <= peer.inertia_ * 1.005


@pytest.mark.parametrize(("method", "said"), [("kmeans", []), ("ward", ["micro-clusters"])])
def test_a_large_table_is_sampled_and_says_so(blobs, method, said):
    table, truth = blobs
    result = vs.partition(table, clusters="3:5", method=method)
    assert np.array_equal(result.labels, truth + 1)
    assert codes_of(result) == [*said, "silhouette-sampled"]


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_no_result_depends_on_the_threads(method, monkeypatch):
    monkeypatch.setattr(kernels, "_CELLS_PER_BLOCK", 4_000)
    noise = dict(zip("abc", np.random.default_rng(0).standard_normal((3, 6_000)), strict=True))
    with threadpool_limits(1):
        alone = vs.partition(noise, clusters="4:5", method=method, seed=7, jobs=1)
    shared = vs.partition(noise, clusters="4:5", method=method, seed=7, jobs=3)
    assert shared.to_dict() == alone.to_dict()
    assert np.array_equal(shared.labels, alone.labels)


@given(seed=st.integers(0, 10_000), count=st.integers(1, 6))
def test_a_weighted_row_counts_as_so_many_rows(seed, count):
    random = np.random.default_rng(seed)
    X, weights = random.standard_normal((70, 2)), random.integers(1, 4, 70)
    found = kernels.Lloyd(X, count, weights * 1.0).settle(X[:count], 0.0, 45)
    assert np.array_equal(found.codes.repeat(weights), twin.lloyd(X.repeat(weights, axis=0), X[:count], 45))
    assert found.between == pytest.approx(weights @ (found.centres[found.codes] ** 2).sum(axis=1))


def test_every_start_has_a_centre_in_each_distant_group():
    X = np.repeat([[-50.0], [0], [50]], [500, 3, 40], axis=0) + np.random.default_rng(0).random((543, 1)) / 10
    starts = clustering.spread_centres(X, np.ones(len(X)), 3, 0, 10, 3)
    assert np.sort(starts[..., 0].round()).tolist() == [[-50, 0, 50]] * 10


def test_a_partition_does_not_depend_on_the_range_asked(blobs):
    alone, among = (vs.partition(blobs[0], clusters=asked).candidates[6] for asked in (6, "5:7"))
    assert np.array_equal(alone.codes, among.codes)


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_a_few_distant_rows_are_not_lost_to_sampling(method):
    x = np.random.default_rng(0).standard_normal(40_000)
    x[[5_000, 20_000, 30_000]] = 900
    result = vs.partition({"x": x}, clusters=2, method=method)
    assert result.inertia.counts.tolist() == [39_997, 3]
    assert "tiny-class" in codes_of(result)


@pytest.mark.parametrize("method", ["kmeans", "ward"])
@pytest.mark.parametrize("copies", [4, 3_000])
def test_the_range_is_cut_to_the_distinct_rows(method, copies):
    result = vs.partition({"x": [0.5] * copies + [1.5] * copies + [0.6]}, clusters="2:10", method=method)
    assert list(result.candidates) == [2, 3]
    assert "clusters-cut" in codes_of(result)


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_an_offset_changes_no_class(wine, method):
    columns = wine.iloc[:, :4]
    near, far = (vs.partition(columns + by, clusters=3, method=method, scale="none") for by in (0, 1e9))
    assert np.array_equal(near.labels, far.labels)


def test_noise_and_a_short_range_raise_doubts(blobs):
    noise = dict(zip("abcdefgh", np.random.default_rng(0).standard_normal((8, 200)), strict=True))
    assert codes_of(vs.partition(noise, clusters=3)) == ["weak-classes"]
    first_rows = {name: column[:300] for name, column in blobs[0].items()}
    assert codes_of(vs.partition(first_rows, clusters="2:3")) == ["clusters-at-edge"]


def test_a_far_outlier_hides_no_gap_between_the_other_rows():
    result = vs.partition({"x": [1e9, 0, 0.001, 0.002, 0.01, 0.011] * 2}, clusters="2:6", scale="none")
    assert list(result.candidates) == [2, 3, 4, 5, 6]
