import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voisin as vs

CARET = json.loads((Path(__file__).parents[1] / "fixtures" / "caret_confusion.json").read_text("utf-8"))


def like(expected):
    return None if expected is None else pytest.approx(expected, rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("case", CARET, ids=lambda case: str(case["counts"]))
def test_every_statistic_equals_carets(case):
    labels, counts = np.array(case["labels"]), np.array(case["counts"])
    predicted, truth = (np.repeat(labels[axis.ravel()], counts.ravel()) for axis in np.indices(counts.shape))
    c = vs.confusion(truth=truth, predicted=predicted, positive=case["positive"], labels=case["labels"])
    assert c.counts.tolist() == case["counts"]
    ours = [c.accuracy, c.kappa, *c.accuracy_interval, c.no_information_rate, c.accuracy_p, c.mcnemar_p]
    assert ours == [like(value) for value in case["overall"].values()]
    rows = [case["by_class"]] if case["positive"] else case["by_class"]
    for label, row in zip([case["positive"]] if case["positive"] else case["labels"], rows, strict=True):
        for title, expected in row.items():
            if title != "_row":
                statistic = getattr(c, title.lower().replace(" ", "_"))
                assert (statistic if case["positive"] else statistic[label]) == like(expected), title


def test_the_positive_class_is_the_later_one_and_is_named():
    c = vs.confusion(truth=[0, 1, 0, 1, 0, 1, 1], predicted=[0, 0, 0, 0, 0, 1, 1])
    assert (c.positive, c.sensitivity, c.specificity) == (1, 0.5, 1)
    assert "Positive class" in str(c)


def test_an_undefined_score_is_null_and_never_zero():
    c = vs.confusion(["ok", "fraud"], ["ok", "ok"], positive="fraud")
    assert json.loads(json.dumps(c.to_dict(), allow_nan=False))["precision"] is None
    assert "undefined" in str(c)


def test_spellings_of_one_class_are_one_class():
    c = vs.confusion(pd.Series([0, 1, 1]), [0.0, 1.0, 0.0], positive="1")
    assert (c.labels, c.positive, c.counts.tolist()) == ((0, 1), 1, [[1, 1], [0, 1]])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"truth": [0, 1], "predicted": [0]}, "2 true values and 1 prediction\\."),
        ({"truth": [0, 1], "predicted": [0.2, 1.0]}, "Give predicted classes"),
        ({"truth": ["a", "b"], "predicted": [0, 1]}, "Give predicted classes"),
        ({"truth": [], "predicted": []}, "0 true values"),
        ({"truth": ["a", None], "predicted": ["a", "a"]}, "missing"),
        ({"truth": ["a", np.nan], "predicted": ["a", "a"]}, "missing"),
        ({"truth": pd.Series([1, pd.NA]), "predicted": [1, 1]}, "missing"),
        ({"truth": ["no", "yes"], "predicted": ["no", "no"], "positive": "yess"}, 'Did you mean "yes"'),
        ({"truth": ["a", "b"], "predicted": ["a", "c"], "labels": ["a", "b"]}, '"c" is not among'),
        ({"truth": np.arange(3000) / 7, "predicted": np.arange(3000) / 7}, "numeric target"),
    ],
)
def test_mistakes_are_named(arguments, words):
    with pytest.raises(vs.VoisinError, match=words):
        vs.confusion(**arguments)


def test_a_blank_label_is_missing_and_an_unused_category_is_no_class():
    with pytest.raises(vs.VoisinError, match="missing"):
        vs.confusion(["a", ""], ["a", "a"])
    truth = pd.Series(["b", "a"], dtype=pd.CategoricalDtype(["b", "z", "a"]))
    assert vs.confusion(truth, ["a", "a"]).labels == ("a", "b")


def test_labels_given_as_an_array_with_a_repeat_are_plain_classes():
    c = vs.confusion([1, 2], [1, 1], labels=np.array([2, 1, 2]))
    assert json.loads(json.dumps(c.to_dict()))["counts"] == [[0, 0], [1, 1]]


def test_four_counts_give_the_matrix_of_their_rows():
    counts, names = {"tp": 28, "fp": 5, "fn": 11, "tn": 43}, ["Died", "Survived"]
    truth, predicted = (
        np.repeat(names, 2)[order].repeat([43, 11, 5, 28]) for order in ([0, 2, 0, 2], [0, 0, 2, 2])
    )
    expected = vs.confusion(truth, predicted, positive="Survived").to_dict()
    found = vs.confusion(**counts, labels=names).to_dict()
    assert found == {name: expected[name] for name in found}
    assert vs.confusion(**counts, labels=names[::-1], positive="Survived").recall == 28 / 39


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"tn": None}, "all four counts"),
        ({"truth": [0], "predicted": [0]}, "all four counts"),
        ({"tp": -1}, "tp is -1"),
        ({"fp": 0.5}, "fp is 0.5"),
        ({"tn": 0}, "no row"),
        ({"labels": ["a"]}, "two classes"),
    ],
)
def test_wrong_counts_are_refused(given, said):
    with pytest.raises(vs.VoisinError, match=said):
        vs.confusion(**{"tp": 0, "fp": 0, "fn": 0, "tn": 1} | given)
