"""GridSearchCV's arguments and results, from the tuner."""

from __future__ import annotations

import math
import numbers
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context, get_config, utils
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import process_routing

from voisin import parallel
from voisin.learners.arguments import checked_matrix, class_targets, numeric_targets
from voisin.learners.learner import Learner, Params, Predictions, Rows, Sample, Split
from voisin.locale import msg, plural
from voisin.metrics.outcome import Floats, Outcome, ranks_of
from voisin.metrics.scores import SCORES, Score
from voisin.notices import VoisinWarning
from voisin.tuning.splits import from_splitter
from voisin.tuning.tuner import Batch, identity, sweep_groups, tune

# scikit-learn's names for the scores that voisin computes for all the candidates at once.
_OWN = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "r2": "r2",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}
# The type of what get_scorer and make_scorer return, which only ask an estimator for predictions.
_Scorer = type(get_scorer("accuracy"))


class SweepSearchCV(GridSearchCV):
    """A grid search in which one computation answers many candidates, such as every K of a KNN.

    Work is shared for a voisin estimator, alone or at the end of a Pipeline. With any other estimator,
    a scorer that needs more than predictions and probabilities, fit parameters, callbacks, or a candidate
    that fails, the candidates are fitted one by one, as by GridSearchCV. ``n_jobs=None`` uses every core.
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        if isinstance(self.cv, Iterator):
            # It may have to be read again.
            self.cv: Any = list(self.cv)
        try:
            scorers = self._sweep(*indexable(X, y, self._groups(params)))
        except NoSweep:
            failure = None
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
        else:
            return self._conclude(X, y, scorers)
        # One by one, a mistake in the input gets scikit-learn's own report and its error_score.
        super().fit(X, y, **params)
        if failure and not self._a_candidate_failed():
            message = msg(
                "The sweep failed ({failure}), although each candidate works alone. They were fitted one "
                "by one, which gives the right results but is slower. Please report this fault of voisin.",
                failure=failure,
            )
            warnings.warn(str(message), VoisinWarning, stacklevel=2)
        return self

    def _a_candidate_failed(self) -> bool:
        if self.error_score == "raise":
            return False
        scores = np.array([row for name, row in self.cv_results_.items() if name.startswith("split")])
        return bool(np.isclose(scores, self.error_score, rtol=0, atol=0, equal_nan=True).any())

    def _has_callbacks(self) -> bool:
        # They are found by their public hook, since the attribute that holds them is private.
        held = (value for value in vars(self).values() if isinstance(value, list | tuple))
        return any(hasattr(item, "on_fit_task_end") for items in held for item in items)

    def _groups(self, params: dict[str, Any]) -> Any:
        if params and get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            require(not (routed.estimator.fit or routed.scorer.score), "metadata for the splitter alone")
            params = routed.splitter.split
        require(set(params) <= {"groups"}, "no fit parameter")
        return params.get("groups")

    def _sweep(self, X: Any, y: Any, groups: Any) -> Scorers:
        require(hasattr(self, "_validate_params"), "scikit-learn's check of the arguments")
        self._validate_params()
        start, candidates = time.perf_counter(), list(ParameterGrid(self.param_grid))
        require(candidates and not self._has_callbacks(), "candidates, and no callback")
        setups = list(_setups(self.estimator, candidates))
        scorers = Scorers.of(self.estimator, self.scoring, self.refit)
        require(np.ndim(y) == 1 or np.shape(y)[1:] == (1,), "one target")
        target: Any
        if is_classifier(self.estimator):
            classes, target = class_targets(self.estimator, y, len(y))
        else:
            classes, target = np.zeros(0), numeric_targets(self.estimator, y, len(y))
        require(target.ndim == 1, "a flat target")
        splits = from_splitter(check_cv(self.cv, y, classifier=bool(len(classes))), X, y, groups)
        if self.return_train_score or any(setup.steps for setup in setups):
            splits = [fit for split in splits for fit in split.fits()]
        if len(classes):
            _require_classes(target, splits, len(classes), scorers.needs_proba)
        count = self.n_splits_ = len(target) if splits[0].leave_out else len(splits)

        figures = np.empty((len(candidates), count * (1 + self.return_train_score), len(scorers.names)))
        data = SplitData(X, y, target, len(classes), self.return_train_score)
        labels, proba = classes.tolist(), scorers.needs_proba and bool(len(classes))
        cells = math.prod(X.shape) if hasattr(X, "shape") else sys.maxsize
        threaded = any(setup.learner.gains_from_threads(cells) for setup in setups)
        with parallel.budget(self.n_jobs if threaded else 1):
            for steps, learner, members, own in setups:
                batches, shared = data.batches(steps, learner, splits), sweep_groups(learner, own, labels)
                score = partial(scorers.measure, learner, classes, y)
                for piece in tune(_seeded(learner), shared, batches, labels, proba, score):
                    places = slice(piece.position, piece.position + piece.result.shape[1])
                    figures[[members[i] for i in piece.candidates], places] = piece.result
        self.cv_results_ = cv_results(candidates, figures, count, scorers.names, time.perf_counter() - start)
        if self.verbose:
            done = plural(
                "Candidates: {count}, swept on {n} split.",
                "Candidates: {count}, swept on {n} splits.",
                count,
                count=len(candidates),
            )
            print(done)
        return scorers

    def _conclude(self, X: Any, y: Any, scorers: Scorers) -> Self:
        results, self.multimetric_, self.scorer_ = self.cv_results_, scorers.several, scorers.public
        name = self.refit if scorers.several else "score"
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, numbers.Integral):
                raise TypeError("refit must return a whole number: the position of a candidate.")
            if self.best_index_ not in range(len(results["params"])):
                raise IndexError(f"refit returned {self.best_index_}, which is the position of no candidate.")
        elif self.refit or not scorers.several:
            self.best_index_ = results[f"rank_test_{name}"].argmin()
            self.best_score_ = results[f"mean_test_{name}"][self.best_index_]
        else:
            return self
        self.best_params_ = results["params"][self.best_index_]
        if self.refit:
            start = time.perf_counter()
            self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            self.best_estimator_.fit(X, y)
            self.refit_time_ = time.perf_counter() - start
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self


class NoSweep(Exception):
    """The search is one that a sweep cannot answer. It may well be valid."""


def require(condition: Any, need: str) -> None:
    if not condition:
        raise NoSweep(f"A sweep needs {need}.")


def _require_classes(target: Rows, splits: Sequence[Split], n_classes: int, every: bool) -> None:
    """A sweep makes up for absent classes, where a lone fit or its scorer may fail."""
    for split in splits:
        sizes = np.bincount(target[split.train], minlength=n_classes)
        require(sizes.sum() - sizes.max() > split.leave_out, "two classes in each training part")
        require(not every or sizes.min() > split.leave_out, "a probability of every class")


class _Setup(NamedTuple):
    """One distinct preparation, and the candidates that share it."""

    steps: list[Any]
    learner: Learner
    # Their positions in the grid, and their parameters for the learner.
    members: list[int]
    params: list[Params]


def _setups(estimator: Any, candidates: list[Params]) -> Iterator[_Setup]:
    piped = type(estimator) is Pipeline
    mark = f"{estimator.steps[-1][0]}__" if piped else ""
    alike: dict[Any, tuple[Params, list[int], list[Params]]] = {}
    for position, params in enumerate(candidates):
        outer: Params = {name: value for name, value in params.items() if not name.startswith(mark)}
        key = frozenset((name, identity(value)) for name, value in outer.items())
        _, members, own = alike.setdefault(key, (outer, [], []))
        members.append(position)
        own.append({name.removeprefix(mark): value for name, value in params.items() if name not in outer})
    for outer, members, own in alike.values():
        chosen = clone(estimator).set_params(**clone(outer, safe=False)) if outer else estimator
        *steps, learner = [step for _, step in chosen.steps] if piped else [chosen]
        # A user's subclass may fit or predict in its own way, which a sweep would pass over.
        ours = isinstance(learner, Learner) and type(learner).__module__.startswith("voisin.")
        require(ours, "one of voisin's own learners")
        # Each of GridSearchCV's fits starts from its own copy of a generator.
        seeds = (params.get("random_state") for params in (vars(learner), *own))
        require(not any(isinstance(seed, np.random.RandomState) for seed in seeds), "a seed, not a generator")
        yield _Setup([step for step in steps if step not in (None, "passthrough")], learner, members, own)


def _seeded(learner: Learner) -> Learner:
    """Threads would draw from NumPy's generator in any order, and np.random.seed would repeat nothing."""
    if getattr(learner, "random_state", 0) is not None:
        return learner
    return learner.with_params({"random_state": check_random_state(None).randint(2**31 - 1)})


@dataclass(frozen=True, kw_only=True)
class Traced(Sample):
    # By row: its position among the user's rows.
    origin: Rows


@dataclass(frozen=True, eq=False)
class SplitData:
    """Scores on the training rows, if they are wanted, follow those of all the splits."""

    X: Any
    y: Any
    # Class numbers, or numbers.
    target: NDArray[Any]
    n_classes: int
    train_score: bool

    def batches(self, steps: Sequence[Any], learner: Learner, splits: Sequence[Split]) -> list[Batch]:
        if not steps:
            every = [*splits, *(Split(split.train, split.train) for split in splits if self.train_score)]
            everyone = np.arange(len(self.target))
            return [Batch(range(len(every)), every, lambda: self._sample(_matrix(learner, self.X), everyone))]
        batches = []
        for position, split in enumerate(splits):
            parts = [split.train, split.validation, split.train][: 2 + self.train_score]
            train, *scored = np.split(np.arange(sum(map(len, parts))), np.cumsum(list(map(len, parts[:-1]))))
            # scikit-learn's settings belong to a thread. The steps' parameters need checking only once.
            settings = get_config() | ({"skip_parameter_validation": True} if position else {})
            prepare = partial(self._prepare, steps, learner, parts, settings)
            batches.append(
                Batch([position, position + len(splits)], [Split(train, s) for s in scored], prepare)
            )
        return batches

    def _prepare(
        self, steps: Sequence[Any], learner: Learner, parts: list[Rows], settings: dict[str, Any]
    ) -> tuple[Sample, None]:
        fitted, *others = (rows_of(self.X, part) for part in parts)
        y = rows_of(self.y, parts[0])
        with config_context(**settings):
            for step in map(clone, steps):
                at_once = hasattr(step, "fit_transform")
                fitted = step.fit_transform(fitted, y) if at_once else step.fit(fitted, y).transform(fitted)
                others = [step.transform(other) for other in others]
        X = np.concatenate([_matrix(learner, table) for table in (fitted, *others)])
        return self._sample(X, np.concatenate(parts))

    def _sample(self, X: Floats, origin: Rows) -> tuple[Sample, None]:
        return Traced(X, self.target[origin], self.n_classes, origin=origin), None


def rows_of(table: Any, rows: Rows) -> Any:
    if type(table) is np.ndarray:
        return table[rows]
    # scikit-learn has no public way to take rows from every container that it accepts.
    require(hasattr(utils, "_safe_indexing"), "a way to take rows")
    return utils._safe_indexing(table, rows)


def _matrix(learner: Learner, X: Any) -> Floats:
    require(not (sparse.issparse(X) or get_tags(learner).input_tags.pairwise), "dense rows of coordinates")
    checked = checked_matrix(learner.with_params({}), X, True, get_tags(learner).input_tags.allow_nan)
    return np.ascontiguousarray(checked, np.float64)


@dataclass(frozen=True)
class Scorers:
    # As GridSearchCV's ``scorer_``: one scorer, or a dict of them.
    public: Any
    several: bool
    names: tuple[str, ...]
    scorers: tuple[tuple[Any, Score | None], ...]

    @classmethod
    def of(cls, estimator: Any, scoring: Any, refit: Any) -> Scorers:
        """Raises NoSweep if a scorer may need the estimator itself, or if the arguments are wrong."""
        several = isinstance(scoring, dict | list | tuple | set)
        asked = {"score": scoring}
        if several:
            asked = dict(scoring) if isinstance(scoring, dict) else {name: name for name in scoring}
            named = 0 < len(scoring) == sum(isinstance(name, str) for name in asked)
            if not named or (refit and not callable(refit) and refit not in asked):
                raise NoSweep("The scores need distinct names, one of which refit gives.")
        if not all(isinstance(one, str | _Scorer | None) for one in asked.values()):
            raise NoSweep("A plain function is given the fitted estimator.")
        task, default = ("classification", "accuracy") if is_classifier(estimator) else ("regression", "r2")
        scorers = []
        for one in (default if one is None else one for one in asked.values()):
            own = SCORES[_OWN[one]] if one in _OWN else None
            scorers.append((get_scorer(one), own if own and own.task == task else None))
        public = {name: check_scoring(estimator, one) for name, one in asked.items()}
        return cls(public if several else public["score"], several, tuple(asked), tuple(scorers))

    @property
    def needs_proba(self) -> bool:
        return any(own is None for _, own in self.scorers)

    def measure(
        self, learner: Learner, classes: NDArray[Any], y: Any, sample: Any, split: Split, made: Predictions
    ) -> Floats:
        """(candidates, splits, scorers). Under leave-one-out each row is a split; otherwise there is one."""
        whole = Outcome(sample.y[split.validation], made.values, made.proba, len(classes))
        origin, parts = sample.origin[split.validation], [(whole, slice(None))]
        if split.leave_out:
            parts = [(whole.take(np.array([row])), slice(row, row + 1)) for row in range(len(origin))]

        def measure(scorer: Any, own: Score | None, outcome: Outcome, rows: Rows) -> Floats:
            # Where a score is undefined, scikit-learn has its own conventions.
            if own is not None and not np.isnan(values := own.measure(outcome)).any():
                return values * own.sign
            # A user's function gets the truth in the user's own container.
            X, truth = np.zeros((len(rows), 1)), rows_of(y, rows)
            return np.array([scorer(replay, X, truth) for replay in _replays(learner, classes, outcome)])

        figures = [[measure(*pair, part, origin[rows]) for pair in self.scorers] for part, rows in parts]
        return np.array(figures).transpose(2, 0, 1)


def _replays(learner: Learner, classes: NDArray[Any], outcome: Outcome) -> list[BaseEstimator]:
    if not len(classes):
        return list(map(_PastRegressor, outcome.predicted))
    kind = _PastDecider if hasattr(learner, "decision_function") else _PastClassifier
    return [kind(classes, outcome, candidate) for candidate in range(len(outcome.predicted))]


class _PastRegressor(RegressorMixin, BaseEstimator):
    """Stands in for a fitted candidate, and repeats its predictions."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def predict(self, X: Any) -> Floats:
        return self.values


class _PastClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: NDArray[Any], outcome: Outcome, candidate: int) -> None:
        self.classes_, self.outcome, self.candidate = classes, outcome, candidate

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.outcome.predicted[self.candidate]]

    def predict_proba(self, X: Any) -> Floats:
        assert self.outcome.proba is not None
        return self.outcome.proba[self.candidate]


class _PastDecider(_PastClassifier):
    """A scorer that prefers the decision function must not be given probabilities in its place."""

    def decision_function(self, X: Any) -> Floats:
        raise NoSweep("A sweep keeps no decision function.")


def cv_results(
    candidates: Sequence[Params], figures: Floats, n_splits: int, names: Sequence[str], seconds: float
) -> dict[str, Any]:
    """``figures`` is (candidates, splits, names), with any training scores after the validation scores."""
    count = len(candidates)
    # Candidates share their work, so each gets an equal part of the time.
    results: dict[str, Any] = {"mean_fit_time": np.full(count, seconds / (count * n_splits))}
    results |= {key: np.zeros(count) for key in ("std_fit_time", "mean_score_time", "std_score_time")}
    for parameter in dict.fromkeys(name for params in candidates for name in params):
        results[f"param_{parameter}"] = _column(candidates, parameter)
    results["params"] = list(candidates)
    for position, name in enumerate(names):
        for side, start in zip(("test", "train"), range(0, figures.shape[1], n_splits), strict=False):
            scores = np.array(figures[:, start : start + n_splits, position])
            results |= {f"split{split}_{side}_{name}": scores[:, split] for split in range(n_splits)}
            results[f"mean_{side}_{name}"] = scores.mean(axis=1)
            results[f"std_{side}_{name}"] = scores.std(axis=1)
            if side == "test":
                loss = np.nan_to_num(-scores.mean(axis=1), nan=np.inf)
                results[f"rank_test_{name}"] = (ranks_of(loss) + 1).astype(np.int32)
    return results


def _column(candidates: Sequence[Params], parameter: str) -> np.ma.MaskedArray:
    """Masked where a candidate lacks the parameter."""
    values = {
        position: params[parameter] for position, params in enumerate(candidates) if parameter in params
    }
    numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    column = np.ma.masked_all(len(candidates), np.array(list(values.values())).dtype if numeric else object)
    for position, value in values.items():
        column[position] = value
    return column
