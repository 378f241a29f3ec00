"""Results that were published, or computed in R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import voisin as vs
from voisin.document.terminal import as_text
from voisin.learners.learner import Evidence, Split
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
    options = {"k": "1:10", "scale": "none", "classic": True, "score": "error", "test_size": 0}
    options |= {"sampler": "r-rounding", "seed": 1025, "repeats": 100, "validation_size": "1/3"}
    to_zero, to_one = (vs.study(spam, "spam", positive=label, **options).scores for label in (0, None))
    assert to_zero.mean().mean() == pytest.approx(0.2087810, abs=1e-7)
    assert to_zero.by_split().min() == pytest.approx(0.1668840, abs=1e-7)
    assert to_zero.among_best()[[0, 2, 4]].tolist() == [62, 14, 10]
    assert to_one.mean().mean() == pytest.approx(0.2104596, abs=1e-7)
    assert (np.argsort(to_one.mean())[:3] + 1).tolist() == [1, 3, 5]


def test_the_error_on_test_rows_that_r_draws(spam):
    options = {"sampler": "r-rounding", "seed": 1024, "test_size": "1/3", "cv": "none", "score": "error"}
    study = vs.study(spam, "spam", k=1, scale="none", **options)
    assert study.headline.value == 287 / 1534
    exact = stats.binomtest(287, 1534).proportion_ci()
    assert study.headline.interval == pytest.approx(tuple(exact))
    assert study.baseline < 0.5 and "no-skill" not in {notice.code for notice in study.notices}


def test_a_threshold_is_tuned_for_the_least_error(spam):
    least, most = (vs.study(spam[::20], "spam", k=9, cv=2, threshold=name) for name in ("error", "accuracy"))
    assert least.threshold.value == most.threshold.value


CUSTOMERS = {"x": [20, 25, 40, 50, 30], "y": [20, 25, 60, 50, 40], "buys": [0, 0, 1, 1, 0]}


def test_five_rows_all_vote():
    study = vs.study(CUSTOMERS, "buys", k=5, cv="none")
    assert study.model.predict_proba({"x": 35, "y": 35}).tolist() == [[0.6, 0.4]]
    assert not study.notices


@pytest.mark.parametrize(
    ("options", "winner", "rule"),
    [
        ({"classic": True}, 1, 'positive class, "1"'),
        ({"classic": True, "positive": 0, "relabel": "buys:0=1,1=0"}, 0, 'positive class, "0"'),
        ({"classic": True, "param": "tied_vote=nearest"}, 0, "nearest class"),
        ({}, 0, "nearest class"),
    ],
)
def test_a_tied_vote_goes_to_the_positive_class_under_classic(options, winner, rule, tmp_path):
    study = vs.study(CUSTOMERS, "buys", k=2, cv="none", save=tmp_path / "m.voisin", **options)
    assert vs.load(tmp_path / "m.voisin").predict({"x": 34, "y": 47}).tolist() == [winner]
    assert rule in as_text(study.model.learner.describe(Evidence(study.model.legend)), "en")


def test_titanic_votes_equal_those_of_r(examples):
    table = pd.read_csv(examples / "titanic.csv")
    columns = ["Pclass", "Sex", "family", "Age", "Fare"]
    model = vs.study(
        table, "Survived", columns=columns, derive="family=SibSp + Parch > 0", test_size=0, cv=2, k=1
    ).model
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


def test_the_summary_states_the_rule_for_tied_votes():
    table = {"x": range(12), "y": ["no", "yes"] * 6}
    said = [vs.study(table, "y", k=2, cv="none", classic=classic).text() for classic in (True, False)]
    assert 'A tied vote goes to the class "yes".' in " ".join(said[0].split()) and "tied" not in said[1]
