"""Calls a kernel without having Numba look up the types of its arguments each time.

The look-up takes 0.4 µs for each named tuple, which adds up to a quarter of the prediction of one row.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numba

# A test turns this on, to check that each variant does settle the types.
ALWAYS_LOOK_UP = False


def typed_once(kernel: Any) -> Callable[..., Any]:
    """The kernel, with a first argument added: calls with one ``variant`` must have the same types."""
    if not hasattr(kernel, "compile"):
        return lambda _, *arguments: kernel(*arguments)
    compiled: dict[Hashable, tuple[Any, Callable[..., Any]]] = {}

    def call(variant: Hashable, *arguments: Any) -> Any:
        if variant not in compiled or ALWAYS_LOOK_UP:
            types = tuple(map(numba.typeof, arguments))
            first, _ = compiled.setdefault(variant, (types, kernel.compile(types)))
            assert types == first, "the variant does not settle the types"
        return compiled[variant][1](*arguments)

    return call
