import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.learners.neighbors import vote_twin as twin
from voisin import KNeighborsClassifier, KNeighborsRegressor
from voisin.learners.learner import Sample, Split
from voisin.learners.neighbors import voting

ROWS = 60
CANDIDATES = [
    {"n_neighbors": k, "weights": weights, "ties": ties}
    for k in (7, 1, 2)
    for weights, ties in (
        ("uniform", "share"),
        (None, "share"),
        ("distance", "share"),
        ("inverse_square", "all"),
        (lambda d: np.exp(-d), "share"),
    )
]
LEARNERS = [
    KNeighborsClassifier(),
    KNeighborsClassifier(tied_vote=1, class_weight="balanced"),
    KNeighborsRegressor(),
    KNeighborsRegressor(aggregate="median"),
]


def make_splits(kind, X, rng):
    everyone = np.arange(ROWS)
    if kind == "leave-one-out":
        return [Split(everyone, everyone[::4], leave_out=True)]
    if kind == "bootstrap":
        return [Split(rng.integers(0, ROWS, ROWS), everyone[::5]) for _ in range(2)]
    # Folds that are whole regions hold out every stored neighbour of their rows.
    order = np.argsort(X[:, 0]) if kind == "regions" else rng.permutation(ROWS)
    return [Split(np.setdiff1d(order, fold), fold) for fold in np.split(order, 2 if kind == "regions" else 3)]


def assert_sweep_equals_separate_fits(learner, kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (ROWS, 2)) * [1.0, 0.125]
    classes = 3 if isinstance(learner, KNeighborsClassifier) else 0
    sample = Sample(X, rng.integers(0, 3, ROWS) if classes else rng.integers(0, 99, ROWS) / 8, classes)
    splits = make_splits(kind, X, rng)
    swept = learner.sweep(CANDIDATES, sample, splits, bool(classes), lambda _, predictions: predictions)
    for split, predictions in zip(splits, swept, strict=True):
        for position, params in enumerate(CANDIDATES):
            fits = [
                (learner.with_params(params).fit(X[fit.train], sample.y[fit.train]), X[fit.validation])
                for fit in split.fits()
            ]
            expected = np.concatenate([fitted.predict(queries) for fitted, queries in fits])
            np.testing.assert_array_equal(predictions.values[position], expected)
            if classes:
                shares = np.concatenate([fitted.class_proba(queries, 3) for fitted, queries in fits])
                np.testing.assert_array_equal(predictions.proba[position], shares)


@given(
    st.sampled_from(LEARNERS),
    st.sampled_from(["folds", "regions", "bootstrap", "leave-one-out"]),
    st.integers(0, 2**32 - 1),
)
def test_one_graph_equals_separate_fits(learner, kind, seed):
    assert_sweep_equals_separate_fits(learner, kind, seed)


@pytest.mark.parametrize("kind", ["folds", "leave-one-out"])
def test_a_graph_too_large_to_keep_gives_the_same_answers(kind, monkeypatch):
    monkeypatch.setattr(voting, "depth_for", lambda splits, rows, k: k + 1)
    monkeypatch.setattr(voting, "_MOST_STORED", 10)
    assert_sweep_equals_separate_fits(KNeighborsClassifier(), kind, 0)


@pytest.mark.parametrize("ties", ["share", "all"])
def test_ties_that_overlap_are_counted_as_at_each_k_alone(ties):
    X, y = 1 + np.arange(12)[:, np.newaxis] // 2 * 7e-10, np.arange(12) % 3
    X[:2] = 0.5
    swept = KNeighborsClassifier(ties=ties).fit(X, y).predict_by_k([[0]], range(1, 13))
    for k, shares in enumerate(swept.proba, 1):
        np.testing.assert_array_equal(
            shares, KNeighborsClassifier(k, ties=ties).fit(X, y).predict_proba([[0]])
        )
        np.testing.assert_allclose(shares[0], twin.classify(X, y, [0], k, ties=ties)[1])


def test_copies_that_are_left_out_share_an_answer_only_if_their_targets_and_weights_agree():
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(2, size=(40, 1)), rng.integers(2, size=(40, 2)), rng.choice([0.3, 2], 40)
    knn, others = KNeighborsRegressor(3), ~np.eye(40, dtype=bool)
    apart = [knn.fit(X[kept], y[kept], weights[kept]).predict(X[~kept])[0] for kept in others]
    np.testing.assert_array_equal(knn.fit(X, y, weights).predict(None), apart)
