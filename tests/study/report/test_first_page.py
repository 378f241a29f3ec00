"""What a reader learns before the first section, and the table of thresholds."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import voisin as vs
from tests.study.report.tables import blocks_of, grid, study, table
from voisin.document.blocks import Grid, Section, parts_in
from voisin.document.terminal import as_text
from voisin.locale import render


def opening(result):
    document = result.full_document()
    blocks = list(itertools.takewhile(lambda block: not isinstance(block, Section), document.blocks))
    return " ".join(as_text(replace(document, blocks=blocks)).split()), list(parts_in(blocks))


def test_it_says_how_good_the_model_is_and_what_drives_it_without_a_parameter(titanic):
    text, charts = opening(titanic)
    female, male = titanic.effects("Sex").predictions
    assert f"right {titanic.test.accuracy:.1%} of the time" in text and "K =" not in text.replace("\xa0", " ")
    assert (
        f'"Sex": the vote for "1" ranges from {male:.0%} (for "male") to {female:.0%} (for "female")' in text
    )
    assert [render(chart.title) for chart in charts[:2]] == ["The columns that matter most", "Effect of Sex"]
    assert "K =" in " ".join(as_text(titanic.full_document()).split())


def test_no_column_is_named_when_none_helps():
    data = table() | {"y": table(classes="ab")["y"][::-1]}
    assert "No column stands out" in opening(study(data))[0]


def test_it_names_the_families_that_could_not_be_told_from_the_winner():
    data = table(300, classes=())
    text = opening(vs.study(data, "y", model="linear,tree", param={"tree.max_depth": 1}, cv=5))[0]
    assert "clearly ahead of: decision tree" in text and "could not be told" not in text
    assert (
        "could not be told from the chosen"
        in opening(vs.study(table(), "y", model="logistic,bayes", cv=5))[0]
    )


def test_with_many_classes_it_names_the_hardest():
    result = study(table(300, classes="abc"))
    found = np.diagonal(result.test.counts)
    said = f'The hardest class is "{"abc"[found.argmin()]}": the model finds {found.min()} out of 20'
    assert said in opening(result)[0]


def test_it_says_when_a_few_rows_make_most_of_the_error():
    data = table(500, classes=())
    result = study(data)
    assert "squared error" not in opening(result)[0]
    data["y"][result.design.test[:2]] += 30
    spoilt = vs.evaluate({"y": data["y"], "p": data["c0"]}, "y", predicted="p")
    assert "Just 2 of the 500 rows make 9" in as_text(spoilt.full_document())


def test_the_thresholds_count_what_they_catch_and_mark_the_one_in_use():
    result = study(table(400), costs="1,5")
    document, outcome = result.full_document(), result.trial.outcome
    lines, shares, actual = grid(document, "Caught"), outcome.proba[0, :, 1], outcome.truth == 1
    alerts = shares >= np.array(lines["Threshold"])[:, np.newaxis]
    assert lines["Caught"] == (alerts & actual).sum(axis=1).tolist()
    assert lines["Missed"] == (~alerts & actual).sum(axis=1).tolist()
    assert lines["False alerts"] == (alerts & ~actual).sum(axis=1).tolist()
    grids = (block for block in blocks_of(document.blocks) if isinstance(block, Grid))
    (marked,) = (block.marked for block in grids if render(block.header[0]) == "Threshold")
    (row,) = {row for row, _ in marked}
    assert (lines["Threshold"][row], lines["Accuracy"][row]) == (result.threshold.value, result.test.accuracy)
    (star,) = (mark for mark in result.charts()["ROC curve"].numbers() if mark["layer"] == "points")
    rates = result.test.by_class["yes"]
    assert (star["x"], star["y"]) == pytest.approx((1 - rates["specificity"], rates["sensitivity"]))


@pytest.mark.parametrize(
    ("factor", "options", "chosen"),
    [(1, {}, 0.5), (50, {"threshold": 12}, 12), (1, {"predicted": "q"}, "as predicted")],
)
def test_evaluate_has_the_thresholds_too(factor, options, chosen):
    p = np.arange(1, 40) / 40
    data = {"y": p > np.random.default_rng(0).random(39), "p": factor * p, "q": p > 0.33}
    result = vs.evaluate(data, "y", probability="p", **options)
    lines = grid(result.full_document(), "Caught")
    assert (
        lines["Caught"][lines["Threshold"].index(chosen)] == result.counts[1, 1] and len(lines["Caught"]) > 5
    )


def test_accuracy_and_recall_share_a_chart_along_k_and_along_the_threshold(titanic):
    charts, outcome = titanic.charts(), titanic.trial.outcome

    def curve(title, name):
        return np.array([(m["x"], m["y"]) for m in charts[title].numbers() if m.get("group") == name]).T

    for name in ("accuracy", "recall"):
        assert curve("Accuracy and recall by K", name)[1].tolist() == titanic.scores.mean(name).tolist()
    thresholds, accuracy = curve("Accuracy and recall by threshold", "accuracy")
    right = (outcome.proba[0, :, 1] >= thresholds[:, np.newaxis]) == outcome.truth
    assert accuracy == pytest.approx(right.mean(axis=1))


def test_a_study_by_the_error_rate_says_so_and_still_draws_its_accuracy():
    result = study(score="error")
    drawn = [
        m["y"] for m in result.charts()["Accuracy and recall by K"].numbers() if m.get("group") == "accuracy"
    ]
    assert drawn == pytest.approx(1 - result.scores.mean())
    assert f"it is wrong {1 - result.test.accuracy:.1%} of the time" in opening(result)[0]


def test_families_compared_on_a_ranking_score_show_the_others_too():
    result = vs.study(table(), "y", model="logistic,bayes", score="roc_auc", cv=3)
    means = [m for one in result.standings for score, m in one.ranking if score.name == "average_precision"]
    assert grid(result.document(), "average precision")["average precision"] == means
