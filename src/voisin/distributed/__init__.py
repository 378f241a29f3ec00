"""Estimators for rows that Dask holds, and ``using``, which spreads ordinary work over a cluster."""

import importlib
from typing import Any

from voisin.distributed.cluster import require_dask, using

# Every study imports this folder, and Dask is an extra that few of them need.
_EXPORTS = {
    "KNeighborsClassifier": "estimators",
    "KNeighborsRegressor": "estimators",
    "NearestNeighbors": "estimators",
    "LinearRegression": "reductions",
    "inertia": "reductions",
}
__all__ = ["using"]
__all__ += _EXPORTS


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'voisin.distributed' has no attribute {name!r}")
    require_dask()
    return getattr(importlib.import_module(f"{__name__}.{_EXPORTS[name]}"), name)
