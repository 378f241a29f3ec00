"""The steps of the tree kernels, each compiled once."""

from __future__ import annotations

from typing import Any

from numba import types

from voisin.kernels import Function, lean_step


def step(function: Function) -> Function:
    """A lean step that takes any integer as an int64. Numba would compile it for each width and constant."""
    compiled: Any = lean_step(function)
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, keywords: resolve([_widened(kind) for kind in args], keywords)
    return compiled


def _widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
