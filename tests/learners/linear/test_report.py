import numpy as np
import pytest

import voisin as vs
from voisin.document.blocks import Grid
from voisin.document.terminal import as_text
from voisin.locale import render

COLUMNS = ["Age", "Sex", "Embarked", "SibSp"]


def table_of(document):
    grid = next(block for block in document.blocks if isinstance(block, Grid))
    return {render(row[0]): [getattr(cell, "value", 0) for cell in row[1:]] for row in grid.rows}


@pytest.mark.parametrize("scale", ["none", "range", "rank"])
def test_the_terms_add_up_to_the_prediction(passengers, scale):
    model = vs.study(passengers, "Fare", model="linear", columns=COLUMNS, scale=scale, cv=2).model
    for port in ("C", "S", "Cork"):
        explanation = vs.explain(model, passengers.assign(Embarked=port), 0)
        table = table_of(explanation.working)
        assert table.pop("Total")[2] == explanation.prediction
        assert sum(row[2] for row in table.values()) == pytest.approx(explanation.prediction)
        assert table["rank(Age)"][0] < 1 if scale == "rank" else table["Age"][0] == pytest.approx(22)


@pytest.mark.parametrize(("target", "positive"), [("Survived", 0), ("Survived", 1), ("Pclass", None)])
def test_the_terms_add_up_to_the_log_odds(passengers, target, positive):
    options = {"task": "classification", "positive": positive, "columns": COLUMNS, "cv": 2}
    explanation = vs.explain(vs.study(passengers, target, model="logistic", **options).model, passengers, 1)
    shares, table = explanation.probabilities, table_of(explanation.working)
    first, second = (
        sorted(shares.values())[:-3:-1] if positive is None else (shares[positive], shares[1 - positive])
    )
    assert table.pop("Total")[2] == pytest.approx(np.log(first / second))
    assert sum(row[2] for row in table.values()) == pytest.approx(np.log(first / second))


def test_the_terms_of_a_wide_table_are_gathered():
    X = np.random.default_rng(0).normal(size=(100, 70))
    fitted = vs.LinearRegression().fit(X, X.sum(axis=1) + np.arange(100) % 2)
    table = table_of(vs.explain(fitted, X).working)
    assert "55 other columns" in table
    assert table.pop("Total")[2] == pytest.approx(sum(row[2] for row in table.values()))
    assert "60 strongest of 71" in " ".join(fitted.summary().text().split())


def test_the_report_draws_the_line_in_the_units_of_the_table(passengers):
    study = vs.study(passengers, "Fare", model="linear", columns=["Age"], scale="range", test_size=0, cv=2)
    ends = [mark for mark in study.charts()["The fitted line"].numbers() if mark["layer"] == "line"]
    assert [mark["x"] for mark in ends] == pytest.approx([0.42, 80])
    assert [mark["y"] for mark in ends] == pytest.approx(study.model.predict({"Age": [0.42, 80]}))


def test_one_row_steps_are_listed_only_on_request(passengers):
    param = {"solver": "descent", "batch_size": 1, "max_iter": 2}
    study = vs.study(passengers, "Fare", model="linear", columns=["Age"], param=param, cv=2)
    texts = [as_text(study.model.learner.describe(study.evidence(show)), "en") for show in (False, True)]
    assert ["Update" in text for text in texts] == [False, True]
