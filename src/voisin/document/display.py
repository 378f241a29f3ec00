"""What makes a result show itself: in a terminal, in a notebook and in a report."""

from __future__ import annotations

import copy
import pkgutil
from collections.abc import Callable
from typing import Any, Self

from voisin.document.blocks import Document, charts_in
from voisin.document.charts import Chart
from voisin.document.text import written
from voisin.errors import check_choice
from voisin.locale import LANGUAGES, Language


def written_by(function: str) -> Callable[..., Any]:
    """A method that hands its object to a function of a report module, named as "module:function".

    Reports import the results that they describe, and are themselves loaded only when one is shown.
    """

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return pkgutil.resolve_name(function)(self, *arguments, **options)

    return method


class Displayed:
    """A result that has a Document. On a dataclass, pass ``repr=False`` to keep the ``__repr__`` below."""

    # The language in which it shows itself.
    _lang: Language = "en"

    def document(self) -> Document:
        """The short form, for a terminal or a notebook."""
        raise NotImplementedError

    def full_document(self, **options: Any) -> Document:
        """The long form, for a report. It holds no raw rows unless the option ``show_rows`` is true."""
        return self.document()

    def in_language(self, lang: Language) -> Self:
        """The same result, showing itself in "en" or "fr" when printed or in a notebook."""
        check_choice("lang", lang, LANGUAGES)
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
            found[f"{title} ({len(found) + 1})" if title in found else title] = chart
        return found

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from voisin.document.formats import fragment

        return fragment(self.document(), self._lang)
