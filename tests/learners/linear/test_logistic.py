import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import linear_model
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import voisin as vs
from tests.learners.linear import twin

pytestmark = pytest.mark.filterwarnings("error")


def reference(**options):
    if "C" in options and hasattr(linear_model.LogisticRegression(), "alpha"):
        options["alpha"] = 1 / options.pop("C")
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"C": 0.01}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 3}}],
)
def test_matches_scikit_learn_on_unscaled_columns(classes, options):
    X, y = load_wine(return_X_y=True)
    y, weights = y % classes, np.arange(len(y)) % 3
    ours, theirs = (
        model.fit(X, y, weights) for model in (vs.LogisticRegression(**options), reference(**options))
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)
    expected = [twin.probabilities(x, ours.coef_, ours.intercept_) for x in X]
    np.testing.assert_allclose(ours.predict_proba(X), expected)


def test_a_large_fit_with_a_rare_class_reaches_the_same_optimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = rng.random(len(X)) < special.expit(X[:, 0] - 7)
    np.testing.assert_allclose(
        vs.LogisticRegression().fit(X, y).coef_, reference().fit(X, y).coef_, atol=1e-3
    )


def test_a_huge_column_with_an_offset_loses_nothing(passengers):
    X, y = passengers[["Age", "Fare"]].to_numpy(), passengers.Survived
    plain, huge = (vs.LogisticRegression().fit(Z, y).coef_ for Z in (X, X * [1, 1e12] + [1.7e9, 0]))
    np.testing.assert_allclose(huge * [1, 1e12], plain, rtol=1e-4)


# R: coef(summary(glm(Survived ~ ..., binomial, epsilon = 1e-14))), on the passengers with an age.
@pytest.mark.parametrize(
    ("columns", "weighted", "estimates", "errors"),
    [
        (
            ["Age", "Fare", "SibSp"],
            True,
            [-0.150989806469386, -0.024794751120847, 0.020947183582511, -0.283685021178430],
            [0.145568868322557, 0.004374132727972, 0.002242687384741, 0.071993136035263],
        ),
        (
            ["Year", "Square", "Fare"],
            False,
            [1033.22092659397, -1.11768514266536, 3.01886945273357e-04, 1.70104663071134e-02],
            [943.642477556024, 1.00385727752677, 2.66971882869639e-04, 2.60358159876587e-03],
        ),
    ],
)
def test_with_no_penalty_the_figures_are_those_of_glm(passengers, columns, weighted, estimates, errors):
    X = passengers.assign(Year=1912 - passengers.Age, Square=(1912 - passengers.Age) ** 2)[columns]
    weights = 1 + np.arange(len(X)) % 3 if weighted else None
    odds = vs.LogisticRegression(C=np.inf).fit(X, passengers.Survived, weights).summary()
    np.testing.assert_allclose([*odds.estimates, *odds.std_errors], [estimates, errors], rtol=1e-9)


def test_with_no_intercept_the_figures_are_those_of_glm(passengers):
    X, y = passengers[["Age", "Fare", "SibSp"]], passengers.Survived
    odds = vs.LogisticRegression(C=np.inf, fit_intercept=False).fit(X, y).summary()
    assert odds.std_errors[0, 1:] == pytest.approx([0.003410551627774, 0.002911055032279, 0.0897671755020])
    assert "Intercept" not in odds.text()


def test_three_classes_have_the_coefficients_of_multinom(passengers):
    odds = vs.LogisticRegression(C=np.inf).fit(passengers[["Age", "SibSp"]], passengers.Pclass).summary()
    expected = [[1.557601, -0.04498867, -0.2398593], [2.974292, -0.07162209, -0.1715201]]
    np.testing.assert_allclose(odds.estimates, expected, rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(61, 3, 2), (61, 5, 3), (20, 400, 2), (30, 50, 4), (150, 4, 30)]
)
def test_no_coefficient_can_lower_the_cost(rows, columns, classes, l1_ratio):
    rng = np.random.default_rng(0)
    y, weights = np.arange(rows) % classes, rng.random(rows) + 0.5
    X = (
        rng.normal(size=(classes, columns))[y] / 2
        + rng.normal(size=(rows, columns))
        + rng.normal(size=(rows, 1))
    )
    fitted = vs.LogisticRegression(C=0.7, l1_ratio=l1_ratio, tol=1e-8).fit(X, y, weights)
    assert twin.steepest_slope(X, y, weights, fitted.coef_, fitted.intercept_, 0.7, l1_ratio) < 1e-5


@pytest.mark.parametrize("C", [1e-300, 1.0, 1e300, np.inf])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_extreme_units_and_penalties_give_finite_probabilities(passengers, C, unit, l1_ratio):
    X, y = passengers[["Age", "Fare"]].to_numpy() * [1, unit], passengers.Survived
    fitted = vs.LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean())


def test_a_rare_level_of_a_rare_class_is_separated_even_after_a_long_first_step():
    X, y = np.column_stack([np.arange(3000) % 7, np.arange(3000) < 2]), np.arange(3000) % 500 < 2
    with pytest.warns(vs.VoisinWarning, match=r"without fail: x2\."):
        vs.LogisticRegression(C=np.inf).fit(X, y)


def test_two_groups_of_classes_that_never_meet_are_separated():
    X, y = np.array([[0], [1], [2], [3], [10], [11], [12], [13]]), [0, 1, 0, 1, 2, 3, 2, 3]
    with pytest.warns(vs.VoisinWarning, match="infinite coefficient"):
        vs.LogisticRegression(C=np.inf).fit(X, y)


def test_the_lasso_drops_columns():
    X, y = load_iris(return_X_y=True)
    assert (vs.LogisticRegression(C=0.05, l1_ratio=1).fit(X, y == 0).coef_ != 0).tolist() == [[0, 0, 1, 0]]


def test_a_weak_lasso_on_columns_that_are_almost_copies_takes_few_steps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20)).cumsum(axis=1) / 20 + rng.normal(size=(300, 1))
    y = X[:, 3] - X[:, 12] + X[:, 5] + rng.logistic(size=300) > 0
    fitted = vs.LogisticRegression(C=100, l1_ratio=1, max_iter=20).fit(X, y)
    assert twin.steepest_slope(X, y, np.ones(300), fitted.coef_, fitted.intercept_, 100, 1) < 0.01


@pytest.mark.parametrize("classes", [3, 4])
def test_a_weak_lasso_leaves_no_more_than_half_of_the_classes_on_one_side_of_0(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 50))
    coef = vs.LogisticRegression(C=100, l1_ratio=1).fit(X, rng.integers(0, classes, 900)).coef_
    assert max((coef > 0).sum(axis=0).max(), (coef < 0).sum(axis=0).max()) <= classes / 2


@pytest.mark.parametrize(("positive", "sign"), [(1, 1), (0, -1)])
def test_an_odds_ratio_is_that_of_the_two_by_two_table(passengers, positive, sign):
    options = {"columns": ["Sex"], "param": "C=inf", "test_size": 0, "positive": positive}
    odds = vs.study(passengers, "Survived", model="logistic", **options).model.learner.summary()
    (a, b), (c, d) = pd.crosstab(passengers.Sex, passengers.Survived).to_numpy()
    ratio, error = (a * d / (b * c)) ** sign, np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)
    assert (odds.classes, odds.odds_ratios[0, 1]) == ([positive], pytest.approx(ratio, rel=1e-6))
    assert odds.intervals[0, 1] == pytest.approx(
        ratio * np.exp([-1.959964 * error, 1.959964 * error]), rel=1e-6
    )


def test_odds_ratios_are_in_the_units_of_the_table(passengers):
    options = {"model": "logistic", "columns": ["Age", "Fare"], "param": "C=inf", "test_size": 0}
    raw, *scaled = (
        vs.study(passengers, "Survived", scale=scale, **options).model.learner.summary()
        for scale in ("none", "range", "standard")
    )
    np.testing.assert_allclose(
        raw.estimates[0, 1:],
        reference(C=np.inf).fit(passengers[["Age", "Fare"]], passengers.Survived).coef_[0],
        rtol=1e-5,
    )
    for odds in scaled:
        np.testing.assert_allclose(odds.intervals, raw.intervals)


@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1], [0, 0, 1, 1, 2, 2]])
def test_separated_classes_are_announced_without_a_penalty(y):
    X = np.array([[0], [1], [2], [2 + (y[3] == 1) / 2], [4], [5]])
    vs.LogisticRegression().fit(X, y)
    with pytest.warns(vs.VoisinWarning, match="infinite coefficient.*: x1") as heard:
        fitted = vs.LogisticRegression(C=np.inf).fit(X, y)
    assert len(heard) == 1
    assert np.isnan(fitted.summary().std_errors[:, 1]).all()


def test_a_level_of_one_class_is_named_and_the_other_terms_keep_their_errors(passengers):
    X, y = passengers[["Age"]].assign(Rich=passengers.Fare > 500), passengers.Survived
    with pytest.warns(vs.VoisinWarning, match=r"without fail: Rich\."):
        odds = vs.LogisticRegression(C=np.inf).fit(X, y).summary()
    others = vs.LogisticRegression(C=np.inf).fit(X.loc[~X.Rich, ["Age"]], y[~X.Rich]).summary()
    np.testing.assert_allclose(odds.intervals[:, :2], others.intervals, rtol=1e-4)


def test_collinear_columns_are_left_out_without_a_penalty(passengers):
    X = passengers[["Age"]].assign(Months=12 * passengers.Age)
    with pytest.warns(vs.VoisinWarning, match="Months"):
        assert vs.LogisticRegression(C=np.inf).fit(X, passengers.Survived).coef_[0, 1] == 0


def test_an_unfinished_fit_warns_once():
    with pytest.warns(vs.VoisinWarning, match="stopped after 2 steps") as heard:
        vs.LogisticRegression(max_iter=2).fit(*load_digits(return_X_y=True))
    assert [issubclass(one.category, ConvergenceWarning) for one in heard] == [True]


def test_a_study_with_weights_lists_an_unfinished_fit_and_raises_no_warning(passengers):
    options = {"columns": "Age,Fare", "row_weight": "Pclass", "param": "max_iter=1", "cv": 2}
    study = vs.study(passengers, "Survived", model="logistic", **options)
    assert "logistic-unfinished" in [notice.code for notice in study.notices]


def test_a_study_of_separable_rows_is_silent():
    table = {"x": np.r_[0:30, 40:70], "twice": 2 * np.r_[0:30, 40:70], "y": ["a"] * 30 + ["b"] * 30}
    assert vs.study(table, "y", model="logistic,bayes", jobs=2).test.accuracy == 1


def test_a_study_told_not_to_scale_penalises_the_coefficients_in_the_units_of_the_table():
    random = np.random.default_rng(0)
    x = random.normal(size=200) / 10
    y = (20 * x + random.normal(size=200) > 0).astype(int)
    study = vs.study({"x": x, "y": y}, "y", model="logistic", scale="none", param="C=1", test_size=0, cv=2)
    errors = y - study.model.predict_proba({"x": x})[:, 1]
    # At the optimum, the pull of the rows on the slope equals that of the penalty.
    assert study.model.learner.coef_[0, 0] == pytest.approx(errors @ x, rel=1e-4)


def flowers(classes=3):
    X, y = load_iris(return_X_y=True)
    return X[:, :2], y % classes


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_a_penalty_is_another_way_to_give_c_and_l1_ratio(old, new):
    first, second = (vs.LogisticRegression(**options).fit(*flowers(2)) for options in (old, new))
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert first.summary().text() == second.summary().text()


def test_the_old_spelling_of_no_penalty_is_told_the_new_one():
    with pytest.raises(vs.VoisinError, match="write penalty=None"):
        vs.LogisticRegression(penalty="none").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("options", [{"penalty": None, "C": 3}, {"penalty": "l2", "l1_ratio": 0.5}])
def test_a_parameter_that_the_penalty_overrules_is_named(options):
    with pytest.warns(vs.VoisinWarning, match=f"{list(options)[1]}=.* is not used"):
        vs.LogisticRegression(**options).fit(*flowers(2))


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1, "intercept_scaling": 3}])
def test_liblinear_penalises_the_intercept(options):
    options = options | {"solver": "liblinear", "tol": 1e-8, "max_iter": 10_000, "random_state": 0}
    ours, theirs = (one.LogisticRegression(**options).fit(*flowers(2)) for one in (vs, linear_model))
    np.testing.assert_allclose(
        [*ours.coef_[0], *ours.intercept_], [*theirs.coef_[0], *theirs.intercept_], 1e-3
    )
    with pytest.raises(vs.VoisinError, match="Only binary"):
        ours.fit(*flowers())


@pytest.mark.parametrize(
    ("classes", "options"), [(3, {}), (3, {"l1_ratio": 1}), (2, {"C": np.inf}), (2, {"solver": "liblinear"})]
)
def test_a_warm_start_goes_on_from_the_last_fit(classes, options):
    model = vs.LogisticRegression(warm_start=True, **options).fit(*flowers(classes))
    steps, coef = model.n_iter_[0], model.coef_
    assert model.fit(*flowers(classes)).n_iter_[0] == 1 < steps
    np.testing.assert_allclose(model.coef_, coef, atol=1e-2)


def test_a_warm_start_from_a_lasso_or_from_other_rows_reaches_the_same_optimum():
    (X, y), cold = flowers(), vs.LogisticRegression(tol=1e-8).fit(*flowers())
    for earlier in [(X, y), (X / 1000, 2 - y), (X[:, :1], y % 2)]:
        model = vs.LogisticRegression(l1_ratio=1, warm_start=True).fit(*earlier)
        np.testing.assert_allclose(model.set_params(l1_ratio=0, tol=1e-8).fit(X, y).coef_, cold.coef_, 1e-5)


def test_verbose_prints_each_step(capsys):
    steps = vs.LogisticRegression(verbose=1).fit(*flowers()).n_iter_[0]
    assert capsys.readouterr().err.count("the cost per row") == steps


@pytest.mark.parametrize(("classes", "absent"), [(3, 0), (2, 1)])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"C": np.inf}])
def test_a_class_of_weight_zero_keeps_its_column(classes, absent, options):
    X, y = flowers(classes)
    fitted = vs.LogisticRegression(class_weight={absent: 0}, **options).fit(X, y)
    assert fitted.classes_.tolist() == list(range(classes))
    assert fitted.predict_proba(X)[:, absent].max() < 1e-9
    if not options and classes == 3:
        theirs = linear_model.LogisticRegression(class_weight={absent: 0}, tol=1e-9).fit(X, y)
        np.testing.assert_allclose(fitted.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
