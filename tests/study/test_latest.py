"""A table in time order that is split at random also gives its score on the latest rows."""

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from voisin.locale import render
from voisin.model.steps import Conformal
from voisin.study import time_order

ROWS = 600


def walks(seed=0):
    steps = np.random.default_rng(seed).normal(size=(ROWS, 5))
    return pd.DataFrame(steps.cumsum(axis=0), columns=[*"abcd", "y"])


def independent():
    table = walks().diff().fillna(0)
    return table.assign(y=table["a"] + table["b"] + table["y"] / 10)


def studied(table, **options):
    study = vs.study(table, "y", classic=True, cv=3, **options)
    return study, render(study.document().blocks[-1].text), {notice.code for notice in study.doubts}


@pytest.mark.parametrize("seed", range(3))
def test_random_walks_are_scored_on_their_last_rows(seed):
    table = walks(seed)
    study, conclusion, doubts = studied(table)
    past = vs.study(table[:480], "y", classic=True, k=study.best_params["n_neighbors"], test_size=0, cv=2)
    errors = past.model.apply(past.model.read(table[480:])).values - table["y"][480:]
    assert study.latest.estimate.value == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert study.latest.estimate.value > 2 * study.headline.value and "series" in doubts
    assert 0 < conclusion.index("the last 120 rows") < conclusion.index("drawn at random")
    assert ("of no use" in conclusion) == (study.latest.estimate.value >= study.latest.baseline)
    assert study.to_dict()["latest"]["value"] == study.latest.estimate.value


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", 1.7e9 + 60.0 * np.arange(ROWS)),
        ("timestamp", 1.7e12 + 1000.0 * np.arange(ROWS)),
        ("when", pd.date_range("2024-01-01", periods=ROWS)),
    ],
)
def test_a_column_gives_the_order_of_a_shuffled_file(name, times):
    study, conclusion, doubts = studied(walks().assign(**{name: times}).sample(frac=1, random_state=0))
    assert (study.latest.column, study.latest.worse, "time-column" in doubts) == (name, True, True)
    assert render(study.score.show(study.latest.estimate.value)) in conclusion
    assert render(study.score.show(study.headline.value)) in conclusion


def test_classes_in_a_series():
    table = walks(1)
    study, _, doubts = studied(table.assign(y=table["y"] // 4 % 2))
    assert "series" in doubts and study.latest.estimate.value < study.headline.value - 0.2


def test_dates_that_change_nothing_stay_out_of_the_conclusion():
    table = independent().assign(day=pd.date_range("2024-01-01", periods=ROWS))
    study, conclusion, doubts = studied(table, drop="day")
    assert not study.latest.worse and "latest" not in conclusion
    assert not doubts and "time-column" in [notice.code for notice in study.notices]
    assert studied(table, time="day")[0].latest is None


def test_a_sorted_table_is_no_series():
    table = independent()
    classes = table.assign(y=pd.qcut(table["y"], 4, labels=list("pqrs")).astype(str))
    halves = pd.concat([part.sort_values("y") for part in (classes[:300], classes[300:])])
    for sorted_table in (table.sort_values("y"), table.sort_values("a"), classes.sort_values("y"), halves):
        assert studied(sorted_table)[0].latest is None
    assert studied(walks().sort_values("y"))[0].latest is None


def test_a_duration_or_a_birth_date_orders_nothing():
    rng = np.random.default_rng(0)
    born = pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(15_000, size=ROWS), "D")
    assert studied(independent().assign(time=rng.exponential(30, ROWS), birth_date=born))[0].latest is None


def test_the_dates_of_a_smooth_series_are_no_leak_and_its_report_gives_no_flattering_error():
    table = walks().assign(y=walks()["y"].cumsum(), day=pd.date_range("2024-01-01", periods=ROWS))
    study, _, doubts = studied(table)
    assert "time-column" in doubts and "target-leak" not in doubts
    assert "On average" not in render(study.full_document().blocks[1].text)


def test_a_date_that_the_file_does_not_follow_does_not_hide_a_series():
    days = pd.date_range("2024-01-01", periods=ROWS)
    for other in (days[0], np.random.default_rng(0).permutation(days)):
        assert "series" in studied(walks().assign(other=other))[2]
        assert studied(walks().assign(other=other, day=days)[::-1])[0].latest.column == "day"


def test_a_series_whose_target_always_rises():
    assert "series" in studied(walks().assign(y=lambda table: table["y"] + 5 * np.arange(ROWS)))[2]


def test_quantities_that_are_named_after_a_period_order_nothing():
    table = independent().assign(yearly_revenue=np.random.default_rng(0).uniform(4e8, 3e9, ROWS))
    for name in ("monthly_income", "hours per week", "candidate_score"):
        assert studied(table.rename(columns={"a": name}).sort_values(name))[0].time_order is None


def dated(table):
    return table.assign(day=pd.date_range("2024-01-01", periods=len(table)))


@pytest.mark.parametrize("options", [{}, {"model": "boosting"}, {"k": "1:25"}])
def test_a_drifting_table_keeps_its_predictions_and_says_that_its_intervals_are_widened(options, monkeypatch):
    table = dated(walks())
    study, folded = vs.study(table, "y", **options), vs.study(table, "y", cv=3, **options)
    assert "already widened" in render(study.doubts[0].message)
    assert "too narrow" in render(folded.doubts[0].message)
    monkeypatch.setattr(time_order, "_FEWEST_TRIED", ROWS)
    assert vs.study(table, "y", **options).headline.value == study.headline.value


def test_the_sets_of_drifting_classes_are_widened():
    table = dated(walks().assign(y=lambda table: table["y"] // 4 % 2))
    wide, narrow = (vs.study(table, "y", model="forest", cv=cv).model.step(Conformal) for cv in (None, 10))
    assert wide.margin(0.9) > narrow.margin(0.9)


def test_the_intervals_of_a_drifting_table_hold_far_more_later_rows():
    def covered(**options):
        # One walk may stray for the whole period, so several are averaged.
        for table in map(dated, map(walks, range(6))):
            study = vs.study(table[:540], "y", **options)
            low, high = study.model.predict_interval(table[540:], 0.9).T
            yield table["y"][540:].between(low, high).mean()

    assert sum(covered()) > 1.5 * sum(covered(cv=2))


def test_the_test_rows_do_not_decide_whether_sets_are_widened():
    table = dated(independent().assign(y=lambda table: table["y"] > 0))
    study = vs.study(table, "y", model="logistic")
    late = table.index.isin(study.design.test) & (table.index > ROWS / 2)
    changed = vs.study(table.assign(a=table["a"].mask(late, -table["a"])), "y", model="logistic")
    assert not (study.widened or changed.widened)


def test_classes_that_were_gathered_one_after_the_other_keep_their_sets():
    table = dated(independent().assign(y=np.arange(ROWS) > 0.85 * ROWS))
    assert not vs.study(table, "y", model="logistic").widened


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
def test_a_column_that_only_grows_with_time_is_no_leak(options):
    table = dated(walks().assign(y=walks()["y"].cumsum(), people=np.arange(ROWS) ** 1.1))
    _, conclusion, doubts = studied(table, **options)
    assert "target-leak" not in doubts and 'the latest 120 rows by "day"' in conclusion
    assert studied(table.assign(taxed=table["y"] * 1.2), **options)[0].without_leaks.columns == ("taxed",)


def test_the_date_of_the_outcome_is_a_leak():
    table = dated(independent().assign(y=lambda table: table["y"] > 0))
    assert studied(table.assign(day=table["day"].where(table["y"])))[0].without_leaks.columns == ("day",)


def test_a_score_on_a_short_period_says_why_it_has_no_interval():
    study, conclusion, _ = studied(dated(walks().assign(y=walks()["y"].cumsum())), time="day", score="mae")
    assert study.lead.interval is None and "the period is too short" in conclusion


def test_widened_intervals_of_a_small_table_still_reach_99_percent():
    table = dated(walks())[:300]
    study = vs.study(table, "y", model="tree")
    assert study.widened and np.isfinite(study.model.predict_interval(table, 0.99)).all()


def test_a_model_that_predicts_the_latest_rows_better_keeps_its_intervals():
    rng = np.random.default_rng(0)
    x = np.arange(ROWS) + rng.normal(size=ROWS)
    table = dated(pd.DataFrame({"x": x, "y": x + rng.normal(size=ROWS) * np.linspace(10, 1, ROWS)}))
    study = vs.study(table, "y", model="linear")
    low, high = study.model.predict_interval(table, 0.9).T
    assert table["y"].between(low, high).mean() > 0.85 and not study.widened


def test_a_refit_lets_the_widened_intervals_of_a_falling_target_pass_zero():
    table = dated(walks().assign(y=lambda table: table["y"] - np.arange(ROWS)))
    table["y"] += 1 - table["y"].min()
    for refit in (False, True):
        study = vs.study(table, "y", model="tree", refit=refit)
        assert study.widened and study.model.predict_interval(table[-1:], 0.9)[0, 0] < 0
