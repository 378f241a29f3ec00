"""Dask arrays and dataframes as lists of delayed blocks of rows."""

from __future__ import annotations

from typing import Any

import dask.array as da
import distributed
import numpy as np
from dask.delayed import Delayed

from voisin import cluster
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.targets import check_length


def check_cluster() -> None:
    try:
        client = distributed.Client.current()
    except ValueError:
        # With no client, Dask runs on this machine's threads.
        return
    cluster.check_workers(client)


def column_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def as_array(values: Any) -> Any:
    """A Dask array whose blocks are whole rows, of known number."""
    if hasattr(values, "to_dask_array"):
        # NumPy finds the kind of labels behind a pandas type, such as the whole numbers of a category.
        special = values.ndim == 1 and not isinstance(values.dtype, np.dtype)
        values = (
            values.map_partitions(np.asarray, meta=np.zeros(0, object)) if special else values.to_dask_array()
        )
    elif not isinstance(values, da.Array):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def as_matrix(X: Any) -> Any:
    X = as_array(X)
    if X.ndim != 2 or not X.size:
        raise VoisinError(msg("X must have rows and columns, but its shape is {shape}.", shape=str(X.shape)))
    return X


def check_names(estimator: Any, X: Any) -> None:
    if (names := column_names(X)) and names != list(getattr(estimator, "feature_names_in_", names)):
        raise VoisinError(
            msg("The columns differ from those of the training rows. Give the same, in the same order.")
        )


def note_names(estimator: Any, X: Any) -> None:
    vars(estimator).pop("feature_names_in_", None)
    if names := column_names(X):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def row_blocks(X: Any, **columns: Any) -> list[tuple[Any, ...]]:
    """For each block of ``X`` that has rows: it, and the same rows of each column, or None."""
    X = as_matrix(X)
    sizes = tuple(size for size in X.chunks[0] if size)
    aligned = []
    for name, column in {"X": X, **columns}.items():
        values = None if column is None else as_array(column)
        if values is not None:
            check_length(name, values, len(X), several=True)
        aligned.append([None] * len(sizes) if values is None else _blocks(values, sizes))
    return list(zip(*aligned, strict=True))


def _blocks(values: Any, sizes: tuple[int, ...]) -> list[Delayed]:
    if tuple(size for size in values.chunks[0] if size) != sizes:
        values = values.rechunk({0: sizes})
    return [block for block, size in zip(values.to_delayed().ravel(), values.chunks[0], strict=True) if size]
