"""Random tables with ties, gaps and categories, and the estimators to fit them."""

import numpy as np

import voisin as vs

CRITERIA = ["gini", "entropy", "squared_error"]
ESTIMATORS = [
    vs.DecisionTreeClassifier,
    vs.DecisionTreeRegressor,
    vs.RandomForestClassifier,
    vs.RandomForestRegressor,
]


def tree_for(criterion, **params):
    kind = vs.DecisionTreeRegressor if criterion == "squared_error" else vs.DecisionTreeClassifier
    return kind(criterion=criterion, **params)


def forest_for(criterion, **params):
    kind = vs.RandomForestRegressor if criterion == "squared_error" else vs.RandomForestClassifier
    return kind(criterion=criterion, **{"random_state": 0} | params)


def messy(seed, rows=120, classes=3, missing=0.1):
    """Column 0 is categorical, 1 has few values, 2 distinct ones, 3 two, and 4 repeats 1."""
    generator = np.random.default_rng(seed)
    few = generator.integers(0, 6, rows)
    X = np.c_[
        generator.integers(0, 5, rows), few, generator.normal(size=rows), generator.random(rows) < 0.3, few
    ]
    signal = X[:, 0] % 2 + X[:, 1] / 4 + X[:, 2] / 2 + generator.normal(size=rows) / 2
    X[:, :3][generator.random((rows, 3)) < missing] = np.nan
    return X, np.floor(signal).astype(np.intp) % classes
