from dataclasses import dataclass

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from voisin import KNeighborsClassifier, KNeighborsRegressor, VoisinError


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [KNeighborsClassifier(), KNeighborsRegressor()])
def test_passes_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("ours", "theirs", "load", "scoring"),
    [
        (KNeighborsClassifier, neighbors.KNeighborsClassifier, load_wine, "neg_brier_score"),
        (KNeighborsRegressor, neighbors.KNeighborsRegressor, load_diabetes, "r2"),
    ],
)
def test_matches_scikit_learn_in_a_pipeline_when_nothing_ties(ours, theirs, load, scoring, weights):
    X, y = load(return_X_y=True)
    scores = [
        cross_val_score(make_pipeline(StandardScaler(), knn(7, weights=weights)), X, y, scoring=scoring)
        for knn in (ours, theirs)
    ]
    np.testing.assert_allclose(*scores)


def test_several_targets_at_once():
    X, y = load_diabetes(return_X_y=True)
    both = np.column_stack([y, -2 * y])
    expected = neighbors.KNeighborsRegressor().fit(X[50:], both[50:]).predict(X[:50])
    np.testing.assert_allclose(KNeighborsRegressor().fit(X[50:], both[50:]).predict(X[:50]), expected)


def test_weights_may_be_an_object_that_has_no_hash():
    @dataclass
    class Decay:
        rate: float

        def __call__(self, distances):
            return np.exp(-self.rate * distances)

    X, y = load_diabetes(return_X_y=True)
    expected = neighbors.KNeighborsRegressor(weights=Decay(9)).fit(X[50:], y[50:]).predict(X[:50])
    ours = KNeighborsRegressor(weights=Decay(9)).fit(X[50:], y[50:])
    np.testing.assert_allclose(ours.predict(X[:50]), expected)


@pytest.mark.parametrize("name", ["weights", "ties"])
def test_a_list_in_place_of_a_choice_is_refused_by_name(name):
    with pytest.raises(VoisinError, match=name):
        KNeighborsRegressor(1, **{name: [1, 2]}).fit([[0], [1]], [0, 1])


def test_balanced_class_weights_even_out_the_classes():
    knn = KNeighborsClassifier(4, class_weight="balanced").fit([[0], [1], [2], [3]], ["a", "a", "a", "b"])
    assert knn.predict_proba([[0]])[0] == pytest.approx([0.5, 0.5])


def test_without_queries_each_row_is_predicted_from_the_others():
    X, y = load_diabetes(return_X_y=True)
    expected = neighbors.KNeighborsRegressor().fit(X, y).predict(None)
    np.testing.assert_allclose(KNeighborsRegressor().fit(X, y).predict(None), expected)
    knn = KNeighborsClassifier(1).fit([[0], [0], [1], [5]], list("abab"), sample_weight=[1, 1, 0, 1])
    assert knn.predict(None)[:2].tolist() == ["b", "a"]


def test_threads_that_leave_rows_out_do_not_disturb_each_other():
    rng = np.random.default_rng(0)
    X, y = rng.integers(30, size=(6_000, 2)), rng.normal(size=6_000)
    one, several = (KNeighborsRegressor(20, n_jobs=jobs).fit(X, y).predict(None) for jobs in (1, 4))
    np.testing.assert_array_equal(one, several)
    assert one[0] == KNeighborsRegressor(20).fit(X[1:], y[1:]).predict(X[:1])[0]


@pytest.mark.parametrize("knn", [KNeighborsClassifier(1), KNeighborsRegressor(1)])
def test_a_fit_that_fails_leaves_no_mix_of_old_and_new_rows(knn):
    knn.fit([[0], [1]], [0, 1])
    with pytest.raises(VoisinError, match="500 rows"):
        knn.fit(np.arange(500)[:, np.newaxis], [0, 1])
    with pytest.raises(NotFittedError):
        knn.predict([[499]])


def test_the_order_of_the_columns_does_not_decide_between_rows_of_one_direction():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.integers(1, 9, (100, 5)), 4, axis=0) * rng.integers(1, 9, (400, 1)) / 10
    y, order = rng.integers(2, size=400), [3, 1, 4, 0, 2]
    knn = KNeighborsClassifier(2, metric="cosine")
    expected = knn.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(knn.fit(X[:, order], y).predict_proba(X[:, order]), expected)
