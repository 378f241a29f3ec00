"""Estimators on matrices, with a folder for each family, and here the one table of those families.

The contract is in learner.py. A family's code is imported only when it is used.
"""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from voisin.errors import VoisinError, suggest
from voisin.locale import msg
from voisin.table.column import Task

if TYPE_CHECKING:
    from voisin.learners.learner import Learner


class Family(NamedTuple):
    """For each task, a Learner class or its import path; None if the family cannot do that task."""

    classification: type[Learner] | str | None = None
    regression: type[Learner] | str | None = None
    # The form of the textbooks, where the family's own form is another learner.
    classic: Family | None = None
    # Whether it is scikit-learn's. Such a family is not part of "all", and cannot be saved.
    challenger: bool = False


FAMILIES = {
    "knn": Family(
        "voisin:AdjustedNeighborsClassifier",
        "voisin:AdjustedNeighborsRegressor",
        classic=Family("voisin:KNeighborsClassifier", "voisin:KNeighborsRegressor"),
    ),
    "tree": Family(
        "voisin.learners.trees.tree:DecisionTreeClassifier",
        "voisin.learners.trees.tree:DecisionTreeRegressor",
    ),
    "forest": Family("voisin:RandomForestClassifier", "voisin:RandomForestRegressor"),
    "boosting": Family("voisin:BoostingClassifier", "voisin:BoostingRegressor"),
    "linear": Family(regression="voisin:LinearRegression"),
    "logistic": Family(classification="voisin:LogisticRegression"),
    "bayes": Family(classification="voisin:NaiveBayes"),
    "svm": Family(
        "voisin.learners.challengers:SupportVectorClassifier",
        "voisin.learners.challengers:SupportVectorRegressor",
        challenger=True,
    ),
    "mlp": Family(
        "voisin.learners.challengers:NetworkClassifier",
        "voisin.learners.challengers:NetworkRegressor",
        challenger=True,
    ),
}
_CARET_NAMES = {
    "rpart": "tree",
    "rf": "forest",
    "lm": "linear",
    "glm": "logistic",
    "naive_bayes": "bayes",
    "gbm": "boosting",
    "xgbtree": "boosting",
    "svmradial": "svm",
    "nnet": "mlp",
}


def own_name(name: str) -> str:
    return name if name in FAMILIES else _CARET_NAMES.get(name.casefold(), name.casefold())


def available(task: Task) -> list[str]:
    """voisin's own families."""
    return [name for name, family in FAMILIES.items() if getattr(family, task) and not family.challenger]


def create(name: str, task: Task, classic: bool = False) -> Learner:
    """A family's learner, unfitted and with its default parameters. ``classic`` applies if it can."""
    if name not in FAMILIES:
        raise VoisinError(msg('There is no model "{name}". {hint}', name=name, hint=suggest(name, FAMILIES)))
    found = getattr((classic and FAMILIES[name].classic) or FAMILIES[name], task)
    if found is None:
        values = {"name": name, "names": available(task), "choice_of": "model"}
        raise VoisinError(
            msg('The model "{name}" predicts classes, not numbers. Use one of: {names}.', **values)
            if task == "regression"
            else msg('The model "{name}" predicts numbers, not classes. Use one of: {names}.', **values)
        )
    learner: Learner = (pkgutil.resolve_name(found) if isinstance(found, str) else found)()
    return learner


def is_classic(name: str, task: Task, learner: Learner) -> bool:
    """Whether the family has a classic form, and this learner is of it."""
    has_one = FAMILIES.get(name, Family()).classic is not None
    return has_one and isinstance(learner, type(create(name, task, classic=True)))
