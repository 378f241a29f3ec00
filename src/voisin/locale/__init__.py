"""Text that is written once, in English, and put into the reader's language when it is shown.

The French catalogues are the gettext files in ``fr/``, one for each part of the package.
"""

from __future__ import annotations

import functools
import gettext
import io
import math
import numbers
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal

Language = Literal["en", "fr"]
LANGUAGES: tuple[Language, ...] = ("en", "fr")

_FRENCH_MARKS = str.maketrans({",": "\u202f", ".": ",", "%": "\u202f%"})
# Catalogues are typed with plain spaces, but no line may break at these.
_FRENCH_SPACES = re.compile(r"(?<=«) | (?=[»:;?!%])")


@dataclass(frozen=True)
class Message:
    """An English template and its values. A value is never read as a template."""

    template: str
    values: Mapping[str, Any]
    plural: str | None = None

    def __str__(self) -> str:
        return render(self)


@dataclass(frozen=True)
class Number:
    """A raw number and the format specification that shows it. None and NaN are undefined."""

    value: float | None
    spec: str = ""


# A plain str is the user's own text, and is shown as it is.
Text = Message | Number | str


def msg(template: str, /, **values: Any) -> Message:
    """Mark text for translation. Values are numbers, Text, or lists of them."""
    return Message(template, values)


def plural(one: str, many: str, /, n: int, **values: Any) -> Message:
    """Mark text whose wording depends on the count ``n``."""
    return Message(one, {"n": int(n), **values}, many)


def render(value: Any, lang: Language = "en", spec: str = "") -> str:
    """Write a message, a number, a list or plain text in one language."""
    if isinstance(value, Message):
        catalogue = _catalogue(lang)
        if value.plural is None:
            template = catalogue.gettext(value.template)
        else:
            template = catalogue.ngettext(value.template, value.plural, value.values["n"])
        if lang == "fr":
            template = _FRENCH_SPACES.sub("\u00a0", template)
        return "".join(
            literal + ("" if name is None else render(value.values[name], lang, field_spec or ""))
            for literal, name, field_spec, _ in string.Formatter().parse(template)
        )
    if isinstance(value, Number):
        return render(math.nan if value.value is None else value.value, lang, value.spec)
    if isinstance(value, list | tuple):
        return ", ".join(render(item, lang, spec) for item in value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return _number(value, lang, spec)
    return str(value)


def _number(value: Any, lang: Language, spec: str) -> str:
    if math.isnan(value):
        return render(msg("undefined"), lang)
    if not spec:
        whole = isinstance(value, numbers.Integral)
        spec = "," if whole else ",.0f" if 1e5 <= abs(value) < 1e15 else ",.5g"
    text = format(value, spec)
    return text.translate(_FRENCH_MARKS) if lang == "fr" else text


@functools.cache
def _catalogue(lang: Language) -> gettext.NullTranslations:
    if lang == "en":
        return gettext.NullTranslations()
    if lang not in LANGUAGES:
        raise ValueError(f"Unknown language {lang!r}. Use one of: {', '.join(LANGUAGES)}.")
    from babel.messages import Catalog, mofile, pofile

    merged = Catalog(locale=lang, fuzzy=False)
    for path in sorted((resources.files(__name__) / lang).iterdir(), key=str):
        if path.name.endswith(".po"):
            for entry in pofile.read_po(io.BytesIO(path.read_bytes()), locale=lang):
                if entry.id:
                    merged[entry.id] = entry
    compiled = io.BytesIO()
    mofile.write_mo(compiled, merged)
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)
