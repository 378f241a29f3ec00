import json

import numpy as np
import pytest
from sklearn import metrics

import voisin as vs
from tests.model.keep import KEPT
from voisin.cli import main

TRUTH = [0, 1, 0, 1, 0, 1, 1]
CHANCES = [0.1, 0.4, 0.45, 0.2, 0.3, 0.9, 0.5]


def test_a_french_file_from_another_tool(tmp_path, capsys):
    rows = zip(TRUTH, CHANCES, strict=True)
    lines = [f"{['non', 'oui'][y]};{['NON', 'OUI'][p >= 0.5]};{str(p).replace('.', ',')}" for y, p in rows]
    (tmp_path / "p.csv").write_text("\n".join(["vérité;prévu;p", *lines, "oui;;"]), "cp1252")
    command = ["evaluate", str(tmp_path / "p.csv"), "--truth", "vérité", "--predicted", "prévu"]
    assert main([*command, "--probability", "p", "--score", "precision_at_2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["n"], result["positive"], result["sensitivity"]) == (7, "oui", 0.5)
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(TRUTH, CHANCES))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(TRUTH, CHANCES))
    assert result["headline"]["value"] == 1
    assert [notice["code"] for notice in result["notices"]] == ["rows-left-out", "probability-of"]
    assert main([*command, "--lang", "fr", "--positive", "non", "--report", str(tmp_path / "r.html")]) == 0
    assert "0,7143" in capsys.readouterr().out
    assert "0,7143" in (tmp_path / "r.html").read_text("utf-8")


def test_what_predict_writes_needs_only_the_truth(tmp_path, capsys):
    rows = ["20,2021-01-01,low,Lyon,non", "75,2021-01-01,high,Nice,oui", "22,2021-01-01,low,Metz,oui"]
    (tmp_path / "new.csv").write_text("\n".join(["age,joined,size,town,buys", *rows]))
    model = KEPT / "knn-classic-classification.voisin"
    assert main(["predict", str(model), str(tmp_path / "new.csv"), "-o", str(tmp_path / "p.xlsx")]) == 0
    result = vs.evaluate(tmp_path / "p.xlsx", "buys")
    assert result.accuracy == 2 / 3
    assert result.roc_auc >= 0.75


def test_probabilities_alone():
    table = {"y": TRUTH, "p": CHANCES, "prob_0": [1 - p for p in CHANCES], "margin": np.log(CHANCES)}
    auc = pytest.approx(metrics.roc_auc_score(TRUTH, CHANCES))
    assert vs.evaluate(table, "y", probability="p").sensitivity == 0.5
    assert vs.evaluate(table, "y", probability="p", threshold=0.2).sensitivity == 1
    other = vs.evaluate(table, "y", probability="prob_0")
    assert (other.positive, other.roc_auc) == (0, auc)
    assert vs.evaluate(table, "y", probability="prob_0", positive=1).roc_auc == auc
    ranked = vs.evaluate(table, "y", probability="margin")
    assert (ranked.result, ranked.roc_auc) == (None, auc)
    assert "log_loss" not in ranked.to_dict()
    assert "ROC AUC" in str(ranked)


def test_several_classes():
    random = np.random.default_rng(0)
    shares, truth = random.dirichlet([1, 1, 1], 40), random.choice(list("abc"), 40)
    table = {"y": truth, ".pred_c": shares[:, 2], ".pred_a": shares[:, 0], ".pred_b": shares[:, 1]}
    result = vs.evaluate(table, "y", probability=".pred_c,.pred_a,.pred_b")
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(truth, shares, multi_class="ovr"))
    assert result.accuracy == np.mean(np.array(list("abc"))[shares.argmax(axis=1)] == truth)
    one = vs.evaluate(table, "y", probability=".pred_c")
    assert one.roc_auc == pytest.approx(metrics.roc_auc_score(truth == "c", shares[:, 2]))


def test_numbers():
    result = vs.evaluate({"y": [1, 2, 3, 1, 2, 3], "p": [1.5, 2, 3, 1, 2, 1.5]}, "y", "p", score="mae")
    assert result.rmse == pytest.approx((2.5 / 6) ** 0.5)
    assert result.headline.value == pytest.approx(2 / 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--predicted or --probability"),
        ({"predicted": "y"}, "both the truth and"),
        ({"predicted": "p"}, "looks like probabilities"),
        ({"predicted": "word"}, "same labels"),
        ({"predicted": "empty"}, "No row has both"),
        ({"predicted": "guess", "score": "roc_auc"}, "--probability"),
        ({"predicted": "guess", "threshold": 0.3}, "--threshold"),
        ({"probability": "p", "positive": "yes"}, 'no class "yes"'),
        ({"probability": ["p", "guess"]}, "do not match the classes"),
    ],
)
def test_mistakes(options, message):
    table = {"y": TRUTH, "p": CHANCES, "guess": TRUTH[::-1], "word": list("abababa"), "empty": [None] * 7}
    with pytest.raises(vs.VoisinError, match=message):
        vs.evaluate(table, "y", **options)


def test_the_function_takes_the_options_of_the_command(tmp_path):
    table, page = {"y": TRUTH, "p": CHANCES}, tmp_path / "r.html"
    result = vs.evaluate(table, "y", probability="p", report=page, title="Essai", lang="fr", jobs=1)
    assert "0,7143" in str(result)
    assert all(words in page.read_text("utf-8") for words in ("Essai", "0,7143"))
    with pytest.raises(vs.VoisinError, match='Did you mean "report"'):
        vs.evaluate(table, "y", probability="p", reprot=page)


def test_the_scores_of_numbers_name_the_two_columns():
    scored = vs.evaluate({"price": [1.5, 2.5, 4.0], "prediction": [1.0, 2.5, 4.5]}, "price")
    assert "True values price Predictions prediction" in " ".join(str(scored).split())
