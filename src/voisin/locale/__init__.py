"""Text that is written once, in English, and put into the reader's language when it is shown.

The French catalogues are the gettext files in ``fr/``, one for each part of the package. Those of
``--help``, whose English is in docstrings and in the declarations of options, are in ``fr/help/``.
"""

from __future__ import annotations

import functools
import json
import locale
import math
import numbers
import os
import re
import string
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal

Language = Literal["en", "fr"]
LANGUAGES: tuple[Language, ...] = ("en", "fr")

_FRENCH_MARKS = str.maketrans({",": "\u202f", ".": ",", "%": "\u202f%"})
# Catalogues are typed with plain spaces, but no line may break at these.
_FRENCH_SPACES = re.compile(r"(?<=«) | (?=[»:;?!%])")
# Each text of a catalogue is on one line, and is quoted as in JSON.
_ENTRY_LINE = re.compile(r'^(msgid|msgstr)(?:\[\d\])? (".*")$', re.MULTILINE)

# What --lang or lang= asked of the work under way.
asked: ContextVar[Language | None] = ContextVar("asked", default=None)


def language(lang: Language | None = None) -> Language:
    """The reader's language: the one asked for, or else that of VOISIN_LANG, or else that of the system."""
    if chosen := lang or asked.get():
        return chosen
    return "fr" if (os.environ.get("VOISIN_LANG") or _system_locale()).lower().startswith("fr") else "en"


def set_language(lang: Language) -> None:
    """Show results, reports, errors and warnings in "en" or "fr" from now on, as VOISIN_LANG does."""
    # An unknown language is refused now, not when something is next shown.
    _catalogue(lang)
    os.environ["VOISIN_LANG"] = lang


@contextmanager
def speaking(lang: Language | None) -> Iterator[None]:
    """Enclose work whose errors and warnings are in this language. None changes nothing."""
    token = asked.set(lang or asked.get())
    try:
        yield
    finally:
        asked.reset(token)


@functools.cache
def _system_locale() -> str:
    # Some versions of Python deprecate this function, but no other reads both these variables and Windows.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning), suppress(ValueError):
        return locale.getdefaultlocale(("LC_ALL", "LC_MESSAGES", "LANG", "LANGUAGE"))[0] or ""
    return ""


@dataclass(frozen=True)
class Message:
    """An English template and its values. A value is never read as a template.

    A question may have the value ``answers``: sets of options, each of which settles it. The app offers them.
    """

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

# Changes a translated template before it is filled. The app names its controls in the place of options.
rewording: ContextVar[Callable[[str, Message, Language], str] | None] = ContextVar("rewording", default=None)


def msg(template: str, /, **values: Any) -> Message:
    """Mark text for translation. Values are numbers, Text, or lists of them."""
    return Message(template, values)


def plural(one: str, many: str, /, n: int, **values: Any) -> Message:
    """Mark text whose wording depends on the count ``n``."""
    return Message(one, {"n": int(n), **values}, many)


def render(value: Any, lang: Language | None = None, spec: str = "") -> str:
    """Write a message, a number, a list or plain text in one language."""
    lang = language(lang)
    if isinstance(value, Message):
        forms = _catalogue(lang).get(value.template) or (value.template, value.plural or "")
        # French takes the singular for 0 as well as 1.
        many = value.plural is not None and value.values["n"] not in ((0, 1) if lang == "fr" else (1,))
        reword = rewording.get()
        template = _spaced(forms[many] if reword is None else reword(forms[many], value, lang), lang)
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


def help_text(english: str, lang: Language | None = None) -> str:
    """A text of ``--help``, which has no values."""
    lang = language(lang)
    return _spaced(_catalogue(lang, "help").get(english, (english,))[0], lang)


def _spaced(text: str, lang: Language) -> str:
    return _FRENCH_SPACES.sub("\u00a0", text) if lang == "fr" else text


def _number(value: Any, lang: Language, spec: str) -> str:
    if math.isnan(value):
        return render(msg("undefined"), lang)
    if not spec:
        whole = isinstance(value, numbers.Integral)
        spec = "," if whole else ",.0f" if 1e5 <= abs(value) < 1e15 else ",.5g"
    text = format(value, spec)
    if text.startswith("-") and not text.strip("-0.%"):
        text = text[1:]
    return text.translate(_FRENCH_MARKS) if lang == "fr" else text


@functools.cache
def _catalogue(lang: Language, folder: str = "") -> dict[str, list[str]]:
    """For each English template, its translation, followed by the plural if it has one."""
    if lang == "en":
        return {}
    if lang not in LANGUAGES:
        raise ValueError(f"Unknown language {lang!r}. Use one of: {', '.join(LANGUAGES)}.")
    catalogue: dict[str, list[str]] = {}
    files = (resources.files(__name__) / lang / folder).iterdir()
    for path in (path for path in files if path.name.endswith(".po")):
        for keyword, text in _ENTRY_LINE.findall(path.read_text("utf-8")):
            if keyword == "msgid":
                forms = catalogue[json.loads(text)] = []
            else:
                forms.append(json.loads(text))
    return catalogue
