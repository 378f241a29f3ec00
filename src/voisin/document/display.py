"""What makes a result show itself, whole or by the title of a part: in a terminal, a notebook or a report."""

from __future__ import annotations

import copy
import pkgutil
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from voisin.document.blocks import Document, Section, joined, parts_in
from voisin.document.charts import Chart, Panels
from voisin.document.text import written
from voisin.errors import VoisinError, check_choice, choices_among
from voisin.locale import LANGUAGES, Language, Message, language, msg, render

_Titled = TypeVar("_Titled", bound=Section | Chart | Panels)
_Figure = TypeVar("_Figure", Chart, Panels)

_ARTICLES = {"the", "le", "la", "les", "l"}
# A chart no wider than this was sized to stand among others, and grows when it is taken alone.
_PANEL_WIDTH = 175


def written_by(function: str) -> Callable[..., Any]:
    """A method that hands its object to a function of a report module, named as "module:function".

    Reports import the results that they describe, and are themselves loaded only when one is shown.
    """

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return pkgutil.resolve_name(function)(self, *arguments, **options)

    return method


class Displayed:
    """A result that has a Document. On a dataclass, pass ``repr=False`` to keep the ``__repr__`` below."""

    # The language in which it shows itself. None is the reader's.
    _lang: Language | None = None

    def document(self) -> Document:
        """The short form, for a terminal or a notebook."""
        raise NotImplementedError

    def full_document(self, **options: Any) -> Document:
        """The long form, for a report. It holds no raw rows unless the option ``show_rows`` is true."""
        return self.document()

    def in_language(self, lang: Language | None) -> Self:
        """The same result, showing itself in "en" or "fr" when printed or in a notebook."""
        check_choice("lang", lang or "en", LANGUAGES)
        translated = copy.copy(self)
        # Most results are frozen.
        object.__setattr__(translated, "_lang", lang)
        return translated

    def text(self, lang: Language | None = None) -> str:
        """The short form as plain text."""
        from voisin.document.terminal import as_text

        return as_text(self.document(), lang or self._lang)

    def charts(self, **options: Any) -> dict[str, Chart]:
        """The charts of the report, by their English titles."""
        found: dict[str, Chart] = {}
        for chart in parts_in(self.full_document(**options).blocks):
            title = written(chart.title, "en")
            found[f"{title} ({len(found) + 1})" if title in found else title] = self._alone(chart)
        return found

    def chart(self, name: str, **options: Any) -> Chart | Panels:
        """One chart or figure of the report, by its title or some words of it, in English or French."""
        figures = list(parts_in(self.full_document(**options).blocks, Chart | Panels))
        found: Chart = _find(str(name), figures, msg('There is no chart "{name}".', name=str(name)))[0]
        return self._alone(found)

    def section(self, name: str, **options: Any) -> Excerpt:
        """One section of the report, by its title or some words of it, in English or French."""
        found = find_sections(str(name), list(parts_in(self.full_document(**options).blocks, Section)))[0]
        return Excerpt(Document(found.title, found.blocks)).in_language(self._lang)

    def _alone(self, figure: _Figure) -> _Figure:
        if isinstance(figure, Chart) and figure.size and figure.size[0] <= _PANEL_WIDTH:
            figure = replace(figure, size=None)
        return replace(figure, lang=self._lang)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from voisin.document.formats import fragment

        return fragment(self.document(), language(self._lang))


@dataclass(frozen=True, repr=False)
class Excerpt(Displayed):
    """A section taken out of a report."""

    content: Document

    def document(self) -> Document:
        return self.content


def with_title(name: str, parts: Sequence[_Titled]) -> list[_Titled]:
    """Case, accents, punctuation and articles do not count."""
    wanted = _words(name)
    return [part for part in parts if wanted and wanted in _titles(part)]


def find_sections(name: str, sections: Sequence[Section]) -> list[Section]:
    return _find(name, sections, msg('There is no section "{name}".', name=name))


def _find(name: str, parts: Sequence[_Titled], missing: Message) -> list[_Titled]:
    """The parts with this title, or else with the only title that holds these words."""
    if found := with_title(name, parts):
        return found
    wanted = set(_words(name))
    found = [part for part in parts if wanted and any(map(wanted.issubset, _titles(part)))]
    names = list({render(part.title): msg('"{name}"', name=part.title) for part in found or parts}.values())
    if not found:
        raise VoisinError(joined([missing, choices_among(names)], " ") if parts else missing)
    if len(names) > 1:
        raise VoisinError(msg('"{name}" could be {names}. Give the whole title.', name=name, names=names))
    return found


def _titles(part: _Titled) -> list[list[str]]:
    return [_words(render(part.title, lang)) for lang in LANGUAGES]


def _words(text: str) -> list[str]:
    letters = (c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return [word for word in re.findall(r"[^\W_]+", "".join(letters)) if word not in _ARTICLES]
