"""Text made fit to show, whatever the user's column names and labels hold."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from voisin.locale import Language, Message, Number, Text, render

# Controls, line separators, overrides of the writing direction, and what XML or UTF-8 cannot hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    r"""One line of text, in which characters that act instead of showing are spelt out, as ``\x1b``."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


class _Capitalised(Message):
    pass


def capitalised(text: Text) -> Text:
    """A message made for the middle of a sentence, to stand alone. The user's own text is left as it is."""
    return _Capitalised(text.template, text.values, text.plural) if isinstance(text, Message) else text


def in_full(cell: Text) -> Text:
    """A user's own number, with the digits that they wrote."""
    return Number(cell.value, ".12g") if isinstance(cell, Number) else cell


def written(text: Any, lang: Language) -> str:
    shown = plain(render(text, lang))
    return shown[:1].upper() + shown[1:] if isinstance(text, _Capitalised) else shown


def shorten(text: str, longest: int) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    if len(text) <= longest:
        return text
    tail = (longest - 1) // 3
    return f"{text[: longest - 1 - tail]}…{text[len(text) - tail :]}"


def shorten_all(texts: Sequence[str], longest: int) -> list[str]:
    """Names that cutting would make alike are numbered."""
    short = [shorten(text, longest) for text in texts]
    if len(set(short)) == len(set(texts)):
        return short
    return [shorten(f"[{number}] {text}", longest) for number, text in enumerate(texts, 1)]
