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
from voisin.locale import Language
from voisin.model import file
from voisin.model.file import check_savable
from voisin.model.model import Model
from voisin.model.steps import Calibration, Intervals
from voisin.model.widths import target_bounds
from voisin.options import assignments, check_name, document_keywords, listed, sort_keywords
from voisin.recipe.columns import column_names, read_target, row_labels
from voisin.recipe.derived import derive, leading_to, repeat, typed_on, with_origins
from voisin.recipe.report import ColumnNote, Gaps, column_notes
from voisin.study.checks import checked, untested
from voisin.study.definition import define_problem, in_the_test, task_of
from voisin.study.grids import check_models_savable
from voisin.study.options import Options
from voisin.study.problem import Problem
from voisin.study.result import Study
from voisin.study.selection import train, train_on_shards
from voisin.study.testing import refitted, run_test
from voisin.study.time_order import find_time_order, for_later_rows
from voisin.table.column import plain, shown
from voisin.table.options import Reading
from voisin.table.read.sources import is_folder
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import check_output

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
    options = _with_declared_weights(table, target, options)
    if test_table is not None:
        with in_the_test(test_table, []):
            test_table = repeat(table.derived, test_table, table.names)
    problem = define_problem(table, target, options, tests, test_table)
    if table.derived and folder is None and test_table is None:
        trained = table.positions(problem.inputs.row_numbers[problem.design.train])
        if (retyped := typed_on(table, trained)) is not table:
            problem = define_problem(retyped, target, options)
    order = find_time_order(problem)
    if folder is not None:
        chosen, gaps = train_on_shards(problem, folder)
    else:
        chosen, gaps = train(problem), problem.inputs.missing
        chosen = chosen if order is None else for_later_rows(chosen, problem, order)
    performance, model = run_test(chosen, problem), chosen.model
    result = Study(
        **vars(chosen),
        **vars(performance),
        problem=problem,
        rows=len(table) + len(test_table or ()) if folder is None else folder.rows,
        columns=_column_notes(problem, model, gaps),
        findings=model.learner.findings(model.legend),
        target_scale=model.target_scale,
        calibrated=bool(model.classes and (model.learner.validates_itself or model.step(Calibration))),
        time_order=order,
    )
    unseen = [] if result.trial is None else Gaps(model.recipe).add(result.trial.inputs).unseen_notices()
    remarks = [*result.table.notices, *chosen.remarks, *unseen, *untested(result)]
    result = checked(replace(result, remarks=remarks))
    result = _on_every_row(result) if result.refitted else result
    model = _with_names(result)
    derived = leading_to(model.derived, [*model.columns, model.target, model.identifier])
    return replace(result, model=replace(model, derived=derived))


def _with_declared_weights(table: Table, target: str, options: Options) -> Options:
    """An SPSS file may say which column weighs its rows."""
    if table.weighted_by is None or options.row_weight is not None:
        return options
    taken = [table.resolve(target), *column_names(table, options.drop), *column_names(table, options.columns)]
    return options if table.weighted_by in taken else replace(options, row_weight=table.weighted_by)


def _on_every_row(study: Study) -> Study:
    """For --refit. The steps stay as the test judged them."""
    problem = study.problem
    model, training = refitted(study, problem, np.arange(len(problem.y)))
    if (intervals := model.step(Intervals)) is not None:
        # The test rows may pass a bound that the others seemed to show.
        order = study.time_order if study.widened else None
        low, high = target_bounds(problem.units if order is None else order.units(problem))
        model = model.with_steps(replace(intervals, low=low, high=high))
    columns = _column_notes(problem, model, problem.inputs.missing)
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


def _with_names(study: Study) -> Model:
    """With the column that names rows and, if the model keeps its training rows, their names."""
    table, test_table, options, model = study.table, study.problem.test_table, study.options, study.model
    dropped = column_names(table, options.drop)
    name = _identifier(study) if options.id is None else table.resolve(options.id)
    if name is None or name in dropped or model.training is None:
        labels: tuple[str, ...] = ()
        if name is None and model.training is not None and not (study.refitted and test_table):
            labels = row_labels(table, options, study.problem.left_out, model.training)
        return replace(model, identifier=name, row_labels=labels)
    # Under --refit, the rows of a test table follow the others, and are numbered on from them.
    numbers = model.training.row_numbers
    own = numbers[numbers <= table.row_numbers.max()]
    cells = table.cells[name].take(table.positions(own)).to_list()
    if len(own) < len(numbers):
        found = (tested := study.test_rows).find(name)
        cells += tested.cells[found].to_list() if found else [None] * len(tested)
    labels = tuple("" if cell is None else shown(cell) for cell in map(plain, cells))
    numbered = all(label == str(number) for label, number in zip(labels, numbers, strict=True))
    return replace(model, identifier=name, row_labels=() if numbered else labels)


def _identifier(study: Study) -> str | None:
    """The first column that the study left out by itself, and that gives each row a short name of its own."""
    table, options = study.table, study.options
    used = [one for one in (options.group, options.time, options.row_weight) if one is not None]
    named = column_names(table, options.drop) + column_names(table, used)
    if options.columns is not None or options.classic:
        return None
    for name in (note.name for note in study.problem.left_out if note.name not in named):
        cells = table.cells[name].distinct()[0]
        if len(cells) == len(table) and max(map(len, map(str, cells))) <= _LONGEST_NAME:
            return name
    return None


def _column_notes(problem: Problem, model: Model, gaps: Rows) -> tuple[ColumnNote, ...]:
    return with_origins(problem.table, column_notes(model.recipe, problem.inputs, gaps) + problem.left_out)
