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
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import partial_dependence, permutation_importance

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, machine, milliseconds, print_table

TABLES = ("titanic", "concrete", "credit_data", "mlc_churn", "spam")
SCORING = {"accuracy": "accuracy", "rmse": "neg_root_mean_squared_error", "brier": "neg_brier_score"}
TREES = 100
COVERED = [(rows, None, 0) for rows in (30, 100, 1000)]
COVERED += [(40, "group", 0), (100, "group", 1), (250, "group", 0.3), (650, "group", 1)]
COVERED += [(60, "time", 0), (200, "time", 0.5), (300, "time", 0.9), (1200, "time", 0.9)]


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


def dependent(rows, seed, role, strength):
    """Every column and the noise are correlated within groups of ten rows, or from each row to the next."""
    rng, steps = np.random.default_rng(seed), np.arange(rows)
    X = rng.normal(size=(4, rows))
    if role == "group":
        X = (1 - strength) ** 0.5 * X + strength**0.5 * rng.normal(size=(4, rows))[:, steps // 10]
    else:
        X = lfilter([(1 - strength**2) ** 0.5], [1, -strength], X)
    columns = {f"x{i}": X[i] for i in range(3)} | {"y": 2 * X[0] + X[1] / 2 + X[3]}
    return columns | ({role: steps // 10 if role == "group" else steps} if role else {})


def coverage(rows, role, strength, studies=500):
    """A line's true loss of MSE is twice its slope times the true slope."""
    held, unit = [], {f"x{i}": np.eye(4)[i + 1] for i in range(3)}
    options = {"columns": list(unit), "test_size": rows} | ({role: role} if role else {})
    for seed in range(studies):
        data = dependent(5 * rows, seed, role, strength)
        study = vs.study(data, "y", model="linear", cv="none", score="mse", seed=seed, **options)
        predicted = study.model.predict(unit)
        truth = 2 * (predicted[1:] - predicted[0]) * [2, 0.5, 0]
        low, high = np.array([study.importance.intervals[name] or (np.nan, np.nan) for name in unit]).T
        held.append(np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high)))
    printed, shares = (
        float(np.isfinite(held).mean()),
        np.ma.masked_invalid(held).mean(axis=0).filled(-1).tolist(),
    )
    return rows, role or "", strength, *(f"{share:.0%}" * (share >= 0) for share in (printed, *shares))


if __name__ == "__main__":
    warnings.simplefilter("ignore", vs.VoisinWarning)
    print(machine())
    if sys.argv[1:] == ["sizes"]:
        shapes = (2_000, 20), (100_000, 20), (500, 3_000)
        print_table(["Table", "Seconds", "Rows", "Shuffles", "Columns"], (size(*shape) for shape in shapes))
    elif sys.argv[1:] == ["coverage"]:
        header = ["Test rows", "By", "Correlation", "Printed", "Strong column", "Weak column", "Noise"]
        print_table(header, (coverage(*case) for case in COVERED))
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
