"""The reasons for a whole table: they add up, agree with an explanation, and reach every kind of output."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS
from tests.study.report.tables import grid
from tests.study.tables import shop
from voisin import parallel
from voisin.cli import main
from voisin.learners import contributions
from voisin.model import predict
from voisin.model.file import load

pytestmark = pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")

OPTIONS = {
    "default": {},
    "plain": {"classic": True, "k": 5},
    "tree": {"model": "tree", "param": {"cp": 0.01}},
    "forest": {"model": "forest", "param": {"n_estimators": 5, "max_features": 2, "min_samples_leaf": 2}},
    "boosting": {"model": "boosting", "param": {"max_iter": 15, "max_leaf_nodes": 6}},
    "linear": {"model": "linear"},
    "logistic": {"model": "logistic", "param": {"C": 1}},
    "bayes": {"model": "bayes"},
}
CASES = [
    (family, target)
    for family in OPTIONS
    for target in ("buys", "band", "spend")
    if family != ("linear" if target != "spend" else None)
    and not (target == "spend" and family in ("logistic", "bayes"))
]


def table(target, seed=0):
    rows = shop(seed, 150)
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["spend"] * 5 + rows.index % 90, "D")
    rows["band"] = pd.cut(rows["spend"], [0, 50, 80, 200], labels=["a", "b", "c"]).astype(str)
    rows["spend"] = np.exp(rows["spend"] / 15)
    return rows.drop(columns=[name for name in ("buys", "band", "spend") if name != target])


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def fitted(request):
    family, target = request.param
    extra = {"buys": {"threshold": 0.3, "positive": "no"}, "band": {}, "spend": {"target_scale": "log"}}[
        target
    ]
    rows = table(target, seed=1)
    rows.loc[0, ["age", "size"]] = np.nan, "never seen"
    return family, vs.study(table(target), target, cv=2, **OPTIONS[family], **extra).model, rows


def test_the_parts_add_up_to_the_prediction(fitted):
    family, model, rows = fitted
    found = model.contributions(rows)
    if model.classes:
        labels = ["no"] * len(rows) if len(model.classes) == 2 else model.predict(rows).tolist()
        made = model.predict_proba(rows)[np.arange(len(rows)), [*map(model.classes.index, labels)]]
        assert found.labels.tolist() == labels
    else:
        made = model.predict(rows)
    assert found.columns == model.columns and found.values.shape == (len(rows), len(model.columns))
    assert_allclose(found.base + found.values.sum(axis=1) + found.rest, made, atol=1e-9)
    if family == "plain":
        assert not found.values.any()
    elif family == "default":
        assert 0 < np.abs(found.rest).mean() < np.abs(found.values).sum(axis=1).mean() / 2
    else:
        assert_allclose(found.base + found.values.sum(axis=1), made, atol=1e-9)


def test_an_explanation_has_the_same_parts_whatever_the_batch_and_the_threads(fitted, monkeypatch):
    monkeypatch.setattr(contributions, "_CELLS_AT_ONCE", 700)
    family, model, rows = fitted
    with parallel.budget(1):
        explanation = vs.explain(model, rows, 7)
    label = explanation.prediction if model.classes else None
    found = model.contributions(rows, label)
    assert_array_equal(model.contributions(rows[7:8], label).rest, found.rest[7])
    if family != "plain":
        heading = f"Probability of {label}" if model.classes else "spend"
        shown = grid(explanation.document(), heading)
        parts = dict(zip(shown["Column"], shown[heading], strict=True))
        assert_array_equal([parts[name] for name in model.columns], found.values[7])
        assert (parts["Starting point"], parts["Prediction"]) == (found.base[7], found.prediction[7])


@pytest.mark.parametrize(
    "name", ["forest-classification", "knn-staged-regression-3", "bayes-classification-2"]
)
def test_older_files_give_reasons(name):
    model = load(KEPT / f"{name}.voisin")
    found = model.contributions(NEW_ROWS)
    assert found.values.shape[1] == len(model.columns) and np.isfinite(found.values).all()


@pytest.fixture
def line(tmp_path, monkeypatch):
    """price = 100 + 10 × rooms + 1,000 for one town, whose name and column look like formulas."""
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"id": range(1, 41), "rooms": np.arange(40) // 2 % 5, "=town": ["=1+1", "b"] * 20})
    rows["price"] = 100.5 + 10 * rows["rooms"] + 1000 * (rows["=town"] == "b")
    vs.save(
        vs.study(rows, "price", model="linear", refit=True, target_scale="none", drop="id").model, "m.voisin"
    )
    rows.drop(columns="price").to_csv("new.csv", index=False)
    return ["predict", "m.voisin", "new.csv", "--reasons"]


FIRST = ["=town = =1+1 lowers price by 500", "rooms = 0 lowers price by 20"]


def test_reasons_are_written_in_words_a_part_at_a_time(line, capsys, monkeypatch):
    monkeypatch.setattr(predict, "_CELLS_AT_ONCE", 700)
    assert main([*line, "9", "--keep", "id"]) == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["id", "price", "reason_1", "reason_2"] and len(rows) == 40
    assert rows[0][2:] == rows[30][2:] == ["'" + FIRST[0], FIRST[1]]
    # Two rooms are the mean, which moves nothing.
    assert rows[5][2:] == ["'=town = b raises price by 500", ""]


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet"])
def test_reasons_stay_text(line, name):
    assert main([*line, "2", "-o", name]) == 0
    written = vs.read_table(name)
    assert [written.cells[column].to_list()[0] for column in ("reason_1", "reason_2")] == FIRST


def test_reasons_in_json_and_in_french(line, capsys):
    assert main([*line, "1", "--json", "--lang", "fr"]) == 0
    (reason,) = json.loads(capsys.readouterr().out)["predictions"][1]["reasons"]
    text = "=town = b augmente price de 500"
    assert reason == {"text": text, "column": "=town", "contribution": pytest.approx(500)}
    assert main([*line, "-1"]) == 2 and "such as 3" in capsys.readouterr().err
    with pytest.raises(vs.VoisinError, match="has no classes"):
        load("m.voisin").contributions("new.csv", "yes")


@pytest.mark.parametrize(("weights", "count"), [("uniform", 2), ("distance", 1)])
def test_the_reasons_of_plain_knn_are_the_rows_that_vote(weights, count):
    rows = pd.DataFrame({"x": np.arange(30.0) ** 2, "y": np.arange(30) + 0.5})
    model = vs.study(rows, "y", classic=True, k=2, weights=weights, refit=True).model
    run = predict.Predicting(model, rows, reasons=3)
    reasons = [reason["text"] for reason in next(iter(run)).records()[9]["reasons"]]
    expected = ["Near training row 10, where y = 9.5", "Near training row 9, where y = 8.5"]
    assert reasons == expected[:count] and run.notices()[-1].code == "reasons-are-neighbours"
    with pytest.warns(vs.VoisinWarning, match=re.escape("gives no column a part")):
        model.contributions(rows)


def test_a_derived_column_is_a_reason_and_a_new_label_is_the_truth():
    rows = pd.DataFrame({"a": np.arange(40) % 7, "b": np.arange(40) % 5})
    rows["y"] = (rows["a"] * rows["b"] > 5).astype(int)
    model = vs.study(
        rows, "y", model="tree", derive=["ab=a*b"], relabel=["y:0=low,1=high"], positive="high", cv=2
    ).model
    written = next(iter(predict.Predicting(model, rows, reasons=1))).extended().columns()
    assert written["reason_1"].to_list()[0].startswith('ab = 0 lowers the probability of "high"')
    assert vs.explain(model, rows).truth == "low"


def test_a_reason_rounds_a_ratio_and_keeps_the_cents_of_a_price():
    rows = {"ratio": np.arange(1, 31) / 7, "price": 123_456.78 + np.arange(30) % 7}
    model = vs.study(rows | {"y": rows["ratio"] + rows["price"]}, "y", model="linear").model
    causes = {
        text.split(" lowers")[0]
        for text in next(iter(predict.Predicting(model, rows, reasons=2))).reasons.text[0]
    }
    assert causes == {"ratio = 0.142857", "price = 123456.78"}
