"""Scalings that bend. Each is a (2, n) array: ascending values, and what they become, from 0 to 1."""

from __future__ import annotations

import numpy as np

from voisin.recipe.inputs import Floats

# A column with more distinct values than this is interpolated between as many quantiles.
_RANK_KNOTS, _LEARNED_KNOTS = 1000, 200
# The part of a learned scale that follows the forest. The rest is linear, which keeps near values apart.
_BEND = 0.6


def rank_knots(values: Floats) -> Floats:
    """Each value's mean rank."""
    ascending = np.sort(values)
    distinct = _spaced(ascending, _RANK_KNOTS)
    first, after = np.searchsorted(ascending, distinct), np.searchsorted(ascending, distinct, "right")
    return np.array([distinct, (first + after - 1) / (2 * max(1, len(ascending) - 1))])


def learned_knots(values: Floats, thresholds: Floats, gains: Floats) -> Floats:
    """Two values are far apart when a forest gained much by cutting between them."""
    ascending = np.sort(values)
    distinct = _spaced(ascending, _LEARNED_KNOTS)
    if len(distinct) < 3:
        return np.array([distinct, np.arange(len(distinct))])
    straight = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    passed = np.append(0, np.cumsum(gains))[np.searchsorted(thresholds, distinct)]
    shares = np.diff(np.searchsorted(ascending, distinct, "right"), prepend=0) / len(ascending)
    bent = _BEND * _standardised(passed, shares) + (1 - _BEND) * _standardised(straight, shares)
    return np.array([distinct, (bent - bent[0]) / (bent[-1] - bent[0])])


def _spaced(ascending: Floats, most: int) -> Floats:
    distinct = ascending[np.diff(ascending, prepend=-np.inf) > 0]
    if len(distinct) <= most:
        return distinct
    return np.unique(ascending[np.linspace(0, len(ascending) - 1, most).astype(np.intp)])


def _standardised(values: Floats, shares: Floats) -> Floats:
    if values[0] == values[-1]:
        return np.zeros(len(values))
    values = (values - values[0]) / (values[-1] - values[0])
    centred: Floats = values - (values * shares).sum()
    return centred / float(np.sqrt((centred**2 * shares).sum()))
