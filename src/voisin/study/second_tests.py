"""Where a test may be too easy, the model is scored again under a stricter design, and a notice says why.

A test flatters a model that reads its answer in a column, remembers a copy of the row, recognises a person
from their other rows, or fills a gap between known dates. None of this changes the model or its own score.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from voisin.errors import quoted
from voisin.learners.learner import Rows, Split
from voisin.learners.units import Units
from voisin.locale import Text, msg, plural
from voisin.metrics.outcome import Floats, target_steps
from voisin.notices import Notice
from voisin.recipe.columns import names_an_entity, readable
from voisin.recipe.inputs import Source
from voisin.study.problem import Problem
from voisin.study.result import Study
from voisin.study.selection import train
from voisin.study.testing import HeldOut, SecondTest, Stricter
from voisin.table.column import ColumnType
from voisin.tuning.splits import hold_out

Found = Iterator[Notice | SecondTest | None]

# A leak shows as well on a sample, and each column is sorted.
_MOST_ROWS_SORTED = 10_000
# A column gives the target away when sorting by it leaves this little of the target's variation.
_CLASSES_GIVEN_AWAY, _NUMBERS_GIVEN_AWAY = 0.05, 0.01
# With fewer changes of the target to lose, some column would sort it by chance.
_FEWEST_CHANGES = 15
# These are rules of thumb, which docs/notices.md states, and not measured values.
_FEW_ENTITIES, _REPEATED_SHARE = 7, 0.1
# Unless two rows of one group differ by under this share of what any two do, there is nothing to recognise.
_ALIKE = 0.9
# On fewer rows, the score of the latest ones says too little to be given.
_FEWEST_LATEST = 10


def with_second_tests(study: Study) -> Study:
    found = [one for look in (_leaks, _copies, _overlap, _time, _groups) for one in look(study)]
    tests = {one.kind: one for one in found if isinstance(one, SecondTest)}
    return replace(study, second_tests=tests, doubts=[one for one in found if isinstance(one, Notice)])


def _judged(
    study: Study, kind: Stricter, columns: Sequence[str], trial: HeldOut | None, description: Text
) -> SecondTest | None:
    if trial is None or study.trial is None:
        return None
    score, rows, worse = study.score, len(trial.inputs), trial.clearly_worse(study.trial, study.score)
    same_rows = kind.startswith("without") or study.problem.test_table is not None
    return SecondTest(
        kind, (*columns,), description, rows, trial.estimate(score), trial.baseline(score), worse, same_rows
    )


def _other_test_rows(study: Study, flawed: NDArray[np.bool_]) -> HeldOut | None:
    return None if study.trial is None or flawed.all() else study.trial.take(np.flatnonzero(~flawed))


def _can_fit_again(study: Study) -> bool:
    """There must be a test to compare with. A large folder holds only a sample of its rows."""
    return study.trial is not None and not study.model.learner.sharded


def _split_again(study: Study, units: Units, rows: Rows) -> HeldOut | None:
    """The chosen settings, fitted again without whole ``units`` that make the test's share of these rows."""
    problem, among = study.problem, units.take(rows)
    size = len(rows) * len(problem.design.test) // len(problem.y)
    if not _can_fit_again(study) or len(among) < 2 or (units.ordered and size < _FEWEST_LATEST):
        return None
    cut = hold_out(among, size, np.random.default_rng(study.options.seed))
    return HeldOut.again(study, replace(problem, units=units), Split(rows[cut.train], rows[cut.validation]))


def _tuned_without(study: Study, names: list[str]) -> HeldOut | None:
    """The chosen family is tuned afresh: a depth or a threshold that suited the leak would not do."""
    problem, inputs, design = study.problem, study.problem.inputs, study.design
    kept = [column for column, source in enumerate(inputs.sources) if source.name not in names]
    if not (kept and _can_fit_again(study)):
        return None
    sources, levels = tuple(inputs.sources[c] for c in kept), tuple(inputs.levels[c] for c in kept)
    problem = replace(
        problem,
        inputs=replace(inputs, sources=sources, values=inputs.values.take(kept, axis=1), levels=levels),
        grids=[grid for grid in problem.grids if grid.family == study.best.family],
    )
    try:
        chosen = train(problem)
        return HeldOut.of(chosen.model, problem, Split(design.train, design.test), chosen.misses)
    except ValueError:
        # A parameter that was given may need those columns.
        return None


def _leaks(study: Study) -> Found:
    # A smooth series is sorted by its dates, which are known beforehand and have a notice of their own.
    clock = None if study.time_order is None else study.time_order.column
    if not (names := [name for name in _telling_columns(study.problem) if name != clock]):
        return
    text = plural(
        'The column {names} predicts "{target}" almost perfectly by itself. If it is not known '
        "before the target is, the score is false: leave it out with --drop.",
        'The columns {names} each predict "{target}" almost perfectly. If one is not known '
        "before the target is, the score is false: leave it out with --drop.",
        len(names),
        names=quoted(names),
        target=study.target,
    )
    yield Notice("target-leak", text)
    rows = plural(
        "the same rows, but without the column {names}, which may give the answer away",
        "the same rows, but without the columns {names}, which may give the answer away",
        len(names),
        names=quoted(names),
    )
    yield _judged(study, "without_leaks", names, _tuned_without(study, names), rows)


def _copies(study: Study) -> Found:
    copied = study.problem.copied_test_rows
    if not (count := int(copied.sum())):
        return
    rows = plural(
        "the {n} test row that repeats no training row",
        "the {n} test rows that repeat no training row",
        len(copied) - count,
    )
    yield (test := _judged(study, "without_duplicates", [], _other_test_rows(study, copied), rows))
    finding = msg("Every test row is a copy of a training row, so the score says nothing about new rows.")
    if test is not None:
        finding = plural(
            "{n} of the {rows} test rows is a copy of a training row. "
            "On the others, the score is {value} ({score}).",
            "{n} of the {rows} test rows are copies of training rows. "
            "On the others, the score is {value} ({score}).",
            count,
            rows=len(copied),
            value=study.score.show(test.estimate.value),
            score=study.score.title,
        )
    text = msg("{finding} Remove the copies from the table.", finding=finding)
    if study.options.classic and study.problem.test_table is None:
        text = msg("{finding} Without --classic, copies stay on one side of every split.", finding=finding)
    yield Notice("duplicate-rows", text)


def _overlap(study: Study) -> Found:
    """A test table may break the rule of --group or --time."""
    units, design, given = study.problem.units, study.design, study.options.group or study.options.time
    if given is None or study.problem.test_table is None:
        return
    trained, tested, name = units.of_row[design.train], units.of_row[design.test], study.table.resolve(given)
    shared = tested <= trained.max() if units.ordered else np.isin(tested, trained)
    if not (count := int(shared.sum())):
        return
    text = plural(
        'By "{column}", {n} test row is not apart from the training rows, which may flatter the score.',
        'By "{column}", {n} test rows are not apart from the training rows, which may flatter the score.',
        count,
        column=name,
    )
    yield Notice("test-overlaps", text)
    yield _apart(study, units, name, _other_test_rows(study, shared))


def _groups(study: Study) -> Found:
    problem, test = study.problem, None
    keys = _repeated_identifiers(problem) if study.options.group is study.options.time is None else {}
    if keys and problem.test_table is None:
        rows = problem.table.positions(problem.inputs.row_numbers)
        everyone = np.arange(len(rows))
        # A row with no identifier is a group by itself.
        keys = {name: np.where(np.isnan(own[rows]), -1 - everyone, own[rows]) for name, own in keys.items()}
        differences = {name: _difference_within(codes, problem) for name, codes in keys.items()}
        # Of several such columns, the one that says most about the target.
        name = min(differences, key=differences.__getitem__)
        if differences[name] < _ALIKE:
            groups = Units.of(problem.y, not problem.classes, keys[name])
            groups = replace(groups, weights=problem.units.weights)
            yield (test := _apart(study, groups, name, _split_again(study, groups, everyone)))
    for name in keys:
        text = msg(
            'Several rows share a value of "{column}". If the model is meant for new ones, the score '
            'is too good: use --group "{column}".',
            column=name,
        )
        if test is not None and test.column == name and test.worse:
            text = msg(
                'Rows that share a value of "{column}" are alike, but they were split at random. To tune the '
                'model for new ones, use --group "{column}".',
                column=name,
            )
        yield Notice("repeated-identifier", text)


def _time(study: Study) -> Found:
    if (order := study.time_order) is None:
        return
    moments, dated = order.units(study.problem), np.flatnonzero(~np.isnan(order.times))
    yield (test := _apart(study, moments, order.column, _split_again(study, moments, dated)))
    worse = test is not None and test.worse
    if not (worse or order.dates):
        return
    if order.column is None:
        text = msg(
            "Rows that follow one another in the file are alike, but they were split at random. If they "
            "are a series, give --time a column that dates or numbers them. If they belong to the same "
            "person or place, give --group the column that names it."
        )
        yield Notice("series", text)
        return
    text = msg(
        '"{column}" puts the rows in time order, but they were split at random. To tune the model for '
        'later rows, use --time "{column}".',
        column=order.column,
    )
    if study.problem.tuning_units.ordered:
        text = msg(
            '"{column}" puts the rows in time order, and later rows are harder to predict than rows among '
            "the known dates. The model was therefore tuned for later rows. To test it on those alone, use "
            '--time "{column}". To tune it for the known dates instead, use --cv 5.',
            column=order.column,
        )
    if test is not None and not worse:
        text = msg(
            "{advice} On the latest rows, the score is not clearly worse: {value} ({score}).",
            advice=text,
            value=study.score.show(test.estimate.value),
            score=study.score.title,
        )
    yield Notice("time-column", text)


def _apart(study: Study, units: Units, column: str | None, trial: HeldOut | None) -> SecondTest | None:
    """For rows that are later than the training rows, or of other groups."""
    if trial is None:
        return None
    count = len(trial.inputs)
    if column is None:
        rows = msg("the last {count} rows of the file, predicted from the earlier ones", count=count)
        return _judged(study, "latest", [], trial, rows)
    if units.ordered:
        rows = msg(
            'the latest {count} rows by "{column}", predicted from the earlier ones',
            count=count,
            column=column,
        )
        return _judged(study, "latest", [column], trial, rows)
    rows = plural(
        '{n} row whose "{column}" it has never met',
        '{n} rows whose "{column}" it has never met',
        count,
        column=column,
    )
    return _judged(study, "new_groups", [column], trial, rows)


def _telling_columns(problem: Problem) -> list[str]:
    """Those that give the target away by themselves."""
    inputs, classes = problem.inputs, bool(problem.classes)
    rows, target = problem.shuffled_target(problem.design.train, _MOST_ROWS_SORTED)
    by_chance = target_steps(target, classes).sum()
    changes = by_chance if classes else len(rows) / 2
    if len(inputs.sources) < 2 or changes < _FEWEST_CHANGES:
        return []
    unavoidable = target_steps(np.sort(target), classes).sum()
    limit = by_chance * (_CLASSES_GIVEN_AWAY if classes else _NUMBERS_GIVEN_AWAY)

    def tells(source: Source, values: Floats) -> bool:
        order = np.argsort(values, kind="stable")
        steps = target_steps(target[order], classes)
        if steps.sum() - unavoidable < limit:
            return True
        if source.has_order:
            return False
        # Levels have no order, so the steps from one to the next say nothing.
        within = steps[np.diff(np.nan_to_num(values[order], nan=-1)) == 0]
        share = len(within) / len(steps)
        return bool(changes * share >= _FEWEST_CHANGES and within.sum() < limit * share)

    columns = zip(inputs.sources, inputs.values[rows].T, strict=True)
    return [source.name for source, values in columns if tells(source, values)]


def _repeated_identifiers(problem: Problem) -> dict[str, Floats]:
    """The codes of each column, used or not, that seems to name people or things and repeats them."""
    table, found = problem.table, {}
    for name in (name for name in table.names if name != problem.target and names_an_entity(name)):
        if (column := readable(table, name, ColumnType("category"))) is not None:
            filled = np.count_nonzero(~np.isnan(column.values))
            if _FEW_ENTITIES < len(column.levels) < filled * (1 - _REPEATED_SHARE):
                found[name] = column.values
    return found


def _difference_within(keys: Floats, problem: Problem) -> float:
    """How much the targets of two rows of one group differ, as a share of what those of any two rows do."""
    rows, y = problem.shuffled_target(np.arange(len(keys)))
    order, classes = np.argsort(keys[rows], kind="stable"), bool(problem.classes)
    within = target_steps(y[order], classes)[np.diff(keys[rows][order]) == 0]
    anywhere = target_steps(y, classes)
    return float(within.mean() / anywhere.mean()) if len(within) and anywhere.any() else 1.0
