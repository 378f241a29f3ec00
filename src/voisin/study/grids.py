"""From the options to the families of a study: the form of each, and the values given for its parameters."""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import is_classifier, is_regressor

from voisin import learners
from voisin.errors import VoisinError, suggest
from voisin.learners.challengers import Challenger, unsavable
from voisin.learners.learner import Learner
from voisin.learners.target_scale import TargetScale
from voisin.locale import msg, plural
from voisin.metrics.scores import SCORES
from voisin.model.filling import FILLERS
from voisin.notices import Notice
from voisin.options import assignments, given_twice, grid_values, words
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan
from voisin.study.options import NamedEstimator, Options
from voisin.table.column import Label, Task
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
_QUICK = {"max_iter": 100, "learning_rate": 0.15, "max_leaf_nodes": 12, "max_bins": 64, "random_state": 0}


@dataclass(frozen=True)
class FamilyGrid:
    """A family, and the values that the user gave for its parameters."""

    family: str
    learner: Learner
    given: dict[str, list[Any]]
    scale: TargetScale | None = None
    # Whether it is the user's own estimator, to which the study adds nothing unasked.
    as_given: bool = False
    # Whether it was given a way of filling cells, and has no use for one.
    ignores_fill: bool = False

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
        defaults = {name: getattr(self.learner, name) for name in tuned}
        return Candidate(self.family, defaults | given, self.learner, self.scale)


def family_grids(options: Options, task: Task) -> list[FamilyGrid]:
    names, estimators = _asked(options)
    if "all" in names:
        names = list(dict.fromkeys(learners.available(task) + [name for name in names if name != "all"]))
    if str(options.metric).casefold() in {*SCORES, "roc", "rsquared"}:
        raise VoisinError(msg("--metric names a distance between rows. To choose by a score, use --score."))
    given = _given(options)
    grids = [FamilyGrid(name, _form(name, task, given, options.classic), {}) for name in names]
    for estimator in estimators:
        grids.append(_given_estimator(estimator, task, options.seed, [grid.family for grid in grids]))
    for qualified, values in given:
        _give(grids, qualified, values)
    return [
        grid if grid.as_given else _configured(_without_needless_fill(grid), options.seed) for grid in grids
    ]


def quick_trees(task: Task) -> Learner:
    """Small boosted trees, which answer a question about a table in a few hundredths of a second."""
    return learners.create("boosting", task).with_params(_QUICK)


def asks_for_numbers(options: Options) -> bool:
    """Whether one of the models cannot predict classes."""
    names, estimators = _asked(options)
    numeric_only = set(learners.available("regression")) - set(learners.available("classification"))
    return bool(numeric_only.intersection(names)) or any(_is(is_regressor, one) for one in estimators)


def check_models_savable(options: Options) -> None:
    names, estimators = _asked(options)
    refused = [name for name in names if learners.FAMILIES.get(name, learners.Family()).challenger]
    if refused := refused + [one.name for one in estimators]:
        raise unsavable(refused)


def favouring(grids: list[FamilyGrid], positive: Label) -> list[FamilyGrid]:
    """With the textbooks' rule: a tied vote goes to the positive class, unless --param says otherwise."""
    rule = {"tied_vote": positive}
    return [replace(g, learner=g.learner.with_params(rule)) if g.learner.gives_votes else g for g in grids]


def challenger_notices(grids: list[FamilyGrid], rows: int, splits: int) -> list[Notice]:
    rivals = [(grid.learner, grid.given) for grid in grids if isinstance(grid.learner, Challenger)]
    return [notice for learner, given in rivals for notice in learner.check_plan(given, rows, splits)]


def fill_notices(grids: list[FamilyGrid]) -> list[Notice]:
    names = [grid.learner.title for grid in grids if grid.ignores_fill]
    text = plural(
        "--fill changes nothing for this model, which takes missing cells as they are: {names}.",
        "--fill changes nothing for these models, which take missing cells as they are: {names}.",
        len(names),
        names=names,
    )
    if len(names) == len(grids):
        text = msg(
            "{notice} It serves plain KNN (--classic) without Gower's distance, linear and logistic "
            "regression, svm and mlp.",
            notice=text,
        )
    return [Notice("fill-unused", text)] if names else []


def listed_choices(grids: list[FamilyGrid]) -> list[str]:
    """What the user gave several values for, among which only validation can choose."""
    several = [name for grid in grids for name, values in grid.given.items() if len(values) > 1]
    return ["--model"] if len(grids) > 1 else several


def _asked(options: Options) -> tuple[list[str], list[NamedEstimator]]:
    models = words(options.model) or ["knn"]
    names = dict.fromkeys(learners.own_name(one) for one in models if isinstance(one, str))
    return list(names), [one for one in models if isinstance(one, NamedEstimator)]


def _is(kind: Any, given: NamedEstimator) -> bool:
    return hasattr(given.estimator, "__sklearn_tags__") and bool(kind(given.estimator))


def _given_estimator(given: NamedEstimator, task: Task, seed: int, taken: list[str]) -> FamilyGrid:
    if not _is(is_classifier if task == "classification" else is_regressor, given):
        raise VoisinError(
            msg(
                "The task is {task}, and {name} is not a scikit-learn estimator for it. Change the "
                "estimator, or --task.",
                task=msg("classification") if task == "classification" else msg("regression"),
                name=given.name,
            )
        )
    numbered = (f"{given.name} {number}" for number in itertools.count(2))
    name = next(one for one in itertools.chain([given.name], numbered) if one not in taken)
    params = given.estimator.get_params()
    seeds = {key: seed for key, value in params.items() if key.endswith("random_state") and value is None}
    return FamilyGrid(name, Challenger(given.estimator, name).with_params(seeds), {}, as_given=True)


def _given(options: Options) -> list[tuple[str, list[Any]]]:
    shortcuts = [name for name in (*_SHORTCUTS, "fill") if getattr(options, name) is not None]
    given = [(name, grid_values(getattr(options, name), f"--{name}")) for name in shortcuts]
    # A value for one family, as in forest.max_depth, overrides the same value for all.
    params = sorted(assignments(options.param, "--param").items(), key=lambda item: "." in item[0])
    return given + [(name, grid_values(values, name)) for name, values in params]


def _parts(qualified: str) -> tuple[str, str]:
    """The family, which may be empty, and the parameter as the user named it."""
    if qualified in _CARET_NAMES:
        return "", qualified
    family, _, name = qualified.rpartition(".")
    return family, name.replace("-", "_")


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
    known = {
        e.family: (*e.learner.parameter_names(), *Plan.labels) for e in grids if family in ("", e.family)
    }
    if not any(name in own for own in known.values()):
        name = (_SHORTCUTS | _CARET_NAMES).get(name, name)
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
    if name == "fill":
        for value in values:
            Plan.of(Coding(), {name: value}, FILLERS)
    elif name in Plan.labels:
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


def _without_needless_fill(grid: FamilyGrid) -> FamilyGrid:
    tried = combinations(without_plan(grid.given)) if "fill" in grid.given else []
    if not tried or any(grid.learner.with_params(params).coding().fill for params in tried):
        return grid
    given = {name: values for name, values in grid.given.items() if name != "fill"}
    return replace(grid, given=given, ignores_fill=True)


def _configured(grid: FamilyGrid, seed: int) -> FamilyGrid:
    # A scaling that the user names is the only one: the learner adds none of its own.
    wanted = {"random_state": seed} | ({"standardise": False} if "scale" in grid.given else {})
    params = {name: value for name, value in wanted.items() if name in grid.learner.parameter_names()}
    return replace(grid, learner=grid.learner.with_params(params))
