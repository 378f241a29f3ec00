import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance

import voisin as vs
from tests.study.report.tables import study, table, words
from voisin.metrics.scores import SCORES
from voisin.study.inspection import importance as shuffling

ONE_FIT = {"cv": "none"}


def line(rows, seed=0, **columns):
    """y = 2a + b + a noise of variance 1."""
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, rows))
    return {"a": a, "b": b, "c": c, "y": 2 * a + b + noise} | columns


def test_true_columns_come_first_and_noise_gets_about_nothing(default):
    found = default.importance
    assert list(found)[:3] == ["curved", "date", "kind"]
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert max(abs(found["noise"]), abs(found["levels"])) < 0.01 * found["curved"]
    assert [loss.columns for loss in found.leaders(5)] == [("curved",), ("date",), ("kind",)]


@pytest.mark.parametrize("family", ["tree", "forest", "boosting", "logistic", "bayes"])
def test_every_family_ignores_the_noise_that_it_learned_by_heart(family):
    data = table(400) | {"levels": [f"n{level}" for level in np.random.default_rng(1).integers(0, 60, 400)]}
    found = vs.study(data, "y", model=family, test_size=0.5, **ONE_FIT).importance
    assert next(iter(found)) == "c0" and found["levels"] < 0.1 * found["c0"]


@pytest.mark.parametrize(("classes", "score"), [((), "mae"), ("ny", "accuracy"), ("abc", "log_loss")])
def test_the_shortcuts_equal_predicting_every_shuffled_table(classes, score):
    data = table(classes=classes, gaps=True) | {"kind": list("uvw") * 50, "flag": [0, 0, 0, 0, 1] * 30}
    result = study(data, k=5, score=score)
    shuffler = shuffling.Shuffler.of(result.trial, result.score, 90, np.random.default_rng(0))
    test = pd.DataFrame(data).iloc[result.design.test].reset_index(drop=True)
    sets = [("c0",), ("kind",), ("flag",), ("c1", "kind")]
    assert (np.sort(shuffler.donors) == np.arange(len(test))).all() and len(shuffler.donors) == 3

    def measured(frame):
        made = result.model.apply(result.model.read(frame))
        if score == "log_loss":
            return np.mean(np.log(made.proba[np.arange(len(test)), result.trial.sample.y].clip(2**-52)))
        return np.mean(made.values == test["y"] if classes else -np.abs(made.values - test["y"]))

    for names, loss in zip(sets, shuffler.losses(sets), strict=True):
        tables = [test.assign(**{n: test[n].to_numpy()[order] for n in names}) for order in shuffler.donors]
        assert loss.value == pytest.approx(measured(test) - np.mean(list(map(measured, tables))), abs=1e-9)


def test_the_interval_holds_the_true_loss():
    result = vs.study(line(4400), "y", model="linear", test_size=4000, score="mse", **ONE_FIT)
    slope = np.diff(result.model.predict({"a": [0, 1], "b": [0, 0], "c": [0, 0]}))[0]
    held, widths = 0, []
    for seed, rows in enumerate(np.arange(4000).reshape(40, 100)):
        whole = result.trial
        trial = replace(
            whole,
            inputs=whole.inputs.take(rows),
            sample=whole.sample.take(rows),
            outcome=whole.outcome.take(rows),
        )
        (loss,) = shuffling.Shuffler.of(trial, SCORES["mse"], 300, np.random.default_rng(seed)).losses(
            [("a",)]
        )
        held += loss.interval[0] < 4 * slope < loss.interval[1]
        widths.append(np.ptp(loss.interval))
    assert held >= 36 and np.mean(widths) < 4 * slope


def test_columns_that_stand_in_for_one_another_are_shuffled_together():
    data = line(500)
    data |= {"cube": data["a"] ** 3, "band": [f"b{round(2 * value)}" for value in data["b"]]}
    result = vs.study(data, "y", model="forest", param={"n_estimators": 20}, **ONE_FIT)
    found = result.importance
    assert [set(group.columns) for group in found.groups] == [{"a", "cube"}, {"b", "band"}]
    assert found.groups[0].value > max(found["a"], found["cube"])
    assert "stand in for one another" in words(found)
    together = result.main_effects[found.groups[0].columns[0]]
    assert together.swing > 1.3 * result.effects(together.column).swing


def test_after_a_refit_the_model_measured_is_the_one_that_never_saw_the_test():
    assert study(k=1, refit=True).importance == study(k=1).importance


@pytest.mark.parametrize("options", [{}, {"cv": "none"}, {"group": "g"}, {"time": "g"}])
def test_without_a_test_the_settings_are_fitted_again(options):
    """One neighbour knows its training rows by heart, so on them every column would seem to count."""
    data = line(400, g=np.arange(400) // 4)
    found = study(data, k=1, test_size=0, **options).importance
    assert (found.held_out, found.refitted_rows) == (100, 300) and "For lack of test rows" in words(found)
    assert next(iter(found)) == "a" and found["c"] < 0.2 * found["a"]


def test_rows_of_one_group_count_as_one_in_the_interval():
    data = {name: np.repeat(values, 10) for name, values in line(400).items()} | {"g": np.arange(4000) // 10}
    data["c"] = np.random.default_rng(1).normal(size=4000)
    widths = [
        np.ptp(vs.study(data, "y", model="linear", **ONE_FIT, **options).importance.intervals["a"])
        for options in ({"group": "g"}, {"drop": "g"})
    ]
    assert widths[0] > 1.5 * widths[1]


@pytest.mark.parametrize("role", ["group", "time"])
def test_a_column_with_few_independent_values_gets_no_interval(role):
    """It takes ten values in the test, where an interval would miss the true loss one time in six."""
    data = line(1000, unit=np.arange(1000) // 20)
    slow = np.random.default_rng(2).normal(size=50)[data["unit"]]
    data |= {"slow": slow, "y": data["y"] + 3 * slow}
    found = vs.study(data, "y", model="linear", **ONE_FIT, **{role: "unit"}).importance
    assert found.intervals["slow"] is None and found.intervals["a"][0] > 0
    assert [loss.columns[0] for loss in found.leaders(3)] == ["slow", "a", "b"]


def test_a_column_is_shuffled_and_moved_with_those_derived_from_it():
    data = line(600)
    data["y"] = data["a"] ** 2 + data["b"] * data["c"]
    result = vs.study(data, "y", model="linear", derive=["square=a^2", "product=b*c"], **ONE_FIT)
    assert result.importance["a"] == pytest.approx(result.importance["square"]) and result.importance["a"] > 1
    assert abs(result.importance["b"]) < 1e-6 < result.importance["product"]
    effect = result.effects("a")
    assert effect.predictions == pytest.approx(np.square(effect.values), abs=0.6) and not effect.moved


def test_heavy_rows_decide_what_matters():
    data = line(600, w=np.tile([1000, 1, 1], 200))
    data["y"] = 3 * np.where(data["w"] > 1, data["c"], data["a"])
    result = vs.study(data, "y", model="linear", row_weight="w", **ONE_FIT)
    assert result.importance["c"] == pytest.approx(3 * np.sqrt(2), rel=0.3) and result.importance["a"] < 0.1


def test_a_score_that_is_blind_gives_way_to_the_brier_score():
    data = line(2000)
    data["y"] = np.random.default_rng(1).random(2000) < 0.02 + 0.25 * (data["b"] > 0.8)
    found = vs.study(data, "y", model="logistic", score="accuracy", **ONE_FIT).importance
    assert found.score.name == "brier" and found.leaders(3)[0].columns == ("b",)


def test_accuracy_gives_way_too_when_most_of_a_class_is_missed():
    data = line(3000, flag=np.arange(3000) % 25 == 0)
    data["y"] = (data["y"] + np.random.default_rng(1).normal(0, 8, 3000) > 10) | data["flag"]
    found = vs.study(data, "y", model="logistic", score="accuracy", **ONE_FIT).importance
    assert found.score.name == "brier" and [loss.columns[0] for loss in found.leaders(2)] == ["flag", "a"]


def test_a_sample_keeps_the_rare_class_and_gives_the_same_figure(monkeypatch):
    data = line(8000)
    data["y"] = data["y"] > 5
    options = {"model": "logistic", "test_size": 0.75, "score": "log_loss", **ONE_FIT}
    whole = vs.study(data, "y", **options).importance
    monkeypatch.setattr(shuffling, "_MOST_SAMPLED", 1000)
    result = vs.study(data, "y", **options)
    assert f"a sample of {result.importance.rows:,} of the 6,000 test rows" in words(result.importance)
    assert result.importance["a"] == pytest.approx(whole["a"], rel=0.3)
    rows, weights = shuffling._scored_rows(result.trial.outcome, 1000, np.random.default_rng(0))
    assert result.trial.outcome.truth[rows].sum() == result.trial.outcome.truth.sum()
    assert weights.sum() == pytest.approx(6000)


def test_of_very_many_columns_the_likeliest_are_measured_a_few_at_a_time(monkeypatch):
    data = dict(reversed(table(200, columns=70).items()))
    monkeypatch.setattr(shuffling, "_MOST_PREDICTIONS", 1000)
    found = study(data, k=9).importance
    assert (len(found), found.skipped, next(iter(found))) == (50, 20, "c0")
    assert "Of 70 columns, only the 50" in words(found)
    monkeypatch.setattr(shuffling, "_MOST_CELLS", 3000)
    assert study(data, k=9).importance == found


def test_free_text_has_an_importance():
    rng = np.random.default_rng(0)
    moods = rng.choice(["delighted", "furious"], 200)
    fill = rng.choice([f"word{letter}{other}" for letter in "abcdef" for other in "ghijkl"], (200, 5))
    notes = [" ".join([*row, mood]) for row, mood in zip(fill, moods, strict=True)]
    result = study({"note": notes, "x": rng.normal(size=200), "y": moods}, k=5, text="note")
    assert next(iter(result.importance)) == "note" and "note" not in result.to_dict()["effects"]
    with pytest.raises(vs.VoisinError, match="no number, category or date"):
        result.effects("note")


def test_a_tiny_table_has_no_importance_and_says_so():
    result = study(table(rows=6), k=5, cv="none", test_size=0)
    assert result.to_dict()["importance"] == {} and "too few rows" in words(result.importance)


def test_it_waits_to_be_asked_for_and_is_the_same_on_any_threads():
    result = study(jobs=1)
    assert result.text() and "_importance" not in vars(result) and result.jobs == 1
    assert result.importance == study(jobs=2).importance == pickle.loads(pickle.dumps(result.importance))


def test_it_shows_itself_in_the_language_of_its_study(default):
    assert default.main_effects and "Hausse de l’erreur" in str(default.in_language("fr").importance)
    french = default.in_language("fr")
    assert all("Effet de" in str(one) for one in (french.effects("kind"), french.main_effects["kind"]))
    assert "Rise in RMSE" in str(default.importance)


def test_the_json_has_importance_and_effects(default):
    data = json.loads(json.dumps(default.to_dict(), allow_nan=False))
    assert list(data["importance"].items()) == list(default.importance.items())
    low, high = data["importance_details"]["intervals"]["curved"]
    assert 0 < low < data["importance"]["curved"] < high
    assert data["effects"]["kind"]["predictions"] == default.effects("kind").predictions.tolist()


def test_scikit_learn_finds_the_same_importance(default, known):
    test, names = known.iloc[default.design.test], list(default.model.columns)
    theirs = permutation_importance(
        default.model,
        test[names],
        test["y"],
        scoring="neg_root_mean_squared_error",
        n_repeats=3,
        random_state=0,
    )
    assert theirs.importances_mean == pytest.approx([default.importance[n] for n in names], rel=0.1, abs=0.02)
    assert default.model.score(test, test["y"]) == pytest.approx(default.test.r2)
