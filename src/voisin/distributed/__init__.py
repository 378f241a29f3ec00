"""Estimators for rows that Dask holds, and ``using``, which spreads ordinary work over a cluster."""

from voisin.cluster import require_dask, using

require_dask()

from voisin.distributed.estimators import (  # noqa: E402
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
)
from voisin.distributed.reductions import LinearRegression, inertia  # noqa: E402

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LinearRegression",
    "NearestNeighbors",
    "inertia",
    "using",
]
