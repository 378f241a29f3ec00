"""Gives each family the parameter values that the user asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from voisin import learners
from voisin.errors import VoisinError, suggest
from voisin.learners.learner import Learner
from voisin.locale import msg
from voisin.metrics.scores import SCORES
from voisin.options import assignments, given_twice, grid_values, words
from voisin.recipe.recipe import Plan
from voisin.study.options import Options
from voisin.table.column import Task

_SHORTCUTS = {"k": "n_neighbors", "weights": "weights", "metric": "metric", "scale": "scale"}
_CARET_NAMES = {
    "mtry": "max_features",
    "ntree": "n_estimators",
    "maxdepth": "max_depth",
    "minsplit": "min_samples_split",
    "minbucket": "min_samples_leaf",
}


@dataclass(frozen=True)
class Entrant:
    family: str
    learner: Learner
    given: dict[str, list[Any]]


def entrants(options: Options, task: Task) -> list[Entrant]:
    names = [learners.own_name(str(name)) for name in words(options.model)] or ["knn"]
    names = learners.available(task) if "all" in names else list(dict.fromkeys(names))
    field = [Entrant(name, _seeded(learners.create(name, task), options.seed), {}) for name in names]
    if str(options.metric).casefold() in {*SCORES, "roc", "rsquared"}:
        raise VoisinError(msg("--metric names a distance between rows. To choose by a score, use --score."))
    for option, name in _SHORTCUTS.items():
        if getattr(options, option) is not None:
            _give(field, name, grid_values(getattr(options, option), f"--{option}"))
    # A value for one family, as in forest.max_depth, overrides the same value for all.
    for name, given in sorted(assignments(options.param, "--param").items(), key=lambda item: "." in item[0]):
        values = grid_values(given, name)
        # "none" is the name of a choice only for the recipe.
        _give(
            field,
            name,
            values if name.split(".")[-1] in Plan.labels else [None if v == "none" else v for v in values],
        )
    return [_scaled_once(entrant) for entrant in field]


def _scaled_once(entrant: Entrant) -> Entrant:
    """A scaling that the user names is the only one: the learner adds none of its own."""
    if "scale" in entrant.given and _standardises(entrant.learner):
        return replace(entrant, learner=entrant.learner.with_params({"standardise": False}))
    return entrant


def _standardises(learner: Learner) -> bool:
    return "standardise" in learner.parameter_names()


def _seeded(learner: Learner, seed: int) -> Learner:
    return learner.with_params({"random_state": seed} if "random_state" in learner.parameter_names() else {})


def _give(field: list[Entrant], qualified: str, values: list[Any]) -> None:
    family, _, name = qualified.replace("-", "_").rpartition(".")
    name = (_SHORTCUTS | _CARET_NAMES).get(name, name)
    known = {
        e.family: (*e.learner.parameter_names(), *Plan.labels) for e in field if family in ("", e.family)
    }
    takers = [entrant for entrant in field if name in known.get(entrant.family, ())]
    if not takers:
        names = [known_name for own in known.values() for known_name in own]
        raise VoisinError(
            msg(
                'No model of this study ({models}) has the parameter "{name}". {hint}',
                models=[entrant.family for entrant in field],
                name=qualified,
                hint=suggest(name, names) if names else suggest(family, [e.family for e in field]),
            )
        )
    if name in Plan.labels:
        # In a comparison, a recipe goes to the families that can use it.
        takers = [entrant for entrant in takers if _suits(entrant.learner, name, values)] or takers
    for entrant in takers:
        if name in entrant.given and not family:
            raise given_twice(name)
        entrant.given[name] = values


def _suits(learner: Learner, name: str, values: list[Any]) -> bool:
    if name == "scale" and values == ["none"] and _standardises(learner):
        return True
    coding = learner.coding()
    return coding.categories == "one-hot" or (
        name == "scale" and "learned" not in values and coding.scale != "none"
    )
