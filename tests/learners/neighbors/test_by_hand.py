"""A plain KNN explanation is redone from its printed text alone."""

import re

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from tests.study.report.tables import grid, words


def number(text):
    return float(text.replace(",", ""))


def worked(formula):
    """The value of a printed formula, which holds only numbers and signs."""
    text = formula.translate(str.maketrans({"−": "-", "×": "*", ",": "", "²": "**2", "^": "**"}))
    text = re.sub(r"√(.*)", r"(\1)**0.5", re.sub(r"\|([^|]*)\|", r"abs(\1)", text))
    assert re.fullmatch(r"[-+*/(). \deabs]+", text), formula
    return eval(text)


def lines_of(explanation):
    """The cells of each printed line."""
    return [re.split(r" {2,}", line.strip()) for line in explanation.text().splitlines()]


def houses(columns=0):
    """Differences in ``year`` and ``area`` lie far down their digits."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(60, columns)).round(3)).add_prefix("x")
    return rows.assign(
        area=np.r_[90_000, 80 + rng.random(59)].round(3),
        year=(2000 + rng.random(60)).round(4),
        town=rng.choice(["Lyon", "Nice"], 60),
        price=rng.integers(100_000, 200_000, 60) + 0.25,
    )


@pytest.mark.parametrize("scale", ["range", "standard", "rank"])
def test_each_rule_gives_its_prepared_value_and_those_give_the_prediction(scale):
    model = vs.study(houses(), "price", classic=True, k=3, weights="distance", scale=scale, cv=2).model
    explanation = vs.explain(model, {"area": 80.5, "year": None, "town": "Nice"})
    printed, text = {cells[0]: cells[1:] for cells in reversed(lines_of(explanation))}, words(explanation)
    rules = re.findall(r"\([\d,.]+ − [\d,.]+\) / [\d,.]+", text)[:2]
    prepared = [number(printed[name][-1]) for name in ("area", "year")]
    assert [*map(worked, rules)] == pytest.approx(prepared, rel=1e-6)
    area = model.training.values[:, 0]
    below, offset = (area < 80.5).sum(), {"range": area.min(), "standard": area.mean(), "rank": 1}[scale]
    unit = {"range": np.ptp(area), "standard": area.std(ddof=1), "rank": len(area) - 1}[scale]
    cell, *figures = map(number, re.findall(r"[\d,.]+", rules[0]))
    assert figures == pytest.approx([offset, unit], rel=1e-8)
    assert below <= cell <= below + 1 if scale == "rank" else cell == 80.5
    assert "median" in printed["year"][1] and printed["town"][1:] == ["Lyon → 0 · Nice → 1", "1"]
    for left in ("d", "prediction"):
        *steps, result = re.search(rf" {left} = ([^A-Z]+) [A-Z]", text)[1].split(" = ")
        assert [*map(worked, steps)] == pytest.approx([number(result)] * 2, rel=5e-5)
    assert number(result) == round(explanation.prediction)


@pytest.mark.parametrize(
    ("metric", "term"),
    [
        ("euclidean", lambda a, b: (a - b) ** 2),
        ("manhattan", lambda a, b: abs(a - b)),
        ("chebyshev", lambda a, b: abs(a - b)),
        ("cosine", lambda a, b: (a - b) ** 2 / 2),
        ("hamming", lambda a, b: a != b),
        ("gower", lambda a, b, span: abs(a - b) / span),
    ],
)
def test_a_long_distance_is_a_table_of_terms(metric, term):
    rows = houses(8).drop(columns="town")
    model = vs.study(rows[:50], "price", classic=True, k=3, metric=metric, cv=2).model
    explanation = vs.explain(model, rows, 55)
    lines = lines_of(explanation)
    header = next(place for place, cells in enumerate(lines) if cells[-1] == "Term")
    figures = [cells[1:] for cells in lines[header + 1 : lines.index([""], header)]]
    total = sum(term(*map(number, cells[:-1])) for cells in figures)
    distance = {"euclidean": total**0.5, "hamming": total / 10, "gower": total / 10}.get(metric, total)
    assert distance == pytest.approx(grid(explanation.document(), "Distance")["Distance"][0], rel=2e-6)
    steps = re.search(r" d = ([^A-Z]+) [A-Z]", words(explanation))[1].split(" = ")
    assert [*map(worked, steps)] == pytest.approx([distance] * len(steps), rel=5e-5)


def test_rows_that_are_not_tied_do_not_look_so():
    knn = vs.KNeighborsRegressor(1).fit([[1.0000001], [-1.0000002], [5]], [1, 2, 3])
    assert "1.0000001" in words(vs.explain(knn, [0])) and "1.0000002" in words(vs.explain(knn, [0]))


def test_the_opening_gives_the_prediction_without_a_training_row():
    rows = pd.DataFrame({"x": np.arange(30.0) ** 2, "kind": [*"aaaaabbbbb" * 3], "town": [*"ppqqq" * 6]})
    model = vs.study(rows, "kind", classic=True, k=1, scale="none", refit=True, cv=2).model
    own = vs.explain(model, rows, 5)
    assert own.prediction == "b" and own.to_dict()["in_training"]["prediction"] == "a"
    opening = 'This is a training row, so the model has seen its answer. Without it, the model predicts "a"'
    assert opening in words(own) and "Sans lui, le modèle prédit « a »" in words(own, "fr")
    assert "1 training row has the very same values. Without it" in words(vs.explain(model, rows[5:]))
    assert vs.explain(model, rows.assign(town="p"), 7).in_training is None


def test_an_estimator_leaves_out_only_the_row_itself():
    X, y = [[0], [0], [3], [9]], [1, 5, 20, 40]
    knn = vs.KNeighborsRegressor(2).fit(X, y)
    assert vs.explain(knn, X, 1).in_training.prediction == 10.5
    assert "Without them, the model predicts 30." in words(vs.explain(knn, [0]))
    assert vs.explain(vs.KNeighborsRegressor(4).fit(X, y), X).in_training.prediction is None
