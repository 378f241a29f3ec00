"""Learning from tables: a tuned model, an honest score, and the reason for each prediction."""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.3.0"

# Each name is imported on first use, so that `voisin --help` loads neither Numba nor scikit-learn.
_EXPORTS = {
    "VoisinError": "errors",
    "VoisinWarning": "notices",
    "read_table": "table.read",
    "confusion": "metrics.confusion",
    "NearestNeighbors": "neighbors.nearest",
    "KNeighborsClassifier": "neighbors.estimators",
    "KNeighborsRegressor": "neighbors.estimators",
    "DecisionTreeClassifier": "trees.recognised",
    "DecisionTreeRegressor": "trees.recognised",
    "RandomForestClassifier": "trees.forest",
    "RandomForestRegressor": "trees.forest",
    "LinearRegression": "linear.least_squares",
    "GradientDescentRegressor": "linear.descent",
    "LogisticRegression": "linear.logistic",
    "NaiveBayes": "bayes.naive",
    "inertia": "clustering.inertia",
    "Model": "model",
    "RShuffleSplit": "selection.r_sampler",
    "SweepSearchCV": "selection.search_cv",
    "save": "workflow.keeping",
    "load": "workflow.keeping",
    "Study": "workflow.result",
    "study": "workflow.studying",
    "evaluate": "workflow.evaluating",
    "explain": "workflow.explaining",
    "report": "workflow.publishing",
    "partition": "workflow.partitioning",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'voisin' has no attribute {name!r}")
    value = getattr(importlib.import_module(f"voisin.{_EXPORTS[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
