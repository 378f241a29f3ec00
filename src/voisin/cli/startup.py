"""Shortens the start of a command, most of which is spent importing scikit-learn."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Two thirds of scikit-learn's import, for functions that few commands reach.
_DEFERRED = ("scipy.stats", "scipy.special", "pandas")


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when one of its names is first used."""

    def __init__(self, spec: ModuleSpec) -> None:
        super().__init__(spec.name)
        # ``find_spec`` answers from ``sys.modules``, and refuses a module that has no spec.
        self.__spec__ = spec

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_scikit_learn() -> None:
    """The stand-ins stay only with scikit-learn: any later import gets the real module."""
    pending = (name for name in _DEFERRED if name not in sys.modules)
    stand_ins = [_Deferred(spec) for spec in map(importlib.util.find_spec, pending) if spec]
    sys.modules.update({module.__name__: module for module in stand_ins})
    try:
        importlib.import_module("sklearn")
    finally:
        for module in stand_ins:
            module.withdraw()
