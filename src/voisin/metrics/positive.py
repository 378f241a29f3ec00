"""Which of two classes is the positive one, when the user does not say."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from voisin.table.columns import Label, level_key

# Each negative label, and its affirmative ones. ``level_key`` writes "no" and "non" as "false".
_AFFIRMATIVES = {
    "false": ("true", "si", "sí", "sim", "ja"),
    "0": ("1", "+1"),
    "-1": ("1", "+1"),
    "n": ("y", "o"),
    "f": ("t", "v"),
    "-": ("+",),
    "neg": ("pos",),
    "negative": ("positive",),
    "négatif": ("positif",),
    "negatif": ("positif",),
    "négative": ("positive",),
    "absent": ("present", "présent"),
    "absence": ("presence", "présence"),
    "nein": ("ja",),
}
# As in "nonspam", "not fraud" or "pas de panne".
_NEGATION = r"(?:no|non|not|pas|pas de|sans|without)[ _.-]?"


def default_positive(classes: Sequence[Label], counts: Any, slack: int = 0) -> int | None:
    """The affirmative of a pair such as no and yes, or else the less frequent class, or else the later.

    Counts that differ by no more than ``slack`` are equal. With more than two classes, none is positive.
    """
    if len(classes) != 2:
        return None
    keys = [level_key(label) for label in classes]
    for position, (own, other) in enumerate([keys, keys[::-1]]):
        if own in _AFFIRMATIVES.get(other, ()) or re.fullmatch(_NEGATION + re.escape(own), other):
            return position
    return 0 if counts[0] + slack < counts[1] else 1
