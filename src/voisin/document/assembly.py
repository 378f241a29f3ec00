"""One Document from a user's text, results and charts, with the sections that they want."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from voisin.document.blocks import Block, Document, Paragraph, Prose, Section
from voisin.document.charts import Chart, Panels
from voisin.document.prose import Heading, parse
from voisin.document.text import written
from voisin.document.titles import find_sections, sections_in, with_title
from voisin.locale import Text, msg
from voisin.options import listed, words

# A str is Markdown.
Item = str | Document | Chart | Panels


def choose_sections(items: Sequence[Item], kept: Any, dropped: Any) -> list[Item]:
    """A section goes or stays with all that is in it. What comes before a result's first section stays."""
    known = [section for item in items if isinstance(item, Document) for section in sections_in(item.blocks)]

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
    parts = [part for item in items for part in (parse(item) if isinstance(item, str) else [item])]
    if not title and parts and isinstance(parts[0], Heading) and parts[0].level == 1:
        title, parts = parts[0].title, parts[1:]
    results = [part for part in parts if isinstance(part, Document)]
    levels = [part.level for part in parts if isinstance(part, Heading)]
    level = min(levels, default=1)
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
            flat += [*([Paragraph(part.subtitle)] if part.subtitle else []), *part.blocks]
    return replace(whole, blocks=_nested(flat))


def commented(document: Document, text: str, title: Text | None) -> Document:
    """Text under the title of one of the report's sections goes into that section.

    The rest comes first, up to such a title or to "Conclusion", and from there on it comes last.
    """
    parts, known = parse(text), list(sections_in(document.blocks))
    first = parts[0] if parts else None
    if (
        isinstance(first, Heading)
        and first.level == 1
        and not with_title(str(first.title), known)
        and not title
    ):
        title, parts = first.title, parts[1:]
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
