"""A Document is a list of blocks that hold raw numbers and untranslated text, and is rendered last.

Write ``condition and part`` for a block, a fact, a column or a sentence that is not always there: whatever
is false or None is left out.

    Section(msg("The test"), [
        sentences(opening, weighted and caution),
        show_rows and Grid.of_columns([(msg("Class"), labels), (msg("Share"), shares, ".1%")]),
        charts,
    ])
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal, Union

import numpy as np

from voisin.document.charts import Chart, Panels
from voisin.document.text import NARROWEST, span, width_of, written
from voisin.locale import Language, Message, Number, Text, render

_APPEARANCE = ("marked", "lead", "aside", "on_screen")
# A heading of up to so many characters does not wrap, and a word of up to so many is not broken.
_SHORT_HEADING, _LONGEST_WORD = 8, 20
_FIGURES = re.compile(r"[<>]?[-+–\d\s.,e%]+")

_Count = Callable[[str], int]
Absent = Literal[False, 0] | None
# A raw number stands for a Number in the usual format, and None for an undefined one.
Cell = Union[Text, float, np.integer, np.floating, "Marked", None]
# Its heading, its cells and, if they are raw numbers, perhaps their format.
GridColumn = tuple[Text, Iterable[Any]] | tuple[Text, Iterable[Any], str]


@dataclass(frozen=True)
class Paragraph:
    text: Text
    # The conclusion of a section, which renderers set apart.
    lead: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass
class Facts:
    """Named values. A terminal may set short ones side by side."""

    pairs: Sequence[tuple[Text, Text]]

    def __init__(self, pairs: Iterable[tuple[Text, Cell] | Absent]) -> None:
        self.pairs = [(pair[0], _text(pair[1])) for pair in pairs if pair]


@dataclass(frozen=True)
class Marked:
    """A cell of a Grid to emphasise, ``when`` it deserves that."""

    cell: Cell
    when: bool | np.bool_ = True


@dataclass
class Grid:
    """A table. Columns of numbers align to the right."""

    header: Sequence[Text]
    rows: Sequence[Sequence[Text]]
    caption: Text | None
    # The (row, column) of each cell to emphasise.
    marked: frozenset[tuple[int, int]]
    # The most rows that a terminal shows. A report has them all.
    on_screen: int | None

    def __init__(
        self,
        header: Sequence[Text],
        rows: Iterable[Iterable[Any]],
        caption: Text | Absent = None,
        marked: Iterable[tuple[int, int]] = (),
        on_screen: int | None = None,
    ) -> None:
        cells = [list(row) for row in rows]
        self.header, self.caption, self.on_screen = header, caption or None, on_screen
        self.rows = [list(map(_text, row)) for row in cells]
        self.marked = frozenset(marked) | {
            (number, column)
            for number, row in enumerate(cells)
            for column, cell in enumerate(row)
            if isinstance(cell, Marked) and cell.when
        }

    @classmethod
    def of_columns(
        cls,
        columns: Sequence[GridColumn | Absent],
        caption: Text | Absent = None,
        on_screen: int | None = None,
    ) -> Grid:
        header, cells = [], []
        for heading, values, *spec in (column for column in columns if column):
            header.append(heading)
            cells.append(
                [Marked(_text(cell, *spec), isinstance(cell, Marked) and cell.when) for cell in values]
            )
        return cls(header, zip(*cells, strict=True), caption, on_screen=on_screen)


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


@dataclass
class Section:
    """One with no block is not shown."""

    title: Text
    blocks: list[Block]
    # Notices, which a command has already printed on standard error, and so leaves out.
    aside: bool

    def __init__(self, title: Text, blocks: Blocks, aside: bool = False) -> None:
        self.title, self.blocks, self.aside = title, flattened(blocks), aside


@dataclass(frozen=True)
class Span:
    # A "\n" in it breaks the line.
    text: str
    # Among "strong", "em", "s" and "code", the outermost first.
    styles: tuple[str, ...] = ()
    link: str = ""


@dataclass(frozen=True)
class Prose:
    """A paragraph of a user's Markdown. Like the three blocks below, it is only for reports."""

    spans: Sequence[Span]


@dataclass(frozen=True)
class Listing:
    items: Sequence[Sequence[Block]]
    # The first number, or None for bullets.
    start: int | None = None


@dataclass(frozen=True)
class Quote:
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Divider:
    pass


_Authored = Prose | Listing | Quote | Divider
Block = Paragraph | Bullets | Facts | Grid | Code | Formula | Chart | Panels | Section | _Authored
# A text stands for its paragraph, and lists may be nested.
Blocks = Block | Text | Absent | Iterable["Blocks"]


@dataclass
class Document:
    """In a report of three sections or more, a table of contents comes before the first."""

    title: Text
    blocks: list[Block]
    subtitle: Text | None
    author: str | None
    date: str | None

    def __init__(
        self,
        title: Text,
        blocks: Blocks,
        subtitle: Text | None = None,
        author: str | None = None,
        date: str | None = None,
    ) -> None:
        self.title, self.subtitle, self.author, self.date = title, subtitle, author, date
        self.blocks = flattened(blocks)


@dataclass(frozen=True)
class GridText:
    """A Grid in one language."""

    header: list[str]
    rows: list[list[str]]
    # Whether each column aligns to the right: most of its filled cells are numbers.
    numeric: list[bool]

    @classmethod
    def of(cls, grid: Grid, lang: Language) -> GridText:
        filled = [[row[i] for row in grid.rows if row[i] != ""] for i in range(len(grid.header))]
        return cls(
            [written(cell, lang) for cell in grid.header],
            [[written(cell, lang) for cell in row] for row in grid.rows],
            [2 * sum(map(_is_figure, cells)) >= max(len(cells), 1) for cells in filled],
        )

    def natural_widths(self, measure: _Count = width_of) -> list[int]:
        return [max(map(measure, column)) for column in zip(self.header, *self.rows, strict=True)]

    def widths(self, room: int, gap: int, measure: _Count = width_of) -> list[int]:
        """Narrow the widest columns until the table fits, if it can. Headings wrap first; numbers never."""
        widths = [min(width, room) for width in self.natural_widths(measure)]
        if span(widths, gap) <= room:
            return widths
        floors = [self._floor(column, measure) for column in range(len(widths))]
        bodies = [max([floor, *(measure(row[i]) for row in self.rows)]) for i, floor in enumerate(floors)]
        for least in (bodies, floors):
            cuts = sorted((-at, i) for i, width in enumerate(widths) for at in range(width, least[i], -1))
            for _, column in cuts[: max(span(widths, gap) - room, 0)]:
                widths[column] -= 1
        return widths

    def _floor(self, column: int, measure: _Count) -> int:
        """Room for a short cell, for a word of ordinary length, and for any number."""
        cells = [row[column] for row in self.rows]
        title = self.header[column]
        word = max((measure(word) for cell in cells for word in cell.split(" ")), default=0)
        short = min(max(map(measure, cells), default=0), NARROWEST)
        # A long heading would otherwise stand as a tower, one word to a line.
        heading = max(
            *map(measure, title.split(" ")), measure(title) // 4, min(measure(title), _SHORT_HEADING)
        )
        heading = min(heading, _LONGEST_WORD)
        return max(short, heading, word if self.numeric[column] else min(word, _LONGEST_WORD))


def joined(parts: Iterable[Text], separator: str = "") -> Message:
    """Texts end to end, where nothing is to translate: ``joined([Number(2.5), "x"], " × ")``."""
    values: dict[str, Text] = {f"p{position}": part for position, part in enumerate(parts)}
    return Message("{between}".join(f"{{{name}}}" for name in values), values | {"between": separator})


def sentences(*parts: Text | Absent, separator: str = " ") -> Text:
    """Those that are there, end to end. With none it is "", which makes no paragraph and no caption."""
    return joined((part for part in parts if part), separator) if any(parts) else ""


def flattened(blocks: Blocks) -> list[Block]:
    if not blocks:
        return []
    if isinstance(blocks, Text):
        return [Paragraph(blocks)]
    if isinstance(blocks, Iterable):
        return [block for part in blocks for block in flattened(part)]
    return [blocks]


def _text(cell: Cell, spec: str = "") -> Text:
    if isinstance(cell, Marked):
        return _text(cell.cell, spec)
    if isinstance(cell, Text):
        return cell
    return Number(cell.item() if isinstance(cell, np.generic) else cell, spec)


def parts_in(blocks: Sequence[Block], kind: Any = Chart) -> Iterator[Any]:
    """Those of a kind at every depth, among the charts and the sections and panels that a report names."""
    for block in blocks:
        inner = block.blocks if isinstance(block, Section) else getattr(block, "charts", ())
        if isinstance(block, kind) and (isinstance(block, Chart) or (inner and block.title is not None)):
            yield block
        yield from parts_in(inner, kind)


def as_data(blocks: Sequence[Block | Text], lang: Language | None) -> list[Any]:
    """Each block under the names of its fields. Charts are left out."""
    return [_value(block, lang) for block in blocks if not isinstance(block, Chart | Panels)]


def _value(held: Any, lang: Language | None) -> Any:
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


def _is_figure(cell: Text) -> bool:
    """A number, or numbers among signs, such as "< 0.001"."""
    return isinstance(cell, Number) or (isinstance(cell, Message) and bool(_FIGURES.fullmatch(str(cell))))
