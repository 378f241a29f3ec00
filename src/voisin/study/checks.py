"""Notices that protect a study's conclusion. None of them changes the model or its score."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from voisin.errors import quoted
from voisin.locale import msg, plural
from voisin.metrics.intervals import beats
from voisin.metrics.outcome import ranks_of, target_steps
from voisin.metrics.scores import SCORES
from voisin.notices import Notice
from voisin.recipe.inputs import Floats, Source
from voisin.study.result import Study

# A leak shows as well on a sample, and each column is sorted.
_MOST_ROWS_SORTED = 10_000
# A column gives the target away when sorting by it leaves this little of the target's variation.
_CLASSES_GIVEN_AWAY, _NUMBERS_GIVEN_AWAY = 0.05, 0.01
# With fewer changes of the target to lose, some column would sort it by chance.
_FEWEST_CHANGES = 15
# These are rules of thumb, which docs/notices.md states, and not measured values.
_SMALL_TEST, _FEW_GROUPS = 30, 5
_FEW_OF_A_CLASS = 10
_DOMINANT = 0.8
# A difference varies at most as much as its two sides together: twice the score's own interval, if they vary
# alike. The rest is a margin for a baseline that varies more.
_REACHES, _LARGE_TEST = 3, 100


def check(study: Study) -> list[Notice]:
    checks = (_leaks, _duplicates, _entities, _time_order, _skill, _test_size, _scarce_classes, _dominance)
    return [notice for run in checks for notice in run(study)]


def untested(study: Study) -> Iterator[Notice]:
    if study.trial is None and study.validation_flatters:
        warning = msg(
            "No row was kept for a test. The validation score chose the model, so it is too flattering "
            "to report as its performance."
        )
        yield Notice("no-test", warning)


def _leaks(study: Study) -> Iterator[Notice]:
    inputs, y = study.problem.inputs, study.problem.y
    # Shuffled, since a file sorted by its target would otherwise convict every column with ties.
    rows = np.random.default_rng(study.options.seed).permutation(study.design.train)[:_MOST_ROWS_SORTED]
    classes = bool(study.classes)
    # Ranks, since in a skewed target a few large gaps would outweigh a perfect order.
    target = y[rows] if classes else ranks_of(y[rows])
    by_chance = target_steps(target, classes).sum()
    changes = by_chance if classes else len(rows) / 2
    if len(inputs.sources) < 2 or changes < _FEWEST_CHANGES:
        return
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
    # A smooth series is sorted by its dates, which are known beforehand and have a notice of their own.
    clock = None if study.time_order is None else study.time_order.column
    telling = [source.name for source, values in columns if source.name != clock and tells(source, values)]
    if telling:
        text = plural(
            'The column {names} predicts "{target}" almost perfectly by itself. If it is not known '
            "before the target is, the score is false: leave it out with --drop.",
            'The columns {names} each predict "{target}" almost perfectly. If one is not known '
            "before the target is, the score is false: leave it out with --drop.",
            len(telling),
            names=quoted(telling),
            target=study.target,
        )
        yield Notice("target-leak", text)


def _duplicates(study: Study) -> Iterator[Notice]:
    if not study.repeats:
        return
    finding = msg("Every test row is a copy of a training row, so the score says nothing about new rows.")
    if (novel := study.novel) is not None:
        finding = plural(
            "{n} of the {rows} test rows is a copy of a training row. "
            "On the others, the score is {value} ({score}).",
            "{n} of the {rows} test rows are copies of training rows. "
            "On the others, the score is {value} ({score}).",
            study.repeats,
            rows=len(study.design.test),
            value=study.score.show(novel.estimate.value),
            score=study.score.title,
        )
    text = msg("{finding} Remove the copies from the table.", finding=finding)
    if study.options.classic and study.test_table is None:
        text = msg("{finding} Without --classic, copies stay on one side of every split.", finding=finding)
    yield Notice("duplicate-rows", text)


def _entities(study: Study) -> Iterator[Notice]:
    for name in study.identifiers:
        text = msg(
            'Several rows share a value of "{column}". If the model is meant for new ones, the score '
            'is too good: use --group "{column}".',
            column=name,
        )
        if (test := study.new_groups) is not None and test.column == name and test.worse:
            text = msg(
                'Rows that share a value of "{column}" are alike, but they were split at random. To tune the '
                'model for new ones, use --group "{column}".',
                column=name,
            )
        yield Notice("repeated-identifier", text)


def _time_order(study: Study) -> Iterator[Notice]:
    order, latest = study.time_order, study.latest
    worse = latest is not None and latest.worse
    if order is None or not (worse or order.dates):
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
    if latest is not None and not worse:
        text = msg(
            "{advice} On the latest rows, the score is not clearly worse: {value} ({score}).",
            advice=text,
            value=study.score.show(latest.estimate.value),
            score=study.score.title,
        )
    yield Notice("time-column", text)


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
    remedy = msg("a larger --test-size") if study.test_table is None else msg("a larger test table")
    if groups is not None and not study.problem.units.copies:
        text = plural(
            "With {n} test group, the test score is too uncertain to tell much. "
            "Give more groups, or {remedy}.",
            "With {n} test groups, the test score is too uncertain to tell much. "
            "Give more groups, or {remedy}.",
            groups,
            remedy=remedy,
        )
    else:
        text = plural(
            "With {n} test row, the test score is too uncertain to tell much. Give more rows, or {remedy}.",
            "With {n} test rows, the test score is too uncertain to tell much. Give more rows, or {remedy}.",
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
