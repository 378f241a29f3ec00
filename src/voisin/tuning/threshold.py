"""The probability from which the positive class is predicted, tuned on validation predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.metrics.outcome import Floats, Outcome, or_none
from voisin.metrics.scores import Ranking, Score


@dataclass(frozen=True, eq=False)
class Threshold:
    value: float
    # What it was tuned for: a score, or the costs of a false alert and of a miss. Neither if it was given.
    score: Score | None = None
    costs: tuple[float, float] | None = None
    # On the validation predictions: each threshold tried, and its score or its mean cost for a row.
    tried: Floats | None = None
    figures: Floats | None = None

    def to_dict(self) -> dict[str, Any]:
        goal = self.score.name if self.score else "cost" if self.costs else None
        figure = None
        if self.tried is not None and self.figures is not None:
            figure = or_none(self.figures[self.tried == self.value][0])
        return {"value": self.value, "tuned_for": goal, "costs": self.costs, "validation": figure}


def tune_threshold(outcome: Outcome, goal: Score | tuple[float, float]) -> Threshold:
    assert outcome.proba is not None
    ranking = Ranking.of(outcome.truth == outcome.positive, outcome.proba[0, :, outcome.positive])
    # Midway between two probabilities that occurred, so that rounding cannot move a row across.
    below = np.append(ranking.thresholds[1:], -ranking.thresholds[-1])
    midway = (ranking.thresholds + below) / 2
    # The winner of a tied vote is one rounding step ahead, which leaves no room between.
    tried = np.where(midway > below, midway, ranking.thresholds)
    if isinstance(goal, Score):
        assert goal.from_margins is not None
        figures = goal.from_margins(ranking.margins(), 1)
        best = np.nan_to_num(figures, nan=-np.inf).argmax()
        return Threshold(float(tried[best]), score=goal, tried=tried, figures=figures)
    # Raising no alert at all may be the cheapest course.
    tried = np.append(np.nextafter(1.0, 2.0), tried)
    alerts, hits = np.append(0, ranking.alerts), np.append(0, ranking.hits)
    figures = (goal[0] * (alerts - hits) + goal[1] * (hits[-1] - hits)) / alerts[-1]
    return Threshold(float(tried[figures.argmin()]), costs=goal, tried=tried, figures=figures)
