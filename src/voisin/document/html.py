"""A Document as HTML that holds no script and asks for no other file."""

from __future__ import annotations

import jinja2

from voisin.document.blocks import Document
from voisin.document.layout import Node, cells_of, lay_out, walk
from voisin.document.text import span
from voisin.locale import Language

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("voisin.document"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
# The characters that a line holds on a phone, and those between two columns.
_PHONE = (48, 2)
_MOST_STACKED = 7


def page(document: Document, lang: Language) -> str:
    return _TEMPLATES.get_template("page.html").render(_fitted(lay_out(document, lang)), numbered=True)


def fragment(document: Document, lang: Language) -> str:
    """For a notebook. Its styles reach nothing around it."""
    layout = _fitted(lay_out(document, lang, contents=False))
    return _TEMPLATES.get_template("fragment.html").render(layout, numbered=False)


def _fitted(layout: Node) -> Node:
    """On a phone, a table of words that does not fit gives each row a paragraph of its own.

    One of numbers is read down its columns, so it scrolls, behind its first column.
    """
    room, gap = _PHONE
    for grid in walk(layout["nodes"], "grid"):
        cells = cells_of(grid)
        widths = cells.widths(room, gap)
        wraps = any(
            len(cell) > 2 * width for row in cells.rows for cell, width in zip(row, widths, strict=True)
        )
        worded = not all(cells.numeric[1:]) and len(widths) <= _MOST_STACKED
        grid["stacked"] = worded and (wraps or span(widths, gap) > room)
    return layout
