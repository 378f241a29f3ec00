import numpy as np
import pytest
from scipy import special

import voisin as vs
from tests.study.report.tables import grid, words
from voisin.learners.calibration import PowerCurve


def echoes(rows, seed=0, classes=2):
    """One signal repeated in six columns, which naive Bayes counts six times."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows)
    y = np.digitize(signal + rng.normal(size=rows), np.linspace(1, -1, classes - 1)[::-1])
    return {f"x{i}": signal + rng.normal(0, 0.1, rows) for i in range(6)} | {"y": y}


def log_loss(truth, proba):
    return -np.log(proba[np.arange(len(truth)), truth]).mean()


@pytest.mark.parametrize(("n_classes", "rows"), [(2, 3000), (7, 3000), (2000, 400)])
def test_the_curve_undoes_a_known_boldness(n_classes, rows):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(rows, n_classes))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    right, bold = (special.softmax(logits * boldness, axis=1) for boldness in (1, 2.5))
    calibrated = PowerCurve.learn(truth, bold)(bold)
    assert log_loss(truth, calibrated) == pytest.approx(log_loss(truth, right), abs=0.02)
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)


@pytest.mark.parametrize("rows", [2, 20, 20_000])
def test_a_perfect_record_is_no_certainty(rows):
    truth = np.arange(rows) % 2
    calibrated = PowerCurve.learn(truth, np.eye(2)[truth])(np.eye(2))
    assert 0 < calibrated[0, 1] < min(0.1, 1 / rows) and calibrated[0, 0] < 1


@pytest.mark.parametrize("classes", [2, 4])
def test_a_study_calibrates_and_scores_what_it_calibrated(classes):
    study = vs.study(echoes(1500, 0, classes), "y", model="bayes", score="log_loss", cv=5)
    new, model = echoes(4000, 1, classes), study.model
    own = model.learner.predict_proba(model.recipe.matrix(model.read(new)))
    loss = log_loss(new["y"], model.predict_proba(new))
    assert loss < 0.95 * log_loss(new["y"], own)
    assert study.validation_score == pytest.approx(loss, rel=0.08)
    assert (model.predict(new) == model.predict_proba(new).argmax(axis=1)).all()
    sets = model.predict_set(new, 0.9)
    assert 0.87 < np.mean([truth in members for truth, members in zip(new["y"], sets, strict=True)]) < 0.94


def test_the_threshold_is_tuned_on_calibrated_probabilities():
    # A miss that costs three false alerts is worth an alert from a true probability of one quarter.
    study = vs.study(echoes(6000), "y", model="bayes", costs="1,3", cv=3, param="var_smoothing=1e-9")
    assert study.threshold.value == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize(("family", "classes"), [("bayes", 2), ("forest", 2), ("boosting", 3), ("bayes", 8)])
def test_an_explanation_goes_on_to_the_calibrated_probability(family, classes):
    table = echoes(200, 0, classes)
    model = vs.study(table, "y", model=family, cv=2).model
    explanation = vs.explain(model, table, 3)
    shown, proba = grid(explanation.document(), "Before"), model.predict_proba(table)[3]
    assert shown["Calibrated probability"][0] == proba.max()
    assert (
        shown["Before"][0] == model.learner.predict_proba(explanation.case.x[np.newaxis])[0, proba.argmax()]
    )
    np.testing.assert_allclose(
        shown["Weight"] / np.sum(shown["Weight"]), shown["Calibrated probability"], atol=1e-6
    )


def test_class_weights_are_not_undone():
    study = vs.study(echoes(200), "y", model="forest", cv=2, param="class_weight=balanced")
    assert not study.calibrated and "would undo the class weights" in words(study)


def test_plain_knn_keeps_its_votes_and_calls_them_that():
    model = vs.study(echoes(200), "y", k=4, cv=2).model
    assert set(model.predict_proba(echoes(100)).round(9).ravel()) == {0, 0.25, 0.5, 0.75, 1}
    assert "probability" not in words(vs.explain(model, echoes(100)))
