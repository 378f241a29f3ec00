import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import impute, neighbors
from sklearn.utils.estimator_checks import check_estimator

import voisin as vs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind",
    [vs.RadiusNeighborsClassifier, vs.RadiusNeighborsRegressor, vs.KNeighborsTransformer, vs.KNNImputer],
)
def test_passes_the_checks_of_scikit_learn(kind):
    results = check_estimator(kind(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def by_own_spread(distances):
    return np.array([np.exp(-row / (1 + row.sum())) for row in distances] + [None], object)[:-1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weights", ["uniform", "distance", by_own_spread])
@pytest.mark.parametrize("left_out", [False, True])
def test_votes_within_a_radius_equal_scikit_learns(weights, left_out):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 2)).round(1), rng.integers(0, 3, (150, 2))
    queries = None if left_out else np.vstack([rng.normal(size=(40, 2)), X[:3], [[9, 9]]])
    ours, theirs = (
        module.RadiusNeighborsClassifier(0.45, weights=weights, outlier_label="most_frequent").fit(X, y[:, 0])
        for module in (vs, neighbors)
    )
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    ours, theirs = (
        module.RadiusNeighborsRegressor(0.45, weights=weights).fit(X, y / 2) for module in (vs, neighbors)
    )
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))


def test_a_tied_vote_within_a_radius_goes_to_the_nearest_and_a_lone_row_is_named():
    model = vs.RadiusNeighborsClassifier(2).fit([[0], [1]], ["a", "b"])
    assert model.predict([[0.9], [0.1]]).tolist() == ["b", "a"]
    with pytest.raises(vs.VoisinError, match="1 row has no neighbour within the radius: position 1"):
        model.predict([[0], [9]])
    model.set_params(outlier_label="alone").fit([[0], [1]], ["a", "b"])
    assert model.predict([[0], [9]]).tolist() == ["a", "alone"]


@settings(max_examples=25)
@given(seed=st.integers(0, 2**30), k=st.integers(1, 8), weights=st.sampled_from(["uniform", "distance"]))
def test_the_imputer_equals_scikit_learns_where_nothing_ties(seed, k, weights):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(12, 200), 5))
    X[rng.random(X.shape) < rng.choice([0, 0.1, 0.5, 0.9, 1], 5, p=[0.2, 0.3, 0.3, 0.15, 0.05])] = np.nan
    options = {"n_neighbors": k, "weights": weights, "add_indicator": seed % 2 == 0}
    ours, theirs = (module.KNNImputer(**options).fit(X[5:]) for module in (vs, impute))
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_tied_rows_share_a_filled_cell_whatever_their_order():
    X = pd.DataFrame({"a": [0, 1, -1, 5], "b": [-999, 10, 20, 70]})
    imputer = vs.KNNImputer(n_neighbors=1, missing_values=-999).set_output(transform="pandas")
    assert imputer.fit_transform(X).b[0] == imputer.fit_transform(X[::-1]).b[0] == 15
    assert X.b[0] == -999


def test_cells_are_the_same_however_the_neighbours_are_batched(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((1_500, 6)) < 0.3, np.nan, rng.integers(3, size=(1_500, 6)))
    whole = vs.KNNImputer().fit_transform(X)
    monkeypatch.setattr("voisin.learners.neighbors.imputer._MOST_HELD", 1)
    np.testing.assert_array_equal(vs.KNNImputer().fit_transform(X), whole)
