"""The trend of the adjusted neighbours: one boosted model for each fold, with its own settings."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.learners.boosting.binning import BinnedTable
from voisin.learners.boosting.booster import Booster, standardised
from voisin.learners.boosting.ensemble import BoostedTrees
from voisin.learners.boosting.kernels.grower import Rules
from voisin.learners.boosting.kernels.predictor import Leaves

_BATCH, _MOST_ROUNDS, _PATIENCE, _LEAST_FALL = 10, 1000, 3, 1e-3


def boost_folds(
    X: NDArray[Any],
    y: NDArray[Any],
    n_classes: int,
    weights: NDArray[np.float64] | None,
    categorical: NDArray[np.bool_],
    fold_of: NDArray[np.intp],
    seed: int,
) -> tuple[BoostedTrees, NDArray[np.float64]]:
    """The mean of the folds' models, and each row's scores from the model that held it out.

    ``categorical`` is a mask of the columns. A row of fold -1 always trains, and its scores are NaN.
    """
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    y, centre, unit = standardised(y, n_classes, weights)
    folds, styles, rng = np.unique(fold_of[fold_of >= 0]), _styles(len(y)), np.random.default_rng(seed)
    trains = [(weights * (fold_of != fold)).astype(np.float32) for fold in folds]
    table = BinnedTable(X, y, n_classes, categorical, trains, seed)
    boosters = [
        Booster(table, f, y, n_classes, train, weights * (fold_of == folds[f]), styles)
        for f, train in enumerate(trains)
    ]
    losses: list[float] = []
    for turn in range(_MOST_ROUNDS // _BATCH):
        tasks = [
            (b, styles[(f + turn) % len(styles)], int(rng.integers(2**62))) for f, b in enumerate(boosters)
        ]
        losses.append(sum(parallel.run(lambda task: task[0].advance(task[1], _BATCH, task[2]), tasks)))
        if turn >= _PATIENCE and losses[-1] > losses[-1 - _PATIENCE] * (1 - _LEAST_FALL):
            break
    out_of_fold = np.full((len(y), len(boosters[0].base)), np.nan)
    for fold, booster in zip(folds, boosters, strict=True):
        rows = np.flatnonzero(fold_of == fold)
        out_of_fold[rows] = booster.scores(rows)
    parts = [part for booster in boosters for part in booster.parts]
    leaves = Leaves._make(map(np.concatenate, zip(*parts, strict=True)))
    base = centre + unit * np.mean([booster.base for booster in boosters], axis=0)
    return BoostedTrees(table.features, leaves, base, unit / len(folds)), centre + unit * out_of_fold


def _styles(rows: int) -> list[Rules]:
    common = Rules(
        rate=0.1, symmetric=True, bins=12, row_share=0.3, tree_share=0.7, noise=0.3, l2=1.0, pull=5.0
    )
    if rows > 8000:
        return [common._replace(symmetric=False, leaves=64, depth=12, bins=48)]
    return [common._replace(depth=3, leaves=8), common._replace(depth=7, leaves=128)]
