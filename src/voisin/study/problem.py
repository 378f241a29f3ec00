"""From a table and options to the rows, columns, splits and goal of a study. No model is fitted here."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import learners
from voisin.errors import VoisinError
from voisin.learners.learner import Rows
from voisin.learners.units import Units
from voisin.locale import Message, msg, plural
from voisin.metrics.confusion import default_positive
from voisin.metrics.scores import SCORES, Score, find_score
from voisin.notices import Notice
from voisin.options import grid_values, share, words
from voisin.recipe.columns import (
    Chosen,
    choose_columns,
    column_names,
    columns_left_out,
    complete_rows,
    declared_categories,
    holds_serial_numbers,
    in_order,
    level_orders,
    read_target,
    rows_left_out,
    target_of,
)
from voisin.recipe.inputs import Floats, Inputs
from voisin.recipe.report import ColumnNote
from voisin.study.grids import FamilyGrid, family_grids, listed_choices
from voisin.study.options import Options
from voisin.table.column import ColumnType, Label, Task
from voisin.table.labels import class_number
from voisin.tuning.copies import find_copies
from voisin.tuning.splits import Design, Protocol, split_off

if TYPE_CHECKING:
    from voisin.table.table import Table


_SPLITTING = msg("used to split the rows")

# A class is rare below this part of an even share: under 10% of the rows when there are two classes.
_RARE = 0.2


@dataclass(frozen=True, eq=False)
class Problem:
    """The usable rows, test rows included."""

    target: str
    target_type: ColumnType
    # Whether the user put the classes in order.
    ordinal: bool
    classes: tuple[Label, ...]
    inputs: Inputs
    y: NDArray[Any]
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


@dataclass(frozen=True)
class Goal:
    positive: int | None
    # Measured on every split. The first chooses.
    metrics: tuple[Score, ...]
    # A fixed probability; a score or (false alert, miss) costs to tune it for; None for the likelier class.
    threshold: float | Score | tuple[float, float] | None
    notices: tuple[Notice, ...] = ()

    @property
    def threshold_aim(self) -> Score | tuple[float, float] | None:
        """What to tune the threshold for, if it is to be tuned."""
        return None if isinstance(self.threshold, float) else self.threshold

    @property
    def fixed_threshold(self) -> float | None:
        return self.threshold if isinstance(self.threshold, float) else None


def define_problem(
    table: Table, target: str, options: Options, tests: NDArray[np.bool_] | None = None
) -> Problem:
    """``tests`` marks the test rows, if a folder has already drawn them."""
    name = table.resolve(target)
    column, notices = read_target(table, name, task_of(table, name, options))
    notices += rows_left_out(table, name, np.isnan(column.values))
    rows, dropped = complete_rows(table, options, ~np.isnan(column.values))
    read = target_of(column, rows)
    if order := level_orders(table, options.ordinal).get(name):
        read = in_order(read, column.name, order, table.row_numbers[rows])

    reserved: dict[str, Message | None] = {name: None}
    keys = None
    if (splitting := options.group if options.time is None else options.time) is not None:
        splitting = table.resolve(splitting)
        keys = _keys(table, splitting, rows, ordered=options.time is not None)
        if splitting == name:
            raise VoisinError(msg("The target cannot also be the column of --group or --time."))
        # A time tells the season and the trend. The name of a group tells nothing about a new one.
        if options.time is None or options.classic:
            reserved[splitting] = _SPLITTING
    units = Units.of(read.y, not read.classes, keys, ordered=options.time is not None)

    # The validation rows of a folder are drawn with its test rows, and its sample is cross-validated.
    validation_size = options.validation_size if tests is None else None
    protocol = Protocol(options.test_size, options.cv, validation_size, options.repeats, options.seed)
    aside = protocol.set_aside(units) if tests is None else split_off(tests[rows])
    chosen = choose_columns(table, options, reserved, rows, judged=rows[aside.train])
    copies = None if keys is not None else _copies(table, chosen, name, rows)
    if copies is not None and not (options.classic or protocol.has_splitter or tests is not None):
        units = replace(Units.of(read.y, not read.classes, copies), copies=True)
        aside = protocol.set_aside(units)
        chosen = choose_columns(table, options, reserved, rows, judged=rows[aside.train])
        notices.append(_kept_together(copies, chosen.inputs.row_numbers))
    grids = family_grids(options, "classification" if read.classes else "regression")
    choices, self_validating = listed_choices(grids), any(grid.learner.validates_itself for grid in grids)
    if choices and protocol.unvalidated:
        raise VoisinError(
            msg(
                "With --cv none, nothing can choose among the values of {name}. "
                "Give one value, or remove --cv none.",
                name=choices[0],
            )
        )
    design = protocol.design(
        units, aside, lambda: chosen.inputs.values[aside.train], self_validating, not choices
    )
    notices += [*dropped, *chosen.notices, *design.notices]
    named = column_names(table, options.columns) + column_names(table, options.drop)
    if units.ordered and options.classic and splitting not in named:
        notices += columns_left_out({str(splitting): _SPLITTING})
    return Problem(
        name,
        column.type,
        bool(order),
        read.classes,
        chosen.inputs,
        read.y,
        units,
        copies,
        grids,
        design,
        chosen.left_out,
        notices,
    )


def set_goal(problem: Problem, options: Options) -> Goal:
    classes = problem.classes
    score = None if options.score is None else find_score(options.score, problem.task)
    threshold = _threshold(options, len(classes))
    if not classes:
        if options.positive is not None:
            raise VoisinError(
                msg(
                    '"{target}" is predicted as a number. Remove --positive, or use --task classification.',
                    target=problem.target,
                )
            )
        return Goal(None, _with(score or SCORES["rmse"], "rmse", "mae", "r2"), None)

    counts = np.bincount(problem.y[problem.design.train], minlength=len(classes))
    rarest = int(np.where(counts > 0, counts, np.inf).argmin())
    share = counts[rarest] / counts.sum()
    rare = share < _RARE / len(classes)
    # On all the rows, since the seed must not choose which question is asked.
    positive = default_positive(classes, np.bincount(problem.y, minlength=len(classes)))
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
            score, threshold = (
                SCORES[names[0]],
                SCORES[names[1]] if threshold is None and can_tune else threshold,
            )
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
    return Goal(
        positive, _with(score or SCORES["accuracy"], "accuracy", "recall", "kappa"), threshold, notices
    )


def task_of(table: Table, target: str, options: Options) -> str | None:
    """The task that the options state or imply. None leaves it to the target's values."""
    if options.task is not None:
        return options.task
    # As R's factor does.
    if target in declared_categories(table, options):
        return "classification"
    models = {learners.own_name(str(name)) for name in words(options.model)}
    numeric_only = set(learners.available("regression")) - set(learners.available("classification"))
    score = SCORES.get(str(options.score).casefold())
    if (score and score.task == "regression") or models & numeric_only:
        # Two values stay classes, so that the error can point to logistic regression.
        column = table.column(target)
        if column.type.kind == "number" and len(np.unique(column.values[~np.isnan(column.values)])) > 2:
            return "regression"
    return None


def _copies(table: Table, chosen: Chosen, target: str, rows: Rows) -> Rows | None:
    """Copies are equal in every column of the file, used or not. A serial number parts none."""

    def cells(name: str, among: Rows) -> Floats:
        if name != target and holds_serial_numbers(table, name):
            return np.zeros(len(among))
        return table.cells[name].take(rows[among]).distinct()[1].astype(np.float64)

    others = [target, *(note.name for note in chosen.left_out)]
    return find_copies(chosen.inputs.values, [partial(cells, name) for name in others])


def _kept_together(copies: Rows, row_numbers: Rows) -> Notice:
    later = np.flatnonzero(copies != np.arange(len(copies)))
    text = plural(
        "{n} row is a copy of an earlier one: row {copy} repeats row {original}. Copies stay on one side of "
        "every split, so that no row is predicted from its own copy.",
        "{n} rows are copies of earlier ones: row {copy}, for example, repeats row {original}. Copies stay "
        "on one side of every split, so that no row is predicted from its own copy.",
        len(later),
        copy=str(row_numbers[later[0]]),
        original=str(row_numbers[copies[later[0]]]),
    )
    return Notice("copies-grouped", text)


def _keys(table: Table, name: str, rows: Rows, ordered: bool) -> NDArray[np.float64]:
    # As text, long numeric identifiers that float64 would merge stay apart.
    column = table.column(name, None if ordered else ColumnType("category"))
    if ordered and column.type.kind == "category":
        raise VoisinError(msg('--time needs dates or numbers, but "{column}" holds text.', column=name))
    lacking = rows[np.isnan(column.values[rows])]
    if len(lacking):
        raise VoisinError(
            msg(
                'Column "{column}" splits the rows, but is empty in {place}. Fill it, or use --drop-missing.',
                column=name,
                place=table.place(int(lacking[0])),
            )
        )
    return column.values[rows]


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
