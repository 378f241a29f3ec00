"""What makes a result show itself: in a terminal, in a notebook and in a report."""

from __future__ import annotations

import copy
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from voisin.document.blocks import Document, charts_in
from voisin.document.charts import Chart, Panels
from voisin.document.text import written
from voisin.document.titles import figures_in, find, find_sections, sections_in
from voisin.errors import check_choice
from voisin.locale import LANGUAGES, Language, language, msg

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
        for chart in charts_in(self.full_document(**options).blocks):
            title = written(chart.title, "en")
            found[f"{title} ({len(found) + 1})" if title in found else title] = replace(
                chart, lang=self._lang
            )
        return found

    def chart(self, name: str, **options: Any) -> Chart | Panels:
        """One chart or figure of the report, by its title or some words of it, in English or French."""
        figures = list(figures_in(self.full_document(**options).blocks))
        found = find(str(name), figures, msg('There is no chart "{name}".', name=str(name)))[0]
        if isinstance(found, Chart) and found.size and found.size[0] <= _PANEL_WIDTH:
            found = replace(found, size=None)
        return replace(found, lang=self._lang)

    def section(self, name: str, **options: Any) -> Excerpt:
        """One section of the report, by its title or some words of it, in English or French."""
        found = find_sections(str(name), list(sections_in(self.full_document(**options).blocks)))[0]
        return Excerpt(Document(found.title, found.blocks)).in_language(self._lang)

    def __str__(self) -> str:
        return self.text()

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
