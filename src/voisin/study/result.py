"""The result of a study, of one type for every protocol and family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import __version__
from voisin.document.display import Displayed, written_by
from voisin.document.sections import command_line
from voisin.learners.learner import Evidence, Rows, Sample
from voisin.locale import Language
from voisin.metrics.confusion import Confusion
from voisin.metrics.intervals import Estimate, estimate, leading
from voisin.metrics.outcome import Floats, Outcome, or_none
from voisin.metrics.scores import SCORES, Errors, Score
from voisin.model.explain import column_shares
from voisin.model.model import Model
from voisin.notices import Notice
from voisin.recipe.report import ColumnNote
from voisin.study.checks import check
from voisin.study.options import Options
from voisin.study.problem import Problem
from voisin.study.time_order import TimeOrder
from voisin.table.column import Label, Task
from voisin.tuning.choice import Scores, Standing
from voisin.tuning.explorer import Gain
from voisin.tuning.splits import Design
from voisin.tuning.threshold import Threshold
from voisin.tuning.tuner import Candidate

if TYPE_CHECKING:
    from voisin.table.table import Table


# One trial is clearly worse than another when its rows lose this much more, by so many standard errors.
_WORSE_RATIO, _WORSE_ERRORS = 1.25, 3
# Groups multiply a variance by at most their mean size, counted by row. Below this, they are ignored.
_NEGLIGIBLE_GROUPING = 1.05

_RANKING_SCORES = ("roc_auc", "average_precision", "log_loss", "brier")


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

    def costs(self, false_alert: float, miss: float) -> TestCosts:
        actual, alerts = (y == self.outcome.positive for y in (self.outcome.truth, self.outcome.predicted[0]))
        return TestCosts(
            *(
                float(false_alert * np.sum(raised & ~actual) + miss * np.sum(actual & ~raised))
                for raised in (alerts, np.True_, np.False_)
            )
        )

    def _losses(self) -> Floats:
        truth, proba = self.outcome.truth, self.outcome.proba
        if proba is None:
            return np.asarray(np.abs(self.outcome.predicted[0] - truth))
        return np.square(1 - proba[0, np.arange(len(truth)), truth])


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


@dataclass(frozen=True, eq=False)
class Whole:
    """The table of which a study's own is a sample. Only the lengths in its design mean anything."""

    rows: int
    design: Design


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    table: Table
    options: Options
    problem: Problem
    # Every column but the target, in the table's order.
    columns: tuple[ColumnNote, ...]
    scores: Scores
    # The position of the chosen candidate in ``scores``.
    choice: int
    # Empty unless several families were tuned.
    standings: tuple[Standing, ...]
    # What each stage of the chosen family's search gained. Empty for a plain grid.
    gains: tuple[Gain, ...]
    threshold: Threshold | None
    model: Model
    # The rows that the model was fitted on, prepared.
    training: Sample
    # None when no row was set aside, as are ``test``, ``headline`` and ``baseline``.
    trial: Trial | None
    # What was done without being asked.
    remarks: list[Notice]
    whole: Whole | None = None
    # For rows that follow an order in time, and were split at random all the same.
    time_order: TimeOrder | None = None
    latest: Latest | None = None

    @cached_property
    def doubts(self) -> list[Notice]:
        """The notices that bear on the conclusion."""
        return check(self)

    @property
    def notices(self) -> list[Notice]:
        return [*self.remarks, *self.doubts]

    @property
    def design(self) -> Design:
        return self.problem.design if self.whole is None else self.whole.design

    @property
    def rows(self) -> int:
        """In the table, used or not."""
        return len(self.table) if self.whole is None else self.whole.rows

    @property
    def target(self) -> str:
        return self.model.target

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.model.classes

    @property
    def positive(self) -> Label | None:
        return self.model.positive

    @property
    def score(self) -> Score:
        """The score that chose the model."""
        return self.scores.metrics[0]

    @property
    def best(self) -> Candidate:
        return self.scores.candidates[self.choice]

    @property
    def best_params(self) -> dict[str, Any]:
        return dict(self.best.params)

    @property
    def validation_score(self) -> float | None:
        """The chosen candidate's mean."""
        return or_none(self.scores.mean()[self.choice])

    @property
    def validation_flatters(self) -> bool:
        """Whether the validation rows chose a candidate, or a threshold that bears on the score."""
        tuned = self.threshold is not None and self.threshold.tried is not None
        return len(self.scores) > 1 or (tuned and not self.score.needs_proba)

    @cached_property
    def test(self) -> Confusion | Errors | None:
        if self.trial is None:
            return None
        outcome = self.trial.outcome
        if not self.classes:
            return Errors(outcome.truth, outcome.predicted[0])
        matrix = Confusion.count(outcome.truth, outcome.predicted[0], self.classes, outcome.positive)
        if self.trial.independent:
            return matrix
        return replace(matrix, by_group=self.trial.estimate(SCORES["accuracy"]))

    @cached_property
    def headline(self) -> Estimate | None:
        """The test score, with its 95% interval."""
        return None if self.trial is None else self.trial.estimate(self.score)

    @cached_property
    def lead(self) -> Estimate | None:
        """What the conclusion opens with: the headline or, if large errors deny it an interval, another."""
        if self.trial is None or self.headline is None:
            return None
        return leading(self.headline, self.trial.estimate)

    @cached_property
    def repeated(self) -> NDArray[np.bool_] | None:
        """By test row, whether it is a copy of a training row. None if none is."""
        copies, design = self.problem.copies, self.problem.design
        if copies is None:
            return None
        repeats = np.isin(copies[design.test], copies[design.train])
        return repeats if repeats.any() else None

    @cached_property
    def novel(self) -> Novel | None:
        """The test score without those rows."""
        repeats = self.repeated
        if self.trial is None or repeats is None or repeats.all():
            return None
        rows = np.flatnonzero(~repeats)
        return Novel(len(rows), self.trial.estimate(self.score, rows))

    @cached_property
    def column_shares(self) -> dict[str, float]:
        """How much each column counts, largest first. The shares add up to 1."""
        return column_shares(self.model, self.training.X, self.options.seed)

    @property
    def costs(self) -> TestCosts | None:
        """Under --costs, what the mistakes on the test rows cost."""
        if self.trial is None or self.threshold is None or self.threshold.costs is None:
            return None
        return self.trial.costs(*self.threshold.costs)

    @property
    def baseline(self) -> float | None:
        """The test score of the constant prediction that does best on the training rows."""
        return None if self.trial is None else or_none(self.score.measure(self.trial.trivial)[0])

    @cached_property
    def probability_scores(self) -> dict[str, float | None]:
        """ROC AUC, average precision, log loss and Brier score on the test rows."""
        if self.trial is None or not self.classes:
            return {}
        return {name: or_none(SCORES[name].measure(self.trial.outcome)[0]) for name in _RANKING_SCORES}

    @property
    def command(self) -> str | None:
        """The command that repeats this study, if one can."""
        return command_line("study", self.table, self.options, "--target", self.target)

    def evidence(self, show_rows: bool = False) -> Evidence:
        held_out = None if self.trial is None else self.trial.sample
        return Evidence(self.model.legend, self.training, held_out, self.options.seed, show_rows)

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        """What ``--json`` prints."""
        return {
            "target": self.target,
            "task": self.task,
            "classes": list(self.classes),
            "positive": self.positive,
            "model": self.best.family,
            "best_params": self.best_params,
            "score": self.score.name,
            "choose": self.options.choose,
            "validation_score": self.validation_score,
            "threshold": self.threshold.to_dict() if self.threshold else None,
            "headline": self.headline.to_dict() if self.headline else None,
            "lead": self.lead.to_dict() if self.lead else None,
            "without_duplicates": self.novel and {"n": self.novel.rows, **self.novel.estimate.to_dict()},
            "latest": self.latest and self.latest.to_dict(),
            "costs": self.costs and vars(self.costs),
            "baseline": self.baseline,
            "test": self.test.to_dict() | self.probability_scores if self.test else None,
            "comparison": [standing.to_dict() for standing in self.standings],
            "gains": [vars(gain) for gain in self.gains],
            "design": self.design.to_dict(lang),
            "columns": [note.to_dict(lang) for note in self.columns],
            "scores": list(self.scores),
            "notices": [notice.to_dict(lang) for notice in self.notices],
            "seed": self.options.seed,
            "version": __version__,
        }

    document = written_by("voisin.study.report:summarise")
    full_document = written_by("voisin.study.report:compose")
