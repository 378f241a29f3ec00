"""The steps of the tree kernels, each compiled once."""

from __future__ import annotations

from typing import Any

from numba import types

from voisin.kernels import Function, lean_step


def step(function: Function) -> Function:
    """A lean step that takes any integer as an int64. Numba would compile it for each width and constant."""
    compiled: Any = lean_step(function)
    if resolve := getattr(compiled, "get_call_template", None):
        compiled.get_call_template = lambda args, keywords: resolve(list(map(_widened, args)), keywords)
    return compiled


def _widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
