import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import voisin as vs
from voisin import VoisinError
from voisin.locale import msg
from voisin.metrics.intervals import estimate
from voisin.metrics.outcome import Outcome
from voisin.metrics.scores import SCORES, Ranking, find_score

seeds = st.integers(0, 2**32 - 1)


def tied_outcome(seed, n_classes, rows=60):
    rng = np.random.default_rng(seed)
    votes = rng.integers(0, 3, (2, rows, n_classes)) + np.eye(n_classes)[np.arange(rows) % n_classes] * 1.0
    shares = votes / votes.sum(axis=2, keepdims=True)
    truth = rng.permutation(rows) % n_classes
    return Outcome(truth, shares.argmax(axis=2), shares, n_classes, 1 if n_classes == 2 else None)


@given(seeds, st.integers(2, 4))
def test_class_scores_equal_scikit_learns_on_tied_data(seed, n_classes):
    outcome = tied_outcome(seed, n_classes)
    truth, predicted, shares = outcome.truth, outcome.predicted[1], outcome.proba[1]
    average, ranked = ("binary", shares[:, 1]) if n_classes == 2 else ("macro", shares)
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "kappa": metrics.cohen_kappa_score(truth, predicted),
        "mcc": metrics.matthews_corrcoef(truth, predicted),
        "recall": metrics.recall_score(truth, predicted, average=average),
        "precision": metrics.precision_score(truth, predicted, average=average, zero_division=np.nan),
        "f1": metrics.f1_score(truth, predicted, average=average),
        "roc_auc": metrics.roc_auc_score(truth, ranked, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(truth, ranked),
        "log_loss": metrics.log_loss(truth, shares),
        "brier": metrics.brier_score_loss(truth, ranked),
    }
    assert {name: SCORES[name].measure(outcome)[1] for name in expected} == pytest.approx(expected)


def test_number_scores_equal_scikit_learns():
    truth, predicted = np.random.default_rng(0).normal(size=(2, 30))
    expected = {
        "mse": metrics.mean_squared_error(truth, predicted),
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
    }
    outcome = Outcome(truth, predicted[np.newaxis])
    assert {name: SCORES[name].measure(outcome)[0] for name in expected} == pytest.approx(expected)


def test_r2_of_a_constant_truth_is_undefined():
    assert np.isnan(SCORES["r2"].measure(Outcome(np.full(3, 0.1), np.zeros((1, 3)))))


def test_tied_scores_have_one_threshold():
    ranking = Ranking.of([1, 1, 0], [0.9, 0.5, 0.5])
    assert ranking.average_precision == pytest.approx(0.833333, abs=1e-6)
    assert ranking.precision_at(2) == 0.75
    assert np.isnan(ranking.precision_at(4))
    assert Ranking.of(np.arange(100) == 7, np.full(100, 0.3)).average_precision == pytest.approx(0.01)


def test_ranking_scores_of_one_class_are_undefined():
    ranking = Ranking.of([0, 0], [0.1, 0.2])
    assert np.isnan([ranking.roc_auc, ranking.average_precision]).all()


def test_calibration_keeps_equal_probabilities_together():
    scored = vs.evaluate({"y": [0, 0, 1, 1, 1, 0], "p": [0.2, 0.2, 0.2, 0.8, 0.8, 0.8]}, "y", probability="p")
    curve = scored.chart("Calibration").layers[1]
    assert (curve.x, curve.y) == (pytest.approx([0.2, 0.8]), pytest.approx([1 / 3, 2 / 3]))


def test_scores_are_found_by_other_names():
    found = [find_score(name, "classification").name for name in ("ROC", "Kappa", "precision@50")]
    assert found == ["roc_auc", "kappa", "precision_at_50"]
    with pytest.raises(VoisinError, match='Did you mean "accuracy"'):
        find_score("acuracy", "classification")
    with pytest.raises(VoisinError, match="rmse, mse"):
        find_score("accuracy", "regression")


@pytest.mark.parametrize("grouped", [False, True])
def test_intervals_cover_the_true_error(grouped):
    rng, covered = np.random.default_rng(0), 0
    groups = np.repeat(np.arange(100), 4) if grouped else None
    for _ in range(200):
        residuals = rng.normal(size=400) if groups is None else rng.normal(size=100)[groups]
        low, high = estimate(SCORES["rmse"], Outcome(residuals, np.zeros((1, 400))), groups).interval
        covered += low <= 1 <= high
    assert 0.91 <= covered / 200 <= 0.99


def test_the_interval_of_the_first_alerts_rests_on_those_alone():
    rng = np.random.default_rng(0)
    table = {"y": rng.integers(0, 2, 30_000), "p": rng.random(30_000)}
    headline = vs.evaluate(table, "y", probability="p", score="precision_at_50").headline
    assert headline.interval == pytest.approx(
        tuple(stats.binomtest(round(50 * headline.value), 50).proportion_ci())
    )
    assert repr(headline).startswith("Estimate(precision of the first 50 alerts: 0.")


@pytest.mark.parametrize(("unit", "calibrated"), [(1, True), (100, False)])
def test_the_report_of_an_evaluation_has_its_notices_and_curves(unit, calibrated):
    result = vs.evaluate(
        {"y": [0, 1, 0, 1], "p": np.array([0.1, 0.4, 0.6, 0.9]) * unit}, "y", probability="p"
    )
    assert ("ROC curve" in result.charts(), "Calibration" in result.charts()) == (True, calibrated)
    assert result.full_document().blocks[0].title == msg("Notices")


@pytest.mark.parametrize("name", ["p0", "X0", "0_prob", "P(0)", ".pred_0", "probability_0"])
def test_a_column_named_after_the_first_class_is_read_as_its_probability(name):
    result = vs.evaluate({"y": [0, 1, 1, 0], name: [0.8, 0.4, 0.1, 0.9]}, "y", probability=name)
    assert (result.positive, result.roc_auc) == (0, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"probability": "p0", "positive": 1, "threshold": 50}, "column of the positive class"),
        ({"probability": "p0", "threshold": np.nan}, "Give a number"),
        ({"predicted": "far", "task": "regression"}, '"far" has values beyond'),
    ],
)
def test_an_evaluation_that_would_mislead_is_refused(options, words):
    with pytest.raises(VoisinError, match=words):
        vs.evaluate({"y": [0, 1, 1], "p0": [80, 30, 10], "far": [0, 1, -1e200]}, "y", **options)


def test_a_rate_holds_from_its_threshold_down_to_the_next():
    scored = vs.evaluate({"y": [0, 0, 1, 1], "p": [0.1, 0.2, 0.8, 0.9]}, "y", probability="p")
    line = scored.chart("Accuracy and recall by threshold").layers[0]
    assert line.steps and (list(line.x), list(line.y)) == ([0.9, 0.8, 0.2, 0.1], [0.75, 1, 0.75, 0.5])
