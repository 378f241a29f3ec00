"""Every layout and distance against the plain twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.learners.neighbors import search_twin as twin
from tests.learners.neighbors.tables import KINDS, forced, searched
from voisin import parallel
from voisin.jit.host import AVX2, BYTE_DOTS
from voisin.learners.neighbors.index import Index
from voisin.learners.neighbors.kernels.exact import among_measured
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.learners.neighbors.kernels.points import NO_COPIES
from voisin.learners.neighbors.planner import _POINTS_PER_BLOCK

GRIDS = ["int16", "small bytes"] * AVX2 + ["bytes"] * BYTE_DOTS
NAMES = ["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "minkowski", "hamming", "gower"]
CASES = [(name, layout) for name in NAMES for layout in ("scan", "tree")]
CASES += [(name, layout) for name in ("euclidean", "sqeuclidean", "cosine", "hamming") for layout in GRIDS]
CASES += [(name, "float64 tree") for name in ("euclidean", "minkowski")]


def draw(seed, kind, name):
    """Rows, queries, K, and the distance's options."""
    rng = np.random.default_rng(seed)
    n, columns = rng.choice([1, 31, 33, 300, 1500]), rng.choice([1, 2, 3, 8, 9, 21])
    table = KINDS[kind](rng, (n + 11, columns))
    options = {}
    if name in ("minkowski", "gower") and rng.random() < 0.5:
        options["w"] = np.r_[1.5, rng.choice([0, 1e-3, 1, 7], columns - 1)]
    if name == "gower":
        table[rng.random(table.shape) < rng.choice([0, 0.1, 0.6])] = np.nan
        options["categorical"] = np.flatnonzero(rng.random(columns) < 0.4)
    if name == "minkowski":
        options["p"] = rng.choice([0.3, 1.5, 3, 7, 40, 1000])
    queries = table[rng.integers(len(table), size=13)]
    queries[:9] = table[-9:]
    return table[:n], queries, min(n, rng.choice([1, 2, 10, 35, 140, 600])), options


@pytest.mark.parametrize(("name", "layout"), CASES)
@given(seed=st.integers(0, 2**32), kind=st.sampled_from(list(KINDS)))
def test_neighbourhoods_equal_the_twin(name, layout, seed, kind):
    X, queries, k, options = draw(seed, kind, name)
    index = forced(X, Metric.parse(name, X.shape[1], 2, options), layout)
    every = searched(index, queries, len(X))
    expected = twin.distances(X, queries, name, **options)
    if name == "cosine":
        # Each side rounds its unit rows, which blurs an angle by about 1e-16.
        np.testing.assert_allclose(np.sqrt(every), np.sqrt(expected), rtol=1e-13, atol=1e-15)
    else:
        np.testing.assert_allclose(every, expected, rtol=1e-13)
    # Cut on the distances just checked, so that the last bit cannot move a row across the edge of a tie.
    np.testing.assert_array_equal(
        searched(index, queries, k), np.where(twin.neighbourhoods(every, k), every, np.nan)
    )

    order = np.argsort(every, axis=1, kind="stable")
    distances, rows = index.nearest(queries, k)
    np.testing.assert_array_equal(rows, order[:, :k])
    np.testing.assert_array_equal(distances, np.take_along_axis(every, rows, 1))

    radius = np.median(distances[:, -1])
    starts, _, rows = index.within(queries, radius)
    inside = np.take_along_axis(every, order, 1) <= radius
    np.testing.assert_array_equal(np.diff(starts), inside.sum(axis=1))
    np.testing.assert_array_equal(rows, order[inside])


@pytest.mark.parametrize("kind", ["normal", "tenths", "sorted", "skewed"])
def test_bits_depend_on_no_layout_batch_thread_or_row_order(kind):
    rng = np.random.default_rng(1)
    table = KINDS[kind](rng, (9_300, 11))
    X, queries, shuffle = table[:9_000], table[9_000:], rng.permutation(9_000)
    with parallel.budget(1):
        expected = searched(forced(X, "euclidean", "scan"), queries, 7)
    for layout in ["tree", *GRIDS]:
        with parallel.budget(3):
            found = searched(forced(X[shuffle], "euclidean", layout), queries, 7)
        np.testing.assert_array_equal(found, expected[:, shuffle])
    np.testing.assert_array_equal(searched(Index(X, "euclidean"), queries[5:6], 7), expected[5:6])


@pytest.mark.parametrize("layout", ["scan", "tree", *GRIDS])
def test_a_limit_guessed_too_low_is_caught_and_mended(layout):
    rng = np.random.default_rng(2)
    X, queries = rng.normal(size=(2_000, 5)), rng.normal(size=(50, 5))
    index = forced(X, "euclidean", layout)
    chosen = index.layout
    chosen.bound = chosen.bound._replace(floor=chosen.bound.unit / 20 + chosen.bound.floor, leeway=-1.0)
    found = searched(index, queries, 9)
    np.testing.assert_array_equal(
        ~np.isnan(found), twin.neighbourhoods(twin.distances(X, queries, "euclidean"), 9)
    )


@pytest.mark.parametrize("layout", ["scan", "tree", *GRIDS])
def test_a_tie_has_no_size_limit_and_blocks_stay_small(layout):
    angles = np.linspace(0, 6, 30_000)
    index = forced(np.c_[np.cos(angles), np.sin(angles)], "euclidean", layout)
    sizes = []
    index.search(np.zeros((60, 2)), 1, lambda found: sizes.append(np.diff(found.starts)))
    assert np.concatenate(sizes).tolist() == [30_000] * 60
    assert max(block.sum() for block in sizes) <= _POINTS_PER_BLOCK


@pytest.mark.parametrize("layout", ["scan", "tree", *GRIDS])
@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e170, 1e300])
def test_squares_that_would_overflow_or_vanish(layout, unit):
    X = np.arange(100.0)[:, np.newaxis] * [3, 4] * unit
    distances, rows = forced(X, "euclidean", layout).nearest(X[:1], 3)
    assert rows.tolist() == [[0, 1, 2]]
    np.testing.assert_allclose(distances, [[0, 5 * unit, 10 * unit]], rtol=1e-15)


@pytest.mark.parametrize("layout", ["scan", *GRIDS])
def test_a_tie_that_nearer_points_replace_needs_no_second_pass(layout, monkeypatch):
    angles = np.linspace(0, 6, 5_000)
    X = np.r_[np.c_[np.cos(angles), np.sin(angles)], [[0.1, 0], [0, 0.2]]]
    index = forced(X, "euclidean", layout)
    monkeypatch.delattr(type(index._planner), "finer")
    assert index.nearest(np.zeros((1, 2)), 2)[1].tolist() == [[5_000, 5_001]]


@pytest.mark.parametrize("layout", GRIDS)
def test_queries_far_outside_the_grid(layout):
    rng = np.random.default_rng(3)
    X, queries = rng.random((3_000, 30)), rng.normal(size=(20, 30)) * 10.0 ** np.arange(-4, 16)[:, np.newaxis]
    found = searched(forced(X, "euclidean", layout), queries, 4)
    np.testing.assert_array_equal(
        ~np.isnan(found), twin.neighbourhoods(twin.distances(X, queries, "euclidean"), 4)
    )


@pytest.mark.parametrize("layout", ["scan", "tree"])
def test_gower_queries_may_have_gaps_where_no_row_has(layout):
    rng = np.random.default_rng(5)
    X = rng.integers(9, size=(900, 4)).astype(float)
    queries = np.where(rng.random((40, 4)) < 0.4, np.nan, X[:40] + np.array([0, 0.3, 0.6, 0]))
    found = searched(forced(X, Metric.parse("gower", 4, 2, {"categorical": [0]}), layout), queries, 6)
    expected = twin.distances(X, queries, "gower", categorical=[0])
    np.testing.assert_array_equal(~np.isnan(found), twin.neighbourhoods(expected, 6))


@pytest.mark.parametrize("count", [129, 160, 1_000, 4_099])
def test_long_lists_are_sorted_however_their_distances_spread(count):
    rng = np.random.default_rng(count)
    lists = [
        2.0 ** rng.integers(-1_074, 1_024, count),
        1 + rng.integers(3, size=count) * 2.0**-52,
        rng.choice([0.0, -0.0, 5e-324, 1, np.inf], count),
        # Each cut parts one distance from all the others, which is as deep as the sort can go.
        np.r_[np.zeros(count - 63), (1 << np.arange(63)).view(np.float64)],
    ]
    every, starts = np.concatenate(lists), np.arange(5) * count
    found = among_measured(np.arange(4), starts, np.arange(4 * count), every, NO_COPIES, 0, np.inf)
    np.testing.assert_array_equal(found.distances, np.sort(lists).ravel())
    np.testing.assert_array_equal(every[found.points], found.distances)
    assert len(set(found.points.tolist())) == 4 * count


@given(seed=st.integers(0, 2**32))
def test_identical_rows_make_one_point(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([0.0, -0.0, 1.0, np.nan, -np.nan], size=(rng.integers(1, 400), rng.integers(1, 6)))
    expected = {}
    for number, row in enumerate(np.nan_to_num(X, nan=9)):
        expected.setdefault(tuple(row), []).append(number)
    starts, rows = Index(X, "gower").points
    assert [part.tolist() for part in np.split(rows, starts[1:-1])] == list(expected.values())


@pytest.mark.parametrize("layout", ["tree", *GRIDS[:1]])
def test_indicators_whose_zeros_are_passed_over(layout):
    rng = np.random.default_rng(4)
    levels = [np.eye(count)[rng.integers(count, size=10_600)] for count in (5, 30)]
    X, queries = np.split(np.hstack([rng.normal(size=(10_600, 2)), *levels]), [10_300])
    queries[:20] = np.median(X, axis=0)
    distances, rows = forced(X, "euclidean", layout).nearest(queries, 3)
    expected = twin.distances(X, queries[::7], "euclidean")
    np.testing.assert_array_equal(rows[::7], np.argsort(expected, kind="stable")[:, :3])
    np.testing.assert_array_equal(distances, forced(X, "euclidean", "scan").nearest(queries, 3)[0])
