import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.learners.boosting.twin import CATEGORICAL, mixed
from voisin import parallel
from voisin.learners.boosting.booster import Boosters, boost_folds
from voisin.learners.boosting.kernels.grower import Style


def trend(X, y, n_classes=0, weights=None, folds=5):
    return boost_folds(X, y, n_classes, weights, CATEGORICAL, np.arange(len(y)) % folds, 0)


@pytest.mark.parametrize(("rows", "error"), [(1000, 0.5), (9000, 0.38)])
def test_it_learns_numbers_gaps_and_levels(rows, error):
    (X, y), (new, truth) = mixed(rows), mixed(500, seed=1)
    trees, out_of_fold = trend(X, y, folds=3)
    assert 0.3 < np.std(trees.scores(new)[:, 0] - truth) < error
    assert 1 / 3 < np.std(out_of_fold[:, 0] - y) < 1.1 * error


@pytest.mark.parametrize("n_classes", [0, 2, 6])
def test_one_fold_gives_its_rows_the_models_own_scores(n_classes):
    X, y = mixed(300, n_classes)
    X[:, 3] = np.random.default_rng(0).permutation(X[:, 3])
    trees, out_of_fold = boost_folds(
        X, y, n_classes, None, CATEGORICAL, np.where(np.arange(300) < 60, 3, -1), 0
    )
    assert_allclose(out_of_fold[:60], trees.scores(X[:60]), atol=1e-4)
    assert np.isnan(out_of_fold[60:]).all()


def test_a_folds_model_knows_nothing_of_its_rows_classes():
    (X, y), fold_of, found = mixed(300, 3), np.arange(300) % 3, []
    X[:, 3] = np.random.default_rng(0).permutation(X[:, 3])
    for labels in (y, np.where(fold_of == 0, 2 - y, y)):
        boosters = Boosters(X, labels, 3, None, CATEGORICAL, fold_of, 0)
        boosters.prepare(31, 256)
        boosters.advance(Style(row_share=0.5, l2=1.0), 10)
        found.append(boosters.out_of_fold())
    assert_array_equal(found[0][fold_of == 0], found[1][fold_of == 0])
    assert (found[0][fold_of == 1] != found[1][fold_of == 1]).all()


def test_a_category_that_names_each_row_is_not_learned_by_heart():
    (X, y), (new, truth) = mixed(1000), mixed(500, seed=1)
    X[:, 3], new[:, 3] = np.arange(1000) // 2, np.arange(500)
    trees, _ = trend(X, y)
    assert trees.gains()[3] < 0.2
    assert np.std(trees.scores(new)[:, 0] - truth) < 1


def test_the_threads_change_nothing():
    X, y = mixed(500, 4)
    with parallel.budget(1):
        alone, alone_out = trend(X, y, 4)
    with parallel.budget(3):
        shared, shared_out = trend(X, y, 4)
    assert_array_equal(alone.scores(X), shared.scores(X))
    assert_array_equal(alone_out, shared_out)


@pytest.mark.parametrize(("rows", "n_classes"), [(10, 0), (10, 2), (10, 12), (300, 150)])
def test_few_rows_and_absent_classes_give_finite_scores(rows, n_classes):
    X, y = mixed(rows, n_classes)
    trees, out_of_fold = trend(X, y, n_classes, folds=2)
    assert out_of_fold.shape == trees.scores(X).shape == (rows, n_classes if n_classes > 2 else 1)
    assert np.isfinite(out_of_fold).all()
    assert np.isfinite(trees.scores(X)).all()


def test_a_row_without_weight_has_no_say():
    X, y = mixed(300)
    weights = np.r_[0.0, np.ones(299)]
    assert_array_equal(trend(X, y, 0, weights)[1], trend(X, np.r_[1e150, y[1:]], 0, weights)[1])


def test_constant_columns_and_a_constant_target():
    X = np.tile([1.0, np.nan, 0, np.nan], (20, 1))
    assert_array_equal(trend(X, np.full(20, 7.0))[0].scores(X), 7)
