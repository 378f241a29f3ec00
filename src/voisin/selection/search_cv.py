"""GridSearchCV's arguments and results, from the tuner."""

from __future__ import annotations

import math
import numbers
import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metadata_routing import process_routing

from voisin import parallel
from voisin.learner import Learner, Params
from voisin.locale import msg
from voisin.notices import VoisinWarning
from voisin.selection.cv_results import cv_results
from voisin.selection.scorers import Scorers
from voisin.selection.split_data import NoSweep, SplitData, require
from voisin.selection.splits import from_splitter
from voisin.selection.tuner import identity, sweep_groups, tune
from voisin.targets import class_targets, numeric_targets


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
        target: Any
        if is_classifier(self.estimator):
            classes, target = class_targets(self.estimator, y, len(y))
        else:
            classes, target = np.zeros(0), numeric_targets(self.estimator, y, len(y))
        require(target.ndim == 1, "one target")
        splits = from_splitter(check_cv(self.cv, y, classifier=bool(len(classes))), X, y, groups)
        if self.return_train_score or any(setup.steps for setup in setups):
            splits = [fit for split in splits for fit in split.fits()]
        count = self.n_splits_ = len(target) if splits[0].leave_out else len(splits)

        figures = np.empty((len(candidates), count * (1 + self.return_train_score), len(scorers.names)))
        data = SplitData(X, y, target, len(classes), self.return_train_score)
        labels, shares = classes.tolist(), scorers.need_shares and bool(len(classes))
        cells = math.prod(X.shape) if hasattr(X, "shape") else sys.maxsize
        threaded = any(setup.learner.gains_from_threads(cells) for setup in setups)
        with parallel.budget(self.n_jobs if threaded else 1):
            for steps, learner, members, own in setups:
                batches, shared = data.batches(steps, learner, splits), sweep_groups(learner, own, labels)
                score = partial(scorers.measure, learner, classes, y)
                for piece in tune(_seeded(learner), shared, batches, labels, shares, score):
                    places = slice(piece.position, piece.position + piece.result.shape[1])
                    figures[[members[i] for i in piece.candidates], places] = piece.result
        self.cv_results_ = cv_results(candidates, figures, count, scorers.names, time.perf_counter() - start)
        if self.verbose:
            print(msg("Candidates: {count}, swept on {splits} splits.", count=len(candidates), splits=count))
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
