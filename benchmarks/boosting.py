"""Boosted trees beside LightGBM, XGBoost and scikit-learn, all with the same settings.

python -m benchmarks.boosting [SET ...]

A time is that of a fit and of the predictions for the held-out rows. The error is the RMSE, or for classes
the square root of the Brier score. The ratios are to the fastest peer, and to the peers' median error.
"""

import argparse
import statistics
import warnings

import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble

import voisin as vs
from benchmarks import trees
from benchmarks.harness import best_time, geometric_mean, machine, milliseconds, print_table
from voisin import parallel

SETS = ["concrete", "spam", "satellite", "letter", "diamonds", "flights", "noise-105000x32", "missing"]
ROUNDS, RATE, LEAVES, LEAF_ROWS, L2 = 100, 0.1, 31, 20, 1.0


def models(kind):
    named_alike = {
        "max_iter": ROUNDS,
        "learning_rate": RATE,
        "max_leaf_nodes": LEAVES,
        "min_samples_leaf": LEAF_ROWS,
        "l2_regularization": L2,
        "early_stopping": False,
        "random_state": 0,
    }
    common = {"n_estimators": ROUNDS, "learning_rate": RATE, "reg_lambda": L2, "n_jobs": parallel.threads()}
    # XGBoost limits a leaf's curvature, which counts rows only for a numeric target.
    least = LEAF_ROWS if kind == "Regressor" else 1
    return {
        "voisin": getattr(vs, f"Boosting{kind}")(**named_alike),
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(
            num_leaves=LEAVES, min_child_samples=LEAF_ROWS, verbose=-1, **common
        ),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(
            max_leaves=LEAVES, max_depth=0, grow_policy="lossguide", min_child_weight=least, **common
        ),
        "scikit-learn": getattr(ensemble, f"HistGradientBoosting{kind}")(**named_alike),
    }


def measure(model, X, y, X_test, y_test):
    numeric = y.dtype.kind == "f"

    def run(rows=None):
        model.fit(X[:rows], y[:rows])
        return model.predict(X_test) if numeric else model.predict_proba(X_test)

    if type(model).__module__.startswith("voisin"):
        run(100)
    seconds, made = best_time(run, 5, 1.0)
    misses = (made - y_test)[:, None] if numeric else made - np.eye(made.shape[1])[y_test]
    return seconds, np.sqrt((misses**2).sum(axis=1).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    speeds, accuracies = [], []

    def row(name):
        X, y, *test = trees.load(name)
        times, errors = zip(
            *(measure(m, X, y, *test) for m in models(trees.kind_for(y)).values()), strict=True
        )
        speeds.append(min(times[1:]) / times[0])
        accuracies.append(errors[0] / statistics.median(errors[1:]))
        shape = f"{len(X):,} x {X.shape[1]}"
        return [name, shape, *map(milliseconds, times), f"{speeds[-1]:.1f}x", f"{accuracies[-1]:.3f}"]

    print(machine())
    header = ["Table", "Training rows", *(f"{name}, ms" for name in models("Regressor")), "Speed", "Error"]
    print_table(header, map(row, parser.parse_args().sets))
    print(f"\nGeometric means: {geometric_mean(speeds):.1f}x, {geometric_mean(accuracies):.3f} of the error.")


if __name__ == "__main__":
    main()
