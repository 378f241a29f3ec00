"""A score of held-out rows, with its 95% interval."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Message, msg
from voisin.metrics.bounded import bounded_interval, one_more_row, with_imagined_row
from voisin.metrics.dependence import Clusters, clusters
from voisin.metrics.outcome import Floats, Outcome, or_none
from voisin.metrics.scores import MEDIAN_ERROR, SCORES, Score
from voisin.metrics.tails import error_interval, log_loss_interval
from voisin.metrics.uncertainty import MOST_BLOCKS, Spread, binomial_interval

# An interval tells little once it spans this share of a score's range, or this ratio for a loss.
_WIDE_SHARE, _WIDE_RATIO = 0.25, 3
# With fewer rows of a class, a block scored alone is biased, or lacks the class.
_CLASS_ROWS_IN_A_BLOCK = 25
_ROUNDING = 1e-9
# A model whose errors drift can still be seen to win, if it does so in each of this many stretches of time.
_FEWEST_STRETCHES = 5
# For each score that large errors can leave without an interval, one that they sway less.
_STURDIER = {
    "rmse": SCORES["mae"],
    "mse": SCORES["mae"],
    "r2": SCORES["mae"],
    "mae": MEDIAN_ERROR,
}


@dataclass(frozen=True, repr=False)
class Estimate:
    score: Score
    value: float | None
    interval: tuple[float, float] | None
    # Whether the interval is missing because errors larger than any seen could weigh on the score.
    heavy_tail: bool = False

    @property
    def vague(self) -> bool:
        """Whether the rows are too few for the score to tell much."""
        if self.interval is None:
            return not self.heavy_tail and self.value != self.score.best
        low, high = self.interval
        if self.score.task == "classification":
            return high - low > _WIDE_SHARE * (self.score.bounds[1] - self.score.bounds[0])
        if self.score.name == "r2":
            low, high = 1 - high, 1 - low
        return high > low * _WIDE_RATIO ** (2 if self.score.name in ("mse", "r2") else 1) > 0

    def __repr__(self) -> str:
        return f"Estimate({self.text})"

    @property
    def text(self) -> Message:
        text = msg("{name}: {value}", name=self.score.title, value=self.score.show(self.value))
        if self.interval is None:
            return text
        low, high = map(self.score.show, self.interval)
        return msg("{score} (95% interval: {low} to {high})", score=text, low=low, high=high)

    def to_dict(self) -> dict[str, Any]:
        return {"score": self.score.name, "value": self.value, "interval": self.interval}


def leading(headline: Estimate, of_score: Callable[[Score], Estimate]) -> Estimate:
    """The headline or, when a heavy tail denies it an interval, the nearest score that has one."""
    lead = headline
    while lead.heavy_tail:
        lead = of_score(_STURDIER[lead.score.name])
    return headline if lead.interval is None else lead


def estimate(
    score: Score,
    outcome: Outcome,
    groups: NDArray[Any] | None = None,
    *,
    times: NDArray[Any] | None = None,
    other_errors: Floats | None = None,
) -> Estimate:
    """Score the outcome's one candidate.

    Rows are independent, unless ``groups`` gives the group of each, or ``times`` its place in time.
    ``other_errors`` are a like model's misses on other rows, which tell of the tail: absolute errors or,
    for classes, 1 less the probability of the truth.
    """
    value = or_none(score.measure(outcome)[0])
    if value is None:
        return Estimate(score, None, None)
    exact = _exact_interval(score, outcome)
    if exact is not None and groups is None and times is None:
        return Estimate(score, value, exact)
    units = clusters(outcome, groups, times, MOST_BLOCKS)
    outcome = _needed(score, outcome)
    if score is MEDIAN_ERROR:
        return Estimate(score, value, _median_interval(outcome, units))
    spread = Spread.of(lambda rows: score.measure(outcome.take(rows)), units, _separable(score, outcome))
    if spread is None:
        return Estimate(score, value, None)
    if score.task == "regression":
        return _of_errors(score, outcome, value, spread, other_errors)
    if score.name == "log_loss":
        return Estimate(score, value, log_loss_interval(outcome, value, spread, other_errors))
    # The first alerts of fewer rows are worse, which the jackknife would take for a bias.
    low, high = bounded_interval(score, outcome, value, replace(spread, bias=0) if score.alerts else spread)
    if exact is not None:
        low, high = min(low, exact[0]), max(high, exact[1])
    return Estimate(score, value, (low, high) if high > low else None)


def _of_errors(
    score: Score, outcome: Outcome, value: float, spread: Spread, other_errors: Floats | None
) -> Estimate:
    if value == score.best:
        # Rows with no error give no measure of how large one could be.
        return Estimate(score, value, None)
    interval = error_interval(score, outcome, value, spread, other_errors)
    if interval is None:
        return Estimate(score, value, None, heavy_tail=True)
    # With errors all alike, the interval would claim certainty.
    sure = interval[1] - interval[0] <= _ROUNDING * abs(value - score.best)
    return Estimate(score, value, None if sure or not np.isfinite(interval).all() else interval)


def _needed(score: Score, outcome: Outcome) -> Outcome:
    """Without the probabilities that the score does not read, which every block would copy."""
    return outcome if score.needs_proba else replace(outcome, proba=None)


def _separable(score: Score, outcome: Outcome) -> bool:
    if not outcome.n_classes or score.name in ("accuracy", "brier", "log_loss"):
        return True
    scarcest = np.bincount(outcome.truth.astype(np.intp), minlength=outcome.n_classes).min()
    return not score.alerts and bool(scarcest >= MOST_BLOCKS * _CLASS_ROWS_IN_A_BLOCK)


def _median_interval(outcome: Outcome, units: Clusters) -> tuple[float, float] | None:
    """The quantiles between which the share of smaller errors could be a half (Woodruff's interval)."""
    errors = np.abs(outcome.truth - outcome.predicted[0])
    small = errors <= np.median(errors)
    spread = Spread.of(lambda rows: small[rows].mean(keepdims=True), units, True)
    if spread is None:
        return None
    # Ties at the median would hide the spread that any half of the rows has.
    margin = spread.reach * max(spread.error, 0.5 / math.sqrt(len(errors)))
    if margin >= 0.5:
        return None
    low, high = np.quantile(errors, [0.5 - margin, 0.5 + margin])
    return float(low), float(high)


def _exact_interval(score: Score, outcome: Outcome) -> tuple[float, float] | None:
    """The binomial interval, for a score that is a plain share of some rows."""
    trials: Any = None
    if score.name == "accuracy":
        trials = len(outcome.truth)
    elif outcome.positive is not None and score.alerts:
        trials = score.alerts
    elif outcome.positive is not None:
        actual = outcome.truth == outcome.positive
        alerts = outcome.predicted[0] == outcome.positive
        among = {"recall": actual, "specificity": ~actual, "precision": alerts}.get(score.name)
        trials = None if among is None else among.sum()
    if trials is None:
        return None
    return binomial_interval(round(float(score.measure(outcome)[0]) * int(trials)), int(trials))


def beats(
    score: Score,
    outcome: Outcome,
    rival: Outcome,
    groups: NDArray[Any] | None = None,
    *,
    times: NDArray[Any] | None = None,
) -> bool:
    """Whether the 95% interval of the difference, on the same rows, lies wholly on the better side."""

    def advantage(rows: NDArray[np.intp]) -> Floats:
        theirs = score.measure(rival.take(rows))
        # A constant prediction has no correlation, and no precision if it never raises an alert.
        return score.sign * (score.measure(outcome.take(rows)) - np.nan_to_num(theirs))

    units = clusters(outcome, groups, times, MOST_BLOCKS, _FEWEST_STRETCHES)
    outcome, rival = _needed(score, outcome), _needed(score, rival)
    spread = Spread.of(advantage, units, _separable(score, outcome))
    if spread is None:
        return False
    lead, error = advantage(np.arange(len(outcome.truth)))[0] - max(spread.bias, 0), spread.error
    if score.task == "classification" and score.name != "log_loss":
        worst = max(0, *-score.sign * one_more_row(score, outcome))
        shift, variance = with_imagined_row(float(worst), spread)
        lead, error = lead - shift, math.sqrt(variance)
    return bool(lead > spread.reach * error)
