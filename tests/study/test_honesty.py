"""The default model, through a study: neither its test nor its own held-out rows flatter it."""

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from tests.study.report.tables import words
from tests.study.tables import buried, rare_events, shop
from voisin.model.file import model_state

pytestmark = pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")


def people(count, seed):
    """Each person has a place and a level, which are unrelated, and ten rows near both."""
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.normal(size=(count, 4)), 10, axis=0) + rng.normal(0, 0.05, (10 * count, 4))
    return pd.DataFrame(values, columns=[*"abcy"]).assign(person=np.arange(10 * count) // 10)


def inside(model, rows):
    low, high = model.predict_interval(rows, 0.9).T
    return np.mean((low <= rows["y"]) & (rows["y"] <= high))


@pytest.mark.parametrize("classes", [False, True])
def test_a_shuffled_target_shows_no_skill(classes):
    table, new = buried(800), buried(2000, seed=1)
    y = np.random.default_rng(0).permutation(table["y"])
    study = vs.study(table.assign(y=y > np.median(y) if classes else y), "y")
    assert "no-skill" in [notice.code for notice in study.notices]
    if classes:
        assert study.validation_score < 0.58
        assert np.abs(study.model.predict_proba(new) - 0.5).mean() < 0.07
    else:
        assert study.validation_score > 0.95 * y.std()
        assert study.model.predict(new).std() < 0.3 * y.std()


def test_groups_are_not_flattered():
    table = people(80, seed=0)
    study = vs.study(table, "y", group="person")
    assert vs.study(table, "y", drop="person").validation_score < 0.4
    assert study.validation_score > 0.85 * table["y"].std() and study.test.rmse > 0.6
    assert inside(study.model, people(300, seed=1)) > 0.8


def test_a_series_is_not_flattered():
    walk = np.cumsum(np.random.default_rng(0).normal(size=800))
    table = {"day": np.arange(800), "y": walk}
    at_random, in_order = (vs.study(table, "y", columns="day", time=time) for time in (None, "day"))
    assert min(in_order.validation_score, in_order.test.rmse) > 3 * at_random.test.rmse


@pytest.mark.parametrize(("target", "drop"), [("buys", "spend"), ("spend", "buys")])
@pytest.mark.parametrize("split", [{}, {"group": "key"}, {"time": "key"}])
def test_altering_the_test_rows_changes_nothing_fitted(target, drop, split):
    table = shop(rows=200).assign(key=np.arange(200) // 4, noise=np.random.default_rng(0).random(200))
    before = vs.study(table, target, drop=drop, **split)
    tested = before.design.test
    table.loc[tested, ["age", "visits", "size", "town"]] = [1000.0, -7, "aaa", None]
    if "time" in split:
        # Other splits are stratified, so their test rows depend on the targets.
        table.loc[tested, target] = table.loc[tested[::-1], target].to_numpy()
    after = vs.study(table, target, drop=drop, **split)
    np.testing.assert_equal(model_state(after.model), model_state(before.model))
    assert after.validation_score == before.validation_score


def test_its_intervals_and_sets_hold_the_truth_as_often_as_asked():
    new = buried(3000, seed=2)
    assert 0.86 < inside(vs.study(buried(), "y").model, new) < 0.94
    train, new = (table.assign(y=table["y"].round().clip(0, 3)) for table in (buried(), new))
    model = vs.study(train, "y").model
    sets = model.predict_set(new, coverage=0.9)
    assert 0.86 < np.mean([truth in members for truth, members in zip(new["y"], sets, strict=True)]) < 0.96
    assert all(label in members for label, members in zip(model.predict(new), sets, strict=True))


def test_its_threshold_comes_from_its_single_fit():
    study = vs.study(rare_events(), "kind")
    assert (study.design.kind, study.calibrated) == ("internal", True)
    assert 0.03 < study.threshold.value < 0.5 and "tuned on validation predictions" in words(study)
