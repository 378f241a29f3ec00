"""Scores, ``vs.confusion`` and ``voisin evaluate``, beside scikit-learn.

    python -m benchmarks.scores [scores] [confusion] [command]

Every figure is checked against the peer's answer in the same run.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

import voisin as vs
from benchmarks.harness import machine, print_table
from benchmarks.linear import HEADER, race
from benchmarks.partition import SIZES, python
from voisin.metrics.scores import Ranking, brier, log_loss

CLASS_SCRIPT = """
import json, sys, pandas
from sklearn import metrics
table = pandas.read_csv(sys.argv[1])
counts = metrics.confusion_matrix(table.truth, table.predicted)
auc = metrics.roc_auc_score(table.truth == "yes", table.probability)
print(json.dumps({"accuracy": counts.trace() / len(table), "roc_auc": auc}))
"""
NUMBER_SCRIPT = """
import json, sys, pandas
from sklearn import metrics
table = pandas.read_csv(sys.argv[1])
pair = table.truth, table.predicted
print(json.dumps({"rmse": metrics.root_mean_squared_error(*pair), "r2": metrics.r2_score(*pair)}))
"""


def outcomes(rows):
    """Class numbers, and the probability of the second."""
    rng = np.random.default_rng(0)
    shares = rng.random(rows)
    return (rng.random(rows) < shares).astype(np.intp), shares


def scores():
    for rows in SIZES:
        yield from _scores(*outcomes(rows))


def _scores(truth, shares):
    both, ranked = np.column_stack([1 - shares, shares]), partial(Ranking.of, truth, shares)
    contests = [
        ("ROC AUC", lambda: ranked().roc_auc, metrics.roc_auc_score, shares),
        ("Average precision", lambda: ranked().average_precision, metrics.average_precision_score, shares),
        ("Log loss", lambda: log_loss(truth, both), metrics.log_loss, both),
        ("Brier score", lambda: brier(truth, both), metrics.brier_score_loss, shares),
    ]
    for work, ours, theirs, given in contests:
        yield race(
            work, len(truth), ours, {"scikit-learn": partial(theirs, truth, given)}, 1e-10, seconds=0.1
        )


def confusion():
    """voisin's time is for all its statistics, and a peer's for the counts alone."""
    words = np.array(["no", "yes"])
    forms = {
        "whole numbers": np.asarray,
        "pandas text": lambda codes: pd.Series(words[codes]),
        "lists of text": lambda codes: words[codes].tolist(),
    }
    for rows in SIZES:
        truth, shares = outcomes(rows)
        for name, form in forms.items():
            pair = form(truth), form((shares > 0.5).astype(np.intp))
            peers = {
                "scikit-learn": partial(metrics.confusion_matrix, *pair[::-1]),
                "crosstab": partial(pd.crosstab, *pair[::-1]),
            }
            ours = lambda pair=pair: vs.confusion(*pair).to_dict()["counts"]  # noqa: E731
            yield race(f"vs.confusion, {name}", rows, ours, peers, 0, seconds=0.1)


def command():
    for rows in SIZES:
        truth, shares = outcomes(rows)
        words = np.array(["no", "yes"])
        classes = {"truth": words[truth], "predicted": words[(shares > 0.5) * 1], "probability": shares}
        yield _process("classes", classes, CLASS_SCRIPT, ["accuracy", "roc_auc"], "--probability=probability")
        yield _process(
            "numbers", {"truth": shares + truth, "predicted": 2 * shares}, NUMBER_SCRIPT, ["rmse", "r2"]
        )


def _process(work, columns, script, names, *options):
    with tempfile.TemporaryDirectory() as folder:
        path, table = Path(folder, "predictions.csv"), pd.DataFrame(columns).round(6)
        table.to_csv(path, index=False)
        ours = python(
            "-m", "voisin", "evaluate", path, "--truth=truth", "--predicted=predicted", "--json", *options
        )
        figures = lambda text: [json.loads(text)[name] for name in names]  # noqa: E731
        peers = {"script": python("-c", script, path)}
        return race(f"voisin evaluate, {work}", len(table), ours, peers, 1e-9, figures, seconds=1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scores, confusion, command)}
    print(machine())
    print_table(HEADER, (row for name in sys.argv[1:] or parts for row in parts[name]()))
