"""The main job: set test rows aside, tune on the rest, refit, and test once."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from voisin import parallel
from voisin.distributed import cluster
from voisin.document.writing import Reporting
from voisin.errors import follows_lang
from voisin.learners.learner import Rows
from voisin.learners.units import Units
from voisin.locale import Language
from voisin.model import file
from voisin.model.file import check_savable
from voisin.model.model import Model
from voisin.model.steps import Calibration, Intervals, Predicted
from voisin.model.widths import target_bounds
from voisin.options import assignments, check_name, document_keywords, listed, sort_keywords
from voisin.recipe.columns import column_names, read_target, row_labels
from voisin.recipe.derived import derive, leading_to, repeat, typed_on, with_origins
from voisin.recipe.legend import Legend
from voisin.recipe.report import ColumnNote, Gaps, column_notes
from voisin.study.checks import check, untested
from voisin.study.grids import FamilyGrid, check_models_savable, favouring
from voisin.study.latest import find_time_order, score_latest
from voisin.study.new_groups import repeated_identifiers, score_new_groups
from voisin.study.options import Options
from voisin.study.problem import Problem, define_problem, in_the_test, set_goal, task_of
from voisin.study.result import Study
from voisin.study.selection import (
    add_steps,
    held_out_predictions,
    refit,
    select,
    swept_again,
    unscaled,
)
from voisin.study.skew import scaled_grids
from voisin.study.testing import run_test
from voisin.table.column import plain, shown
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
_NEED_EVERY_ROW = (
    "group",
    "time",
    "cv",
    "repeats",
    "test",
    "refit",
    "row_weight",
    "target_scale",
    "sampler",
    "fill",
)
# A longer cell is a text, and no name.
_LONGEST_NAME = 60

Path = str | os.PathLike[str]


@follows_lang
def study(
    data: Any,
    target: str,
    *,
    show_rows: bool = False,
    save: Path | None = None,
    lang: Language | None = None,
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
    chosen, reading, reporting = sort_keywords(options, Options, Reading, Reporting)
    if save is not None:
        check_models_savable(chosen)
        for name, values in [("weights", chosen.weights), *assignments(chosen.param, "--param").items()]:
            check_savable(name, listed(values))
    reporting.check(data, chosen.test)
    # A sharded model is a folder, which its writer checks.
    if save is not None and not (is_folder(data) and is_folder(save)):
        check_output(save, data, chosen.test, reporting.report)
    with parallel.budget(jobs), cluster.using(scheduler if client is None else client):
        with parallel.serial_blas, warnings.catch_warnings():
            # A challenger would repeat it for each fit. The chosen model has a notice of its own.
            warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
            test_table = None if chosen.test is None else read_table(chosen.test, reading)
            if test_table is not None:
                chosen = replace(chosen, test=test_table.source or test_table)
            table, folder = _read(data, target, chosen, reading)
            result = run(table, target, chosen, folder, test_table)
        if save is not None:
            result.remarks.extend(file.save(result.model, save))
        reporting.write(result, lang, show_rows)
    return result.in_language(lang)


document_keywords(study, Options, Reporting)


def run(
    table: Table, target: str, options: Options, folder: Folder | None = None, test_table: Table | None = None
) -> Study:
    """The steps of every study. With a ``folder``, the table holds its test rows and a sample of the rest."""
    tests = None if folder is None else folder.marks_test(table)
    if test_table is not None:
        with in_the_test(test_table, []):
            test_table = repeat(table.derived, test_table, table.names)
    problem = define_problem(table, target, options, tests, test_table)
    if table.derived and folder is None and test_table is None:
        trained = table.positions(problem.inputs.row_numbers[problem.design.train])
        if (retyped := typed_on(table, trained)) is not table:
            table, problem = retyped, define_problem(retyped, target, options)
    goal, design, seed = set_goal(problem, options), problem.design, options.seed
    grids = scaled_grids(problem, options, goal.metrics[0]) if folder is None else problem.grids
    if options.classic and goal.positive is not None and len(problem.classes) == 2:
        grids = favouring(grids, problem.classes[goal.positive])
    if folder is not None:
        _check_shardable(folder, grids)
    notices = [*problem.notices, *goal.notices]

    inputs, y = problem.inputs.take(design.train), problem.y[design.train]
    legend = Legend((), problem.target, problem.classes, goal.positive)
    units = problem.units.take(design.train)
    validation = Validation(
        inputs, legend, design.splits, goal.metrics, units, goal.fixed_threshold, design.pooled
    )
    selection = select(grids, validation, design, options, notices)
    model, training = refit(selection.best, inputs, units, legend)
    model = _with_reading(model, table)
    if design.kind == "none":
        # What only a prediction refuses, such as a K above the number of rows, is refused now.
        model.predict_matrix(training.X[:1])
    notices += model.learner.notices(model.legend)

    gaps: Any = problem.inputs.missing
    if folder is None:
        rows, made = held_out_predictions(model, selection.best, validation, goal)
        if (scale := selection.best.target_scale) is not None:
            model, made = unscaled(model, scale, validation, training, rows, made)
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
            candidates,
            goal.metrics,
            replace(validation, units=Units.of(truth, units.numeric)).outcome(rows, made),
            rows,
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
    split_at_random = options.group is None and options.time is None and test_table is None
    order = find_time_order(table, problem, columns) if split_at_random else None
    identifiers = repeated_identifiers(table, columns) if options.group is options.time is None else {}
    latest = new_groups = None
    if (trial := performance.trial) is not None:
        notices += Gaps(model.recipe).add(trial.inputs).unseen_notices()
        if order is not None and folder is None:
            latest = score_latest(order, problem, selection.best, model, trial, score, seed)
        if identifiers and split_at_random and folder is None:
            new_groups = score_new_groups(
                identifiers, table, problem, selection.best, model, trial, score, seed
            )

    result = Study(
        **vars(selection),
        **vars(performance),
        table=table,
        test_table=test_table,
        rows=len(table) + len(test_table or ()) if folder is None else folder.rows,
        options=options,
        problem=problem,
        design=design,
        columns=columns,
        threshold=threshold,
        model=model,
        target_scale=model.target_scale,
        findings=model.learner.findings(model.legend),
        calibrated=bool(model.classes)
        and (model.step(Calibration) is not None or model.learner.validates_itself),
        training=training,
        time_order=order,
        latest=latest,
        identifiers=tuple(identifiers),
        new_groups=new_groups,
        remarks=[*table.notices, *notices],
        doubts=[],
    )
    result.remarks.extend(untested(result))
    result.doubts.extend(check(result))
    result = _refitted(result) if result.refitted else result
    model = _with_names(result)
    derived = leading_to(model.derived, [*model.columns, model.target, model.identifier])
    return replace(result, model=replace(model, derived=derived))


def _refitted(study: Study) -> Study:
    """The same settings, fitted on every row. The steps stay as the test judged them."""
    problem, tested = study.problem, study.model
    fitted, training = refit(study.best, problem.inputs, problem.units, tested.legend)
    model = replace(tested, recipe=fitted.recipe, learner=fitted.learner, training=fitted.training)
    if (intervals := model.step(Intervals)) is not None:
        # The test rows may pass a bound that the others seemed to show.
        low, high = target_bounds(problem.units)
        model = model.with_steps(replace(intervals, low=low, high=high))
    columns = _column_notes(study.table, problem, model, problem.inputs.missing)
    findings = model.learner.findings(model.legend)
    return replace(study, model=model, training=training, columns=columns, findings=findings)


def _read(data: Any, target: str, options: Options, reading: Reading) -> tuple[Table, Folder | None]:
    """The whole table or, for a folder that is too large to hold, some of its rows and the folder."""
    if not is_folder(data):
        return derive(read_table(data, reading), options), None
    from voisin.distributed.folder import Folder

    folder = Folder.open(data, reading)
    if folder.is_small:
        return derive(folder.table(), options), None
    for name in _NEED_EVERY_ROW:
        if getattr(options, name) != getattr(Options, name):
            raise folder.refusal(name.replace("_", "-"))
    folder = folder.drawn(options.test_size, options.validation_size, options.seed)
    sample = derive(folder.gather(folder.sample), options, whole=False)
    folder = replace(folder, derived=sample.derived)
    name = sample.resolve(target)
    folder = folder.with_every_class(read_target(sample, name, task_of(sample, name, options))[0])
    return folder.table(), folder


def _check_shardable(folder: Folder, grids: list[FamilyGrid]) -> None:
    if len(grids) > 1 or not grids[0].learner.keeps_rows:
        raise folder.refusal("model")
    if "gower" in grids[0].given.get("metric", ()):
        raise folder.refusal("metric gower")


def _with_reading(model: Model, table: Table) -> Model:
    """What the model keeps of how the table was read."""
    missing, real = (
        tuple(dict.fromkeys(words)) for words in (table.reading.missing, table.reading.not_missing)
    )
    return replace(model, missing=missing, not_missing=real, derived=table.derived)


def _with_names(study: Study) -> Model:
    """With the column that names rows and, if the model keeps its training rows, their names."""
    table, options, model = study.table, study.options, study.model
    dropped = column_names(table, options.drop)
    name = _identifier(study) if options.id is None else table.resolve(options.id)
    if name is None or name in dropped or model.training is None:
        labels: tuple[str, ...] = ()
        if name is None and model.training is not None and not (study.refitted and study.test_table):
            labels = row_labels(table, options, study.problem.left_out, model.training)
        return replace(model, identifier=name, row_labels=labels)
    cells: dict[int, Any] = {}
    for one, offset in ((table, 0), (study.test_table, table.row_numbers.max())):
        if one is not None and (found := one.find(name)):
            cells.update(zip((one.row_numbers + offset).tolist(), one.cells[found].to_list(), strict=True))
    numbers = model.training.row_numbers.tolist()
    labels = tuple("" if cell is None else shown(cell) for cell in map(plain, map(cells.get, numbers)))
    return replace(model, identifier=name, row_labels=() if labels == tuple(map(str, numbers)) else labels)


def _identifier(study: Study) -> str | None:
    """The first column that the study left out by itself, and that gives each row a short name of its own."""
    table, options = study.table, study.options
    used = [one for one in (options.group, options.time, options.row_weight) if one is not None]
    named = column_names(table, options.drop) + column_names(table, used)
    if options.columns is not None or options.classic:
        return None
    for name in (note.name for note in study.problem.left_out):
        cells = table.cells[name]
        unique = name not in named and len(cells.distinct()[0]) == len(table)
        if unique and all(len(str(cell)) <= _LONGEST_NAME for cell in cells.to_list()):
            return name
    return None


def _column_notes(table: Table, problem: Problem, model: Model, gaps: Rows) -> tuple[ColumnNote, ...]:
    return with_origins(table, column_notes(model.recipe, problem.inputs, gaps) + problem.left_out)
