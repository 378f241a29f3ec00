"""Finding a section or a chart by the name that a user gives, in either language."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TypeVar

from voisin.document.blocks import Block, Section, joined
from voisin.document.charts import Chart, Panels
from voisin.errors import VoisinError, choices_among
from voisin.locale import LANGUAGES, Message, msg, render

Titled = TypeVar("Titled", bound=Section | Chart | Panels)

_ARTICLES = {"the", "le", "la", "les", "l"}


def sections_in(blocks: Sequence[Block]) -> Iterator[Section]:
    """Those that a report shows, at every depth."""
    for block in blocks:
        if isinstance(block, Section) and block.blocks:
            yield block
            yield from sections_in(block.blocks)


def figures_in(blocks: Sequence[Block]) -> Iterator[Chart | Panels]:
    """Every chart, and every group of panels that has a title."""
    for block in blocks:
        if isinstance(block, Section):
            yield from figures_in(block.blocks)
        elif isinstance(block, Panels):
            yield from [block] if block.title else []
            yield from block.charts
        elif isinstance(block, Chart):
            yield block


def with_title(name: str, parts: Sequence[Titled]) -> list[Titled]:
    """Case, accents, punctuation and articles do not count."""
    wanted = _words(name)
    return [part for part in parts if wanted and wanted in _titles(part)]


def find(name: str, parts: Sequence[Titled], missing: Message) -> list[Titled]:
    """The parts with this title, or else with the only title that holds these words."""
    wanted = set(_words(name))
    found = with_title(name, parts) or [
        part for part in parts if wanted and any(wanted <= set(title) for title in _titles(part))
    ]
    if not found:
        choices = [choices_among(_quoted(parts))] if parts else []
        raise VoisinError(joined([missing, *choices], " "))
    if not with_title(name, found) and len(names := _quoted(found)) > 1:
        raise VoisinError(msg('"{name}" could be {names}. Give the whole title.', name=name, names=names))
    return found


def find_sections(name: str, sections: Sequence[Section]) -> list[Section]:
    return find(name, sections, msg('There is no section "{name}".', name=name))


def _quoted(parts: Sequence[Titled]) -> list[Message]:
    return list({render(part.title): msg('"{name}"', name=part.title) for part in parts}.values())


def _titles(part: Titled) -> list[list[str]]:
    return [_words(render(part.title, lang)) for lang in LANGUAGES]


def _words(text: str) -> list[str]:
    letters = (c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return [word for word in re.findall(r"[^\W_]+", "".join(letters)) if word not in _ARTICLES]
