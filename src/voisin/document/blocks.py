"""A Document is a list of blocks that hold raw numbers and untranslated text, and is rendered last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from voisin.locale import Text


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


@dataclass(frozen=True)
class Code:
    """Lines shown as they are, in a fixed-width face."""

    lines: Sequence[Text]


@dataclass(frozen=True)
class Section:
    title: Text
    blocks: Sequence[Block]


Block = Paragraph | Bullets | Facts | Grid | Code | Section


@dataclass(frozen=True)
class Document:
    title: Text
    blocks: Sequence[Block]
