"""GridSearchCV's arguments and results, from the tuner."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable

from voisin import parallel
from voisin.learner import Learner, Params, Predictions, Sample, Split
from voisin.matrices import checked_matrix
from voisin.metrics.rates import Floats
from voisin.selection.cv_results import cv_results
from voisin.selection.scorers import Scorers
from voisin.selection.splits import from_splitter
from voisin.selection.tuner import Batch, identity, sweep_groups, tune
from voisin.targets import class_targets, numeric_targets


class SweepSearchCV(GridSearchCV):
    """A grid search in which one computation answers many candidates, such as every K of a KNN.

    Work is shared for a voisin estimator, alone or at the end of a Pipeline. With any other estimator,
    a scorer that needs the fitted estimator itself, fit parameters, or a candidate that fails, the
    candidates are fitted one by one, as by GridSearchCV. ``n_jobs=None`` uses every core.
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self._validate_params()
        scorers = Scorers.of(self.estimator, self.scoring, self.refit)
        if scorers is not None and y is not None and set(params) <= {"groups"}:
            X, y, groups = indexable(X, y, params.get("groups"))
            if isinstance(self.cv, Iterator):
                # It may have to be read again.
                self.cv: Any = list(self.cv)
            try:
                self.cv_results_ = self._sweep(X, y, groups, scorers)
            except (ValueError, TypeError):
                # One by one, a failure gets scikit-learn's own report and its error_score.
                pass
            else:
                return self._conclude(X, y, scorers)
        super().fit(X, y, **params)
        return self

    def _sweep(self, X: Any, y: Any, groups: Any, scorers: Scorers) -> dict[str, Any]:
        start, candidates = time.perf_counter(), list(ParameterGrid(self.param_grid))
        setups = list(_setups(self.estimator, candidates))
        target: Any
        if is_classifier(self.estimator):
            classes, target = class_targets(self.estimator, y, len(y))
        else:
            classes, target = np.zeros(0), numeric_targets(self.estimator, y, len(y))
        if target.ndim != 1:
            raise TypeError("a sweep has one target")
        splits = from_splitter(check_cv(self.cv, y, classifier=bool(len(classes))), X, y, groups)
        if self.return_train_score or any(prefix for prefix, *_ in setups):
            splits = [fit for split in splits for fit in split.fits()]
        self.n_splits_ = len(target) if splits[0].leave_out else len(splits)

        def score(sample: Sample, split: Split, made: Predictions) -> Floats:
            return scorers.measure(classes, sample.y[split.validation], made, split.leave_out)

        figures = np.empty(
            (len(candidates), self.n_splits_ * (1 + self.return_train_score), len(scorers.names))
        )
        data = _Data(X, y, target, len(classes), self.return_train_score)
        cells = math.prod(X.shape) if hasattr(X, "shape") else sys.maxsize
        threaded = any(learner.gains_from_threads(cells) for _, learner, *_ in setups)
        with parallel.budget(self.n_jobs if threaded else 1):
            for prefix, learner, members, own in setups:
                batches = data.batches(prefix, learner, splits)
                labels, shares = classes.tolist(), scorers.need_shares and bool(len(classes))
                for piece in tune(
                    learner, sweep_groups(learner, own, labels), batches, labels, shares, score
                ):
                    places = slice(piece.position, piece.position + piece.result.shape[1])
                    figures[[members[i] for i in piece.candidates], places] = piece.result
        return cv_results(candidates, figures, self.n_splits_, scorers.names, time.perf_counter() - start)

    def _conclude(self, X: Any, y: Any, scorers: Scorers) -> Self:
        results, self.multimetric_, self.scorer_ = self.cv_results_, scorers.several, scorers.public
        name = self.refit if scorers.several else "score"
        if callable(self.refit):
            self.best_index_ = self.refit(results)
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


Prefix = list[Any]


def _setups(
    estimator: Any, candidates: list[Params]
) -> Iterator[tuple[Prefix, Learner, list[int], list[Params]]]:
    """For each distinct preparation: its steps, the learner, its candidates and their learner parameters."""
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
        if not (isinstance(learner, Learner) and type(learner).__module__.startswith("voisin.")):
            raise TypeError("only voisin's own learners can sweep")
        yield [step for step in steps if step not in (None, "passthrough")], learner, members, own


class _Data:
    """The user's rows, as the tuner's batches. Scores on the training rows follow all the others."""

    def __init__(self, X: Any, y: Any, target: Any, n_classes: int, train_score: bool) -> None:
        self.X, self.y, self.target, self.n_classes, self.train_score = X, y, target, n_classes, train_score

    def batches(self, prefix: Prefix, learner: Learner, splits: Sequence[Split]) -> list[Batch]:
        allow_nan = get_tags(learner).input_tags.allow_nan

        def matrix(X: Any) -> Floats:
            return np.ascontiguousarray(
                checked_matrix(learner.with_params({}), X, True, allow_nan), np.float64
            )

        if not prefix:
            every = [*splits, *(Split(split.train, split.train) for split in splits if self.train_score)]
            return [
                Batch(
                    range(len(every)),
                    every,
                    lambda: (Sample(matrix(self.X), self.target, self.n_classes), None),
                )
            ]
        batches = []
        for position, split in enumerate(splits):
            scored = [split.validation, split.train][: 1 + self.train_score]
            ends = np.cumsum([len(split.train), *map(len, scored)])
            stacked = [Split(np.arange(ends[0]), np.arange(*ends[i : i + 2])) for i in range(len(scored))]
            prepare = partial(self._prepare, prefix, matrix, split.train, np.concatenate(scored))
            batches.append(Batch([position, position + len(splits)], stacked, prepare))
        return batches

    def _prepare(
        self, prefix: Prefix, matrix: Callable[[Any], Floats], train: Any, scored: Any
    ) -> tuple[Sample, None]:
        fitted, others, y = _rows(self.X, train), _rows(self.X, scored), _rows(self.y, train)
        # The final refit, or else the search one by one, checks the parameters.
        with config_context(skip_parameter_validation=True):
            for step in map(clone, prefix):
                fits_at_once = hasattr(step, "fit_transform")
                fitted = (
                    step.fit_transform(fitted, y) if fits_at_once else step.fit(fitted, y).transform(fitted)
                )
                others = step.transform(others)
        X = np.concatenate([matrix(fitted), matrix(others)])
        return Sample(X, self.target[np.concatenate([train, scored])], self.n_classes), None


def _rows(table: Any, rows: Any) -> Any:
    return table[rows] if type(table) is np.ndarray else _safe_indexing(table, rows)
