"""Text made fit to show, whatever the user's column names and labels hold."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from voisin.locale import Language, Message, Number, Text, render

# Controls, line separators, overrides of the writing direction, and what XML or UTF-8 cannot hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A word ends at a plain space: the unbreakable ones inside French numbers and quotes are part of it.
_WORDS = re.compile(r" *[^ ]+")
_PARTS = re.compile(r"[^_./-]*[_./-]+|[^_./-]+")
# The longest run of words that starts each of two lines or more, and is the whole of none.
_SHARED_START = re.compile(r"(.*[ _./-]).+(?:\n\1.+)+")
# An option of the command line, which must not break at its hyphens or have them joined into a dash.
OPTION = re.compile(r"(\B--[a-z]{1,20}(?:-[a-z]{1,20}){0,3}\b)")
# Latin letters end here, and combining accents begin.
_FIRST_UNUSUAL = "\u0300"

# The width of a text: in characters, or in a chart's pixels.
Measure = Callable[[str], float]

# Text is never wrapped to fewer characters than this, which hold about two words.
NARROWEST = 15


def plain(text: str) -> str:
    r"""One line of text, in which characters that act instead of showing are spelt out, as ``\x1b``."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def capitalised(text: Text) -> Text:
    """A message made for the middle of a sentence, to stand alone. The user's own text is left as it is."""
    return _Capitalised(text.template, text.values, text.plural) if isinstance(text, Message) else text


def in_full(cell: Text) -> Text:
    """A user's own number, with the digits that they wrote."""
    if not isinstance(cell, Number):
        return cell
    return Number(cell.value, "d" if isinstance(cell.value, int) else ".12g")


def written(text: Any, lang: Language) -> str:
    shown = plain(render(text, lang))
    return shown[:1].upper() + shown[1:] if isinstance(text, _Capitalised) else shown


def width_of(text: str) -> int:
    """In the cells of a terminal, where an ideograph takes two and a combining accent none."""
    if text.isascii() or max(text) < _FIRST_UNUSUAL:
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrap(text: str, room: float, measure: Measure = width_of) -> list[str]:
    """Lines break between words. A word too long for one breaks after "_" or the like, or else anywhere."""
    if measure(text) <= room:
        return [text]

    def broken(pieces: Iterable[str], split: Callable[[str], Iterable[str]]) -> list[str]:
        return [part for one in pieces for part in (split(one) if measure(one.lstrip(" ")) > room else [one])]

    lines = [""]
    for piece in broken(broken(_WORDS.findall(text), _PARTS.findall), list):
        if lines[-1] and measure(lines[-1] + piece) > room:
            lines.append("")
        lines[-1] += piece if lines[-1] else piece.lstrip(" ")
    return lines


def shorten(text: str, longest: float, measure: Measure = width_of) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    if measure(text) <= longest:
        return text

    def start(whole: str, room: float) -> str:
        ends = itertools.accumulate(map(measure, whole))
        return whole[: len(list(itertools.takewhile(lambda end: end <= room, ends)))]

    tail = "…" + start(text[::-1], (longest - measure("…")) // 3)[::-1]
    return start(text, longest - measure(tail)) + tail


def telling_parts(names: Sequence[str], longest: float, measure: Measure = width_of) -> list[str]:
    """Where some are too long, the names without the words that they all start with."""
    too_long = any(measure(name) > longest for name in names)
    if too_long and (shared := _SHARED_START.fullmatch("\n".join(names))):
        return ["…" + name.removeprefix(shared[1]) for name in names]
    return list(names)


def shorten_all(names: Sequence[str], longest: float, measure: Measure = width_of) -> list[str]:
    """Names that cutting would make alike are numbered."""
    names = telling_parts(names, longest, measure)
    short = [shorten(name, longest, measure) for name in names]
    if len(set(short)) == len(set(names)):
        return short
    return [shorten(f"[{number}] {name}", longest, measure) for number, name in enumerate(names, 1)]


def span(widths: Sequence[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def runs(widths: Sequence[int], room: int, gap: int) -> list[list[int]]:
    """A table that is still too wide continues below, in even parts, with its first column repeated."""

    def parts(limit: int) -> list[list[int]]:
        found = [[0]]
        for column in range(1, len(widths)):
            if len(found[-1]) > 1 and span([widths[i] for i in (*found[-1], column)], gap) > limit:
                found.append([0])
            found[-1].append(column)
        return found

    fewest = len(parts(room))
    return next(even for limit in range(room // 2, room + 1) if len(even := parts(limit)) == fewest)


class _Capitalised(Message):
    pass
