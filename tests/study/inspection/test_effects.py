import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence

import voisin as vs
from tests.study.report.tables import study, table, words


def centred(values):
    return np.array(values) - np.mean(values)


def test_the_shape_of_a_number_and_of_a_category_are_recovered(default):
    curve, kind = default.effects("curved"), default.effects("Kind")
    assert centred(curve.predictions) == pytest.approx(centred(np.square(curve.values)), abs=0.4)
    assert kind.values == ["a", "b", "c"]
    assert kind.predictions - kind.predictions[0] == pytest.approx([0, 1, -1.5], abs=0.15)
    assert default.effects("noise").swing < 0.3


def test_a_date_shows_its_trend_apart_from_its_weekday(default):
    trend, week, year = (default.effects("date", by) for by in (None, "weekday", "month"))
    days = (pd.to_datetime(trend.values) - pd.Timestamp("2024-01-01")).days
    assert centred(trend.predictions) == pytest.approx(centred(4 * days / 364), abs=0.3)
    assert centred(week.predictions) == pytest.approx(centred([0, 0, 0, 0, 0, 3, 0]), abs=0.2)
    assert centred(year.predictions) == pytest.approx(centred(np.arange(12) / 3), abs=0.3)


def test_a_report_follows_a_date_by_what_shows_most():
    hours = np.random.default_rng(0).integers(0, 24 * 30, 600)
    data = {"when": pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h"), "y": 5.5 * (hours % 24 == 18)}
    effect = vs.study(pd.DataFrame(data), "y", model="tree", task="regression", cv="none").main_effects[
        "when"
    ]
    assert effect.by == "hour" and effect.predictions.tolist() == pytest.approx([0] * 18 + [5.5] + [0] * 5)


def test_scikit_learn_finds_the_same_curve(known):
    small = vs.study(known[:600], "y")
    ours, rows = small.effects("curved"), known.iloc[small.design.test]
    theirs = partial_dependence(small.model, rows, ["curved"], custom_values={"curved": ours.values[:3]})
    assert theirs["average"][0] == pytest.approx(ours.predictions[:3])


@pytest.mark.parametrize("classes", ["ny", "abc"])
def test_classes_get_probabilities_as_in_scikit_learn(classes):
    data = pd.DataFrame(table(classes=classes) | {"kind": list("uvw") * 50})
    result = vs.study(data, "y", model="logistic", cv="none")
    ours = result.effects("kind")
    theirs = partial_dependence(result.model, data, ["kind"], categorical_features=["kind"])["average"]
    assert ours.classes == (tuple("abc") if len(classes) > 2 else ("y",))
    assert np.atleast_2d(ours.predictions.T) == pytest.approx(theirs)


def test_effects_are_in_the_units_of_the_target_whatever_the_scale_learned():
    x = np.random.default_rng(0).uniform(0, 4, 200)
    effect = vs.study({"x": x, "y": np.exp(x)}, "y", model="linear", target_scale="log").effects("x")
    assert effect.predictions == pytest.approx(np.exp(effect.values), rel=0.05)


def test_a_level_does_not_keep_the_mean_that_it_had_in_training():
    codes = np.arange(400) % 80
    data = {"town": [f"t{code}" for code in codes], "y": codes + np.random.default_rng(0).normal(size=400)}
    effect = vs.study(data, "y", model="linear", test_size=0, cv="none").effects("town")
    assert len(effect.values) == 30
    assert effect.predictions == pytest.approx([int(town[1:]) for town in effect.values], abs=3)


def test_a_missing_cell_has_its_own_effect():
    x = np.random.default_rng(0).normal(size=200)
    data = {"x": np.where(np.arange(200) % 4, x, np.nan), "y": np.where(np.arange(200) % 4, x, 10)}
    effect = vs.study(data, "y", model="tree", cv="none").effects("x")
    assert effect.if_missing == pytest.approx(10) and "10 (when it is missing)" in words(effect)


def test_a_curve_follows_round_values_and_no_stray_row():
    rng = np.random.default_rng(0)
    cost = np.append(25.51, rng.choice([0, 2.99, 3.99], 299))
    data = {"age": rng.integers(18, 85, 300), "cost": cost, "y": rng.normal(size=300)}
    result = vs.study(data, "y", model="linear", test_size=0, cv="holdout")
    assert result.effects("age").values == list(range(20, 81, 5))
    assert result.effects("cost").values == [0, 2.99, 3.99]


def test_a_curve_gives_no_cell_away(default, known):
    assert not np.isin(default.effects("curved").values, known["curved"]).any()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["c00"], 'Did you mean "c0"'),
        (["y"], 'no column "y"'),
        (["c0", "hour"], "no dates"),
        (["c0", "x"], "hour"),
    ],
)
def test_a_wrong_question_gets_a_clear_error(arguments, said):
    with pytest.raises(vs.VoisinError, match=said):
        study(k=3).effects(*arguments)


def test_effects_side_by_side_draw_the_same_classes():
    a, b = np.random.default_rng(0).integers(0, 4, (2, 600))
    data = {"a": np.where(a == 3, np.nan, a), "b": b, "y": [f"k{n}" for n in 4 * a + b]}
    charts = vs.study(data, "y", model="tree", cv="none").charts()
    first, second = charts["Effect of a"], charts["Effect of b"]
    assert first.groups == second.groups and len(first.layers) == len(second.layers)
