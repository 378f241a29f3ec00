import numpy as np
import pytest

import voisin as vs
from tests.study.tables import rare_events, shop
from voisin.metrics.outcome import Outcome
from voisin.metrics.scores import SCORES
from voisin.tuning.choice import tune_threshold


def test_the_default_model_finds_a_rare_class():
    study = vs.study(rare_events(), "kind")
    assert (study.positive, study.score.name) == ("fraud", "average_precision")
    assert "rare-class" in [notice.code for notice in study.notices]
    assert study.test.sensitivity > 0
    assert study.headline.value > 2 * study.baseline


def test_even_classes_keep_accuracy_and_the_likelier_class():
    study = vs.study(shop(), "buys", drop="spend", classic=True)
    assert (study.score.name, study.model.threshold) == ("accuracy", None)
    assert "rare-class" not in [notice.code for notice in study.notices]


def test_a_dearer_miss_raises_more_alerts():
    cheap, dear = (
        vs.study(rare_events(), "kind", costs=costs, k=25, classic=True) for costs in ("1,1", (1, 40))
    )
    assert dear.model.threshold < cheap.model.threshold
    assert dear.test.sensitivity > cheap.test.sensitivity


def test_a_given_threshold_applies_in_validation_too():
    options = {"score": "recall", "k": 20, "classic": True}
    low, usual = (vs.study(rare_events(), "kind", threshold=cut, **options) for cut in ("0,04", None))
    assert low.validation_score > usual.validation_score + 0.3


def test_a_threshold_to_tune_makes_a_ranking_score_choose():
    assert vs.study(shop(), "buys", costs="1,5", classic=True).score.name == "roc_auc"


def test_a_given_threshold_decides_and_is_saved(tmp_path):
    rows = rare_events(1)
    vs.study(rare_events(), "kind", threshold=0.1, k=20, classic=True, save=tmp_path / "m.voisin")
    model = vs.load(tmp_path / "m.voisin")
    assert ((model.predict(rows) == "fraud") == (model.predict_proba(rows)[:, 0] >= 0.1)).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_tuned_threshold_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    share = rng.integers(0, 8, 200) / 7
    truth = (rng.random(200) < share**2).astype(int)
    shares = np.column_stack([1 - share, share])[np.newaxis]

    def f1(cut):
        return 2 * truth[share >= cut].sum() / (truth.sum() + (share >= cut).sum())

    def cost(cut):
        return (1 - truth[share >= cut]).sum() + 4 * truth[share < cut].sum()

    outcome = Outcome(truth, shares.argmax(axis=2), shares, 2, 1)
    assert f1(tune_threshold(outcome, SCORES["f1"]).value) == max(map(f1, share))
    assert cost(tune_threshold(outcome, (1.0, 4.0)).value) == min(map(cost, [*share, 2]))


@pytest.mark.parametrize(
    "score", [*(name for name in SCORES if SCORES[name].task == "classification"), "precision_at_5"]
)
def test_every_score_can_choose(score):
    study = vs.study(shop(rows=600), "buys", drop="spend", score=score, k="1,41", cv=3, classic=True)
    assert study.validation_score * study.score.sign == max(study.scores.mean() * study.score.sign)
    assert study.headline.value * study.score.sign > (study.baseline or 0) * study.score.sign or score in (
        "recall",
        "specificity",
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threshold": 2}, "probability"),
        ({"threshold": "roc_auc"}, "predicted classes"),
        ({"costs": "1"}, "false alert"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(vs.VoisinError, match=words):
        vs.study(shop(), "buys", **options)


def test_a_threshold_separates_the_winner_of_a_tied_vote():
    share = np.array([0.0, 0.5, np.nextafter(0.5, 1), 1.0])
    truth, shares = np.array([0, 0, 1, 1]), np.column_stack([1 - share, share])[np.newaxis]
    value = tune_threshold(Outcome(truth, shares.argmax(axis=2), shares, 2, 1), SCORES["f1"]).value
    assert ((share >= value) == truth).all()


@pytest.mark.parametrize(("patients", "cv", "repeats"), [(40, "loo", 1), (12, None, 2)])
def test_folds_of_one_class_are_scored_together(patients, cv, repeats, tmp_path):
    patient = np.arange(600) % patients
    table = rare_events(rows=600).assign(patient=patient, kind=np.where(patient % 4, "well", "ill"))
    options = {"positive": "ill", "score": "average_precision", "model": "knn,bayes", "choose": "one-se"}
    study = vs.study(
        table,
        "kind",
        classic=True,
        group="patient",
        cv=cv,
        repeats=repeats,
        report=tmp_path / "study.html",
        **options,
    )
    assert study.scores.by_split().shape[1] == 1
    assert max(standing.mean for standing in study.standings) < 0.35
