"""Documents that use every block and layer."""

import numpy as np

from voisin.document.blocks import Bullets, Code, Document, Facts, Formula, Grid, Paragraph, Section
from voisin.document.charts import (
    Axis,
    Bars,
    Boxes,
    Chart,
    Labels,
    Line,
    Panels,
    Points,
    Rule,
    Segments,
    Tiles,
)
from voisin.locale import Number

AWKWARD = [
    "</script><script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    '#panic("x") $a$ @b <c> //d',
    "**a** _b_ [c](d) `e` | ~~f~~ &amp;",
    "1. a.b[0] \\n \\",
    "{0} {{ x }} %s [bold]",
    "\x1b[31m\x1b]0;t\x07\x00\r\n\x9b\u202e\ud800",
    "```",
]


def charts(text):
    """One chart for each kind of layer, with ``text`` wherever text can go."""
    x, y = Axis(text), Axis(text)
    named = Axis(text, categories=[text, "other"])
    layers = [
        (x, y, Line([1, 2, 3], [1, 3, 2], [0, 2, 1], [2, 4, 3], 0, markers=True), Rule(x=2, label=text)),
        (x, y, Tiles([0, 1], [0, 1], [[0, 1], [1, 1]], grouped=True), Points([0, 1], [0, 1], [0, 1])),
        (x, named, Bars([0, 1], [2.5, -1], [2, -2], [3, 0])),
        (named, y, Boxes.of([np.arange(9), np.arange(20)])),
        (x, y, Segments([0], [0], [1], [1]), Labels([0, 1], [0, 1], [text, [text, "b"]], [0, 1], boxed=True)),
        (x, y, Tiles([0, 1], [0, 1], [[0.5, 1], [2, 3]], title=text)),
    ]
    return [Chart(text, a, b, drawn, [text, "other"], text, text) for a, b, *drawn in layers]


def text_blocks(text):
    return [
        Paragraph(text, lead=True),
        Paragraph(text),
        Bullets([text]),
        Facts([(text, text)]),
        Grid([text, "n"], [[text, Number(1234.5)]], text, frozenset({(0, 0)})),
        Code([text]),
        Formula(text, [text]),
    ]


def everything(texts):
    first, *others = charts(texts[0])
    sections = [Section(text, text_blocks(text)) for text in texts]
    drawn = [charts(text)[position % 6] for position, text in enumerate(texts)]
    return Document(texts[0], [*sections, Section("Charts", [first, Panels(others), *drawn])], *texts[-2:])
