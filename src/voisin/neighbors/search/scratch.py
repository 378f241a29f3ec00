"""Working memory that each thread keeps, because mapping fresh pages costs more than a small search."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

Memory = TypeVar("Memory")

# Larger arrays are for long work, which pays for its own.
_MOST_KEPT = 1 << 19

_kept = threading.local()


def scratch(allocate: Callable[[int], Memory], length: int) -> Memory:
    """``allocate(length)`` or a longer one, valid until this thread asks ``allocate`` for another."""
    kept: dict[object, tuple[int, Memory]] = _kept.__dict__  # type: ignore[assignment]
    held = kept.get(allocate)
    if held is None or held[0] < length:
        held = length, allocate(length)
        if length <= _MOST_KEPT:
            kept[allocate] = held
    return held[1]
