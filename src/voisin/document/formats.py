"""A Document as HTML or PDF, and a chart as SVG or PNG. Typst needs no network and no other program.

It is first laid out once: put into one language, with its sections numbered and its charts drawn. That
gives JSON values alone, which these formats and Markdown only dress, so they cannot disagree.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from voisin.document import blocks as kinds
from voisin.document.blocks import Block, Document, GridText, Section
from voisin.document.charts import Chart, Panels
from voisin.document.drawing import values
from voisin.document.drawing.plot import AREAS, Plot, shared_legend, titled_picture
from voisin.document.drawing.scales import on_one_scale
from voisin.document.text import OPTION, runs, span, width_of, wrap, written
from voisin.errors import VoisinError
from voisin.locale import Language, Text, language, msg
from voisin.table.write.files import replacing

Node = dict[str, Any]

_SECTIONS_FOR_CONTENTS = 3
_OWN_NUMBER = re.compile(r"(\d{1,2}|[IVX]{1,4})[.)]")
# So many facts stand in two columns, if each has few enough characters for half a page.
_MANY_FACTS, _SHORT_FACT = 10, 46
# More names than this under a chart need a panel of half a page.
_FEW_CATEGORIES = 6

# The characters that a line holds on a phone, and those between two columns.
_PHONE = (48, 2)
# With more columns, a row's paragraph would be too long to read.
_MOST_STACKED = 7

# The characters that a line holds, and those between two columns, in ordinary and in small type.
_ORDINARY = (104, 3)
_SMALL = (128, 2)
# A table of up to so many lines, in each type, is not broken across pages.
_LINES_KEPT_TOGETHER = (16, 30)
# A shorter table saves too little of a page by standing in two halves.
_FOLDED_FROM_ROWS = 14

_ANSWER = "import pickle, sys; sys.stdout.buffer.write(pickle.load(sys.stdin.buffer)())"
_first_to_typeset = functools.cache(os.getpid)
_PICTURE = b'#set page(width: auto, height: auto, margin: 0pt)\n#image(bytes(sys.inputs.svg), format: "svg")'
# Three for each pixel of the SVG.
_PIXELS_PER_INCH = 288


def page(document: Document, lang: Language) -> str:
    """HTML that holds no script and asks for no other file."""
    return _html("page.html", document, lang, numbered=True)


def fragment(document: Document, lang: Language, numbered: bool = False) -> str:
    """For a notebook or another page. Its styles reach nothing around it.

    ``numbered`` gives it a report's numbers and contents, whose anchors allow one such fragment in a page.
    It is dark inside an element of the class "voisin-dark", as it is in a notebook with a dark theme.
    """
    return _html("fragment.html", document, lang, numbered)


def chart_fragment(chart: Chart | Panels) -> str:
    return fragment(Document("", [chart]), language(chart.lang))


def _html(template: str, document: Document, lang: Language, numbered: bool) -> str:
    layout = lay_out(document, lang, contents=numbered, readable=True)
    for grid in _walk(layout["nodes"], "grid"):
        grid["stacked"] = _stacks_on_phone(_text_of(grid))
    return str(_templates().get_template(template).render(layout, numbered=numbered))


def pdf(document: Document, lang: Language) -> bytes:
    """Text reaches the template as JSON, so none is read as markup."""
    layout = lay_out(document, lang)
    for grid in _walk(layout["nodes"], "grid"):
        grid |= _folded(grid)
        grid |= _fitted_to_paper(_text_of(grid))
    template = (resources.files("voisin.document") / "templates" / "report.typ").read_bytes()
    return _typeset(template, sys_inputs={"document": json.dumps(layout)})


def save_chart(chart: Chart, path: str | os.PathLike[str], lang: Language) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise VoisinError(
            msg('A chart cannot be saved as "{path}". End the name with .svg or .png.', path=os.fspath(path))
        )
    svg = titled_picture(chart, lang).svg
    picture = svg.encode()
    if suffix == ".png":
        picture = _typeset(_PICTURE, sys_inputs={"svg": svg}, format="png", ppi=_PIXELS_PER_INCH)
    with replacing(path) as draft:
        draft.write_bytes(picture)


def _typeset(source: bytes, **options: Any) -> bytes:
    """Typst's threads do not survive a fork, so in a child of a process that used it, a new Python does."""
    if _first_to_typeset() == os.getpid():
        import typst

        return bytes(typst.compile(source, **options))
    call = pickle.dumps(functools.partial(_typeset, source, **options))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, "-P", "-c", _ANSWER], input=call, env=environment)


def lay_out(document: Document, lang: Language, contents: bool = True, readable: bool = False) -> Node:
    """Sections become headings in one flat list of nodes, each with its ``kind``.

    ``readable`` charts come with their values, for hovering and as tables.
    """
    nodes = list(_NodeBuilder(lang, readable).blocks(document.blocks, ()))
    # A writer who numbers their headings, as the questions of an exercise, gets no second number.
    counted = not any(_OWN_NUMBER.match(node["title"]) for node in _walk(nodes, "heading"))
    for node in _walk(nodes, "heading"):
        node["label"] = node["number"] if counted else ""
    headings = [node for node in _walk(nodes, "heading") if node["level"] <= 2]
    if contents and sum(node["level"] == 1 for node in headings) >= _SECTIONS_FOR_CONTENTS:
        table = {"kind": "contents", "title": written(msg("Contents"), lang), "entries": headings}
        nodes.insert(nodes.index(headings[0]), table)
    return {
        "lang": lang,
        "title": written(document.title, lang),
        "subtitle": written(document.subtitle or "", lang),
        "author": written(document.author or "", lang),
        "date": written(document.date or "", lang),
        "counted": counted,
        "nodes": nodes,
    }


class _NodeBuilder:
    def __init__(self, lang: Language, readable: bool) -> None:
        self.lang = lang
        self.readable = readable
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
            case kinds.Paragraph():
                return {"kind": "paragraph", "text": self.text(block.text), "lead": block.lead}
            case kinds.Bullets() if block.items:
                return {"kind": "bullets", "lines": [self.text(item) for item in block.items]}
            case kinds.Facts() if block.pairs:
                pairs = [[self.text(name), self.text(value)] for name, value in block.pairs]
                many = len(pairs) >= _MANY_FACTS and all(
                    len(name + value) <= _SHORT_FACT for name, value in pairs
                )
                return {"kind": "facts", "pairs": pairs, "many": many}
            case kinds.Code():
                return {"kind": "code", "lines": [self.text(line) for line in block.lines]}
            case kinds.Formula():
                steps = [self.text(step) for step in block.steps]
                return {"kind": "formula", "left": self.text(block.left), "steps": steps}
            case kinds.Grid() if block.header:
                columns = range(len(block.header))
                marked = [[(row, i) in block.marked for i in columns] for row in range(len(block.rows))]
                cells = vars(GridText.of(block, self.lang))
                return {"kind": "grid", "caption": self.text(block.caption), "marked": marked} | cells
            case kinds.Prose() if block.spans:
                spans = [
                    {"lines": list(map(self.text, s.text.split("\n"))), "styles": s.styles, "link": s.link}
                    for s in block.spans
                ]
                return {"kind": "prose", "spans": spans}
            case kinds.Listing():
                entries = [list(self.blocks(item, ())) for item in block.items]
                return {"kind": "listing", "start": block.start, "entries": entries}
            case kinds.Quote():
                return {"kind": "quote", "nodes": list(self.blocks(block.blocks, ()))}
            case kinds.Divider():
                return {"kind": "divider"}
            case Chart():
                return self.figure(Panels([block]))
            case Panels() if block.charts:
                return self.figure(block)
        return None

    def figure(self, panels: Panels) -> Node:
        charts = on_one_scale(panels.charts)
        first, in_row = charts[0], _in_row(panels)
        legend = shared_legend(charts, self.lang)
        drawn = []
        for chart in charts:
            plot = Plot.of(chart, self.lang, in_row, phone=self.readable)
            hover, tables = values.readable(plot) if self.readable else ("", {})
            picture = plot.draw(legend=legend is None).picture(hover)
            drawn.append({"title": self.text(chart.title)} | picture._asdict() | tables)
        notes = [*(chart.caption for chart in charts), panels.caption]
        label = self.text(msg("Figure {number}", number=next(self.figures)))
        title = self.text(first.title if in_row == 1 else panels.title)
        return {
            "kind": "figure",
            "title": title,
            "label": f"{label}. {title}" if title else label,
            "in_row": in_row,
            "pictures": drawn,
            "summary": self.text(msg("Values as a table")),
            "legend": legend and {"title": self.text(msg("Legend"))} | legend._asdict(),
            "caption": " ".join(dict.fromkeys(self.text(note) for note in notes if note is not None)),
        }


def _in_row(panels: Panels) -> int:
    count = len(panels.charts)
    if count == 1 or panels.small:
        return 4 if panels.small else 1
    if count > 2 and all(chart.size and chart.size[0] <= AREAS[3][0] for chart in panels.charts):
        return 3
    named = any(chart.y.categories or len(chart.x.categories) > _FEW_CATEGORIES for chart in panels.charts)
    return 2 if count in (2, 4) or named else 3


def _walk(nodes: Sequence[Node], kind: str) -> Iterator[Node]:
    for node in nodes:
        if node["kind"] == kind:
            yield node
        for inner in node["entries"] if node["kind"] == "listing" else [node.get("nodes", ())]:
            yield from _walk(inner, kind)


def _text_of(grid: Node) -> GridText:
    return GridText(grid["header"], grid["rows"], grid["numeric"])


def with_whole_options(text: str) -> Markup:
    """As HTML, in which no line breaks at the hyphens of an option."""
    return Markup(OPTION.sub(r'<code class="option">\1</code>', str(escape(text))))


@functools.cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("voisin.document"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["options"] = with_whole_options
    return environment


def _stacks_on_phone(cells: GridText) -> bool:
    """On a phone, a table of words that does not fit gives each row a paragraph of its own.

    One of numbers is read down its columns, so it scrolls, behind its first column.
    """
    if all(cells.numeric[1:]) or len(cells.header) > _MOST_STACKED:
        return False
    room, gap = _PHONE
    widths = cells.widths(room, gap)
    wraps = any(len(cell) > 2 * width for row in cells.rows for cell, width in zip(row, widths, strict=True))
    return wraps or span(widths, gap) > room


def _printed_width(text: str) -> int:
    return width_of(text) + sum(map(str.isupper, text)) // 2


def _folded(grid: Node) -> Node:
    """A tall, narrow table of numbers stands in two halves, side by side."""
    rows, size, (room, gap) = grid["rows"], len(grid["header"]), _ORDINARY
    if len(rows) < _FOLDED_FROM_ROWS or not all(grid["numeric"]):
        return {}
    half = room // 2 - gap
    if span(_text_of(grid).widths(half, gap, _printed_width), gap) > half:
        return {}
    height = math.ceil(len(rows) / 2)

    def halves(lines: list[Any], blank: Any) -> list[Any]:
        pairs = itertools.zip_longest(lines[:height], lines[height:], fillvalue=[blank] * size)
        return [[*left, blank, *right] for left, right in pairs]

    return {
        "header": [*grid["header"], "", *grid["header"]],
        "rows": halves(rows, ""),
        "marked": halves(grid["marked"], False),
        "fold": size,
        "numeric": [True] * (2 * size + 1),
    }


def _fitted_to_paper(cells: GridText) -> Node:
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
