"""What every family owes a study, and that a new one needs nothing but its line in the table."""

import json
from typing import ClassVar

import numpy as np
import pytest
from sklearn.base import ClassifierMixin

import voisin as vs
from tests.study.tables import rare_events, shop
from voisin import learners
from voisin.cli import main
from voisin.document.blocks import Document, Paragraph
from voisin.learners.learner import Learner, Sample, Search, Split
from voisin.locale import msg
from voisin.tuning.tuner import Batch, combinations, sweep_groups, tune

LEARNERS = [(name, task) for task in ("classification", "regression") for name in learners.available(task)]


class NearestCentre(ClassifierMixin, Learner):
    title = msg("nearest centre")
    labels: ClassVar = {"power": msg("power")}

    def __init__(self, power=2):
        self.power = power

    def fit(self, X, y):
        return self.restore({"centres": np.array([X[y == label].mean(axis=0) for label in np.unique(y)])})

    def predict_proba(self, X):
        closeness = np.exp(-(np.abs(X[:, np.newaxis] - self.centres_) ** self.power).sum(axis=2))
        return closeness / closeness.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def search(self, given, rows, columns):
        return Search({"power": [1, 2], **given})

    def describe(self, evidence):
        return Document(self.title, [Paragraph(f"It has {len(self.centres_)} centres.")])

    def explain(self, case):
        return Document(self.title, [Paragraph(f"Centre {self.predict(case.x[np.newaxis])[0]} is nearest.")])

    def state(self):
        return {"centres": self.centres_}

    def restore(self, state):
        self.centres_ = state["centres"]
        self.classes_, self.n_features_in_ = np.arange(len(self.centres_)), self.centres_.shape[1]
        return self


def test_a_new_family_plugs_in_with_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(learners.FAMILIES, "centre", learners.Family(classification=NearestCentre))
    monkeypatch.chdir(tmp_path)
    shop().drop(columns="spend").to_csv("shop.csv", index=False)
    study = ["study", "shop.csv", "--target", "buys", "--model", "centre", "--param", "power=1:3"]
    assert main([*study, "--save", "m.voisin", "--report", "r.md", "--json"]) == 0
    assert [record["power"] for record in json.loads(capsys.readouterr().out)["scores"]] == [1, 2, 3]
    assert "It has 2 centres" in (tmp_path / "r.md").read_text(encoding="utf-8")
    assert main(["explain", "m.voisin", "shop.csv", "--row", "2"]) == 0
    assert "is nearest" in capsys.readouterr().out
    assert main(["predict", "m.voisin", "shop.csv"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 121


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
@pytest.mark.parametrize(
    ("name", "task", "shares"),
    [(*pair, False) for pair in LEARNERS] + [(*pair, True) for pair in LEARNERS if "classification" in pair],
)
def test_a_sweep_equals_separate_fits(name, task, shares):
    rng, learner = np.random.default_rng(0), learners.create(name, task, classic=True)
    if "random_state" in learner.parameter_names():
        learner.set_params(random_state=0)
    X, classes = rng.integers(0, 4, (60, 3)) / 2, 3 * (task == "classification")
    y = rng.integers(0, 3, 60) if classes else X[:, 0] + rng.integers(0, 3, 60)
    given = {"n_estimators": [2, 5]} if "n_estimators" in learner.swept else {}
    candidates = combinations(learner.search(given, 40, 3).values)
    splits = [Split(np.setdiff1d(np.arange(60), fold), fold) for fold in np.split(rng.permutation(60), 3)]
    batch = Batch(range(3), splits, lambda: (Sample(X, y, classes), None))
    compared = 0
    for piece in tune(
        learner,
        sweep_groups(learner, candidates, range(classes)),
        [batch],
        range(classes),
        shares,
        lambda *seen: seen[2],
    ):
        train = splits[piece.position].train
        for place, number in enumerate(piece.candidates):
            alone = learner.with_params(candidates[number]).fit(X[train], y[train])
            np.testing.assert_array_equal(piece.result.values[place], alone.predict(X[piece.rows]))
            if shares:
                np.testing.assert_array_equal(piece.result.proba[place], alone.predict_proba(X[piece.rows]))
            compared += 1
    assert compared == 3 * len(candidates)


@pytest.mark.parametrize(
    ("target", "drop", "task"), [("buys", "spend", "classification"), ("spend", "buys", "regression")]
)
def test_families_are_ranked_beside_the_baseline(target, drop, task):
    study = vs.study(shop(rows=200), target, drop=drop, model="all", classic=True, cv=4)
    names = [standing.to_dict()["model"] for standing in study.standings]
    assert sorted(names) == sorted([*learners.available(task), "baseline"])
    assert (names[0], names[-1]) == (study.model.family, "baseline")

    scores, runner_up = study.scores, study.standings[1]
    gaps = scores.by_split()[scores.candidates.index(runner_up.candidate)] - scores.by_split()[study.choice]
    # Student's t for three degrees of freedom, and 40 validation rows for 120 training rows.
    margin = 3.182446 * gaps.std(ddof=1) * np.sqrt(1 / 4 + 40 / 120)
    assert runner_up.interval == pytest.approx((gaps.mean() - margin, gaps.mean() + margin))


def test_a_scaling_goes_to_the_families_that_can_use_it():
    study = vs.study(
        shop(), "buys", drop="spend", model="knn,rpart,logistic", scale="standard", classic=True, cv=2
    )
    assert {candidate.family for candidate in study.scores.candidates if "scale" in candidate.params} == {
        "knn",
        "logistic",
    }


def test_a_family_that_never_raises_an_alert_is_ranked_last():
    study = vs.study(
        rare_events(), "kind", model="logistic,knn", score="mcc", classic=True, param={"C": 1e-6}
    )
    assert study.model.family == "knn"
    assert study.standings[1].mean is None


@pytest.mark.parametrize(
    "name",
    [
        "LinearRegression",
        "NaiveBayes",
        "DecisionTreeClassifier",
        "KNeighborsRegressor",
        "NearestNeighbors",
        "KNNImputer",
        "RadiusNeighborsRegressor",
    ],
)
def test_dask_tells_two_fits_apart(name):
    from dask.base import tokenize

    first, second = (getattr(vs, name)().fit(np.arange(8.0)[:, None] * unit, [0, 1] * 4) for unit in (1, 2))
    assert tokenize(first) == tokenize(first) != tokenize(second)
