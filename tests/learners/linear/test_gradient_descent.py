import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes

import voisin as vs
from tests.learners.linear import twin
from voisin.study.grids import family_grids
from voisin.study.options import Options

Descent = vs.GradientDescentRegressor
THOUSANDS = [[1000], [2000], [4000]], [2, 4, 8]


def test_one_step_by_hand():
    fitted = Descent(0.01, max_iter=1, initial=1, fit_intercept=False, scale=False).fit([[4]], [8])
    trace = fitted.trace_
    step = [trace.prediction, trace.error, trace.gradient[0], trace.update[0], fitted.coef_]
    assert np.ravel(step).tolist() == [4, 4, -32, 0.32, 1.32]
    assert trace.cost == pytest.approx([16, 2.72**2])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_large_values_need_no_tuning(fit_intercept):
    assert Descent(fit_intercept=fit_intercept).fit(*THOUSANDS).coef_ == pytest.approx([0.002], rel=1e-10)


@pytest.mark.parametrize("batch_size", [None, 1, 2])
@pytest.mark.parametrize(("rate", "scale"), [(0.01, False), (3, True), (1e300, True)])
def test_divergence_is_an_error_that_gives_a_safe_rate(rate, scale, batch_size):
    options = {"batch_size": batch_size, "scale": scale, "fit_intercept": False}
    with pytest.raises(vs.VoisinError, match="diverges") as error:
        Descent(rate, **options).fit(*THOUSANDS)
    safe = float(re.search(r"safe rate is (\S+),", str(error.value))[1])
    assert Descent(safe, **options).fit(*THOUSANDS).coef_ == pytest.approx([0.002], rel=1e-3)


def test_a_descent_that_diverges_can_be_traced():
    estimator = Descent(0.1, 3, initial=1, fit_intercept=False, scale=False)
    trace = estimator.trace([[4]], [8])
    assert trace.path[:, 1] == pytest.approx([1, 4.2, -2.84, 12.648])
    assert trace.diverged and "diverges" in str(trace) and not hasattr(estimator, "coef_")
    assert str(trace.charts()["Path of the descent"].x.title) == "Coefficient of x1"
    assert not estimator.set_params(learning_rate=trace.safe_rate).trace([[4]], [8]).diverged
    swinging = estimator.set_params(learning_rate=0.0625, max_iter=None).trace([[4]], [8])
    assert swinging.path[:4, 1].tolist() == [1, 3, 1, 3] and swinging.step[-1] == 100


@pytest.mark.parametrize("batch_size", [None, 1, 2])
def test_a_trace_that_diverges_stops_before_it_overflows(batch_size):
    X, y = THOUSANDS
    trace = Descent(0.01, 10**6, batch_size, [0, 0], scale=False).trace(X, y)
    path = twin.descend(X, np.array(y), np.zeros(2), 0.01, batch_size or 3, len(trace.step))[0]
    np.testing.assert_allclose(trace.path, path[: len(trace.path)], rtol=1e-9)
    assert 1e30 < trace.cost[-1] < np.inf and len(trace.charts()) == 2
    with pytest.raises(vs.VoisinError, match="diverges"):
        Descent(1e300, batch_size=batch_size).trace(X, y)


@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(1, 4))
def test_every_step_is_the_one_worked_by_hand(seed, batch, passes):
    rng = np.random.default_rng(seed)
    X, y, start = rng.uniform(-1, 2, (7, 2)), rng.normal(size=7), rng.normal(size=3)
    trace = Descent(0.05, passes, batch, start, scale=False).fit(X, y).trace_
    path, gradients, errors = twin.descend(X.tolist(), y, start, 0.05, batch, passes)
    for found, expected in [(trace.path, path), (trace.gradient, gradients), (trace.error, errors)]:
        np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(trace.cost, [np.mean((y - line[0] - X @ line[1:]) ** 2) for line in path])


@pytest.mark.filterwarnings("ignore:The column")
@pytest.mark.parametrize(("batch_size", "near"), [(None, 1e-6), (32, 0.05), (1, 0.05)])
@pytest.mark.parametrize("awkward", [False, True])
def test_the_default_reaches_least_squares(batch_size, near, awkward):
    X, y = load_diabetes(return_X_y=True)
    X, y, weights = X[np.argsort(y), :4], np.sort(y), None
    if awkward:
        y = y + 1e6
        twins = X[:, 0] + 1e-5 * np.cos(np.arange(len(X)))
        X, weights = np.column_stack([X * [1, 1e9, 1e-9, 1] + [0, 0, 0, 1e3], twins, 2 * twins]), 1 + y % 3
    fitted = Descent(batch_size=batch_size).fit(X, y, weights)
    assert fitted.converged_
    np.testing.assert_allclose(
        fitted.predict(X), vs.LinearRegression().fit(X, y, weights).predict(X), atol=near
    )


def test_the_start_is_in_the_units_of_the_columns():
    np.testing.assert_allclose(Descent(initial=[3, 0.5]).fit(*THOUSANDS).trace_.path[0], [3, 0.5])


def test_a_long_trace_stays_short_and_ends_on_the_answer():
    fitted = Descent(1e-9, max_iter=1_000_000, scale=False).fit(*THOUSANDS)
    trace = fitted.trace_
    assert len(trace.step) < 300
    assert trace.step[[0, 99, -1]].tolist() == [1, 100, 1_000_000]
    assert trace.path[-1].tolist() == [fitted.intercept_, *fitted.coef_]
    np.testing.assert_allclose(trace.point[-2] + trace.update[-1], trace.point[-1])
    assert list(trace.charts()) == ["Cost by step", "Path of the descent"]


def test_stopping_short_is_announced_unless_asked_for(recwarn):
    Descent(1e-9, max_iter=5).fit(*THOUSANDS)
    assert not recwarn.list
    with pytest.warns(vs.VoisinWarning, match="has not reached"):
        Descent(1e-9).fit(*THOUSANDS)


def test_a_study_sweeps_the_passes(passengers):
    options = {"model": "linear", "columns": ["Age", "SibSp", "Sex"]}
    descended, solved = (vs.study(passengers, "Fare", param=p, **options) for p in ("solver=descent", None))
    assert [row["max_iter"] for row in descended.scores] == [1, 3, 10, 30, 100, 300, 1000]
    assert descended.scores[-1]["rmse"] == pytest.approx(solved.scores[0]["rmse"])
    assert "Cost by step" in descended.charts()


@pytest.mark.parametrize(
    "wrong",
    [{"learning_rate": -1}, {"max_iter": 0.5}, {"batch_size": 0}, {"initial": [1, 2, 3]}, {"scale": "no"}],
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(vs.VoisinError, match=f"^{next(iter(wrong))} is"):
        Descent(**wrong).fit(*THOUSANDS)


@pytest.mark.parametrize("model", ["linear", "linear,knn"])
def test_a_study_told_not_to_scale_takes_the_step_worked_by_hand(model):
    param = {"solver": "descent", "learning_rate": 0.01, "initial": 1, "max_iter": 1, "fit_intercept": False}
    options = Options(model=model, scale="none", param=param)
    linear = family_grids(options, "regression")[0]
    assert linear.learner.with_params(param).fit([[1], [2], [4]], [2, 4, 8]).coef_ == pytest.approx([1.14])


@pytest.mark.parametrize(("scale", "x"), [("none", [1, 2, 4]), ("range", [0, 1 / 3, 1])])
def test_a_study_descends_on_the_columns_as_they_are_prepared(scale, x):
    param = {"solver": "descent", "learning_rate": 0.01, "initial": 1, "max_iter": 1, "fit_intercept": False}
    table, x = {"x": [1, 2, 4], "y": [2.0, 4.0, 8.0]}, np.array(x)
    options = {"task": "regression", "test_size": 0, "cv": "loo"}
    study = vs.study(table, "y", model="linear", scale=scale, param=param, **options)
    assert study.model.learner.coef_ == pytest.approx([1 + 0.02 * np.mean(x * (table["y"] - x))])


@pytest.mark.parametrize(("scale", "said"), [(None, "standardised"), ("none", "not scaled")])
def test_a_study_says_whether_its_descent_scaled_the_columns(scale, said):
    table = {"x": np.sin(np.arange(30.0)), "y": np.sqrt(np.arange(30.0))}
    study = vs.study(table, "y", model="linear", scale=scale, param="solver=descent", cv=2)
    assert str(study.columns[0].steps[-1]) == said
