"""Finds the numbers, such as -200 or 999999, that a column uses in place of an empty cell.

A code must both look like one and lie far outside the measurements. Either alone is common in real
data: 99 is an ordinary score, and the largest income is far from the others.
"""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A code even in one cell: 999, -99, 99999.9, 999900, and the ends of the integer types and of float32.
_UNMISTAKABLE = re.compile(
    r"-?9{3,}(\.9+|0*)|-99(\.9+)?|-?3276[78]|65535|-?214748364[78]|4294967295"
    r"|-?(1e\+3[0-8]|9\.9692\d*e\+36|3\.40?28?\d*e\+38)"
)
# The codes of surveys (97, 98, 99, 888, 7777) and round negative numbers (-1, -200), which must repeat.
_USUAL = re.compile(r"-?(9+[6-9]|99\.9+|7{3,}|8{3,})|-[1-9]0*|-77|-88")

# A code is further from the measurements than this many times their range. 999 is, beyond values up to 300.
_RANGES_AWAY = 2
# Below a quantity that is never negative, it need only be further than so many of its steps.
_STEPS_AWAY = 10
_MOST_CODES = 4
_FEWEST_MEASUREMENTS = 10


def learn_missing_codes(values: Floats, training: NDArray[np.intp] | None) -> tuple[list[float], list[float]]:
    """The codes of the training rows, and those that only other rows hold, which must not change a fit."""
    found = _codes(values)
    if training is None:
        return found, []
    trained = values[training]
    return _codes(trained), [code for code in found if code not in trained]


def _codes(values: Floats) -> list[float]:
    if len(values) <= _FEWEST_MEASUREMENTS:
        return []
    if not any(_looks_like_a_code(end.reduce(values)) for end in (np.fmin, np.fmax)):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    below, above = (_leading_candidates(distinct[::step], counts[::step]) for step in (1, -1))
    # Each end is judged without the other's candidates, so that -999 does not hide 999.
    for start in range(below, -1, -1):
        for stop in range(len(distinct) - above, len(distinct) + 1):
            if _are_codes(distinct, counts, start, stop):
                return [*distinct[:start].tolist(), *distinct[stop:].tolist()]
    return []


def code_text(code: float) -> str:
    return format(code, ".15g")


def _looks_like_a_code(value: float, repeated: bool = True) -> bool:
    text = code_text(value)
    return bool(_UNMISTAKABLE.fullmatch(text) or (repeated and _USUAL.fullmatch(text)))


def _leading_candidates(distinct: Floats, counts: NDArray[np.intp]) -> int:
    looks = map(_looks_like_a_code, distinct[:_MOST_CODES], counts[:_MOST_CODES] > 1)
    return [*looks, False].index(False)


def _are_codes(distinct: Floats, counts: NDArray[np.intp], start: int, stop: int) -> bool:
    """Whether all the values outside ``distinct[start:stop]`` are far from it."""
    measured = distinct[start:stop]
    if len(measured) < 2 or counts[start:stop].sum() < _FEWEST_MEASUREMENTS:
        return False
    low, high = measured[0], measured[-1]
    reach = _RANGES_AWAY * (high - low)
    # Among prices such as 49, 199 and 299, 999 is one more price.
    prices = np.mean([code_text(value).endswith("9") for value in measured[-_STEPS_AWAY:]]) > 0.5
    if stop < len(distinct) and (prices or distinct[stop] - high <= reach):
        return False
    if start and distinct[start - 1] < 0 <= low and len(measured) > _STEPS_AWAY:
        reach = measured[_STEPS_AWAY] - low
    return not start or bool(low - distinct[start - 1] > reach)
