"""A Document as lines for a terminal. Charts are left out."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

from voisin.document import blocks as kinds
from voisin.document.blocks import Block, Document, Grid, GridText, Section
from voisin.document.text import NARROWEST, runs, shorten, span, width_of, wrap, written
from voisin.locale import Language, language, plural

# Pieces of text, each with its style.
Line = list[tuple[str, str]]

# Lines are kept within these widths, since longer ones are hard to read and shorter ones hold no table.
_NARROWEST_SCREEN, _WIDEST = 40, 100
# From so many facts they stand side by side, and from so many columns a table that is too wide closes up.
_MANY_FACTS, _MANY_COLUMNS = 6, 12
_GAP = "  "
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def show(document: Document, lang: Language | None = None, file: IO[str] | None = None) -> None:
    """Print to standard output or to ``file``, with emphasis if that is a terminal."""
    file = file or sys.stdout
    blocks = [block for block in document.blocks if not (isinstance(block, Section) and block.aside)]
    document = replace(document, blocks=blocks)
    if not file.isatty():
        print(as_text(document, lang), file=file)
        return
    from rich.console import Console
    from rich.text import Text

    width = max(_NARROWEST_SCREEN, min(shutil.get_terminal_size().columns, _WIDEST))
    lines = (Text.assemble(*line) for line in _document(document, language(lang), width))
    Console(file=file, soft_wrap=True).print(Text("\n").join(lines))


def as_text(document: Document, lang: Language | None = None, width: int = _WIDEST) -> str:
    return "\n".join(
        "".join(text for text, _ in line).rstrip() for line in _document(document, language(lang), width)
    )


def _document(document: Document, lang: Language, width: int) -> Iterator[Line]:
    yield from _wrapped(written(document.title, lang), width, "bold")
    if document.subtitle is not None:
        yield from _wrapped(written(document.subtitle, lang), width)
    for lines in _blocks(document.blocks, lang, width):
        yield []
        yield from lines


def _blocks(blocks: Sequence[Block], lang: Language, width: int) -> list[list[Line]]:
    return [lines for block in blocks if (lines := list(_block(block, lang, width)))]


def _block(block: Block, lang: Language, width: int) -> Iterator[Line]:
    match block:
        case Section():
            for position, lines in enumerate(_blocks(block.blocks, lang, width - len(_GAP))):
                yield from [[]] if position else _wrapped(written(block.title, lang), width, "bold cyan")
                yield from ([(_GAP, ""), *line] for line in lines)
        case kinds.Paragraph():
            yield from _wrapped(written(block.text, lang), width, "bold" if block.lead else "")
        case kinds.Bullets():
            for item in block.items:
                yield from _wrapped(written(item, lang), width, first="- ")
        case kinds.Facts():
            yield from _facts([(written(k, lang), written(v, lang)) for k, v in block.pairs], width)
        case Grid():
            yield from _grid(block, lang, width)
        case kinds.Code():
            yield from ([(written(line, lang), "")] for line in block.lines)
        case kinds.Formula():
            left = written(block.left, lang)
            for position, step in enumerate(block.steps):
                start = " " * width_of(left) if position else left
                yield from _wrapped(written(step, lang), width, first=f"{start} = ")


def _wrapped(text: str, width: int, style: str = "", first: str = "") -> Iterator[Line]:
    """``first`` starts the first line, and the others are indented to match."""
    indent = width_of(first)
    for position, line in enumerate(wrap(text, max(width - indent, NARROWEST))):
        yield [(" " * indent if position else first, ""), (line, style)]


def _pad(text: str, width: int, right: bool = False) -> str:
    room = " " * (width - width_of(text))
    if _RIGHT_TO_LEFT.search(text):
        # Without these marks, a terminal would swap this cell with the numbers or names beside it.
        text = f"\u200e{text}\u200e"
    return room + text if right else text + room


def _facts(pairs: list[tuple[str, str]], width: int) -> Iterator[Line]:
    """Many short facts stand in columns, read downwards."""
    for count in (3, 2) if len(pairs) >= _MANY_FACTS else ():
        height = -(-len(pairs) // count)
        columns = [pairs[start : start + height] for start in range(0, len(pairs), height)]
        widths = [[max(map(width_of, side)) for side in zip(*column, strict=True)] for column in columns]
        if sum(map(sum, widths)) + len(_GAP) * (3 * len(columns) - 2) <= width:
            for row in range(height):
                cells = (
                    _pad(column[row][0], names) + _GAP + _pad(column[row][1], values)
                    for column, (names, values) in zip(columns, widths, strict=True)
                    if row < len(column)
                )
                yield [((2 * _GAP).join(cells), "")]
            return
    pairs = [(shorten(name, width // 2), value) for name, value in pairs]
    names = max((width_of(name) for name, _ in pairs), default=0)
    for name, value in pairs:
        yield from _wrapped(value, width, first=_pad(name, names) + _GAP)


def _grid(grid: Grid, lang: Language, width: int) -> Iterator[Line]:
    if grid.caption is not None:
        yield from _wrapped(written(grid.caption, lang), width, "italic")
    table = GridText.of(replace(grid, rows=grid.rows[: grid.on_screen]), lang)
    crowded = len(table.header) >= _MANY_COLUMNS and span(table.natural_widths(), len(_GAP)) > width
    gap = " " if crowded else _GAP
    widths = table.widths(width, len(gap))
    for position, columns in enumerate(runs(widths, width, len(gap))):
        if position:
            yield []
        for number, row in enumerate([table.header, *table.rows], -1):
            if number < 0 and not any(row):
                continue
            cells = {i: wrap(row[i], widths[i]) for i in columns}
            for depth in range(max(map(len, cells.values()))):
                yield [
                    (
                        (gap if i else "")
                        + _pad("".join(cell[depth : depth + 1]), widths[i], table.numeric[i]),
                        "dim" if number < 0 else "bold green" if (number, i) in grid.marked else "",
                    )
                    for i, cell in cells.items()
                ]
    if hidden := len(grid.rows) - len(table.rows):
        more = plural(
            "… and {n} more row, in a report or --json", "… and {n} more rows, in a report or --json", hidden
        )
        yield from _wrapped(written(more, lang), width, "dim")
