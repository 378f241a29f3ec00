"""A study of more rows than one machine holds.

An ordinary study of a sample chooses and learns the recipe. K is then chosen, and the model tested,
against all the training rows, which stay in their shards.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voisin.distributed.estimators import sharded_like
from voisin.distributed.folder import Preparer, first_of_each_class, gather, take_census
from voisin.errors import VoisinError
from voisin.learners import own_name
from voisin.learners.learner import Rows, Split
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.options import words
from voisin.recipe.report import column_notes
from voisin.recipe.target import read_target
from voisin.study.goal import set_goal
from voisin.study.options import Options
from voisin.study.problem import pose, task_of
from voisin.study.result import Study, Whole
from voisin.study.run import calibrated, conduct, tested
from voisin.table.column import level_key
from voisin.table.options import Reading
from voisin.table.read.folder import Part, file_checksum, parts_of
from voisin.table.table import Table
from voisin.tuning.splits import Design, rows_for
from voisin.tuning.tuner import Candidate
from voisin.tuning.validation import Validation

# A folder of no more rows than this is gathered, and studied as any table is.
_GATHERED_ROWS = 200_000
_SAMPLE_ROWS, _VALIDATION_ROWS, _TEST_ROWS = 50_000, 10_000, 40_000
_MOST_HELD_OUT = 1_000_000
# More rows favour a larger K than the sample chose.
_K_GROWTH, _LARGEST_K = (1.5, 2, 3, 4), 200
_UNAVAILABLE = ("group", "time", "cv", "repeats")


def study_folder(folder: Any, target: str, options: Options, reading: Reading) -> Study:
    parts = parts_of(folder)
    total = parts[-1].first + parts[-1].rows
    if total <= _GATHERED_ROWS:
        table = _named(gather(parts, np.arange(total), reading), folder, parts)
        return tested(conduct(table, pose(table, target, options), options))
    _check(options)
    sample, validating, testing = _draw(total, options)
    sample = _with_every_class(parts, sample, target, options, reading)
    validating, testing = (np.setdiff1d(rows, sample) for rows in (validating, testing))
    held_out = np.union1d(validating, testing)
    table = _named(gather(parts, np.union1d(sample, testing), reading), folder, parts)
    on_sample = replace(options, validation_size=None)
    pilot = conduct(table, pose(table, target, on_sample, np.isin(table.row_numbers - 1, testing)), on_sample)

    preparer = Preparer.of(pilot.model, pilot.problem.target_type, reading, options.drop_missing)
    study, scored = _choose(pilot, parts, validating, held_out, preparer)
    census, gaps = take_census(parts, testing, preparer)
    best = (
        study.best.learner.with_params({}).adapt(pilot.model.legend).fit(pilot.training.X, pilot.training.y)
    )
    learner = sharded_like(replace(study.model, learner=best)).take_shards(*census)

    design = pilot.design
    trained = np.broadcast_to(np.intp(0), learner.n_samples_fit_)
    split = Split(trained[scored:], trained[:scored])
    whole = Whole(
        total, Design(trained, design.test, [split], "holdout", 1, plural("{n} holdout", "{n} holdouts", 1))
    )
    missing: Any = pilot.problem.inputs.take(design.test).missing + [
        gaps.missing[i] for i in range(len(pilot.model.columns))
    ]
    notes = {note.name: note for note in column_notes(pilot.model.recipe, pilot.problem.inputs, missing)}
    remarks = [notice for notice in pilot.remarks if notice.code != "rows-left-out"]
    return tested(
        replace(
            study,
            options=options,
            whole=whole,
            model=replace(study.model, learner=learner, training=None),
            columns=tuple(notes.get(note.name, note) for note in pilot.columns),
            remarks=[*remarks, *_notices(whole, len(design.train)), *gaps.unseen_notices()],
        )
    )


def _check(options: Options) -> None:
    given = [name for name in _UNAVAILABLE if getattr(options, name) != getattr(Options, name)]
    given += ["model"] if [own_name(str(name)) for name in words(options.model)] != ["knn"] else []
    given += ["metric gower"] if "gower" in str([options.metric, options.param]) else []
    if given:
        raise VoisinError(
            msg(
                "A folder of more than {rows} rows is studied with KNN and a random holdout. "
                "Remove --{option}.",
                rows=_GATHERED_ROWS,
                option=given[0],
            )
        )


def _draw(total: int, options: Options) -> list[Rows]:
    """The positions of the sample, the validation rows and the test rows. No row is in two."""
    default_test = options.test_size is None
    test = min(_TEST_ROWS, total // 5) if default_test else rows_for(options.test_size, total, "--test-size")
    validation = min(_VALIDATION_ROWS, total // 10)
    if options.validation_size is not None:
        validation = max(1, rows_for(options.validation_size, total, "--validation-size"))
    most = min(_MOST_HELD_OUT, total - _SAMPLE_ROWS)
    if test + validation > most:
        raise VoisinError(
            msg(
                "The validation and test rows of this folder may number {most} together. "
                "Use a smaller --test-size or --validation-size.",
                most=most,
            )
        )
    drawn = np.random.default_rng(options.seed).choice(total, _SAMPLE_ROWS + validation + test, replace=False)
    return [np.sort(rows) for rows in np.split(drawn, [_SAMPLE_ROWS, _SAMPLE_ROWS + validation])]


def _with_every_class(
    parts: Sequence[Part], sample: Rows, target: str, options: Options, reading: Reading
) -> Rows:
    table = gather(parts, sample, reading)
    column, _ = read_target(table, table.resolve(target), task_of(table, table.resolve(target), options))
    if column.type.kind != "category":
        return sample
    seen = set(map(level_key, column.levels))
    firsts = first_of_each_class(parts, column.name, reading)
    return np.union1d(
        sample, np.array([row for label, row in firsts.items() if level_key(label) not in seen], np.intp)
    )


def _choose(
    pilot: Study, parts: Sequence[Part], validating: Rows, held_out: Rows, preparer: Preparer
) -> tuple[Study, int]:
    """Choose among the swept parameters again, with every training row as a possible neighbour."""
    best, options = pilot.best, pilot.options
    fixed = {name: value for name, value in best.params.items() if name not in best.base.swept}
    grid = [c.params for c in pilot.scores.candidates if fixed.items() <= c.params.items()]
    if options.k is None and "n_neighbors" not in str(options.param):
        top = max(params["n_neighbors"] for params in grid)
        larger = {min(_LARGEST_K, round(factor * best.params["n_neighbors"])) for factor in _K_GROWTH}
        grid += [
            {**params, "n_neighbors": k}
            for params in grid
            if params["n_neighbors"] == top
            for k in sorted(larger)
            if k > top
        ]
    candidates = [Candidate(best.family, params, best.base) for params in grid]
    numbered = [candidate.learner.with_params({}).number_classes(pilot.classes) for candidate in candidates]
    swept = [{name: getattr(one, name) for name in best.base.swept if hasattr(one, name)} for one in numbered]

    rows = preparer.prepare(gather(parts, validating, preparer.reading))
    learner = sharded_like(pilot.model).take_shards(*take_census(parts, held_out, preparer)[0])
    made, everyone = learner.predict_candidates(rows.X, swept), np.arange(len(rows.y))
    goal, split = set_goal(pilot.problem, options), Split(everyone[:0], everyone)
    validation = Validation(
        pilot.problem.inputs,
        rows.y,
        pilot.model.legend,
        [split],
        goal.metrics,
        everyone,
        threshold=goal.fixed_threshold,
    )
    scores = validation.scores_of(candidates, made)
    choice = scores.choose(options.choose)
    threshold, calibration = calibrated(goal, validation, everyone, made.of(choice))
    model = replace(
        pilot.model, threshold=None if threshold is None else threshold.value, calibration=calibration
    )
    return replace(pilot, scores=scores, choice=choice, threshold=threshold, model=model), len(everyone)


def _named(table: Table, folder: Any, parts: Sequence[Part]) -> Table:
    table.source, table.file_checksum = str(folder), partial(_checksum, parts)
    return table


def _checksum(parts: Sequence[Part]) -> str:
    files = dict.fromkeys(part.file for part in parts)
    return hashlib.sha256(b"".join(map(file_checksum, files))).hexdigest()


def _notices(whole: Whole, sampled: int) -> list[Notice]:
    text = msg(
        "Fill values, scales, levels, column weights, the distance, the baseline and the checks come from a "
        "random sample of {sampled} training rows. K was chosen, and the model tested, against all the "
        "training rows.",
        sampled=sampled,
    )
    notices = [Notice("recipe-sampled", text)]
    if dropped := whole.rows - len(whole.design.train) - len(whole.design.test):
        lacking = plural(
            "{n} row lacks the target or a required cell, and is left out.",
            "{n} rows lack the target or a required cell, and are left out.",
            dropped,
        )
        notices.append(Notice("rows-left-out", lacking))
    return notices
