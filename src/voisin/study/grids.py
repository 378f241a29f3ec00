"""From the options to the families of a study: the form of each, and the values given for its parameters."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any

from voisin import learners
from voisin.errors import VoisinError, suggest
from voisin.learners.learner import Learner
from voisin.learners.target_scale import TargetScale
from voisin.locale import msg
from voisin.metrics.scores import SCORES
from voisin.notices import Notice
from voisin.options import assignments, given_twice, grid_values, words
from voisin.recipe.recipe import Plan
from voisin.study.options import Options
from voisin.table.column import Task
from voisin.tuning.tuner import Candidate, combinations, without_plan

# Each of these options also asks for a family's classic form.
_SHORTCUTS = {"k": "n_neighbors", "weights": "weights", "metric": "metric", "scale": "scale"}
_CARET_NAMES = {
    "mtry": "max_features",
    "ntree": "n_estimators",
    "maxdepth": "max_depth",
    "minsplit": "min_samples_split",
    "minbucket": "min_samples_leaf",
    "n.trees": "max_iter",
    "nrounds": "max_iter",
    "shrinkage": "learning_rate",
    "eta": "learning_rate",
    "n.minobsinnode": "min_samples_leaf",
}
_REMOVED = ("column_weights", "trend", "categories")


@dataclass(frozen=True)
class FamilyGrid:
    """A family, and the values that the user gave for its parameters."""

    family: str
    learner: Learner
    given: dict[str, list[Any]]
    scale: TargetScale | None = None

    def candidates(self, rows: int, columns: int, notices: list[Notice]) -> list[Candidate]:
        """With the learner's own values to try, for training parts of at least ``rows`` rows."""
        search = self.learner.search(without_plan(self.given), rows, columns)
        notices += search.notices
        of_recipe = {name: values for name, values in self.given.items() if name in Plan.labels}
        return [
            Candidate(self.family, one, self.learner, self.scale)
            for one in combinations(search.values | of_recipe)
        ]

    def only_candidate(self, columns: int) -> Candidate:
        """When nothing can be tuned, a parameter that would have been keeps its default."""
        # There is no fold to be too small: the fit itself says if the rows are too few.
        tuned = self.learner.search(without_plan(self.given), sys.maxsize, columns).values
        given = {name: value for name, (value,) in self.given.items()}
        return Candidate(
            self.family,
            {name: getattr(self.learner, name) for name in tuned} | given,
            self.learner,
            self.scale,
        )


def family_grids(options: Options, task: Task) -> list[FamilyGrid]:
    names = [learners.own_name(str(name)) for name in words(options.model)] or ["knn"]
    names = learners.available(task) if "all" in names else list(dict.fromkeys(names))
    if str(options.metric).casefold() in {*SCORES, "roc", "rsquared"}:
        raise VoisinError(msg("--metric names a distance between rows. To choose by a score, use --score."))
    given = _given(options)
    grids = [FamilyGrid(name, _form(name, task, given, options.classic), {}) for name in names]
    for qualified, values in given:
        _give(grids, qualified, values)
    return [_configured(grid, options.seed) for grid in grids]


def listed_choices(grids: list[FamilyGrid]) -> list[str]:
    """What the user gave several values for, among which only validation can choose."""
    several = [name for grid in grids for name, values in grid.given.items() if len(values) > 1]
    return ["--model"] if len(grids) > 1 else several


def _given(options: Options) -> list[tuple[str, list[Any]]]:
    shortcuts = [name for name in _SHORTCUTS if getattr(options, name) is not None]
    given = [(name, grid_values(getattr(options, name), f"--{name}")) for name in shortcuts]
    # A value for one family, as in forest.max_depth, overrides the same value for all.
    params = sorted(assignments(options.param, "--param").items(), key=lambda item: "." in item[0])
    return given + [(name, grid_values(values, name)) for name, values in params]


def _parts(qualified: str) -> tuple[str, str]:
    """The family, which may be empty, and the parameter as the user named it."""
    if qualified in _CARET_NAMES:
        return "", qualified
    family, _, name = qualified.replace("-", "_").rpartition(".")
    return family, name


def _form(family: str, task: Task, given: list[tuple[str, list[Any]]], classic: bool) -> Learner:
    named = {name for owner, name in (_parts(qualified) for qualified, _ in given) if owner in ("", family)}
    if classic or named & _SHORTCUTS.keys():
        return learners.create(family, task, classic=True)
    own = learners.create(family, task)
    if lacking := named.difference(own.parameter_names()):
        plain = learners.create(family, task, classic=True)
        return plain if lacking.intersection(plain.parameter_names()) else own
    return own


def _give(grids: list[FamilyGrid], qualified: str, values: list[Any]) -> None:
    family, name = _parts(qualified)
    name = (_SHORTCUTS | _CARET_NAMES).get(name, name)
    known = {
        e.family: (*e.learner.parameter_names(), *Plan.labels) for e in grids if family in ("", e.family)
    }
    takers = [grid for grid in grids if name in known.get(grid.family, ())]
    if (name in _REMOVED and not takers) or (name == "scale" and "learned" in values):
        option = "--scale learned" if name == "scale" else f"--param {name}"
        raise VoisinError(
            msg(
                "{option} belonged to a search that voisin no longer makes. Remove it, with any --k, "
                "--weights, --metric and --scale: the default model learns its own distance and trend.",
                option=option,
            )
        )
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
        # In a comparison, a scaling goes to the families that can use it.
        takers = [grid for grid in takers if _can_scale(grid.learner, values)] or takers
    else:
        # "none" is the name of a choice only for the recipe.
        values = [None if value == "none" else value for value in values]
    for grid in takers:
        if name in grid.given and not family:
            raise given_twice(name)
        grid.given[name] = values


def _can_scale(learner: Learner, values: list[Any]) -> bool:
    coding = learner.coding()
    unscaled = values == ["none"] and "standardise" in learner.parameter_names()
    return unscaled or coding.categories == "one-hot" or coding.scale != "none"


def _configured(grid: FamilyGrid, seed: int) -> FamilyGrid:
    # A scaling that the user names is the only one: the learner adds none of its own.
    wanted = {"random_state": seed} | ({"standardise": False} if "scale" in grid.given else {})
    params = {name: value for name, value in wanted.items() if name in grid.learner.parameter_names()}
    return replace(grid, learner=grid.learner.with_params(params))
