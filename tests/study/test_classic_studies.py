"""Results that were published, or computed in R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from voisin.learners.learner import Split
from voisin.learners.units import Units
from voisin.recipe.legend import Legend
from voisin.tuning.tuner import Candidate
from voisin.tuning.validation import Validation


@pytest.fixture(scope="module")
def spam(examples):
    return pd.read_csv(examples / "spam.csv")


def test_spam_with_one_neighbour(spam):
    X, y = spam.drop(columns="spam").to_numpy(), spam["spam"].to_numpy()
    train, test = next(vs.RShuffleSplit(1, 3067, seed=1024, sample_kind="Rounding").split(X))
    knn = vs.KNeighborsClassifier(1).fit(X[train], y[train])
    assert np.count_nonzero(knn.predict(X[test]) != y[test]) == 287
    distances, rows = knn.kneighbors(X[test[:4]])
    assert distances.ravel() == pytest.approx([3.978720, 2.523022, 4.388677, 12.542601], abs=1e-6)
    assert (rows.ravel() + 1).tolist() == [2347, 1723, 2058, 1095]


def test_spam_over_a_hundred_holdouts(spam):
    splitter = vs.RShuffleSplit(100, 3067, seed=1025, sample_kind="Rounding")
    options = {"cv": splitter, "test_size": 0, "k": "1:10", "scale": "none", "classic": True}
    to_zero, to_one = (
        vs.study(spam, "spam", param={"tied_vote": label}, **options).scores for label in (0, 1)
    )
    assert 1 - to_zero.mean().mean() == pytest.approx(0.2087810, abs=1e-7)
    assert 1 - to_zero.by_split().max() == pytest.approx(0.1668840, abs=1e-7)
    assert to_zero.among_best()[[0, 2, 4]].tolist() == [62, 14, 10]
    assert 1 - to_one.mean().mean() == pytest.approx(0.2104596, abs=1e-7)


def test_titanic_votes_equal_those_of_r(examples):
    table = pd.read_csv(examples / "titanic.csv")
    table["family"] = table["SibSp"] + table["Parch"] > 0
    columns = ["Pclass", "Sex", "family", "Age", "Fare"]
    model = vs.study(table, "Survived", columns=columns, test_size=0, cv=2, k=1, classic=True).model
    fold = np.arange(len(table)) % 10
    splits = [Split(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in range(10)]
    legend = Legend((), classes=(0, 1))
    validation = Validation(
        model.read(table), legend, splits, (), Units.of(table["Survived"].to_numpy(), False, fold)
    )
    knn = vs.KNeighborsClassifier(ties="all")
    rows, made = validation.predict(
        [Candidate("knn", {"n_neighbors": k}, knn) for k in range(1, 26)], proba=True
    )

    expected = np.loadtxt(Path(__file__).parents[1] / "fixtures" / "titanic_class_knn.csv.gz", delimiter=",")[
        rows
    ]
    known = ~np.isnan(expected)
    assert known.mean() > 0.8
    np.testing.assert_allclose(made.proba[:, :, 1].T[known], expected[known], atol=1e-8)
