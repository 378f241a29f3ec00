"""Splits predictions into a base and a part for each column of the table, on the scale that the user reads.

A learner splits its own number or probability. Whatever then bends that figure, such as a calibration or the
way back from a logarithm, stretches all of a row's parts alike. So they keep their signs and their ratios,
and still add up.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin import parallel
from voisin.errors import VoisinError
from voisin.learners.learner import Learner, Parts
from voisin.learners.target_scale import TargetScale
from voisin.locale import msg
from voisin.recipe.inputs import Floats, Rows
from voisin.recipe.legend import Legend

# Figures that differ by less than this share are too close to give a slope between them.
_CLOSE = 1e-7
# 16 MB of the matrix, of which a learner makes several copies.
_CELLS_AT_ONCE = 1 << 21


def split_predictions(
    learner: Learner, X: Floats, legend: Legend, scale: TargetScale | None, chosen: Rows | None
) -> Parts:
    """By the columns of ``legend.sources()``. ``chosen`` has each row's position in ``classes_``."""
    if learner.sharded:
        raise VoisinError(
            msg("A sharded model cannot explain a prediction. Study a sample of the table for that.")
        )
    widths = [len(own) for own in legend.sources().values()]
    if not len(X) or (chosen is not None and len(learner.classes_) == 1):
        return Parts(np.ones(len(X)), np.zeros((len(X), len(widths))))
    size = 1 + _CELLS_AT_ONCE // (X.shape[1] + len(legend.classes))
    if len(X) > size:
        blocks = (slice(*block) for block in parallel.blocks(len(X), size))
        each = [
            split_predictions(learner, X[rows], legend, scale, None if chosen is None else chosen[rows])
            for rows in blocks
        ]
        return Parts(*map(np.concatenate, zip(*each, strict=True)))
    parts = learner.contributions(X, np.repeat(np.arange(len(widths)), widths), chosen)
    if chosen is not None and legend.calibration is not None:
        proba = learner.class_proba(X, len(legend.classes))
        return calibrated(parts, legend.calibration, proba, learner.classes_[chosen])
    return parts if scale is None else _stretched(parts, scale)


def calibrated(parts: Parts, curve: Callable[[Floats], Floats], proba: Floats, chosen: Rows) -> Parts:
    """The other classes share what the chosen one leaves as they do in ``proba``, so that the curve rises."""
    own = np.arange(len(proba)), chosen
    others = proba + np.finfo(np.float64).tiny
    others[own] = 0
    others /= others.sum(axis=1, keepdims=True)

    def corrected(shares: Floats) -> Floats:
        shares = np.clip(shares, 0, 1)
        table = others * (1 - shares[:, np.newaxis])
        table[own] = shares
        return curve(table)[own]

    return _stretched(parts, corrected)


def probability_slopes(start: Floats, scores: Floats, chosen: Rows) -> tuple[Floats, Floats]:
    """The chosen class's probability at the ``start``, and a factor for each of the (rows, classes) scores.

    The changes of the scores, times their factors, add up to the change of that probability. If p is the
    chosen class's and p' another's, the other's factor is minus the logarithmic mean of p(start) p'(row) and
    p(row) p'(start). One score is the log-odds of the second of two classes.
    """
    own, width = (np.arange(len(scores)), chosen), scores.shape[1]
    before, after = (special.log_softmax(for_each_class(each), axis=-1) for each in (start, scores))
    first, second = before[chosen, np.newaxis] + after, after[own][:, np.newaxis] + before
    with np.errstate(invalid="ignore"):
        # A class with a prior of 0 moves nothing.
        factors = -np.exp(np.maximum(first, second)) * special.exprel(np.nan_to_num(-np.abs(first - second)))
    factors[own] = 0
    factors[own] = -factors.sum(axis=1)
    return np.exp(before[chosen]), factors[:, -width:]


def for_each_class(scores: Floats) -> Floats:
    return scores if scores.shape[-1] > 1 else np.concatenate([np.zeros_like(scores), scores], axis=-1)


def by_source(parts: NDArray[Any], sources: Rows) -> Floats:
    """Adds up the parts of the matrix columns that come from one column of the table."""
    return np.add.reduceat(parts, np.flatnonzero(np.diff(sources, prepend=-1)), axis=1)


def _stretched(parts: Parts, function: Callable[[Floats], Floats]) -> Parts:
    start, gap = parts.base, parts.values.sum(axis=1)
    least = _CLOSE * np.where(start, np.abs(start), 1)
    gap = np.where(np.abs(gap) > least, gap, least)
    base = function(start)
    return Parts(base, parts.values * ((function(start + gap) - base) / gap)[:, np.newaxis])
