import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import OneHotEncoder

import voisin as vs
from tests.learners.linear import twin
from voisin.learners.linear import least_squares, logistic, working_columns

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
CODES = np.column_stack([RANDOM.integers(0, levels, 90) for levels in (14, 3)])
LEVELS = OneHotEncoder().fit_transform(CODES)
AGES = RANDOM.normal(40, 12, 90)
# With a measurement, a column of zeros and a constant one.
X = sparse.hstack([LEVELS, np.column_stack([AGES, np.zeros(90), np.full(90, 0.1)])], "csr")
NUMBERS = CODES @ [0.3, 1] + AGES / 10 + RANDOM.normal(size=90)
WEIGHTS = np.arange(90) % 4.0


def classes(count):
    return NUMBERS.argsort().argsort() * count // 90


@pytest.fixture(autouse=True)
def _small_matrices_stay_sparse_and_have_blocks(monkeypatch):
    monkeypatch.setattr(logistic, "_FEW_CELLS", 0)
    monkeypatch.setattr(logistic, "_CELLS_PER_STORED", 0)
    monkeypatch.setattr(working_columns, "_LEAST_CELLS", 1)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_no_coefficient_can_lower_the_logistic_cost(count, l1_ratio):
    y = classes(count)
    fitted = vs.LogisticRegression(C=0.7, l1_ratio=l1_ratio, tol=1e-9).fit(X, y, WEIGHTS)
    assert twin.steepest_slope(X.toarray(), y, WEIGHTS, fitted.coef_, fitted.intercept_, 0.7, l1_ratio) < 1e-4
    assert_allclose(fitted.predict_proba(X), fitted.predict_proba(X.toarray()))


@pytest.mark.parametrize("options", [{"fit_intercept": False}, {"solver": "liblinear"}, {"penalty": None}])
def test_a_sparse_logistic_fit_is_the_dense_one(options):
    Z, y = X[:, 15:18], classes(2)
    fits = (vs.LogisticRegression(tol=1e-8, **options).fit(one, y) for one in (Z, Z.toarray()))
    assert_allclose(*(fit.decision_function(Z) for fit in fits), atol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [90, 12])
def test_least_squares_has_the_smallest_coefficients_as_in_scikit_learn(intercept, rows):
    given = LEVELS[:rows], np.column_stack([NUMBERS, AGES])[:rows], WEIGHTS[:rows]
    ours = vs.LinearRegression(fit_intercept=intercept, tol=0).fit(*given)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(given[0].toarray(), *given[1:])
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.predict(LEVELS), theirs.predict(LEVELS), atol=1e-8)


@pytest.mark.parametrize(("unit", "offset"), [(1e6, 0), (1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_the_unit_and_offset_of_a_measurement_change_no_least_squares_prediction(unit, offset):
    moved = sparse.hstack([LEVELS, AGES[:, np.newaxis] * unit + offset])
    predictions = (vs.LinearRegression().fit(Z, NUMBERS).predict(Z) for Z in (X, moved))
    assert_allclose(*predictions, atol=1e-4)


@pytest.mark.parametrize("model", [vs.LinearRegression(), vs.LogisticRegression(l1_ratio=0.5)])
def test_threads_change_no_bit_and_repeated_cells_are_added_in_a_copy(model):
    halves = sparse.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    alone = model.set_params(n_jobs=1).fit(X, classes(3)).coef_
    assert_array_equal(model.set_params(n_jobs=3).fit(halves, classes(3)).coef_, alone)
    assert halves.nnz == 2 * X.nnz


def test_with_no_penalty_a_level_of_one_class_is_named():
    y = classes(2)
    rare = sparse.hstack([X[:, 15:18], (y * np.arange(90) > 80)[:, np.newaxis]])
    with pytest.warns(ConvergenceWarning, match=r"without fail: x4\."):
        vs.LogisticRegression(penalty=None).fit(rare, y)


def test_a_matrix_with_no_cell_gives_the_mean():
    empty = sparse.csr_array((90, 4))
    assert_allclose(vs.LinearRegression().fit(empty, NUMBERS).predict(empty), NUMBERS.mean())
    assert_allclose(vs.LogisticRegression(l1_ratio=1).fit(empty, classes(3)).predict_proba(empty), 1 / 3)


def test_a_matrix_too_large_to_fill_out_is_fitted():
    wide = sparse.csr_array((np.ones(4000), np.arange(4000) % 2 * 199_999, np.arange(4001)))
    for model in (vs.LinearRegression(), vs.LogisticRegression()):
        assert model.fit(wide, np.arange(4000) % 2).score(wide, np.arange(4000) % 2) == pytest.approx(1)


def test_unfinished_least_squares_warns_and_a_summary_is_refused(monkeypatch):
    monkeypatch.setattr(least_squares, "_STEPS_PER_COLUMN", 0)
    monkeypatch.setattr(least_squares, "_LEAST_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="After 2 passes over the sparse matrix"):
        fitted = vs.LinearRegression().fit(X, NUMBERS)
    with pytest.raises(vs.VoisinError, match="dense matrix"):
        fitted.summary()
