"""Decides whether the models of a study learn a skewed target itself, its square root or its logarithm."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from voisin import learners, parallel
from voisin.errors import VoisinError
from voisin.learners.learner import Sample
from voisin.learners.target_scale import TargetScale
from voisin.learners.units import Units
from voisin.locale import msg
from voisin.metrics.outcome import Floats, of_rows, unit_of
from voisin.metrics.scores import Score
from voisin.metrics.uncertainty import standard_error
from voisin.recipe.inputs import Inputs
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Plan
from voisin.study.grids import FamilyGrid, quick_trees
from voisin.study.problem import Problem
from voisin.tuning.splits import fold_splits

# These were measured on six skewed tables of 300 to 3,000 rows. Below this skewness no scale helped.
_SKEWED = 1.0
# Quick boosted trees try each scale, in this many folds of a sample of the training rows.
_FOLDS, _FEWEST_ROWS, _MOST_ROWS = 3, 100, 3_000
# Each scale must win by so many standard errors. The root needs no margin once the rows are many. A narrow
# win of the logarithm did not carry over to other models.
_ROOT_ERRORS, _MANY_ROWS, _LOGARITHM_ERRORS = 1, 1_000, 2


def scaled_grids(problem: Problem) -> list[FamilyGrid]:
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
        if problem.tuning_units.ordered or len(y) < _FEWEST_ROWS or _skewness(y) < _SKEWED:
            return grids
        rng = np.random.default_rng([options.seed, 2])
        rows = np.sort(rng.permutation(train)[:_MOST_ROWS])
        scale = _tried(problem.inputs.take(rows), problem.units.take(rows), logarithm, score, rng)
    return [replace(grid, scale=scale) if may else grid for grid, may in zip(grids, free, strict=True)]


def _skewness(y: Floats) -> float:
    gaps = (y - y.mean()) / unit_of(y)
    return float((gaps**3).mean() / ((gaps**2).mean() ** 1.5 or 1))


def _tried(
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
        values = np.concatenate(
            parallel.run_fits(
                lambda one: (
                    learner.with_params({}).fit_sample(sample.take(one.train)).predict(X[one.validation])
                ),
                splits,
            )
        )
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
