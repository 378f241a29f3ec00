"""Which rows validate a model: a study's splits, the learner's own, or none."""

from typing import ClassVar

import numpy as np
import pytest
from sklearn.base import RegressorMixin

import voisin as vs
from tests.study.report.tables import words
from tests.study.tables import buried, rare_events, shop
from voisin import learners
from voisin.document.blocks import Document
from voisin.learners.learner import Findings, Learner, Predictions
from voisin.locale import msg
from voisin.tuning import splits

FIVE_ROWS = {
    "age": [20, 35, 41, 52, 60],
    "debt": [3.5, 1, 4, 2, 0],
    "buys": ["no", "no", "yes", "yes", "yes"],
}


class SelfValidatingMean(RegressorMixin, Learner):
    title = msg("mean")
    validates_itself = True
    fits: ClassVar = []

    def __init__(self, shift=0, held=50):
        self.shift, self.held = shift, held

    def fit_sample(self, sample):
        self.fits.append(sample)
        self.mean_ = sample.y.mean() + self.shift
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)

    def held_out(self):
        return np.arange(self.held), Predictions(np.full((1, self.held), self.mean_))

    def findings(self, legend):
        return Findings(["It is only a mean."], {"mean": self.mean_})

    def describe(self, evidence):
        return Document(self.title, [])


@pytest.fixture
def fits(monkeypatch):
    family = learners.Family(regression=SelfValidatingMean, classic=learners.FAMILIES["knn"].classic)
    monkeypatch.setitem(learners.FAMILIES, "knn", family)
    monkeypatch.setattr(SelfValidatingMean, "fits", [])
    return SelfValidatingMean.fits


def test_a_learner_that_validates_itself_is_fitted_once(fits):
    study = vs.study(buried(), "y")
    (sample,) = fits
    errors = sample.y[:50] - sample.y.mean()
    assert study.validation_score == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (study.design.kind, study.design.validation_rows) == ("internal", 50)
    assert study.to_dict()["fit"] == {"mean": sample.y.mean()}
    assert "this figure flatters it" in words(study) and "It is only a mean." in words(study)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"cv": 3}, 4),
        ({"test_size": 0}, 6),
        ({"repeats": 2}, 11),
        ({"validation_size": 0.3}, 2),
        ({"param": "shift=0,1"}, 11),
        ({"model": "knn,linear"}, 5),
        ({"cv": "none"}, 1),
    ],
)
def test_a_comparison_refits_it_whole_on_each_split(fits, options, count):
    vs.study(buried(), "y", **options)
    assert len(fits) == count


@pytest.mark.parametrize("option", ["group", "time"])
def test_every_fit_is_told_the_groups_or_the_times(fits, option):
    table = buried().assign(key=np.arange(600) // 4, x0=np.arange(600) // 4 / 2)
    vs.study(table, "y", cv=2, **{option: "key"})
    assert [(sample.units.grouped, sample.units.ordered) for sample in fits] == [
        (option == "group", option == "time")
    ] * 3
    for sample in fits:
        np.testing.assert_array_equal(sample.units.of_row, np.unique(sample.X[:, 0], return_inverse=True)[1])


def test_a_fit_that_held_no_row_out_has_no_score_and_no_intervals(fits):
    study = vs.study(buried(), "y", param="held=0")
    assert study.validation_score is None and "has no validation score" in words(study)
    with pytest.raises(vs.VoisinError, match="met no validation row"):
        study.model.predict_interval(buried(2))


@pytest.mark.parametrize(
    "options",
    [
        {"classic": True},
        {"k": 3},
        {"weights": "distance"},
        {"metric": "manhattan"},
        {"scale": "rank"},
        {"param": "knn.ties=all"},
    ],
)
def test_an_option_of_plain_knn_asks_for_it(fits, options):
    study = vs.study(shop(), "spend", cv=2, **options)
    assert (study.model.family, type(study.model.learner), fits) == ("knn", vs.KNeighborsRegressor, [])


@pytest.mark.parametrize(
    "options", [{"scale": "learned"}, {"param": "column_weights=strong"}, {"param": "trend=1", "k": 3}]
)
def test_an_option_of_the_staged_search_says_what_replaces_it(options):
    with pytest.raises(vs.VoisinError, match="the default model learns its own distance"):
        vs.study(shop(), "spend", **options)


@pytest.mark.parametrize("family", [name for name, one in learners.FAMILIES.items() if not one.challenger])
def test_every_family_fits_without_validation(family, tmp_path):
    target = "spend" if family == "linear" else "buys"
    study = vs.study(shop(), target, model=family, cv="none", save=tmp_path / "m", report=tmp_path / "r.md")
    assert (study.validation_score, study.design.split_count, len(study.scores)) == (None, 0, 1)
    assert study.to_dict()["validation_score"] is None and study.test.n == 24
    assert vs.load(tmp_path / "m").family == family


def test_five_rows_are_enough_without_validation():
    study = vs.study(FIVE_ROWS, "buys", k=5, cv="none", test_size=0)
    assert study.model.predict_proba({"age": 30, "debt": 2}).tolist() == [[0.4, 0.6]]
    assert study.notices == [] and "its performance is not known" in words(study)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": "1,3"}, "values of n_neighbors"),
        ({"model": "knn,tree"}, "values of --model"),
        ({"k": 6}, "number of training rows to choose from is 5"),
        ({"k": 3, "costs": "1,5"}, "leaves none"),
        ({"k": 3, "repeats": 2}, "Remove --repeats"),
    ],
)
def test_what_needs_validation_is_refused_without_it(options, cause):
    with pytest.raises(vs.VoisinError, match=cause):
        vs.study(FIVE_ROWS, "buys", cv="none", test_size=0, **options)


def test_a_rare_class_gets_no_threshold_without_validation():
    assert vs.study(rare_events(), "kind", model="logistic", cv="none").threshold is None


def test_a_large_table_validates_on_a_sample_and_says_so(monkeypatch):
    monkeypatch.setattr(splits, "_LARGE_TABLE", 400)
    monkeypatch.setattr(splits, "_SAMPLED_ROWS", 20)
    sampled, whole = (vs.study(buried(), "y", classic=True, cv=cv) for cv in (None, 10))
    assert [(len(split.train), len(split.validation)) for split in sampled.design.splits] == [(432, 20)] * 3
    assert [notice.code for notice in sampled.notices] == ["validation-sampled"]
    assert (len(whole.design.splits), whole.notices) == (10, [])


def test_the_sampled_folds_hold_a_class_that_few_groups_have(monkeypatch):
    monkeypatch.setattr(splits, "_LARGE_TABLE", 400)
    group = np.arange(600) // 6
    study = vs.study(buried().assign(g=group, y=group < 5), "y", group="g", classic=True)
    assert [study.training.y[split.validation].any() for split in study.design.splits] == [True] * 3
