"""Each notice fires on the fault that it names, and none on a clean table."""

import numpy as np
import pandas as pd
import pytest

import voisin as vs

ROWS = 400


def clean(seed=0, rows=ROWS):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    amount = table["a"] + table["b"] + rng.normal(0, 0.4, rows)
    return table.assign(
        colour=rng.choice(["red", "blue"], rows), y=np.where(amount > 0, "up", "down")
    ), amount


def codes(table, **options):
    return [notice.code for notice in vs.study(table, "y", classic=True, cv=3, **options).notices]


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_table_raises_none(seed):
    table, amount = clean(seed)
    assert codes(table) == codes(table.assign(y=amount)) == codes(table, scale="none") == []
    assert codes(table.sort_values("y")) == []


@pytest.mark.parametrize(
    "leak",
    [
        lambda table, amount: amount * 3,
        lambda table, amount: table["y"].str.upper().str[:2],
        lambda table, amount: np.where(table["y"] == "up", table["c"], np.nan),
    ],
)
def test_a_column_that_gives_the_class_away(leak):
    table, amount = clean()
    assert codes(table.assign(later=leak(table, amount))) == ["target-leak"]


def test_a_column_that_gives_the_number_away():
    table, amount = clean()
    assert codes(table.assign(y=amount, with_tax=amount * 1.2)) == ["target-leak"]
    assert "target-leak" in codes(table.assign(y=np.exp(2 * amount), logarithm=amount))


@pytest.mark.parametrize(
    "options", [{}, {"model": "tree,logistic", "cv": 3}, {"classic": True, "costs": "1,3"}]
)
def test_the_conclusion_also_gives_the_score_without_a_leak(options):
    table, amount = clean()
    study = vs.study(table.assign(later=amount * 3), "y", **options)
    honest = vs.study(table, "y", **options | {"model": study.best.family})
    assert "later" in study.model.columns and study.without_leaks.columns == ("later",)
    assert study.without_leaks.estimate.value == honest.headline.value < study.headline.value
    assert study.to_dict()["without_leaks"]["value"] == honest.headline.value
    assert 'without the column "later"' in " ".join(study.text().split())
    assert honest.without_leaks is None


def test_the_columns_derived_from_a_leak_go_with_it():
    table, amount = clean()
    table = table.assign(other=np.random.default_rng(1).normal(0, amount.std(), ROWS))
    study = vs.study(table.assign(later=amount), "y", model="logistic", derive="total = later + other")
    assert study.without_leaks.estimate.value == vs.study(table, "y", model="logistic").headline.value


def test_a_leak_is_only_named_when_no_other_column_or_no_test_is_left():
    table, amount = clean()
    leaks = table[["y"]].assign(later=amount, again=-amount)
    for study in (vs.study(leaks, "y"), vs.study(table.assign(later=amount), "y", test_size=0, k=1)):
        assert study.without_leaks is None and "target-leak" in [notice.code for notice in study.doubts]


def test_copies_that_a_classic_split_parts_are_scored_apart():
    table, _ = clean()
    study = vs.study(pd.concat([table, table[:200]]), "y", k=1, classic=True)
    assert [notice.code for notice in study.notices] == ["duplicate-rows"]
    trained = {row % ROWS for row in study.design.train}
    assert study.novel.rows == sum(row % ROWS not in trained for row in study.design.test)
    assert study.novel.estimate.value < study.test.accuracy


def test_a_table_made_of_copies():
    assert "duplicate-rows" in codes(pd.concat([clean(rows=60)[0]] * 8))


def test_rows_that_repeat_by_chance_are_not_duplicates():
    table, _ = clean()
    assert codes(table.assign(a=table["a"].round(), b=table["b"].round()).drop(columns="c")) == []


@pytest.mark.parametrize("name", ["patient", "customer_id", "PatientNumber", "code du client"])
def test_a_repeated_identifier_calls_for_group(name):
    table = clean()[0].assign(**{name: [f"p{row // 4}" for row in range(ROWS)]})
    assert "repeated-identifier" in codes(table)
    assert "repeated-identifier" in codes(table, drop=name)
    assert "repeated-identifier" not in codes(table, group=name)


def test_a_date_calls_for_time():
    table = clean()[0].assign(day=pd.date_range("2024-01-01", periods=ROWS))
    assert (codes(table), codes(table, time="day")) == (["time-column"], ["column-left-out"])
    assert codes(table, drop="day") == ["time-column"]


def test_shuffled_labels_show_no_skill():
    quiet = 0
    for seed in range(8):
        table, amount = clean(seed, 150)
        y = np.random.default_rng(seed).permutation(amount if seed % 2 else table["y"])
        quiet += "no-skill" not in [notice.code for notice in vs.study(table.assign(y=y), "y").notices]
    assert quiet <= 1


def test_a_small_test():
    assert "small-test" in codes(clean()[0], test_size=12)


def test_a_test_on_few_groups():
    table = clean()[0].assign(y=clean()[1])
    few, many = (codes(table.assign(site=np.arange(ROWS) % count), group="site") for count in (20, 200))
    assert ("small-test" in few, "small-test" in many) == (True, False)


def test_a_scarce_class():
    table, _ = clean()
    table.loc[:4, "y"] = "flat"
    assert "scarce-class" in codes(table)


def test_a_column_that_dominates_unscaled_distances():
    table, _ = clean()
    table["a"] *= 1000
    assert (codes(table, scale="none"), codes(table)) == (["dominant-column"], [])


@pytest.mark.filterwarnings("error")
def test_rows_far_from_training():
    model, rows = vs.study(clean()[0], "y", classic=True).model, clean(1)[0]
    model.predict(rows)
    rows.loc[6, "b"] = 500
    with pytest.warns(vs.VoisinWarning, match=r"far from all the training rows, in b \(row 7\)"):
        model.predict(rows)


@pytest.mark.parametrize("score", ["f1", "recall", "specificity", "precision"])
def test_guessing_is_no_skill_by_any_score(score):
    table, rng = clean()[0], np.random.default_rng(1)
    assert "no-skill" not in codes(table, score=score)
    for labels in (["no", "no", "yes"], list("abcd")):
        assert "no-skill" in codes(table.assign(y=rng.choice(labels, ROWS)), score=score, k=1)


def test_the_baseline_is_the_best_constant_for_the_score():
    table = clean()[0].assign(y=["no", "no", "no", "yes"] * (ROWS // 4))
    baselines = [vs.study(table, "y", classic=True, score=score).baseline for score in ("accuracy", "f1")]
    assert baselines == pytest.approx([0.75, 2 * 0.25 / 1.25])
    skewed = vs.study(table.assign(y=[0.5, 1, 1, 1, 100] * (ROWS // 5)), "y", classic=True, score="mae")
    assert set(skewed.trial.trivial.predicted[0]) == {1}


def test_a_category_of_many_levels_that_gives_the_class_away():
    table, rng = clean()[0], np.random.default_rng(0)
    code = rng.integers(0, 30, ROWS) * 2
    assert "target-leak" not in codes(table.assign(code=code), categorical="code")
    assert "target-leak" in codes(table.assign(code=code + (table["y"] == "up")), categorical="code")
