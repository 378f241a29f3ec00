"""A Document as JSON values, with its numbers raw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from voisin.document.blocks import Block
from voisin.document.charts import Chart, Panels
from voisin.locale import Language, Message, Number, Text, render

_APPEARANCE = ("marked", "lead", "aside", "on_screen")


def as_data(blocks: Sequence[Block | Text], lang: Language) -> list[Any]:
    """Each block under the names of its fields. Charts are left out."""
    return [_value(block, lang) for block in blocks if not isinstance(block, Chart | Panels)]


def _value(held: Any, lang: Language) -> Any:
    if isinstance(held, Number):
        return np.asarray(held.value).item()
    if isinstance(held, Message):
        return render(held, lang)
    if isinstance(held, list | tuple):
        return as_data(held, lang)
    if is_dataclass(held):
        names = [field.name for field in fields(held) if field.name not in _APPEARANCE]
        return {"kind": type(held).__name__.lower()} | {n: _value(getattr(held, n), lang) for n in names}
    return held
