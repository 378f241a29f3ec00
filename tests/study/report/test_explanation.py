import json

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS
from tests.study.report.tables import grid, study, table, words
from voisin.cli import main
from voisin.learners.neighbors.explanation import column_terms

CUSTOMERS = [[20, 20], [25, 25], [40, 60], [50, 50], [30, 40]]


def customers(classes=(0, 0, 1, 1, 0), **params):
    return vs.explain(vs.KNeighborsClassifier(3, **params).fit(CUSTOMERS, list(classes)), [35, 35])


def test_five_customers_show_their_figures_and_their_tie():
    explanation = customers()
    document = explanation.document()
    neighbours = grid(document, "Squared")
    assert neighbours["Row"] == [5, 2, 1, 4, 3]
    assert neighbours["Squared"] == pytest.approx([50, 200, 450, 450, 650])
    assert neighbours["Vote"] == [1, 1, 0.5, 0.5, 0]
    assert grid(document, "Votes")["Share of the vote"] == pytest.approx([5 / 6, 1 / 6])
    assert grid(document, "Prediction")["Prediction"] == ["0"] * 5
    assert "A tie: 2 rows are at the K-th distance, 21.213" in words(explanation)
    assert "d = √((35 − 30)² + (35 − 40)²) = √50 = 7.0711" in words(explanation)
    assert "Ex æquo : 2 individus sont à la K-ième distance, 21,213" in words(explanation, "fr")


def test_every_tied_row_can_have_a_full_vote():
    explanation = customers(ties="all")
    assert grid(explanation.document(), "Votes")["Share of the vote"] == [0.75, 0.25]
    assert "Each of them has a full vote, so 4 rows vote" in words(explanation)


@pytest.mark.parametrize(
    ("tied_vote", "winner", "reason"),
    [("nearest", "yes", "has the nearest neighbour"), ("no", "no", "named to win")],
)
def test_a_tied_vote_says_how_it_was_settled(tied_vote, winner, reason):
    explanation = customers(["no", "no", "yes", "yes", "yes"], tied_vote=tied_vote)
    assert grid(explanation.document(), "Votes")["Votes"] == [1.5, 1.5]
    assert explanation.prediction == winner
    assert f'The vote is tied. "{winner}" wins' in words(explanation) and reason in words(explanation)


def test_inverse_square_weights_are_shown():
    knn = vs.KNeighborsClassifier(3, weights="inverse_square").fit([[5, 5], [10, 10], [20, 0]], [0, 0, 1])
    assert grid(vs.explain(knn, [0, 0]).document(), "Votes")["Votes"] == pytest.approx([0.025, 0.0025])


def test_a_mean_is_worked_out():
    knn = vs.KNeighborsRegressor(2, weights="distance").fit([[1], [4], [9]], [10, 40, 0])
    assert "(10 + 0.5 × 40) / 1.5 = 30 / 1.5 = 20" in words(vs.explain(knn, [[0], [2]], row=1))


def test_explaining_leaves_the_estimator_as_it_was():
    frame = pd.DataFrame(CUSTOMERS, columns=["age", "income"])
    knn = vs.KNeighborsClassifier(1, class_weight={7: 2, 3: 1}).fit(frame, [7, 7, 3, 3, 7])
    explanation = vs.explain(knn, frame[["income", "age"]], row=2)
    assert explanation.prediction == 3 and explanation.to_dict()["values"] == {"age": 40, "income": 60}
    assert knn.predict(frame).tolist() == [7, 7, 3, 3, 7] and knn.class_weight == {7: 2, 3: 1}


def test_a_series_is_matched_by_name():
    knn = vs.KNeighborsRegressor(1).fit(pd.DataFrame(CUSTOMERS, columns=["age", "income"]), range(5))
    assert vs.explain(knn, pd.Series({"income": 60, "age": 40})).prediction == 2


def test_a_pipeline_is_explained_on_the_columns_that_its_last_step_meets():
    frame = pd.DataFrame(CUSTOMERS, columns=["age", "income"])
    pipeline = make_pipeline(StandardScaler(), vs.KNeighborsRegressor(2)).fit(frame, range(5))
    explanation = vs.explain(pipeline, frame, row=3, lang="fr")
    assert explanation.prediction == pipeline.predict(frame)[3] and "Individu 4" in str(explanation)
    assert explanation.to_dict()["values"] == dict(zip(frame, pipeline[0].transform(frame)[3], strict=True))


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
def test_neighbours_have_their_numbers_and_values_in_the_file(titanic, examples):
    file = pd.read_csv(examples / "titanic.csv")
    row = int(titanic.trial.row_numbers[3]) - 1
    explanation = vs.explain(titanic.model, examples / "titanic.csv", row=row)
    document, values = explanation.document(), grid(explanation.document(), "Fare")
    originals = file.iloc[np.array(values["Row"]) - 1]
    assert values["Fare"] == originals["Fare"].tolist() and values["Sex"] == originals["Sex"].tolist()
    assert grid(document, "Vote")["Survived"] == originals["Survived"].astype(str).tolist()
    assert grid(document, "Votes")["Share of the vote"][0] == titanic.model.predict_proba(file)[row].max()
    assert explanation.prediction == titanic.model.predict(file)[row]


def test_the_learned_distance_of_an_older_file_is_explained_in_the_table_s_columns():
    model = vs.load(KEPT / "knn-staged-regression-3.voisin")
    explanation = vs.explain(model, NEW_ROWS)
    document = explanation.document()
    assert list(grid(document, "town")) == ["Row", *model.columns]
    assert sum(grid(document, "Share of the distance")["Share of the distance"]) == pytest.approx(1)
    assert grid(document, "Prepared")["Prepared"][-1] == explanation.case.x[-1]
    assert "ŷ is not in the table" in words(explanation)


def test_rows_are_drawn_at_their_true_distances():
    data = table(columns=5)
    explanation = vs.explain(study(data, k=5), data, row=3)
    chart = explanation.charts()["The row among its neighbours"]
    drawn = [np.hypot(mark["x"], mark["y"]) for mark in chart.numbers() if mark["layer"] == "points"]
    assert drawn[1:6] == pytest.approx(grid(explanation.document(), "Distance")["Distance"][:5])


@pytest.mark.parametrize(
    ("params", "power"),
    [
        ({"metric": "euclidean"}, 2),
        ({"p": 3, "metric_params": {"w": [1, 0, 4]}}, 3),
        *(({"metric": name}, 1) for name in ("manhattan", "chebyshev", "cosine", "hamming", "gower")),
    ],
)
def test_the_terms_of_the_columns_add_up_to_the_distance(params, power):
    X = np.random.default_rng(0).normal(size=(20, 3))
    X[::2, 0] = 1
    knn = vs.KNeighborsRegressor(8, **params).fit(X[1:], X[1:, 0])
    tally = knn.tally(X[0])
    sums = column_terms(knn.row_distance(), X[1:][tally.rows], X[0]).sum(axis=1)
    assert sums / sums[-1] == pytest.approx((tally.distances / tally.distances[-1]) ** power)


def test_a_huge_tie_has_a_short_explanation():
    knn = vs.KNeighborsClassifier(1).fit(np.ones((100_000, 2)), np.arange(100_000) % 2)
    explanation = vs.explain(knn, [0, 0])
    assert "100,000 rows are at the K-th distance" in words(explanation)
    assert len(explanation.text().splitlines()) < 150 and "180 more rows" in words(explanation)
    assert grid(explanation.document(), "Vote")["Row"] == list(range(1, 201))


def test_a_threshold_that_overrules_the_vote_is_explained():
    data = table()
    model = study(data, k=7, threshold=0.1).model
    shares = model.predict_proba(data)[:, 1]
    explanation = vs.explain(model, data, row=int(np.flatnonzero((shares > 0.1) & (shares < 0.5))[0]))
    assert explanation.prediction == "yes" and '"yes" needs a share of the vote of 10.0%' in words(
        explanation
    )


@pytest.mark.parametrize(
    ("model", "rows", "row", "cause"),
    [
        (vs.KNeighborsRegressor(), [1, 2], 0, "not fitted"),
        (vs.KNeighborsRegressor(1).fit(CUSTOMERS, range(5)), [1, 2, 3], 0, "rows of 2 numbers"),
        (vs.KNeighborsRegressor(1).fit(CUSTOMERS, range(5)), CUSTOMERS, 5, "there are 5 rows"),
        (vs.KNeighborsRegressor(1).fit(CUSTOMERS, CUSTOMERS), CUSTOMERS, 0, "several targets"),
        (vs.KNeighborsRegressor(1).fit(CUSTOMERS, range(5)), CUSTOMERS, "1", "one whole number"),
        (make_pipeline(StandardScaler(), vs.KNeighborsRegressor()), CUSTOMERS, 0, "not fitted"),
        (KNeighborsRegressor(), CUSTOMERS, 0, "A scikit-learn KNeighborsRegressor cannot"),
        ({}, CUSTOMERS, 0, "A dict cannot be explained"),
    ],
)
def test_a_mistake_names_its_cause(model, rows, row, cause):
    with pytest.raises(vs.VoisinError, match=cause):
        vs.explain(model, rows, row)


def test_the_command_counts_rows_from_one(titanic, examples, tmp_path, capsys):
    vs.save(titanic.model, tmp_path / "m.voisin")
    command = ["explain", str(tmp_path / "m.voisin"), str(examples / "titanic.csv")]
    assert main([*command, "--row", "6", "--json", "--report", str(tmp_path / "row.md")]) == 0
    out, err = capsys.readouterr()
    printed = json.loads(out)
    assert (printed["row"], printed["values"]["Fare"]) == (6, 8.4583)
    assert printed["prediction"] == vs.explain(titanic, examples / "titanic.csv", 5).prediction
    assert "filled with the median" in err and "Row 6" in (tmp_path / "row.md").read_text("utf-8")
    assert main([*command, "--row", "0"]) == 2
    assert "from 1 to 891" in capsys.readouterr().err


def test_the_row_that_the_manual_explains_was_not_trained_on(titanic):
    assert 22 in titanic.trial.row_numbers
