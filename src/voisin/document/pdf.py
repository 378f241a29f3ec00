"""A Document as PDF, typeset by Typst. Text reaches the template as JSON, so none is read as markup."""

from __future__ import annotations

import json
import math
from importlib import resources
from itertools import zip_longest

import typst

from voisin.document.blocks import Document
from voisin.document.layout import Node, cells_of, lay_out, walk
from voisin.document.pictures import fork_safe
from voisin.document.text import Cells, runs, span, width_of, wrap
from voisin.locale import Language

# The characters that a line holds, and those between two columns, in ordinary and in small type.
_ORDINARY = (104, 3)
_SMALL = (128, 2)
_LINES_KEPT_TOGETHER = (16, 30)
_FOLDED_FROM_ROWS = 14


@fork_safe
def pdf(document: Document, lang: Language) -> bytes:
    layout = lay_out(document, lang)
    for grid in walk(layout["nodes"], "grid"):
        grid |= _folded(grid)
        grid |= _fit(cells_of(grid))
    template = (resources.files("voisin.document") / "templates" / "report.typ").read_bytes()
    return typst.compile(template, sys_inputs={"document": json.dumps(layout)})


def _printed_width(text: str) -> int:
    return width_of(text) + sum(map(str.isupper, text)) // 2


def _folded(grid: Node) -> Node:
    """A tall, narrow table of numbers stands in two halves, side by side."""
    rows, size, (room, gap) = grid["rows"], len(grid["header"]), _ORDINARY
    if len(rows) < _FOLDED_FROM_ROWS or not all(grid["numeric"]):
        return {}
    half = room // 2 - gap
    if span(cells_of(grid).widths(half, gap, _printed_width), gap) > half:
        return {}
    height = math.ceil(len(rows) / 2)
    pairs = zip_longest(rows[:height], rows[height:], fillvalue=[""] * size)
    return {
        "header": [*grid["header"], "", *grid["header"]],
        "rows": [[*left, "", *right] for left, right in pairs],
        "fold": size,
        "numeric": [True] * (2 * size + 1),
        "marked": [[row % height, column + row // height * (size + 1)] for row, column in grid["marked"]],
    }


def _fit(cells: Cells) -> Node:
    """Paper cannot scroll: a wide table wraps its words, then takes smaller type, then continues below."""
    small = span(cells.widths(*_ORDINARY, _printed_width), _ORDINARY[1]) > _ORDINARY[0]
    room, gap = _SMALL if small else _ORDINARY
    widths = cells.widths(room, gap, _printed_width)
    lines = [
        [math.ceil(_printed_width(cell) / (width or 1)) for cell, width in zip(row, widths, strict=True)]
        for row in cells.rows
    ]
    # A column takes the width of its cells, unless they wrap: it is then told its share of what is left.
    shares = [(width + gap) * any(row[i] > 1 for row in lines) for i, width in enumerate(widths)]
    return {
        "header": ["\n".join(wrap(name, width)) for name, width in zip(cells.header, widths, strict=True)],
        "small": small,
        "roomy": span(widths, 2 * gap) <= room,
        "breakable": sum(map(max, lines)) > _LINES_KEPT_TOGETHER[small],
        "shares": shares,
        "runs": runs(widths, room, gap),
    }
