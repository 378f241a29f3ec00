"""What "auto" chooses. Costs are counted, so the choice is the same on every run."""

import numpy as np
import pytest

from tests.learners.neighbors import search_twin as twin
from voisin import parallel
from voisin.jit.host import AVX2
from voisin.learners.neighbors.index import Index
from voisin.learners.neighbors.kernels.integer_scan import Int8Scan, Int16Scan
from voisin.learners.neighbors.kernels.kd_tree import KDTree
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.learners.neighbors.kernels.scan import FloatScan
from voisin.learners.neighbors.kernels.shortlist import UNKNOWN
from voisin.learners.neighbors.planner import Request


def chosen(X, queries, algorithm="auto"):
    with parallel.budget(2):
        return type(Index(X, "euclidean", algorithm)._planner.plan(request(queries)).layout)


def request(X):
    X = X.view()
    X.flags.writeable = False
    return Request(X, 10, UNKNOWN)


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).normal(size=(30_000, 40))


def test_tables_of_one_shape_get_the_layout_that_suits_their_behaviour(noise):
    flat = noise[:, :2] @ noise[:2]
    assert chosen(flat, flat) is KDTree
    assert chosen(noise, noise) in ((Int8Scan, Int16Scan) if AVX2 else (FloatScan,))


def test_a_forced_algorithm_is_obeyed(noise):
    flat = noise[:, :2].copy()
    assert issubclass(chosen(flat, flat, "brute"), FloatScan)
    assert chosen(noise, noise[:5], "kd_tree") is KDTree


def test_single_queries_add_up_to_a_tree(noise):
    X = noise[:, :2].copy()
    planner = Index(X, "euclidean")._planner
    layouts = [type(planner.plan(request(X[:1])).layout) for _ in range(500)]
    assert (layouts[0], layouts[-1]) == (FloatScan, KDTree)


def test_clusters_too_far_apart_for_float32_move_to_float64(noise):
    X = noise[:, :2] + np.arange(len(noise))[:, np.newaxis] % 3 * 1e9
    index = Index(X, "euclidean")
    _, rows = index.nearest(X[:3_000], 5)
    np.testing.assert_array_equal(rows[:9], np.argsort(twin.distances(X, X[:9], "euclidean"))[:, :5])
    trees = [layout for layout in index._planner._kept.values() if isinstance(layout, KDTree)]
    assert trees[-1].points.columns.dtype == np.float64


def test_one_hot_columns_do_not_make_a_tree_as_deep_as_they_are_many():
    index = Index(np.eye(700), "euclidean", "kd_tree")
    assert index.nearest(np.eye(700)[[699]], 2)[1].tolist() == [[699, 0]]
    assert index._planner._kept[KDTree].depth < 12


def test_a_layout_that_lost_its_trial_is_not_kept(noise):
    planner = Index(noise[:3_000], "manhattan")._planner
    planner.plan(request(noise))
    assert any(key[0] is KDTree for key in planner._tried)
    assert list(planner._kept) == [FloatScan]


def test_a_category_of_many_levels_does_not_take_every_cut_of_a_tree(noise):
    X = np.c_[noise[:, :3], np.arange(len(noise)) % 3_000]
    metric = Metric("gower", 1.0, categorical=(3,), spans=(0.2, 0.2, 0.2, 1.0))
    planner = Index(X, metric, "kd_tree")._planner
    assert planner.plan(request(X)).cost < planner.costs.scanning[FloatScan] / 2
