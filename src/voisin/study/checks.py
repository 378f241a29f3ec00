"""Notices that protect a study's conclusion. None of them changes the model or its score."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from voisin.errors import quoted
from voisin.locale import msg, plural
from voisin.metrics.intervals import beats
from voisin.metrics.scores import SCORES
from voisin.notices import Notice
from voisin.study.result import Study

# These are rules of thumb, which docs/notices.md states, and not measured values.
_SMALL_TEST, _FEW_GROUPS = 30, 5
_FEW_OF_A_CLASS = 10
_DOMINANT = 0.8
# A difference varies at most as much as its two sides together: twice the score's own interval, if they vary
# alike. The rest is a margin for a baseline that varies more.
_REACHES, _LARGE_TEST = 3, 100


def check(study: Study) -> list[Notice]:
    checks = (_skill, _test_size, _scarce_classes, _dominance)
    return [notice for run in checks for notice in run(study)]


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
