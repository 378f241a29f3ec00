"""A Document as PDF, typeset by Typst. Text reaches the template as JSON, so none is read as markup."""

from __future__ import annotations

import json
from importlib import resources

import typst

from voisin.document.blocks import Document
from voisin.document.columns import Cells, runs, span
from voisin.document.layout import Node, lay_out, walk
from voisin.locale import Language

# The characters that a line holds, and those between two columns, in ordinary and in small type.
_ORDINARY = (104, 3)
_SMALL = (128, 2)


def pdf(document: Document, lang: Language) -> bytes:
    layout = lay_out(document, lang)
    for grid in walk(layout["nodes"], "grid"):
        grid |= _fit(Cells(grid["header"], grid["rows"], grid["numeric"]))
    template = (resources.files("voisin.document") / "templates" / "report.typ").read_bytes()
    return typst.compile(template, sys_inputs={"document": json.dumps(layout)})


def _fit(cells: Cells) -> Node:
    """Paper cannot scroll: a wide table wraps its words, then takes smaller type, then continues below."""
    small = span(cells.widths(*_ORDINARY), _ORDINARY[1]) > _ORDINARY[0]
    room, gap = _SMALL if small else _ORDINARY
    widths = cells.widths(room, gap)
    # Only a column that wraps is told its share of the width.
    shares = [width * (width < full) for width, full in zip(widths, cells.natural_widths(), strict=True)]
    return {
        "small": small,
        "roomy": span(widths, 2 * gap) <= room,
        "shares": shares,
        "runs": runs(widths, room, gap),
    }
