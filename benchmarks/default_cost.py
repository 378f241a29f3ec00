"""The time of the default study, against GridSearchCV on the classic recipe.

    python -m benchmarks.default_cost [TABLE... | million]

GridSearchCV gets 10 folds, K from 1 to 25, and the better of one job and all cores.
"""

import sys
import time

import numpy as np
import pandas as pd

import voisin as vs
from benchmarks.accuracy import load
from benchmarks.harness import best_time, machine, megabytes, milliseconds, peak_memory, print_table
from benchmarks.peers import grid_search

TABLES = [
    "titanic",
    "concrete",
    "spam",
    "dna",
    "credit_data",
    "letter",
    "breast_cancer",
    "digits",
    "wa_churn",
]


def compare(name):
    table, target = load(name)
    study = vs.study(table, target)
    ours, _ = best_time(lambda: vs.study(table, target).notices, 3, 2)
    train = table.iloc[study.design.train]
    peer = min(
        best_time(lambda jobs=jobs: grid_search(train, target, study.task, jobs), 2, 3)[0]
        for jobs in (-1, None)
    )
    return [
        name,
        f"{len(table):,} x {table.shape[1] - 1}",
        milliseconds(peer),
        milliseconds(ours),
        f"{peer / ours:.1f}x",
    ]


def million():
    """Five of the twenty columns matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 20))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] - np.abs(X[:, 4]) + 0.8
    table = pd.DataFrame(X).add_prefix("x").assign(y=signal + 0.5 * rng.standard_normal(len(X)) > 0)
    vs.study(table[:2000], "y")
    results, start = [], time.perf_counter()
    memory = peak_memory(lambda: results.append(vs.study(table, "y").to_dict()))
    seconds, result = time.perf_counter() - start, results[0]
    print(
        f"1,000,000 x 20: {seconds:.0f} s, {megabytes(memory)} MB, accuracy {result['test']['accuracy']:.4f}"
    )
    print(result["fit"])


if __name__ == "__main__":
    names = sys.argv[1:] or [*TABLES, "million"]
    print(machine())
    header = ["Table", "Size", "GridSearchCV, classic, ms", "vs.study, default, ms", "Ratio"]
    print_table(header, (compare(name) for name in names if name != "million"))
    if "million" in names:
        million()
