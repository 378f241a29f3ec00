"""Chooses the model: the values to try for each family, the best candidate, its threshold and its fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin import learners
from voisin.errors import VoisinError, suggest
from voisin.learners.learner import Learner, Rows, Sample
from voisin.learners.units import Units
from voisin.locale import msg
from voisin.metrics.outcome import Outcome
from voisin.metrics.scores import SCORES
from voisin.model.model import Model
from voisin.model.steps import Conformal, DecisionThreshold
from voisin.notices import Notice
from voisin.options import (
    assignments,
    given_twice,
    grid_values,
    words,
)
from voisin.recipe.inputs import Inputs
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Plan
from voisin.study.options import Options
from voisin.study.problem import Goal
from voisin.table.column import Task
from voisin.tuning.choice import Scores, Standing, Threshold, compare, finalists, tune_threshold
from voisin.tuning.explorer import Explorer, Gain
from voisin.tuning.splits import Design
from voisin.tuning.tuner import Candidate, combinations, without_plan
from voisin.tuning.validation import Validation, guide_for

_SHORTCUTS = {"k": "n_neighbors", "weights": "weights", "metric": "metric", "scale": "scale"}
_CARET_NAMES = {
    "mtry": "max_features",
    "ntree": "n_estimators",
    "maxdepth": "max_depth",
    "minsplit": "min_samples_split",
    "minbucket": "min_samples_leaf",
}


# Enough to know a coverage of 90% within about one point.
_CALIBRATION_ROWS = 1_500
# All the rows of a folder favour a larger K than its sample chose.
_K_GROWTH, _LARGEST_K = (1.5, 2, 3, 4), 200


@dataclass(frozen=True)
class FamilyGrid:
    """A family, and the values that the user gave for its parameters."""

    family: str
    learner: Learner
    given: dict[str, list[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    scores: Scores
    # The position of the chosen candidate in ``scores``.
    choice: int
    # Empty unless several families were tuned.
    standings: tuple[Standing, ...]
    # What each stage of the chosen family's search gained. Empty for a plain grid.
    gains: tuple[Gain, ...]

    @property
    def best(self) -> Candidate:
        return self.scores.candidates[self.choice]


def family_grids(options: Options, task: Task) -> list[FamilyGrid]:
    names = [learners.own_name(str(name)) for name in words(options.model)] or ["knn"]
    names = learners.available(task) if "all" in names else list(dict.fromkeys(names))
    grids = [FamilyGrid(name, _seeded(learners.create(name, task), options.seed), {}) for name in names]
    if str(options.metric).casefold() in {*SCORES, "roc", "rsquared"}:
        raise VoisinError(msg("--metric names a distance between rows. To choose by a score, use --score."))
    for option, name in _SHORTCUTS.items():
        if getattr(options, option) is not None:
            _give(grids, name, grid_values(getattr(options, option), f"--{option}"))
    # A value for one family, as in forest.max_depth, overrides the same value for all.
    for name, given in sorted(assignments(options.param, "--param").items(), key=lambda item: "." in item[0]):
        values = grid_values(given, name)
        # "none" is the name of a choice only for the recipe.
        _give(
            grids,
            name,
            values if name.split(".")[-1] in Plan.labels else [None if v == "none" else v for v in values],
        )
    return [_scaled_once(grid) for grid in grids]


def select(
    grids: list[FamilyGrid], validation: Validation, design: Design, options: Options, notices: list[Notice]
) -> Selection:
    tuned = {grid.family: _tune(grid, validation, options.classic, notices) for grid in grids}
    scores = Scores.join([part for part, _ in tuned.values()])
    rivals = finalists(scores, options.choose)
    choice = scores.choose(among=rivals)
    standings = compare(scores, rivals, choice, validation.baseline(), design) if len(rivals) > 1 else []
    return Selection(scores, choice, tuple(standings), tuple(tuned[scores.candidates[choice].family][1]))


def swept_again(selection: Selection, grid: FamilyGrid) -> list[Candidate]:
    """The candidates to compare on all the rows of a folder. One search answers them all."""
    best = selection.best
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


def refit(best: Candidate, inputs: Inputs, units: Units, legend: Legend, seed: int) -> tuple[Model, Sample]:
    """The candidate fitted on all these rows, and the rows as its recipe prepares them."""
    everyone = np.arange(len(inputs))
    recipe = best.plan.learn(inputs, everyone, guide=guide_for(inputs, everyone, units.y, legend, seed))
    sample = Sample(recipe.matrix(inputs), units.y, len(legend.classes), units)
    learner = best.learner.with_params({}).adapt(replace(legend, features=recipe.features))
    model = Model(
        best.family,
        recipe,
        learner.fit_sample(sample),
        legend.target,
        legend.classes,
        None if legend.positive is None else legend.classes[legend.positive],
        training=inputs if learner.keeps_rows else None,
    )
    return model, sample


def held_out_predictions(best: Candidate, validation: Validation, goal: Goal) -> tuple[Rows, Outcome]:
    """Validation rows, and what the chosen candidate predicts for them."""
    if goal.threshold_aim is None:
        # The last splits, which in time order are the most like the final model.
        sizes = np.cumsum([len(split.validation) for split in reversed(validation.splits)])
        validation = validation.on(validation.splits[-1 - int(np.searchsorted(sizes, _CALIBRATION_ROWS)) :])
    rows, made = validation.predict([best], proba=True)
    return rows, validation.outcome(rows, made)


def calibrate(model: Model, goal: Goal, rows: Rows, held_out: Outcome) -> tuple[Model, Threshold | None]:
    """Give the model its threshold and its intervals, from validation rows and never from the test."""
    threshold = None if goal.fixed_threshold is None else Threshold(goal.fixed_threshold)
    if goal.threshold_aim is not None:
        threshold = tune_threshold(held_out, goal.threshold_aim)
    # A row that several repeats predicted is still one row's worth of evidence.
    once = held_out.take(np.unique(rows, return_index=True)[1])
    proba = None if once.proba is None else once.proba[0]
    model = model.with_steps(Conformal.learn(once.truth, once.predicted[0], proba))
    if threshold is not None:
        model = model.with_steps(DecisionThreshold(threshold.value, model.legend.positive))
    return model, threshold


def _scaled_once(grid: FamilyGrid) -> FamilyGrid:
    """A scaling that the user names is the only one: the learner adds none of its own."""
    if "scale" in grid.given and _standardises(grid.learner):
        return replace(grid, learner=grid.learner.with_params({"standardise": False}))
    return grid


def _standardises(learner: Learner) -> bool:
    return "standardise" in learner.parameter_names()


def _tune(
    grid: FamilyGrid, validation: Validation, classic: bool, notices: list[Notice]
) -> tuple[Scores, list[Gain]]:
    learner, rows = grid.learner, min(split.n_train for split in validation.splits)
    of_recipe = {name: values for name, values in grid.given.items() if name in Plan.labels}
    search = learner.search(without_plan(grid.given), rows, len(validation.inputs.sources))
    notices += search.notices
    exploration = None if classic else learner.exploration(grid.given, rows)
    if exploration is None:
        every = combinations(search.values | of_recipe)
        return validation.score([Candidate(grid.family, params, learner) for params in every]), []
    explorer = Explorer(validation, grid.family, learner, exploration)
    explorer.explore()
    return explorer.scores, explorer.gains


def _seeded(learner: Learner, seed: int) -> Learner:
    return learner.with_params({"random_state": seed} if "random_state" in learner.parameter_names() else {})


def _give(grids: list[FamilyGrid], qualified: str, values: list[Any]) -> None:
    family, _, name = qualified.replace("-", "_").rpartition(".")
    name = (_SHORTCUTS | _CARET_NAMES).get(name, name)
    known = {
        e.family: (*e.learner.parameter_names(), *Plan.labels) for e in grids if family in ("", e.family)
    }
    takers = [grid for grid in grids if name in known.get(grid.family, ())]
    if not takers:
        names = [known_name for own in known.values() for known_name in own]
        raise VoisinError(
            msg(
                'No model of this study ({models}) has the parameter "{name}". {hint}',
                models=[grid.family for grid in grids],
                name=qualified,
                hint=suggest(name, names) if names else suggest(family, [e.family for e in grids]),
            )
        )
    if name in Plan.labels:
        # In a comparison, a recipe goes to the families that can use it.
        takers = [grid for grid in takers if _suits(grid.learner, name, values)] or takers
    for grid in takers:
        if name in grid.given and not family:
            raise given_twice(name)
        grid.given[name] = values


def _suits(learner: Learner, name: str, values: list[Any]) -> bool:
    if name == "scale" and values == ["none"] and _standardises(learner):
        return True
    coding = learner.coding()
    return coding.categories == "one-hot" or (
        name == "scale" and "learned" not in values and coding.scale != "none"
    )
