"""Estimators for rows that Dask holds, and ``using``, which spreads ordinary work over a cluster."""

import importlib
from typing import Any

from voisin.distributed.cluster import require_dask, using

# Every study imports this folder, and Dask is an extra that few of them need.
_ESTIMATORS = (
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LinearRegression",
    "NearestNeighbors",
    "inertia",
)
__all__ = ["using"]
__all__ += _ESTIMATORS


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'voisin.distributed' has no attribute {name!r}")
    require_dask()
    return getattr(importlib.import_module(f"{__name__}.estimators"), name)
