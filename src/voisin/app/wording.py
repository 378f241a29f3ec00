"""voisin's messages, for a reader who has controls and no command line.

An option is called by the name of its control. Advice that no control can follow is left out, and so is
that of a question, whose answers are buttons, or of a wrong choice, whose control lists the others. Only
templates change, so users' text never does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import g
from jinja2 import pass_context
from markupsafe import Markup

from voisin.app.settings import FORMS, TYPES, Setting
from voisin.app.words import WORDS
from voisin.document.blocks import Document
from voisin.document.formats import fragment
from voisin.document.text import OPTION, written
from voisin.errors import quoted
from voisin.locale import Language, Message, Number, Text, msg, render, rewording

_CONTROLS = {name: one for form in reversed(FORMS.values()) for name, one in form.items()}
_CONTROLS |= dict.fromkeys(["drop", *TYPES], Setting(WORDS["columns"]))
_CHOICES = "|".join({value for one in _CONTROLS.values() for value in one.choices if value})
# An option, and the value that follows it.
_NAMED = re.compile(OPTION.pattern + rf'(?:=([-+\w.]*\w)| ((?:{_CHOICES}|\d+)\b)| ["«] ?(\{{\w+\}}) ?["»])?')
_SENTENCE_END = re.compile(r"(?<=\.) ")
_ASIDE = re.compile(r" \([^()]*--[^()]*\)")
_ANSWERS = {
    "missing": lambda words: msg("Read {words} as a missing value", words=quoted(words)),
    "numeric": lambda names: msg("Read {names} as numbers", names=quoted(names)),
    "categorical": lambda names: msg("Read {names} as categories", names=quoted(names)),
    "drop": lambda names: msg("Leave {names} out", names=quoted(names)),
    "header": lambda line: (
        msg("The names are on line {line}", line=str(line)) if line else msg("The columns have no names")
    ),
}


def without_options(template: str, message: Message, lang: Language) -> str:
    if option := message.values.get("choice_of"):
        label = _CONTROLS[option].choices.get(message.values["name"])
        return _SENTENCE_END.split(template)[0].replace("{name}", written(label, lang) if label else "{name}")
    for name in {"option", "options"} & message.values.keys():
        if f"--{{{name}}}" in template or str(message.values[name]).startswith("--"):
            template = template.replace(f"{{{name}}}", re.sub("[{}]", r"\g<0>\g<0>", message.values[name]))
    if "--" not in template:
        return template

    def control(option: str) -> Setting | None:
        return None if "answers" in message.values else _CONTROLS.get(option[2:].replace("-", "_"))

    def named(found: re.Match[str]) -> str:
        setting = control(found[1]) or Setting(found[1][2:].replace("-", " "))
        value = found[2] or found[3] or found[4]
        name = setting.with_value(value) if value else setting.label
        return render(msg('"{name}"', name=name), lang)

    sentences = _SENTENCE_END.split(_ASIDE.sub("", template))
    # The first sentence says what happened, so it stays.
    first = 0 if "answers" in message.values else 1
    kept = sentences[:first] + [one for one in sentences[first:] if all(map(control, OPTION.findall(one)))]
    return _NAMED.sub(named, " ".join(kept))


def answers(text: Any) -> list[dict[str, Any]]:
    """The sets of options that would settle a message, or one that it holds."""
    if not isinstance(text, Message):
        return []
    return text.values.get("answers") or [one for held in text.values.values() for one in answers(held)]


def answer_label(answer: dict[str, Any]) -> Text:
    name, value = next(iter(answer.items()))
    return _ANSWERS[name](value) if name in _ANSWERS else _CONTROLS[name].with_value(value)


@contextmanager
def _for_the_page() -> Iterator[None]:
    token = rewording.set(without_options)
    try:
        yield
    finally:
        rewording.reset(token)


def shown_document(document: Document, lang: Language, numbered: bool = False) -> str:
    with _for_the_page():
        return Markup(fragment(document, lang, numbered))


def shown_text(text: Text, lang: Language) -> str:
    with _for_the_page():
        return written(text, lang).strip()


@pass_context
def filled(_: Any, value: Any) -> Any:
    """What a template prints for a value. Jinja then escapes it."""
    return shown_text(value, g.lang) if isinstance(value, Message | Number) else value
