"""Chooses the model: the scale of a skewed target, the best candidate, its fit and the steps after it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import learners, progress
from voisin.errors import VoisinError
from voisin.learners.challengers import Challenger
from voisin.learners.learner import Predictions, Rows, Sample
from voisin.learners.target_scale import TargetScale
from voisin.learners.units import Units
from voisin.locale import msg
from voisin.metrics.outcome import Outcome, of_rows, unit_of
from voisin.metrics.scores import Score
from voisin.metrics.uncertainty import standard_error
from voisin.model.model import Model
from voisin.model.steps import (
    Calibration,
    Conformal,
    DecisionThreshold,
    Intervals,
    Predicted,
    Step,
    Unscaling,
)
from voisin.model.widths import drift_not_followed, target_bounds, target_drift
from voisin.notices import Notice
from voisin.recipe.inputs import Floats, Inputs
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Plan
from voisin.study.grids import FamilyGrid, favouring, quick_trees
from voisin.study.problem import Goal, Problem
from voisin.tuning.choice import Scores, Standing, Threshold, compare, finalists, tune_threshold
from voisin.tuning.splits import Design, fold_splits
from voisin.tuning.tuner import Candidate
from voisin.tuning.validation import Validation

if TYPE_CHECKING:
    from voisin.distributed.folder import Folder

# From so many rows, the final fit of the default model takes seconds, and is announced.
_LONG_FIT_ROWS = 100_000
# Enough to know a coverage of 90% within about one point.
_CALIBRATION_ROWS = 1_500
# All the rows of a folder favour a larger K than its sample chose.
_K_GROWTH, _LARGEST_K = (1.5, 2, 3, 4), 200

# These were measured on six skewed tables of 300 to 3,000 rows. Below this skewness no scale helped.
_SKEWED = 1.0
# Quick boosted trees try each scale, in this many folds of a sample of the training rows.
_FOLDS, _FEWEST_ROWS, _MOST_ROWS = 3, 100, 3_000
# Each scale must win by so many standard errors. The root needs no margin once the rows are many. A narrow
# win of the logarithm did not carry over to other models.
_ROOT_ERRORS, _MANY_ROWS, _LOGARITHM_ERRORS = 1, 1_000, 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection:
    scores: Scores
    # The position of the chosen candidate in ``scores``.
    choice: int
    # Empty unless several families were tuned.
    standings: tuple[Standing, ...]
    # The problem's, with the rows that a learner or a folder scored by itself.
    design: Design
    model: Model
    # The rows that the model was fitted on, as its learner met them. For a large folder, a sample of them.
    training: Sample
    # What was done without being asked.
    remarks: list[Notice]
    threshold: Threshold | None = None
    # Those of validation, which may show a tail of errors that the test lacks.
    misses: Floats | None = None
    # Whether the model's intervals or sets are those of later rows, although its splits were random.
    widened: bool = False

    @property
    def best(self) -> Candidate:
        return self.scores.candidates[self.choice]

    @cached_property
    def family(self) -> Scores:
        """Those of the chosen model's family."""
        tried = enumerate(self.scores.candidates)
        return self.scores.take([i for i, one in tried if one.family == self.best.family])


def train(problem: Problem) -> Selection:
    """All that the training rows decide. No test row is read."""
    validation = problem.validation()
    chosen = _select(problem, _scaled_grids(problem), validation)
    rows, made = _held_out_predictions(chosen.model, chosen.best, validation, problem.goal)
    if chosen.best.target_scale is not None:
        chosen, made = _unscaled(chosen, validation, rows, made)
    if problem.design.kind == "internal" and len(rows):
        scores = Scores.alone(chosen.best, validation.metrics, validation.outcome(rows, made))
        chosen = replace(chosen, scores=scores, design=replace(problem.design, scored_rows=len(rows)))
    return _with_steps(chosen, problem.goal, validation.units, rows, validation.y[rows], Predicted.of(made))


def train_on_shards(problem: Problem, folder: Folder) -> tuple[Selection, Rows]:
    """A sample chooses the model, which is validated again with every training row as a possible neighbour.

    Also returns the number of missing cells in each column of the whole folder.
    """
    grid, *others = problem.grids
    if others or not grid.learner.keeps_rows:
        raise folder.refusal("model")
    if "gower" in grid.given.get("metric", ()):
        raise folder.refusal("metric gower")
    validation, options = problem.validation(), problem.options
    chosen = _select(problem, [grid], validation)
    shards = folder.shards(chosen.model, chosen.training, problem.target_type, options.drop_missing)
    candidates = _swept_again(chosen, grid)
    truth, made = shards.validate(candidates)
    rows = np.arange(len(truth))
    outcome = replace(validation, units=Units.of(truth, not problem.classes)).outcome(rows, made)
    scores = Scores.pooled(candidates, validation.metrics, outcome, rows)
    choice = scores.choose(options.choose)
    model, design, gaps = shards.fit(candidates[choice], problem.design, len(rows))
    remarks = folder.notices(chosen.remarks, design, model) + gaps.unseen_notices()
    chosen = replace(chosen, scores=scores, choice=choice, model=model, design=design, remarks=remarks)
    missing = problem.inputs.take(design.test).missing
    missing += np.array([gaps.missing[column] for column in range(len(missing))], np.intp)
    return _with_steps(
        chosen, problem.goal, validation.units, rows, truth, Predicted.of(made, choice)
    ), missing


def fit(candidate: Candidate, problem: Problem, inputs: Inputs, units: Units) -> tuple[Model, Sample]:
    """The candidate fitted on these rows of the problem, and the rows as its recipe prepares them."""
    legend, reading = problem.legend, problem.table.reading
    recipe = candidate.plan.learn(inputs, np.arange(len(inputs)), target=units)
    sample = Sample.of(recipe.matrix(inputs), units, len(legend.classes), candidate.target_scale)
    learner = candidate.learner.with_params({}).adapt(replace(legend, features=recipe.features))
    if len(inputs) >= _LONG_FIT_ROWS:
        progress.advance(msg("Fitting {model}", model=learner.title), 0, None)
    model = Model(
        candidate.family,
        recipe,
        learner.fit_sample(sample),
        legend.target,
        legend.classes,
        None if legend.positive is None else legend.classes[legend.positive],
        training=inputs if learner.keeps_rows else None,
        missing=tuple(dict.fromkeys(reading.missing)),
        not_missing=tuple(dict.fromkeys(reading.not_missing)),
        derived=problem.table.derived,
    )
    return model, sample


def _scaled_grids(problem: Problem) -> list[FamilyGrid]:
    """The families of the study, each with the scale on which it will meet the target."""
    options, score = problem.options, problem.score
    asked, grids, train = options.target_scale, problem.grids, problem.design.train
    # Only a model that will be fitted on the test rows too may depend on them.
    least = (problem.y if options.refit else problem.y[train]).min()
    logarithm = TargetScale("log" if least > 0 and score.name != "rmsle" else "log1p")
    if asked in ("sqrt", "log"):
        if problem.classes or least < 0:
            raise VoisinError(
                msg(
                    '--target-scale needs a target of numbers that are not negative, and "{target}" is not '
                    "one. Remove --target-scale.",
                    target=problem.target,
                )
            )
        return [replace(grid, scale=logarithm if asked == "log" else TargetScale(asked)) for grid in grids]
    # The textbooks' models stay as R fits them.
    free = [
        not (
            grid.as_given
            or grid.learner.extrapolates
            or learners.is_classic(grid.family, problem.task, grid.learner)
        )
        for grid in grids
    ]
    if asked == "none" or options.classic or problem.classes or least < 0 or not any(free):
        return grids
    scale: TargetScale | None = logarithm
    if score.name != "rmsle":
        # Over time, growth or a season passes for skew, and a scale would bend the trend that carries on.
        y = problem.y[train]
        if problem.units.ordered or len(y) < _FEWEST_ROWS or _skewness(y) < _SKEWED:
            return grids
        rng = np.random.default_rng([options.seed, 2])
        rows = np.sort(rng.permutation(train)[:_MOST_ROWS])
        scale = _best_scale(problem.inputs.take(rows), problem.units.take(rows), logarithm, score, rng)
    return [replace(grid, scale=scale) if may else grid for grid, may in zip(grids, free, strict=True)]


def _skewness(y: Floats) -> float:
    gaps = (y - y.mean()) / unit_of(y)
    return float((gaps**3).mean() / ((gaps**2).mean() ** 1.5 or 1))


def _best_scale(
    inputs: Inputs, units: Units, logarithm: TargetScale, score: Score, rng: np.random.Generator
) -> TargetScale | None:
    if len(units) <= _FOLDS:
        return None
    learner = quick_trees("regression")
    recipe = Plan.of(learner.coding(), {}).learn(inputs, np.arange(len(inputs)), target=units)
    learner, X = learner.adapt(Legend(recipe.features)), recipe.matrix(inputs)
    splits = fold_splits(units, _FOLDS, rng)
    rows = np.concatenate([split.validation for split in splits])
    truth, weights = units.y[rows], of_rows(units.weights, rows)

    def losses(scale: TargetScale | None) -> Floats:
        sample = Sample.of(X, units, 0, scale)
        values = np.concatenate(learner.sweep([{}], sample, splits, False, lambda _, made: made.values[0]))
        if scale is not None:
            values = (scale.unbiased(truth, values, weights) if score.wants_mean else scale)(values)
        errors = np.abs(values - truth) / unit_of(truth)
        return np.asarray(errors ** (2 if score.wants_mean else 1) * (1 if weights is None else weights))

    best, least = None, losses(None)
    margins = {TargetScale("sqrt"): _ROOT_ERRORS * (len(X) < _MANY_ROWS), logarithm: _LOGARITHM_ERRORS}
    for scale, errors in margins.items():
        gains = least - (own := losses(scale))
        if gains.mean() > errors * standard_error(gains):
            best, least = scale, own
    return best


def _select(problem: Problem, grids: list[FamilyGrid], validation: Validation) -> Selection:
    """The best candidate, fitted on the training rows. It has no step yet."""
    design, options, goal = problem.design, problem.options, problem.goal
    notices, columns = [*problem.notices, *design.notices, *goal.notices], len(problem.inputs.sources)
    if options.classic and goal.positive is not None and len(problem.classes) == 2:
        grids = favouring(grids, problem.classes[goal.positive])
    choice, standings = 0, []
    if not design.splits:
        scores = Scores.alone(grids[0].only_candidate(columns), goal.metrics)
    else:
        families = [grid.candidates(design.fewest_training_rows, columns, notices) for grid in grids]
        for first, *_ in families:
            if isinstance(first.learner, Challenger):
                recipe = first.plan.learn(problem.inputs, design.train, False, problem.units)
                first.learner.check_width(recipe.width)
        scores = Scores.join([validation.score(candidates) for candidates in families])
        rivals = finalists(scores, options.choose)
        choice = scores.choose(among=rivals)
        if len(rivals) > 1:
            standings = compare(scores, rivals, choice, validation.baseline(), design)
    model, training = fit(scores.candidates[choice], problem, validation.inputs, validation.units)
    if design.kind == "none":
        # What only a prediction refuses, such as a K above the number of rows, is refused now.
        model.predict_matrix(training.X[:1])
    return Selection(
        scores=scores,
        choice=choice,
        standings=tuple(standings),
        design=design,
        model=model,
        training=training,
        remarks=notices + model.learner.notices(model.legend),
    )


def _swept_again(selection: Selection, grid: FamilyGrid) -> list[Candidate]:
    """The candidates to compare on all the rows of a folder. One search answers them all."""
    best = selection.best
    if not best.base.swept:
        return [best]
    fixed = {name: value for name, value in best.params.items() if name not in best.base.swept}
    tried = [one.params for one in selection.scores.candidates if fixed.items() <= one.params.items()]
    if "n_neighbors" not in grid.given:
        top = max(params["n_neighbors"] for params in tried)
        grown = {min(_LARGEST_K, round(factor * best.params["n_neighbors"])) for factor in _K_GROWTH}
        larger = sorted(k for k in grown if k > top)
        tried += [
            {**params, "n_neighbors": k} for params in tried if params["n_neighbors"] == top for k in larger
        ]
    return [Candidate(best.family, params, best.base) for params in tried]


def _held_out_predictions(
    model: Model, best: Candidate, validation: Validation, goal: Goal
) -> tuple[Rows, Predictions]:
    """Training rows, perhaps none, and what the chosen candidate predicts for them without their answers."""
    if model.learner.validates_itself:
        return model.learner.held_out()
    if not validation.splits:
        return np.zeros(0, np.intp), Predictions(np.zeros((1, 0)))
    if goal.threshold_aim is None:
        # The last splits, which in time order are the most like the final model.
        sizes = np.cumsum([len(split.validation) for split in reversed(validation.splits)])
        validation = validation.on(validation.splits[-1 - int(np.searchsorted(sizes, _CALIBRATION_ROWS)) :])
    return validation.predict([best], proba=True)


def _unscaled(
    chosen: Selection, validation: Validation, rows: Rows, made: Predictions
) -> tuple[Selection, Predictions]:
    """The model, and its held-out predictions, in the target's units."""
    model, training, scale = chosen.model, chosen.training, chosen.best.target_scale
    assert scale is not None
    if len(rows):
        scale = validation.suited(scale, rows, made.values[0])
    else:
        # The training rows must do. Their errors are smaller, so the factor corrects less than it should.
        scale = validation.suited(scale, np.arange(len(training.y)), model.learner.predict(training.X))
    step = Unscaling(scale)
    back = step.apply(Predicted(made.values, None, spread=made.spread), None)
    return replace(chosen, model=model.with_steps(step)), Predictions(back.values, spread=back.spread)


def _with_steps(
    chosen: Selection, goal: Goal, training: Units, rows: Rows, truth: NDArray[Any], made: Predicted
) -> Selection:
    """Learn the steps from validation rows and never from the test, each on what the one before gives."""
    model, misses = chosen.model, None
    threshold = None if goal.fixed_threshold is None else Threshold(goal.fixed_threshold)
    steps: list[Step] = []
    if len(rows) and made.proba is not None:
        proba, weights = made.proba, of_rows(training.weights, rows)
        if model.learner.needs_calibration():
            once = np.unique(rows, return_index=True)[1]
            calibration = Calibration.learn(truth[once], proba[once], of_rows(weights, once))
            steps, proba = [calibration], calibration.curve(proba)
        if goal.threshold_aim is not None:
            outcome = Outcome(
                truth, made.values[np.newaxis], proba[np.newaxis], proba.shape[1], goal.positive, weights
            )
            threshold = tune_threshold(outcome, goal.threshold_aim)
        made = Predicted(made.values, proba)
    elif goal.threshold_aim is not None:
        raise VoisinError(
            msg("There are too few rows to tune the threshold. Give --threshold a probability such as 0.3.")
        )
    if len(rows):
        covering, misses = coverage_step(model, training, rows, truth, made)
        steps.append(covering)
    if threshold is not None:
        steps.append(DecisionThreshold(threshold.value, goal.positive))
    return replace(chosen, model=model.with_steps(*steps), threshold=threshold, misses=misses)


def coverage_step(
    model: Model, training: Units, rows: Rows, truth: NDArray[Any], made: Predicted
) -> tuple[Step, Floats]:
    """The sets or the intervals of --coverage, from held-out predictions for these rows, and their misses."""
    # A row that several repeats predicted is still one row's worth of evidence.
    rows, once = np.unique(rows, return_index=True)
    independent = len(np.unique(training.of_row[rows])) if training.grouped else len(rows)
    truth, values, weights = truth[once], made.values[once], of_rows(training.weights, rows)
    if made.proba is not None:
        sets = Conformal.learn(truth, made.proba[once], weights)
        return sets.cautious(independent, weights), sets.misses
    errors, drift = truth - values, 0.0 if model.learner.extrapolates else target_drift(training)
    if training.ordered and model.learner.validates_itself:
        drift = drift_not_followed(drift, training.y, errors)
        # The rows are of one period. In the next, the error that they share may have the other sign.
        truth = truth - 2 * errors.mean() * (np.arange(len(truth)) % 2)
    step = Intervals.learn(truth, values, of_rows(made.spread, once), *target_bounds(training), weights)
    return replace(step, drift=drift, conformal=step.conformal.cautious(independent, weights)), np.abs(errors)
