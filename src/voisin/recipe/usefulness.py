"""Whether a column helps to predict the target, beyond what the other columns tell.

A ridge regression is cross-validated with and without it, on a sample of the training rows.
"""

from __future__ import annotations

import numpy as np

from voisin.recipe.encoder import Supervision, coded_answers
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan

_FOLDS, _MOST_ROWS = 5, 3_000
# Fewer rows cannot show a gain.
FEWEST_ROWS = 50
# The gain must be this many standard errors. Noise seldom gains at all, since its coefficients cost.
_STANDARD_ERRORS = 1.5
# For columns of variance 1, or less for a text's coordinates.
_PENALTY = 5.0


def helpful(inputs: Inputs, rows: Rows, target: Supervision, doubted: list[int]) -> list[bool]:
    """For each of the doubted columns. ``target`` is that of ``rows``, the only ones that are read."""
    if len(rows) < FEWEST_ROWS:
        return [False] * len(doubted)
    rng = np.random.default_rng(0)
    sample = np.sort(rng.permutation(len(rows))[:_MOST_ROWS])
    inputs, target = inputs.take(rows[sample]), target.take(sample)
    recipe = Plan(Coding(), "standard").learn(inputs, np.arange(len(sample)), False, target)
    X, folds = recipe.matrix(inputs), target.fold_numbers(_FOLDS, rng)
    answers = coded_answers(target.y, target.numeric)
    owner = np.repeat(np.arange(len(inputs.sources)), np.diff(recipe.starts))
    sure = ~np.isin(owner, doubted)
    without = _errors(X[:, sure], answers, folds)
    gains = (without - _errors(X[:, sure | (owner == column)], answers, folds) for column in doubted)
    return [bool(gain.mean() > _STANDARD_ERRORS * gain.std() / np.sqrt(len(gain))) for gain in gains]


def _errors(X: Floats, answers: Floats, folds: Rows) -> Floats:
    """Each row's squared error, when its fold is held out."""
    X, errors = X - X.mean(axis=0), answers - answers.mean(axis=0)
    if X.shape[1] > len(X):
        # The same products between rows, in fewer columns.
        X = np.asarray(np.linalg.qr(X.T, mode="r")).T
    gram, moments = X.T @ X + _PENALTY * np.eye(X.shape[1]), X.T @ errors
    for fold in np.unique(folds):
        own, held = X[folds == fold], folds == fold
        errors[held] -= own @ np.linalg.solve(gram - own.T @ own, moments - own.T @ errors[held])
    return np.asarray(np.square(errors).sum(axis=1))
