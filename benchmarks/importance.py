"""``study.importance`` and ``study.effects`` against scikit-learn's functions, and the intervals' coverage.

python -m benchmarks.importance [TABLE...]
python -m benchmarks.importance sizes
python -m benchmarks.importance coverage

scikit-learn gets as many rows, shuffles and values, and both cores if that is faster. It is timed on voisin's
default model and, beside voisin's forest, on a forest of its own, with categories already coded as numbers.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import partial_dependence, permutation_importance

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, machine, milliseconds, print_table

TABLES = ("titanic", "concrete", "credit_data", "mlc_churn", "spam")
SCORING = {"accuracy": "accuracy", "rmse": "neg_root_mean_squared_error", "brier": "neg_brier_score"}
TREES = 100


def compare(name, family):
    frame, target = pd.read_csv(datasets.path(name)), datasets.TARGETS[name]
    forest = {"model": "forest", "cv": "none", "param": {"n_estimators": TREES}}
    study = vs.study(frame, target, **forest if family == "forest" else {})
    found = study.importance
    ours, _ = best_time(lambda: replace(study).importance, 3, 0.5)
    X, y, peer = frame[list(study.model.columns)], frame[target], study.model
    train, test = study.design.train, study.design.test
    numbers = X.select_dtypes("number").columns
    X = X.astype(dict.fromkeys(numbers, float))
    if family == "forest":
        X = X.apply(lambda column: column if column.name in numbers else pd.factorize(column)[0])
        peer = (RandomForestClassifier if study.classes else RandomForestRegressor)(TREES, random_state=0)
        peer.fit(X.iloc[train], y.iloc[train])
    X, y, scoring = X.iloc[test], y.iloc[test], SCORING[found.score.name]

    def shuffle(jobs):
        return permutation_importance(peer, X, y, scoring=scoring, n_repeats=found.shuffles, n_jobs=jobs)

    # voisin's model already predicts on both cores.
    jobs = (None, 2) if family == "forest" else (None,)
    theirs, result = min((best_time(lambda n=n: shuffle(n), 2, 0.5) for n in jobs), key=lambda run: run[0])
    agreement = np.corrcoef(result.importances_mean, [found[column] for column in X])[0, 1]
    column = next(column for column in found if column in numbers)
    along, effect = best_time(lambda: study.effects(column), 3, 0.2)
    grid = {column: effect.values}
    partial, _ = best_time(
        lambda: partial_dependence(peer, X[: effect.rows], [column], custom_values=grid), 3, 0.2
    )
    ratios = f"{theirs / ours:.1f}x", f"{agreement:.3f}", milliseconds(along), f"{partial / along:.1f}x"
    return name, family, found.shuffles, milliseconds(ours), *ratios


def simulated(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(columns, rows))
    return {f"x{i}": x for i, x in enumerate(X)} | {"y": 2 * X[0] + X[1] / 2 + rng.normal(size=rows)}


def size(rows, columns):
    study = vs.study(simulated(rows, columns), "y")
    seconds, found = best_time(lambda: replace(study).importance, 2, 5)
    return f"{rows:,} x {columns:,}", f"{seconds:.1f}", found.rows, found.shuffles, len(found)


def coverage(rows, studies=200):
    """A line's true loss of MSE is twice its slope times the true slope."""
    held, unit = np.zeros(3), {f"x{i}": np.eye(4)[i + 1] for i in range(3)}
    for seed in range(studies):
        data = simulated(rows + 200, 3, seed)
        study = vs.study(data, "y", model="linear", cv="none", test_size=rows, score="mse", seed=seed)
        predicted = study.model.predict(unit)
        truth = 2 * (predicted[1:] - predicted[0]) * [2, 0.5, 0]
        low, high = np.array([study.importance.intervals[name] for name in unit]).T
        held += (low <= truth) & (truth <= high)
    return rows, *(f"{count / studies:.0%}" for count in held)


if __name__ == "__main__":
    warnings.simplefilter("ignore", vs.VoisinWarning)
    print(machine())
    if sys.argv[1:] == ["sizes"]:
        shapes = (2_000, 20), (100_000, 20), (500, 3_000)
        print_table(["Table", "Seconds", "Rows", "Shuffles", "Columns"], (size(*shape) for shape in shapes))
    elif sys.argv[1:] == ["coverage"]:
        print_table(["Test rows", "Strong column", "Weak column", "Noise"], map(coverage, (30, 100, 1000)))
    else:
        header = [
            "Table",
            "Model",
            "Shuffles",
            "Importance, ms",
            "Faster by",
            "Correlation",
            "An effect, ms",
            "Faster by",
        ]
        pairs = [(name, family) for name in sys.argv[1:] or TABLES for family in ("default", "forest")]
        print_table(header, (compare(*pair) for pair in pairs))
