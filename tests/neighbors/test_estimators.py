import numpy as np
import pytest
from sklearn import neighbors
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from voisin import KNeighborsClassifier, KNeighborsRegressor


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


def test_balanced_class_weights_even_out_the_classes():
    knn = KNeighborsClassifier(4, class_weight="balanced").fit([[0], [1], [2], [3]], ["a", "a", "a", "b"])
    assert knn.predict_proba([[0]])[0] == pytest.approx([0.5, 0.5])


def test_without_queries_each_row_is_predicted_from_the_others():
    X, y = load_diabetes(return_X_y=True)
    expected = neighbors.KNeighborsRegressor().fit(X, y).predict(None)
    np.testing.assert_allclose(KNeighborsRegressor().fit(X, y).predict(None), expected)
    knn = KNeighborsClassifier(1).fit([[0], [0], [1], [5]], list("abab"), sample_weight=[1, 1, 0, 1])
    assert knn.predict(None)[:2].tolist() == ["b", "a"]
