"""Finds the test rows that repeat a training row, whose score measures memory and not prediction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voisin.metrics.estimate import Estimate
from voisin.recipe.inputs import Floats
from voisin.selection.design import Design

_FEWEST_REPEATS, _SMALLEST_SHARE = 5, 0.02
# Columns with few values repeat by chance. Repeats matter when they are this many times as frequent.
_BEYOND_CHANCE = 3


@dataclass(frozen=True)
class Novel:
    """The score on the test rows that repeat no training row."""

    rows: int
    estimate: Estimate


def suspect_repeats(values: Floats, design: Design, seed: int) -> NDArray[np.bool_] | None:
    """By test row, whether it repeats a training row. None if no more do than chance would give."""
    repeats = _repeats(_fingerprints(values), design)
    if repeats.sum() < max(_FEWEST_REPEATS, _SMALLEST_SHARE * len(repeats)):
        return None
    by_chance = _repeats(_fingerprints(np.random.default_rng(seed).permuted(values, axis=0)), design)
    return repeats if repeats.sum() > _BEYOND_CHANCE * by_chance.sum() else None


def _repeats(fingerprints: NDArray[np.uint64], design: Design) -> NDArray[np.bool_]:
    known, tested = np.sort(fingerprints[design.train]), fingerprints[design.test]
    return np.asarray(known[np.searchsorted(known[:-1], tested)] == tested)


def _fingerprints(values: Floats) -> NDArray[np.uint64]:
    """64 bits for each row: among a million rows, two differing ones share them once in 30 million tables."""
    prints = np.zeros(len(values), np.uint64)
    for column in values.T:
        prints ^= np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            prints = (prints ^ (prints >> 31)) * np.uint64(multiplier)
    return prints
