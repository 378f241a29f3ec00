"""Validation and learning curves against scikit-learn's, on the same rows and splits.

python -m benchmarks.curves
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier

import voisin as vs
from benchmarks.harness import best_time, machine, milliseconds, print_table

SPAM = Path(__file__).parents[1] / "examples" / "spam.csv"
SHARES = [0.1, 0.2, 0.35, 0.5, 0.75, 1.0]
FOREST = {"n_estimators": 30, "max_features": 7, "min_samples_leaf": 1}
CASES = [
    ("KNN", {"classic": True}, KNeighborsClassifier(), "n_neighbors", range(1, 26)),
    ("Tree", {"model": "tree", "param": "max_depth=12"}, DecisionTreeClassifier(), "max_depth", range(1, 21)),
    ("Forest", {"model": "forest", "param": FOREST}, RandomForestClassifier(), "max_depth", [2, 4, 8, 16]),
]


def measure(table, name, options, estimator, parameter, values):
    study = vs.study(table, "spam", cv=5, **options)
    rows, splits = table.iloc[study.design.train], [(s.train, s.validation) for s in study.design.splits]
    scaler = [MinMaxScaler()] * (name == "KNN")
    pipeline = make_pipeline(*scaler, estimator.set_params(**study.best_params))
    data = pipeline, rows.drop(columns="spam").to_numpy(), rows.spam.to_numpy()
    along = {"param_name": f"{pipeline.steps[-1][0]}__{parameter}", "param_range": values}
    sizes = {"train_sizes": SHARES, "shuffle": True, "random_state": 0}
    for title, ours, theirs in (
        (
            f"along {parameter}",
            partial(study.validation_curve, parameter, values),
            partial(model_selection.validation_curve, *data, **along),
        ),
        ("learning curve", study.learning_curve, partial(model_selection.learning_curve, *data, **sizes)),
    ):
        own, curve = best_time(ours)
        peer, scores = best_time(partial(theirs, cv=splits, n_jobs=-1))
        # Ties and random draws differ, so the two agree only roughly.
        np.testing.assert_allclose(curve.validation, scores[-1].mean(axis=1), atol=0.04)
        yield f"{name}, {title}", milliseconds(own), milliseconds(peer), f"{peer / own:.1f}x"


if __name__ == "__main__":
    print(machine())
    spam = pd.read_csv(SPAM)
    # It starts scikit-learn's worker processes, which are not to be timed.
    model_selection.cross_val_score(DecisionTreeClassifier(), spam.drop(columns="spam"), spam.spam, n_jobs=-1)
    lines = [line for case in CASES for line in measure(spam, *case)]
    print_table(["Curve", "voisin, ms", "scikit-learn, ms", "Ratio"], lines)
