"""The result of a study, of one type for every protocol and family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import __version__
from voisin.document.blocks import Document
from voisin.document.display import Displayed
from voisin.learner import Evidence, Sample
from voisin.legend import Task
from voisin.locale import Language
from voisin.metrics.confusion import Confusion
from voisin.metrics.estimate import Estimate, leading
from voisin.metrics.rates import or_none
from voisin.metrics.regression import Errors
from voisin.metrics.scores import SCORES, Score
from voisin.model import Model
from voisin.model.influence import column_shares
from voisin.notices import Notice
from voisin.recipe.account import ColumnNote
from voisin.selection.candidates import Candidate
from voisin.selection.comparison import Standing
from voisin.selection.design import Design
from voisin.selection.explorer import Gain
from voisin.selection.scores import Scores
from voisin.selection.threshold import Threshold
from voisin.table.columns import Label
from voisin.workflow.checks import check
from voisin.workflow.command import command_line
from voisin.workflow.options import Options
from voisin.workflow.problem import Problem
from voisin.workflow.time_order import TimeOrder
from voisin.workflow.trial import Costs, Latest, Novel, Trial

if TYPE_CHECKING:
    from voisin.table.table import Table

_RANKING_SCORES = ("roc_auc", "average_precision", "log_loss", "brier")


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
        return len(self.scores) > 1 or (tuned and not self.score.needs_shares)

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
    def costs(self) -> Costs | None:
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

    def document(self) -> Document:
        from voisin.reporting.summary import summarise

        return summarise(self)

    def full_document(self, **options: Any) -> Document:
        from voisin.reporting.study import compose

        return compose(self, **options)
