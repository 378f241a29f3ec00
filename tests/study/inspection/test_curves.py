import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import validation_curve
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import voisin as vs
from voisin.cli import main
from voisin.tuning.validation import Validation


@pytest.fixture(scope="module")
def noisy():
    """No two rows are at equal distances, and a fifth of the labels are wrong."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 10, 100], columns=["a", "b", "c"])
    return frame.assign(y=((frame.a > 0) ^ (rng.random(300) < 0.2)).astype(int))


@pytest.fixture(scope="module")
def knn(noisy):
    return vs.study(noisy, "y", k=[1, 5, 15, 187], cv=5)


def test_both_lines_are_those_of_scikit_learn_on_the_same_splits(noisy, knn):
    rows, splits = noisy.iloc[knn.design.train], [(s.train, s.validation) for s in knn.design.splits]
    pipeline, curve = make_pipeline(MinMaxScaler(), KNeighborsClassifier()), knn.validation_curve()
    options = {"param_name": "kneighborsclassifier__n_neighbors", "param_range": curve.values, "cv": splits}
    train, validation = validation_curve(pipeline, rows[["a", "b", "c"]].to_numpy(), rows.y, **options)
    np.testing.assert_allclose(curve.train_scores.by_split(), train)
    np.testing.assert_allclose(curve.validation_scores.by_split(), validation)


def test_the_sentence_names_overfitting_and_underfitting(knn):
    text = " ".join(knn.validation_curve().text().split())
    assert "At K = 1, it overfits" in text and "At K = 187, it underfits" in text
    assert "fits" not in knn.validation_curve("K", [15, 17]).text()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "bayes", "score": "log_loss"},
        {"model": "logistic", "threshold": 0.3},
        {"model": "svm", "cv": "holdout"},
        {"model": "tree", "row_weight": "w"},
        {"model": "tree", "time": "w"},
        {"model": "tree", "target": "w", "target_scale": "log"},
    ],
    ids=str,
)
def test_the_validation_line_is_the_study_s_own_and_ends_the_learning_curve(noisy, options):
    study = vs.study(noisy.assign(w=np.exp(noisy.a)), **{"target": "y", "cv": 3} | options)
    along, learning = study.validation_curve(), study.learning_curve([0.5, 1])
    own = {record[along.parameter]: record[study.score.name] for record in study.scores}
    np.testing.assert_allclose(along.validation, [own[value] for value in along.values])
    assert learning.validation[-1] == pytest.approx(study.validation_score)
    assert learning.train[-1] == pytest.approx(along.train[along.chosen])


def test_the_training_score_of_a_number_is_that_of_a_plain_fit(noisy):
    frame = noisy.assign(y=np.exp(noisy.a + noisy.y))
    study = vs.study(frame, "y", model="linear", cv="holdout", test_size=0)
    rows = frame.iloc[study.design.splits[0].train]
    line = vs.LinearRegression().fit(rows[["a", "b", "c"]], rows.y)
    expected = root_mean_squared_error(rows.y, line.predict(rows[["a", "b", "c"]]))
    assert study.learning_curve([1]).train[0] == pytest.approx(expected)


def test_the_test_rows_change_no_curve(noisy, knn):
    spoiled = noisy.copy()
    spoiled.loc[knn.design.test, ["a", "b", "c"]] *= -1000
    other = vs.study(spoiled, "y", k=[1, 5, 15, 187], cv=5)
    assert other.test.accuracy != knn.test.accuracy
    assert [curve.to_dict() for curve in other.curves] == [curve.to_dict() for curve in knn.curves]


def test_a_tree_is_not_pruned_along_its_depth(noisy):
    study = vs.study(noisy, "y", model="tree", cv=3)
    curve = study.validation_curve("max_depth", score="error")
    assert study.best_params["cp"] > 0.01 and curve.values == list(range(1, 21))
    assert curve.train[-1] == 0 < curve.train[0] and curve.chosen is None


def test_sizes_too_small_for_the_model_are_skipped_unless_asked_for(noisy):
    study = vs.study(noisy, "y", k=50, cv=3)
    assert study.learning_curve().values == [56, 80, 120, 160]
    assert study.learning_curve("60,75%,160").values == [60, 120, 160]
    with pytest.raises(vs.VoisinError, match="K is 50"):
        study.learning_curve([20, 160])


@pytest.mark.parametrize("cv", ["loo", "none"])
def test_a_study_without_plain_splits_gets_folds(noisy, cv):
    curve = vs.study(noisy, "y", k=1, cv=cv).validation_curve()
    assert curve.train[0] == 1 and curve.validation_scores.by_split().shape == (25, 10)
    assert "10-fold" in str(curve.chart("Training and validation").caption)


def test_a_smaller_training_part_keeps_groups_whole(noisy, monkeypatch):
    study = vs.study(noisy.assign(g=np.arange(300) // 5), "y", k=3, cv=3, group="g")
    score_both, parts = Validation.score_both, []

    def watched(self, *arguments):
        parts.extend(split.train for split in self.splits)
        return score_both(self, *arguments)

    monkeypatch.setattr(Validation, "score_both", watched)
    study.learning_curve([0.3])
    assert len(parts) == 3
    for part in parts:
        assert set(np.bincount(study.design.train[part] // 5)) == {0, 5} and len(part) < 60


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda study: study.validation_curve("n_neighbours"), "n_neighbors"),
        (lambda study: study.validation_curve("p"), "two values or more"),
        (lambda study: study.validation_curve("k", [1, 999]), "K is 999"),
        (lambda study: study.validation_curve(score="rmse"), "not a score for this target"),
        (lambda study: study.learning_curve([0]), "sizes has 0"),
        (lambda study: study.learning_curve([500]), "up to 192"),
    ],
)
def test_a_mistake_is_explained(knn, call, words):
    with pytest.raises(vs.VoisinError, match=words):
        call(knn)


def test_curves_are_worked_out_only_when_asked_for(noisy, tmp_path, capsys, monkeypatch):
    noisy.to_csv(tmp_path / "noisy.csv", index=False)
    command = ["study", str(tmp_path / "noisy.csv"), "--target", "y", "--k", "1:5", "--cv", "3"]
    assert main([*command, "--curves"]) == 0
    assert "Learning curve" in capsys.readouterr().out
    assert main([*command, "--curves", "--json"]) == 0
    along, learning = json.loads(capsys.readouterr().out)["curves"]
    assert along["train"][0] == 1 and learning["values"][-1] == 160
    monkeypatch.delattr(Validation, "score_both")
    assert main(command) == 0
    assert "Training against" not in capsys.readouterr().out


def test_a_model_with_nothing_to_vary_has_only_a_learning_curve(noisy):
    study = vs.study(noisy, "a", model="linear", cv=3)
    assert [curve.parameter for curve in study.curves] == [None] and study.cheap_curves == []
    with pytest.raises(vs.VoisinError, match="use learning_curve"):
        study.validation_curve()


def test_a_study_gives_its_own_rows(noisy, knn):
    assert knn.model.score(knn.test_rows, noisy.y[knn.design.test]) == knn.test.accuracy
    assert knn.train_rows.row_numbers.tolist() == (knn.design.train + 1).tolist()
    apart = vs.study(noisy[:200], "y", k=3, cv="none", test=noisy[200:])
    assert apart.test_rows.column("a").values.tolist() == noisy.a[200:].tolist()
