"""A Document is a list of blocks that hold raw numbers and untranslated text, and is rendered last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from voisin.document.charts import Chart, Panels
from voisin.locale import Language, Message, Number, Text, render

_APPEARANCE = ("marked", "lead", "aside", "on_screen")


@dataclass(frozen=True)
class Paragraph:
    text: Text
    # The conclusion of a section, which renderers set apart.
    lead: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Facts:
    """Named values. A terminal may set short ones side by side."""

    pairs: Sequence[tuple[Text, Text]]


@dataclass(frozen=True)
class Grid:
    """A table. Columns of ``Number`` cells align to the right."""

    header: Sequence[Text]
    rows: Sequence[Sequence[Text]]
    caption: Text | None = None
    # The (row, column) of each cell to emphasise.
    marked: frozenset[tuple[int, int]] = frozenset()
    # The most rows that a terminal shows. A report has them all.
    on_screen: int | None = None


@dataclass(frozen=True)
class Code:
    """Lines shown as they are, in a fixed-width face."""

    lines: Sequence[Text]


@dataclass(frozen=True)
class Formula:
    """``left = steps[0] = steps[1]...``, one step a line, with the equals signs aligned.

    Write it in Unicode (Σ, √, ², ᵢ, ×, −), and build steps that hold numbers with ``joined``.
    """

    left: Text
    steps: Sequence[Text]


@dataclass(frozen=True)
class Section:
    title: Text
    blocks: Sequence[Block]
    # Notices, which a command has already printed on standard error, and so leaves out.
    aside: bool = False


Block = Paragraph | Bullets | Facts | Grid | Code | Formula | Chart | Panels | Section


@dataclass(frozen=True)
class Document:
    """In a report of three sections or more, a table of contents comes before the first."""

    title: Text
    blocks: Sequence[Block]
    subtitle: Text | None = None
    author: str | None = None


def joined(parts: Iterable[Text], separator: str = "") -> Message:
    """Texts end to end, where nothing is to translate: ``joined([Number(2.5), "x"], " × ")``."""
    values: dict[str, Text] = {f"p{position}": part for position, part in enumerate(parts)}
    return Message("{between}".join(f"{{{name}}}" for name in values), values | {"between": separator})


def charts_in(blocks: Sequence[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Panels):
            yield from block.charts
        elif isinstance(block, Section):
            yield from charts_in(block.blocks)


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
