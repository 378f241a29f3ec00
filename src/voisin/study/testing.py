"""The test: a fitted model meets rows that it did not learn from, once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.learners.learner import Rows, Sample, Split
from voisin.metrics.confusion import Confusion
from voisin.metrics.intervals import Estimate, estimate, leading
from voisin.metrics.outcome import Floats, Outcome, of_rows, or_none
from voisin.metrics.scores import SCORES, Errors, Score
from voisin.model.model import Model
from voisin.recipe.inputs import Inputs
from voisin.study.problem import Problem
from voisin.study.selection import refit
from voisin.tuning.choice import Threshold
from voisin.tuning.tuner import Candidate
from voisin.tuning.validation import trivial_predictions

# One trial is clearly worse than another when its rows lose this much more, by so many standard errors.
_WORSE_RATIO, _WORSE_ERRORS = 1.25, 3
# Groups multiply a variance by at most their mean size, counted by row. Below this, they are ignored.
_NEGLIGIBLE_GROUPING = 1.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Performance:
    """The figures of the test. All are None when no row was set aside."""

    trial: HeldOut | None = None
    test: Confusion | Errors | None = None
    # The score that chose the model, with its 95% interval.
    headline: Estimate | None = None
    # What the conclusion opens with: the headline or, if large errors deny it an interval, another score.
    lead: Estimate | None = None
    # The score of the constant prediction that does best on the training rows.
    baseline: float | None = None
    # Under --costs.
    costs: TestCosts | None = None
    # How many test rows are copies of training rows and, if only some are, the score of the others.
    repeats: int = 0
    novel: Novel | None = None


def run_test(
    model: Model, problem: Problem, score: Score, threshold: Threshold | None, misses: Floats | None
) -> Performance:
    design = problem.design
    if not len(design.test):
        return Performance()
    trial = HeldOut.of(model, problem, Split(design.train, design.test), score, misses)
    headline, copies = trial.estimate(score), problem.copies
    new = np.arange(len(design.test))
    if copies is not None:
        new = new[~np.isin(copies[design.test], copies[design.train])]
    return Performance(
        trial=trial,
        test=_statistics(trial, model),
        headline=headline,
        lead=leading(headline, trial.estimate),
        baseline=trial.baseline(score),
        costs=trial.costs(*threshold.costs) if threshold and threshold.costs else None,
        repeats=len(design.test) - len(new),
        novel=Novel(len(new), trial.estimate(score, new)) if 0 < len(new) < len(design.test) else None,
    )


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out rows, as they were read and as they were prepared, with what was predicted for them."""

    # The model that predicted them, which --refit leaves here.
    model: Model
    inputs: Inputs
    sample: Sample
    # One candidate each: the model, with its class shares, and the trivial baseline.
    outcome: Outcome
    trivial: Outcome
    # By row, when some of them share a group.
    groups: Rows | None = None
    # By row, when the study is in time order: the rank of its time.
    times: Rows | None = None
    # The absolute errors of validation, or 1 less the truth's probability. They may show a tail.
    other_errors: Floats | None = None

    @classmethod
    def of(cls, model: Model, problem: Problem, split: Split, score: Score, misses: Floats | None) -> HeldOut:
        """The model learned from the split's training rows, and meets the others."""
        inputs, n_classes = problem.inputs.take(split.validation), len(model.classes)
        weights = of_rows(problem.units.weights, split.validation)
        sample = Sample(model.recipe.matrix(inputs), problem.y[split.validation], n_classes)
        constant = trivial_predictions(problem.units, split.train, len(inputs), score, model.legend)
        made, positive = model.predict_matrix(sample.X), model.legend.positive
        proba = None if made.proba is None else made.proba[np.newaxis]
        outcome = Outcome(sample.y, made.values[np.newaxis], proba, n_classes, positive, weights)
        trivial = Outcome(sample.y, constant.values, constant.proba, n_classes, positive, weights)
        units = problem.units.of_row[split.validation]
        groups = units if problem.units.grouped and len(np.unique(units)) < len(units) else None
        return cls(
            model, inputs, sample, outcome, trivial, groups, units if problem.units.ordered else None, misses
        )

    @classmethod
    def refitted(
        cls,
        best: Candidate,
        final: Model,
        problem: Problem,
        split: Split,
        score: Score,
        misses: Floats | None,
    ) -> HeldOut | None:
        """The chosen candidate is fitted again, on the split's training rows, and keeps the final steps."""
        rows = split.train
        try:
            fitted, _ = refit(best, problem.inputs.take(rows), problem.units.take(rows), final.legend)
            model = replace(final, recipe=fitted.recipe, learner=fitted.learner)
            return cls.of(model, problem, split, score, misses)
        except ValueError:
            # Those rows may hold a single class, or be fewer than K.
            return None

    @property
    def row_numbers(self) -> Rows:
        return self.inputs.row_numbers

    @property
    def independent(self) -> bool:
        """Whether caret's exact interval and tests hold. A few pairs among many rows hardly affect them."""
        if self.times is not None or self.outcome.weights is not None:
            return False
        if self.groups is None:
            return True
        sizes = np.unique(self.groups, return_counts=True)[1]
        return bool(np.square(sizes).sum() < _NEGLIGIBLE_GROUPING * len(self.groups))

    def baseline(self, score: Score) -> float | None:
        return or_none(score.measure(self.trivial)[0])

    def estimate(self, score: Score, rows: Rows | None = None) -> Estimate:
        """The score of these test rows, or of all, with its 95% interval."""
        outcome, groups, times = self.outcome, self.groups, self.times
        if rows is not None:
            outcome = outcome.take(rows)
            groups, times = (None if keys is None else keys[rows] for keys in (groups, times))
        return estimate(score, outcome, groups, times=times, other_errors=self.other_errors)

    def clearly_worse(self, other: HeldOut, score: Score) -> bool:
        """By the score, and by the losses of single rows, whose spread is known whatever the score."""
        ours, theirs = self._losses(), other._losses()
        unit = max(ours.max(), theirs.max()) or 1
        error = unit * np.sqrt((ours / unit).var() / len(ours) + (theirs / unit).var() / len(theirs))
        limit = max(theirs.mean() * _WORSE_RATIO, theirs.mean() + _WORSE_ERRORS * error)
        gain = score.sign * (score.measure(self.outcome)[0] - score.measure(other.outcome)[0])
        return bool(gain < 0 and ours.mean() > limit)

    def costs(self, false_alert: float, miss: float) -> TestCosts:
        actual, alerts = (y == self.outcome.positive for y in (self.outcome.truth, self.outcome.predicted[0]))
        weights = 1 if self.outcome.weights is None else self.outcome.weights / self.outcome.weights.mean()
        return TestCosts(
            *(
                float(np.sum(weights * (false_alert * (raised & ~actual) + miss * (actual & ~raised))))
                for raised in (alerts, np.True_, np.False_)
            )
        )

    def _losses(self) -> Floats:
        truth, proba = self.outcome.truth, self.outcome.proba
        if proba is None:
            return np.asarray(np.abs(self.outcome.predicted[0] - truth))
        return np.square(1 - proba[0, np.arange(len(truth)), truth])


@dataclass(frozen=True)
class SecondTest:
    """The score of the chosen settings on the latest rows or on new groups, when fitted on the others."""

    # The column that orders or groups the rows. None for the order of the file.
    column: str | None
    rows: int
    estimate: Estimate
    baseline: float | None
    # Whether it is clearly worse than the score of the random test.
    worse: bool

    @classmethod
    def of(cls, column: str | None, trial: HeldOut, random: HeldOut, score: Score) -> SecondTest:
        worse = trial.clearly_worse(random, score)
        return cls(column, len(trial.row_numbers), trial.estimate(score), trial.baseline(score), worse)

    def to_dict(self) -> dict[str, Any]:
        own = {"column": self.column, "n": self.rows, "baseline": self.baseline, "worse": self.worse}
        return own | self.estimate.to_dict()


@dataclass(frozen=True)
class TestCosts:
    """What the mistakes on the test rows cost in all: the model's, and those of the two fixed policies."""

    model: float
    alerting_everyone: float
    alerting_no_one: float


@dataclass(frozen=True)
class Novel:
    """The score on the test rows that have no copy among the training rows."""

    rows: int
    estimate: Estimate


def _statistics(trial: HeldOut, model: Model) -> Confusion | Errors:
    outcome = trial.outcome
    if not model.classes:
        return Errors(outcome.truth, outcome.predicted[0], outcome.weights)
    matrix = Confusion.count(
        outcome.truth, outcome.predicted[0], model.classes, outcome.positive, outcome.weights
    )
    return matrix if trial.independent else replace(matrix, by_group=trial.estimate(SCORES["accuracy"]))
