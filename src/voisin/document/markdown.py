"""A Document as Markdown. All text is escaped, that of the user's own Markdown included."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from voisin.document.blocks import Document
from voisin.document.formats import Node, lay_out
from voisin.document.text import OPTION
from voisin.locale import Language

# What can start markup anywhere, what can at the start of a line, and what makes a bare link or a picture.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#@{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=:]|:(?=//)|(?<=www)\.|!$")
_MARKERS = {"strong": "**", "em": "*", "s": "~~"}


def markdown(document: Document, lang: Language, folder: str) -> tuple[str, dict[str, str]]:
    """GitHub's Markdown, and the pictures that it expects in ``folder``, by file name."""
    layout = lay_out(document, lang)
    pictures: dict[str, str] = {}

    def link(picture: Node) -> str:
        name = f"chart-{len(pictures) + 1}.svg"
        pictures[name] = picture["svg"]
        return f"![{_escape(picture['title'])}]({quote(folder)}/{name})"

    parts = [
        f"# {_escape(layout['title'])}",
        *(_escape(layout[key]) for key in ("subtitle", "author", "date")),
    ]
    for node in layout["nodes"]:
        if node["kind"] == "figure":
            titles = [_escape(picture["title"]) for picture in node["pictures"]]
            links = [link(picture) for picture in node["pictures"]]
            parts.append(f"**{_escape(node['label'])}**")
            parts += links if len(links) == 1 else _markdown_panels(titles, links, node["in_row"])
            parts += [link(node["legend"]) if node["legend"] else "", _escape(node["caption"])]
        else:
            parts += _markdown_node(node)
    return "\n\n".join(filter(None, parts)) + "\n", pictures


def _escape(text: str) -> str:
    """Options go between backticks, where no converter turns their hyphens into a dash."""
    parts = enumerate(OPTION.split(text.strip()))
    return "".join(f"`{part}`" if position % 2 else _literal(part) for position, part in parts)


def _literal(text: str) -> str:
    escaped = _MARKUP.sub(lambda found: "\\" + found[0], text)
    return re.sub(r"^( *\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def _prose(spans: Sequence[Node]) -> str:
    text = ""
    before: list[str] = []
    for span in [*spans, {"lines": [""], "styles": [], "link": ""}]:
        styles = [_MARKERS[style] for style in span["styles"] if style != "code"]
        same = len(
            list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(before, styles, strict=False)))
        )
        if "code" in span["styles"]:
            code = " ".join(span["lines"])
            shown = f"{(fence := _fence(code, 1))} {code} {fence}" if "`" in code else f"`{code}`"
        else:
            shown = "\\\n".join(map(_literal, span["lines"]))
        text += "".join([*before[same:][::-1], *styles[same:]])
        text += f"[{shown}](<{span['link']}>)" if span["link"] else shown
        before = styles
    return text.strip()


def _heading(node: Node) -> str:
    return f"{node['label']} {_escape(node['title'])}".lstrip()


def _nested(nodes: Sequence[Node]) -> str:
    return "\n\n".join(part for node in nodes for part in _markdown_node(node) if part)


def _markdown_node(node: Node) -> Iterator[str]:
    match node["kind"]:
        case "heading":
            anchor = f'<a id="section-{node["number"]}"></a>'
            yield f"{'#' * min(node['level'] + 1, 6)} {anchor}{_heading(node)}"
        case "contents":
            yield f"**{node['title']}**"
            yield "\n".join(
                f"{'  ' * (entry['level'] - 1)}- [{_heading(entry)}](#section-{entry['number']})"
                for entry in node["entries"]
            )
        case "paragraph":
            yield ("> " if node["lead"] else "") + _escape(node["text"])
        case "prose":
            yield _prose(node["spans"])
        case "listing":
            items = []
            for position, item in enumerate(node["entries"]):
                marker = "- " if node["start"] is None else f"{node['start'] + position}. "
                items.append(marker + textwrap.indent(_nested(item), " " * len(marker)).lstrip())
            yield "\n".join(items)
        case "quote":
            yield "\n".join(f"> {line}" for line in _nested(node["nodes"]).split("\n"))
        case "divider":
            yield "***"
        case "bullets":
            yield "\n".join(f"- {_escape(line)}" for line in node["lines"])
        case "facts":
            yield _markdown_table(
                ["", ""], [[_escape(text) for text in pair] for pair in node["pairs"]], ["---"] * 2
            )
        case "code":
            yield _fenced(node["lines"])
        case "formula":
            starts = [node["left"]] + [" " * len(node["left"])] * len(node["steps"])
            yield _fenced([f"{start} = {step}" for start, step in zip(starts, node["steps"], strict=False)])
        case "grid":
            yield f"*{_escape(node['caption'])}*" if node["caption"] else ""
            rows = [list(map(_cell, *row)) for row in zip(node["rows"], node["marked"], strict=True)]
            rules = ["---:" if numeric else "---" for numeric in node["numeric"]]
            yield _markdown_table([_escape(cell) for cell in node["header"]], rows, rules)


def _cell(text: str, marked: bool) -> str:
    return f"**{_escape(text)}**" if marked and text.strip() else _escape(text)


def _markdown_panels(titles: list[str], links: list[str], in_row: int) -> Iterator[str]:
    for start in range(0, len(links), in_row):
        row = links[start : start + in_row]
        yield _markdown_table(titles[start : start + in_row], [row], [":---:"] * len(row))


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], rules: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))


def _fenced(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
