"""One Document from a user's text, results and charts, with the sections that they want.

Their Markdown becomes blocks that hold only text, so nothing in it can run or load anything.
"""

from __future__ import annotations

import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from voisin.document import blocks as kinds
from voisin.document.blocks import Block, Document, Prose, Section, Span, joined, parts_in
from voisin.document.charts import Chart, Panels
from voisin.document.display import find_sections, with_title
from voisin.document.text import OPTION, written
from voisin.errors import VoisinError
from voisin.locale import Text, msg
from voisin.options import listed, words
from voisin.table.read.sources import opened

# A str is Markdown.
Item = str | Document | Chart | Panels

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


def choose_sections(items: Sequence[Item], kept: Any, dropped: Any) -> list[Item]:
    """A section goes or stays with all that is in it. What comes before a result's first section stays."""
    known = list(
        parts_in(kinds.flattened(item.blocks for item in items if isinstance(item, Document)), Section)
    )

    def named(given: Any) -> set[int]:
        # Commas part names, except in a title that has one.
        texts = [] if given is None else map(str, listed(given))
        names = [name for text in texts for name in ([text] if with_title(text, known) else words(text))]
        return {id(section) for name in names for section in find_sections(name, known)}

    keep, drop = named(kept), named(dropped)

    def chosen(blocks: Sequence[Block], wanted: bool, opening: bool = False) -> list[Block]:
        left: list[Block] = []
        for block in blocks:
            if not isinstance(block, Section):
                left += [block] if wanted or opening else []
            elif id(block) not in drop and (inner := chosen(block.blocks, wanted or id(block) in keep)):
                left.append(replace(block, blocks=inner))
        return left

    return [
        replace(item, blocks=chosen(item.blocks, kept is None, True)) if isinstance(item, Document) else item
        for item in items
    ]


def assemble(items: Sequence[Item], title: Text | None) -> Document:
    """A result is a section within the writer's last heading. Straight under it, it needs no title."""
    parts = [part for item in items for part in (_parse(item) if isinstance(item, str) else [item])]
    title = title or _take_title(parts)
    results = [part for part in parts if isinstance(part, Document)]
    level = min((part.level for part in parts if isinstance(part, Heading)), default=1)
    whole = Document(title or (results[0].title if results else msg("Report")), [])
    flat: list[Block | Heading] = []
    for part in parts:
        if not isinstance(part, Document):
            level = part.level + 1 if isinstance(part, Heading) else level
            flat.append(part)
        elif len(results) == 1 and not any(isinstance(earlier, Heading) for earlier in flat):
            whole = replace(part, title=whole.title)
            flat += part.blocks
        else:
            flat += [] if flat and isinstance(flat[-1], Heading) else [Heading(level, part.title)]
            flat += kinds.flattened([part.subtitle, part.blocks])
    return replace(whole, blocks=_nested(flat))


def commented(document: Document, text: str, title: Text | None) -> Document:
    """Text under the title of one of the report's sections goes into that section.

    The rest comes first, up to such a title or to "Conclusion", and from there on it comes last.
    """
    parts, known = _parse(text), list(parts_in(document.blocks, Section))
    title = title or _take_title(parts, known)
    added: dict[int, list[Block]] = {}

    def unplaced(blocks: Sequence[Block]) -> list[Block]:
        left: list[Block] = []
        for block in blocks:
            if not isinstance(block, Section):
                left.append(block)
            elif same := with_title(written(block.title, "en"), known):
                added.setdefault(id(same[0]), []).extend(unplaced(block.blocks))
            else:
                left.append(replace(block, blocks=unplaced(block.blocks)))
        return left

    def completed(block: Block) -> Block:
        if not isinstance(block, Section):
            return block
        (opening, inner), (remarks, own) = _parted(block.blocks), _parted(added.get(id(block), []))
        return replace(block, blocks=[*opening, *remarks, *map(completed, inner), *own])

    def leads(block: Block) -> bool:
        ends = [*known, Section("Conclusion", [])]
        return not (isinstance(block, Section) and with_title(written(block.title, "en"), ends))

    own = _nested(parts)
    count = len(list(itertools.takewhile(leads, own)))
    before, after = unplaced(own[:count]), unplaced(own[count:])
    opening, sections = _parted(document.blocks)
    # Without a heading, the result would seem to go on with the writer's last section.
    if _parted(before)[1]:
        opening = [Section(msg("Results"), opening)]
    blocks = [*before, *opening, *map(completed, sections), *after]
    return replace(document, title=title or document.title, blocks=blocks)


def _take_title(parts: list[Any], sections: Sequence[Section] = ()) -> Text | None:
    """An opening "# Heading" is the report's title, unless it names one of these."""
    match parts:
        case [Heading(1, title), *_] if not with_title(str(title), sections):
            del parts[0]
            return title
    return None


def _parted(blocks: Sequence[Block]) -> tuple[list[Block], list[Block]]:
    """What comes before the first section, and the rest."""
    opening = list(itertools.takewhile(lambda block: not isinstance(block, Section), blocks))
    return opening, list(blocks[len(opening) :])


def _nested(parts: Sequence[Block | Heading]) -> list[Block]:
    whole: list[Block] = []
    unclosed = [(0, whole)]
    for part in parts:
        if isinstance(part, Heading):
            while unclosed[-1][0] >= part.level:
                unclosed.pop()
            # An empty section would be left out, and the writer's heading with it.
            section = Section(part.title, Prose([]))
            unclosed[-1][1].append(section)
            unclosed.append((part.level, section.blocks))
        else:
            unclosed[-1][1].append(part)
    return whole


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


def _parse(text: str) -> list[Block | Heading]:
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
                yield kinds.Listing(items, token.attrs.get("start", 1) if token.tag == "ol" else None)
            case "blockquote_open":
                yield kinds.Quote(_inner(tokens))
            case "table_open":
                yield _table(itertools.takewhile(lambda part: part.type != "table_close", tokens))
            case "fence":
                yield kinds.Code([line.rstrip() for line in token.content.splitlines()])
            case "hr":
                yield kinds.Divider()
            case _:
                return


def _inner(tokens: Iterator[Any]) -> list[Block]:
    return [block for block in _blocks(tokens) if not isinstance(block, Heading)]


def _table(tokens: Iterator[Any]) -> kinds.Grid:
    """Laid out as the report's own tables: numbers go to the right, and bold cells are marked."""
    rows: list[list[Any]] = []
    for token in tokens:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            bold = any("strong" in span.styles for span in _spans(token))
            rows[-1].append(kinds.Marked(joined([text]) if (text := _plain(token)) else "", bold))
    return kinds.Grid([heading.cell for heading in rows[0]], rows[1:])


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
