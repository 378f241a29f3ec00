from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, hinge_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

from voisin import (
    GradientDescentRegressor,
    KNeighborsClassifier,
    KNeighborsRegressor,
    LogisticRegression,
    RandomForestRegressor,
    SweepSearchCV,
    VoisinWarning,
)
from voisin.tuning import search_cv
from voisin.tuning import search_cv as split_data

# A sweep that breaks says so in this warning.
pytestmark = pytest.mark.filterwarnings("error:The sweep failed")

RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, (48, 3)).astype(float)
NUMBERS = X.sum(axis=1) + RNG.integers(0, 3, 48)
LABELS = np.where(NUMBERS > 5, "yes", "no")
K = {"n_neighbors": [1, 2, 6]}
PIPELINE = Pipeline([("fill", SimpleImputer()), ("scale", MinMaxScaler()), ("knn", KNeighborsClassifier())])


class Doubling(KNeighborsRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


def assert_same_results(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert list(map(str, ours.cv_results_[key])) == list(map(str, expected))
        elif not key.endswith("_time"):
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-12, err_msg=key)
    assert {name for name in vars(theirs) if not name.startswith("_")} <= set(vars(ours))
    assert (ours.best_index_, ours.n_splits_) == (theirs.best_index_, theirs.n_splits_)


@pytest.mark.parametrize(
    ("estimator", "grid", "y", "options"),
    [
        (KNeighborsClassifier(), K | {"tied_vote": ["no", "yes"], "p": [1, 2]}, LABELS, {}),
        (KNeighborsClassifier(), [K, {"weights": ["distance"]}], LABELS, {"return_train_score": True}),
        (KNeighborsClassifier(class_weight={"no": 3}), K, LABELS, {"scoring": "roc_auc"}),
        (KNeighborsClassifier(), K, LABELS, {"cv": LeaveOneOut()}),
        (
            KNeighborsClassifier(),
            K,
            LABELS,
            {"scoring": {"f": make_scorer(f1_score, pos_label="no"), "b": "balanced_accuracy"}, "refit": "f"},
        ),
        (KNeighborsRegressor(), K, NUMBERS, {"refit": lambda results: 1}),
        (KNeighborsRegressor(), K, pd.Series(NUMBERS), {"scoring": make_scorer(lambda y, p: (y - p).std())}),
        (
            Pipeline(
                [("centre", FunctionTransformer(lambda X: X - X.mean())), ("knn", KNeighborsRegressor())]
            ),
            {"knn__n_neighbors": [1, 4]},
            NUMBERS,
            {"return_train_score": True},
        ),
        (
            KNeighborsRegressor(),
            K,
            NUMBERS,
            {"scoring": ["neg_mean_squared_error", "neg_max_error"], "refit": "neg_max_error"},
        ),
        (
            PIPELINE,
            {"knn__n_neighbors": [1, 4], "scale": ["passthrough", StandardScaler()]},
            LABELS,
            {"return_train_score": True},
        ),
    ],
)
def test_a_sweep_gives_the_results_of_grid_search(estimator, grid, y, options, monkeypatch):
    table, options = pd.DataFrame(X, columns=list("abc")), {"cv": 3} | options
    theirs = GridSearchCV(estimator, grid, **options).fit(table, y)
    monkeypatch.setattr(GridSearchCV, "fit", None)
    ours = SweepSearchCV(estimator, grid, **options).fit(table, y)
    assert_same_results(ours, theirs)
    assert (ours.predict(table) == theirs.predict(table)).all()
    assert ours.score(table, y) == theirs.score(table, y)


@pytest.mark.filterwarnings(
    "ignore:One or more of the", "ignore:Scoring failed", "ignore::sklearn.exceptions.FitFailedWarning"
)
@pytest.mark.parametrize(
    ("estimator", "grid", "options", "fit"),
    [
        (Doubling(), K, {}, {}),
        (RandomForestRegressor(3, random_state=np.random.RandomState(0)), {"max_depth": [1, 2]}, {}, {}),
        (
            Pipeline([("scale", StandardScaler()), ("knn", KNeighborsRegressor())]),
            {"scale__with_mean": [True, "no"]},
            {},
            {},
        ),
        (Ridge(), {"alpha": [0.1, 9]}, {}, {}),
        (KNeighborsRegressor(), {"n_neighbors": [3, 99]}, {}, {}),
        (KNeighborsRegressor(), {"n_neighbors": [3, 99]}, {"error_score": -9}, {}),
        (KNeighborsRegressor(), K, {"scoring": lambda fitted, X, y: fitted.n_neighbors}, {}),
        (KNeighborsRegressor(), K, {}, {"sample_weight": X[:, 0] + 1}),
        (KNeighborsRegressor(), K, {"cv": GroupKFold(3)}, {"groups": X[:, 1]}),
    ],
)
def test_anything_that_grid_search_takes_works(estimator, grid, options, fit):
    assert_same_results(
        *(kind(estimator, grid, **options).fit(X, NUMBERS, **fit) for kind in (SweepSearchCV, GridSearchCV))
    )


def both(estimator, grid, y, fit=None, **options):
    return (kind(estimator, grid, **options).fit(X, y, **fit or {}) for kind in (SweepSearchCV, GridSearchCV))


@pytest.mark.parametrize("method", ["decision_function", ("decision_function", "predict_proba")])
def test_a_scorer_gets_the_decision_function_that_it_asks_for(method):
    scoring = make_scorer(hinge_loss, response_method=method)
    assert_same_results(*both(LogisticRegression(), {"C": [0.1, 1]}, LABELS, scoring=scoring))


def test_routed_metadata_reaches_a_scorer():
    with config_context(enable_metadata_routing=True):
        scoring = make_scorer(lambda y, p, groups=(): len(groups)).set_score_request(groups=True)
        options = {"fit": {"groups": X[:, 1]}, "cv": GroupKFold(3), "scoring": scoring}
        assert_same_results(*both(KNeighborsRegressor(), K, NUMBERS, **options))


def test_numpys_seed_repeats_a_search_on_any_number_of_threads():
    def scores(jobs):
        np.random.seed(0)  # noqa: NPY002
        search = SweepSearchCV(RandomForestRegressor(3), {"max_depth": [1, 2, 3]}, n_jobs=jobs)
        return search.fit(X, NUMBERS).cv_results_["mean_test_score"].tolist()

    assert scores(1) == scores(4)


@pytest.mark.parametrize(
    ("grid", "options", "error"),
    [
        ([], {}, ValueError),
        (K, {"refit": lambda results: -1}, IndexError),
        (K, {"scoring": ["r2", "r2"], "refit": False}, ValueError),
        (K, {"scoring": "r3"}, ValueError),
    ],
)
def test_what_grid_search_refuses_is_refused(grid, options, error):
    with pytest.raises(error):
        SweepSearchCV(KNeighborsRegressor(), grid, **options).fit(X, NUMBERS)


@pytest.mark.parametrize("error_score", [np.nan, "raise"])
def test_a_broken_sweep_is_reported(monkeypatch, error_score):
    def broken(*_):
        raise ValueError("shapes differ")

    monkeypatch.setattr(search_cv, "tune", broken)
    with pytest.warns(VoisinWarning, match="ValueError: shapes differ"):
        assert_same_results(*both(KNeighborsRegressor(), K, NUMBERS, error_score=error_score))


def test_several_targets_are_no_fault():
    assert_same_results(*both(KNeighborsRegressor(), K, np.column_stack([NUMBERS, X[:, 0]])))


def test_without_scikit_learns_private_indexing_the_results_are_the_same(monkeypatch):
    monkeypatch.setattr(split_data, "utils", SimpleNamespace())
    assert_same_results(*both(PIPELINE, {"knn__n_neighbors": [1, 4]}, pd.Series(LABELS)))


def test_without_scikit_learns_private_check_grid_search_takes_over(monkeypatch):
    fitted = []
    monkeypatch.setattr(SweepSearchCV, "_validate_params", property(), raising=False)
    monkeypatch.setattr(GridSearchCV, "fit", lambda self, *_: fitted.append(self))
    assert [SweepSearchCV(KNeighborsRegressor(), K).fit(X, NUMBERS)] == fitted


def test_callbacks_are_found_under_any_private_name(monkeypatch):
    fitted, search = [], SweepSearchCV(KNeighborsRegressor(), K)
    before = set(vars(search))
    search.set_callbacks(ScoringMonitor(scoring="r2"))
    for name in set(vars(search)) - before:
        vars(search)[f"{name}_renamed"] = vars(search).pop(name)
    monkeypatch.setattr(GridSearchCV, "fit", lambda self, *_: fitted.append(self))
    assert [search.fit(X, NUMBERS)] == fitted


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(
    ("estimator", "grid", "y", "options"),
    [
        (
            RandomForestRegressor(3, bootstrap=False, random_state=0),
            {"oob_score": [True, False]},
            NUMBERS,
            {},
        ),
        (LogisticRegression(), {"C": [1, 2]}, np.arange(48) < 9, {}),
        (KNeighborsClassifier(), K, np.r_[2, np.arange(47) % 2], {"scoring": "neg_log_loss"}),
    ],
)
def test_a_fit_or_score_that_fails_alone_is_not_scored_by_a_sweep(estimator, grid, y, options):
    ours, theirs = (
        kind(estimator, grid, cv=KFold(3), **options).fit(X, y) for kind in (SweepSearchCV, GridSearchCV)
    )
    assert np.isnan(ours.cv_results_["mean_test_score"][0])
    assert_same_results(ours, theirs)


@pytest.mark.parametrize(
    ("estimator", "grid", "y"),
    [
        (LogisticRegression(max_iter=1), {"C": [1, 2]}, LABELS),
        (GradientDescentRegressor(1e-7), {"max_iter": [None, 2]}, NUMBERS),
    ],
)
def test_a_sweep_warns_of_fits_that_do_not_converge(estimator, grid, y):
    with pytest.warns(ConvergenceWarning):
        SweepSearchCV(estimator, grid, cv=2, refit=False).fit(X, y)
