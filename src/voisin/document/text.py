"""Text made fit to show, whatever the user's column names and labels hold."""

from __future__ import annotations

import re
from typing import Any

from voisin.locale import Language, render

# Controls, line separators, overrides of the writing direction, and what XML or UTF-8 cannot hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    r"""One line of text, in which characters that act instead of showing are spelt out, as ``\x1b``."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def written(text: Any, lang: Language) -> str:
    return plain(render(text, lang))


def shorten(text: str, longest: int) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    if len(text) <= longest:
        return text
    tail = (longest - 1) // 3
    return f"{text[: longest - 1 - tail]}…{text[len(text) - tail :]}"
