"""The options of a study, declared once for ``vs.study``, ``voisin study`` and the reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from voisin.errors import VoisinError, check_choice
from voisin.locale import msg
from voisin.options import ColumnOptions, check_name, check_seed, option, share, words
from voisin.table.column import Label, Task

Rule = Literal["best", "one-se"]
ScaleChoice = Literal["auto", "none", "sqrt", "log"]
Sampler = Literal["r", "r-rounding"]


class NamedEstimator(NamedTuple):
    """One of the user's own, among the models of a study."""

    name: str
    estimator: Any

    def __repr__(self) -> str:
        """As ``model`` takes it, for the code that a report gives."""
        return repr(tuple(self))


@dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions):
    """docs/studies.md explains each. A list may also be written as on the command line: "1:25", "a,b"."""

    model: Any = option(
        "Model",
        "knn (the default), tree, forest, boosting, linear, logistic or bayes; a list of them; or all. "
        "svm and mlp are scikit-learn's, for comparison. In Python, also any scikit-learn estimator.",
        "knn",
    )
    classic: bool = option(
        "Model",
        "Use the plain KNN of the textbooks: range scaling, Euclidean distance, equal votes, K from 1 to 25, "
        "tied votes to the positive class. --k, --weights, --metric and --scale also ask for plain KNN.",
        default=False,
        typed=bool,
    )
    task: str | None = option("Model", "By default, text and a few whole numbers are classes.", typed=Task)
    positive: Label | None = option(
        "Model",
        "The class of interest. Default: the affirmative of two, such as yes or 1, "
        "or else the less frequent.",
        signed=True,
    )
    score: str | None = option(
        "Model",
        "What to choose by: accuracy, error, balanced_accuracy, kappa, mcc, recall, specificity, precision, "
        "f1, roc_auc, average_precision, precision_at_N, log_loss, brier; or rmse, mse, mae, r2, rmsle.",
    )
    choose: Rule = option(
        "Model",
        "The best mean score (the default), or the simplest model within one standard error of it.",
        default="best",
        typed=Rule,
    )
    target_scale: ScaleChoice = option(
        "Model",
        "Learn a number itself (none), its square root or its logarithm. Predictions keep its units. "
        "By default (auto), validation decides for a skewed target, except for linear and classic models.",
        default="auto",
        typed=ScaleChoice,
    )
    refit: bool = option(
        "Model", "After the test, fit the model again on all the rows.", default=False, typed=bool
    )
    id: str | None = option(
        "Columns", "The column that names rows in explanations. Default: one left out as an identifier."
    )
    row_weight: str | None = option("Columns", "The column that says how much each row counts.")
    test: Any = option("Validation", "Test on the rows of this file, and train on all the others.")
    test_size: float | None = option(
        "Validation",
        "The share or number of rows kept for the test: 0.2 (the default), 20%, 1/3 or 100. "
        "With 0, there is only validation.",
    )
    cv: Any = option(
        "Validation",
        "A number of folds, loo for leave-one-out, holdout, or none. Default: 10 folds, "
        "except that the default model validates itself.",
    )
    validation_size: float | None = option(
        "Validation", "With holdout, the share of all rows that validates. Default: 0.2."
    )
    repeats: int = option("Validation", "Repeat the folds or the holdout this many times.", 1, int)
    group: str | None = option(
        "Validation", "Keep the rows that share a value of this column on one side of every split."
    )
    time: str | None = option(
        "Validation", "Train on the earlier values of this column, and validate and test on the later ones."
    )
    seed: int = option("Validation", "The seed of every random draw. Default: 0.", 0, int)
    sampler: str | None = option(
        "Validation",
        "Draw the test rows and the holdouts as R's set.seed and sample do. r-rounding is R before 3.6.",
        typed=Sampler,
    )
    curves: bool = option(
        "Validation",
        "Also show training beside validation scores, along the main parameter and as a learning curve.",
        default=False,
        typed=bool,
    )
    k: Any = option("Model", "The numbers of neighbours to try: 1:25, 1:51:2 or 1,5,9.")
    weights: Any = option("Model", "uniform, distance or inverse_square, or a list.")
    metric: Any = option(
        "Model", "euclidean, manhattan, chebyshev, minkowski, hamming, cosine or gower, or a list."
    )
    scale: Any = option("Model", "range, standard, rank or none, or a list.")
    fill: Any = option(
        "Model",
        "How to fill missing numbers, for the models that need it: median (the default), neighbors, "
        "or median,neighbors to compare them.",
    )
    param: Any = option(
        "Model", "Any other parameter: NAME=V1,V2, or MODEL.NAME=V1,V2. May be repeated.", typed=list[str]
    )
    threshold: float | str | None = option(
        "Model", "The probability from which the positive class is predicted, or a score to tune it for."
    )
    costs: Any = option("Model", "Tune the threshold for the costs of a false alert and of a miss: 1,20.")

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("--task", self.task, get_args(Task))
        check_choice("--choose", self.choose, get_args(Rule))
        check_choice("--target-scale", self.target_scale, get_args(ScaleChoice))
        check_seed(self.seed)
        if self.sampler is not None:
            check_choice("--sampler", self.sampler, get_args(Sampler))
            if self.group is not None or self.time is not None:
                raise VoisinError(msg("R's sample ignores --group and --time. Remove --sampler."))
        if not isinstance(self.model, str):
            object.__setattr__(self, "model", _models(self.model))
        for name in ("group", "time", "id", "row_weight"):
            if getattr(self, name) is not None:
                check_name(name, getattr(self, name))
        if self.group is not None and self.time is not None:
            raise VoisinError(msg("A study is split either by --group or by --time. Remove one of the two."))
        if self.test is not None and self.test_size is not None:
            raise VoisinError(msg("--test gives the test rows. Remove it, or remove --test-size."))
        if self.threshold is not None and self.costs is not None:
            raise VoisinError(msg("--costs sets the threshold. Remove it, or remove --threshold."))
        for name in ("test_size", "validation_size"):
            object.__setattr__(self, name, share(getattr(self, name)))
        if isinstance(self.cv, str) and self.cv.strip().isdecimal():
            object.__setattr__(self, "cv", int(self.cv))


def _models(given: Any) -> list[str | NamedEstimator]:
    """Names of families, and estimators under their key in a dict or else their class's name."""
    # A forest or a pipeline is itself a sequence.
    items = (
        [given] if hasattr(given, "fit") else given.items() if isinstance(given, Mapping) else words(given)
    )
    models: list[str | NamedEstimator] = []
    for item in items:
        name, model = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
        if isinstance(model, str):
            models.append(str(model))
            continue
        if isinstance(model, type) or not all(
            hasattr(model, one) for one in ("fit", "predict", "get_params")
        ):
            raise VoisinError(
                msg(
                    'model has {value}. Give a name such as "forest", or an estimator such as SVC().',
                    value=getattr(model, "__name__", None) or type(model).__name__,
                )
            )
        last = model.steps[-1][1] if hasattr(model, "steps") else model
        models.append(NamedEstimator(str(name or type(last).__name__), model))
    return models
