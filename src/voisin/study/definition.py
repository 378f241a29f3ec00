"""From a table and options to the rows, columns and splits of a Problem. No model is fitted here."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import learners
from voisin.errors import VoisinError, abridge
from voisin.learners.learner import Rows
from voisin.learners.units import Units
from voisin.locale import Message, msg, plural
from voisin.metrics.scores import SCORES
from voisin.model.model import read_inputs
from voisin.notices import Notice
from voisin.recipe.columns import (
    Chosen,
    Target,
    choose_columns,
    column_names,
    columns_left_out,
    complete_rows,
    declared_categories,
    holds_serial_numbers,
    in_order,
    level_orders,
    read_target,
    reordered,
    rows_left_out,
    target_of,
)
from voisin.recipe.derived import computed_from, former_labels, tied_to
from voisin.recipe.inputs import Floats, Inputs, Source
from voisin.study.grids import (
    asks_for_numbers,
    challenger_notices,
    family_grids,
    fill_notices,
    listed_choices,
)
from voisin.study.options import Options
from voisin.study.problem import Problem, without_weights
from voisin.table.column import Column, ColumnType, Label, Task
from voisin.table.labels import class_number, sorted_order
from voisin.tuning.copies import equal_rows, find_copies
from voisin.tuning.splits import Protocol, split_off

if TYPE_CHECKING:
    from voisin.table.table import Table


_SPLITTING = msg("used to split the rows")
_USES = {
    "group": _SPLITTING,
    "time": _SPLITTING,
    "id": msg("names the rows"),
    "row_weight": msg("gives the rows' weights"),
}


def define_problem(
    table: Table,
    target: str,
    options: Options,
    tests: NDArray[np.bool_] | None = None,
    test_table: Table | None = None,
) -> Problem:
    """``tests`` marks the test rows, if a folder has already drawn them."""
    name = table.resolve(target)
    column, notices = read_target(table, name, task_of(table, name, options))
    rows, weights = _usable_rows(table, column, options, notices)
    read = target_of(column, rows)
    if order := level_orders(table, options.ordinal, options.categorical).get(name):
        read = in_order(read, column.name, order, table.row_numbers[rows])
    elif (former := former_labels(table, name, read.classes)) != list(read.classes):
        # New labels change neither the order of the classes nor the splits.
        read = reordered(read.y, read.classes, sorted_order(former))

    reserved, keys = _reserved(table, name, options), None
    reserved = _giving_the_target_away(table, name, options, notices) | reserved
    if (splitting := options.group if options.time is None else options.time) is not None:
        splitting = table.resolve(splitting)
        keys = _keys(table, splitting, rows, None if options.time is not None else ColumnType("category"))
    units = Units.of(
        read.y, not read.classes, None if keys is None else keys.values, options.time is not None
    )

    # The validation rows of a folder are drawn with its test rows, and its sample is cross-validated.
    validation_size = options.validation_size if tests is None else None
    test_size = options.test_size if test_table is None else 0
    protocol = Protocol(
        test_size, options.cv, validation_size, options.repeats, options.seed, options.sampler
    )
    aside = protocol.set_aside(units) if tests is None else split_off(tests[rows])
    chosen = choose_columns(table, options, reserved, rows, rows[aside.train], units.take(aside.train))
    keeps_splits = options.classic or protocol.has_splitter or options.sampler or tests is not None
    # Copies matter only if they can move a split, or flatter a test.
    sought = keys is None and (len(aside.validation) or not keeps_splits)
    copies = _copies(table, chosen, name, rows) if sought else None
    if copies is not None and not keeps_splits:
        units = replace(Units.of(read.y, not read.classes, copies), copies=True)
        aside = protocol.set_aside(units)
        chosen = choose_columns(table, options, reserved, rows, rows[aside.train], units.take(aside.train))
        notices.append(_kept_together(copies, chosen.inputs.row_numbers))
    inputs, units = chosen.inputs, replace(units, weights=weights)
    if test_table is not None:
        with in_the_test(test_table, notices) as found:
            if options.row_weight is not None and not test_table.find(options.row_weight):
                raise VoisinError(
                    msg(
                        'The rows are weighted by "{column}", which is missing. {remedy}, or add the column.',
                        column=options.row_weight,
                        remedy=without_weights(table, options),
                    )
                )
            tested, inputs, units = _with_test_rows(
                test_table, options, column, read, keys, inputs, units, table.derived, found
            )
        aside = split_off(np.arange(len(inputs)) >= len(rows))
        inputs.row_numbers[aside.validation] += table.row_numbers.max()
        copies = _copies_across(table, rows, test_table, tested, chosen, inputs, units)
    if units.weights is not None:
        # A penalty or the size of a leaf then means what it does without weights.
        units = replace(units, weights=units.weights / np.sum(units.weights[aside.train] / len(aside.train)))
    task: Task = "classification" if read.classes else "regression"
    grids = family_grids(options, task)
    if weights is not None and any(learners.is_classic(one.family, task, one.learner) for one in grids):
        raise VoisinError(
            msg(
                "Plain KNN counts every row once. {remedy}, or remove --classic, --k, --weights, "
                "--metric and --scale for the default model.",
                remedy=without_weights(table, options),
            )
        )
    choices, self_validating = listed_choices(grids), any(grid.learner.validates_itself for grid in grids)
    if choices and protocol.unvalidated:
        raise VoisinError(
            msg(
                "With --cv none, nothing can choose among the values of {name}. "
                "Give one value, or remove --cv none.",
                name=choices[0],
            )
        )
    design = protocol.design(units, aside, chosen.inputs.values, self_validating, not choices)
    notices += [
        *chosen.notices,
        *fill_notices(grids),
        *challenger_notices(grids, len(design.train), design.split_count),
    ]
    named = column_names(table, options.columns) + column_names(table, options.drop)
    if units.ordered and options.classic and splitting not in named:
        notices += columns_left_out({str(splitting): _SPLITTING})
    return Problem(
        table,
        test_table,
        options,
        name,
        column.type,
        bool(order),
        read.classes,
        tuple(former_labels(table, name, read.classes)),
        inputs,
        units,
        copies,
        grids,
        design,
        chosen.left_out,
        notices,
    )


def task_of(table: Table, target: str, options: Options) -> str | None:
    """The task that the options state or imply. None leaves it to the target's values."""
    if options.task is not None:
        return options.task
    # As R's factor does.
    if target in declared_categories(table, options):
        return "classification"
    score = SCORES.get(str(options.score).casefold())
    if (score and score.task == "regression") or asks_for_numbers(options):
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


def _reserved(table: Table, target: str, options: Options) -> dict[str, Message | None]:
    """The columns that have another use than predicting, each with the reason to give."""
    reserved: dict[str, Message | None] = {target: None}
    for option, reason in _USES.items():
        if (name := getattr(options, option)) is None:
            continue
        if table.resolve(name) == target:
            flag = "--" + option.replace("_", "-")
            raise VoisinError(
                msg("The target cannot also be the column of {option}. Remove it.", option=flag)
            )
        # A time tells the season and the trend. The name of a group tells nothing about a new one.
        if option != "time" or options.classic:
            reserved[table.resolve(name)] = reason
    return reserved


def _giving_the_target_away(
    table: Table, target: str, options: Options, notices: list[Notice]
) -> dict[str, Message | None]:
    """A source of a derived target may be known beforehand, so --columns can keep it. Its results are not."""
    if not (tied := tied_to(table, target)):
        return {}
    named = column_names(table, options.columns) + column_names(table, options.text)
    results = sorted(computed_from(table, [target]))
    if leaking := [name for name in results if name in named]:
        raise VoisinError(
            msg(
                '"{column}" is computed from the target, so it would give the answer away. '
                "Take it out of --columns.",
                column=leaking[0],
            )
        )
    told = [*named, *column_names(table, options.drop)]
    notices += columns_left_out({name: why for name, why in tied.items() if name not in told}, results)
    return dict(tied)


def _usable_rows(
    table: Table, target: Column, options: Options, notices: list[Notice]
) -> tuple[Rows, Floats | None]:
    """The positions of the rows that have a target and count for something, and their weights."""
    notices += rows_left_out(table, target.name, np.isnan(target.values))
    rows, dropped = complete_rows(table, options, ~np.isnan(target.values))
    notices += dropped
    if options.row_weight is None:
        return rows, None
    column = table.column(options.row_weight, ColumnType("number"))
    weights = column.values[rows]
    if column.name == table.weighted_by:
        # As SPSS counts a missing or negative weight.
        weights = np.fmax(weights, 0)
    if not (weights >= 0).all() or not weights.any():
        row = int(rows[np.argmin(weights >= 0)])
        raise VoisinError(
            msg(
                'Column "{column}", {place}: {value} cannot be a weight. Give each row a number from 0 up, '
                'and some more than 0. --drop-missing "{column}" leaves out the rows that have none.',
                column=column.name,
                place=table.place(row),
                value=Source(column.name, column.type).show(column.values[row], ()),
            )
        )
    if count := int(np.count_nonzero(weights == 0)):
        text = plural(
            "{n} row has a weight of 0 and is left out.",
            "{n} rows have a weight of 0 and are left out.",
            count,
        )
        notices.append(Notice("rows-left-out", text))
    return rows[weights > 0], weights[weights > 0]


@contextmanager
def in_the_test(table: Table, notices: list[Notice]) -> Iterator[list[Notice]]:
    """Errors, the table's notices and those added to the list say which of the two tables they are about."""
    found: list[Notice] = []
    try:
        yield found
    except VoisinError as error:
        raise VoisinError(msg("Test table: {text}", text=error.message)) from None
    notices += [
        Notice(one.code, msg("Test table: {text}", text=one.message)) for one in table.notices + found
    ]


def _with_test_rows(
    table: Table,
    options: Options,
    target: Column,
    read: Target,
    keys: Column | None,
    inputs: Inputs,
    units: Units,
    derived: tuple[Any, ...],
    notices: list[Notice],
) -> tuple[Rows, Inputs, Units]:
    """The usable rows of a test table, read as the training rows were, and put after those."""
    column = None if table.find(target.name) is None else table.column(target.name, target.type)
    if column is None or np.isnan(column.values).all():
        raise VoisinError(
            msg(
                'No row has a value of "{target}" to compare with its prediction. To predict these rows, '
                "remove --test, add --save, and give them to voisin predict.",
                target=target.name,
            )
        )
    rows, weights = _usable_rows(table, column, options, notices)
    y, own = column.values[rows], read_inputs(table, inputs.sources, derived).take(rows)
    if read.classes:
        codes, places = np.unique(y.astype(np.intp), return_inverse=True)
        y = np.array([_trained_class(read.classes, column.levels[code]) for code in codes])[places]
    columns = zip(inputs.values.T, inputs.levels, own.values.T, own.levels, strict=True)
    values, levels = zip(*(_stacked(*both) for both in columns), strict=True)
    numbers = np.append(inputs.row_numbers, own.row_numbers)
    stacked: Any = np.append(units.of_row, len(units) + np.arange(len(rows))) if units.copies else None
    if keys is not None:
        theirs = _keys(table, keys.name, rows, keys.type)
        stacked = _stacked(keys.values, keys.levels, theirs.values, theirs.levels)[0]
    everyone = Units.of(np.append(units.y, y), units.numeric, stacked, units.ordered)
    weights = None if weights is None or units.weights is None else np.append(units.weights, weights)
    return (
        rows,
        replace(inputs, values=np.column_stack(values), levels=levels, row_numbers=numbers),
        replace(everyone, copies=units.copies, weights=weights),
    )


def _trained_class(classes: tuple[Label, ...], label: Label) -> int:
    try:
        return class_number(classes, label)
    except VoisinError:
        raise VoisinError(
            msg(
                'No training row has the class "{label}", so no model could predict it. Correct its '
                "spelling, or move some of its rows to the training table. The classes are: {classes}.",
                label=str(label),
                classes=abridge(map(str, classes)),
            )
        ) from None


def _stacked(
    first: Floats, levels: tuple[Label, ...], second: Floats, second_levels: tuple[Label, ...]
) -> tuple[Floats, tuple[Label, ...]]:
    """One column's values in two tables, end to end, and their levels."""
    places = {level: place for place, level in enumerate(dict.fromkeys(levels + second_levels))}
    if second_levels:
        moved = np.array([*map(places.get, second_levels), np.nan])
        second = moved[np.fmin(second, len(second_levels)).astype(np.intp)]
    return np.append(first, second), tuple(places)


def _copies_across(
    table: Table, rows: Rows, test_table: Table, tested: Rows, chosen: Chosen, inputs: Inputs, units: Units
) -> Rows | None:
    """As ``_copies``, in the columns that both tables have. An equal name tells against chance."""
    target = [units.y.astype(np.float64).__getitem__]
    if not len(equal_rows(inputs.values, target)[0]):
        return None

    def cells(name: str) -> Floats:
        parts = [one.cells[one.resolve(name)].take(own) for one, own in ((table, rows), (test_table, tested))]
        codes: dict[str, float] = {}
        texts = (str(cell) for part in parts for cell in part.to_list())
        return np.array([codes.setdefault(text, len(codes)) for text in texts], np.float64)

    names = [note.name for note in chosen.left_out if test_table.find(note.name)]
    others = [cells(name) for name in names if not holds_serial_numbers(table, name)]
    return find_copies(np.column_stack([inputs.values, *others]), target)


def _keys(table: Table, name: str, rows: Rows, read_as: ColumnType | None) -> Column:
    """Groups are read as text, so that long numeric identifiers that float64 would merge stay apart."""
    column = table.column(name, read_as)
    if read_as is None and column.type.kind == "category":
        raise VoisinError(msg('--time needs dates or numbers, but "{column}" holds text.', column=name))
    lacking = rows[np.isnan(column.values[rows])]
    if len(lacking):
        raise VoisinError(
            msg(
                'Column "{column}" splits the rows, but is empty in {place}. Fill it, or use '
                '--drop-missing "{column}".',
                column=name,
                place=table.place(int(lacking[0])),
            )
        )
    return replace(column, values=column.values[rows])
