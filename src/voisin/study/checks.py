"""Notices that protect a study's conclusion. Where its test may be too easy, a stricter one is made too.

A test flatters a model that reads its answer in a column, remembers a copy of the row, recognises a person
from their other rows, or fills a gap between known dates. None of this changes the model or its own score.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import quoted
from voisin.learners.learner import Rows, Split
from voisin.learners.units import Units
from voisin.locale import Message, Text, msg, plural
from voisin.metrics.intervals import beats
from voisin.metrics.outcome import Floats, target_steps
from voisin.metrics.scores import SCORES
from voisin.notices import Notice
from voisin.recipe.columns import names_a_time, names_an_entity, readable
from voisin.recipe.derived import computed_from
from voisin.recipe.inputs import Source
from voisin.study.problem import Problem
from voisin.study.result import Study
from voisin.study.selection import train
from voisin.study.testing import HeldOut, SecondTest
from voisin.table.column import ColumnType
from voisin.tuning.splits import hold_out

# A second test comes with the name of its attribute in a Study.
Found = Iterator[Notice | tuple[str, SecondTest | None]]

# A leak shows as well on a sample, and each column is sorted.
_MOST_ROWS_SORTED = 10_000
# A column gives the target away when sorting by it leaves this little of the target's variation.
_CLASSES_GIVEN_AWAY, _NUMBERS_GIVEN_AWAY = 0.05, 0.01
# With fewer changes of the target to lose, some column would sort it by chance.
_FEWEST_CHANGES = 15
_UNDATED_SHARE = 0.01
# These are rules of thumb, which docs/notices.md states, and not measured values.
_FEW_ENTITIES, _REPEATED_SHARE = 7, 0.1
_SMALL_TEST, _FEW_GROUPS, _FEW_OF_A_CLASS, _DOMINANT = 30, 5, 10, 0.8
# Whatever its name, a column follows people if the file starts with so many runs, nearly all of one length.
_FEWEST_RUNS, _EQUAL_RUNS, _FIRST_ROWS = 20, 0.8, 5_000
# Unless two rows of one group differ by under this share of what any two do, there is nothing to recognise.
_ALIKE = 0.9
# On fewer rows, the score of the latest ones says too little to be given.
_FEWEST_LATEST = 10

# A difference varies at most as much as its two sides together: twice the score's own interval, if they vary
# alike. The rest is a margin for a baseline that varies more.
_REACHES, _LARGE_TEST = 3, 100


def checked(study: Study) -> Study:
    """With its second tests, and the notices that bear on its conclusion."""
    looks = (_leaks, _copies, _overlap, _time, _groups, _skill, _test_size, _scarce_classes, _dominance)
    found = [one for look in looks for one in look(study)]
    tests: dict[str, Any] = dict(one for one in found if not isinstance(one, Notice))
    doubts = [one for one in found if isinstance(one, Notice)]
    # Dates that change nothing are worth a remark, and put nothing in doubt.
    calm = tests.get("latest") and not (tests["latest"].worse or study.widened)
    remarks = [one for one in doubts if calm and one.code == "time-column"]
    doubts = [one for one in doubts if one not in remarks]
    return replace(study, **tests, doubts=doubts, remarks=study.remarks + remarks)


def _judged(
    study: Study, columns: Sequence[str], trial: HeldOut | None, description: Text, same_rows: bool = True
) -> SecondTest | None:
    if trial is None or study.trial is None:
        return None
    score, rows, worse = study.score, len(trial.inputs), trial.clearly_worse(study.trial, study.score)
    return SecondTest(
        (*columns,), description, rows, trial.estimate(score), trial.baseline(score), worse, same_rows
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
    leaking = {*names, *computed_from(problem.table, names)}
    kept = [column for column, source in enumerate(inputs.sources) if source.name not in leaking]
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
    if not (names := _telling_columns(study)):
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
    yield "without_leaks", _judged(study, names, _tuned_without(study, names), rows)


def _copies(study: Study) -> Found:
    copied = study.problem.copied_test_rows
    if not (count := int(copied.sum())):
        return
    rows = plural(
        "the {n} test row that repeats no training row",
        "the {n} test rows that repeat no training row",
        len(copied) - count,
    )
    yield "novel", (test := _judged(study, [], _other_test_rows(study, copied), rows))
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
    yield (
        "latest" if units.ordered else "new_groups",
        _apart(study, units, name, _other_test_rows(study, shared)),
    )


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
            groups = problem.units_by(keys[name])
            yield "new_groups", (test := _apart(study, groups, name, _split_again(study, groups, everyone)))
    for name in keys:
        text = msg(
            'Several rows share a value of "{column}". If the model is meant for people or things that it '
            'has never met, the score is too good: use --group "{column}".',
            column=name,
        )
        if test is not None and test.column == name and test.worse:
            text = msg(
                'Rows that share a value of "{column}" are alike, but they were split at random. To tune the '
                'model for new ones, use --group "{column}".',
                column=name,
            )
            text = _uncovered(text)
        yield Notice("repeated-identifier", text)


def _time(study: Study) -> Found:
    if (order := study.time_order) is None:
        return
    moments, dated = order.units(study.problem), np.flatnonzero(~np.isnan(order.times))
    yield "latest", (test := _apart(study, moments, order.column, _split_again(study, moments, dated)))
    worse = test is not None and test.worse
    if not (worse or order.dates):
        return
    if order.column is None:
        text = msg(
            "Rows that follow one another in the file are alike, but they were split at random. If they "
            "are a series, give --time a column that dates or numbers them. If they belong to the same "
            "person or place, give --group the column that names it."
        )
        yield Notice("series", _uncovered(text))
        return
    text = msg(
        '"{column}" puts the rows in time order, but they were split at random. To tune the model for '
        'later rows, use --time "{column}".',
        column=order.column,
    )
    if study.widened:
        text = msg(
            "{advice} Its intervals and sets (--coverage) are already widened for later rows. For rows among "
            "the known dates, --cv 5 keeps them narrow.",
            advice=text,
        )
    elif worse:
        text = _uncovered(text)
    if test is not None and not worse:
        text = msg(
            "{advice} On the latest rows, the score is not clearly worse: {value} ({score}).",
            advice=text,
            value=study.score.show(test.estimate.value),
            score=study.score.title,
        )
    yield Notice("time-column", text)


def _uncovered(advice: Message) -> Message:
    return msg(
        "{advice} Without that, the intervals and sets of --coverage are too narrow for such rows.",
        advice=advice,
    )


def _apart(study: Study, units: Units, column: str | None, trial: HeldOut | None) -> SecondTest | None:
    """For rows that are later than the training rows, or of other groups."""
    if trial is None:
        return None
    count = len(trial.inputs)
    rows = msg("the last {count} rows of the file, predicted from the earlier ones", count=count)
    if column is not None and units.ordered:
        rows = msg(
            'the latest {count} rows by "{column}", predicted from the earlier ones',
            count=count,
            column=column,
        )
    elif column is not None:
        rows = plural(
            '{n} row whose "{column}" it has never met',
            '{n} rows whose "{column}" it has never met',
            count,
            column=column,
        )
    return _judged(
        study, [] if column is None else [column], trial, rows, study.problem.test_table is not None
    )


def _telling_columns(study: Study) -> list[str]:
    """Those that give the target away by themselves."""
    problem, inputs, classes = study.problem, study.problem.inputs, bool(study.classes)
    rows, target = problem.shuffled_target(problem.design.train, _MOST_ROWS_SORTED)
    by_chance = target_steps(target, classes).sum()
    changes = by_chance if classes else len(rows) / 2
    if len(inputs.sources) < 2 or changes < _FEWEST_CHANGES:
        return []
    unavoidable = target_steps(np.sort(target), classes).sum()
    limit = by_chance * (_CLASSES_GIVEN_AWAY if classes else _NUMBERS_GIVEN_AWAY)
    # A smooth series is sorted by its dates, and by whatever grows with them. A leak does clearly better.
    # A date that some rows lack is no clock: it may be that of the outcome.
    times = problem.units.of_row if problem.units.ordered else study.time_order and study.time_order.times
    if isinstance(times, np.ndarray) and np.isnan(times).mean() < _UNDATED_SHARE:
        by_time = target_steps(target[np.argsort(times[rows], kind="stable")], classes).sum()
        limit = min(limit, (by_time - unavoidable) / 2)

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
    in_runs = {
        source.name
        for source, values in zip(problem.inputs.sources, problem.inputs.values[:_FIRST_ROWS].T, strict=True)
        if not (source.holds_dates or names_a_time(source.name)) and _in_equal_runs(values)
    }
    for name in (
        name for name in table.names if name in in_runs or (name != problem.target and names_an_entity(name))
    ):
        if (column := readable(table, name, ColumnType("category"))) is not None:
            filled = np.count_nonzero(~np.isnan(column.values))
            if _FEW_ENTITIES < len(column.levels) < filled * (1 - _REPEATED_SHARE):
                found[name] = column.values
    return found


def _in_equal_runs(values: Floats) -> bool:
    """As in a panel, which lists each person's few years together. A mere sort gives runs of any length."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    sizes = np.diff(starts, append=len(values))
    usual = np.bincount(sizes).argmax()
    if not (1 < usual < len(sizes) >= _FEWEST_RUNS and np.mean(sizes == usual) >= _EQUAL_RUNS):
        return False
    return len(np.unique(values)) == len(starts) and not (values % 1).any()


def _difference_within(keys: Floats, problem: Problem) -> float:
    """How much the targets of two rows of one group differ, as a share of what those of any two rows do."""
    rows, y = problem.shuffled_target(np.arange(len(keys)))
    order, classes = np.argsort(keys[rows], kind="stable"), bool(problem.classes)
    within = target_steps(y[order], classes)[np.diff(keys[rows][order]) == 0]
    anywhere = target_steps(y, classes)
    return float(within.mean() / anywhere.mean()) if len(within) and anywhere.any() else 1.0


def untested(study: Study) -> Iterator[Notice]:
    if study.trial is None and study.validation_flatters:
        warning = msg(
            "No row was kept for a test. The validation score chose the model, so it is too flattering "
            "to report as its performance."
        )
        yield Notice("no-test", warning)


def _skill(study: Study) -> Iterator[Notice]:
    trial, score = study.trial, study.score
    # A constant has a perfect recall, and guessing beats any constant's mean F1. Neither earns any kappa.
    if score.name in ("recall", "specificity") or (score.name == "f1" and study.positive is None):
        score = SCORES["kappa"]
    if trial is None or (score is study.score and _far_ahead(study)):
        return
    if beats(score, trial.outcome, trial.trivial, trial.groups, times=trial.times):
        return
    ours, trivial = (score.sign * score.measure(one)[0] for one in (trial.outcome, trial.trivial))
    if ours > np.nan_to_num(trivial):
        text = plural(
            "The model is ahead of a prediction that looks at no column, but on {n} test row that "
            "lead could be luck. Do not rely on it before a test on more rows.",
            "The model is ahead of a prediction that looks at no column, but on {n} test rows that "
            "lead could be luck. Do not rely on it before a test on more rows.",
            len(trial.outcome.truth),
        )
    else:
        text = msg(
            "On the test rows, the model is no better than a prediction that looks at no column. "
            "Do not rely on it: try more rows, other columns or other models."
        )
    yield Notice("no-skill", text)


def _far_ahead(study: Study) -> bool:
    """Whether the lead is too large to need an interval of its own, which would cost as much as the first."""
    headline, sign = study.headline, study.score.sign
    if headline is None or headline.interval is None or headline.value is None or study.baseline is None:
        return False
    reach = max(sign * (headline.value - end) for end in headline.interval)
    return (
        len(study.design.test) >= _LARGE_TEST and sign * (headline.value - study.baseline) > _REACHES * reach
    )


def _test_size(study: Study) -> Iterator[Notice]:
    trial, lead, rows = study.trial, study.lead, len(study.design.test)
    if trial is None or lead is None:
        return
    groups = None if trial.groups is None else len(np.unique(trial.groups))
    if not (lead.vague or rows < _SMALL_TEST or (groups or _FEW_GROUPS) < _FEW_GROUPS):
        return
    remedy = msg("a larger --test-size") if study.problem.test_table is None else msg("a larger test table")
    if groups is not None and not study.problem.units.copies:
        text = plural(
            "With {n} test group, the test score is imprecise. Give more groups, or {remedy}.",
            "With {n} test groups, the test score is imprecise. Give more groups, or {remedy}.",
            groups,
            remedy=remedy,
        )
    else:
        text = plural(
            "With {n} test row, the test score is imprecise. Give more rows, or {remedy}.",
            "With {n} test rows, the test score is imprecise. Give more rows, or {remedy}.",
            rows,
            remedy=remedy,
        )
    yield Notice("small-test", text)


def _scarce_classes(study: Study) -> Iterator[Notice]:
    if not study.classes or (study.design.kind == "none" and study.trial is None):
        return
    counts = np.bincount(study.training.y, minlength=len(study.classes))
    if study.model.learner.sharded:
        counts = study.model.learner.class_sizes_
    scarce = [
        str(label) for label, count in zip(study.classes, counts, strict=True) if count < _FEW_OF_A_CLASS
    ]
    if scarce:
        text = plural(
            "The class {names} has fewer than {limit} training rows, too few to validate. "
            "Collect more, or merge it with another.",
            "The classes {names} have fewer than {limit} training rows, too few to validate. "
            "Collect more, or merge them with others.",
            len(scarce),
            names=quoted(scarce),
            limit=_FEW_OF_A_CLASS,
        )
        yield Notice("scarce-class", text)


def _dominance(study: Study) -> Iterator[Notice]:
    plan, learner = study.best.plan, study.model.learner
    if plan.scale != "none" or not learner.keeps_rows or learner.coding().scale == "none":
        return
    shares = study.column_shares
    name = max(shares, key=shares.__getitem__)
    if len(shares) > 1 and shares[name] > _DOMINANT:
        text = msg(
            'Unscaled, "{column}" makes {share:.0%} of the squared distances, and the other columns hardly '
            "count. Remove --scale none unless that is intended.",
            column=name,
            share=shares[name],
        )
        yield Notice("dominant-column", text)
