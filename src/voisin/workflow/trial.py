"""A fitted model's meeting with rows that it did not learn from, and the figures that come of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.learner import Rows, Sample
from voisin.metrics.estimate import Estimate, estimate
from voisin.metrics.outcome import Outcome
from voisin.metrics.rates import Floats
from voisin.metrics.scores import Score

# One trial is clearly worse than another when its rows lose this much more, by so many standard errors.
_WORSE_RATIO, _WORSE_ERRORS = 1.25, 3
# Groups multiply a variance by at most their mean size, counted by row. Below this, they are ignored.
_NEGLIGIBLE_GROUPING = 1.05


@dataclass(frozen=True, eq=False)
class Trial:
    sample: Sample
    # One candidate each: the model, with its class shares, and the trivial baseline.
    outcome: Outcome
    trivial: Outcome
    row_numbers: Rows
    # By row, when some of them share a group.
    groups: Rows | None = None
    # By row, when the study is in time order: the rank of its time.
    times: Rows | None = None
    # The misses of validation (see Calibration), which may show a tail that the test lacks.
    other_errors: Floats | None = None

    @property
    def independent(self) -> bool:
        """Whether caret's exact interval and tests hold. A few pairs among many rows hardly affect them."""
        if self.groups is None:
            return self.times is None
        sizes = np.unique(self.groups, return_counts=True)[1]
        return bool(np.square(sizes).sum() < _NEGLIGIBLE_GROUPING * len(self.groups))

    def estimate(self, score: Score, rows: Rows | None = None) -> Estimate:
        """The score of these test rows, or of all, with its 95% interval."""
        outcome, groups, times = self.outcome, self.groups, self.times
        if rows is not None:
            outcome = outcome.take(rows)
            groups, times = (None if keys is None else keys[rows] for keys in (groups, times))
        return estimate(score, outcome, groups, times=times, other_errors=self.other_errors)

    def clearly_worse(self, other: Trial, score: Score) -> bool:
        """By the score, and by the losses of single rows, whose spread is known whatever the score."""
        ours, theirs = self._losses(), other._losses()
        unit = max(ours.max(), theirs.max()) or 1
        error = unit * np.sqrt((ours / unit).var() / len(ours) + (theirs / unit).var() / len(theirs))
        limit = max(theirs.mean() * _WORSE_RATIO, theirs.mean() + _WORSE_ERRORS * error)
        gain = score.sign * (score.measure(self.outcome)[0] - score.measure(other.outcome)[0])
        return bool(gain < 0 and ours.mean() > limit)

    def costs(self, false_alert: float, miss: float) -> Costs:
        actual, alerts = (y == self.outcome.positive for y in (self.outcome.truth, self.outcome.predicted[0]))
        return Costs(
            *(
                float(false_alert * np.sum(raised & ~actual) + miss * np.sum(actual & ~raised))
                for raised in (alerts, np.True_, np.False_)
            )
        )

    def _losses(self) -> Floats:
        truth, shares = self.outcome.truth, self.outcome.shares
        if shares is None:
            return np.asarray(np.abs(self.outcome.predicted[0] - truth))
        return np.square(1 - shares[0, np.arange(len(truth)), truth])


@dataclass(frozen=True)
class Costs:
    """What the mistakes on the test rows cost in all: the model's, and those of the two fixed policies."""

    model: float
    alerting_everyone: float
    alerting_no_one: float


@dataclass(frozen=True)
class Novel:
    """The score on the test rows that have no copy among the training rows."""

    rows: int
    estimate: Estimate


@dataclass(frozen=True)
class Latest:
    """The score of the chosen settings on the latest rows, when fitted on the earlier ones."""

    # The column that orders the rows. None for the order of the file.
    column: str | None
    rows: int
    estimate: Estimate
    baseline: float | None
    # Whether it is clearly worse than the score of the random test.
    worse: bool

    def to_dict(self) -> dict[str, Any]:
        own = {"column": self.column, "n": self.rows, "baseline": self.baseline, "worse": self.worse}
        return own | self.estimate.to_dict()
