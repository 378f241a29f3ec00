"""Intervals on the tables that flatter. benchmarks/coverage.py measures them on whole studies."""

import numpy as np
import pytest
from scipy import signal, stats

import voisin as vs
from voisin.locale import render
from voisin.metrics.intervals import beats, estimate, leading
from voisin.metrics.outcome import Outcome
from voisin.metrics.scores import MEDIAN_ERROR, SCORES
from voisin.metrics.uncertainty import standard_error
from voisin.study.report.conclusion import conclusion

OF_CLASSES = [name for name, score in SCORES.items() if score.task == "classification"]


def of_errors(errors):
    return Outcome(errors, np.zeros((1, len(errors))))


def of_classes(truth, predicted, n_classes=2):
    shares = np.eye(n_classes)[predicted][np.newaxis]
    return Outcome(truth, predicted[np.newaxis], shares, n_classes, 1 if n_classes == 2 else None)


def coverage(estimates, truth):
    printed = [one.interval for one in estimates if one.interval]
    assert len(printed) > len(estimates) / 2
    return np.mean([low <= truth <= high for low, high in printed])


@pytest.mark.parametrize("others", [0, 800])
def test_the_rmse_of_lognormal_errors_is_covered(others):
    draws = np.random.default_rng(0).lognormal(0, 0.9, (150, 200 + others))
    found = [estimate(SCORES["rmse"], of_errors(row[:200]), other_errors=row[200:]) for row in draws]
    assert coverage(found, np.exp(0.9**2)) >= 0.93


def test_a_plainly_heavy_tail_leaves_room_for_errors_too_rare_to_be_seen():
    """One error in 1,500 is huge, so half of the samples have none, and show only their heavy tail."""
    rng, rare, size = np.random.default_rng(0), 1 / 1500, 33
    draws = np.where(rng.random((300, 1000)) < rare, size, rng.exponential(size=(300, 1000)))
    found = [estimate(SCORES["rmse"], of_errors(row[:200]), other_errors=row[200:]) for row in draws]
    assert coverage(found, np.sqrt(2 * (1 - rare) + rare * size**2)) >= 0.86


@pytest.mark.parametrize("name", ["rmse", "mse", "r2"])
def test_a_mean_of_few_squares_has_no_interval_however_normal_they_look(name):
    truth, noise = np.random.default_rng(0).normal(size=(2, 200))
    few, enough = (
        vs.evaluate({"y": truth[:n], "p": (truth + noise)[:n]}, "y", "p", score=name) for n in (199, 200)
    )
    assert few.headline.interval is None and enough.lead is enough.headline and enough.lead.interval
    assert few.to_dict()["lead"]["score"] == "mae"
    assert few.lead.interval[0] < few.mae < few.lead.interval[1]
    assert "fewer than 200 predictions" in " ".join(few.text().split()) and "MAE: " in few.text()
    outcome = Outcome(truth[:40], (truth + noise)[np.newaxis, :40])
    assert estimate(SCORES[name], outcome, other_errors=np.abs(noise[40:])).interval


def test_the_mae_of_a_few_skewed_errors_is_covered():
    draws = np.random.default_rng(0).lognormal(0, 1.5, (100, 20)) - np.exp(1.5**2 / 2)
    truth = 2 * np.exp(1.5**2 / 2) * (2 * stats.norm.cdf(1.5 / 2) - 1)
    assert coverage([estimate(SCORES["mae"], of_errors(row)) for row in draws], truth) >= 0.93


def test_normal_errors_keep_a_narrow_interval():
    draws = np.abs(np.random.default_rng(0).normal(size=(60, 1000)))
    found = [estimate(SCORES["rmse"], of_errors(row[:200]), other_errors=row[200:]) for row in draws]
    exact = np.ptp(np.sqrt(200 / stats.chi2.ppf([0.025, 0.975], 200)))
    assert np.median([np.ptp(one.interval) for one in found]) == pytest.approx(exact, rel=0.1)


def test_a_tail_seen_only_in_validation_raises_the_high_end():
    errors = np.abs(np.random.default_rng(0).normal(size=1000))
    errors[-3:] = 15
    alone, told = (
        estimate(SCORES["rmse"], of_errors(errors[:200]), other_errors=others).interval
        for others in (None, errors[200:])
    )
    assert told[0] == alone[0]
    assert alone[1] < np.sqrt(np.mean(errors**2)) < told[1]


def test_errors_that_last_in_time_are_covered_in_any_row_order():
    rng = np.random.default_rng(0)
    series = signal.lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(100, 500)))[:, 100:]
    times = rng.permutation(400)
    found = [estimate(SCORES["mae"], of_errors(row[times]), times=times) for row in series]
    assert coverage(found, np.sqrt(2 / np.pi)) >= 0.9


def test_six_groups_are_covered():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 35)
    draws = 0.9**0.5 * rng.normal(size=(200, 6))[:, groups] + 0.1**0.5 * rng.normal(size=(200, 210))
    assert coverage([estimate(SCORES["rmse"], of_errors(row), groups) for row in draws], 1) >= 0.92


@pytest.mark.parametrize("rows", [200, 30_000])
def test_three_rare_rows_that_are_all_found_leave_room_for_missing_half(rows):
    truth = np.append(np.arange(rows) % 2, [2, 2, 2])
    predicted = np.where((np.arange(rows + 3) < rows / 10), 1 - truth, truth)
    result = estimate(SCORES["balanced_accuracy"], of_classes(truth, predicted, 3))
    assert result.interval[0] < (0.9 + 0.9 + 0.5) / 3 < result.value < result.interval[1]


def test_a_class_with_no_test_row_could_score_anything():
    truth = np.arange(600) % 2
    assert estimate(SCORES["balanced_accuracy"], of_classes(truth, truth, 3)).interval[0] < 2 / 3


@pytest.mark.parametrize("times", [None, np.arange(600)])
@pytest.mark.parametrize("name", OF_CLASSES)
def test_a_perfect_score_has_an_interval_beside_it(name, times):
    truth, score = np.arange(600) % 2, SCORES[name]
    result = estimate(score, of_classes(truth, truth), times=times)
    assert score.best in result.interval
    # A row that was given no chance has a log loss of 36.
    assert 0.002 < np.ptp(result.interval) < 0.02 * (36 if name == "log_loss" else 1)


def test_a_perfect_score_on_six_groups_is_worth_six_rows():
    truth = np.arange(600) % 2
    low, _ = estimate(SCORES["accuracy"], of_classes(truth, truth), np.arange(600) // 100).interval
    assert low == pytest.approx(0.025 ** (1 / 6), abs=0.1)


def test_a_perfect_study_is_not_too_uncertain():
    x = np.random.default_rng(0).choice([-2.0, -1.0, 1.0, 2.0], 3000)
    study = vs.study({"x": x, "y": x > 0}, "y", model="tree", score="balanced_accuracy", cv=2)
    assert 0.98 < study.headline.interval[0] < study.headline.value == 1
    assert "small-test" not in [notice.code for notice in study.notices]


def test_two_rare_rows_found_among_many_alerts_prove_no_skill():
    truth = np.append(np.zeros(200, int), [1, 1])
    predicted = np.where(np.arange(202) < 40, 1, truth)
    constant = of_classes(truth, np.zeros_like(truth))
    assert not beats(SCORES["balanced_accuracy"], of_classes(truth, predicted), constant)


def test_a_study_with_an_endless_tail_leads_with_the_mae():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    study = vs.study({"x": x, "y": np.exp(x + 1.5 * rng.normal(size=1000))}, "y", model="linear", cv=3)
    figures, text = study.to_dict(), render(conclusion(study).text)
    assert (figures["headline"]["score"], figures["headline"]["interval"]) == ("rmse", None)
    assert figures["lead"]["score"] == "mae"
    assert figures["lead"]["interval"][0] < study.test.mae < figures["lead"]["interval"][1]
    assert text.index("its MAE is") < text.index("95% interval") < text.index("Its RMSE is")


def test_errors_with_no_mean_lead_with_their_median():
    outcome = of_errors(np.random.default_rng(0).uniform(size=400) ** -2)
    lead = leading(estimate(SCORES["rmse"], outcome), lambda score: estimate(score, outcome))
    assert lead.score is MEDIAN_ERROR
    assert lead.interval[0] < 4 < lead.interval[1] < 7


def test_the_confusion_matrix_of_a_series_has_the_headlines_interval():
    rng = np.random.default_rng(0)
    x, drift = rng.normal(size=1000), np.repeat(rng.normal(size=40), 25)
    study = vs.study({"t": np.arange(1000), "x": x, "y": x + 2 * drift > 0}, "y", time="t", classic=True)
    binomial = stats.binomtest(study.test.correct, study.test.n).proportion_ci()
    assert study.test.accuracy_interval == study.headline.interval
    assert np.ptp(study.headline.interval) > 1.2 * np.ptp(binomial)


@pytest.mark.parametrize("unit", [1e-200, 1e120, 1e149])
@pytest.mark.parametrize("name", ["rmse", "mae", "r2"])
def test_scores_and_intervals_follow_the_unit(name, unit):
    truth, noise = np.random.default_rng(0).normal(size=(2, 200))
    plain, scaled = (
        vs.evaluate({"y": truth * size, "p": (truth + noise / 2) * size}, "y", "p", score=name).headline
        for size in (1, unit)
    )
    figures = np.array([scaled.value, *scaled.interval]) / (1 if name == "r2" else unit)
    assert figures == pytest.approx([plain.value, *plain.interval])


@pytest.mark.parametrize("unit", [1e-200, 1e240])
def test_a_standard_error_follows_the_unit(unit):
    assert standard_error(np.array([1, 3, np.nan]) * unit) / unit == pytest.approx(1)


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
@pytest.mark.parametrize("dependence", ["none", "groups", "times"])
def test_a_few_rows_give_an_interval_around_the_score_or_none(rows, dependence):
    rng = np.random.default_rng(rows)
    for score in [*SCORES.values(), MEDIAN_ERROR] * 4:
        truth, predicted = rng.integers(0, 2, (2, rows))
        outcome = of_classes(truth, predicted)
        if score.task == "regression":
            outcome = Outcome(truth * 1.0, predicted[np.newaxis] * 1.0)
        keys = {} if dependence == "none" else {dependence: rng.integers(0, 3, rows)}
        result = estimate(score, outcome, **keys)
        if result.interval is not None:
            low, high = result.interval
            assert score.bounds[0] <= low <= result.value <= high <= score.bounds[1]


def test_a_holdout_widens_the_comparison_as_ten_folds_would():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    study = vs.study({"x": x, "y": x + noise}, "y", model=["knn", "linear"], cv="holdout", classic=True)
    loser = next(one for one in study.standings if one.candidate not in (None, study.best))
    replicates = study.scores.replicates
    gaps = replicates[study.scores.candidates.index(loser.candidate)] - replicates[study.choice]
    margin = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps) * np.sqrt(1 + 10 / 9)
    assert np.ptp(loser.interval) == pytest.approx(2 * margin)


def test_families_that_never_differ_have_no_interval_of_their_difference():
    x = np.tile([-1.0, 1.0], 50)
    study = vs.study({"x": x, "y": x > 0}, "y", model=["knn", "tree"], cv=3, classic=True)
    assert (study.standings[1].difference, study.standings[1].interval) == (0, None)


def test_errors_that_drift_have_no_interval_but_can_still_beat_larger_ones():
    times = np.arange(200)
    drift = np.linspace(0, 1, 200)
    assert estimate(SCORES["rmse"], of_errors(drift), times=times).interval is None
    assert beats(SCORES["rmse"], of_errors(drift), of_errors(drift + 5), times=times)


def test_an_interval_too_wide_to_say_anything_is_not_printed():
    errors = np.repeat([1.0, 9.0], 50) + np.random.default_rng(0).normal(0, 0.1, 100)
    outcome = Outcome(np.zeros(100), errors[np.newaxis])
    assert estimate(SCORES["mae"], outcome, np.repeat([0, 1], 50)).interval is None
    assert estimate(SCORES["mae"], outcome, np.arange(100) // 5).interval is not None
