"""Estimators on matrices, with a folder for each family.

Here are the one table of those families, and what reports call their parameters and their values.
The contract is in learner.py. A family's code is imported only when it is used.
"""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from voisin.errors import VoisinError, suggest
from voisin.locale import Message, Text, msg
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

# A learner's own ``labels`` come first. Any other parameter is shown as it is typed.
PARAMETER_NAMES: dict[str, Message] = {
    "bootstrap": msg("rows drawn with replacement"),
    "ccp_alpha": msg("pruning (alpha)"),
    "class_weight": msg("class weights"),
    "early_stopping": msg("early stopping"),
    "hidden_layer_sizes": msg("hidden neurons"),
    "kernel": msg("kernel"),
    "l2_regularization": msg("L2 penalty"),
    "max_features": msg("columns tried at a node"),
    "max_iter": msg("most iterations"),
    "max_samples": msg("rows drawn for a tree"),
    "min_impurity_decrease": msg("least gain of a split"),
    "tol": msg("tolerance"),
    "voting": msg("vote of the trees"),
}

# Those that read badly in a sentence, or need translating. Any other is shown as it is typed.
VALUE_NAMES: dict[str, Text] = {
    "uniform": msg("uniform"),
    "distance": "1/d",
    "inverse_square": "1/d²",
    "euclidean": msg("Euclidean"),
    "manhattan": "Manhattan",
    "cosine": msg("cosine"),
    "range": "0–1",
    "standard": msg("standard"),
    "rank": msg("rank"),
    "none": msg("none"),
    "gini": "Gini",
    "entropy": msg("entropy"),
    "mean": msg("mean"),
    "median": msg("median"),
    "neighbors": msg("from neighbours"),
    "balanced": msg("balanced"),
    "hard": msg("by majority"),
    "soft": msg("by mean probability"),
    "sqrt": msg("square root of their number"),
    "descent": msg("gradient descent"),
    "share": msg("shared votes"),
    "all": msg("full votes"),
    "nearest": msg("nearest class"),
    "positive": msg("positive class"),
    "linear": msg("linear"),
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
