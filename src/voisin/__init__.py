"""Learning from tables: a tuned model, an honest score, and the reason for each prediction."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

__version__ = "0.3.0"

# Each name is imported on first use, so that `voisin --help` loads neither Numba nor scikit-learn.
_EXPORTS = {
    "VoisinError": "errors",
    "VoisinWarning": "notices",
    "set_language": "locale",
    "read_table": "table.read.tables",
    "confusion": "metrics.confusion",
    "NearestNeighbors": "learners.neighbors.nearest",
    "KNeighborsClassifier": "learners.neighbors.estimators",
    "KNeighborsRegressor": "learners.neighbors.estimators",
    "RadiusNeighborsClassifier": "learners.neighbors.estimators",
    "RadiusNeighborsRegressor": "learners.neighbors.estimators",
    "KNeighborsTransformer": "learners.neighbors.nearest",
    "KNNImputer": "learners.neighbors.imputer",
    "AdjustedNeighborsClassifier": "learners.adjusted.estimators",
    "AdjustedNeighborsRegressor": "learners.adjusted.estimators",
    "DecisionTreeClassifier": "learners.trees.sklearn_interface",
    "DecisionTreeRegressor": "learners.trees.sklearn_interface",
    "RandomForestClassifier": "learners.trees.forest",
    "RandomForestRegressor": "learners.trees.forest",
    "BoostingClassifier": "learners.boosting.estimators",
    "BoostingRegressor": "learners.boosting.estimators",
    "LinearRegression": "learners.linear.regression",
    "GradientDescentRegressor": "learners.linear.regression",
    "LogisticRegression": "learners.linear.logistic",
    "NaiveBayes": "learners.bayes.estimators",
    "impurity": "metrics.impurity",
    "inertia": "metrics.inertia",
    "Model": "model.model",
    "RShuffleSplit": "tuning.kernels.r_sampler",
    "SweepSearchCV": "tuning.search_cv",
    "save": "model.file",
    "load": "model.file",
    "Study": "study.result",
    "study": "study.run",
    "evaluate": "evaluate",
    "explain": "model.explain",
    "report": "document.writing",
    "partition": "partition.run",
    "similar": "similar.run",
    "describe": "describe.run",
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


class _Package(ModuleType):
    """``voisin.study`` is the function, although importing the folder of that name would rebind it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in _EXPORTS and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
