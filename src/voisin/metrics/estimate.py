"""A score of held-out rows, with its 95% interval."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Message, msg
from voisin.metrics.outcome import Outcome
from voisin.metrics.rates import Floats, defined_mean, or_none
from voisin.metrics.scores import MEDIAN_ERROR, SCORES, Score
from voisin.metrics.uncertainty import binomial_interval, pseudo_values, standard_error, student_margin

# An interval tells little once it spans this share of a score's range, or this ratio for a loss.
_WIDE_SHARE, _WIDE_RATIO = 0.25, 3
# For each score that large errors can leave without an interval, one that they sway less.
_STURDIER = {
    "rmse": SCORES["mae"],
    "mse": SCORES["mae"],
    "r2": SCORES["mae"],
    "mae": MEDIAN_ERROR,
    "log_loss": SCORES["brier"],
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
        least, most = self.score.bounds
        if self.interval is None:
            return not self.heavy_tail and self.value != (most if self.score.higher_is_better else least)
        low, high = self.interval
        if self.score.task == "classification":
            return high - low > _WIDE_SHARE * (most - least)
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
    ``other_errors`` are the sizes of a like model's errors on other rows, and tell of the tail.
    """
    value = or_none(score.measure(outcome)[0])
    if value is None:
        return Estimate(score, None, None)
    exact = _exact_interval(score, outcome)
    if exact is not None and groups is None:
        return Estimate(score, value, exact)
    replicates = pseudo_values(lambda rows: score.measure(outcome.take(rows)), _units(outcome, groups))[0]
    margin = student_margin(float(standard_error(replicates)), len(replicates))
    if np.isnan(margin):
        return Estimate(score, value, None)
    low, high = max(value - margin, score.bounds[0]), min(value + margin, score.bounds[1])
    if score.bounds == (0, np.inf) and value > 0:
        # A few large errors skew a loss to the right, and its logarithm much less.
        factor = math.exp(min(margin / value, 100))
        low, high = value / factor, value * factor
    if exact is not None:
        low, high = min(low, exact[0]), max(high, exact[1])
    # With no spread between the rows, the jackknife would claim certainty.
    return Estimate(score, value, (low, high) if high - low > 1e-9 * abs(value) else None)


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

    replicates = pseudo_values(advantage, _units(outcome, groups))[0]
    margin = student_margin(float(standard_error(replicates)), len(replicates))
    return bool(defined_mean(replicates) > margin)


def _units(outcome: Outcome, groups: NDArray[Any] | None) -> NDArray[np.intp]:
    return np.arange(len(outcome.truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
