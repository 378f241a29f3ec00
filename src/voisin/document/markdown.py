"""A Document as GitHub's Markdown, with its charts as SVG files in a folder beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from voisin.document.blocks import Document
from voisin.document.layout import Node, lay_out
from voisin.locale import Language

# What can start markup anywhere, what can at the start of a line, and what makes a bare link.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#@{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=:]|:(?=//)|(?<=www)\.")


def markdown(document: Document, lang: Language, folder: str) -> tuple[str, dict[str, str]]:
    """The text, and the pictures that it expects in ``folder``, by file name."""
    layout = lay_out(document, lang)
    pictures: dict[str, str] = {}

    def link(picture: Node) -> str:
        name = f"chart-{len(pictures) + 1}.svg"
        pictures[name] = picture["svg"]
        return f"![{_escape(picture['title'])}]({quote(folder)}/{name})"

    parts = [f"# {_escape(layout['title'])}", _escape(layout["subtitle"]), _escape(layout["author"])]
    for node in layout["nodes"]:
        if node["kind"] == "figure":
            titles = [_escape(picture["title"]) for picture in node["pictures"]]
            links = [link(picture) for picture in node["pictures"]]
            parts.append(f"**{_escape(node['label'])}**")
            parts += links if len(links) == 1 else _panels(titles, links, node["in_row"])
            parts += [link(node["legend"]) if node["legend"] else "", _escape(node["caption"])]
        else:
            parts += _node(node)
    return "\n\n".join(filter(None, parts)) + "\n", pictures


def _escape(text: str) -> str:
    escaped = _MARKUP.sub(lambda found: "\\" + found[0], text.strip())
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def _node(node: Node) -> Iterator[str]:
    match node["kind"]:
        case "heading":
            anchor = f'<a id="section-{node["number"]}"></a>'
            yield f"{'#' * min(node['level'] + 1, 6)} {anchor}{node['number']} {_escape(node['title'])}"
        case "contents":
            yield f"**{node['title']}**"
            yield "\n".join(
                f"{'  ' * (entry['level'] - 1)}- [{entry['number']} {_escape(entry['title'])}]"
                f"(#section-{entry['number']})"
                for entry in node["entries"]
            )
        case "paragraph":
            yield ("> " if node["lead"] else "") + _escape(node["text"])
        case "bullets":
            yield "\n".join(f"- {_escape(line)}" for line in node["lines"])
        case "facts":
            yield _table(["", ""], [[_escape(text) for text in pair] for pair in node["pairs"]], ["---"] * 2)
        case "code":
            yield _fenced(node["lines"])
        case "formula":
            starts = [node["left"]] + [" " * len(node["left"])] * len(node["steps"])
            yield _fenced([f"{start} = {step}" for start, step in zip(starts, node["steps"], strict=False)])
        case "grid":
            yield f"*{_escape(node['caption'])}*" if node["caption"] else ""
            rows = [[_escape(cell) for cell in row] for row in node["rows"]]
            for row, column in node["marked"]:
                rows[row][column] = rows[row][column] and f"**{rows[row][column]}**"
            rules = ["---:" if numeric else "---" for numeric in node["numeric"]]
            yield _table([_escape(cell) for cell in node["header"]], rows, rules)


def _panels(titles: list[str], links: list[str], in_row: int) -> Iterator[str]:
    for start in range(0, len(links), in_row):
        row = links[start : start + in_row]
        yield _table(titles[start : start + in_row], [row], [":---:"] * len(row))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], rules: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))


def _fenced(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
