"""What the tests ask of each of the linear and Bayes learners."""

import copy

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from voisin import parallel
from voisin.learners.learner import Learner, Sample


def sample_for(learner, rows, columns=4):
    """Full of ties. With classes, the second has no row."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (rows, columns)).astype(float)
    y = X[:, 0] + rng.integers(0, 2, rows)
    return Sample(X, np.array([0, 2, 3, 3])[y.astype(int)], 4) if is_classifier(learner) else Sample(X, y)


def outputs(learner, X):
    return learner.predict_proba(X) if is_classifier(learner) else learner.predict(X)


def passes_the_checks_of_scikit_learn(learner):
    results = check_estimator(learner, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def sweeps_as_separate_fits(learner, candidates):
    train = sample_for(learner, 60)
    arguments = candidates, train, train.X[:25], is_classifier(learner)
    swept, separate = learner.sweep_split(*arguments), Learner.sweep_split(learner, *arguments)
    np.testing.assert_array_equal(swept.values, separate.values)
    np.testing.assert_array_equal(swept.proba, separate.proba)


def gives_the_same_bits_for_any_batch_and_threads(learner):
    train, found = sample_for(learner, 30_000, 20), []
    X = train.X + np.random.default_rng(1).random(train.X.shape)
    for threads, layout in [(1, "C"), (3, "F")]:
        with parallel.budget(threads), threadpool_limits(threads):
            found.append(outputs(learner.fit(X, train.y), np.asarray(X, order=layout)))
    np.testing.assert_array_equal(*found)
    np.testing.assert_array_equal([outputs(learner, x[np.newaxis])[0] for x in X[-20:]], found[0][-20:])


def restores_its_state_and_no_damaged_one(learner, train):
    state = learner.fit(train.X, train.y).state()
    restored = learner.with_params({}).restore(state)
    np.testing.assert_array_equal(outputs(restored, train.X), outputs(learner, train.X))
    for damaged in _damaged(state):
        with pytest.raises((ValueError, TypeError, KeyError)):
            learner.with_params({}).restore(damaged)


def _damaged(state):
    for name, value in state.items():
        wrong = ["text", -1]
        if isinstance(value, dict):
            wrong += _damaged(value)
        elif isinstance(value, np.ndarray):
            wrong += [
                value[np.newaxis],
                np.full(value.shape, np.nan),
                np.append(value, -1).astype(value.dtype),
            ]
        yield from (copy.copy(state) | {name: other} for other in wrong)
