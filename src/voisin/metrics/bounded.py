"""Intervals of the scores of classes, which lie between two bounds.

The exact binomial interval is a pair of beta quantiles: the low end as if one more row had been wrong,
and the high end as if one more had been right. The same construction serves any bounded score, with the
jackknife's variance. The imagined row is what keeps an interval wide when the score is perfect, or when a
class has three rows.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import special

from voisin.metrics.outcome import Floats, Outcome
from voisin.metrics.scores import Score
from voisin.metrics.uncertainty import Spread

_MEANS_OVER_CLASSES = ("recall", "precision", "f1", "roc_auc", "average_precision")
# The jackknife finds only part of the bias of a class with a few rows. Measured on average precision.
_BIASES = 2
# Where rows vary together, their design effect is judged as if this share of a wholly wrong group had
# been seen too. Measured on the groups of benchmarks/coverage.py.
_IMAGINED_GROUP = 0.25


def bounded_interval(score: Score, outcome: Outcome, value: float, spread: Spread) -> tuple[float, float]:
    least, most = score.bounds
    if score.name == "brier":
        most = 1 if outcome.n_classes == 2 else 2
    shifts = one_more_row(score, outcome)

    def end(side: int) -> float:
        shift, variance = with_imagined_row(max(0, *side * shifts), spread)
        # The interval reaches as far as it would from the score without its bias.
        centre = value + side * (shift + _BIASES * max(0, -side * spread.bias))
        level = spread.tail(variance) if side < 0 else 1 - spread.tail(variance)
        span = most - least
        return least + span * _beta_quantile((centre - least) / span, variance / span**2, level)

    low, high = min(end(-1), value), max(end(1), value)
    # A class that the mean leaves out could score anything.
    unknown = _share_left_out(score, outcome)
    return low + unknown * (least - low), high + unknown * (most - high)


def with_imagined_row(shift: float, spread: Spread) -> tuple[float, float]:
    """How far to move a score that one more row would shift by so much, and its variance then.

    The row counts in full when the rows seen show no spread, and fades as they show more.
    """
    if not shift:
        return 0.0, spread.error**2
    # The imagined row brings those that vary with it: a whole group, if there is no spread to judge by.
    prior = _IMAGINED_GROUP * spread.unit_rows * shift**2
    rows = (spread.error**2 + spread.unit_rows * prior) / (spread.row_error**2 + prior)
    rows = min(max(rows, 1), spread.unit_rows)
    shift *= rows
    weight = shift / math.hypot(shift, spread.error)
    return weight * shift / (1 + (rows - 1) / spread.rows), spread.error**2 + weight * shift**2


def one_more_row(score: Score, outcome: Outcome) -> Floats:
    """How the score moves with one more row, right or wrong, of the scarce class or of the commonest."""
    counts = _class_counts(score, outcome)
    scarce = outcome.positive
    if scarce is None or score.name == "balanced_accuracy":
        scarce = int(np.where(counts > 0, counts, np.inf).argmin())
    common = int(np.where(np.arange(len(counts)) == scarce, -1, counts).argmax())
    pair = (scarce, common) if len(counts) > 1 else (scarce,)
    scores = [score.measure(_extended(outcome, truth, guess))[0] for truth in pair for guess in pair]
    return np.nan_to_num(np.array(scores) - score.measure(outcome)[0])


def _extended(outcome: Outcome, truth: int, guess: int) -> Outcome:
    proba = outcome.proba
    if proba is not None:
        # A right row is as sure as any. A wrong one passes for a typical row of the class it is taken for.
        rows = np.flatnonzero(outcome.truth == guess)
        rows = np.arange(len(outcome.truth)) if truth == guess or not len(rows) else rows
        sureness = proba[0, rows, guess]
        like = (
            sureness.argmax() if truth == guess else np.argpartition(sureness, len(rows) // 2)[len(rows) // 2]
        )
        proba = np.concatenate([proba, proba[:, [rows[like]]]], axis=1)
    predicted = np.append(outcome.predicted, [[guess]], axis=1)
    return replace(outcome, truth=np.append(outcome.truth, truth), predicted=predicted, proba=proba)


def _class_counts(score: Score, outcome: Outcome) -> Floats:
    classes = outcome.predicted[0] if score.name == "precision" else outcome.truth
    return np.bincount(classes.astype(np.intp), minlength=outcome.n_classes).astype(np.float64)


def _share_left_out(score: Score, outcome: Outcome) -> float:
    if score.name == "balanced_accuracy" or (outcome.positive is None and score.name in _MEANS_OVER_CLASSES):
        return float(np.mean(_class_counts(score, outcome) == 0))
    return 0.0


def _beta_quantile(mean: float, variance: float, level: float) -> float:
    if not (0 < mean < 1 and variance > 0):
        return min(max(mean + math.sqrt(variance) * special.ndtri(level), 0.0), 1.0)
    # No share of rows is less sure than that of a single one.
    size = max(mean * (1 - mean) / variance, 1)
    return float(special.betaincinv(mean * size, (1 - mean) * size, level))
