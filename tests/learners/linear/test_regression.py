import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import voisin as vs
from tests.learners.linear import twin
from voisin.learners.linear.least_squares import Reduction

# R 4.2: summary(lm(Fare ~ Age + SibSp + Sex)) on the passengers with an age.
LM = [
    [24.5341391556929, 5.48874393860185, 4.46990047816705, 9.10667550422856e-06],
    [0.603372059018838, 0.138638699784564, 4.3521185639828, 1.54630944185899e-05],
    [9.69773088834083, 2.16833366316063, 4.47243477934347, 9.00231282277718e-06],
    [-20.0650528632272, 3.99714127179037, -5.01985081308868, 6.54500416012869e-07],
]


@pytest.mark.parametrize("scale", ["none", "range", "standard"])
def test_the_summary_is_that_of_r_whatever_the_scaling(passengers, scale):
    table = passengers[["Fare", "Age", "SibSp", "Sex"]]
    model = vs.study(table, "Fare", model="linear", test_size=0, scale=scale).model
    summary = model.learner.summary()
    assert summary.terms == ["(Intercept)", "Age", "SibSp", "Sex=male"]
    found = np.column_stack([summary.estimates, summary.std_errors, summary.t_values, summary.p_values])
    np.testing.assert_allclose(found, LM, rtol=1e-11)
    overall = [summary.r_squared, summary.sigma, summary.f]
    np.testing.assert_allclose(overall, [0.0732846526366801, 51.0504786680894, 18.7156007577674], rtol=1e-12)
    assert (summary.df_model, summary.df_residual) == (3, 710)
    assert "24.534 + 0.60337 × Age + 9.6977 × SibSp − 20.065 × [Sex=male]" in " ".join(summary.text().split())


@pytest.mark.parametrize("intercept", [True, False])
def test_the_weighted_summary_follows_the_textbook(intercept):
    from scipy import stats

    X, y = load_diabetes(return_X_y=True)
    X, w = X[:, :3] + 1, np.arange(len(y)) % 4
    summary = vs.LinearRegression(fit_intercept=intercept).fit(X, y, w).summary(level=0.9)
    A = np.column_stack([np.ones(len(X))] * intercept + [X])
    inverse, df = np.linalg.inv(A.T * w @ A), np.count_nonzero(w) - A.shape[1]
    beta = inverse @ (A.T * w) @ y
    rss, tss = w @ (y - A @ beta) ** 2, w @ (y - intercept * np.average(y, weights=w)) ** 2
    errors, f = np.sqrt(inverse.diagonal() * rss / df), (tss - rss) / 3 / (rss / df)
    np.testing.assert_allclose(summary.intervals.T, stats.t.interval(0.9, df, beta, errors), rtol=1e-8)
    assert summary.adjusted_r_squared == pytest.approx(1 - rss / df / (tss / (df + 3)))
    assert (summary.f, summary.f_p_value) == pytest.approx((f, stats.f.sf(f, 3, df)), rel=1e-6, abs=0)


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_columns_of_any_scale_give_the_exact_coefficients(seed, intercept, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 3))
    y, weights = (
        X @ [1, -2, 3] + 0.1 * rng.normal(size=12),
        rng.integers(1, 4, 12) * 1.0 if weighted else None,
    )
    X = (X + np.array([1.7e9 * intercept, 0, 0])) * 10.0 ** rng.integers(-200, 200, 3)
    fitted = vs.LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    exact = twin.least_squares(X, y, weights, intercept)
    np.testing.assert_allclose([fitted.intercept_] * intercept + [*fitted.coef_], exact, rtol=1e-12)
    assert np.isfinite(fitted.summary().t_values).all()


def test_collinear_columns_are_named_and_change_nothing():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    plain = X[["age", "bmi", "bp"]]
    wide = plain.assign(same=0.3, both=X.age - 3 * X.bmi)[["age", "same", "bmi", "both", "bp"]]
    with pytest.warns(vs.VoisinWarning, match="same, both"):
        fitted = vs.LinearRegression().fit(wide, y)
    summary, expected = fitted.summary(), vs.LinearRegression().fit(plain, y).summary()
    assert (summary.collinear, fitted.rank_) == (["same", "both"], 3)
    np.testing.assert_allclose(summary.std_errors[[0, 1, 3, 5]], expected.std_errors)
    np.testing.assert_allclose(fitted.coef_[[0, 2, 4]], expected.estimates[1:])
    assert summary.to_dict()["coefficients"][2]["estimate"] is None


@pytest.mark.filterwarnings("ignore:The column")
@pytest.mark.parametrize(("rows", "collinear"), [(30, "share"), (4, "auto")])
def test_shared_effects_are_the_smallest_on_standardised_columns(rows, collinear):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 7)) * 10.0 ** np.arange(7), rng.normal(size=rows)
    fitted = vs.LinearRegression(collinear=collinear).fit(np.column_stack([X, np.full(rows, 0.1)]), y)
    smallest = np.linalg.pinv((X - X.mean(axis=0)) / X.std(axis=0), 1e-9) @ y
    np.testing.assert_allclose(fitted.coef_, [*(smallest / X.std(axis=0)), 0])


@pytest.mark.filterwarnings("ignore:.*combinations? of earlier")
def test_a_shared_equation_fits_as_well_as_the_table_says():
    years, instants = np.arange(1990.0, 2021), 1.7e12 + np.random.default_rng(0).random(31)
    powers = np.column_stack([*(years**power for power in range(1, 7)), 2 * years])
    for X in (powers, np.column_stack([instants, instants / 1000])):
        fitted = vs.LinearRegression(collinear="share").fit(X, np.sin(years / 4))
        assert fitted.score(X, np.sin(years / 4)) == pytest.approx(fitted.summary().r_squared, abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*never come together")
def test_the_order_of_collinear_columns_changes_no_prediction_of_a_study(passengers, tmp_path):
    table = passengers[["Age", "SibSp", "Fare"]].assign(Months=12 * passengers.Age)
    first, second, as_r = (
        vs.study(one, "Fare", model="linear", cv=2, param=param)
        for one, param in [(table, None), (table.iloc[:, ::-1], None), (table, "collinear=drop")]
    )
    vs.save(second.model, tmp_path / "m.voisin")
    broken, loaded = table.assign(Months=100), vs.load(tmp_path / "m.voisin")
    np.testing.assert_allclose(first.model.predict(broken), loaded.predict(broken))
    np.testing.assert_allclose(first.model.predict(table), as_r.model.predict(table))
    assert "Months is a combination of earlier columns, and shares" in str(first.notices)
    assert "Months is constant, or" in str(as_r.notices)
    ours, theirs = (study.model.learner.summary() for study in (first, as_r))
    assert ours.to_dict() == theirs.to_dict() and ours.collinear == ["Months"]
    assert "shares the effect" in ours.text() and "shares" not in theirs.text()


@given(st.integers(0, 10**6))
def test_the_columns_that_are_kept_have_their_exact_coefficients(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-9, 9, (40, 9)) * 1.0, rng.normal(size=40)
    copies = np.sort(rng.choice(np.arange(1, 9), 4, replace=False))
    for column in copies:
        X[:, column] = X[:, :column] @ rng.integers(-1, 2, column)
    with pytest.warns(vs.VoisinWarning):
        fitted = vs.LinearRegression().fit(X, y)
    assert fitted.collinear_.tolist() == copies.tolist()
    exact = twin.least_squares(np.delete(X, copies, axis=1), y)
    np.testing.assert_allclose([fitted.intercept_, *np.delete(fitted.coef_, copies)], exact, atol=1e-13)


def test_an_exact_fit_has_no_f_and_so_no_infinity_in_json():
    figures = vs.LinearRegression().fit([[1], [2], [4]], [2, 4, 8]).summary().to_dict()
    assert (figures["r_squared"], figures["f"], figures["f_p_value"]) == (1, None, None)


def test_a_rounded_copy_of_a_date_is_collinear():
    seconds = 1.7e9 + np.arange(5.0)
    with pytest.warns(vs.VoisinWarning, match="x2"):
        fitted = vs.LinearRegression().fit(np.column_stack([seconds, seconds / 3600]), [0, 1, 2.5, 3, 4])
    assert fitted.coef_ == pytest.approx([1, 0])


@pytest.mark.filterwarnings("ignore::voisin.notices.VoisinWarning")
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_with_too_few_rows_the_statistics_are_undefined(rows):
    X, y = np.random.default_rng(0).normal(size=(rows, 8)), np.arange(rows) + 1.0
    fitted = vs.LinearRegression().fit(X, y)
    np.testing.assert_allclose(fitted.predict(X), y)
    assert (fitted.summary().sigma, fitted.summary().f_p_value) == (None, None)
    assert "undefined" in fitted.summary().text()


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
def test_matches_scikit_learn_on_several_targets(options):
    X, y = load_diabetes(return_X_y=True)
    Y, weights = np.column_stack([y, np.sqrt(y) - 9 * X[:, 0]]), 1 + np.arange(len(y)) % 3
    ours, theirs = (
        kind(**options).fit(X, Y, weights) for kind in (vs.LinearRegression, linear_model.LinearRegression)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.singular_, getattr(theirs, "singular_", ours.singular_))


def test_uneven_and_empty_shards_merge_into_the_fit_of_all_the_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(30_000, 3)) + np.array([1.7e9, 0, 5]), rng.integers(0, 3, 30_000) * 1.0
    y = (X - X[0]) @ [1, 2, 3] + rng.normal(size=len(X))
    shards = [slice(0, 0), slice(0, 2), slice(2, 20_000), slice(20_000, None)]
    merged = Reduction.merge([Reduction.of(X[s], y[s, np.newaxis], weights[s]) for s in shards])
    parts, whole = vs.LinearRegression().fit_reduction(merged), vs.LinearRegression().fit(X, y, weights)
    np.testing.assert_allclose(parts.summary().intervals, whole.summary().intervals, rtol=1e-12)
    assert whole.coef_ == pytest.approx([1, 2, 3], abs=0.05)


def test_a_line_through_the_origin():
    lines = vs.LinearRegression(fit_intercept=False).compare_line([1, 2, 4], [2, 4, 8], slope=1.5)
    assert (lines.errors.tolist(), lines.mse, lines.best_mse) == ([0.5, 1, 2], 1.75, 0)
    assert lines.best_line.slopes == pytest.approx([2])
    (chart,) = lines.charts().values()
    assert [m["y2"] - m["y"] for m in chart.numbers() if m["layer"] == "segments"] == [0.5, 1, 2]


def test_a_line_keeps_the_names_of_the_columns(passengers):
    lines = vs.LinearRegression().compare_line(passengers.Age, passengers.Fare, 0.5, intercept=10)
    assert "your Fare = 10 + 0.5 × Age" in " ".join(lines.text().split())
    plane = vs.LinearRegression().compare_line(passengers[["Age", "SibSp"]], passengers.Fare, [0.5, 0], 10)
    assert plane.mse == lines.mse > lines.best_mse > plane.best_mse


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda X, y: vs.LinearRegression().compare_line(X, y, [1, 2]), "X has 1, and slope has 2"),
        (lambda X, y: vs.LinearRegression().compare_line(X, y, "1,5"), "slope is '1,5'"),
        (lambda X, y: vs.LinearRegression(learning_rate=0.1).fit(X, y), "Add solver=descent"),
        (lambda X, y: vs.LinearRegression(solver="decent").fit(X, y), 'Did you mean "descent"'),
        (lambda X, y: vs.LinearRegression(fit_intercept="no").fit(X, y), "True or False"),
        (lambda X, y: vs.LinearRegression(positive=True).fit(X, y).summary(), "positive=False"),
        (lambda X, y: vs.LinearRegression().fit(X, y).summary(level=95), "below 1"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(vs.VoisinError, match=message):
        mistake(pd.DataFrame({"x": [1, 2, 4]}), [2, 4, 8])
