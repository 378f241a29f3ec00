"""Ranks the best candidate of each family, beside the trivial baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.metrics.rates import Floats, defined_mean, or_none
from voisin.metrics.uncertainty import deviation, student_margin
from voisin.selection.candidates import Candidate
from voisin.selection.design import Design
from voisin.selection.scores import Rule, Scores

_ROUNDING = 1e-12
# The correction of ten folds. With one score, the jackknife sees neither the luck of the candidates that
# won nor that of the training rows: alone, it covered 73% on 20 validation rows, and 95% with this.
_ONE_SCORE_INFLATION = 1 + 10 / 9


@dataclass(frozen=True)
class Standing:
    # None for the baseline.
    candidate: Candidate | None
    mean: float | None
    # This score minus the leader's, with its 95% interval. None for the leader itself.
    difference: float | None = None
    interval: tuple[float, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.candidate.family if self.candidate else "baseline",
            "params": dict(self.candidate.params) if self.candidate else {},
            "mean": self.mean,
            "difference": self.difference,
            "interval": self.interval,
        }


def finalists(scores: Scores, rule: Rule) -> list[int]:
    members: dict[str, list[int]] = {}
    for position, candidate in enumerate(scores.candidates):
        members.setdefault(candidate.family, []).append(position)
    return [scores.choose(rule, among) for among in members.values()]


def compare(
    scores: Scores, entrants: list[int], leader: int, baseline: Floats, design: Design
) -> list[Standing]:
    """Best first. The baseline is ranked too, but cannot be the leader."""
    means = scores.mean()

    def against_leader(candidate: Candidate | None, mean: float, replicates: Floats) -> Standing:
        gaps = replicates - scores.replicates[leader]
        count = int(np.count_nonzero(~np.isnan(gaps)))
        gap = or_none(mean - means[leader])
        if gap is None or count < 2:
            return Standing(candidate, or_none(mean), gap)
        margin = student_margin(deviation(gaps) * np.sqrt(_inflation(scores, design, count) / count), count)
        # Splits that all give the same gap do not show that other rows would.
        varies = margin > _ROUNDING * max(abs(mean), abs(gap))
        return Standing(candidate, float(mean), gap, (gap - margin, gap + margin) if varies else None)

    standings = [Standing(scores.candidates[leader], or_none(means[leader]))]
    standings += [
        against_leader(scores.candidates[i], means[i], scores.replicates[i]) for i in entrants if i != leader
    ]
    standings.append(against_leader(None, float(defined_mean(baseline)), baseline))
    sign = scores.metrics[0].sign
    return sorted(standings, key=lambda entry: np.inf if entry.mean is None else -sign * entry.mean)


def _inflation(scores: Scores, design: Design, splits: int) -> float:
    """Nadeau and Bengio's correction: splits that share training rows vary less than new data would."""
    if scores.values.shape[1] == 1:
        return _ONE_SCORE_INFLATION
    return 1 + splits * design.validation_rows / design.fewest_training_rows
