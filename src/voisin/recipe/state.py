"""Checks of what comes back from a model file, made before a kernel can index with it.

Each raises ValueError, which the reader of the file reports as damage.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import plain_floats
from voisin.table.column import Label


def expect(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"{part} cannot be right")


def labels(values: Any) -> tuple[Label, ...]:
    expect(isinstance(values, list) and all(isinstance(value, Label) for value in values), "a list of labels")
    expect(len(set(values)) == len(values), "a list of labels")
    return tuple(values)


def floats(array: Any, shape: tuple[int | None, ...]) -> NDArray[np.float64]:
    """None in ``shape`` allows any length."""
    expect(isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.ndim == len(shape), "an array")
    expect(
        all(size in (None, found) for size, found in zip(shape, array.shape, strict=True)), "an array's shape"
    )
    return plain_floats(array)


def finite(array: Any, shape: tuple[int | None, ...]) -> NDArray[np.float64]:
    values = floats(array, shape)
    expect(np.isfinite(values).all(), "an array's values")
    return values
