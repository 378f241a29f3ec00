"""Chooses the model: the values to try for each family, the best candidate, its threshold and its fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import progress
from voisin.errors import VoisinError
from voisin.learners.challengers import Challenger
from voisin.learners.learner import Predictions, Rows, Sample
from voisin.learners.target_scale import TargetScale
from voisin.learners.units import Units
from voisin.locale import msg
from voisin.metrics.outcome import Outcome, of_rows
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
from voisin.study.grids import FamilyGrid
from voisin.study.options import Options
from voisin.study.problem import Goal
from voisin.tuning.choice import Scores, Standing, Threshold, compare, finalists, tune_threshold
from voisin.tuning.splits import Design
from voisin.tuning.tuner import Candidate
from voisin.tuning.validation import Validation

# From so many rows, the final fit of the default model takes seconds, and is announced.
_LONG_FIT_ROWS = 100_000
# Enough to know a coverage of 90% within about one point.
_CALIBRATION_ROWS = 1_500
# All the rows of a folder favour a larger K than its sample chose.
_K_GROWTH, _LARGEST_K = (1.5, 2, 3, 4), 200


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    scores: Scores
    # The position of the chosen candidate in ``scores``.
    choice: int
    # Empty unless several families were tuned.
    standings: tuple[Standing, ...]

    @property
    def best(self) -> Candidate:
        return self.scores.candidates[self.choice]


def select(
    grids: list[FamilyGrid], validation: Validation, design: Design, options: Options, notices: list[Notice]
) -> Selection:
    if not design.splits:
        best = grids[0].only_candidate(len(validation.inputs.sources))
        return Selection(Scores.alone(best, validation.metrics), 0, ())
    rows, columns = design.fewest_training_rows, len(validation.inputs.sources)
    families = [grid.candidates(rows, columns, notices) for grid in grids]
    for first, *_ in families:
        if isinstance(first.learner, Challenger):
            recipe = first.plan.learn(
                validation.inputs, np.arange(len(validation.y)), False, validation.units
            )
            first.learner.check_width(recipe.width)
    scores = Scores.join([validation.score(candidates) for candidates in families])
    rivals = finalists(scores, options.choose)
    choice = scores.choose(among=rivals)
    standings = compare(scores, rivals, choice, validation.baseline(), design) if len(rivals) > 1 else []
    return Selection(scores, choice, tuple(standings))


def swept_again(selection: Selection, grid: FamilyGrid) -> list[Candidate]:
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


def refit(best: Candidate, inputs: Inputs, units: Units, legend: Legend) -> tuple[Model, Sample]:
    """The candidate fitted on all these rows, and the rows as its recipe prepares them."""
    recipe = best.plan.learn(inputs, np.arange(len(inputs)), target=units)
    sample = Sample.of(recipe.matrix(inputs), units, len(legend.classes), best.target_scale)
    learner = best.learner.with_params({}).adapt(replace(legend, features=recipe.features))
    if len(inputs) >= _LONG_FIT_ROWS:
        progress.advance(msg("Fitting {model}", model=learner.title), 0, None)
    learner = learner.fit_sample(sample)
    model = Model(
        best.family,
        recipe,
        learner,
        legend.target,
        legend.classes,
        None if legend.positive is None else legend.classes[legend.positive],
        training=inputs if learner.keeps_rows else None,
    )
    return model, sample


def held_out_predictions(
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


def unscaled(
    model: Model, scale: TargetScale, validation: Validation, training: Sample, rows: Rows, made: Predictions
) -> tuple[Model, Predictions]:
    """The model, and its held-out predictions, in the target's units."""
    if len(rows):
        scale = validation.suited(scale, rows, made.values[0])
    else:
        # The training rows must do. Their errors are smaller, so the factor corrects less than it should.
        scale = validation.suited(scale, np.arange(len(training.y)), model.learner.predict(training.X))
    step = Unscaling(scale)
    back = step.apply(Predicted(made.values, None, spread=made.spread), None)
    return model.with_steps(step), Predictions(back.values, spread=back.spread)


def add_steps(
    model: Model, goal: Goal, training: Units, rows: Rows, truth: NDArray[Any], made: Predicted
) -> tuple[Model, Threshold | None, Floats | None]:
    """Learn the steps from validation rows and never from the test, each on what the one before gives.

    Also returns the threshold, and the misses, which may show a tail of errors that the test lacks.
    """
    legend, misses = model.legend, None
    threshold = None if goal.fixed_threshold is None else Threshold(goal.fixed_threshold)
    steps: list[Step] = []
    # A row that several repeats predicted is still one row's worth of evidence.
    once = np.unique(rows, return_index=True)[1]
    independent = len(np.unique(training.of_row[rows])) if training.grouped else len(once)
    if len(rows) and made.proba is None:
        values, spread = made.values[once], None if made.spread is None else made.spread[once]
        intervals = _intervals(model, training, truth[once], values, spread)
        steps.append(replace(intervals, conformal=intervals.conformal.cautious(independent)))
        misses = np.abs(truth[once] - values)
    elif len(rows) and made.proba is not None:
        proba, weights = made.proba, of_rows(training.weights, rows)
        if model.learner.needs_calibration():
            calibration = Calibration.learn(truth[once], proba[once], of_rows(weights, once))
            steps, proba = [calibration], calibration.curve(proba)
        if goal.threshold_aim is not None:
            outcome = Outcome(
                truth, made.values[np.newaxis], proba[np.newaxis], proba.shape[1], legend.positive, weights
            )
            threshold = tune_threshold(outcome, goal.threshold_aim)
        conformal = Conformal.learn(truth[once], proba[once])
        steps, misses = [*steps, conformal.cautious(independent)], conformal.misses
    elif goal.threshold_aim is not None:
        raise VoisinError(
            msg("There are too few rows to tune the threshold. Give --threshold a probability such as 0.3.")
        )
    if threshold is not None:
        steps.append(DecisionThreshold(threshold.value, legend.positive))
    return model.with_steps(*steps), threshold, misses


def _intervals(
    model: Model, training: Units, truth: Floats, values: Floats, spread: Floats | None
) -> Intervals:
    drift = 0.0 if model.learner.extrapolates else target_drift(training)
    if training.ordered and model.learner.validates_itself:
        errors = truth - values
        drift = drift_not_followed(drift, training.y, errors)
        # The rows are of one period. In the next, the error that they share may have the other sign.
        truth = truth - 2 * errors.mean() * (np.arange(len(truth)) % 2)
    return replace(Intervals.learn(truth, values, spread, *target_bounds(training)), drift=drift)
