"""The main job: set test rows aside, tune on the rest, refit, and test once."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin import parallel
from voisin.distributed import cluster
from voisin.document import writing
from voisin.errors import check_choice
from voisin.learners.learner import Rows
from voisin.locale import LANGUAGES, Language
from voisin.model import file
from voisin.model.file import check_savable
from voisin.model.model import Model
from voisin.model.steps import Calibration, Predicted
from voisin.options import assignments, check_name, document_keywords, listed, sort_keywords
from voisin.recipe.columns import read_target, row_labels
from voisin.recipe.legend import Legend
from voisin.recipe.report import ColumnNote, Gaps, column_notes
from voisin.study.checks import check, untested
from voisin.study.grids import FamilyGrid
from voisin.study.latest import find_time_order, score_latest
from voisin.study.options import Options
from voisin.study.problem import Problem, define_problem, set_goal, task_of
from voisin.study.result import Study
from voisin.study.selection import (
    add_steps,
    held_out_predictions,
    refit,
    select,
    swept_again,
)
from voisin.study.testing import run_test
from voisin.table.options import Reading
from voisin.table.read.sources import is_folder
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import check_output
from voisin.tuning.choice import Scores
from voisin.tuning.validation import Validation

if TYPE_CHECKING:
    from voisin.distributed.folder import Folder

# What a folder that is too large to hold cannot do.
_NEED_EVERY_ROW = ("group", "time", "cv", "repeats")

Path = str | os.PathLike[str]


def study(
    data: Any,
    target: str,
    *,
    report: Path | None = None,
    title: str | None = None,
    author: str | None = None,
    show_rows: bool = False,
    save: Path | None = None,
    lang: Language = "en",
    jobs: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    **options: Any,
) -> Study:
    """Tune a model that predicts ``target``, and test it once on rows that took no part.

    ``data`` is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin study`` in snake case: those below, and those of ``read_table``.

    With a Dask ``client``, or a ``scheduler``'s address, the work is spread over that cluster.
    """
    check_name("target", target)
    chosen, reading = sort_keywords(options, Options, Reading)
    check_choice("lang", lang, LANGUAGES)
    if save is not None:
        for name, values in [("weights", chosen.weights), *assignments(chosen.param, "--param").items()]:
            check_savable(name, listed(values))
    if report is not None:
        check_output(writing.check_report_path(report), data)
    # A sharded model is a folder, which its writer checks.
    if save is not None and not (is_folder(data) and is_folder(save)):
        check_output(save, data, report)
    with parallel.budget(jobs), cluster.using(scheduler if client is None else client):
        with parallel.serial_blas:
            table, folder = _read(data, target, chosen, reading)
            result = run(table, target, chosen, folder)
        if save is not None:
            result.remarks.extend(file.save(result.model, save))
        if report is not None:
            writing.report(result, report, lang, title=title, author=author, show_rows=show_rows)
    return result.in_language(lang)


document_keywords(study, Options)


def run(table: Table, target: str, options: Options, folder: Folder | None = None) -> Study:
    """The steps of every study. With a ``folder``, the table holds its test rows and a sample of the rest."""
    problem = define_problem(table, target, options, None if folder is None else folder.marks_test(table))
    goal, design, seed = set_goal(problem, options), problem.design, options.seed
    grids = problem.grids
    if folder is not None:
        _check_shardable(folder, grids)
    notices = [*problem.notices, *goal.notices]

    inputs, y = problem.inputs.take(design.train), problem.y[design.train]
    legend = Legend((), problem.target, problem.classes, goal.positive)
    units = problem.units.take(design.train)
    validation = Validation(
        inputs, y, legend, design.splits, goal.metrics, units, goal.fixed_threshold, design.pooled
    )
    selection = select(grids, validation, design, options, notices)
    model, training = refit(selection.best, inputs, units, legend)
    model = _with_reading(model, table, problem, options)
    if design.kind == "none":
        # What only a prediction refuses, such as a K above the number of rows, is refused now.
        model.predict_matrix(training.X[:1])
    notices += model.learner.notices(model.legend)

    gaps: Any = problem.inputs.missing
    if folder is None:
        rows, made = held_out_predictions(model, selection.best, validation, goal)
        truth, held_out = y[rows], Predicted.of(made)
        if design.kind == "internal" and len(rows):
            scores = Scores.alone(selection.best, goal.metrics, validation.outcome(rows, made))
            selection = replace(selection, scores=scores)
            design = replace(design, scored_rows=len(rows))
    else:
        # The sample chose the model. It is validated again, with every training row as a possible neighbour.
        shards = folder.shards(model, training, problem.target_type, options.drop_missing)
        candidates = swept_again(selection, grids[0])
        truth, made = shards.validate(candidates)
        rows = np.arange(len(truth))
        scores = Scores.pooled(
            candidates, goal.metrics, replace(validation, y=truth).outcome(rows, made), rows
        )
        selection = replace(selection, scores=scores, choice=scores.choose(options.choose))
        held_out = Predicted.of(made, selection.choice)
        model, design, unsampled = shards.fit(selection.best, design, len(rows))
        gaps = problem.inputs.take(design.test).missing + [unsampled.missing[i] for i in range(len(gaps))]
        notices = folder.notices(notices, design, model) + unsampled.unseen_notices()
    model, threshold, misses = add_steps(model, goal, units, rows, truth, held_out)

    score = goal.metrics[0]
    performance = run_test(model, problem, score, threshold, misses)
    columns = _column_notes(table, problem, model, gaps)
    split_at_random = options.group is None and options.time is None
    order = find_time_order(table, problem, columns) if split_at_random else None
    latest = None
    if (trial := performance.trial) is not None:
        notices += Gaps(model.recipe).add(trial.inputs).unseen_notices()
        if order is not None and folder is None:
            latest = score_latest(order, problem, selection.best, model, trial, score, seed)

    result = Study(
        **vars(selection),
        **vars(performance),
        table=table,
        rows=len(table) if folder is None else folder.rows,
        options=options,
        problem=problem,
        design=design,
        columns=columns,
        threshold=threshold,
        model=model,
        findings=model.learner.findings(model.legend),
        calibrated=bool(model.classes)
        and (model.step(Calibration) is not None or model.learner.validates_itself),
        training=training,
        time_order=order,
        latest=latest,
        remarks=[*table.notices, *notices],
        doubts=[],
    )
    result.remarks.extend(untested(result))
    result.doubts.extend(check(result))
    return result


def _read(data: Any, target: str, options: Options, reading: Reading) -> tuple[Table, Folder | None]:
    """The whole table or, for a folder that is too large to hold, some of its rows and the folder."""
    if not is_folder(data):
        return read_table(data, reading), None
    from voisin.distributed.folder import Folder

    folder = Folder.open(data, reading)
    if folder.is_small:
        return folder.table(), None
    for name in _NEED_EVERY_ROW:
        if getattr(options, name) != getattr(Options, name):
            raise folder.refusal(name)
    folder = folder.drawn(options.test_size, options.validation_size, options.seed)
    sample = folder.gather(folder.sample)
    name = sample.resolve(target)
    folder = folder.with_every_class(read_target(sample, name, task_of(sample, name, options))[0])
    return folder.table(), folder


def _check_shardable(folder: Folder, grids: list[FamilyGrid]) -> None:
    if len(grids) > 1 or not grids[0].learner.keeps_rows:
        raise folder.refusal("model")
    if "gower" in grids[0].given.get("metric", ()):
        raise folder.refusal("metric gower")


def _with_reading(model: Model, table: Table, problem: Problem, options: Options) -> Model:
    """What the model keeps of how the table was read."""
    labels = () if model.training is None else row_labels(table, options, problem.left_out, model.training)
    missing, real = (
        tuple(dict.fromkeys(words)) for words in (table.reading.missing, table.reading.not_missing)
    )
    return replace(model, missing=missing, not_missing=real, row_labels=labels)


def _column_notes(table: Table, problem: Problem, model: Model, gaps: Rows) -> tuple[ColumnNote, ...]:
    notes = {note.name: note for note in column_notes(model.recipe, problem.inputs, gaps) + problem.left_out}
    return tuple(notes[name] for name in table.names if name in notes)
