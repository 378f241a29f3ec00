"""Each message that offers a remedy is provoked, and its remedy followed."""

import re

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from tests.study.tables import shop
from voisin.cli import main

ROWS = 120
TABLE = shop(rows=ROWS).assign(
    day=pd.date_range("2024-01-01", periods=ROWS).where(np.arange(ROWS) != 5),
    site="A",
    half=np.arange(ROWS) // 60,
    weight=np.where(np.arange(ROWS) == 7, np.nan, 2.0),
    balance=np.random.default_rng(0).normal(size=ROWS),
    **{"client id": [f"c{row // 4}" for row in range(ROWS)]},
)
# A quick study, to which each case adds its options.
QUICK = {"target": "buys", "columns": "age,visits,size", "k": 3}

# What the message advises, the options that provoke it, and what following it changes. None removes one.
REFUSALS = [
    (
        "Remove one of the two",
        {"group": "town", "time": "half"},
        {"group": None, "cv": "holdout", "test_size": 0},
    ),
    ("remove --test-size", {"test": TABLE, "test_size": 0.3}, {"test_size": None}),
    ("remove --test, add --save", {"test": TABLE.drop(columns="buys")}, {"test": None}),
    ("Correct its spelling", {"test": TABLE.replace("yes", "yess")}, {"test": TABLE}),
    ("remove --threshold", {"costs": "1,5", "threshold": 0.3}, {"threshold": None}),
    ('"1,20"', {"costs": "3"}, {"costs": "1,20"}),
    ("such as f1", {"threshold": "brier"}, {"threshold": "f1"}),
    ("a probability such as 0.3", {"threshold": "f1", "cv": "none"}, {"threshold": 0.3}),
    ("Give one value", {"k": "1,3", "cv": "none"}, {"k": 3}),
    ("remove --cv none", {"k": "1,3", "cv": "none"}, {"cv": None}),
    ("use --score", {"metric": "kappa"}, {"metric": None, "score": "kappa"}),
    ("Remove it, with any --k", {"scale": "learned"}, {"scale": None, "k": None}),
    ("Remove --positive", {"target": "spend", "positive": 50}, {"positive": None}),
    ("--task classification", {"target": "spend", "positive": 85}, {"task": "classification"}),
    ("Use --score rmse", {"target": "balance", "score": "rmsle"}, {"score": "rmse"}),
    ("Remove --target-scale", {"target": "balance", "target_scale": "log"}, {"target_scale": None}),
    ("Remove it", {"id": "buys"}, {"id": None}),
    ('--drop-missing "weight"', {"row_weight": "weight", "k": None}, {"drop_missing": "weight"}),
    ("for the default model", {"row_weight": "spend"}, {"k": None}),
    (
        "Remove --row-weight",
        {"row_weight": "spend", "score": "precision_at_5", "k": None},
        {"row_weight": None},
    ),
    ('--drop-missing "day"', {"time": "day"}, {"drop_missing": "day"}),
    ("--test-size 0 --cv none", {"group": "site"}, {"test_size": 0, "cv": "none"}),
    ("--test-size 0 --cv none", {"group": "site", "test_size": 0}, {"cv": "none"}),
    ("Use fewer", {"cv": 500}, {"cv": 5}),
    ("--cv holdout", {"time": "half", "test_size": 0, "cv": 2}, {"cv": "holdout"}),
    ('"loo"', {"cv": 1}, {"cv": "loo"}),
    ('"holdout"', {"time": "spend", "cv": "loo"}, {"cv": "holdout"}),
    ("Remove --repeats", {"cv": "loo", "repeats": 2}, {"repeats": None}),
    ("Remove one of the two", {"cv": 5, "validation_size": 0.2}, {"cv": None}),
    ("Leave some to validate", {"validation_size": 0.9}, {"validation_size": 0.5}),
    ("below 120", {"test_size": 500}, {"test_size": 100, "cv": 3}),
    ("Use fewer folds or repeats", {"repeats": 5000}, {"repeats": 2}),
    ("another --score", {"score": "precision_at_100"}, {"score": "f1"}),
    ("Use one of: knn, tree", {"model": "linear", "k": None}, {"model": "tree"}),
]
# The same for notices, which must then be gone.
DOUBTS = [
    ("target-leak", "--drop", {"columns": "age,spend"}, {"drop": "spend"}),
    ("repeated-identifier", '--group "client id"', {}, {"group": "client id"}),
    ("time-column", '--time "day"', {"drop_missing": "day"}, {"time": "day"}),
    ("small-test", "a larger --test-size", {"test_size": 10}, {"test_size": 80}),
    ("small-test", "a larger test table", {"test": shop(1, 10)}, {"test": shop(1, 100)}),
    ("dominant-column", "Remove --scale none", {"scale": "none"}, {"scale": None}),
]


@pytest.mark.parametrize(("advice", "wrong", "change"), REFUSALS, ids=[case[0] for case in REFUSALS])
def test_the_remedy_of_a_refused_study_works(advice, wrong, change):
    with pytest.raises(vs.VoisinError, match=re.escape(advice)):
        vs.study(TABLE, **QUICK | wrong)
    assert vs.study(TABLE, **QUICK | wrong | change).model.columns


@pytest.mark.parametrize(("code", "advice", "before", "change"), DOUBTS, ids=[case[1] for case in DOUBTS])
def test_the_remedy_of_a_doubt_removes_it(code, advice, before, change):
    def said(options):
        return [str(notice) for notice in vs.study(TABLE, **QUICK | options).notices if notice.code == code]

    assert advice in said(before)[0]
    assert not said(before | change)


@pytest.mark.parametrize(
    ("advice", "wrong", "right"),
    [
        ("--predicted", "--truth y", "--truth y --predicted guess"),
        ("with --probability", "--truth won --predicted p", "--truth won --probability p"),
        ("--task regression", "--truth won --predicted p", "--truth won --predicted p --task regression"),
        (
            "no --predicted",
            "--truth y --predicted guess --threshold 0.3",
            "--truth y --probability p --threshold 0.3",
        ),
        (
            "from 0 to 1",
            "--truth y --probability p --threshold 30",
            "--truth y --probability p --threshold 0.3",
        ),
        (
            "--probability",
            "--truth y --predicted guess --score brier",
            "--truth y --probability p --score brier",
        ),
        ("--positive", "--truth kind --probability p", "--truth kind --probability p --positive a"),
        ("--score rmse", "--truth gap --predicted p --score rmsle", "--truth gap --predicted p --score rmse"),
    ],
)
def test_the_remedy_of_a_refused_evaluation_works(advice, wrong, right, tmp_path, capsys):
    path = tmp_path / "scored.csv"
    path.write_text(
        "y,guess,won,p,kind,gap\n" + "no,no,0,0.2,a,-1.5\nyes,no,1,0.4,b,2.1\nyes,yes,1,0.9,c,0.3\n" * 2
    )
    assert main(["evaluate", str(path), *wrong.split()]) == 2
    assert advice in capsys.readouterr().err
    assert main(["evaluate", str(path), *right.split()]) == 0


def test_a_model_with_no_intervals_says_how_to_get_them():
    options = QUICK | {"target": "spend", "columns": "visits,size"}
    with pytest.raises(vs.VoisinError, match="without --cv none"):
        vs.study(TABLE, **options, cv="none").model.predict_interval(TABLE)
    model = vs.study(TABLE, **options).model
    with pytest.raises(vs.VoisinError, match="at most") as refusal:
        model.predict_interval(TABLE, 0.999)
    assert model.predict_interval(TABLE, float(str(refusal.value).split()[-1].rstrip("."))).shape == (ROWS, 2)
