"""A user's Markdown as blocks. They hold only text, so nothing in it can run or load anything."""

from __future__ import annotations

import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voisin.document.blocks import Block, Code, Divider, Grid, Listing, Prose, Quote, Span, joined
from voisin.document.text import OPTION
from voisin.errors import VoisinError
from voisin.locale import Text, msg
from voisin.table.read.sources import opened

_MOST_BYTES = 1_000_000
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
# Word and LibreOffice, old Word, WordPad and TextEdit, and PDF.
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF")
_LINKED = re.compile("https?://|mailto:", re.IGNORECASE)
# Where French puts a space, as in "1 534" and "74 %", no line may break.
_UNBREAKABLE = re.compile(r"(?<=«) | (?=[»:;?!%](?!\w))|(?<=\d) (?=\d{3}\b)")


@dataclass(frozen=True)
class Heading:
    """Opens a section, which runs to the next heading of its level or above."""

    level: int
    title: Text


def read_text(path: str | os.PathLike[str]) -> str:
    """A file as Markdown. Outside a .md file, the end of a line is where its writer wants one."""
    import chardet

    with opened(Path(path)) as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise VoisinError(
            msg('"{path}" is over 1 MB, which is too long for the text of a report.', path=os.fspath(path))
        )
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=_MOST_BYTES)["encoding"]
    if encoding is None or data.startswith(_NOT_TEXT):
        raise VoisinError(
            msg('"{path}" is not plain text. Save it as text, in a .txt or .md file.', path=os.fspath(path))
        )
    ending = "\n" if Path(path).suffix.lower() in (".md", ".markdown") else "  \n"
    return ending.join(data.decode(encoding, "replace").splitlines())


def parse(text: str) -> list[Block | Heading]:
    from markdown_it import MarkdownIt

    # An indented paragraph is far more often a typist's habit than code, which has its fences.
    parser: Any = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("code")
    # Any other link is left as it was typed.
    parser.validateLink = _LINKED.match
    tokens = parser.parse(textwrap.dedent(text.expandtabs(4)))
    # From this depth on, the parser drops text.
    if deep := next((token for token in tokens if token.level >= parser.options.maxNesting - 1), None):
        raise VoisinError(
            msg(
                "At line {line} of the text, lists or quotes are nested too deeply. Use up to 8 levels.",
                line=deep.map[0] + 1,
            )
        )
    return list(_blocks(iter(tokens)))


def _blocks(tokens: Iterator[Any]) -> Iterator[Block | Heading]:
    """Takes tokens up to the one that closes the list item or the quote that it is in."""
    for token in tokens:
        match token.type:
            case "heading_open":
                title, _ = _plain(next(tokens)), next(tokens)
                yield Prose([Span(title, ("strong",))]) if token.level else Heading(int(token.tag[1]), title)
            case "paragraph_open":
                yield Prose(_spans(next(tokens)))
                next(tokens)
            case "bullet_list_open" | "ordered_list_open":
                items = [_inner(tokens) for _ in itertools.takewhile(lambda item: item.nesting > 0, tokens)]
                yield Listing(items, token.attrs.get("start", 1) if token.tag == "ol" else None)
            case "blockquote_open":
                yield Quote(_inner(tokens))
            case "table_open":
                yield _table(itertools.takewhile(lambda part: part.type != "table_close", tokens))
            case "fence":
                yield Code([line.rstrip() for line in token.content.splitlines()])
            case "hr":
                yield Divider()
            case _:
                return


def _inner(tokens: Iterator[Any]) -> list[Block]:
    return [block for block in _blocks(tokens) if not isinstance(block, Heading)]


def _table(tokens: Iterator[Any]) -> Grid:
    """Laid out as the report's own tables: numbers go to the right, and bold cells are marked."""
    rows: list[list[Text]] = []
    marked = set()
    for token in tokens:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            if len(rows) > 1 and any("strong" in span.styles for span in _spans(token)):
                marked.add((len(rows) - 2, len(rows[-1])))
            rows[-1].append(joined([text]) if (text := _plain(token)) else "")
    return Grid(rows[0], rows[1:], marked=frozenset(marked))


def _plain(inline: Any) -> str:
    """Where there can be no link, its address is written out."""
    parts = []
    for link, spans in itertools.groupby(_spans(inline), key=lambda span: span.link):
        text = "".join(span.text for span in spans).replace("\n", " ")
        parts.append(text if link in ("", text) else f"{text} ({link})")
    return "".join(parts)


def _spans(inline: Any) -> Sequence[Span]:
    pieces: list[tuple[str, tuple[str, ...], str]] = []
    inside: list[str] = []
    link = ""
    for token in inline.children:
        styles = tuple(dict.fromkeys(inside))
        if token.tag == "a":
            link = token.attrs.get("href", "")
        elif token.nesting:
            inside = [*inside, token.tag] if token.nesting > 0 else inside[:-1]
        elif token.type == "code_inline":
            pieces.append((token.content, (*styles, "code"), link))
        elif token.type == "image":
            # A picture would have to be fetched.
            pieces.append((f"![{token.content}]({token.attrs['src']})", styles, link))
        else:
            text = {"softbreak": " ", "hardbreak": "\n"}.get(token.type, token.content.replace("\n", " "))
            parts = enumerate(OPTION.split(_UNBREAKABLE.sub("\u00a0", text)))
            pieces += [(part, (*styles, "code") if i % 2 else styles, link) for i, part in parts if part]
    runs = itertools.groupby(pieces, key=lambda piece: piece[1:])
    return [Span("".join(piece[0] for piece in run), *look) for look, run in runs]
