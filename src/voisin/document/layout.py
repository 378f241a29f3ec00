"""A Document put into one language, with its sections numbered and its charts drawn.

The result is JSON values alone. HTML, PDF and Markdown only dress it, so they cannot disagree.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from voisin.document import pictures, vega
from voisin.document.blocks import Block, Bullets, Code, Document, Facts, Formula, Grid, Paragraph, Section
from voisin.document.charts import Chart, Panels
from voisin.document.pictures import fork_safe
from voisin.document.text import Cells, written
from voisin.locale import Language, Text, msg

Node = dict[str, Any]

_SIZE = re.compile(r'<svg[^>]*? width="([\d.]+)" height="([\d.]+)"')
_SECTIONS_FOR_CONTENTS = 3


@fork_safe
def lay_out(document: Document, lang: Language, contents: bool = True) -> Node:
    """Sections become headings in one flat list of nodes, each with its ``kind``."""
    nodes = list(_Layout(lang).blocks(document.blocks, ()))
    headings = [node for node in nodes if node["kind"] == "heading" and node["level"] <= 2]
    if contents and sum(node["level"] == 1 for node in headings) >= _SECTIONS_FOR_CONTENTS:
        table = {"kind": "contents", "title": written(msg("Contents"), lang), "entries": headings}
        nodes.insert(nodes.index(headings[0]), table)
    return {
        "lang": lang,
        "title": written(document.title, lang),
        "subtitle": written(document.subtitle or "", lang),
        "author": written(document.author or "", lang),
        "nodes": nodes,
    }


def walk(nodes: Sequence[Node], kind: str) -> Iterator[Node]:
    return (node for node in nodes if node["kind"] == kind)


def cells_of(grid: Node) -> Cells:
    return Cells(grid["header"], grid["rows"], grid["numeric"])


class _Layout:
    def __init__(self, lang: Language) -> None:
        self.lang = lang
        self.figures = itertools.count(1)

    def text(self, text: Text | None) -> str:
        return "" if text is None else written(text, self.lang)

    def blocks(self, blocks: Sequence[Block], above: tuple[int, ...]) -> Iterator[Node]:
        sections = itertools.count(1)
        for block in blocks:
            if isinstance(block, Section):
                if block.blocks:
                    path = (*above, next(sections))
                    number, title = ".".join(map(str, path)), self.text(block.title)
                    yield {"kind": "heading", "level": len(path), "number": number, "title": title}
                    yield from self.blocks(block.blocks, path)
            elif node := self.block(block):
                yield node

    def block(self, block: Block) -> Node | None:
        match block:
            case Paragraph():
                return {"kind": "paragraph", "text": self.text(block.text), "lead": block.lead}
            case Bullets() if block.items:
                return {"kind": "bullets", "lines": [self.text(item) for item in block.items]}
            case Facts() if block.pairs:
                pairs = [[self.text(name), self.text(value)] for name, value in block.pairs]
                # Many short facts stand in two columns.
                many = len(pairs) >= 10 and max(len(name + value) for name, value in pairs) <= 46
                return {"kind": "facts", "pairs": pairs, "many": many}
            case Code():
                return {"kind": "code", "lines": [self.text(line) for line in block.lines]}
            case Formula():
                steps = [self.text(step) for step in block.steps]
                return {"kind": "formula", "left": self.text(block.left), "steps": steps}
            case Grid() if block.header:
                marked = sorted([int(row), int(column)] for row, column in block.marked)
                cells = vars(Cells.of(block, self.lang))
                return {"kind": "grid", "caption": self.text(block.caption), "marked": marked} | cells
            case Chart():
                return self.figure(Panels([block]))
            case Panels() if block.charts:
                return self.figure(block)
        return None

    def figure(self, panels: Panels) -> Node:
        charts, first = panels.charts, panels.charts[0]
        named = any(chart.y.categories or len(chart.x.categories) > 6 for chart in charts)
        in_row = 1 if len(charts) == 1 else 2 if len(charts) in (2, 4) or named else 3
        legend = None
        if len(charts) > 1 and all(vega.same_legend(chart, first) for chart in charts):
            layers = [layer for chart in charts for layer in chart.layers]
            legend = vega.legend_specification(replace(first, layers=layers), self.lang)
        drawn = [
            self.picture(vega.specification(chart, self.lang, in_row, legend is None), chart.title)
            for chart in charts
        ]
        notes = [*(chart.caption for chart in charts), panels.caption]
        label = self.text(msg("Figure {number}", number=next(self.figures)))
        title = self.text(first.title if len(charts) == 1 else panels.title)
        return {
            "kind": "figure",
            "title": title,
            "label": f"{label}. {title}" if title else label,
            "in_row": in_row,
            "pictures": drawn,
            "legend": self.picture(legend, msg("Legend")) if legend and legend["legends"] else None,
            "caption": " ".join(dict.fromkeys(self.text(note) for note in notes if note is not None)),
        }

    def picture(self, spec: vega.Spec, title: Text) -> Node:
        svg = pictures.svg(spec, self.lang)
        width, height = map(float, _SIZE.findall(svg)[0])
        return {"title": self.text(title), "svg": svg, "width": width, "height": height}
