"""Dask arrays and dataframes as lists of delayed blocks of rows."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
from dask.delayed import Delayed

from voisin import cluster
from voisin.errors import VoisinError
from voisin.locale import msg


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A delayed call on one thread. Dask looks into no argument but a list."""
    plain = (item if isinstance(item, Delayed | list) else literal(item) for item in arguments)
    name = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    return dask.delayed(functools.partial(cluster.alone, function), name=f"call-{name}")(
        *plain, dask_key_name=name
    )


def literal(value: Any) -> Any:
    return value if isinstance(value, int | float | str | None) else dask.delayed(value, traverse=False)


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
        if values.ndim == 1 and not isinstance(values.dtype, np.dtype):
            values = values.astype(object)
        values = values.to_dask_array(lengths=True)
    elif not isinstance(values, da.Array):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def row_blocks(X: Any, *columns: Any) -> list[tuple[Any, ...]]:
    """For each block of ``X`` that has rows: it, and the same rows of each column, or None."""
    X = as_array(X)
    if X.ndim != 2 or not X.size:
        raise VoisinError(msg("X must have rows and columns, but its shape is {shape}.", shape=str(X.shape)))
    sizes = tuple(size for size in X.chunks[0] if size)
    aligned = []
    for column in (X, *columns):
        values = None if column is None else as_array(column)
        if values is not None and values.shape[:1] != X.shape[:1]:
            raise VoisinError(
                msg(
                    "X has {rows} rows, but {name} has {count} values. Give one for each row.",
                    rows=len(X),
                    name="y",
                    count=len(values),
                )
            )
        aligned.append([None] * len(sizes) if values is None else _blocks(values, sizes))
    return list(zip(*aligned, strict=True))


def _blocks(values: Any, sizes: tuple[int, ...]) -> list[Delayed]:
    if tuple(size for size in values.chunks[0] if size) != sizes:
        values = values.rechunk({0: sizes})
    return [block for block, size in zip(values.to_delayed().ravel(), values.chunks[0], strict=True) if size]
