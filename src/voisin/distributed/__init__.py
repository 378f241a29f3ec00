"""Estimators for rows that Dask holds, and ``using``, which spreads ordinary work over a cluster."""

import importlib
from typing import Any

from voisin.distributed.cluster import require_dask, using

_ESTIMATORS = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LinearRegression",
    "NearestNeighbors",
    "inertia",
]
# Every study imports this folder, and Dask is an extra that few of them need.
_NEED_DASK = dict.fromkeys(_ESTIMATORS, "estimators") | {"load_shards": "saving"}
__all__ = ["using"]
__all__ += _ESTIMATORS


def __getattr__(name: str) -> Any:
    if name not in _NEED_DASK:
        raise AttributeError(f"module 'voisin.distributed' has no attribute {name!r}")
    require_dask()
    return getattr(importlib.import_module(f"{__name__}.{_NEED_DASK[name]}"), name)
