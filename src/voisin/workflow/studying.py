"""The main job: set test rows aside, tune on the rest, refit, and test once."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from voisin import parallel
from voisin.learner import Sample, Split
from voisin.legend import Legend
from voisin.locale import Language, msg
from voisin.metrics.outcome import Outcome
from voisin.model import Model
from voisin.notices import Notice
from voisin.recipe.account import Gaps, column_notes
from voisin.selection.baseline import trivial_predictions
from voisin.selection.candidates import Candidate, combinations
from voisin.selection.comparison import compare, finalists
from voisin.selection.scores import Scores
from voisin.selection.threshold import Threshold, tune_threshold
from voisin.selection.validation import Validation
from voisin.table.options import Reading
from voisin.table.output import check_output
from voisin.table.read import read_table
from voisin.table.table import Table
from voisin.workflow.goal import Goal, set_goal
from voisin.workflow.grids import Entrant, entrants
from voisin.workflow.options import Options, sort_keywords
from voisin.workflow.problem import Problem, pose
from voisin.workflow.result import Study, Trial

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
    **options: Any,
) -> Study:
    """Tune a model that predicts ``target``, and test it once on rows that took no part.

    ``data`` is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin study`` in snake case: ``model``, ``columns``, ``drop``, ``categorical``, ``ordinal``,
    ``drop_missing``, ``task``, ``positive``, ``score``, ``choose``, ``test_size``, ``cv``,
    ``validation_size``, ``repeats``, ``group``, ``time``, ``seed``, ``k``, ``weights``, ``metric``,
    ``scale``, ``param``, ``threshold``, ``costs``, and those of ``read_table``.
    """
    from voisin.workflow import publishing

    chosen, reading = sort_keywords(options, Options, Reading)
    if report is not None:
        check_output(publishing.check_report_path(report), data)
    if save is not None:
        check_output(save, data, report)
    with parallel.budget(jobs):
        table = read_table(data, **{name: options[name] for name in vars(reading) if name in options})
        result = _conduct(table, target, chosen)
        if save is not None:
            from voisin.store import save as save_model

            result.notices.extend(save_model(result.model, save))
        if report is not None:
            publishing.report(result, report, lang, title=title, author=author, show_rows=show_rows)
    return result


def _conduct(table: Table, target: str, options: Options) -> Study:
    problem = pose(table, target, options)
    goal, design = set_goal(problem, options), problem.design
    validation = Validation(
        problem.inputs.take(design.train),
        problem.y[design.train],
        Legend((), problem.target, problem.classes, goal.positive),
        design.splits,
        goal.metrics,
        problem.units.of_row[design.train],
    )
    notices = [*problem.notices, *goal.notices]
    parts = [_tune(entrant, validation, problem, notices) for entrant in entrants(options, problem.task)]
    scores = Scores.join(parts)
    rivals = finalists(scores, "one-se" if options.choose == "one-se" else "best")
    choice = scores.choose(among=rivals)
    standings = compare(scores, rivals, choice, validation.baseline(), design) if len(rivals) > 1 else []
    threshold = _threshold(goal, validation, scores.candidates[choice])
    model, training = _refit(scores.candidates[choice], validation, threshold)

    notes = {note.name: note for note in column_notes(model.recipe, problem.inputs) + problem.left_out}
    columns = tuple(notes[name] for name in table.names if name in notes)
    trial = _test(model, problem, notices)
    notices = [*table.notices, *notices]
    return Study(
        table,
        options,
        columns,
        design,
        scores,
        choice,
        tuple(standings),
        threshold,
        model,
        training,
        trial,
        notices,
    )


def _tune(entrant: Entrant, validation: Validation, problem: Problem, notices: list[Notice]) -> Scores:
    search = entrant.learner.search(
        entrant.given, problem.design.fewest_training_rows, len(problem.inputs.sources)
    )
    notices += search.notices
    return validation.score(
        [Candidate(entrant.family, p, entrant.learner) for p in combinations(search.values)]
    )


def _threshold(goal: Goal, validation: Validation, best: Candidate) -> Threshold | None:
    if goal.threshold is None:
        return None
    if isinstance(goal.threshold, float):
        return Threshold(goal.threshold)
    return tune_threshold(validation.outcome(*validation.predict([best], shares=True)), goal.threshold)


def _refit(best: Candidate, validation: Validation, threshold: Threshold | None) -> tuple[Model, Sample]:
    inputs, legend = validation.inputs, validation.legend
    recipe = best.plan.learn(inputs, np.arange(len(inputs)))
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
    )
    return model, sample


def _test(model: Model, problem: Problem, notices: list[Notice]) -> Trial | None:
    design, n_classes = problem.design, len(problem.classes)
    if not len(design.test):
        warning = msg(
            "No row was kept for a test. The validation score chose the model, so it is too flattering "
            "to report as its performance."
        )
        notices.append(Notice("no-test", warning))
        return None
    inputs = problem.inputs.take(design.test)
    notices += Gaps(model.recipe).add(inputs).unseen_notices()
    sample = Sample(model.recipe.matrix(inputs), problem.y[design.test], n_classes)
    outcome, trivial = (
        Outcome(sample.y, made.values, made.shares, n_classes, model.legend.positive)
        for made in (
            model.decide(sample.X),
            trivial_predictions(problem.y, Split(design.train, design.test), n_classes),
        )
    )
    groups = problem.units.of_row[design.test] if problem.units.grouped else None
    return Trial(sample, outcome, trivial, inputs.row_numbers, groups)
