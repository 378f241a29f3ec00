"""Working memory that each thread keeps, because mapping fresh pages costs more than a small search."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from voisin.simd.memory import aligned

# Larger arrays are for long work, which pays for its own.
_MOST_KEPT = 1 << 19

_kept = threading.local()


def scratch(name: str, wanted: Sequence[tuple[int, Any]]) -> list[NDArray[Any]]:
    """An array for each (least length, type), valid until this thread asks for ``name`` again."""
    arrays = getattr(_kept, name, None)
    if arrays is None or any(len(array) < length for array, (length, _) in zip(arrays, wanted, strict=True)):
        arrays = [aligned((length,), dtype) for length, dtype in wanted]
        if all(length <= _MOST_KEPT for length, _ in wanted):
            setattr(_kept, name, arrays)
    return arrays
