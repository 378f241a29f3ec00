"""The result of a study, of one type for every protocol and family."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from voisin import __version__, parallel
from voisin.document.display import Displayed, written_by
from voisin.document.sections import command_line
from voisin.learners.learner import Evidence, Findings, Rows
from voisin.learners.target_scale import TargetScale
from voisin.locale import Language
from voisin.metrics.outcome import or_none
from voisin.metrics.scores import PROBABILITY_SCORES, SCORES, Score, check_truth, find_score
from voisin.model.contributions import column_shares
from voisin.notices import Notice
from voisin.recipe.report import ColumnNote
from voisin.study.inspection.curves import CurveMaker, TrainingCurve
from voisin.study.inspection.effects import Effect, column_effect, cycles
from voisin.study.inspection.importance import Importance, column_importance
from voisin.study.options import Options
from voisin.study.problem import Problem
from voisin.study.selection import Selection
from voisin.study.testing import Performance
from voisin.study.time_order import TimeOrder
from voisin.table.column import Label, Task

if TYPE_CHECKING:
    from voisin.table.table import Table

# The columns whose effects a report and the JSON give. For a large folder, each is a pass over its files.
_MOST_EFFECTS, _MOST_SHARDED_EFFECTS = 9, 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Selection, Performance, Displayed):
    """All that a study found. Importance, effects and curves are worked out only when asked for."""

    problem: Problem
    # In both tables, used or not. Those of a large folder are more than ``table`` holds.
    rows: int
    # Every column but the target, in the table's order.
    columns: tuple[ColumnNote, ...]
    findings: Findings
    # The model's, if it does not learn the target itself.
    target_scale: TargetScale | None
    # Whether the probabilities were calibrated, by the study or by the learner itself.
    calibrated: bool
    # For rows that follow an order in time, and were tested at random all the same.
    time_order: TimeOrder | None
    # The notices that bear on the conclusion.
    doubts: list[Notice] = field(default_factory=list)
    # The threads that the study was allowed, which also bind what is worked out later.
    jobs: int = field(default_factory=parallel.threads)

    @property
    def notices(self) -> list[Notice]:
        return [*self.remarks, *self.doubts]

    @property
    def table(self) -> Table:
        return self.problem.table

    @property
    def options(self) -> Options:
        return self.problem.options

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
    def train_rows(self) -> Table:
        """The training rows, with all their columns, for whatever takes a table."""
        return self._rows_of(self.table, self.design.train, 0)

    @property
    def test_rows(self) -> Table:
        """The test rows, in the order of the file."""
        own = self.problem.test_table
        offset = 0 if own is None else self.table.row_numbers.max()
        return self._rows_of(own or self.table, self.design.test, offset)

    def _rows_of(self, table: Table, rows: Rows, offset: int) -> Table:
        return table.take(table.positions(self.problem.inputs.row_numbers[rows] - offset))

    @property
    def refitted(self) -> bool:
        """Whether ``model`` is not the one that was tested, but the same settings fitted on every row."""
        return self.options.refit and self.trial is not None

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
        return (
            len(self.scores) > 1 or self.design.kind == "internal" or (tuned and not self.score.needs_proba)
        )

    @cached_property
    def column_shares(self) -> dict[str, float]:
        """How much each column counts, largest first. The shares add up to 1."""
        return column_shares(self.model, self.training.X, self.options.seed)

    @property
    def importance(self) -> Importance:
        """For each column, the score lost when it is shuffled among rows that the model did not learn."""
        return self._importance.in_language(self._lang)

    @cached_property
    def _importance(self) -> Importance:
        with parallel.budget(self.jobs), parallel.serial_blas:
            return column_importance(self.problem, self, self.trial)

    def effects(self, column: str, by: str | None = None, *, moving: Sequence[str] = ()) -> Effect:
        """The mean prediction along one column. A date may be followed ``by`` "hour", "weekday" or "month".

        The other columns keep their values, except those of ``moving``, which follow it as in the table.
        """
        with parallel.budget(self.jobs), parallel.serial_blas:
            others = [moving] if isinstance(moving, str) else moving
            effect = column_effect(self.problem, self.model, column, by, others)
        return effect.in_language(self._lang)

    @property
    def main_effects(self) -> dict[str, Effect]:
        """Of the columns that matter most, each with its stand-ins. A date goes by what shows most."""
        return {name: effect.in_language(self._lang) for name, effect in self._main_effects.items()}

    @cached_property
    def _main_effects(self) -> dict[str, Effect]:
        most = _MOST_SHARDED_EFFECTS if self.model.learner.sharded else _MOST_EFFECTS
        texts = {source.name for source in self.model.recipe.sources if source.role == "text"}
        leaders = [loss.columns for loss in self.importance.leaders(most) if loss.columns[0] not in texts]
        return {
            name: max(
                (self.effects(name, by, moving=others) for by in (None, *cycles(self.problem, name))),
                key=lambda effect: effect.swing,
            )
            for name, *others in leaders
        }

    def validation_curve(
        self, parameter: str | None = None, values: Any = None, *, score: str | None = None
    ) -> TrainingCurve:
        """The scores on the training rows and on the validation rows, for each value of one parameter.

        By default it is the one that the study tuned, such as K. ``values`` is a list, or a text like "1:25".
        """
        return self._curves(score).along(parameter, values).in_language(self._lang)

    def learning_curve(self, sizes: Any = None, *, score: str | None = None) -> TrainingCurve:
        """The same two scores when the chosen model learns from fewer rows: shares of them, or numbers."""
        return self._curves(score).learning(sizes).in_language(self._lang)

    @property
    def curves(self) -> list[TrainingCurve]:
        """Those of ``--curves``. A model with no parameter to vary has only its learning curve."""
        return [curve.in_language(self._lang) for curve in self._main_curves]

    @cached_property
    def _main_curves(self) -> list[TrainingCurve]:
        along = [self.validation_curve()] if self._curves().main_parameter() else []
        return [*along, self.learning_curve()]

    @cached_property
    def cheap_curves(self) -> list[TrainingCurve]:
        """Those that a report gives unasked."""
        cheap = not self.model.learner.sharded and self._curves().is_cheap(self.model.recipe.width)
        return [self.validation_curve()] if cheap else []

    def _curves(self, score: str | None = None) -> CurveMaker:
        metric = self.score if score is None else find_score(score, self.task)
        check_truth(metric, self.problem.y[self.design.train], self.target)
        return CurveMaker(self.problem, self.best, self.family, metric, self.jobs)

    @cached_property
    def probability_scores(self) -> dict[str, float | None]:
        """ROC AUC, average precision, log loss and Brier score on the test rows."""
        if self.trial is None or not self.classes:
            return {}
        return {name: or_none(SCORES[name].measure(self.trial.outcome)[0]) for name in PROBABILITY_SCORES}

    @property
    def command(self) -> str | None:
        """The command that repeats this study, if one can."""
        return command_line("study", self.table, self.options, self.target)

    def evidence(self, show_rows: bool = False) -> Evidence:
        return Evidence(self.model.legend, self.training, seed=self.options.seed, show_rows=show_rows)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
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
            "calibrated": self.calibrated,
            "target_scale": self.target_scale and vars(self.target_scale),
            "refitted": self.refitted,
            "headline": self.headline.to_dict() if self.headline else None,
            "lead": self.lead.to_dict() if self.lead else None,
            "latest": self.latest and self.latest.to_dict(),
            "new_groups": self.new_groups and self.new_groups.to_dict(),
            "without_duplicates": self.novel and self.novel.to_dict(),
            "without_leaks": self.without_leaks and self.without_leaks.to_dict(),
            "costs": self.costs and vars(self.costs),
            "baseline": self.baseline,
            "test": self.test.to_dict() | self.probability_scores if self.test else None,
            "comparison": [standing.to_dict() for standing in self.standings],
            "importance": dict(self.importance),
            "importance_details": self.importance.to_dict(),
            "effects": {name: effect.to_dict() for name, effect in self.main_effects.items()},
            "curves": [curve.to_dict() for curve in self.curves] if self.options.curves else None,
            "fit": dict(self.findings.figures),
            "design": self.design.to_dict(lang),
            "columns": [note.to_dict(lang) for note in self.columns],
            "scores": list(self.scores),
            "notices": [notice.to_dict(lang) for notice in self.notices],
            "seed": self.options.seed,
            "version": __version__,
        }

    document = written_by("voisin.study.report.documents:summary")
    full_document = written_by("voisin.study.report.documents:full_report")
