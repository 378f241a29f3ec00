"""What the default model says of a fit or a row when it has little to go on."""

import json
import re

import numpy as np

import voisin as vs


def noise(rows):
    return dict(zip("aby", np.random.default_rng(0).normal(size=(3, rows)), strict=True))


def test_no_share_of_the_error_removed_is_negative():
    text = " ".join(str(vs.study(noise(60), "y")).split())
    assert "alone remove" in text and not re.search(r"(remove|alone|together) -", text)


def test_without_a_trend_no_column_is_given_a_part():
    explanation = vs.explain(vs.study(noise(10), "y"), {"a": 0.5, "b": None})
    data = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
    names, _, parts = zip(*data["working"][0]["blocks"][1]["rows"], strict=True)
    assert names == ("Starting point", "The similar rows", "Prediction")
    np.testing.assert_allclose([sum(parts[:2]), parts[2]], explanation.prediction)
