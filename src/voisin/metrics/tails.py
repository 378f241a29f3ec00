"""Intervals of the losses, which have no upper bound: RMSE, MSE, MAE, the log loss, and 1 - R².

A mean loss is mostly made of its few largest terms. Rows that lack them show both a low loss and a low
spread, so their own standard error flatters twice. The high end therefore takes its spread from all the
errors known, and adds to it by the weight of their tail. Both ends are found on a logarithmic scale.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from voisin.metrics.bounded import with_imagined_row
from voisin.metrics.outcome import Floats, Outcome
from voisin.metrics.ranking import surprise
from voisin.metrics.scores import Score
from voisin.metrics.uncertainty import Spread

# The next three were fitted on normal, Laplace, Student and lognormal errors and on those of CPS1988's
# wages, with 20 to 2,000 rows. A tail index is lowered by this many of its standard errors.
_INDEX_DOUBT = 0.75
# A tail is heavy from this index, just above the 1/2 at which the variance of a loss becomes infinite.
_HEAVY_INDEX = 0.6
# Each unit of index beyond it adds this many variances, times the scored rows' share of those known.
_UNSEEN_VARIANCE = 40
# From this index, the tail has no finite mean. An MAE keeps its interval until the logarithm of its high
# end also reaches this far, since a target that is mostly zero has a large index and a short tail.
_ENDLESS_INDEX, _ENDLESS_REACH = 1.0, 1.0
# A heavy tail that gives the mean loss this relative variance puts the high end 20 times above it, which
# bounds nothing of use.
_IDLE_VARIANCE = 2.25
# With so few degrees of freedom, the rows of a group are taken as all alike, whatever they show. The doubt
# fades with the square of their number. Measured on the groups of benchmarks/coverage.py.
_FEW_DEGREES = 3.5
# An unseen error adds to the variance as well as to the MSE, so it moves 1 - R² by R² times as much as the
# MSE. The true R² may be far from a measured 0, hence a floor.
_LEAST_R2 = 0.3
# Keeps an exponential finite.
_FARTHEST = 100


def error_interval(
    score: Score, outcome: Outcome, value: float, spread: Spread, other_errors: Floats | None
) -> tuple[float, float] | None:
    """For predicted numbers. None if the tail allows no bound."""
    power = 1 if score.name == "mae" else 2
    own = np.abs(outcome.truth - outcome.predicted[0])
    known = own if other_errors is None else np.concatenate([own, other_errors])
    index = power * _tail_index(known)
    own_variance = _relative_variance(own, power)
    variance = max(own_variance, _relative_variance(known, power))
    variance *= 1 + _UNSEEN_VARIANCE * max(0, index - _HEAVY_INDEX) * len(own) / len(known)
    unseen = _unseen(variance, own_variance, spread)

    if score.name == "r2":
        # What the model leaves unexplained could be more, or less.
        unseen *= min(1, max(abs(value), _LEAST_R2)) ** 2
        down, up = _reaches((spread.error / (1 - value)) ** 2 + unseen, 0, spread)
    else:
        root = 2 if score.name == "rmse" else 1
        down, up = _reaches((root * spread.error / value) ** 2, unseen, spread)
    endless = index > _ENDLESS_INDEX and (power == 2 or up > _ENDLESS_REACH)
    if endless or (index > _HEAVY_INDEX and variance / len(own) > _IDLE_VARIANCE):
        return None
    if score.name == "r2":
        return 1 - (1 - value) * math.exp(up), 1 - (1 - value) * math.exp(-down)
    return value * math.exp(-down / root), value * math.exp(up / root)


def log_loss_interval(
    outcome: Outcome, value: float, spread: Spread, other_errors: Floats | None
) -> tuple[float, float]:
    """One row's log loss has a ceiling, so an imagined wrong row stands for the tail."""
    assert outcome.proba is not None
    proba, rows = outcome.proba[0], len(outcome.truth)
    own = surprise(proba[np.arange(rows), outcome.truth])
    known = own if other_errors is None else np.concatenate([own, surprise(1 - other_errors)])
    unseen = _unseen(_relative_variance(known, 1), _relative_variance(own, 1), spread)
    down, up = _reaches((spread.error / value) ** 2, unseen, spread) if value else (0, 0)
    # The loss of a row whose least likely class comes true. The surest rows weigh most.
    wrong = math.sqrt(np.mean(surprise(proba.min(axis=1)) ** 2))
    shift, variance = with_imagined_row(wrong / (rows + 1), spread)
    mean = value + shift
    high = special.gammaincinv(mean**2 / variance, 1 - spread.tail(variance)) * variance / mean
    # Nothing is worse than giving the truth no chance on every row.
    return value * math.exp(-down), min(max(value * math.exp(up), float(high)), float(surprise(np.zeros(()))))


def _unseen(variance: float, own_variance: float, spread: Spread) -> float:
    """What to add to the relative variance of a mean, if that of its terms is larger than they show."""
    effect = spread.design_effect
    # Groups whose errors happen to be small also look less alike than they are.
    feared = effect * max(1, spread.unit_rows / effect) ** min(1, (_FEW_DEGREES / (spread.blocks - 1)) ** 2)
    return max(0, variance * feared - own_variance * effect) / spread.rows


def _reaches(seen: float, unseen: float, spread: Spread) -> tuple[float, float]:
    """How far the logarithm of a loss may be too high and too low, from its variances."""
    down, up = (min(spread.reach * math.sqrt(variance), _FARTHEST) for variance in (seen, seen + unseen))
    return down, up


def _relative_variance(errors: Floats, power: int) -> float:
    """Of the errors to this power, over the square of their mean."""
    if not errors.any():
        return 0.0
    losses = (errors / errors.max()) ** power
    return float(losses.var() / losses.mean() ** 2)


def _tail_index(errors: Floats) -> float:
    """Hill's estimate, the mean logarithm of the largest errors over the next one, less its doubt.

    Normal errors give about 0.25, and errors with no finite variance 0.5 or more.
    """
    errors = errors[errors > 0]
    count = int(min(len(errors) / 4, 3 * math.sqrt(len(errors))))
    if not count:
        return 0.0
    logs = np.log(np.partition(errors, -count - 1)[-count - 1 :])
    return float((logs[1:] - logs[0]).mean() * (1 - _INDEX_DOUBT / math.sqrt(count)))
