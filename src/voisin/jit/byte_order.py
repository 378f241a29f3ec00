"""Kernels read this machine's byte order, and a pickle keeps that of the machine that wrote it."""

from __future__ import annotations

from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")


def native(value: Value) -> Value:
    """The value, with every array in it in this machine's order. Only foreign arrays are copied.

    Lists, dicts and voisin's own objects are changed in place. An object that keeps the address of an
    array must therefore call this before it takes the address.
    """
    return cast(Value, _native(value, set()))


def _native(value: Any, seen: set[int]) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))
    if isinstance(value, tuple):
        items = [_native(item, seen) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", tuple)(items)
    is_own = type(value).__module__.startswith("voisin.")
    holder: Any = getattr(value, "__dict__", None) if is_own else value
    if isinstance(holder, dict | list) and id(holder) not in seen:
        seen.add(id(holder))
        for key, old in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if (new := _native(old, seen)) is not old:
                holder[key] = new
    return value
