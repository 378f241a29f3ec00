"""The main job: set test rows aside, tune on the rest, refit, and test once."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from voisin import parallel
from voisin.distributed import cluster
from voisin.document import writing
from voisin.errors import check_choice
from voisin.learners.learner import Predictions, Rows, Sample, Split
from voisin.locale import LANGUAGES, Language, msg
from voisin.metrics.outcome import Outcome, or_none
from voisin.model import file
from voisin.model.file import check_savable
from voisin.model.model import Model
from voisin.model.steps import Calibration
from voisin.notices import Notice
from voisin.options import assignments, check_name, document_keywords, listed, sort_keywords
from voisin.recipe.columns import row_labels
from voisin.recipe.inputs import Inputs
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Plan
from voisin.recipe.report import Gaps, column_notes
from voisin.study.goal import Goal, set_goal
from voisin.study.grids import Entrant, entrants
from voisin.study.options import Options
from voisin.study.problem import Problem, pose
from voisin.study.result import Latest, Study, Trial
from voisin.study.time_order import find_time_order
from voisin.table.options import Reading
from voisin.table.read.sources import is_folder
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import check_output
from voisin.tuning.choice import Scores, compare, finalists
from voisin.tuning.explorer import Explorer, Gain
from voisin.tuning.splits import Units
from voisin.tuning.threshold import Threshold, tune_threshold
from voisin.tuning.tuner import Candidate, combinations, without_plan
from voisin.tuning.validation import Validation, trivial_predictions

# Enough to know a coverage of 90% within about one point.
_CALIBRATION_ROWS = 1_500
# On fewer rows, the score of the latest ones says too little to be given.
_FEWEST_LATEST = 10

Path = str | os.PathLike[str]


def conduct(table: Table, problem: Problem, options: Options) -> Study:
    """All but the test."""
    goal, design = set_goal(problem, options), problem.design
    validation = Validation(
        problem.inputs.take(design.train),
        problem.y[design.train],
        Legend((), problem.target, problem.classes, goal.positive),
        design.splits,
        goal.metrics,
        problem.units.of_row[design.train],
        options.seed,
        goal.fixed_threshold,
        design.pooled,
    )
    notices = [*problem.notices, *goal.notices]
    field = entrants(options, problem.task)
    tuned = {entrant.family: _tune(entrant, validation, options.classic, notices) for entrant in field}
    scores = Scores.join([part for part, _ in tuned.values()])
    rivals = finalists(scores, options.choose)
    choice = scores.choose(among=rivals)
    best = scores.candidates[choice]
    standings = compare(scores, rivals, choice, validation.baseline(), design) if len(rivals) > 1 else []
    threshold, calibration = _calibrate(goal, validation, best)
    model, training = _refit(best, validation, threshold, calibration, table.reading)
    if model.training is not None:
        model = replace(model, row_labels=row_labels(table, options, problem.left_out, model.training))
    notices += model.learner.notices(model.legend)
    notes = {note.name: note for note in column_notes(model.recipe, problem.inputs) + problem.left_out}
    return Study(
        table=table,
        options=options,
        problem=problem,
        columns=tuple(notes[name] for name in table.names if name in notes),
        scores=scores,
        choice=choice,
        standings=tuple(standings),
        gains=tuple(tuned[best.family][1]),
        threshold=threshold,
        model=model,
        training=training,
        trial=None,
        remarks=[*table.notices, *notices],
    )


def _tune(
    entrant: Entrant, validation: Validation, classic: bool, notices: list[Notice]
) -> tuple[Scores, list[Gain]]:
    learner, rows = entrant.learner, min(split.n_train for split in validation.splits)
    of_recipe = {name: values for name, values in entrant.given.items() if name in Plan.labels}
    search = learner.search(without_plan(entrant.given), rows, len(validation.inputs.sources))
    notices += search.notices
    exploration = None if classic else learner.exploration(entrant.given, rows)
    if exploration is None:
        grid = combinations(search.values | of_recipe)
        return validation.score([Candidate(entrant.family, params, learner) for params in grid]), []
    explorer = Explorer(validation, entrant.family, learner, exploration)
    explorer.explore()
    return explorer.scores, explorer.gains


def _calibrate(goal: Goal, validation: Validation, best: Candidate) -> tuple[Threshold | None, Calibration]:
    """Both come from the chosen candidate's validation predictions, and never from the test rows."""
    if goal.threshold_aim is None:
        # The last splits, which in time order are the most like the final model.
        sizes = np.cumsum([len(split.validation) for split in reversed(validation.splits)])
        validation = validation.on(validation.splits[-1 - int(np.searchsorted(sizes, _CALIBRATION_ROWS)) :])
    return calibrated(goal, validation, *validation.predict([best], proba=True))


def calibrated(
    goal: Goal, validation: Validation, rows: Rows, made: Predictions
) -> tuple[Threshold | None, Calibration]:
    # A row that several repeats predicted is still one row's worth of evidence.
    once = np.unique(rows, return_index=True)[1]
    calibration = Calibration.of(
        validation.y[rows[once]], made.values[0, once], None if made.proba is None else made.proba[0, once]
    )
    if goal.threshold_aim is not None:
        return tune_threshold(validation.outcome(rows, made), goal.threshold_aim), calibration
    return None if goal.fixed_threshold is None else Threshold(goal.fixed_threshold), calibration


def _refit(
    best: Candidate,
    validation: Validation,
    threshold: Threshold | None,
    calibration: Calibration | None,
    reading: Reading,
) -> tuple[Model, Sample]:
    inputs, legend, everyone = validation.inputs, validation.legend, np.arange(len(validation.inputs))
    recipe = best.plan.learn(inputs, everyone, guide=validation.guide(everyone))
    sample = Sample(recipe.matrix(inputs), validation.y, len(legend.classes))
    learner = best.learner.with_params({}).adapt(replace(legend, features=recipe.features))
    model = Model(
        best.family,
        recipe,
        learner.fit(sample.X, sample.y),
        legend.target,
        legend.classes,
        None if legend.positive is None else legend.classes[legend.positive],
        None if threshold is None else threshold.value,
        inputs if learner.keeps_rows else None,
        calibration,
        tuple(dict.fromkeys(reading.missing)),
        tuple(dict.fromkeys(reading.not_missing)),
    )
    return model, sample


def tested(study: Study) -> Study:
    """The one meeting of the model and the test rows."""
    problem, design = study.problem, study.problem.design
    study = replace(study, time_order=find_time_order(study))
    if not len(design.test):
        warning = msg(
            "No row was kept for a test. The validation score chose the model, so it is too flattering "
            "to report as its performance."
        )
        return replace(
            study, remarks=study.remarks + [Notice("no-test", warning)] * study.validation_flatters
        )
    inputs, units = problem.inputs.take(design.test), problem.units.of_row[design.test]
    trial = _trial(study, study.model, inputs, Split(design.train, design.test))
    if problem.units.ordered:
        trial = replace(trial, times=units)
    elif problem.units.grouped and len(np.unique(units)) < len(units):
        trial = replace(trial, groups=units)
    unseen = Gaps(study.model.recipe).add(inputs).unseen_notices()
    return replace(study, trial=trial, latest=_latest(study, trial), remarks=[*study.remarks, *unseen])


def _trial(study: Study, model: Model, inputs: Inputs, split: Split) -> Trial:
    """``inputs`` are those of the split's held-out rows."""
    y, n_classes = study.problem.y, len(model.classes)
    sample = Sample(model.recipe.matrix(inputs), y[split.validation], n_classes)
    outcome, trivial = (
        Outcome(sample.y, made.values, made.proba, n_classes, model.legend.positive)
        for made in (
            model.decide(sample.X),
            trivial_predictions(y[split.train], len(inputs), study.score, model.legend),
        )
    )
    errors = None if model.calibration is None else model.calibration.misses
    return Trial(sample, outcome, trivial, inputs.row_numbers, other_errors=errors)


def _latest(study: Study, random: Trial) -> Latest | None:
    """A random test lets a model fill gaps between known rows, which is easier than predicting later ones."""
    problem, options, order = study.problem, study.options, study.time_order
    if order is None or study.whole is not None:
        return None
    dated = np.flatnonzero(~np.isnan(order.times))
    size = len(dated) * len(problem.design.test) // len(problem.y)
    moments = Units.of(problem.y[dated], not problem.classes, order.times[dated], ordered=True)
    if size < _FEWEST_LATEST or len(moments) < 2:
        return None
    cut = moments.hold_out(size, np.random.default_rng(options.seed))
    earlier, later = dated[cut.train], dated[cut.validation]
    past = Validation(
        problem.inputs.take(earlier), problem.y[earlier], study.model.legend, (), (), earlier, options.seed
    )
    try:
        model, _ = _refit(study.best, past, study.threshold, study.model.calibration, study.table.reading)
    except ValueError:
        # The earlier rows may hold a single class, or fewer rows than K.
        return None
    trial = _trial(study, model, problem.inputs.take(later), Split(earlier, later))
    trial = replace(trial, times=moments.of_row[cut.validation])
    baseline = or_none(study.score.measure(trial.trivial)[0])
    worse = trial.clearly_worse(random, study.score)
    return Latest(order.column, len(later), trial.estimate(study.score), baseline, worse)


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
            if is_folder(data):
                from voisin.study.folder import study_folder

                result = study_folder(data, target, chosen, reading)
            else:
                table = read_table(data, reading)
                result = tested(conduct(table, pose(table, target, chosen), chosen))
        if save is not None:
            result.remarks.extend(file.save(result.model, save))
        if report is not None:
            writing.report(result, report, lang, title=title, author=author, show_rows=show_rows)
    return result.in_language(lang)


document_keywords(study, Options)
