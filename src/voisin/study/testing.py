"""The test: a fitted model meets rows that it did not learn from, once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.learners.learner import Rows, Sample, Split
from voisin.locale import Text
from voisin.metrics.confusion import Confusion
from voisin.metrics.intervals import Estimate, estimate, leading
from voisin.metrics.outcome import Floats, Outcome, of_rows, or_none
from voisin.metrics.scores import SCORES, Errors, Score
from voisin.model.model import Model
from voisin.recipe.inputs import Inputs
from voisin.study.problem import Problem
from voisin.study.selection import Selection, fit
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
    # Where the test may be too easy: the latest rows, new groups, rows with no copy, and no leaking column.
    latest: SecondTest | None = None
    new_groups: SecondTest | None = None
    novel: SecondTest | None = None
    without_leaks: SecondTest | None = None

    @property
    def second_tests(self) -> list[SecondTest]:
        return [test for test in (self.without_leaks, self.novel, self.latest, self.new_groups) if test]


def run_test(chosen: Selection, problem: Problem) -> Performance:
    design, score, threshold = problem.design, problem.score, chosen.threshold
    if not len(design.test):
        return Performance()
    trial = HeldOut.of(chosen.model, problem, Split(design.train, design.test), chosen.misses)
    headline = trial.estimate(score)
    return Performance(
        trial=trial,
        test=trial.statistics(),
        headline=headline,
        lead=leading(headline, trial.estimate),
        baseline=trial.baseline(score),
        costs=trial.costs(*threshold.costs) if threshold and threshold.costs else None,
    )


def refitted(chosen: Selection, problem: Problem, rows: Rows) -> tuple[Model, Sample]:
    """The chosen settings, fitted on other rows. The steps stay as they were."""
    fitted, sample = fit(chosen.best, problem, problem.inputs.take(rows), problem.units.take(rows))
    return replace(fitted, steps=chosen.model.steps), sample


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
    def of(cls, model: Model, problem: Problem, split: Split, misses: Floats | None = None) -> HeldOut:
        """The model learned from the split's training rows, and meets the others."""
        inputs, n_classes = problem.inputs.take(split.validation), len(model.classes)
        weights = of_rows(problem.units.weights, split.validation)
        sample = Sample(model.recipe.matrix(inputs), problem.y[split.validation], n_classes)
        constant = trivial_predictions(problem.units, split.train, len(inputs), problem.score, model.legend)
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
    def again(cls, chosen: Selection, problem: Problem, split: Split) -> HeldOut | None:
        """The chosen settings are fitted again, on the split's training rows."""
        try:
            return cls.of(refitted(chosen, problem, split.train)[0], problem, split, chosen.misses)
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

    def take(self, rows: Rows) -> HeldOut:
        return replace(
            self,
            inputs=self.inputs.take(rows),
            sample=self.sample.take(rows),
            outcome=self.outcome.take(rows),
            trivial=self.trivial.take(rows),
            groups=of_rows(self.groups, rows),
            times=of_rows(self.times, rows),
        )

    def estimate(self, score: Score) -> Estimate:
        """With its 95% interval."""
        return estimate(score, self.outcome, self.groups, times=self.times, other_errors=self.other_errors)

    def statistics(self) -> Confusion | Errors:
        outcome, classes = self.outcome, self.model.classes
        if not classes:
            return Errors(outcome.truth, outcome.predicted[0], outcome.weights)
        matrix = Confusion.count(
            outcome.truth, outcome.predicted[0], classes, outcome.positive, outcome.weights
        )
        return matrix if self.independent else replace(matrix, by_group=self.estimate(SCORES["accuracy"]))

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
        """By row: the size of the error, or the square of what the truth's probability lacks."""
        truth, proba = self.outcome.truth, self.outcome.proba
        if proba is None:
            return np.asarray(np.abs(self.outcome.predicted[0] - truth))
        return np.square(1 - proba[0, np.arange(len(truth)), truth])


@dataclass(frozen=True)
class SecondTest:
    """The score under a stricter design than that of the study's own test."""

    # That which orders or groups the rows, or those left out. There is none for the order of the file.
    columns: tuple[str, ...]
    # What was scored, in words that can follow "On".
    description: Text
    rows: int
    estimate: Estimate
    baseline: float | None
    # Whether it is clearly worse than the score of the study's own test.
    worse: bool
    # Whether it scores that test's own rows again, less some of them or some of their columns.
    same_rows: bool

    @property
    def column(self) -> str | None:
        return next(iter(self.columns), None)

    def to_dict(self) -> dict[str, Any]:
        own = {"column": self.column, "columns": list(self.columns), "n": self.rows}
        return own | {"baseline": self.baseline, "worse": self.worse} | self.estimate.to_dict()


@dataclass(frozen=True)
class TestCosts:
    """What the mistakes on the test rows cost in all: the model's, and those of the two fixed policies."""

    model: float
    alerting_everyone: float
    alerting_no_one: float
