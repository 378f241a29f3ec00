"""What the default model says of a fit or a row when it has little to go on."""

import json

import numpy as np

import voisin as vs


def noise(rows):
    return dict(zip("aby", np.random.default_rng(0).normal(size=(3, rows)), strict=True))


def test_a_model_that_removes_no_error_says_so():
    result = vs.study(noise(60), "y")
    errors = result.to_dict()["fit"]["error"]
    assert errors["mix"] >= errors["mean"] and errors["adjusted"] > 0
    text = " ".join(str(result).split())
    assert "no better than a guess that uses no column" in text and "alone remove" not in text


def test_without_a_trend_no_column_is_given_a_part():
    explanation = vs.explain(vs.study(noise(10), "y"), {"a": 0.5, "b": None})
    data = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
    names, _, parts = zip(*data["working"][0]["blocks"][1]["rows"], strict=True)
    assert names == ("Starting point", "The similar rows", "Prediction")
    np.testing.assert_allclose([sum(parts[:2]), parts[2]], explanation.prediction)


def test_the_opening_says_that_a_training_row_was_seen():
    """Its code is a text among the others, and a number alone."""
    data = noise(40) | {"code": ["06000", "13008"] * 20}
    result = vs.study(data, "y")
    seen = next(int(row) for row in result.design.train if row % 2)
    assert "This is a training row" in " ".join(str(vs.explain(result, data, seen)).split())
    assert vs.explain(result, data, int(result.design.test[0])).in_training is None
