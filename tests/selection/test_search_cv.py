import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from voisin import KNeighborsClassifier, KNeighborsRegressor, SweepSearchCV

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


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "grid", "options", "fit"),
    [
        (Doubling(), K, {}, {}),
        (Ridge(), {"alpha": [0.1, 9]}, {}, {}),
        (KNeighborsRegressor(), {"n_neighbors": [3, 99]}, {}, {}),
        (KNeighborsRegressor(), K, {"scoring": lambda fitted, X, y: fitted.n_neighbors}, {}),
        (KNeighborsRegressor(), K, {}, {"sample_weight": X[:, 0] + 1}),
        (KNeighborsRegressor(), K, {"cv": GroupKFold(3)}, {"groups": X[:, 1]}),
    ],
)
def test_anything_that_grid_search_takes_works(estimator, grid, options, fit):
    assert_same_results(
        *(kind(estimator, grid, **options).fit(X, NUMBERS, **fit) for kind in (SweepSearchCV, GridSearchCV))
    )
