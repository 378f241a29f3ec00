"""What a study must solve: its rows and splits, and its goal (positive class, scores, threshold)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.learners.challengers import Challenger
from voisin.learners.learner import Rows
from voisin.learners.units import Units
from voisin.locale import Message, msg
from voisin.metrics.confusion import default_positive
from voisin.metrics.outcome import ranks_of
from voisin.metrics.scores import SCORES, Score, check_truth, find_score
from voisin.notices import Notice
from voisin.options import grid_values, share, words
from voisin.recipe.inputs import Inputs
from voisin.recipe.legend import Legend
from voisin.recipe.report import ColumnNote
from voisin.study.grids import FamilyGrid
from voisin.study.options import Options
from voisin.table.column import ColumnType, Label, Task
from voisin.table.labels import class_number
from voisin.tuning.splits import Design
from voisin.tuning.validation import Validation

if TYPE_CHECKING:
    from voisin.table.table import Table


# A class is rare below this part of an even share: under 10% of the rows when there are two classes.
_RARE = 0.2


@dataclass(frozen=True, eq=False)
class Problem:
    """The usable rows, test rows included. Those of a test table are numbered on after the others."""

    table: Table
    # That of --test.
    test_table: Table | None
    options: Options
    target: str
    target_type: ColumnType
    # Whether the user put the classes in order.
    ordinal: bool
    classes: tuple[Label, ...]
    # As the file spells them, before --relabel.
    former_classes: tuple[Label, ...]
    inputs: Inputs
    units: Units
    # For each row, the first row of which it is a copy, or itself. None when there is no copy.
    copies: Rows | None
    grids: list[FamilyGrid]
    design: Design
    left_out: list[ColumnNote]
    notices: list[Notice]

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def y(self) -> NDArray[Any]:
        return self.units.y

    @cached_property
    def goal(self) -> Goal:
        return _goal(self)

    @property
    def score(self) -> Score:
        """The one that chooses."""
        return self.goal.metrics[0]

    @property
    def legend(self) -> Legend:
        return Legend((), self.target, self.classes, self.goal.positive)

    @property
    def copied_test_rows(self) -> NDArray[np.bool_]:
        """For each test row, whether it is a copy of a training row."""
        if self.copies is None:
            return np.zeros(len(self.design.test), bool)
        return np.isin(self.copies[self.design.test], self.copies[self.design.train])

    def units_by(self, keys: NDArray[Any], ordered: bool = False) -> Units:
        """The same rows and weights, in other groups or in an order of time."""
        return replace(Units.of(self.y, not self.classes, keys, ordered), weights=self.units.weights)

    def shuffled_target(self, rows: Rows, most: int | None = None) -> tuple[Rows, NDArray[Any]]:
        """Some of these rows and their targets, to see whether sorting by a column brings like ones together.

        Shuffled, since in a file sorted by its target any column with ties would seem to. Numbers become
        ranks, since in a skewed target a few large gaps would outweigh a perfect order.
        """
        rows = np.random.default_rng(self.options.seed).permutation(rows)[:most]
        return rows, self.y[rows] if self.classes else ranks_of(self.y[rows])

    def validation(self) -> Validation:
        """It holds a copy of the training rows."""
        design, goal = self.design, self.goal
        inputs, units = self.inputs.take(design.train), self.units.take(design.train)
        return Validation(
            inputs, self.legend, design.splits, goal.metrics, units, goal.fixed_threshold, design.pooled
        )


@dataclass(frozen=True)
class Goal:
    positive: int | None
    # Measured on every split. The first chooses.
    metrics: tuple[Score, ...]
    # A probability, or else a score or the (false alert, miss) costs to tune one for.
    fixed_threshold: float | None = None
    threshold_aim: Score | tuple[float, float] | None = None
    notices: tuple[Notice, ...] = ()


def _goal(problem: Problem) -> Goal:
    classes, options = problem.classes, problem.options
    score = None if options.score is None else find_score(options.score, problem.task)
    threshold = _threshold(options, len(classes))
    if score is not None:
        check_truth(score, problem.y, problem.target)
    if score is not None and score.alerts and options.row_weight is not None:
        raise VoisinError(
            msg(
                "This score counts alerts, which have no weight. {remedy}, or remove --score.",
                remedy=without_weights(problem.table, options),
            )
        )
    if not classes:
        if options.positive is not None:
            raise VoisinError(
                msg(
                    '"{target}" is predicted as a number. Remove --positive, or use --task classification.',
                    target=problem.target,
                )
            )
        return Goal(None, _with(score or SCORES["rmse"], "rmse", "mae", "r2"))

    counts = np.bincount(problem.y[problem.design.train], minlength=len(classes))
    rarest = int(np.where(counts > 0, counts, np.inf).argmin())
    share = counts[rarest] / counts.sum()
    rare = share < _RARE / len(classes)
    # On all the rows, since the seed must not choose which question is asked.
    everyone = counts if options.test is not None else np.bincount(problem.y, minlength=len(classes))
    # New labels that are not a yes and a no leave the positive class as it was.
    affirmative = default_positive(classes, (0, 1)) == default_positive(classes, (1, 0))
    positive = default_positive(classes if affirmative else problem.former_classes, everyone)
    if problem.ordinal and len(classes) == 2 and not rare:
        positive = 1
    if options.positive is not None:
        positive = class_number(classes, options.positive)
    can_tune = problem.design.kind != "none" or problem.grids[0].learner.validates_itself
    if not can_tune and isinstance(threshold, Score | tuple):
        raise VoisinError(
            msg(
                "A threshold is tuned on validation rows, and --cv none leaves none. "
                "Remove it, or give --threshold a probability such as 0.3."
            )
        )
    notices: tuple[Notice, ...] = ()
    if score is None and rare:
        score = SCORES["balanced_accuracy"]
        if len(classes) == 2:
            # Average precision and F1 are near 1 for any model when the positive class is the common one.
            names = ("average_precision", "f1") if positive == rarest else ("roc_auc", "balanced_accuracy")
            score = SCORES[names[0]]
            threshold = SCORES[names[1]] if threshold is None and can_tune else threshold
        reason = msg(
            'The class "{label}" is rare ({share:.2%} of the training rows), and a model could reach a high '
            "accuracy by ignoring it. The score is therefore {score}. --score changes it.",
            label=str(classes[rarest]),
            share=share,
            score=score.title,
        )
        notices = (Notice("rare-class", reason),)
    # Until a threshold is tuned, only the order of the probabilities can tell the candidates apart.
    if score is None and isinstance(threshold, Score | tuple):
        score = SCORES["roc_auc"]
    score = score or SCORES["accuracy"]
    metrics = _with(score, *["accuracy"] * (score.name != "error"), "recall", "kappa")
    challenged = any(isinstance(grid.learner, Challenger) for grid in problem.grids)
    compared = len(classes) == 2 and len(problem.grids) > 1
    if positive is not None and compared and (rare or score.needs_proba or challenged):
        metrics += _ranking_scores(problem, score, positive)
    if isinstance(threshold, float):
        return Goal(positive, metrics, threshold, None, notices)
    return Goal(positive, metrics, None, threshold, notices)


def without_weights(table: Table, options: Options) -> Message:
    if options.row_weight != table.weighted_by:
        return msg("Remove --row-weight")
    return msg(
        'Leave out the weights that the file declares with --drop "{column}"', column=table.weighted_by
    )


def _ranking_scores(problem: Problem, score: Score, positive: int) -> tuple[Score, ...]:
    """For a comparison of families. There are as many alerts as a split has positive rows to find."""
    design, names = problem.design, ["average_precision", "roc_auc"]
    if not score.alerts and problem.units.weights is None:
        found = [np.count_nonzero(problem.y[design.train[s.validation]] == positive) for s in design.splits]
        names.append(f"precision_at_{max(1, sum(found) if design.pooled else round(np.mean(found)))}")
    return tuple(find_score(name, "classification") for name in names if name != score.name)


def _with(first: Score, *others: str) -> tuple[Score, ...]:
    return (first, *(SCORES[name] for name in others if name != first.name))


def _threshold(options: Options, n_classes: int) -> float | Score | tuple[float, float] | None:
    if options.threshold is None and options.costs is None:
        return None
    if n_classes != 2:
        raise VoisinError(msg("--threshold and --costs need a target with two classes."))
    if options.costs is not None:
        costs = [value for word in words(options.costs) for value in grid_values(word, "--costs")]
        if len(costs) != 2 or not all(_is_number(cost) and 0 < cost < math.inf for cost in costs):
            raise VoisinError(
                msg('--costs takes the cost of a false alert and that of a miss, both above 0: "1,20".')
            )
        return float(costs[0]), float(costs[1])
    value: Any = share(options.threshold)
    if _is_number(value) and 0 <= value <= 1:
        return float(value)
    if isinstance(value, str) and (score := find_score(value, "classification")).from_margins:
        return score
    raise VoisinError(
        msg(
            '--threshold is "{value}". Give a probability such as 0.3, '
            "or a score of predicted classes such as f1.",
            value=str(options.threshold),
        )
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
