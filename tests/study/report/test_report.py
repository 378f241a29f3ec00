import hashlib
import re
import shlex
import string

import numpy as np
import pytest

import voisin as vs
from tests.document.samples import AWKWARD
from tests.study.report.tables import blocks_of, grid, study, table
from voisin.cli import main
from voisin.document.blocks import Code, Paragraph, Section
from voisin.document.terminal import as_text
from voisin.locale import render


def marks(chart, layer, *keys):
    return np.array([[mark[key] for key in keys] for mark in chart.numbers() if mark["layer"] == layer]).T


def test_the_report_opens_with_its_conclusion_and_has_every_section(titanic, examples):
    document = titanic.full_document()
    assert isinstance(document.blocks[0], Paragraph) and "95% interval" in render(document.blocks[0].text)
    titles = [render(block.title).lower() for block in document.blocks if isinstance(block, Section)]
    assert titles == [
        "the test",
        "importance of the columns",
        "the data",
        "the protocol",
        "choosing the model",
        "training against validation",
        "k nearest neighbours",
        "notices",
        "glossary",
        "repeating the study",
    ]
    assert hashlib.sha256((examples / "titanic.csv").read_bytes()).hexdigest() in as_text(document)


def test_a_doubt_stands_under_the_conclusion():
    data = table()
    result = study(data | {"copy": [label == "yes" for label in data["y"]]})
    opening = as_text(result.full_document()).split("The test")[0]
    assert "almost perfectly" in opening and "Before relying on this result" in opening


def test_a_regression_gives_its_mean_error_in_words():
    result = study(table(classes=()))
    assert f"off by {result.test.mae:.5g}" in render(result.full_document().blocks[1].text)


def test_a_report_is_in_the_language_of_its_result(titanic, tmp_path):
    assert '<html lang="fr">' in vs.report(titanic.test.in_language("fr"), tmp_path / "a.html").read_text(
        "utf-8"
    )
    with pytest.raises(vs.VoisinError, match='"de"'):
        titanic.in_language("de")


def test_the_charts_hold_the_study_s_own_numbers(titanic):
    charts = titanic.charts()
    for metric in ("accuracy", "recall"):
        k, mean, high = marks(charts[f"{metric.title()} by K"], "line", "x", "y", "high")
        assert k.tolist() == list(range(1, 26)) and mean.tolist() == titanic.scores.mean(metric).tolist()
        assert high - mean == pytest.approx(titanic.scores.sd(metric))
    assert marks(charts["Accuracy by K"], "rule", "x") == titanic.best_params["n_neighbors"]
    for title, score in (("ROC curve", "roc_auc"), ("Precision against recall", "average_precision")):
        x, y = marks(charts[title], "line", "x", "y")
        assert np.trapezoid(y, x) == pytest.approx(titanic.probability_scores[score])


def test_decision_regions_are_those_of_a_model_of_the_two_columns():
    result = study(table(columns=2), k=5)
    chart = result.charts()["K = 5, chosen"]
    tiles = [mark for mark in chart.numbers() if mark["layer"] == "tiles"]
    rows = {chart.x.title: [mark["x"] for mark in tiles], chart.y.title: [mark["y"] for mark in tiles]}
    assert result.model.predict(rows).tolist() == [mark["group"] for mark in tiles]
    assert {"K = 1", "K = 40"} <= set(result.charts())


def test_the_command_in_the_report_repeats_the_study(titanic, examples, monkeypatch, capsys):
    (code,) = (block for block in blocks_of(titanic.full_document().blocks) if isinstance(block, Code))
    monkeypatch.chdir(examples)
    assert main(shlex.split(code.lines[0])[1:]) == 0
    assert capsys.readouterr().out.splitlines()[-2:] == titanic.text().splitlines()[-2:]


def test_a_study_of_a_frame_is_repeated_by_a_call():
    assert re.search(r"vs.study\(data, 'y', .*cv=3, seed=0, k='1:7'", as_text(study().full_document()))


def test_repeated_splits_show_how_often_each_k_wins():
    result = study(cv="holdout", repeats=12)
    counts = grid(result.full_document(), "Splits won")
    order = np.array(counts["K"]) - 1
    assert counts["Splits won"] == pytest.approx(result.scores.wins()[order], abs=0.05)
    assert sum(counts["Among the 12 best scores"]) == 12


def test_of_equal_winners_the_chosen_one_is_named():
    result = study({"x": [0, 1] * 30, "y": ["a", "b"] * 30}, repeats=2)
    assert "winner is K = 7," in " ".join(as_text(result.full_document()).split())


def test_the_curve_holds_the_other_settings_at_their_chosen_values():
    result = study(weights="uniform,distance")
    alike = [row["accuracy"] for row in result.scores if row["weights"] == result.best_params["weights"]]
    assert marks(result.charts()["Accuracy by K"], "line", "y")[0].tolist() == alike


def test_a_tuned_threshold_is_stated_and_drawn():
    result = study(costs="1,5")
    x, cost = marks(result.charts()["Tuning the threshold"], "line", "x", "y")
    assert x[cost.argmin()] == result.threshold.value
    assert f"share of the vote of {result.threshold.value:.3g} up" in result.text()


def test_families_are_ranked_beside_the_baseline():
    result = study(model="knn,tree")
    ranking = grid(result.full_document(), "Difference")
    assert ranking["accuracy"] == [standing.mean for standing in result.standings]
    assert ranking["Model"][-1] == "trivial baseline"


@pytest.mark.parametrize("classes", [("no", "yes"), ()])
def test_no_row_is_given_away_unless_asked(classes):
    data = table(classes=classes) | {"name": [f"person {row}" for row in range(150)]}
    result = study(data)
    cells = np.concatenate([data["c0"], data["c1"], data["c2"], [] if classes else data["y"]])

    def cells_drawn(**options):
        points = [marks(chart, "points", "x", "y").ravel() for chart in result.charts(**options).values()]
        return np.isclose(np.concatenate(points)[:, np.newaxis], cells, rtol=1e-12, atol=0).any(axis=0).sum()

    assert cells_drawn() == 0 and cells_drawn(show_rows=True) >= 30
    assert "person" not in as_text(result.full_document())
    assert "person 0" in as_text(result.full_document(show_rows=True))


def test_principal_components_give_no_row_away_unless_asked():
    result = vs.partition(table(rows=400), by="y")
    title = "The rows on the first principal components"
    rounded, exact = (result.charts(show_rows=shown)[title].layers[0].x for shown in (False, True))
    assert len(set(rounded)) <= 100 and len(set(exact)) == 400


def test_the_worst_predictions_are_listed_with_their_rows():
    data = table(classes=())
    result = study(data)
    worst = grid(result.full_document(show_rows=True), "Prediction")
    assert worst["y"] == [data["y"][row - 1] for row in worst["Row"]]
    assert abs(worst["y"][0] - worst["Prediction"][0]) == np.abs(result.test.residuals).max()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (table(rows=8), {"k": "1:2", "cv": "loo"}),
        (table(columns=1), {"k": 3, "cv": "holdout"}),
        (table(columns=1, classes=()), {"scale": "rank", "test_size": 1}),
        (table(gaps=True), {"metric": "gower"}),
        (table(rows=400, classes=string.ascii_letters[:40]), {"param": {"tied_vote": ["a"]}}),
        (table(classes="abcdef"), {"positive": "c", "test_size": 5}),
        ({"kind": list("abc") * 20, "same": [1] * 60, "y": list("xyy") * 20}, {"test_size": 0}),
        ({"x": np.arange(60) * 1e30, "y": np.arange(60) % 30 * 1.1e-30}, {"task": "regression"}),
        ({"x": np.arange(60) % 2, "y": np.arange(60) % 2 + 0.5}, {"task": "regression"}),
    ],
    ids=[
        "tiny",
        "one column",
        "one test row",
        "gower",
        "40 classes",
        "absent class",
        "levels",
        "extremes",
        "perfect",
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_unusual_studies_have_sound_reports(data, options, tmp_path):
    result = study(data, **options)
    vs.report(result, tmp_path / "study.html", "fr")
    vs.report(vs.explain(result, data), tmp_path / "row.html")
    for name in ("study.html", "row.html"):
        page = (tmp_path / name).read_text("utf-8")
        assert "<svg" in page and "NaN" not in page and ">nan" not in page


@pytest.mark.parametrize("suffix", ["html", "pdf", "md"])
def test_awkward_names_and_labels_crash_nothing(suffix, tmp_path):
    names = [text.replace("\ud800", "") for text in AWKWARD]
    data = dict(zip(names, table(columns=len(names) - 1, classes=names).values(), strict=True))
    result = study(data, names[-1])
    for shown in (result, vs.explain(result, data)):
        written = vs.report(
            shown, tmp_path / f"report.{suffix}", title=names[0], author=names[2], show_rows=True
        )
        assert "\x1b" not in shown.text() and "</script>" in shown.text()
        assert suffix == "pdf" or not any(raw in written.read_text("utf-8") for raw in ("<script>", "\x1b"))
