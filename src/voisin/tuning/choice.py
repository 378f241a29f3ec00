"""Validation scores, and what they choose: a candidate, a family and a decision threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.errors import VoisinError, suggest
from voisin.learners.learner import Rows
from voisin.locale import msg
from voisin.metrics.outcome import Floats, Outcome, defined_mean, or_none
from voisin.metrics.scores import Ranking, Score
from voisin.metrics.uncertainty import deviation, pseudo_values, standard_error, student_margin
from voisin.tuning.splits import Design
from voisin.tuning.tuner import Candidate

# Figures that differ by less than this share differ only by rounding.
_ROUNDING = 1e-12
# The correction of ten folds. With one score, the jackknife sees neither the luck of the candidates that
# won nor that of the training rows: alone, it covered 73% on 20 validation rows, and 95% with this.
_ONE_SCORE_INFLATION = 1 + 10 / 9


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Sequence[dict[str, Any]]):
    """A list of records, one for each candidate: ``pandas.DataFrame(list(study.scores))`` is its table.

    Methods take a metric's name, and default to the first metric, which is the one that chooses.
    """

    candidates: tuple[Candidate, ...]
    metrics: tuple[Score, ...]
    # (candidates, splits, metrics). NaN is undefined. Pooled splits count as one.
    values: Floats
    # (candidates, any): the first metric on each split or, with only one, its jackknife pseudo-values.
    replicates: Floats

    @classmethod
    def pooled(
        cls, candidates: Sequence[Candidate], metrics: tuple[Score, ...], outcome: Outcome, units: Rows
    ) -> Scores:
        """One score for each candidate, on all its predictions. Rows of one unit are not independent."""
        values = measure_all(metrics, outcome)[:, np.newaxis]
        replicates = pseudo_values(lambda some: metrics[0].measure(outcome.take(some)), units)
        return cls(tuple(candidates), metrics, values, replicates)

    @classmethod
    def alone(
        cls, candidate: Candidate, metrics: tuple[Score, ...], outcome: Outcome | None = None
    ) -> Scores:
        """For a candidate with no rival, which needs no replicates. It may have met no validation row."""
        values = np.zeros((0, len(metrics))) if outcome is None else measure_all(metrics, outcome)
        return cls((candidate,), metrics, values[np.newaxis], np.zeros((1, 0)))

    @classmethod
    def join(cls, parts: Sequence[Scores]) -> Scores:
        candidates = tuple(candidate for part in parts for candidate in part.candidates)
        values = np.concatenate([part.values for part in parts])
        return cls(candidates, parts[0].metrics, values, np.concatenate([part.replicates for part in parts]))

    def take(self, members: list[int]) -> Scores:
        candidates = tuple(self.candidates[i] for i in members)
        return Scores(candidates, self.metrics, self.values[members], self.replicates[members])

    def values_of(self, name: str) -> list[Any]:
        """The distinct values that a parameter took."""
        values = [one.params[name] for one in self.candidates if name in one.params]
        return list({repr(value): value for value in values}.values())

    def by_split(self, metric: str | None = None) -> Floats:
        names = [known.name for known in self.metrics]
        if metric is not None and metric not in names:
            raise VoisinError(
                msg('The study did not measure "{name}". {hint}', name=metric, hint=suggest(metric, names))
            )
        return self.values[:, :, 0 if metric is None else names.index(metric)]

    def mean(self, metric: str | None = None) -> Floats:
        return defined_mean(self.by_split(metric))

    def sd(self, metric: str | None = None) -> Floats:
        """The spread over the splits."""
        return deviation(self.by_split(metric))

    def se(self) -> Floats:
        """The standard error of each mean, taking the splits as independent, as caret does."""
        return standard_error(self.replicates)

    def wins(self) -> Floats:
        """In how many splits each candidate was best. Equal winners share a split."""
        merit = np.nan_to_num(self.by_split() * self.metrics[0].sign, nan=-np.inf)
        best = np.isclose(merit, merit.max(axis=0), rtol=_ROUNDING, atol=0) & (merit > -np.inf)
        return (best / np.maximum(1, best.sum(axis=0))).sum(axis=1)

    def among_best(self, count: int | None = None) -> Rows:
        """How many of the best scores, over all candidates and splits, each candidate has.

        ``count`` is the number of splits by default. Equal scores are taken in the order of the splits.
        """
        loss = -self.metrics[0].sign * self.by_split().T
        best = np.argsort(loss, axis=None, kind="stable")[: count or len(loss)]
        return np.bincount(best % len(self.candidates), minlength=len(self.candidates))

    def choose(self, rule: str = "best", among: Sequence[int] | None = None) -> int:
        """The simplest candidate with the best mean or, under "one-se", within one standard error of it."""
        members = np.arange(len(self)) if among is None else np.asarray(among)
        defined = ~np.isnan(self.by_split()).all(axis=0)
        if not defined.any():
            raise VoisinError(
                msg(
                    "The score ({score}) is undefined on every validation split. "
                    "Use fewer folds, or another --score.",
                    score=self.metrics[0].title,
                )
            )
        # Where others have a precision or a correlation, one that raises no alert counts as 0.
        merit = np.nan_to_num(self.by_split()[members][:, defined]).mean(axis=1) * self.metrics[0].sign
        leader = self.candidates[members[merit.argmax()]]
        slack = abs(merit.max()) * _ROUNDING
        if rule == "one-se":
            slack += np.nan_to_num(self.se()[members[merit.argmax()]])
        rivals = [
            i for i in members[merit >= merit.max() - slack] if self.candidates[i].family == leader.family
        ]
        merits = dict(zip(members, merit, strict=True))
        return int(min(rivals, key=lambda i: (self.candidates[i].learner.complexity(), -merits[i])))

    def __len__(self) -> int:
        return len(self.candidates)

    def __getitem__(self, position: Any) -> Any:
        return list(self)[position]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns: dict[str, Floats] = {}
        for metric in self.metrics:
            columns |= {metric.name: self.mean(metric.name), f"{metric.name}_sd": self.sd(metric.name)}
        columns["wins"] = self.wins()
        rows = np.transpose(list(columns.values())).tolist()
        for candidate, row in zip(self.candidates, rows, strict=True):
            figures = dict(zip(columns, map(or_none, row), strict=True))
            yield {"model": candidate.family, **candidate.params, **figures, "splits": self.values.shape[1]}

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))


@dataclass(frozen=True)
class Standing:
    # None for the baseline.
    candidate: Candidate | None
    mean: float | None
    # This score minus the leader's, with its 95% interval. None for the leader itself.
    difference: float | None = None
    interval: tuple[float, float] | None = None
    # The candidate's mean for each score of the study that ranks the rows, such as the ROC AUC.
    ranking: tuple[tuple[Score, float | None], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.candidate.family if self.candidate else "baseline",
            "params": dict(self.candidate.params) if self.candidate else {},
            "mean": self.mean,
            "difference": self.difference,
            "interval": self.interval,
            **{score.name: mean for score, mean in self.ranking},
        }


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


def measure_all(metrics: Sequence[Score], outcome: Outcome) -> Floats:
    """(candidates, metrics)."""
    return np.array([metric.measure(outcome) for metric in metrics]).T


def finalists(scores: Scores, rule: str) -> list[int]:
    members: dict[str, list[int]] = {}
    for position, candidate in enumerate(scores.candidates):
        members.setdefault(candidate.family, []).append(position)
    return [scores.choose(rule, among) for among in members.values()]


def compare(
    scores: Scores, rivals: list[int], leader: int, baseline: Floats, design: Design
) -> list[Standing]:
    """Best first. The baseline is ranked too, but cannot be the leader."""
    means, sign = scores.mean(), scores.metrics[0].sign
    ranking = [score for score in scores.metrics if score.needs_proba and score.higher_is_better]

    def against_leader(mean: float, replicates: Floats) -> tuple[float | None, tuple[float, float] | None]:
        gaps, gap = replicates - scores.replicates[leader], or_none(mean - means[leader])
        if gap is None or (count := int(np.count_nonzero(~np.isnan(gaps)))) < 2:
            return gap, None
        # Nadeau and Bengio's correction: splits that share training rows vary less than new data would.
        inflation = 1 + count * design.validation_rows / design.fewest_training_rows
        inflation = _ONE_SCORE_INFLATION if scores.values.shape[1] == 1 else inflation
        margin = student_margin(deviation(gaps) * np.sqrt(inflation / count), count)
        # Splits that all give the same gap do not show that other rows would.
        return gap, (gap - margin, gap + margin) if margin > _ROUNDING * max(abs(mean), abs(gap)) else None

    standings, trivial = [], float(defined_mean(baseline))
    for i in sorted(rivals, key=lambda i: i != leader):
        gap, interval = (None, None) if i == leader else against_leader(means[i], scores.replicates[i])
        figures = tuple((score, or_none(scores.mean(score.name)[i])) for score in ranking)
        standings.append(Standing(scores.candidates[i], or_none(means[i]), gap, interval, figures))
    standings.append(Standing(None, or_none(trivial), *against_leader(trivial, baseline)))
    return sorted(standings, key=lambda entry: np.inf if entry.mean is None else -sign * entry.mean)


def tune_threshold(outcome: Outcome, goal: Score | tuple[float, float]) -> Threshold:
    assert outcome.proba is not None
    ranking = Ranking.of(
        outcome.truth == outcome.positive, outcome.proba[0, :, outcome.positive], outcome.weights
    )
    # Midway between two probabilities that occurred, so that rounding cannot move a row across.
    below = np.append(ranking.thresholds[1:], -ranking.thresholds[-1])
    midway = (ranking.thresholds + below) / 2
    # The winner of a tied vote is one rounding step ahead, which leaves no room between.
    tried = np.where(midway > below, midway, ranking.thresholds)
    if isinstance(goal, Score):
        assert goal.from_margins is not None
        figures = goal.from_margins(ranking.margins(), 1)
        best = np.nan_to_num(goal.sign * figures, nan=-np.inf).argmax()
        return Threshold(float(tried[best]), score=goal, tried=tried, figures=figures)
    # Raising no alert at all may be the cheapest course.
    tried = np.append(np.nextafter(1.0, 2.0), tried)
    alerts, hits = np.append(0, ranking.alerts), np.append(0, ranking.hits)
    figures = (goal[0] * (alerts - hits) + goal[1] * (hits[-1] - hits)) / alerts[-1]
    return Threshold(float(tried[figures.argmin()]), costs=goal, tried=tried, figures=figures)
